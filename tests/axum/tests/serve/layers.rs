//! tower-http's layers and services.

use std::future::pending;
use std::time::Duration;

use axum::{Router, http::StatusCode, routing::get};
use bareloop_axum_tests::{Running, client, soon};
use tower_http::{services::ServeDir, timeout::TimeoutLayer, trace::TraceLayer};

#[tokio::test]
async fn the_timeout_layer_answers_for_a_handler_that_does_not() {
    let layer =
        TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, Duration::from_millis(50));
    let router = Router::new().route("/never", get(pending::<()>)).route("/", get("at once"));
    let running = Running::router(router.layer(layer));
    assert_eq!(running.get("/never").await.status(), StatusCode::REQUEST_TIMEOUT);
    assert_eq!(running.text("/").await, "at once");
}

#[tokio::test]
async fn serve_dir_sends_files_and_ranges() {
    let (folder, text) = (tempfile::tempdir().unwrap(), "0123456789".repeat(100_000));
    std::fs::write(folder.path().join("digits.txt"), &text).unwrap();
    let running = Running::router(Router::new().nest_service("/files", ServeDir::new(&folder)));
    assert!(running.text("/files/digits.txt").await == text);
    assert_eq!(running.get("/files/absent").await.status(), StatusCode::NOT_FOUND);

    let request = client().get(running.url("/files/digits.txt")).header("range", "bytes=13-15");
    assert_eq!(soon(request.send()).await.unwrap().text().await.unwrap(), "345");
}

#[tokio::test]
async fn the_trace_layer_puts_a_handlers_events_in_the_span_of_its_request() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG);
    subscriber.with_writer(log.reopen().unwrap()).init();
    let handler = async || {
        tokio::task::yield_now().await;
        tracing::info!("in the handler");
    };
    let router = Router::new().route("/traced", get(handler)).layer(TraceLayer::new_for_http());
    assert_eq!(Running::router(router).get("/traced").await.status(), StatusCode::OK);

    let log = std::fs::read_to_string(log).unwrap();
    for event in ["started processing request", "in the handler", "status=200"] {
        let in_span = |line: &str| line.contains("uri=/traced") && line.contains(event);
        assert!(log.lines().any(in_span), "{event:?} is not in the span");
    }
}
