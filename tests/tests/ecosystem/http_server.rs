//! How hyper's server idles, times out and ends.

use std::future::{poll_fn, ready};
use std::pin::Pin;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::routing::{get, post};
use bareloop::sim::{Faults, Script, SimConfig, Simulation, sweep};
use bareloop::task::Remote;
use bareloop::{Error, ServerHandle};
use bareloop_interop::hyper::{Http, Io, Timer};
use futures_util::stream::{self, StreamExt};
use hyper::rt::Write;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::service::TowerToHyperService;

use super::servers::bind;
use super::*;

const GET: &str = "GET / HTTP/1.1\r\n\r\n";
const REPLY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi";
const LAST_REPLY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\nhi";
const LARGE: usize = 2 << 20;
const EVENTS: [(&str, &str); 1] = [("content-type", "text/event-stream")];
const FIRST_CHUNK: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n";
const FIRST_EVENT: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
    transfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n";

/// A body of two halves, with a pause between them.
fn halves(remote: Remote, pause: Duration, second: Result<&'static str>) -> Body {
    let second = async move { remote.sleep(pause).await.and(second) };
    Body::from_stream(stream::iter([Ok("first")]).chain(stream::once(second)))
}

fn app(remote: Remote) -> TowerToHyperService<Router> {
    let broken = Err(bareloop::Error::other("on purpose"));
    let router = Router::new()
        .route("/", get(async || Body::from("hi")).post(async || Body::from("hi")))
        .route(
            "/events",
            get(async |State(remote)| (EVENTS, halves(remote, 100 * SECOND, Ok("2")))),
        )
        .route("/events/empty", get(async |State(remote)| (EVENTS, halves(remote, SECOND, Ok("")))))
        .route(
            "/events/endless",
            get(async || {
                (EVENTS, Body::from_stream(stream::repeat(Ok::<_, Error>(&[b'x'; 500][..]))))
            }),
        )
        .route(
            "/events/broken",
            get(move |State(remote)| async move { (EVENTS, halves(remote, MILLISECOND, broken)) }),
        )
        .route(
            "/held",
            get(async |State(remote), request: Request| {
                static HELD: std::sync::Mutex<Vec<Request>> = std::sync::Mutex::new(Vec::new());
                HELD.lock().unwrap().push(request);
                halves(remote, MILLISECOND, Ok(""))
            }),
        )
        .route(
            "/frames",
            post(async |body: Body| {
                let frames = body.into_data_stream().count().await;
                assert!(frames < LARGE / (24 * 1024), "an upload has come in {frames} frames");
                Body::from("hi")
            }),
        )
        .route("/large", get(async || Body::from(vec![b'x'; LARGE])))
        .route("/slow", get(async |State(remote)| halves(remote, 100 * SECOND, Ok("second"))))
        .route(
            "/broken",
            get(move |State(remote)| async move { halves(remote, MILLISECOND, broken) }),
        );
    TowerToHyperService::new(router.with_state(remote))
}

fn start(sim: &mut Simulation, pipeline_flush: bool) -> ServerHandle {
    let server = sim.start_async(bind(sim), RuntimeConfig::new(), |runtime| {
        let settings =
            |it: &mut http1::Builder| _ = it.auto_date_header(false).pipeline_flush(pipeline_flush);
        let (http, app) = (Http::new(&runtime).http1(settings), app(runtime.remote()));
        async move |stream| http.serve(stream, &app).await
    });
    server.unwrap()
}

fn simulation() -> (Simulation, ServerHandle) {
    let mut sim = Simulation::new(SimConfig::new());
    let server = start(&mut sim, false);
    (sim, server)
}

