//! Clients of other services inside a handler, and gRPC in the router.

use std::process::Stdio;

use axum::{Router, routing::get};
use bareloop_axum_tests::{QUIET, Running, client, server, soon};
use bareloop_interop::axum::App;
use redis::AsyncCommands;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;
use tonic::service::Routes;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_health::{ServingStatus, server::HealthReporter, server::health_reporter};

#[tokio::test]
async fn a_handler_calls_reqwest() {
    let upstream = Running::router(Router::new().route("/", get("from upstream")));
    let (client, url) = (client(), upstream.url("/"));
    let relay = move || async move { client.get(url).send().await.unwrap().text().await.unwrap() };
    let running = Running::router(Router::new().route("/", get(relay)));
    // The second request finds a connection in reqwest's pool.
    for _ in 0..2 {
        assert_eq!(running.text("/").await, "from upstream");
    }
}

#[tokio::test]
async fn a_handler_calls_redis() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let folder = tempfile::tempdir().unwrap();
    let mut redis = Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
        .current_dir(&folder)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("redis-server must be installed");
    let mut log = BufReader::new(redis.stdout.take().unwrap()).lines();
    while !soon(log.next_line()).await.unwrap().expect("redis-server ended").contains("Ready to") {}

    let client = redis::Client::open(("127.0.0.1", port)).unwrap();
    let visit = move || async move {
        let mut connection = client.get_multiplexed_async_connection().await.unwrap();
        connection.incr::<_, _, u32>("visits", 1).await.unwrap().to_string()
    };
    let running = Running::router(Router::new().route("/", get(visit)));
    assert_eq!(running.text("/").await, "1");
    assert_eq!(running.text("/").await, "2");
}

/// A router with gRPC's health service, beside a plain route.
fn health() -> (HealthReporter, Router) {
    let (reporter, service) = health_reporter();
    (reporter, Routes::new(service).into_axum_router().route("/plain", get("plain")))
}

async fn health_client(url: String) -> HealthClient<Channel> {
    HealthClient::new(soon(Endpoint::from_shared(url).unwrap().connect()).await.unwrap())
}

#[tokio::test]
async fn a_handler_calls_a_tonic_client() {
    let upstream = Running::router(health().1);
    let url = upstream.url("");
    let check = move || async move {
        let checked = health_client(url).await.check(HealthCheckRequest::default()).await;
        checked.unwrap().into_inner().status().as_str_name()
    };
    assert_eq!(Running::router(Router::new().route("/", get(check))).text("/").await, "SERVING");
}

#[tokio::test]
async fn a_tonic_service_in_the_router_answers_fails_and_streams() {
    let (reporter, router) = health();
    let running = Running::router(router);
    assert_eq!(running.text("/plain").await, "plain");

    let mut client = health_client(running.url("")).await;
    let unknown = soon(client.check(HealthCheckRequest { service: "unknown".into() })).await;
    assert_eq!(unknown.unwrap_err().code(), tonic::Code::NotFound);

    let mut changes = soon(client.watch(HealthCheckRequest::default())).await.unwrap().into_inner();
    for expected in ["SERVING", "NOT_SERVING"] {
        let change = soon(changes.message()).await.unwrap().unwrap();
        assert_eq!(change.status().as_str_name(), expected);
        reporter.set_service_status("", ServingStatus::NotServing).await;
    }
}

#[tokio::test]
async fn a_grpc_stream_may_be_silent_for_longer_than_the_timeout() {
    let (reporter, router) = health();
    let running = Running::app(server(), App::new(router).timeout(3 * QUIET));
    let mut client = health_client(running.url("")).await;
    let mut changes = soon(client.watch(HealthCheckRequest::default())).await.unwrap().into_inner();
    soon(changes.message()).await.unwrap();
    assert!(timeout(8 * QUIET, changes.message()).await.is_err());
    reporter.set_service_status("", ServingStatus::NotServing).await;
    assert!(soon(changes.message()).await.unwrap().is_some());
}
