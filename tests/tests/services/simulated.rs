//! Upstreams that come and go, and the `gateway` example.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bareloop::sim::*;
use bareloop::*;
use bareloop_examples::gateway::Gateway;

use super::Named;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn attempts_to_connect_back_off_with_jitter_and_end_at_a_shutdown() {
    struct Attempt(Rc<RefCell<Vec<Instant>>>);
    impl Handler for Attempt {
        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }

        fn error(&mut self, channel: &mut Channel<'_>, _: Error) -> Result<()> {
            self.0.borrow_mut().push(channel.now());
            Ok(())
        }
    }
    let (mut sim, times) = (Simulation::new(SimConfig::new()), Rc::new(RefCell::new(Vec::new())));
    let log = times.clone();
    let services = Services::new(|| Named("")).connect("127.0.0.1:9", move || Attempt(log.clone()));
    let server = Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap();
    let server = sim.start_all(server, services).unwrap();
    sim.run_for(100 * SECOND).unwrap();
    let gaps: Vec<_> = times.borrow().windows(2).map(|pair| pair[1] - pair[0]).collect();
    for (doublings, gap) in gaps.iter().enumerate() {
        let most = (SECOND / 10 * (1 << doublings)).min(10 * SECOND);
        assert!((most * 49 / 100..most * 101 / 100).contains(gap), "{gaps:?}");
    }
    assert!(
        gaps.len() > 14 && gaps[8..].iter().any(|gap| gap.abs_diff(gaps[8]) > SECOND),
        "{gaps:?}"
    );
    server.shutdown(20 * SECOND, 60 * SECOND);
    sim.run_for(100 * SECOND).unwrap();
    assert!(times.borrow().len() == gaps.len() + 1 && server.workers()[0].post(|_| ()).is_err());
}