#[test]
fn no_byte_is_lost_when_a_connection_gives_its_buffers_back_at_any_point_of_its_requests() {
    let requests = format!("{GET}POST / HTTP/1.1\r\ncontent-length: 3\r\n\r\nabc{GET}");
    for pipeline_flush in [false, true] {
        let mut sim = Simulation::new(SimConfig::new());
        let address = start(&mut sim, pipeline_flush).local_address();
        // There are more of these than may stay warm, so some are taken apart at once.
        for cut in (0..300).map(|number| number % requests.len()) {
            // hyper closes a connection whose body has not arrived when the handler leaves it unread.
            let cut = if requests[cut..].len() > GET.len()
                && requests[..cut].ends_with(['\n', 'a', 'b'])
            {
                0
            } else {
                cut
            };
            let script = Script::connect(address).send(GET).expect(REPLY).send(GET).expect(REPLY);
            let script = script.send(&requests[..cut]);
            let script = script.sleep(3 * SECOND).send(&requests[cut..]).expect(REPLY.repeat(3));
            sim.client(script.shutdown_output().expect_end());
        }
        sim.run().unwrap();
    }
}

#[test]
fn an_upload_reaches_its_handler_in_large_frames() {
    let mut sim = Simulation::new(SimConfig::new().socket_buffers(LARGE, LARGE));
    let address = start(&mut sim, false).local_address();
    let head = format!("POST /frames HTTP/1.1\r\ncontent-length: {LARGE}\r\n\r\n");
    sim.client(Script::connect(address).send(head).send(vec![0; LARGE]).expect(REPLY));
    sim.run().unwrap();
}

#[test]
fn a_client_that_is_silent_drips_its_head_or_takes_no_output_is_let_go_after_a_minute() {
    let drip =
        |script: Script| (0..100).fold(script.send("GET /"), |it, _| it.sleep(SECOND).send("a"));
    let scripts: [&dyn Fn(Script) -> Script; 5] = [
        &|script| script,
        &|script| script.send(GET).expect(REPLY),
        &drip,
        &|script| script.pause_reading().send("GET /large HTTP/1.1\r\n\r\n"),
        &|script| script.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"),
    ];
    for (number, script) in scripts.into_iter().enumerate() {
        let (mut sim, server) = simulation();
        sim.run_for(MILLISECOND).unwrap();
        let held = |sim: &mut Simulation| sim.snapshot().descriptors.len();
        let before = held(&mut sim);
        sim.client(script(Script::connect(server.local_address()).may_be_cut_off()));
        sim.run_for(59 * SECOND).unwrap();
        let connected = held(&mut sim);
        // An HTTP/2 client is first asked to leave, and any stream then lingers for 5 s.
        sim.run_for(8 * SECOND).unwrap();
        assert!(before < connected && held(&mut sim) < connected, "client {number}");
    }
}

#[test]
fn a_slow_handler_and_a_slow_reader_outlast_the_timeout_under_every_fault() {
    sweep(SimConfig::new().faults(Faults::all()), 0..4, |sim| {
        let address = start(sim, false).local_address();
        let slow = Script::connect(address).send("GET /slow HTTP/1.0\r\n\r\n");
        sim.client(slow.expect("HTTP/1.0 200 OK\r\n\r\nfirstsecond").expect_end());
        let reader = Script::connect(address).read_slowly(1 << 16, 5 * SECOND);
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {LARGE}\r\n\r\n");
        let reader = reader.send("GET /large HTTP/1.1\r\n\r\n").expect(head).receive(LARGE);
        sim.client(reader.resume_reading().send(GET).expect(REPLY));
        sim.run()
    })
    .unwrap();
}

#[test]
fn events_are_whole_and_what_is_asked_behind_them_is_answered_under_every_fault() {
    sweep(SimConfig::new().faults(Faults::all()), 0..8, |sim| {
        let address = start(sim, false).local_address();
        let ask = |path| Script::connect(address).send(format!("GET {path} HTTP/1.1\r\n\r\n"));
        let first = || ask("/events").expect(FIRST_EVENT);
        let rest = "1\r\n2\r\n0\r\n\r\n";
        sim.client(first().expect(rest).send(GET).expect(REPLY));
        sim.client(first().send(GET).expect(rest).expect(REPLY));
        let empty = ask("/events/empty").send(GET).shutdown_output().expect(FIRST_EVENT);
        sim.client(empty.expect("0\r\n\r\n").expect(REPLY).expect_end());
        sim.client(ask("/events/endless").receive(20_000).reset());
        sim.run()
    })
    .unwrap();
}

