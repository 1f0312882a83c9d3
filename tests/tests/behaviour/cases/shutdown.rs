use super::*;

fn send_8_mib(outcomes: Log<bool>) -> impl FnMut(usize, &Call, &mut Channel<'_>) -> Result<()> {
    move |_, call, channel| {
        if *call == Call::Open {
            let outcomes = outcomes.share();
            channel.write_buffer(pattern(8, 8 << 20))?;
            channel.when(Milestone::Written, move |_, outcome| outcomes.push(outcome.is_ok()))?;
        }
        Ok(())
    }
}

#[test]
fn a_shutdown_stops_accepting_tells_the_handlers_and_closes_quiet_channels() {
    both(|config| {
        let mut rig = Rig::serving(config, echo);
        let (mut peer, start) = (rig.connect(), rig.now());
        rig.event_loop.handle().shutdown(40 * MILLISECOND, PATIENCE);
        rig.until(|rig| rig.count(&Call::Shutdown) == 1);
        rig.event_loop.drive().unwrap();
        assert!(Listener::bind_with(&rig.platform, rig.address, SocketOptions::new()).is_ok());
        rig.until(|_| peer.has_ended());
        assert!(rig.now() - start >= 40 * MILLISECOND && peer.end == Some(Ok(())));
        drop(peer);
        rig.until(Rig::has_stopped);
        assert_eq!(rig.calls_of(0), [Call::Open, Call::Shutdown, Call::Closed]);
    });
}

#[test]
fn a_shutdown_waits_for_a_slow_reader_and_for_the_input_behind_it() {
    both(|config| {
        let mut rig = Rig::serving(config, echo);
        let mut peer = rig.connect();
        peer.unsent = pattern(1, 2_000_000);
        rig.stall(std::slice::from_mut(&mut peer));
        peer.unsent.truncate(peer.sent);
        let start = rig.now();
        rig.event_loop.handle().shutdown(100 * MILLISECOND, PATIENCE);
        rig.until(|rig| rig.now() - start > 350 * MILLISECOND);
        rig.until(|_| peer.has_ended());
        assert!(peer.received == peer.unsent && peer.end == Some(Ok(())));
    });
}

// Rule: a shutdown that has to cut output fails it and resets the peer.
#[test]
fn with_8_mib_queued_a_shutdown_drains_until_the_deadline_and_then_fails_what_is_left() {
    for reads in [true, false] {
        both(|config| {
            let outcomes = Log::new();
            let mut rig = Rig::serving(config, send_8_mib(outcomes.share()));
            let (mut peer, start) = (rig.connect(), rig.now());
            let timeout = if reads { PATIENCE } else { 50 * MILLISECOND };
            rig.event_loop.handle().shutdown(MILLISECOND, timeout);
            if !reads {
                rig.until(Rig::has_stopped);
                assert!(rig.now() - start >= timeout);
            }
            rig.until(|_| peer.has_ended());
            assert_eq!((outcomes.get(), peer.end.unwrap().is_ok()), (vec![reads], reads));
            assert!(
                pattern(8, 8 << 20).starts_with(&peer.received)
                    && reads == (peer.received.len() == 8 << 20)
            );
        });
    }
}

#[test]
fn the_timeout_holds_against_full_tables_and_a_task_that_never_ends() {
    let (mut rig, runs) = (Rig::new(LoopConfig::new().max_tasks(1).max_timers(0)), Rc::default());
    flood(&mut rig.event_loop.context(), Rc::clone(&runs));
    let start = rig.now();
    rig.event_loop.handle().shutdown(MILLISECOND, 20 * MILLISECOND);
    rig.event_loop.handle().shutdown(MILLISECOND, Duration::MAX);
    rig.event_loop.run().unwrap();
    assert!(rig.now() - start >= 20 * MILLISECOND && runs.get() > 1);
}

#[test]
fn a_timeout_shorter_than_the_quiet_period_wins() {
    let mut rig = Rig::new(LoopConfig::new());
    let _peer = rig.connect();
    rig.event_loop.handle().shutdown(Duration::MAX, MILLISECOND);
    rig.until(Rig::has_stopped);
    assert_eq!(rig.count(&Call::Closed), 1);
}
