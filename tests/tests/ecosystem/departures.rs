//! HTTP/1 clients that end their output, or leave, while the server is silent.

use std::io::{Read, Write};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::routing::{any, get};
use bareloop::{Address, RunningServer, Server};
use bareloop_interop::hyper::Http;
use bareloop_tests::client::connect;
use futures_channel::{mpsc, oneshot};
use futures_util::stream::{self, StreamExt};
use hyper_util::service::TowerToHyperService;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\n";
const CHUNKED: &str = "transfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n";

/// Gives a reply its last part. It is cancelled when the server drops that reply.
type Rest = oneshot::Sender<&'static str>;

/// A server whose replies wait for the test.
struct Silent {
    server: RunningServer,
    rests: mpsc::UnboundedReceiver<Rest>,
}

impl Silent {
    fn start(slots: u32, timeout: Duration) -> Self {
        let (sender, rests) = mpsc::unbounded();
        let rest = move || {
            let (rest, awaited) = oneshot::channel();
            sender.unbounded_send(rest).unwrap();
            awaited
        };
        let halves = |header: Option<(&'static str, &'static str)>| {
            let rest = rest.clone();
            get(move || async move {
                let parts = stream::iter([Ok("first")]).chain(stream::once(rest()));
                (header.map(|it| [it]), Body::from_stream(parts))
            })
        };
        let router = Router::new()
            .route("/", get(async || Body::from("hi")))
            .route("/large", get(async || Body::from(vec![0; 20_000_000])))
            .route("/chunks", halves(None))
            .route("/events", halves(Some(("content-type", "text/event-stream"))))
            .route("/sized", halves(Some(("content-length", "9"))))
            .route(
                "/late",
                any(
                    move |held: Request| async move { (Body::from(rest().await.unwrap()), held).0 },
                ),
            );
        let server = Server::bind("127.0.0.1:0").unwrap().max_connections(slots);
        let server = server.serve_async(RuntimeConfig::new(), move |runtime| {
            let http = Http::new(&runtime).timeout(timeout);
            let http = http.http1(|it| _ = it.auto_date_header(false));
            let app = TowerToHyperService::new(router.clone());
            async move |stream| http.serve(stream, &app).await
        });
        Self { server: server.unwrap(), rests }
    }

    fn address(&self) -> Address {
        self.server.handle().local_address()
    }

    /// Sends `request`, and takes as much of the reply as `start`.
    async fn ask(&mut self, runtime: &Runtime, request: &str, start: &str) -> (AsyncStream, Rest) {
        let mut client = runtime.connect(self.address()).await.unwrap();
        client.write_all(format!("{request}\r\n\r\n").as_bytes()).await.unwrap();
        expect(&mut client, start).await;
        (client, self.rests.next().await.unwrap())
    }

    async fn greet(&self, runtime: &Runtime) -> AsyncStream {
        let mut client = runtime.connect(self.address()).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        expect(&mut client, &format!("{OK}content-length: 2\r\n\r\nhi")).await;
        client
    }
}

async fn expect(client: &mut AsyncStream, text: &str) {
    let mut bytes = vec![0; text.len()];
    client.read_exact(&mut bytes).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), text);
}

async fn expect_last(client: &mut AsyncStream, text: &str) {
    let (bytes, error) = read_to_end(client).await;
    // A slow machine may have had time for more probes.
    assert_eq!((String::from_utf8_lossy(&bytes).trim_start_matches('0'), error), (text, None));
}

