use super::*;

struct Stutter;

impl Handler for Stutter {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        bytes.chunks(10).try_for_each(|piece| channel.write(piece))
    }
}

/// The syscalls of one request, up to the wait that the server is left in.
fn request(backend: Backend, trigger: Trigger, len: usize) -> Vec<&'static str> {
    let mut sim = on(backend);
    let address = sim.serve(ChannelConfig::new().trigger(trigger), || Stutter).unwrap();
    sim.client(Script::connect(address).sleep(MILLISECOND).send(vec![1; len]).receive(len));
    sim.run().unwrap();
    syscalls_since(&sim, MILLISECOND)
}

#[test]
fn a_callbacks_writes_leave_in_one_send() {
    for trigger in [Trigger::Edge, Trigger::Level] {
        assert_eq!(request(Backend::Epoll, trigger, 100), ["recv", "send"]);
        assert_eq!(request(Backend::Epoll, trigger, 20_000), ["recv", "sendmsg"]);
    }
    assert_eq!(request(Backend::Kqueue, Trigger::Level, 100), ["recv", "send"]);
    assert_eq!(request(Backend::Kqueue, Trigger::Edge, 100)[..3], ["recv", "send", "recv"]);
}

#[test]
fn an_empty_write_sends_nothing_and_fails_only_once_the_output_is_closed() {
    struct Gaps;
    impl Handler for Gaps {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            [b"", bytes, b"", bytes].iter().try_for_each(|piece| channel.write(piece))?;
            channel.shutdown_output();
            assert_eq!(channel.write(b"").unwrap_err().kind(), ErrorKind::Closed);
            Ok(())
        }
    }
    let mut sim = on(Backend::Epoll);
    let address = sim.serve(ChannelConfig::new(), || Gaps).unwrap();
    sim.client(Script::connect(address).sleep(MILLISECOND).send("x").expect("xx").expect_end());
    sim.run().unwrap();
    assert_eq!(
        syscalls_since(&sim, MILLISECOND)[..4],
        ["recv", "sendmsg", "setsockopt", "shutdown"]
    );
}

#[test]
fn kqueue_changes_ride_on_the_wait() {
    let mut sim = on(Backend::Kqueue);
    let address = sim.serve(ChannelConfig::new().trigger(Trigger::Level), || Echo).unwrap();
    // Setting up takes no time, and registers the waker.
    let start = sim.elapsed() + Duration::from_nanos(1);
    (0..10).for_each(|_| _ = sim.client(Script::connect(address).send("x").expect("x").close()));
    sim.run().unwrap();
    let waits = sim.trace().to_string().matches("Woke").count();
    let calls = syscalls_since(&sim, start);
    assert_eq!(calls.iter().filter(|name| name.starts_with("kevent")).count(), waits);
    assert!(calls.contains(&"kevent +changes"));
}

#[test]
fn an_idle_loop_makes_no_syscall_in_an_hour() {
    for backend in BACKENDS {
        let mut sim = on(backend);
        let address = sim.serve(ChannelConfig::new(), || Echo).unwrap();
        sim.client(Script::connect(address).send("x").expect("x"));
        sim.run().unwrap();
        let before = sim.trace();
        sim.run_for(Duration::from_secs(3600)).unwrap();
        assert_eq!(sim.trace(), before);
    }
}

#[test]
fn the_timerfd_is_armed_only_when_the_nearest_deadline_changes() {
    let mut sim = on(Backend::Epoll);
    let handle = sim.spawn_loop("loop", sim.builder().build().unwrap());
    let timer = handle.schedule(1000 * MILLISECOND, |_| ()).unwrap();
    for _ in 0..10 {
        sim.run().unwrap();
        handle.schedule(2000 * MILLISECOND, |_| ()).unwrap();
    }
    assert_eq!(sim.trace().syscalls("timerfd_settime"), 1);
    handle.cancel(timer).unwrap();
    sim.run().unwrap();
    assert_eq!(sim.trace().syscalls("timerfd_settime"), 2);
}

#[test]
fn a_timer_ten_years_away_fires_through_waits_of_a_day() {
    let mut sim = on(Backend::Kqueue);
    let (handle, decade) = (
        sim.spawn_loop("loop", sim.builder().build().unwrap()),
        Duration::from_secs(3650 * 86_400),
    );
    handle.schedule(decade, |context| context.stop()).unwrap();
    sim.run_for(decade - MILLISECOND).unwrap();
    assert!(handle.post(|_| ()).is_ok() && (3640..3660).contains(&sim.trace().syscalls("kevent")));
    sim.run_for(2 * MILLISECOND).unwrap();
    assert!(handle.post(|_| ()).is_err());
}
