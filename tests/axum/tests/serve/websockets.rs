//! axum's own `WebSocketUpgrade`, against tungstenite's client.

use std::pin::pin;
use std::time::Duration;

use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::{Router, http::Request, routing::any, routing::get};
use bareloop_axum_tests::{Http2, Identity, PATIENCE, QUIET, Running, server, soon};
use bareloop_interop::axum::App;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::Role;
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
    Router::new().route("/echo", any(upgrade)).route("/", get("plain"))
}

async fn open<T: Transport>(stream: T) -> WebSocketStream<T> {
    soon(client_async("ws://localhost/echo", stream)).await.unwrap().0
}

/// Opens a WebSocket on one stream of `connection` (RFC 8441).
async fn open_stream(connection: &Http2) -> WebSocketStream<DuplexStream> {
    // The server's settings come before any reply.
    soon(connection.ask("/").await).await.unwrap();
    assert!(connection.0.is_extended_connect_protocol_enabled());
    let request = Request::connect("http://localhost/echo")
        .extension(h2::ext::Protocol::from("websocket"))
        .header("sec-websocket-version", 13);
    let mut requests = soon(connection.0.clone().ready()).await.unwrap();
    let (response, mut output) = requests.send_request(request.body(()).unwrap(), false).unwrap();
    let response = soon(response).await.unwrap();
    assert_eq!(response.status(), 200);
    let (mut input, (near, far)) = (response.into_body(), tokio::io::duplex(1 << 16));
    let (mut reader, mut writer) = tokio::io::split(far);
    tokio::spawn(async move {
        let mut bytes = bytes::BytesMut::with_capacity(1 << 16);
        while let Ok(1..) = reader.read_buf(&mut bytes).await {
            output.send_data(bytes.split().freeze(), false).unwrap();
        }
    });
    tokio::spawn(async move {
        while let Some(Ok(bytes)) = input.data().await {
            writer.write_all(&bytes).await.unwrap();
            _ = input.flow_control().release_capacity(bytes.len());
        }
        _ = writer.shutdown().await;
    });
    WebSocketStream::from_raw_socket(near, Role::Client, None).await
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

async fn converse(mut socket: WebSocketStream<impl Transport>) {
    exchange(&mut socket, "hello".into()).await;
    exchange(&mut socket, Vec::from_iter((0..4_000_000).map(|n| (n % 251) as u8)).into()).await;
    close(socket).await;
}

/// Checks that a shutdown leaves `socket` working, and ends when that is closed.
async fn hold_up_a_shutdown(mut running: Running, mut socket: WebSocketStream<impl Transport>) {
    running.shutdown(10 * PATIENCE).await;
    assert!(timeout(QUIET, running.ended()).await.is_err());
    exchange(&mut socket, "still here".into()).await;
    close(socket).await;
    running.ended().await;
}

#[tokio::test]
async fn messages_are_echoed() {
    let running = Running::router(router());
    converse(open(running.connect().await).await).await;
}

#[tokio::test]
async fn messages_are_echoed_over_tls() {
    let identity = Identity::generate();
    let running = Running::app(server(), App::new(router()).tls(identity.server.clone()));
    converse(open(identity.connect(&running, b"http/1.1").await).await).await;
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
    let running = Running::router(router());
    let socket = open(running.connect().await).await;
    hold_up_a_shutdown(running, socket).await;
}

#[tokio::test]
async fn the_timeout_of_a_shutdown_cuts_an_upgraded_connection() {
    let mut running = Running::router(router());
    let mut socket = open(running.connect().await).await;
    running.shutdown(QUIET).await;
    running.ended().await;
    assert!(soon(socket.next()).await.unwrap().is_err());
}

#[tokio::test]
async fn messages_are_echoed_in_http2_plain_and_over_tls() {
    let identity = Identity::generate();
    let plain = Running::router(router());
    let secure = Running::app(server(), App::new(router()).tls(identity.server.clone()));
    converse(open_stream(&Http2::over(plain.connect().await).await).await).await;
    converse(open_stream(&Http2::over(identity.connect(&secure, b"h2").await).await).await).await;
}

#[tokio::test]
async fn a_silent_websocket_in_http2_outlasts_the_timeout_and_holds_up_a_shutdown() {
    let app = App::new(router()).timeout(Duration::from_secs(1));
    let running = Running::app(server(), app);
    let mut socket = open_stream(&Http2::over(running.connect().await).await).await;
    // Long enough for an idle connection to time out, and to be closed after its `GOAWAY`.
    assert!(timeout(Duration::from_secs(3), socket.next()).await.is_err());
    hold_up_a_shutdown(running, socket).await;
}

#[tokio::test]
async fn a_shutdown_ends_an_idle_tls_client_cleanly_beside_an_upgraded_connection() {
    let identity = Identity::generate();
    let running = Running::app(server(), App::new(router()).tls(identity.server.clone()));
    let mut socket = open(identity.connect(&running, b"http/1.1").await).await;
    let (mut idle, mut reply) = (identity.connect(&running, b"http/1.1").await, Vec::new());
    idle.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    soon(idle.read_buf(&mut reply)).await.unwrap();
    running.shutdown(10 * PATIENCE).await;
    soon(idle.read_to_end(&mut reply)).await.unwrap();
    assert!(reply.ends_with(b"plain"));
    exchange(&mut socket, "still here".into()).await;
}
