use std::rc::Rc;

use super::*;

const MILLISECOND: Duration = Duration::from_millis(1);

/// Watches a new pipe with a callback that takes one byte. Returns the writing end too.
fn watch_a_pipe(rig: &mut Rig, seen: &Log<Option<u8>>) -> (TimerId, Pipe<P>) {
    let ((reader, writer), log) = (Pipe::pair_with(&rig.platform).unwrap(), seen.share());
    let watch = rig.context().watch(reader, Interest::READ, move |_, reader, event| {
        let mut byte = [0];
        log.push(event.is_readable().then(|| reader.read(&mut byte).map(|_| byte[0]).unwrap()));
    });
    (watch.unwrap(), writer)
}

#[test]
fn a_watch_is_called_for_as_long_as_input_is_left_and_reads_nothing_itself() {
    let (mut rig, seen) = (Rig::new(), Log::new());
    let (_, writer) = watch_a_pipe(&mut rig, &seen);
    rig.assert_idle();
    writer.write(&[1, 2, 3]).unwrap();
    rig.assert_idle();
    assert_eq!(seen.get(), [Some(1), Some(2), Some(3)]);
}

#[test]
fn a_cancelled_watch_is_never_called_again_and_closes_its_source() {
    for turns in 0..3 {
        let (mut rig, seen) =
            (Rig::with(LoopConfig::new().max_timers(1), ChannelConfig::new()), Log::new());
        let (watch, writer) = watch_a_pipe(&mut rig, &seen);
        writer.write(&[1; 9]).unwrap();
        (0..turns).for_each(|_| _ = rig.event_loop.drive());
        let calls = seen.get().len();
        assert_eq!([rig.context().cancel(watch), rig.context().cancel(watch)], [true, false]);
        assert!(!rig.context().reset(watch, PATIENCE));
        rig.assert_idle();
        assert_eq!(seen.get().len(), calls);
        rig.outer.register(&writer, 1, Interest::READ, Trigger::Level).unwrap();
        rig.until(|_| kind(writer.write(b"x")) == Some(ErrorKind::BrokenPipe));
        watch_a_pipe(&mut rig, &seen);
    }
}

// Rule: a watch that has ended does not spin the loop.
#[test]
fn a_watch_that_has_ended_leaves_the_loop_idle_though_its_descriptor_lives_on() {
    let (mut rig, calls) = (Rig::new(), Log::new());
    let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", PLAIN).unwrap();
    let stream =
        Stream::connect_with(&rig.platform, listener.local_address().unwrap(), PLAIN).unwrap();
    for ending in ["cancels itself", "is cancelled by a handle", "panics"] {
        let (log, duplicate) = (calls.share(), stream.try_clone().unwrap());
        let watch = rig.context().watch(duplicate, Interest::WRITE, move |context, _, _| {
            log.push(ending);
            match ending {
                "cancels itself" => assert!(context.cancel(context.current_timer().unwrap())),
                "panics" => panic!("on purpose"),
                _ => context.handle().cancel(context.current_timer().unwrap()).unwrap(),
            }
        });
        watch.unwrap();
        rig.until(|_| calls.get().contains(&ending));
        rig.assert_idle();
    }
    assert_eq!(calls.get().len(), 3);
    assert_eq!(rig.errors.get(), [(Activity::Watch, ErrorKind::Panicked)]);
}

#[test]
fn a_reset_gives_a_watch_a_timeout_and_does_not_hold_back_its_events() {
    let (mut rig, seen) = (Rig::new(), Log::new());
    let (watch, writer) = watch_a_pipe(&mut rig, &seen);
    let began = now(&rig.platform);
    rig.context().reset(watch, 5 * MILLISECOND);
    rig.until(|_| seen.get() == [None]);
    assert!(now(&rig.platform) - began >= 5 * MILLISECOND);
    rig.context().reset(watch, 2 * PATIENCE);
    writer.write(&[4]).unwrap();
    rig.assert_idle();
    assert_eq!(seen.get(), [None, Some(4)]);
}

#[test]
fn a_watch_with_no_slot_is_handed_back_and_one_that_the_kernel_refuses_is_reported() {
    let mut rig = Rig::with(LoopConfig::new().max_timers(1), ChannelConfig::new());
    let (file, (reader, writer)) =
        (regular_file(&rig.platform), Pipe::pair_with(&rig.platform).unwrap());
    rig.context()
        .watch(file, Interest::READ, |context, _, _| {
            context.cancel(context.current_timer().unwrap()).then_some(()).unwrap()
        })
        .unwrap();
    let rejected = rig.context().watch(reader, Interest::READ, |_, _, _| ()).unwrap_err();
    assert_eq!((rejected.error().kind(), writer.write(b"x")), (ErrorKind::Full, Ok(1)));
    rig.assert_idle();
    let refusal = IS_EPOLL.then_some((Activity::Watch, ErrorKind::PermissionDenied));
    assert_eq!(rig.errors.get(), refusal.as_slice());
    rig.context().watch(rejected.into_inner(), Interest::READ, |_, _, _| ()).unwrap();
}

