//! Bodies that arrive over time, or that are too large to hold.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::response::sse::{Event, Sse};
use axum::{Router, body::Body, routing::get, routing::post};
use bareloop_axum_tests::{Running, client, http2_client, settled, soon};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{Notify, broadcast};

const CHUNK: usize = 50_000;
const TOTAL: usize = 100_000_000;

/// How far a producer may get ahead. Most of this is the kernel's buffers, at both ends.
const AHEAD: usize = 16 << 20;

fn chunk(index: usize) -> Bytes {
    vec![index as u8; CHUNK].into()
}

/// Makes `TOTAL` bytes as they are asked for, and counts them.
fn produce(made: Arc<AtomicUsize>) -> impl Stream<Item = Result<Bytes, Infallible>> {
    stream::iter(0..TOTAL / CHUNK).map(move |index| {
        made.fetch_add(CHUNK, Ordering::Relaxed);
        Ok(chunk(index))
    })
}

/// Checks every byte of what `produce` made, and returns the length.
async fn consume<E: std::fmt::Debug>(body: impl Stream<Item = Result<Bytes, E>>) -> usize {
    let (mut body, mut length) = (std::pin::pin!(body), 0);
    while let Some(data) = soon(body.next()).await {
        let mut data = data.unwrap();
        while !data.is_empty() {
            let part = data.split_to(data.len().min(CHUNK - length % CHUNK));
            assert!(chunk(length / CHUNK).starts_with(&part), "wrong bytes at {length}");
            length += part.len();
        }
    }
    length
}

#[tokio::test]
async fn a_download_of_100_mb_waits_for_its_reader() {
    for client in [client(), http2_client()] {
        let made = Arc::new(AtomicUsize::new(0));
        let counter = made.clone();
        let download = move || async move { Body::from_stream(produce(counter)) };
        let running = Running::router(Router::new().route("/", get(download)));
        let response = soon(client.get(running.url("/")).send()).await.unwrap();
        let ahead = settled(&made).await;
        assert!(ahead < AHEAD, "{ahead} bytes were made for a reader that had stopped");
        assert_eq!(consume(response.bytes_stream()).await, TOTAL);
    }
}

#[tokio::test]
async fn an_upload_of_100_mb_waits_for_its_handler() {
    for client in [client(), http2_client()] {
        let (made, release) = (Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()));
        let released = release.clone();
        let upload = move |body: Body| async move {
            released.notified().await;
            consume(body.into_data_stream()).await.to_string()
        };
        let running = Running::router(Router::new().route("/", post(upload)));
        let body = reqwest::Body::wrap_stream(produce(made.clone()));
        let response = tokio::spawn(client.post(running.url("/")).body(body).send());
        let ahead = settled(&made).await;
        assert!(ahead < AHEAD, "{ahead} bytes were taken for a handler that had stopped");
        release.notify_one();
        let response = soon(response).await.unwrap().unwrap();
        assert_eq!(response.text().await.unwrap(), TOTAL.to_string());
    }
}

#[tokio::test]
async fn events_arrive_one_by_one_until_the_client_leaves() {
    for client in [client(), http2_client()] {
        let news = broadcast::Sender::<&str>::new(1);
        let source = news.clone();
        let events = move || async move {
            Sse::new(stream::unfold(source.subscribe(), |mut news| async move {
                Some((news.recv().await.map(|text| Event::default().data(text)), news))
            }))
        };
        let running = Running::router(Router::new().route("/", get(events)));
        let mut response = soon(client.get(running.url("/")).send()).await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        for text in ["one", "two", "three"] {
            news.send(text).unwrap();
            assert_eq!(soon(response.chunk()).await.unwrap().unwrap(), format!("data: {text}\n\n"));
        }
        drop(response);
        soon(news.closed()).await;
    }
}