#[test]
fn the_gateway_loses_no_count_to_a_partition_and_a_crash_of_its_upstream() {
    struct Graphite(Rc<RefCell<Vec<u8>>>);
    impl Handler for Graphite {
        fn read(&mut self, _: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            self.0.borrow_mut().extend(bytes);
            Ok(())
        }
    }
    sweep(SimConfig::new(), 0..100, |sim| {
        let heard = Rc::new(RefCell::new(Vec::new()));
        let log = heard.clone();
        let graphite = sim.host("graphite", move |sim| {
            let log = log.clone();
            log.borrow_mut().clear();
            sim.serve_at(":2003", ChannelConfig::new(), move || Graphite(log.clone()))
        })?;
        let gateway = sim.host("gateway", |sim| {
            let (platform, options) = (sim.platform(), SocketOptions::new());
            let gateway = Gateway {
                datagrams: Datagram::bind_with(&platform, ":8125", options)?,
                metrics: Listener::bind_with(&platform, ":9102", options)?,
                admin: Listener::bind_with(&platform, "unix:admin", options)?,
                upstream: "graphite:2003".into(),
                max_names: 10,
            };
            let server = Server::bind_with(&platform, ":8125", options)?.memory_budget(8 << 20);
            sim.start_all(server, gateway.services())
        })?;
        sim.link(gateway, graphite, Link::WIFI);
        let client = Script::connect(std::net::SocketAddr::from((gateway.ipv4(), 8125)).into());
        sim.client((0..100).fold(client, |it, _| it.send("hits:1|c\n").sleep(SECOND / 5)).close());
        let early = Duration::ZERO..20 * SECOND;
        sim.plan(Incident::partition(gateway, graphite).within(early.clone()).lasting(5 * SECOND));
        let crash = [Incident::kill, Incident::power_off][sim.random().range(0..2)];
        sim.plan(crash(graphite).within(early).lasting(3 * SECOND));
        sim.run_for(90 * SECOND)?;
        let reports = String::from_utf8(heard.take()).unwrap();
        assert!(reports.lines().last().unwrap().starts_with("hits 100.0 "), "{reports}");
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_reply_leaves_from_the_address_that_was_asked() {
    let mut sim = Simulation::new(SimConfig::new());
    let bind =
        |address| Datagram::bind_with(&sim.platform(), address, SocketOptions::new()).unwrap();
    let (client, services) = (
        bind("127.0.0.1:0"),
        Services::new(|| Named("")).datagram(bind("0.0.0.0:53"), || Named("a")),
    );
    let event_loop = sim.builder().serve_all(ChannelConfig::new(), services).unwrap();
    sim.spawn_loop("server", event_loop);
    let addresses =
        ["127.0.0.2:53", "127.0.0.3:53", "127.0.0.2:53"].map(|it| it.to_address().unwrap());
    addresses.iter().for_each(|address| client.send_to(b"?", address).unwrap());
    sim.run_for(SECOND).unwrap();
    assert_eq!(addresses.map(|_| client.receive_from(&mut [0]).unwrap().1), addresses);
}

#[test]
fn an_attempt_to_connect_that_gets_no_answer_does_not_hold_up_a_shutdown() {
    let mut sim = Simulation::new(SimConfig::new());
    let silent = sim.host("silent", |_| Ok(())).unwrap();
    sim.plan(Incident::power_off(silent));
    let server = Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap();
    let server = sim
        .start_all(server, Services::new(|| Named("")).connect("silent:9", || Named("")))
        .unwrap();
    sim.run_for(SECOND).unwrap();
    server.shutdown(SECOND / 10, 60 * SECOND);
    sim.run_for(SECOND).unwrap();
    assert!(server.workers()[0].post(|_| ()).is_err());
}

#[test]
fn a_pause_an_error_and_a_close_each_take_effect_in_the_middle_of_a_batch() {
    struct Script;
    impl Handler for Script {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            channel.write(bytes)?;
            match bytes {
                b"p" => channel.pause_reading(),
                b"e" => return Err(Error::other("refused")),
                b"c" => channel.close(),
                _ => {}
            }
            Ok(())
        }

        fn error(&mut self, channel: &mut Channel<'_>, _: Error) -> Result<()> {
            channel.send_to(b"!", "127.0.0.1:54")
        }
    }
    let mut sim = Simulation::new(SimConfig::new());
    let [socket, client] = ["127.0.0.1:53", "127.0.0.1:54"].map(|address| {
        Datagram::bind_with(&sim.platform(), address, SocketOptions::new()).unwrap()
    });
    b"12p3e4c56".iter().for_each(|it| client.send_to(&[*it], "127.0.0.1:53").unwrap());
    let mut event_loop = sim.builder().serve(ChannelConfig::new(), || Script).unwrap();
    let id = event_loop.context().adopt(socket).unwrap().id();
    let resume = move |context: &mut Context<'_>| context.channel(id).unwrap().resume_reading();
    event_loop.context().schedule(SECOND * 3 / 2, resume).unwrap();
    sim.spawn_loop("server", event_loop);
    for expected in ["12p", "3e!4c"] {
        sim.run_for(SECOND).unwrap();
        let mut reply = [0];
        let replies = std::iter::from_fn(|| client.receive_from(&mut reply).ok().map(|_| reply[0]));
        assert_eq!(Vec::from_iter(replies), expected.as_bytes());
    }
}

// Rule: a datagram socket is never ended by one peer.
#[test]
fn a_failure_during_a_pause_lets_a_datagram_socket_serve_the_next_peer() {
    const OOPS: Error = Error::other("oops");
    struct Failing;
    impl Handler for Failing {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            if bytes == b"?" {
                return channel.write(b"!");
            }
            channel.pause_reading();
            match bytes {
                b"read" => return Err(OOPS),
                b"timer" => channel.set_timer(SECOND),
                b"post" => channel.context().post(|_| Err(OOPS))?,
                b"handle" => channel.handle().post(|_| Err(OOPS))?,
                // Nothing is left that could resume it.
                _ => drop(channel.handle()),
            }
            Ok(())
        }

        fn timer(&mut self, _: &mut Channel<'_>) -> Result<()> {
            Err(OOPS)
        }
    }
    let mut sim = Simulation::new(SimConfig::new());
    let [socket, client] = ["127.0.0.1:53", "127.0.0.1:54"].map(|address| {
        Datagram::bind_with(&sim.platform(), address, SocketOptions::new()).unwrap()
    });
    let mut event_loop = sim.builder().serve(ChannelConfig::new(), || Failing).unwrap();
    event_loop.on_error(|_, _| ());
    event_loop.context().adopt(socket).unwrap();
    sim.spawn_loop("server", event_loop);
    for way in ["read", "timer", "post", "handle", "post", "dropped"] {
        [way, "?"].iter().for_each(|it| client.send_to(it.as_bytes(), "127.0.0.1:53").unwrap());
        sim.run_for(if way == "dropped" { 31 * SECOND } else { 2 * SECOND }).unwrap();
        assert!(client.receive_from(&mut [0]).is_ok(), "{way}");
    }
}
