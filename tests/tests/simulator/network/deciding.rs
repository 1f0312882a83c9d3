//! A client in any API decides a run, and its hang fails it.

use bareloop::port::PortConfig;
use bareloop::task::RuntimeConfig;

use super::*;

/// Answers a request with these bytes, and with no more.
struct Stingy(&'static str);

impl Handler for Stingy {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        channel.write(self.0.as_bytes())
    }
}

fn serving(reply: &'static str) -> (Simulation, Address) {
    let mut sim = on(Backend::Epoll);
    let address = sim.serve(ChannelConfig::new(), move || Stingy(reply)).unwrap();
    (sim, address)
}

#[track_caller]
fn assert_fails(sim: &mut Simulation, kind: FailureKind, words: &[&str]) {
    let failure = sim.run().unwrap_err();
    assert!(
        failure.kind() == kind && words.iter().all(|it| failure.to_string().contains(it)),
        "{failure}"
    );
}

#[test]
fn a_task_on_a_loop_of_the_tests_own_that_waits_for_a_reply_fails_the_run() {
    for (reply, has_script) in [("", false), ("pi", false), ("pi", true)] {
        let (mut sim, address) = serving(reply);
        has_script.then(|| sim.client(Script::connect(address).close()));
        let (event_loop, runtime) =
            sim.builder().build().unwrap().with_runtime(RuntimeConfig::new()).unwrap();
        let own = runtime.clone();
        runtime.spawn(async move { ping(&mut own.connect(address).await?).await }).unwrap();
        sim.spawn_loop("client", event_loop);
        assert_fails(
            &mut sim,
            FailureKind::Stall,
            &[&format!("\"client\" waits for a reply from {address}")],
        );
    }
}

#[test]
fn so_does_a_channel_or_a_port() {
    let (mut sim, address) = serving("");
    let mut event_loop = sim.builder().serve(ChannelConfig::new(), || Stingy("")).unwrap();
    event_loop.context().connect(address, SECOND).unwrap().write(b"ping").unwrap();
    sim.spawn_loop("client", event_loop);
    assert_fails(&mut sim, FailureKind::Stall, &["\"client\" waits for a reply"]);

    let (mut sim, address) = serving("");
    let port = sim.port(PortConfig::new()).unwrap();
    port.connect(address).unwrap().then(|it| _ = it.unwrap().read([0]).then(drop)).unwrap();
    assert_fails(&mut sim, FailureKind::Stall, &["\"port-0\" waits for a reply"]);
}

#[test]
fn a_task_is_waited_for_through_its_sleeps_and_its_error_panic_or_hang_fails_the_run() {
    let cases = [
        ("pong", FailureKind::Panic, "task \"client\" failed: assertion"),
        (
            "pi",
            FailureKind::Stall,
            "task \"client\" is not done\n  thread \"client\" waits for a reply",
        ),
        ("ping", FailureKind::Client, "task \"client\" failed: not enough"),
    ];
    for (reply, kind, words) in cases {
        let (mut sim, address) = serving(reply);
        task(&mut sim, Host::MAIN, async move |runtime| {
            runtime.sleep(SECOND).await?;
            ping(&mut runtime.connect(address).await?).await?;
            Err("not enough".into())
        });
        assert_fails(&mut sim, kind, &[words]);
    }
}

#[test]
fn a_hang_beside_a_timer_that_never_stops_says_who_waits_and_what_is_cut() {
    let mut sim = Simulation::new(SimConfig::new().step_limit(5000));
    let (server, client) = pair(&mut sim, Link::LAN);
    sim.plan(Incident::partition(server, client).after(MILLISECOND));
    task(&mut sim, client, async |runtime| {
        let mut stream = runtime.connect("server:7").await?;
        while runtime.timeout(10 * MILLISECOND, stream.read(&mut [0])).await.is_err() {}
        Ok(())
    });
    assert_fails(
        &mut sim,
        FailureKind::Runaway,
        &["\"client/client\" is not done", "nothing gets from server to client"],
    );
}

#[test]
fn a_goal_that_is_dropped_or_failed_fails_the_run() {
    let mut sim = on(Backend::Epoll);
    drop(sim.goal("an upload"));
    assert_fails(&mut sim, FailureKind::Client, &["goal \"an upload\" failed: it was dropped"]);

    let mut sim = on(Backend::Epoll);
    let (goal, mut event_loop) = (sim.goal("a timer"), sim.builder().build().unwrap());
    event_loop.context().schedule(SECOND, move |_| goal.fail("too late")).unwrap();
    sim.spawn_loop("client", event_loop);
    assert_fails(&mut sim, FailureKind::Client, &["at 1.0 s, goal \"a timer\" failed: too late"]);
}

#[test]
fn a_servers_idle_connection_to_another_does_not_hold_up_a_run_that_has_clients() {
    let (mut sim, upstream) = serving("");
    let to = &*upstream.to_string().leak();
    let proxy =
        sim.serve(ChannelConfig::new(), move || bareloop_examples::proxy::Relay { to }).unwrap();
    sim.client(Script::connect(proxy).send("a"));
    assert_eq!(sim.run(), Ok(()));
}

#[test]
fn a_panic_in_a_ports_handler_or_a_pools_job_fails_the_run() {
    let (mut sim, address) = serving("");
    let port = sim.port(PortConfig::new()).unwrap();
    port.connect(address).unwrap().then(|it| assert!(it.is_err())).unwrap();
    assert_fails(&mut sim, FailureKind::Panic, &["\"port-"]);

    let mut sim = on(Backend::Epoll);
    let pool = sim.pool(bareloop::file::PoolConfig::new()).unwrap();
    pool.run(|| assert_eq!(SECOND, MILLISECOND)).then(drop).unwrap();
    assert_fails(&mut sim, FailureKind::Panic, &["\"pool-"]);
}

#[test]
fn a_client_that_has_failed_fails_every_later_run() {
    let (mut sim, address) = serving("no");
    sim.client(Script::connect(address).send("?").expect("yes"));
    (0..2).for_each(|_| assert_fails(&mut sim, FailureKind::Client, &["but got \"no\""]));
}

#[test]
fn the_longest_duration_means_for_ever() {
    for backend in BACKENDS {
        let mut sim = on(backend);
        let (server, client) = pair(&mut sim, Link::LAN);
        sim.plan(Incident::kill(client).lasting(Duration::MAX));
        sim.run_for(Duration::MAX).unwrap();
        sim.client(Script::connect(server.address(7)).send("a").expect("a").sleep(Duration::MAX));
        assert_fails(&mut sim, FailureKind::Stall, &["waits in `sleep`"]);
    }
}
