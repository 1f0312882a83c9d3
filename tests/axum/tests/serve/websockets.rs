//! axum's own `WebSocketUpgrade`, against tungstenite's client.

use std::pin::pin;
use std::time::Duration;

use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::{Router, routing::get};
use bareloop_axum_tests::{Identity, PATIENCE, QUIET, Running, server, soon};
use bareloop_interop::axum::App;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

trait Transport: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Transport for T {}

fn router() -> Router {
    async fn echo(mut socket: WebSocket) {
        while let Some(Ok(message)) = socket.recv().await {
            let _ = socket.send(message).await;
        }
    }
    let upgrade = async |upgrade: WebSocketUpgrade| upgrade.on_upgrade(echo);
    Router::new().route("/echo", get(upgrade)).route("/", get("plain"))
}

async fn open<T: Transport>(stream: T) -> WebSocketStream<T> {
    soon(client_async("ws://localhost/echo", stream)).await.unwrap().0
}

async fn exchange(socket: &mut WebSocketStream<impl Transport>, message: Message) {
    soon(socket.send(message.clone())).await.unwrap();
    assert!(soon(socket.next()).await.unwrap().unwrap() == message);
}

async fn close(mut socket: WebSocketStream<impl Transport>) {
    exchange(&mut socket, Message::Close(None)).await;
    let end = soon(socket.next()).await;
    assert!(end.is_none(), "{end:?}");
}

async fn converse(stream: impl Transport) {
    let mut socket = open(stream).await;
    exchange(&mut socket, "hello".into()).await;
    exchange(&mut socket, Vec::from_iter((0..4_000_000).map(|n| (n % 251) as u8)).into()).await;
    close(socket).await;
}

#[tokio::test]
async fn messages_are_echoed() {
    let running = Running::router(router());
    converse(running.connect().await).await;
}

#[tokio::test]
async fn messages_are_echoed_over_tls() {
    let identity = Identity::generate();
    let running = Running::app(server(), App::new(router()).tls(identity.server.clone()));
    converse(identity.connect(&running, b"http/1.1").await).await;
}

#[tokio::test]
async fn an_upgraded_connection_keeps_its_slot() {
    let running = Running::app(server().max_connections(1), App::new(router()));
    let mut socket = open(running.connect().await).await;
    let mut next = pin!(running.text("/"));
    // Long enough for a kept-alive connection to count as idle.
    assert!(timeout(Duration::from_secs(2), &mut next).await.is_err());
    exchange(&mut socket, "still here".into()).await;
    close(socket).await;
    assert_eq!(next.await, "plain");
}

#[tokio::test]
async fn a_shutdown_waits_for_an_upgraded_connection() {
    let mut running = Running::router(router());
    let mut socket = open(running.connect().await).await;
    running.shutdown(10 * PATIENCE).await;
    assert!(timeout(QUIET, running.ended()).await.is_err());
    exchange(&mut socket, "still here".into()).await;
    close(socket).await;
    running.ended().await;
}

#[tokio::test]
async fn the_timeout_of_a_shutdown_cuts_an_upgraded_connection() {
    let mut running = Running::router(router());
    let mut socket = open(running.connect().await).await;
    running.shutdown(QUIET).await;
    running.ended().await;
    assert!(soon(socket.next()).await.unwrap().is_err());
}
