//! hyper's client, against the examples and against hyper's server.

use std::process::Command;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::post;
use bareloop::task::{PollRead, PollWrite};
use bareloop_interop::hyper::{Executor, Http, Io, Timer};
use bareloop_tests::server::{Server, example};
use futures_util::future::join_all;
use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Version};
use hyper_util::service::TowerToHyperService;
use rustix::process::Signal;

use super::*;

const VERSIONS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];

enum Client {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Client {
    async fn on(
        runtime: &Runtime,
        stream: impl PollRead + PollWrite + 'static,
        version: Version,
    ) -> Self {
        if version == Version::HTTP_11 {
            let (sender, connection) = http1::handshake(Io::new(stream)).await.unwrap();
            runtime.spawn(connection).unwrap();
            return Self::Http1(sender);
        }
        let mut builder = http2::Builder::new(Executor::new(runtime));
        builder.timer(Timer::new(runtime)).keep_alive_interval(20 * MILLISECOND);
        let (sender, connection) = builder.handshake(Io::new(stream)).await.unwrap();
        runtime.spawn(connection).unwrap();
        Self::Http2(sender)
    }

    async fn of(runtime: &Runtime, server: &Server, version: Version) -> Self {
        Self::on(runtime, runtime.connect(server.address).await.unwrap(), version).await
    }

    /// Sends a GET, or a POST of `body`. The future gives the reply's status and body.
    async fn send(
        &mut self,
        path: &str,
        body: Option<Vec<u8>>,
    ) -> impl Future<Output = (u16, Bytes)> + use<> {
        let request = Request::builder().method(if body.is_some() { "POST" } else { "GET" });
        let body = Body::from(body.unwrap_or_default());
        let reply = match self {
            Self::Http1(sender) => {
                sender.ready().await.unwrap();
                let request = request.uri(path).header("host", "localhost").body(body);
                futures_util::future::Either::Left(sender.send_request(request.unwrap()))
            }
            Self::Http2(sender) => {
                let request = request.uri(format!("http://localhost{path}")).body(body);
                futures_util::future::Either::Right(sender.send_request(request.unwrap()))
            }
        };
        async {
            let reply = reply.await.unwrap();
            (reply.status().as_u16(), reply.into_body().collect().await.unwrap().to_bytes())
        }
    }

    async fn get(&mut self, path: &str) -> (u16, Bytes) {
        self.send(path, None).await.await
    }
}

fn start(name: &str, flags: &[&str]) -> Server {
    Server::start(Command::new(example(name)).args(["--listen", "127.0.0.1:0"]).args(flags))
}

#[test]
fn hypers_client_fetches_files_from_the_http_example_on_one_connection() {
    let (root, large) = (tempfile::tempdir().unwrap(), pattern(1, 3 << 20));
    std::fs::write(root.path().join("large"), &large).unwrap();
    let server = start("http", &["--root", root.path().to_str().unwrap()]);
    run(async |runtime| {
        let mut client = Client::of(runtime, &server, Version::HTTP_11).await;
        for _ in 0..3 {
            assert!(client.get("/large").await == (200, large.clone().into()));
            assert_eq!(client.get("/absent").await.0, 404);
        }
    });
}

async fn echo_bodies<T: PollRead + PollWrite + 'static>(
    runtime: &Runtime,
    (client, server): (T, T),
    version: Version,
) {
    let app = TowerToHyperService::new(Router::new().route("/", post(async |body: Bytes| body)));
    let client = async {
        let mut client = Client::on(runtime, client, version).await;
        for size in [0, 10, 2 << 20] {
            let reply = client.send("/", Some(pattern(size, size))).await.await;
            assert!(reply == (200, pattern(size, size).into()));
        }
    };
    assert_eq!(zip(Http::new(runtime).serve(server, &app), client).await.0, Ok(()));
}

#[test]
fn both_versions_carry_large_bodies_each_way_plain_and_over_tls() {
    for version in VERSIONS {
        run(async |runtime| {
            echo_bodies(runtime, pair(runtime).await, version).await;
            echo_bodies(runtime, secure_pair(runtime).await, version).await;
        });
    }
}

#[test]
fn http_axum_answers_in_both_versions_and_refuses_a_bad_time() {
    let server = start("http-axum", &[]);
    run(async |runtime| {
        for version in VERSIONS {
            let mut client = Client::of(runtime, &server, version).await;
            assert_eq!(client.get("/").await, (200, "Hello, World!\n".into()));
            assert_eq!(client.get("/sleep/0").await, (200, "Slept for 0 ms\n".into()));
            assert_eq!(
                (client.get("/sleep/-1").await.0, client.get("/absent").await.0),
                (400, 404)
            );
        }
    });
}

#[test]
fn fifty_sleeps_in_each_version_overlap_on_one_loop_and_finish_after_sigterm() {
    let mut server = start("http-axum", &[]);
    run(async |runtime| {
        let (start, mut replies, mut clients) = (runtime.now(), Vec::new(), Vec::new());
        let mut shared = Client::of(runtime, &server, Version::HTTP_2).await;
        for _ in 0..50 {
            let mut own = Client::of(runtime, &server, Version::HTTP_11).await;
            for client in [&mut own, &mut shared] {
                replies.push(runtime.spawn(client.send("/sleep/1000", None).await).unwrap());
            }
            clients.push(own);
        }
        // These answers show that the server has taken every connection and stream before them.
        let mut idle = Client::of(runtime, &server, Version::HTTP_11).await;
        assert_eq!((idle.get("/").await.0, shared.get("/").await.0), (200, 200));
        server.signal(Signal::TERM);
        for reply in join_all(replies).await {
            assert_eq!(reply, Ok((200, "Slept for 1000 ms\n".into())));
        }
        assert!((SECOND..9 * SECOND).contains(&(runtime.now() - start)));
    });
    assert!(server.wait().success());
}

// Rule: a server at its capacity pauses, and resumes promptly.
#[test]
fn an_http2_clients_streams_take_no_tasks_of_the_server() {
    let server = bareloop::Server::bind("127.0.0.1:0").unwrap().max_connections(1);
    let server = server.serve_async(RuntimeConfig::new().max_spawned(0), |runtime| {
        let app =
            TowerToHyperService::new(Router::new().route("/", post(async |body: Bytes| body)));
        let http = Http::new(&runtime);
        async move |stream| http.serve(stream, &app).await
    });
    let server = server.unwrap();
    run(async |runtime| {
        let stream = runtime.connect(server.handle().local_address()).await.unwrap();
        let (mut client, mut replies) =
            (Client::on(runtime, stream, Version::HTTP_2).await, Vec::new());
        for number in 0..100 {
            replies.push(client.send("/", Some(vec![number])).await);
        }
        assert!(
            join_all(replies)
                .await
                .into_iter()
                .eq((0..100).map(|number| (200, vec![number].into())))
        );
    });
}
