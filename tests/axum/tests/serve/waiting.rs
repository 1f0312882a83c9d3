//! Whom the server waits for, and whom it does not keep waiting.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Request;
use axum::{Router, body::Body, routing::get, routing::post};
use bareloop_axum_tests::{Http2, PATIENCE, Running, http2_client, server, soon};
use bareloop_interop::axum::App;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{interval, sleep};

const TIMEOUT: Duration = Duration::from_secs(1);

/// Serves one connection at a time, with a short timeout.
fn impatient(router: Router) -> Running {
    Running::app(server().max_connections(1), App::new(router).timeout(TIMEOUT))
}

#[tokio::test]
async fn a_slow_download_that_makes_progress_is_not_cut() {
    const LENGTH: usize = 20_000_000;
    let running = impatient(Router::new().route("/", get(async || vec![0u8; LENGTH])));
    let mut stream = running.connect().await;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    // Too slow to make a full send buffer writable again within the timeout.
    let (mut pace, mut reply) = (interval(TIMEOUT / 25), vec![0; 75 * 16_000]);
    for part in reply.chunks_mut(16_000) {
        pace.tick().await;
        soon(stream.read_exact(part)).await.unwrap();
    }
    soon(stream.read_to_end(&mut reply)).await.unwrap();
    assert!(reply.len() > LENGTH);
}

#[tokio::test]
async fn an_http2_upload_that_waits_for_its_handler_is_not_cut() {
    async fn late(body: Body) -> String {
        sleep(3 * TIMEOUT).await;
        axum::body::to_bytes(body, usize::MAX).await.unwrap().len().to_string()
    }
    let running = impatient(Router::new().route("/", post(late)));
    // More than the server's window, so the client cannot send it all.
    let request = http2_client().post(running.url("/")).body(vec![0; 4_000_000]);
    assert_eq!(soon(request.send()).await.unwrap().text().await.unwrap(), "4000000");
}

#[tokio::test]
async fn half_an_http2_body_times_out_after_its_reply_has_begun() {
    let running = impatient(Router::new().route("/", get("plain").post(async |body: Body| body)));
    let mut connection = Http2::over(running.connect().await).await;
    let request = Request::post("http://localhost/").header("content-length", 8).body(()).unwrap();
    let (response, mut body) = connection.0.send_request(request, false).unwrap();
    body.send_data("half".into(), false).unwrap();
    let _response = soon(response).await.unwrap();
    assert_eq!(running.text("/").await, "plain");
}

#[tokio::test]
async fn a_handler_whose_tokio_resources_are_always_ready_lets_others_run() {
    let (entered, permits) = (Arc::new(Notify::new()), Arc::new(Semaphore::new(1)));
    let shared = (entered.clone(), permits.clone());
    let spin = move || async move {
        shared.0.notify_one();
        let start = Instant::now();
        while start.elapsed() < PATIENCE / 6 && shared.1.acquire().await.is_ok() {}
        shared.1.is_closed().to_string()
    };
    let stop = move || async move { permits.close() };
    let running =
        Running::router(Router::new().route("/spin", get(spin)).route("/stop", get(stop)));
    let stop = async {
        soon(entered.notified()).await;
        running.get("/stop").await
    };
    assert_eq!(tokio::join!(running.text("/spin"), stop).0, "true");
}
