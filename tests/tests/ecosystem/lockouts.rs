//! Clients that hold a slot of hyper's server, and what a new client then gets.

use std::cell::Cell;
use std::rc::Rc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::routing::get;
use bareloop::Address;
use bareloop::sim::{Script, SimConfig, Simulation};
use bareloop::task::Remote;
use bareloop_interop::hyper::Http;
use hyper::service::{Service, service_fn};
use hyper_util::service::TowerToHyperService;

use super::servers::bind;
use super::*;

const GET: &str = "GET / HTTP/1.1\r\n\r\n";
const REPLY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi";
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const SLOTS: u32 = 4;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload]
        .concat()
}

/// The preface, and settings that give each stream's window this size.
fn hello(window: u32) -> Vec<u8> {
    [PREFACE, &frame(4, 0, 0, &[&[0, 4][..], &window.to_be_bytes()].concat())].concat()
}

/// A GET, or the head of a POST.
fn request(stream: u32, path: &str, has_body: bool) -> Vec<u8> {
    let start = [if has_body { 0x83 } else { 0x82 }, 0x86, 1, 1, b'a', 4, path.len() as u8];
    frame(1, if has_body { 4 } else { 5 }, stream, &[&start, path.as_bytes()].concat())
}

/// A server of [`SLOTS`] connections, and how many handlers it is running.
fn start(workers: u32, config: RuntimeConfig) -> (Simulation, Address, Rc<Cell<usize>>) {
    let (mut sim, running) = (Simulation::new(SimConfig::new()), Rc::new(Cell::new(0)));
    let (server, count) = (bind(&sim).workers(workers).max_connections(SLOTS), running.clone());
    let server = sim.start_async(server, config, move |runtime| {
        let hi = || axum::body::Body::from("hi");
        let slow =
            async move |State(remote): State<Remote>| (remote.sleep(500 * SECOND).await, hi()).1;
        let router = Router::new()
            .route("/", get(async move || hi()).post(async move |_: Bytes| hi()))
            .route("/slow", get(slow));
        let (app, count) =
            (TowerToHyperService::new(router.with_state(runtime.remote())), count.clone());
        let app = service_fn(move |request| {
            let (reply, running) = (app.call(request), Running::new(&count));
            async move { (reply.await, running).0 }
        });
        let http = Http::new(&runtime).http1(|it| _ = it.auto_date_header(false));
        async move |stream| http.serve(stream, &app).await
    });
    (sim, server.unwrap().local_address(), running)
}

struct Running(Rc<Cell<usize>>);

