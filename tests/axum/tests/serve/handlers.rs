//! Extractors, and tokio inside a handler.

use std::hint::black_box;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::{Json, Router, extract::ConnectInfo, routing::get, routing::post};
use bareloop_axum_tests::{Http2, Identity, Running, client, reply, server, soon};
use bareloop_interop::axum::App;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Barrier, Notify, mpsc};
use tokio::{task, time};

#[tokio::test]
async fn json_goes_both_ways() {
    let sum = async |Json(terms): Json<Vec<u32>>| Json(json!({ "sum": terms.iter().sum::<u32>() }));
    let running = Running::router(Router::new().route("/", post(sum)));
    let response = soon(client().post(running.url("/")).json(&[1, 2, 3]).send()).await.unwrap();
    assert_eq!(response.json::<Value>().await.unwrap(), json!({ "sum": 6 }));
}

fn peer() -> Router {
    Router::new().route("/", get(async |peer: ConnectInfo<SocketAddr>| peer.to_string()))
}

#[tokio::test]
async fn connect_info_is_the_address_of_the_client() {
    let running = Running::router(peer());
    assert!(running.text("/").await.starts_with("127.0.0.1:"));
    let stream = running.connect().await;
    let address = stream.local_addr().unwrap().to_string();
    assert_eq!(reply(Http2::over(stream).await.ask("/").await).await.unwrap(), address);
}

#[tokio::test]
async fn http2_and_connect_info_work_over_tls() {
    let identity = Identity::generate();
    let running = Running::app(server(), App::new(peer()).tls(identity.server.clone()));
    let stream = identity.connect(&running, b"h2").await;
    let address = stream.get_ref().0.local_addr().unwrap().to_string();
    assert_eq!(reply(Http2::over(stream).await.ask("/").await).await.unwrap(), address);
}

#[tokio::test]
async fn a_handler_spawns_tasks_and_selects_over_a_channel_and_a_timer() {
    async fn count() -> String {
        let (numbers, mut received) = mpsc::channel(1);
        let producer = tokio::spawn(async move {
            for number in 1..=100 {
                numbers.send(number).await.unwrap();
            }
        });
        let mut sum = 0;
        loop {
            tokio::select! {
                number = received.recv() => match number {
                    Some(number) => sum += number,
                    None => break,
                },
                () = time::sleep(Duration::from_secs(3600)) => unreachable!(),
            }
        }
        producer.await.unwrap();
        task::spawn_blocking(move || sum.to_string()).await.unwrap()
    }
    assert_eq!(Running::router(Router::new().route("/", get(count))).text("/").await, "5050");
}

#[tokio::test]
async fn a_handler_waits_for_tokios_timers() {
    const STEP: Duration = Duration::from_millis(20);
    async fn wait() {
        time::sleep(STEP).await;
        time::timeout(STEP, std::future::pending::<()>()).await.unwrap_err();
    }
    let running = Running::router(Router::new().route("/", get(wait)));
    let start = Instant::now();
    assert_eq!(running.get("/").await.status(), 200);
    assert!(start.elapsed() >= 2 * STEP);
}

#[tokio::test]
async fn a_handler_writes_and_reads_a_file() {
    async fn copy() -> String {
        let folder = tempfile::tempdir().unwrap();
        tokio::fs::write(folder.path().join("note"), "kept").await.unwrap();
        tokio::fs::read_to_string(folder.path().join("note")).await.unwrap()
    }
    assert_eq!(Running::router(Router::new().route("/", get(copy))).text("/").await, "kept");
}

#[tokio::test]
async fn handlers_on_two_connections_wait_for_each_other() {
    let barrier = Arc::new(Barrier::new(2));
    let meet = move || async move { barrier.wait().await.is_leader().to_string() };
    let running = Running::router(Router::new().route("/", get(meet)));
    let (first, second) = tokio::join!(running.text("/"), running.text("/"));
    assert_ne!(first, second);
}

#[tokio::test]
async fn a_handlers_future_can_be_40_kb() {
    async fn large() -> String {
        let state = black_box([1u8; 40_000]);
        task::yield_now().await;
        black_box(&state).iter().map(|&byte| u32::from(byte)).sum::<u32>().to_string()
    }
    assert!(size_of_val(&large()) >= 40_000);
    let running = Running::router(Router::new().route("/", get(large)));
    assert_eq!(running.text("/").await, "40000");
    let connection = Http2::over(running.connect().await).await;
    assert_eq!(reply(connection.ask("/").await).await.unwrap(), "40000");
}

#[tokio::test]
async fn a_panic_ends_only_its_own_http2_stream() {
    async fn fail() -> &'static str {
        panic!("on purpose")
    }
    let (entered, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (entered.clone(), release.clone());
    let wait = move || async move {
        signals.0.notify_one();
        signals.1.notified().await;
        "done"
    };
    let running = Running::router(peer().route("/wait", get(wait)).route("/fail", get(fail)));
    let connection = Http2::over(running.connect().await).await;
    let waiting = connection.ask("/wait").await;
    soon(entered.notified()).await;

    assert!(reply(connection.ask("/fail").await).await.unwrap_err().is_reset());
    release.notify_one();
    assert_eq!(reply(waiting).await.unwrap(), "done");
    assert!(reply(connection.ask("/").await).await.is_ok());
}

#[tokio::main(worker_threads = 3)]
#[test]
async fn serve_runs_in_tokio_main_and_lends_handlers_that_runtime() {
    let (started, mut workers) = mpsc::unbounded_channel();
    let server = server().on_start(move |_, context| {
        started.send(context.handle()).unwrap();
        Ok(())
    });
    let url = format!("http://{}/", server.local_address().unwrap());
    let asking = tokio::spawn(async move {
        let worker = workers.recv().await.unwrap();
        let ask = async { client().get(url).send().await?.text().await };
        let text = time::timeout(bareloop_axum_tests::PATIENCE, ask).await;
        worker.stop();
        text
    });
    let runtime = async || Handle::current().id().to_string();
    bareloop_interop::axum::serve(server, Router::new().route("/", get(runtime))).unwrap();
    assert_eq!(asking.await.unwrap().unwrap().unwrap(), runtime().await);
}

#[tokio::test]
async fn handlers_get_the_runtime_that_the_program_gives() {
    let runtime = async || Handle::current().id().to_string();
    let app = App::new(Router::new().route("/", get(runtime))).tokio(Handle::current());
    assert_eq!(Running::app(server(), app).text("/").await, runtime().await);
}
