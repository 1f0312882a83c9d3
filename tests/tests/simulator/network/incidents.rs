//! Outages and crashes, and how a sweep treats them.

use bareloop_playground::recording;

use super::*;

#[test]
fn a_kill_resets_peers_at_once_and_a_power_cut_only_when_the_host_is_back_and_is_probed() {
    for backend in BACKENDS {
        for (incident, noticed) in
            [(Incident::kill as fn(_) -> _, SECOND), (Incident::power_off, 120 * SECOND)]
        {
            let mut sim = on(backend);
            let (server, client) = pair(&mut sim, Link::LAN);
            sim.plan(incident(server).after(SECOND).lasting(10 * SECOND));
            task(&mut sim, client, async move |runtime| {
                let mut stream = runtime.connect("server:7").await?;
                ping(&mut stream).await?;
                let (outcome, time) = timed(&runtime, stream.read(&mut [0])).await;
                assert_eq!(kind(outcome), Some(ErrorKind::ConnectionReset));
                assert_near(time, noticed);
                runtime.sleep(11 * SECOND).await?;
                Ok(ping(&mut runtime.connect("server:7").await?).await?)
            });
            sim.run().unwrap();
        }
    }
}

#[test]
fn a_killed_host_refuses_and_one_that_is_off_says_nothing() {
    for (incident, expected) in [
        (Incident::kill as fn(_) -> _, ErrorKind::ConnectionRefused),
        (Incident::power_off, ErrorKind::TimedOut),
    ] {
        let mut sim = on(Backend::Epoll);
        let (server, client) = pair(&mut sim, Link::LAN);
        sim.plan(incident(server));
        task(&mut sim, client, async move |runtime| {
            assert_eq!(kind(runtime.connect("server:7").await), Some(expected));
            Ok(())
        });
        sim.run().unwrap();
    }
}

#[test]
fn the_clients_of_a_host_go_down_with_it_and_start_again() {
    for incident in [Incident::kill, Incident::power_off] {
        let (mut sim, finished) = (on(Backend::Epoll), Rc::new(RefCell::new(0)));
        let (server, counter) = (pair(&mut sim, Link::LAN).0, finished.clone());
        let device = sim.host("device", move |sim| {
            sim.client(
                Script::connect(server.address(7)).sleep(2 * SECOND).send("a").expect("a").close(),
            );
            let counter = counter.clone();
            sim.task("client", async move |runtime| {
                let mut stream = runtime.connect("server:7").await?;
                runtime.sleep(2 * SECOND).await?;
                *counter.borrow_mut() += 1;
                Ok(ping(&mut stream).await?)
            })
        });
        sim.plan(incident(device.unwrap()).after(SECOND).lasting(SECOND));
        sim.run().unwrap();
        assert_near(sim.elapsed(), 4 * SECOND);
        sim.run_for(400 * SECOND).unwrap();
        let streams = sim
            .on_host(server, Simulation::snapshot)
            .descriptors
            .into_iter()
            .filter(|it| it.kind == "stream");
        assert_eq!((finished.take(), streams.count()), (1, 0));
    }
}

#[test]
fn a_partition_cuts_one_direction_until_it_is_healed() {
    let mut sim = on(Backend::Epoll);
    let (server, client) = pair(&mut sim, Link::LAN);
    sim.plan(Incident::partition(server, client).after(SECOND / 2));
    let id = script(
        &mut sim,
        client,
        Script::connect(server.address(7)).sleep(SECOND).send("a").expect("a"),
    );
    sim.run_for(5 * SECOND).unwrap();
    assert_eq!((sim.trace().syscalls("send"), sim[id].received()), (1, &b""[..]));
    sim.plan(Incident::heal(client, server));
    sim.run().unwrap();
    assert_eq!(sim.trace().syscalls("send"), 1, "a segment that came twice was read twice");
}

/// Fails if its one connection is open during the crash.
fn fragile(sim: &mut Simulation) -> std::result::Result<(), Failure> {
    let (server, client) = pair(sim, Link::WIFI);
    sim.plan(Incident::outage(server, client).within(Duration::ZERO..SECOND).lasting(MILLISECOND));
    sim.plan(Incident::kill(server).within(Duration::ZERO..10 * SECOND).lasting(SECOND));
    let request =
        |script: Script, _| script.send([1; 5000]).expect([1; 5000]).sleep(20 * MILLISECOND);
    script(sim, client, (0..50).fold(Script::connect(server.address(7)), request).close());
    sim.run()
}