/// Requests for a chunked reply, and how each reply starts.
fn chunked() -> [(&'static str, String); 2] {
    let events = format!("{OK}content-type: text/event-stream\r\n{CHUNKED}");
    [("GET /chunks HTTP/1.1", format!("{OK}{CHUNKED}")), ("GET /events HTTP/1.1", events)]
}

fn sized() -> (&'static str, String) {
    ("GET /sized HTTP/1.1", format!("{OK}content-length: 9\r\n\r\nfirst"))
}

#[test]
fn a_client_that_has_ended_its_output_gets_a_whole_reply_after_a_silence() {
    let mut server = Silent::start(8, 200 * MILLISECOND);
    run(async |runtime| {
        let old = ("GET /chunks HTTP/1.0", "HTTP/1.0 200 OK\r\n\r\nfirst".to_owned());
        let mut clients = Vec::new();
        for (request, start) in [sized(), old].into_iter().chain(chunked()) {
            let (mut client, rest) = server.ask(runtime, request, &start).await;
            client.shutdown_output().unwrap();
            clients.push((client, rest, start.contains("chunked")));
        }
        // The probes come long after the timeout, so the other two have outlasted that as well.
        for (mut client, rest, is_chunked) in clients.into_iter().rev() {
            expect(&mut client, if is_chunked { "0" } else { "" }).await;
            rest.send("last").unwrap();
            expect(&mut client, if is_chunked { "" } else { "last" }).await;
            expect_last(&mut client, if is_chunked { "4\r\nlast\r\n0\r\n\r\n" } else { "" }).await;
        }
    });
}

#[test]
fn a_silent_chunked_reply_is_dropped_soon_after_its_client_has_left() {
    let mut server = Silent::start(8, PATIENCE);
    run(async |runtime| {
        for (request, start) in chunked() {
            let mut client = connect(server.address().ip().unwrap());
            write!(client, "{request}\r\n\r\n").unwrap();
            // With nothing left unread, its close is no reset.
            client.read_exact(&mut vec![0; start.len()]).unwrap();
            drop(client);
            let mut rest = server.rests.next().await.unwrap();
            runtime.timeout(4 * SECOND, rest.cancellation()).await.unwrap();
        }
    });
}

#[test]
fn a_handler_is_dropped_when_its_client_leaves_behind_unread_input() {
    let mut server = Silent::start(8, PATIENCE);
    run(async |runtime| {
        // The server's kernel has no room for the larger one, so that client's end never arrives.
        for len in [40_000, 50_000_000] {
            let mut client = connect(server.address().ip().unwrap());
            write!(client, "POST /late HTTP/1.1\r\ncontent-length: {len}\r\n\r\n").unwrap();
            let mut rest = server.rests.next().await.unwrap();
            client.set_nonblocking(true).unwrap();
            _ = client.write_all(&vec![0; len]);
            drop(client);
            runtime.timeout(10 * SECOND, rest.cancellation()).await.unwrap();
        }
    });
}

#[test]
fn a_client_whose_input_waits_unread_gets_a_whole_reply_after_several_probes() {
    let mut server = Silent::start(8, PATIENCE);
    run(async |runtime| {
        let request = "POST /late HTTP/1.1\r\ncontent-length: 100000";
        let (mut client, rest) = server.ask(runtime, request, "").await;
        client.write_all(&[0; 100_000]).await.unwrap();
        expect(&mut client, "HT").await;
        rest.send("last").unwrap();
        expect(&mut client, &OK[2..]).await;
    });
}

#[test]
fn a_client_that_may_have_left_and_cannot_be_probed_gives_its_slot_to_a_new_one() {
    let mut server = Silent::start(1, PATIENCE);
    run(async |runtime| {
        let (mut client, _rest) = server.ask(runtime, sized().0, &sized().1).await;
        client.shutdown_output().unwrap();
        server.greet(runtime).await;
        assert_eq!(read_to_end(&mut client).await, (vec![], Some(ErrorKind::ConnectionReset)));
    });
}

#[test]
fn a_client_that_leaves_in_the_middle_of_a_download_frees_its_slot() {
    let server = Silent::start(1, 10 * PATIENCE);
    run(async |runtime| {
        let mut client = runtime.connect(server.address()).await.unwrap();
        client.write_all(b"GET /large HTTP/1.1\r\n\r\n").await.unwrap();
        expect(&mut client, OK).await;
        client.abort();
        runtime.timeout(10 * SECOND, server.greet(runtime)).await.unwrap();
    });
}

#[test]
fn a_client_that_leaves_before_a_short_reply_frees_its_slot() {
    let server = Silent::start(1, 10 * PATIENCE);
    // While the first one has the slot, the others leave unseen.
    run(async |runtime| {
        let first = server.greet(runtime).await;
        for request in ["GET / HTTP/1.1", "POST / HTTP/1.1\r\ncontent-length: 9"] {
            let mut client = std::net::TcpStream::connect(server.address().to_string()).unwrap();
            std::io::Write::write_all(&mut client, format!("{request}\r\n\r\n").as_bytes())
                .unwrap();
        }
        drop(first);
        runtime.timeout(10 * SECOND, server.greet(runtime)).await.unwrap();
    });
}

#[test]
fn a_shutdown_ends_an_idle_client_while_a_reply_is_in_flight() {
    let mut server = Silent::start(8, 10 * PATIENCE);
    run(async |runtime| {
        let (mut busy, rest) = server.ask(runtime, sized().0, &sized().1).await;
        let mut idle = server.greet(runtime).await;
        server.server.handle().shutdown(10 * MILLISECOND, 10 * PATIENCE);
        let end = runtime.timeout(10 * SECOND, read_to_end(&mut idle)).await;
        assert_eq!(end, Ok((vec![], None)));
        rest.send("last").unwrap();
        expect_last(&mut busy, "last").await;
    });
}

#[test]
fn a_chunked_reply_has_no_probe_for_a_client_that_is_still_sending() {
    let mut server = Silent::start(8, PATIENCE);
    run(async |runtime| {
        let request = "GET /chunks HTTP/1.1\r\n\r\nPOST / HTTP/1.1\r\ncontent-length: 100000";
        let (mut client, rest) = server.ask(runtime, request, &chunked()[0].1).await;
        client.write_all(&[0; 100_000]).await.unwrap();
        // Some clients take a zero with nothing after it for the last chunk.
        assert!(runtime.timeout(3 * SECOND / 2, client.read(&mut [0])).await.is_err());
        drop(rest);
    });
}

#[test]
fn a_finished_reply_arrives_whole_whatever_becomes_of_the_request_behind_it() {
    const LEN: usize = 100_000;
    let failing = || Body::from_stream(stream::iter([Err::<&str, _>(std::fmt::Error)]));
    let router = Router::new()
        .route("/", get(async || vec![b'x'; LEN]))
        .route("/panic", get(async || -> () { panic!("on purpose") }))
        .route("/fail", get(async move || failing()));
    let options = bareloop::SocketOptions::new().send_buffer(4 * LEN);
    let server = Server::bind_with(&bareloop::Native, "127.0.0.1:0", options).unwrap();
    let server = server.on_error(|_, _| ()).serve_async(RuntimeConfig::new(), move |runtime| {
        let (http, app) = (Http::new(&runtime), TowerToHyperService::new(router.clone()));
        async move |stream| http.serve(stream, &app).await
    });
    let server = server.unwrap();
    for next in ["GET /", "GET /panic HTTP/1.1\r\n\r\n", "GET /fail HTTP/1.1\r\n\r\n"] {
        let address = server.handle().local_address().ip().unwrap();
        let (mut client, mut reply) = (bareloop_tests::client::phone(address), Vec::new());
        write!(client, "GET / HTTP/1.1\r\n\r\n{next}").unwrap();
        client.shutdown(std::net::Shutdown::Write).unwrap();
        // A reset that came now would find most of the reply still in the server's kernel.
        let mut hang_up = [PollFd::new(&client, PollFlags::empty())];
        assert_eq!(poll(&mut hang_up, Some(&Timespec { tv_sec: 0, tv_nsec: 200_000_000 })), Ok(0));
        _ = client.read_to_end(&mut reply);
        assert!(reply.iter().filter(|byte| **byte == b'x').count() >= LEN, "{next}");
    }
}
