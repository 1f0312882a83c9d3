use std::sync::{Arc, Mutex};

use super::*;

#[test]
fn tasks_from_the_loop_and_from_a_handle_run_in_one_order() {
    let mut rig = Rig::new(LoopConfig::new());
    let order = Arc::new(Mutex::new(Vec::new()));
    for number in 0..20 {
        let order = order.clone();
        let task = move |_: &mut Context<'_>| order.lock().unwrap().push(number);
        match number % 3 {
            0 => rig.event_loop.context().post(task).unwrap(),
            _ => rig.event_loop.handle().post(task).unwrap(),
        }
    }
    rig.event_loop.turn().unwrap();
    assert_eq!(*order.lock().unwrap(), Vec::from_iter(0..20));
}

#[test]
fn a_full_queue_hands_the_task_back_and_it_can_be_posted_later() {
    let mut rig = Rig::new(LoopConfig::new().max_tasks(2));
    let (handle, log) = (rig.event_loop.handle(), Log::new());
    (0..2).for_each(|_| handle.post(|_| ()).unwrap());
    assert_eq!(
        handle.post(|_| ()).unwrap_err().to_string(),
        "the task queue is full: max_tasks is 2"
    );
    let entries = log.share();
    let rejected = rig.event_loop.context().post(move |_| entries.push("ran")).unwrap_err();
    assert_eq!(rejected.error().kind(), ErrorKind::Full);
    rig.event_loop.turn().unwrap();
    rig.event_loop.context().post(rejected.into_inner()).unwrap();
    rig.event_loop.turn().unwrap();
    assert_eq!(log.get(), ["ran"]);
}

#[test]
fn a_capture_of_the_largest_size_arrives_whole() {
    let mut rig = Rig::new(LoopConfig::new());
    let capture = [u128::MAX - 1; MAX_CAPTURE / 16];
    rig.event_loop.handle().post(move |_| assert_eq!(capture, [u128::MAX - 1; 4])).unwrap();
    rig.event_loop.turn().unwrap();
    assert_eq!((rig.counters().tasks, rig.errors.len()), (1, 0));
}

#[test]
fn stopping_runs_what_is_queued_and_hands_back_the_rest() {
    let mut rig = Rig::new(LoopConfig::new().task_quantum(Duration::ZERO).clock_check_interval(1));
    let handle = rig.event_loop.handle();
    (0..10).for_each(|_| handle.post(|_| ()).unwrap());
    handle.stop();
    rig.event_loop.run().unwrap();
    assert_eq!(rig.counters().tasks, 10);
    assert_eq!((rig.event_loop.turn(), rig.event_loop.drive()), (Ok(false), Ok(Resume::Never)));
    assert_eq!(
        rig.event_loop.context().schedule(MILLISECOND, |_| ()).unwrap_err().error().kind(),
        ErrorKind::Closed
    );
    drop(rig);
    assert_eq!(handle.post(|_| ()).unwrap_err().error().kind(), ErrorKind::Closed);
    assert_eq!(handle.schedule(MILLISECOND, |_| ()).unwrap_err().error().kind(), ErrorKind::Closed);
    handle.stop();
}

#[test]
fn dropping_a_loop_drops_its_tasks_and_timers() {
    let mut rig = Rig::new(LoopConfig::new());
    let (handle, owner) = (rig.event_loop.handle(), Arc::new(()));
    let [first, second, third] = [owner.clone(), owner.clone(), owner.clone()];
    handle.post(move |_| drop(first)).unwrap();
    rig.event_loop.context().schedule(PATIENCE, move |_| drop(second)).unwrap();
    handle.schedule(PATIENCE, move |_| drop(third)).unwrap();
    drop(rig);
    assert_eq!(Arc::strong_count(&owner), 1);
}

// Rule: endless tasks leave room for I/O, timers and a shutdown.
#[test]
fn a_task_that_posts_itself_for_ever_starves_neither_io_nor_timers_nor_shutdown() {
    let new = LoopConfig::new().max_tasks(1);
    for config in [new, new.io_ratio(1), new.io_ratio(100), new.task_quantum(MILLISECOND / 10)] {
        let (mut rig, runs) = (Rig::new(config), Rc::default());
        // In the simulator, time passes only if it is spent.
        let platform = rig.platform.to_owned();
        fn slow_flood(context: &mut Context<'_>, platform: P, runs: Rc<Cell<u32>>) {
            _ = context.post(move |context| {
                spend(&platform, MILLISECOND / 100);
                runs.set(runs.get() + 1);
                slow_flood(context, platform, runs);
            });
        }
        slow_flood(&mut rig.event_loop.context(), platform, Rc::clone(&runs));
        let mut peer = rig.connect();
        rig.assert_echoes(&mut peer, 1000);
        rig.event_loop.context().schedule(MILLISECOND, |context| context.stop()).unwrap();
        rig.event_loop.run().unwrap();
        assert!(runs.get() > 1);
    }
}