#[test]
fn replies_are_whole_through_probes_and_a_shutdown_under_every_fault() {
    sweep(SimConfig::new().faults(Faults::all()), 0..8, |sim| {
        let server = start(sim, false);
        let ask = |request| Script::connect(server.local_address()).send(request).shutdown_output();
        let events = ask("GET /events HTTP/1.1\r\n\r\n").expect(FIRST_EVENT);
        sim.client(events.expect("0000001\r\n2\r\n0\r\n\r\n").expect_end());
        let chunks = ask("GET /slow HTTP/1.1\r\n\r\n").expect(FIRST_CHUNK);
        sim.client(chunks.expect("0000006\r\nsecond\r\n0\r\n\r\n").expect_end());
        sim.run_for(20 * SECOND)?;
        server.shutdown(SECOND, 1000 * SECOND);
        sim.run()
    })
    .unwrap();
}

#[test]
fn no_probe_follows_a_whole_reply_whose_request_is_still_held() {
    let head = "HTTP/1.1 200 OK\r\n\r\n".to_owned();
    for (method, reply) in [("GET", format!("{FIRST_CHUNK}0\r\n\r\n")), ("HEAD", head)] {
        let (mut sim, server) = simulation();
        let request = format!("{method} /held HTTP/1.1\r\ncontent-length: 50000\r\n\r\n");
        let script = Script::connect(server.local_address()).send(request).send([0; 50_000]);
        let client = sim.client(script.await_end());
        sim.run_for(20 * SECOND).unwrap();
        assert_eq!(String::from_utf8_lossy(sim[client].received()), reply);
    }
}

#[test]
fn events_that_fail_or_whose_client_has_stalled_end_in_a_reset() {
    for path in ["/broken", "/endless"] {
        run(async |runtime| {
            let ((mut client, server), app) = (pair(runtime).await, app(runtime.remote()));
            let request = format!("GET /events{path} HTTP/1.1\r\n\r\n");
            client.write_all(request.as_bytes()).await.unwrap();
            let outcome = Http::new(runtime).timeout(100 * MILLISECOND).serve(server, &app).await;
            assert_eq!(outcome.is_err(), path == "/broken");
            assert_eq!(read_to_end(&mut client).await.1, Some(ErrorKind::ConnectionReset));
        });
    }
}

