use std::sync::mpsc::channel;

use super::*;

#[test]
fn timers_fire_in_the_order_of_their_deadlines_and_never_early() {
    let (mut rig, log) = (Rig::new(LoopConfig::new()), Log::new());
    let (origin, base) = (rig.event_loop.context().now(), rig.now());
    let mut bounds = Vec::new();
    for (number, micros) in [9000, 50, 4000, 200, 0, 1900].into_iter().enumerate() {
        let (delay, start, log, platform) =
            (Duration::from_micros(micros), rig.now(), log.share(), rig.platform.to_owned());
        let mut context = rig.event_loop.context();
        let earliest = context.now() - origin + delay;
        context.schedule(delay, move |_| log.push((number, now(&platform)))).unwrap();
        bounds.push((start + delay, earliest, context.now() - origin + delay));
    }
    rig.until(|_| log.len() == 6);
    assert!(log.get().iter().all(|(number, at)| *at >= bounds[*number].0 && *at >= base));
    assert!(log.get().windows(2).all(|pair| bounds[pair[0].0].1 <= bounds[pair[1].0].2));
}

// Rule: a fraction of a millisecond is neither dropped nor spun through.
#[test]
fn five_hundred_timers_of_1_9_ms_are_never_early_and_never_spin() {
    const DELAY: Duration = Duration::from_micros(1900);
    fn chain(context: &mut Context<'_>, platform: P, left: u32) {
        let start = now(&platform);
        let next = move |context: &mut Context<'_>| {
            assert!(now(&platform) - start >= DELAY);
            if left == 1 { context.stop() } else { chain(context, platform, left - 1) }
        };
        context.schedule(DELAY, next).unwrap();
    }
    let mut rig = Rig::new(LoopConfig::new().max_timers(1));
    chain(&mut rig.event_loop.context(), rig.platform.to_owned(), 500);
    rig.event_loop.on_error(|_, _| std::process::abort());
    rig.event_loop.run().unwrap();
    assert_eq!(rig.counters().timers, 500);
    assert!(rig.counters().turns <= 510, "{:?}", rig.counters());
}

// Rule: a huge delay does not overflow.
#[test]
fn the_longest_delays_leave_the_loop_idle() {
    let mut rig = Rig::new(LoopConfig::new());
    let (century, decade) =
        (Duration::from_secs(100 * 365 * 86_400), Duration::from_secs(10 * 365 * 86_400));
    for delay in [Duration::MAX, century, decade, Duration::from_millis(1 << 31)] {
        rig.event_loop.context().schedule(delay, |_| ()).unwrap();
        rig.event_loop.handle().schedule_at_fixed_rate(delay, delay, |_| ()).unwrap();
        assert!(matches!(rig.settle(), Resume::Within(time) if time > Duration::from_secs(86_400)));
        // A blocking wait takes that deadline too.
        let _peer = rig.dial();
        rig.event_loop.turn().unwrap();
    }
    assert_eq!(rig.counters().timers, 0);
}

// Rule: a delay counts from its call, not from a stale clock.
#[test]
fn a_timer_counts_from_its_call_and_not_from_the_start_of_the_turn() {
    let (mut rig, log) = (Rig::new(LoopConfig::new()), Log::new());
    let (platform, waited) = (rig.platform.to_owned(), log.share());
    let slow = move |context: &mut Context<'_>| {
        spend(&platform, 20 * MILLISECOND);
        let start = now(&platform);
        context.schedule(10 * MILLISECOND, move |_| waited.push(now(&platform) - start)).unwrap();
    };
    rig.event_loop.context().post(slow).unwrap();
    rig.until(|_| log.len() == 1);
    assert!(log.get()[0] >= 10 * MILLISECOND);
}

// Rule: a timer that restarts with no delay lets others run.
#[test]
fn a_timer_that_re_arms_with_no_delay_waits_for_the_next_turn() {
    fn again(context: &mut Context<'_>) {
        context.schedule(Duration::ZERO, again).unwrap();
    }
    let mut rig = Rig::new(LoopConfig::new());
    let mut context = rig.event_loop.context();
    again(&mut context);
    context.schedule_at_fixed_rate(Duration::ZERO, Duration::ZERO, |_| ()).unwrap();
    context.schedule_with_fixed_delay(Duration::ZERO, Duration::ZERO, |_| ()).unwrap();
    for turns in 1..10 {
        rig.event_loop.turn().unwrap();
        assert_eq!(rig.counters().timers, 3 * turns);
    }
}

#[test]
fn a_fixed_rate_makes_up_for_a_slow_run_and_a_fixed_delay_does_not() {
    for is_rate in [true, false] {
        let (mut rig, log) = (Rig::new(LoopConfig::new()), Log::new());
        let (platform, starts, period) = (rig.platform.to_owned(), log.share(), 5 * MILLISECOND);
        let tick = move |_: &mut Context<'_>| {
            starts.push(now(&platform));
            spend(&platform, if starts.len() == 1 { 4 * period } else { Duration::ZERO });
        };
        let mut context = rig.event_loop.context();
        match is_rate {
            true => context.schedule_at_fixed_rate(Duration::ZERO, period, tick).unwrap(),
            false => context.schedule_with_fixed_delay(Duration::ZERO, period, tick).unwrap(),
        };
        while log.len() < 5 {
            rig.event_loop.turn().unwrap();
        }
        if is_rate {
            assert_eq!(rig.counters().waits, 0, "the four missed runs were due already");
        } else {
            assert!(log.get()[1] - log.get()[0] >= 5 * period);
            assert!(log.get().windows(2).all(|pair| pair[1] - pair[0] >= period));
        }
    }
}