#[test]
fn at_ratio_100_a_turn_runs_the_tasks_that_were_queued_when_the_phase_began() {
    let (mut rig, runs) = (Rig::new(LoopConfig::new().io_ratio(100)), Rc::default());
    (0..200).for_each(|_| flood(&mut rig.event_loop.context(), Rc::clone(&runs)));
    for turns in 1..4 {
        rig.event_loop.turn().unwrap();
        assert_eq!(runs.get(), 200 * turns);
    }
}

#[test]
fn with_no_time_for_tasks_one_clock_check_interval_of_them_runs() {
    for (config, interval) in
        [(LoopConfig::new(), 64), (LoopConfig::new().clock_check_interval(5), 5)]
    {
        let (mut rig, runs) = (Rig::new(config.task_quantum(Duration::ZERO)), Rc::default());
        flood(&mut rig.event_loop.context(), Rc::clone(&runs));
        rig.event_loop.turn().unwrap();
        assert_eq!(runs.get(), interval);
        assert!(rig.event_loop.observer().get().contains(&Observation::BudgetSpent(Budget::Tasks)));
    }
}

#[test]
fn tasks_get_their_share_of_the_time_that_io_took() {
    for ratio in [20, 50, 80] {
        let shared = Rc::new(RefCell::new(None::<P>));
        let clock = shared.clone();
        let config = LoopConfig::new().io_ratio(ratio).clock_check_interval(1).max_tasks(100_000);
        let mut rig = Rig::with(config, ChannelConfig::new(), move |_, call, channel| {
            if let (Call::Read(_), Some(platform)) = (call, clock.borrow().as_ref()) {
                spend(platform, 4 * MILLISECOND);
                for _ in 0..10_000 {
                    let platform = platform.to_owned();
                    channel.context().post(move |_| spend(&platform, MILLISECOND))?;
                }
            }
            Ok(())
        });
        *shared.borrow_mut() = Some(rig.platform.to_owned());
        let peer = rig.connect();
        let before = rig.counters();
        peer.stream.write(b"x").unwrap();
        rig.until(|rig| rig.count(&read("x")) == 1);
        let after = rig.counters();
        let last_io = |observation| {
            if let Observation::IoPhase(time) = observation { Some(time) } else { None }
        };
        let io_time = rig.event_loop.observer().get().into_iter().rev().find_map(last_io).unwrap();
        let allowance = io_time * u32::from(100 - ratio) / u32::from(ratio);
        assert!(io_time >= 4 * MILLISECOND && after.io_time - before.io_time >= io_time);
        assert!(after.task_time >= allowance);
        assert!(
            MILLISECOND * (after.tasks as u32 - 1) <= allowance,
            "a task began after the time was up"
        );
    }
}

#[test]
fn settings_out_of_range_are_refused_by_name() {
    let refusal = |config, channels| {
        let builder = EventLoop::builder().platform(platform()).config(config);
        builder.serve(channels, || -> Probe { unreachable!() }).unwrap_err().to_string()
    };
    let (config, channels) = (LoopConfig::new(), ChannelConfig::new());
    for (config, channels, name) in [
        (config.io_ratio(0), channels, "io_ratio"),
        (config.io_ratio(101), channels, "io_ratio"),
        (config.clock_check_interval(0), channels, "clock_check_interval"),
        (config.max_tasks(u32::MAX), channels, "max_tasks"),
        (config, channels.max_connections(0), "max_connections"),
        (config, channels.max_connections(u32::MAX), "max_connections"),
        (config, channels.trigger(Trigger::OneShot), "trigger"),
        (config, channels.watermarks(2, 1), "watermark"),
        (config, channels.max_output(1), "max_output"),
        (config, channels.chunk_size(0), "chunk_size"),
    ] {
        assert!(refusal(config, channels).contains(name), "{name}");
    }
}
