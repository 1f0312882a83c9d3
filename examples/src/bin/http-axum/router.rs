//! An axum router, as it would be written for tokio.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::{any, get, post};
use futures_util::{TryStreamExt, stream};

pub fn router() -> Router {
    Router::new()
        .route("/", get(async || "Hello, World!\n"))
        .route("/sleep/{millis}", get(sleep))
        .route("/count", post(count))
        .route("/events", get(events))
        .route("/echo", any(async |upgrade: WebSocketUpgrade| upgrade.on_upgrade(echo)))
}

async fn sleep(Path(millis): Path<u64>) -> String {
    tokio::time::sleep(Duration::from_millis(millis)).await;
    format!("Slept for {millis} ms\n")
}

async fn count(body: Body) -> Result<String, StatusCode> {
    let total =
        body.into_data_stream().try_fold(0, async |total, part| Ok(total + part.len() as u64));
    Ok(format!("{} bytes\n", total.await.map_err(|_| StatusCode::BAD_REQUEST)?))
}

async fn events() -> impl IntoResponse {
    let minutes = tokio::time::interval(Duration::from_secs(60));
    Sse::new(stream::unfold(minutes, async |mut minutes| {
        minutes.tick().await;
        Some((Ok::<_, Infallible>(Event::default().data("tick")), minutes))
    }))
}

async fn echo(mut socket: WebSocket) {
    while let Some(Ok(message)) = socket.recv().await {
        if matches!(message, Message::Text(_) | Message::Binary(_))
            && socket.send(message).await.is_err()
        {
            return;
        }
    }
}
