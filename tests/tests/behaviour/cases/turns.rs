use super::*;

#[test]
fn a_turn_is_io_then_timers_then_tasks_then_the_hook() {
    let mut rig = Rig::new(LoopConfig::new());
    let peer = rig.connect();
    peer.stream.write(b"x").unwrap();
    rig.let_arrive();
    rig.event_loop.after_tasks(|_| ());
    rig.event_loop.context().post(|_| ()).unwrap();
    rig.event_loop.context().schedule(Duration::ZERO, |_| ()).unwrap();
    rig.event_loop.observer().0.borrow_mut().clear();
    rig.event_loop.turn().unwrap();
    let finished = |observation| {
        if let Observation::Finished(activity) = observation { Some(activity) } else { None }
    };
    let order: Vec<_> = rig.event_loop.observer().get().into_iter().filter_map(finished).collect();
    assert_eq!(order, [Activity::Read, Activity::Timer, Activity::Task, Activity::Hook]);
}

#[test]
fn with_tasks_pending_the_loop_polls_and_does_not_block() {
    let mut rig = Rig::new(LoopConfig::new().io_ratio(100));
    flood(&mut rig.event_loop.context(), Rc::default());
    rig.event_loop.before_sleep(|_| Err(Error::other("about to sleep")));
    (0..5).for_each(|_| assert_eq!(rig.event_loop.turn(), Ok(true)));
    assert_eq!((rig.counters().polls, rig.counters().waits, rig.errors.len()), (5, 0, 0));
}

#[test]
fn the_strategy_chooses_each_turns_wait() {
    let (mut rig, outlooks) = (Rig::new(LoopConfig::new()), Log::new());
    let (seen, mut choices) =
        (outlooks.share(), [Wait::BusyWait, Wait::Continue, Wait::Block].into_iter());
    rig.event_loop.set_wait_strategy(move |status| {
        seen.push((status.has_work, status.next_timer.is_some()));
        choices.next().unwrap()
    });
    rig.event_loop.turn().unwrap();
    assert_eq!((rig.counters().polls, rig.counters().waits), (1, 0));
    rig.event_loop.context().post(|_| ()).unwrap();
    rig.event_loop.turn().unwrap();
    assert_eq!((rig.counters().polls, rig.counters().tasks), (1, 1));
    rig.event_loop.context().schedule(PATIENCE, |_| ()).unwrap();
    let _peer = rig.dial();
    rig.event_loop.turn().unwrap();
    assert_eq!((rig.counters().polls, rig.counters().waits), (1, 1));
    assert_eq!(outlooks.get(), [(false, false), (true, false), (false, true)]);
}

#[test]
fn a_busy_waiting_loop_serves_and_needs_no_wake() {
    let mut rig = Rig::new(LoopConfig::new());
    rig.event_loop.set_wait_strategy(|_| Wait::BusyWait);
    let mut peer = rig.connect();
    rig.event_loop.handle().post(|_| ()).unwrap();
    rig.assert_echoes(&mut peer, 100);
    let counters = rig.counters();
    assert_eq!(
        (counters.tasks, counters.waits, counters.wakes_written, counters.wakes_elided),
        (1, 0, 0, 1)
    );
}

#[test]
fn work_from_the_hook_before_sleep_is_not_slept_on() {
    let mut rig = Rig::new(LoopConfig::new());
    rig.event_loop.before_sleep(|context| Ok(context.post(|context| context.stop())?));
    rig.event_loop.run().unwrap();
    assert_eq!((rig.counters().tasks, rig.counters().waits), (1, 0));
}

// Rule: one wake does not keep firing.
#[test]
fn a_sleep_costs_one_wake_however_many_post_and_is_followed_by_idleness() {
    for waker in [WakerKind::Native, WakerKind::Pipe] {
        let mut rig = Rig::new(LoopConfig::new().waker(waker));
        for sleeps in 1..4 {
            rig.assert_idle();
            (0..10).for_each(|_| rig.event_loop.handle().post(|_| ()).unwrap());
            rig.observe(&rig.event_loop, Interest::READ, Event::is_readable);
            rig.event_loop.turn().unwrap();
            let counters = rig.counters();
            assert_eq!(
                (counters.wakes_written, counters.wakes_elided, counters.tasks),
                (sleeps, 9 * sleeps, 10 * sleeps)
            );
        }
    }
}

#[test]
fn a_post_to_a_loop_that_is_awake_writes_no_wake() {
    let mut rig = Rig::new(LoopConfig::new());
    rig.event_loop.context().post(|context| Ok(context.handle().post(|_| ())?)).unwrap();
    rig.assert_idle();
    assert_eq!(
        (rig.counters().wakes_written, rig.counters().wakes_elided, rig.counters().tasks),
        (0, 1, 2)
    );
}

#[test]
fn work_added_between_two_drives_makes_the_descriptor_readable() {
    let mut rig = Rig::new(LoopConfig::new());
    rig.assert_idle();
    rig.event_loop.context().schedule(PATIENCE, |_| ()).unwrap();
    rig.observe(&rig.event_loop, Interest::READ, Event::is_readable);
    assert!(matches!(rig.settle(), Resume::Within(time) if time <= PATIENCE));
}
