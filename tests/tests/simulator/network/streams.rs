//! TCP over a link.

use super::*;

const DELAY: Duration = Duration::from_millis(50);
const SLOW: Link = Link::new().bits_per_second(8_000_000).delay(DELAY);

/// Sends so many bytes, and closes.
struct Source(usize);

impl Handler for Source {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.write_buffer(vec![7; self.0])?;
        channel.close();
        Ok(())
    }

    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// How long `clients` take to fetch 4 MB between them.
fn fetch_time(config: SimConfig, link: Link, clients: usize) -> Duration {
    let (mut sim, len) = (Simulation::new(config), 4_000_000 / clients);
    let source = sim
        .host("source", move |sim| sim.serve_at(":80", ChannelConfig::new(), move || Source(len)))
        .unwrap();
    sim.link_one_way(source, Host::MAIN, link);
    (0..clients).for_each(|_| {
        _ = sim.client(Script::connect(source.address(80)).receive(len).expect_end().close())
    });
    sim.run().unwrap();
    sim.elapsed()
}

#[test]
fn a_connect_and_a_request_each_take_a_round_trip() {
    let mut sim = on(Backend::Epoll);
    let (_, client) = pair(&mut sim, SLOW);
    task(&mut sim, client, async |runtime| {
        let (stream, to_connect) = timed(&runtime, runtime.connect("server:7")).await;
        let (_, to_ask) = timed(&runtime, ping(&mut stream?)).await;
        let (refused, to_refuse) = timed(&runtime, runtime.connect(Host::MAIN.address(7))).await;
        [to_connect, to_ask].into_iter().for_each(|time| assert_near(time, 2 * DELAY));
        assert!(kind(refused) == Some(ErrorKind::ConnectionRefused) && to_refuse < MILLISECOND);
        Ok(())
    });
    sim.run().unwrap();
}

#[test]
fn flows_share_the_rate_of_their_link() {
    let link = SLOW.delay(MILLISECOND);
    for clients in [1, 20] {
        // Headers take 66 bytes of each 1,514.
        let time = fetch_time(SimConfig::new(), link, clients);
        assert!((4180..5000).contains(&time.as_millis()), "{clients} took {time:?}");
    }
}

#[test]
fn loss_slows_reno_far_more_than_bbr() {
    let [bbr, reno] = [Congestion::Bbr, Congestion::Reno]
        .map(|it| fetch_time(SimConfig::new().congestion(it), SLOW.loss(0.03), 1));
    assert!(bbr < 10 * SECOND && reno > 2 * bbr, "{bbr:?} and {reno:?}");
}

#[test]
fn a_stream_arrives_whole_and_in_order_whatever_the_link_and_the_reader_do() {
    for backend in BACKENDS {
        let faults =
            Faults::all().one_in(FaultKind::Reset, 0).one_in(FaultKind::RefusedRegistration, 0);
        sweep(SimConfig::new().backend(backend).faults(faults), 0..60, |sim| {
            let link = [Link::LAN, Link::WIFI, Link::MOBILE][sim.random().range(0..3)];
            let (loss, queue) =
                (sim.random().range(0..15) as f64 / 100.0, sim.random().range(1..100) as u32);
            let (server, client) = pair(sim, link.loss(loss).queue(queue * MILLISECOND));
            sim.plan(
                Incident::outage(server, client).within(Duration::ZERO..SECOND).lasting(2 * SECOND),
            );
            sim.plan(
                Incident::partition(client, server)
                    .within(Duration::ZERO..3 * SECOND)
                    .lasting(SECOND),
            );
            for _ in 0..3 {
                let (len, rest) =
                    (sim.random().range(1..200_000), sim.random().range(0..20) as u32);
                let (bytes, start) = (sim.random().bytes(len), Script::connect(server.address(7)));
                let start =
                    start.read_slowly(5000, rest * MILLISECOND).send(&bytes).shutdown_output();
                script(sim, client, start.expect(&bytes).expect_end().close());
            }
            sim.run()
        })
        .unwrap();
    }
}

#[test]
fn bytes_stay_in_the_send_buffer_until_they_are_acknowledged() {
    let mut sim = on(Backend::Epoll);
    let (server, client) = pair(&mut sim, SLOW);
    script(&mut sim, client, Script::connect(server.address(7)).send("hello").expect("hello"));
    let mut unsent_at = |time: Duration| {
        sim.run_for(time - sim.elapsed()).unwrap();
        sim.on_host(server, Simulation::snapshot)
            .descriptors
            .iter()
            .map(|it| it.unsent)
            .sum::<u64>()
    };
    assert_eq!([DELAY * 7 / 2, DELAY * 9 / 2, DELAY * 11 / 2].map(&mut unsent_at), [5, 5, 0]);
}

#[test]
fn a_sender_backs_off_and_so_an_outage_costs_more_than_its_length() {
    let mut sim = on(Backend::Epoll);
    let (server, client) = pair(&mut sim, Link::LAN);
    sim.plan(Incident::outage(server, client).after(SECOND / 2).lasting(2 * SECOND));
    let id = script(
        &mut sim,
        client,
        Script::connect(server.address(7)).sleep(SECOND).send("a").expect("a"),
    );
    sim.run().unwrap();
    // It is sent again after 0.2, 0.6, 1.4 and 3 s.
    assert_near(sim[id].latencies()[0], 3 * SECOND);
}

#[test]
fn a_connect_a_write_and_an_idle_stream_time_out_as_on_linux() {
    let time_to_fail = |is_open: bool, request: &'static str| {
        let mut sim = on(Backend::Epoll);
        let (server, client) = pair(&mut sim, Link::LAN);
        sim.plan(Incident::outage(server, client).after(SECOND / 2));
        let start =
            Script::connect_after(if is_open { Duration::ZERO } else { SECOND }, server.address(7));
        let id =
            script(&mut sim, client, start.sleep(SECOND).send(request).receive(1).may_be_cut_off());
        let has_failed = |sim: &mut Simulation| match request {
            "" => sim
                .on_host(server, Simulation::snapshot)
                .descriptors
                .iter()
                .all(|it| it.kind != "stream"),
            _ => sim[id].was_cut_off(),
        };
        sim.run_for(SECOND).unwrap();
        while !has_failed(&mut sim) && sim.elapsed() < 2000 * SECOND {
            sim.run_for(SECOND).unwrap();
        }
        sim.elapsed()
    };
    assert_near(time_to_fail(false, "a"), 127 * SECOND);
    assert_near(time_to_fail(true, "a"), 925 * SECOND);
    assert_near(time_to_fail(true, ""), 300 * SECOND);
}

#[test]
fn a_reader_that_pauses_stops_the_sender_and_a_lost_window_update_does_not_stall_it() {
    let mut sim = on(Backend::Epoll);
    let source = sim
        .host("source", |sim| sim.serve_at(":80", ChannelConfig::new(), || Source(900_000)))
        .unwrap();
    let start = Script::connect(source.address(80)).pause_reading().sleep(5 * SECOND);
    let id = sim.client(start.resume_reading().receive(900_000).expect_end());
    sim.plan(Incident::partition(Host::MAIN, source).after(4 * SECOND).lasting(2 * SECOND));
    sim.run_for(5 * SECOND + SECOND / 2).unwrap();
    assert_eq!(sim[id].received().len(), 64 * 1024);
    sim.run().unwrap();
}