#[test]
fn a_shutdown_finishes_replies_serves_one_last_request_and_ends_idle_clients_cleanly() {
    let (mut sim, server) = simulation();
    let connect = || Script::connect(server.local_address());
    let slow = || connect().send("GET /slow HTTP/1.0\r\n\r\n");
    for slow in [slow(), slow().shutdown_output()] {
        sim.client(slow.expect("HTTP/1.0 200 OK\r\n\r\nfirstsecond").expect_end().close());
    }
    sim.client(connect().send(GET).expect(REPLY).expect_end());
    let warm = connect().send(GET).expect(REPLY);
    for script in [warm, connect()] {
        sim.client(
            script.sleep(600 * MILLISECOND).send(GET).expect(LAST_REPLY).expect_end().close(),
        );
    }
    sim.run_for(500 * MILLISECOND).unwrap();
    server.shutdown(250 * MILLISECOND, 1000 * SECOND);
    sim.run().unwrap();
    assert!(sim.elapsed() < 101 * SECOND);
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn a_shutdowns_deadline_resets_a_reply_in_flight_and_spares_an_idle_client() {
    let server = bareloop::Server::bind("127.0.0.1:0").unwrap();
    let server = server.serve_async(RuntimeConfig::new(), |runtime| {
        let (http, app) = (Http::new(&runtime), app(runtime.remote()));
        async move |stream| http.serve(stream, &app).await
    });
    let server = server.unwrap();
    run(async |runtime| {
        let mut clients = Vec::new();
        for request in [GET, "GET /slow HTTP/1.0\r\n\r\n"] {
            let mut client = runtime.connect(server.handle().local_address()).await.unwrap();
            client.write_all(request.as_bytes()).await.unwrap();
            client.receive().await.unwrap();
            clients.push(client);
        }
        server.handle().shutdown(MILLISECOND, 50 * MILLISECOND);
        assert_eq!(read_to_end(&mut clients[0]).await.1, None);
        assert_eq!(read_to_end(&mut clients[1]).await.1, Some(ErrorKind::ConnectionReset));
    });
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn a_body_that_fails_ends_in_a_reset_though_the_task_ignores_the_error() {
    for is_bare_hyper in [false, true] {
        run(async |runtime| {
            let ((mut client, server), app) = (pair(runtime).await, app(runtime.remote()));
            // Only its end delimits this reply, so a clean one would pass it off as whole.
            client.write_all(b"GET /broken HTTP/1.0\r\n\r\n").await.unwrap();
            assert!(match is_bare_hyper {
                true => http1::Builder::new().serve_connection(Io::new(server), app).await.is_err(),
                false => Http::new(runtime).serve(server, &app).await.is_err(),
            });
            assert_eq!(read_to_end(&mut client).await.1, Some(ErrorKind::ConnectionReset));
        });
    }
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn an_upgraded_stream_ends_cleanly_only_if_its_last_write_was_taken_whole() {
    for (len, end) in [(LARGE / 8, None), (2 * LARGE, Some(ErrorKind::ConnectionReset))] {
        run(async |runtime| {
            let app = service_fn(|request| {
                let write_once = async move {
                    let (mut stream, bytes) = (hyper::upgrade::on(request).await, vec![0; len]);
                    let mut stream = Pin::new(stream.as_mut().unwrap());
                    poll_fn(|context| stream.as_mut().poll_write(context, &bytes)).await.unwrap();
                };
                drop(runtime.spawn(write_once).unwrap());
                ready(hyper::Response::builder().status(101).body(String::new()))
            });
            let ((mut client, server), http) = (pair(runtime).await, Http::new(runtime));
            let request = b"GET / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: raw\r\n\r\n";
            client.write_all(request).await.unwrap();
            let (served, (bytes, error)) =
                zip(http.serve(server, &app), read_to_end(&mut client)).await;
            assert_eq!((served, bytes.len() > len, error), (Ok(()), end.is_none(), end));
        });
    }
}

#[test]
fn a_bad_request_gets_its_answer_though_it_goes_on_sending_and_is_no_error_of_the_servers() {
    run(async |runtime| {
        let ((mut client, server), app) = (pair(runtime).await, app(runtime.remote()));
        let client = async move {
            client.write_all(&[&b"GET\0 /"[..], &[b'x'; 500_000]].concat()).await.unwrap();
            read_to_end(&mut client).await
        };
        let (served, (reply, end)) = zip(Http::new(runtime).serve(server, &app), client).await;
        assert_eq!((served, &reply[..12], end), (Ok(()), &b"HTTP/1.1 400"[..], None));
    });
}

#[test]
fn hypers_own_timeout_runs_on_the_virtual_clock_and_starts_again_with_each_request() {
    let mut sim = Simulation::new(SimConfig::new());
    let server = sim.start_async(bind(&sim), RuntimeConfig::new(), |runtime| {
        let (mut http, app) = (http1::Builder::new(), app(runtime.remote()));
        http.timer(Timer::new(&runtime)).header_read_timeout(3600 * SECOND).auto_date_header(false);
        async move |stream| _ = http.serve_connection(Io::new(stream), &app).await
    });
    let script = Script::connect(server.unwrap().local_address()).sleep(3000 * SECOND);
    sim.client(script.send(GET).expect(REPLY).await_end());
    sim.run().unwrap();
    assert_eq!(sim.elapsed().as_secs(), 6600);
}