// Rule: a late or repeated cancel does nothing.
#[test]
fn a_timer_cancelled_by_another_of_the_same_turn_does_not_run() {
    let (mut rig, victim) = (Rig::new(LoopConfig::new()), Rc::new(Cell::new(None)));
    let (mut context, target) = (rig.event_loop.context(), victim.clone());
    let first = context
        .schedule(Duration::ZERO, move |context| assert!(context.cancel(target.get().unwrap())))
        .unwrap();
    victim.set(context.schedule(Duration::ZERO, |_| ()).ok());
    rig.assert_idle();
    assert_eq!((rig.counters().timers, rig.errors.len()), (1, 0));
    // Their slots have new owners, whom the old ids must not reach.
    let mut context = rig.event_loop.context();
    (0..2).for_each(|_| _ = context.schedule(Duration::ZERO, |_| ()).unwrap());
    for stale in [first, victim.get().unwrap()] {
        assert!(!context.cancel(stale) && !context.reset(stale, PATIENCE));
    }
    rig.assert_idle();
    assert_eq!(rig.counters().timers, 3);
}

#[test]
fn a_repeating_timer_can_reset_and_cancel_itself() {
    let (mut rig, log) = (Rig::new(LoopConfig::new()), Log::new());
    let runs = log.share();
    let tick = move |context: &mut Context<'_>| {
        let own = context.current_timer().unwrap();
        runs.push(if runs.len() == 0 {
            context.reset(own, MILLISECOND)
        } else {
            context.cancel(own)
        });
    };
    rig.event_loop.context().schedule_at_fixed_rate(Duration::ZERO, Duration::MAX, tick).unwrap();
    rig.assert_idle();
    assert_eq!(log.get(), [true, true]);
}

#[test]
fn a_handle_schedules_resets_and_cancels() {
    let mut rig = Rig::new(LoopConfig::new());
    let (handle, (sender, fired)) = (rig.event_loop.handle(), channel());
    let schedule = |name: &'static str, delay| {
        let sender = sender.clone();
        handle.schedule(delay, move |_| sender.send(name).unwrap()).unwrap()
    };
    rig.assert_idle();
    handle.cancel(schedule("cancelled", Duration::ZERO)).unwrap();
    handle.reset(schedule("brought forward", Duration::MAX), MILLISECOND).unwrap();
    let postponed = schedule("postponed", Duration::ZERO);
    handle.reset(postponed, Duration::MAX).unwrap();
    assert!(rig.event_loop.context().cancel(schedule("cancelled on the loop", Duration::ZERO)));
    rig.settle();
    assert_eq!(Vec::from_iter(fired.try_iter()), ["brought forward"]);
    handle.cancel(postponed).unwrap();
    let ticking = handle.schedule_with_fixed_delay(Duration::ZERO, MILLISECOND, move |_| {
        sender.send("tick").unwrap()
    });
    rig.until(|rig| rig.counters().timers >= 4);
    handle.cancel(ticking.unwrap()).unwrap();
    rig.assert_idle();
}

#[test]
fn an_id_from_another_loop_reaches_nothing() {
    let (mut first, mut second) = (Rig::new(LoopConfig::new()), Rig::new(LoopConfig::new()));
    let foreign = first.event_loop.context().schedule(Duration::ZERO, |_| ()).unwrap();
    second.event_loop.context().schedule(Duration::ZERO, |_| ()).unwrap();
    assert!(!second.event_loop.context().cancel(foreign));
    second.event_loop.handle().cancel(foreign).unwrap_err();
    second.assert_idle();
    assert_eq!(second.counters().timers, 1);
}

// Rule: what is cancelled or times out frees its slots.
#[test]
fn a_thousand_cancelled_timers_give_their_slots_back() {
    let mut rig = Rig::new(LoopConfig::new().max_timers(2));
    let handle = rig.event_loop.handle();
    for _ in 0..500 {
        let mut context = rig.event_loop.context();
        let (local, remote) = (
            context.schedule(PATIENCE, |_| ()).unwrap(),
            handle.schedule(PATIENCE, |_| ()).unwrap(),
        );
        assert_eq!(
            context.schedule(PATIENCE, |_| ()).unwrap_err().to_string(),
            "the timer table is full: max_timers is 2"
        );
        assert_eq!(handle.schedule(PATIENCE, |_| ()).unwrap_err().error().kind(), ErrorKind::Full);
        handle.cancel(local).unwrap();
        assert!(context.cancel(remote));
    }
    rig.assert_idle();
}

#[test]
fn timers_beyond_the_budget_run_in_the_next_turn() {
    let mut rig = Rig::new(LoopConfig::new().timer_budget(4));
    (0..10).for_each(|_| _ = rig.event_loop.context().schedule(Duration::ZERO, |_| ()).unwrap());
    for expected in [4, 8, 10] {
        rig.event_loop.turn().unwrap();
        assert_eq!(rig.counters().timers, expected);
    }
}