impl Running {
    fn new(count: &Rc<Cell<usize>>) -> Self {
        count.update(|count| count + 1);
        Self(count.clone())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

/// How many seconds a new client waits while clients with this script have every slot. It gives up at 400.
fn wait_beside(workers: u32, script: impl Fn(Script) -> Script) -> u32 {
    let (mut sim, address, _) = start(workers, RuntimeConfig::new());
    for _ in 0..SLOTS {
        sim.client(script(Script::connect(address).may_be_cut_off()).sleep(1000 * SECOND));
    }
    let new = sim.client(Script::connect_after(100 * MILLISECOND, address).send(GET).expect(REPLY));
    (1..400).find(|_| (sim.run_for(SECOND).unwrap(), sim[new].is_finished()).1).unwrap_or(400)
}

fn every_10_s(script: Script, bytes: &[u8]) -> Script {
    (0..50).fold(script, |it, _| it.sleep(10 * SECOND).send(bytes))
}

#[test]
fn clients_that_stall_in_a_request_or_in_a_reply_lose_their_slots_after_the_timeout() {
    let ping = frame(6, 0, 0, &[0; 8]);
    let asks = |it: Script| {
        (1..50).fold(it.send(hello(0)), |it, n| {
            it.send(request(2 * n - 1, "/", false)).sleep(10 * SECOND)
        })
    };
    let scripts: [&dyn Fn(Script) -> Script; 5] = [
        &asks,
        &|it| it.send("POST / HTTP/1.1\r\ncontent-length: 10\r\n\r\nhalf"),
        &|it| it.send([hello(65_535), request(1, "/", true), frame(0, 0, 1, b"half")].concat()),
        &|it| every_10_s(it.send([hello(0), request(1, "/", false)].concat()), &ping),
        &|it| it.send([hello(1), request(1, "/", false)].concat()),
    ];
    for (number, script) in scripts.into_iter().enumerate() {
        assert_eq!(wait_beside(1, script), 61, "script {number}");
    }
}

#[test]
fn clients_that_make_progress_or_wait_for_a_handler_keep_their_slots() {
    let scripts: [&dyn Fn(Script) -> Script; 4] = [
        &|it| every_10_s(it.send("POST / HTTP/1.1\r\ncontent-length: 99\r\n\r\n"), b"x"),
        &|it| {
            every_10_s(
                it.send([hello(65_535), request(1, "/", true)].concat()),
                &frame(0, 0, 1, b"x"),
            )
        },
        &|it| it.send("GET /slow HTTP/1.1\r\n\r\n"),
        &|it| it.send([hello(65_535), request(1, "/slow", false)].concat()),
    ];
    for (number, script) in scripts.into_iter().enumerate() {
        assert_eq!(wait_beside(1, script), 400, "script {number}");
    }
}

#[test]
fn an_idle_client_gives_its_slot_to_a_new_one_even_if_it_pings() {
    let ping = frame(6, 0, 0, &[0; 8]);
    for workers in [1, 2] {
        assert_eq!(wait_beside(workers, |it| it.send(GET).expect(REPLY)), 2);
        let pinging = |it: Script| {
            (0..999).fold(it.send(hello(65_535)), |it, _| it.sleep(SECOND / 3).send(&ping))
        };
        assert_eq!(wait_beside(workers, pinging), 3);
        assert_eq!(wait_beside(workers, |silent| silent), 6);
    }
}

#[test]
fn idle_clients_keep_every_slot_while_nobody_waits() {
    let (mut sim, address, _) = start(1, RuntimeConfig::new());
    for _ in 0..SLOTS {
        sim.client(
            Script::connect(address)
                .send(GET)
                .expect(REPLY)
                .sleep(30 * SECOND)
                .send(GET)
                .expect(REPLY),
        );
    }
    sim.run().unwrap();
}

#[test]
fn handlers_that_use_up_the_sleeps_do_not_keep_a_plain_request_from_being_served() {
    let (mut sim, address, running) = start(1, RuntimeConfig::new().max_sleeps(16));
    let requests = (0..100).flat_map(|number| request(2 * number + 1, "/slow", false));
    sim.client(
        Script::connect(address)
            .send([hello(65_535), requests.collect()].concat())
            .sleep(100 * SECOND),
    );
    let new = Script::connect_after(SECOND, address).sleep(SECOND).send(GET).expect(REPLY);
    sim.client(new.sleep(2 * SECOND).send(GET).expect(REPLY));
    sim.run_for(10 * SECOND).unwrap();
    assert!((14..=16).contains(&running.get()));
    sim.run().unwrap();
}

#[test]
fn the_preface_of_http2_may_be_split_anywhere() {
    let bytes = [hello(65_535), request(1, "/", false)].concat();
    for cut in 1..bytes.len() {
        let (mut sim, address, _) = start(1, RuntimeConfig::new());
        let script =
            Script::connect(address).send(&bytes[..cut]).sleep(MILLISECOND).send(&bytes[cut..]);
        let client = sim.client(script.await_end());
        sim.run_for(SECOND).unwrap();
        assert!(sim[client].received().ends_with(&frame(0, 1, 1, b"hi")), "cut at {cut}");
    }
}

#[test]
fn a_client_that_has_ended_its_output_is_answered_and_one_that_has_left_ends_its_handler() {
    let (mut sim, address, running) = start(1, RuntimeConfig::new());
    let slow = || Script::connect(address).send("GET /slow HTTP/1.1\r\n\r\n");
    sim.client(slow().shutdown_output().expect(REPLY).expect_end());
    sim.client(Script::connect(address).send(GET).shutdown_output().expect(REPLY).expect_end());
    sim.client(slow().sleep(SECOND).close());
    sim.client(slow().sleep(SECOND).reset());
    sim.run_for(3 * SECOND).unwrap();
    assert_eq!(running.get(), 1);
    sim.run().unwrap();
}