// Rule: a shutdown still hears signals.
#[test]
fn a_graceful_shutdown_still_hears_signals_and_is_not_held_up_by_their_watch() {
    let (mut rig, seen, _turn) = (Rig::new(), Log::new(), signal_turn());
    let (signals, log) =
        (Signals::new_with(&rig.platform, &[Signal::HangUp]).unwrap(), seen.share());
    rig.context().on_signal(signals, move |_, signal| log.push(signal)).unwrap();
    let (reader, writer) = Pipe::pair_with(&rig.platform).unwrap();
    rig.context().adopt(reader).unwrap().pause_reading();
    rig.event_loop.handle().shutdown(MILLISECOND, 2 * PATIENCE);
    let began = now(&rig.platform);
    rig.until(|rig| now(&rig.platform) - began > 10 * MILLISECOND);
    (0..2).for_each(|_| raise(&rig.platform, Signal::HangUp));
    rig.until(|_| seen.get() == [Signal::HangUp; 2]);
    rig.context().for_each_channel(|channel| channel.close());
    drop(writer);
    rig.until(|rig| rig.event_loop.drive() == Ok(Resume::Never));
}

// Rule: an early exit is not missed, and no zombie is left.
#[test]
fn each_childs_exit_is_told_once_even_if_it_came_before_the_watch() {
    let (mut rig, exits) = (Rig::new(), Log::new());
    let mut leashes = Vec::new();
    for code in 0..4 {
        let ((child, leash), log) = (start_child(&rig.platform), exits.share());
        let child = Rc::new(child);
        if code == 0 {
            leash.exit_with(0);
            rig.outer.register(&*child, 1, Interest::READ, Trigger::Level).unwrap();
            rig.until(|_| child.try_wait() != Ok(None));
            rig.outer.deregister(&*child).unwrap();
        } else {
            leashes.push((code, leash));
        }
        rig.context().on_exit(child, move |_, exit| log.push((code, exit))).unwrap();
    }
    leashes.into_iter().for_each(|(code, leash)| leash.exit_with(code));
    rig.until(|_| exits.get().len() >= 4);
    rig.assert_idle();
    let mut exits = exits.get();
    exits.sort_by_key(|exit| exit.0);
    assert_eq!(exits, [0, 1, 2, 3].map(|code| (code, Ok(Exit::Code(code)))));
}

#[test]
fn a_task_waits_for_readiness_for_as_long_as_input_is_left() {
    let platform = platform();
    run_async(&platform, async |runtime| {
        let (reader, writer) = Pipe::pair_with(&platform)?;
        let (reader, writer) = (runtime.watch(reader)?, runtime.watch(writer)?);
        writer.writable().await?;
        writer.write(b"ab")?;
        for _ in 0..2 {
            reader.readable().await?;
            assert_eq!(reader.read(&mut [0]), Ok(1));
        }
        let empty = runtime.timeout(MILLISECOND, reader.readable()).await;
        assert_eq!(kind(empty), Some(ErrorKind::TimedOut));
        while writer.write(&[0; 4096]).is_ok() {}
        let full = runtime.timeout(MILLISECOND, writer.writable()).await;
        assert_eq!(kind(full), Some(ErrorKind::TimedOut));
        let second = async { reader.readable().await };
        let (first, second) = futures_lite::future::zip(reader.readable(), second).await;
        assert_eq!((first, second), (Ok(()), Ok(())));
        while reader.read(&mut [0; 4096]).is_ok() {}
        writer.writable().await
    })
    .unwrap();
}

// Rule: a shutdown still hears signals.
#[test]
fn a_task_gets_signals_and_a_shutdown_waits_for_its_child_but_not_for_a_signal() {
    let (platform, _turn, exits) = (platform(), signal_turn(), Log::new());
    let ended = run_async(&platform, async |runtime| {
        let signals = runtime.watch(Signals::new_with(&platform, &[Signal::User1])?)?;
        let ((child, leash), log) = (start_child(&platform), exits.share());
        let child = runtime.watch(child)?;
        runtime.spawn(async move { log.push(child.exit().await) })?;
        raise(&platform, Signal::User1);
        assert_eq!(signals.next().await, Ok(Signal::User1));
        runtime.handle().shutdown(MILLISECOND, 2 * PATIENCE);
        runtime.handle().schedule(20 * MILLISECOND, |_| leash.exit_with(3))?;
        signals.next().await
    });
    assert_eq!((kind(ended), exits.get()), (Some(ErrorKind::Closed), vec![Ok(Exit::Code(3))]));
}