#[test]
fn a_sweep_shrinks_a_failure_to_its_incident_which_replays_and_is_in_the_trace_and_the_recording() {
    let found = sweep(SimConfig::new(), 0..100, fragile).unwrap_err();
    assert!(found.original_faults > 2, "{found}");
    assert!(
        matches!(found.faults[..], [Fault { kind: FaultKind::Incident, chance: 1, .. }]),
        "{found}"
    );
    assert!(found.failure.to_string().contains("server has been killed"), "{found}");

    let mut sim = Simulation::new(SimConfig::new().replay(&found.replay_line()).unwrap());
    assert_eq!(fragile(&mut sim), Err(found.failure));
    let trace = sim.trace();
    let mut changes =
        trace.records().iter().filter(|it| matches!(it.happening, Happening::Change(_)));
    let kill = changes.next().unwrap();
    assert_eq!((kill.at, changes.next()), ((found.faults[0].amount - 1) * MILLISECOND, None));
    assert!(kill.to_string().ends_with("10.77.0.2 is killed"));

    let bytes = std::fs::read(found.recording.unwrap()).unwrap();
    let lanes = recording::Recording::read(&bytes, drop).unwrap().lanes;
    let words: Vec<_> =
        lanes.iter().flat_map(|lane| &lane.events).map(|event| event.words()).collect();
    assert_eq!(words.iter().filter(|it| it.contains("kill")).count(), 1, "{words:?}");
}

#[test]
fn a_seed_gives_one_run_with_or_without_a_trace_and_may_ask_for_it_late() {
    let run = |sim: &mut Simulation| (fragile(sim).is_ok(), sim.elapsed(), sim.faults());
    let config = SimConfig::new().faults(Faults::all());
    let (mut swept, mut hash) = (Vec::new(), None);
    sweep(config.clone(), 0..8, |sim| {
        let outcome = run(sim);
        hash = if swept.len() == 5 { Some(sim.trace().hash()) } else { hash };
        swept.push(outcome);
        Ok(())
    })
    .unwrap();
    assert_eq!(swept.len(), 8);
    for (seed, swept) in (0..).zip(swept) {
        let mut sim = Simulation::new(config.clone().seed(seed));
        assert_eq!(run(&mut sim), swept);
        assert_eq!(hash == Some(sim.trace().hash()), seed == 5);
    }
}

#[test]
fn a_seeded_start_is_not_shrunk_away() {
    let found = sweep(SimConfig::new(), 0..1, |sim| {
        let (server, client) = pair(sim, Link::LAN);
        sim.plan(Incident::power_off(server));
        sim.plan(Incident::start(server).within(SECOND..2 * SECOND));
        script(
            sim,
            client,
            Script::connect_after(3 * SECOND, server.address(7)).send("a").expect("b"),
        );
        sim.run()
    });
    assert!(found.unwrap_err().failure.to_string().contains("but got"));
}

#[test]
fn the_end_of_an_outage_that_was_healed_early_does_not_end_a_later_one() {
    let mut sim = on(Backend::Epoll);
    let (server, client) = pair(&mut sim, Link::LAN);
    sim.plan(Incident::outage(server, client).lasting(10 * SECOND));
    sim.plan(Incident::heal(server, client).after(SECOND));
    sim.plan(Incident::outage(server, client).after(2 * SECOND));
    script(&mut sim, client, Script::connect_after(3 * SECOND, server.address(7)));
    assert!(sim.run().unwrap_err().to_string().contains("timed out"));
}

#[test]
fn a_host_whose_program_fails_to_start_is_down() {
    let mut sim = on(Backend::Epoll);
    let boot = |sim: &mut Simulation| {
        sim.task("never", async |_| Err("it has run".into()))?;
        Err::<(), _>(Error::other("no"))
    };
    assert_eq!((kind(sim.host("host", boot)), sim.run()), (Some(ErrorKind::Other), Ok(())));
}
