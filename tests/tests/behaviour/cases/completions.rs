use std::sync::Arc;

use super::*;

type Outcomes = Log<(&'static str, Result<(), ErrorKind>)>;

fn note(log: &Outcomes, name: &'static str) -> impl FnOnce(&mut Channel<'_>, Result<()>) + use<> {
    let log = log.share();
    move |_, outcome| log.push((name, outcome.map_err(|error| error.kind())))
}

#[test]
fn a_write_listener_fires_once_when_the_kernel_has_its_bytes_and_not_before() {
    both(|config| {
        let log = Outcomes::new();
        let outcomes = log.share();
        let mut rig = Rig::serving(config, move |_, call, channel| {
            if *call == Call::Open {
                channel.when(Milestone::Closed, note(&outcomes, "closed"))?;
                channel.when(Milestone::Connected, note(&outcomes, "connected"))?;
                channel.write(b"small")?;
                channel.when(Milestone::Written, note(&outcomes, "small"))?;
                channel.write(&[1; 900_000])?;
                channel.when(Milestone::Written, note(&outcomes, "large"))?;
                channel.when(Milestone::Written, listeners::close)?;
                assert_eq!(outcomes.len(), 0, "a listener ran inside a call");
            }
            Ok(())
        });
        let mut peer = rig.connect();
        rig.assert_idle();
        assert_eq!(log.get(), [("connected", Ok(())), ("small", Ok(()))]);
        rig.until(|_| peer.has_ended());
        assert_eq!((peer.received.len(), peer.end), (900_005, Some(Ok(()))));
        drop(peer);
        rig.assert_idle();
        assert_eq!(log.get()[2..], [("large", Ok(())), ("closed", Ok(()))]);
    });
}

// Rule: a late or repeated cancel does nothing.
#[test]
fn what_waits_on_a_channel_gets_an_error_however_the_channel_ends() {
    type Ending = fn(&mut Rig, Peer);
    let endings: [Ending; 3] = [
        |_, peer| peer.reset(),
        |rig, _peer| {
            rig.event_loop.context().for_each_channel(|channel| channel.abort());
            rig.assert_idle();
        },
        |rig, _peer| {
            rig.event_loop.handle().stop();
            rig.event_loop.run().unwrap();
        },
    ];
    for end in endings {
        let (log, futures, buffer) = (
            Outcomes::new(),
            Rc::new(RefCell::new(Vec::new())),
            Arc::<[u8]>::from(vec![0; 900_000]),
        );
        let (outcomes, made, lent) = (log.share(), futures.clone(), Arc::downgrade(&buffer));
        let mut rig = Rig::serving(ChannelConfig::new(), move |_, call, channel| {
            if *call == Call::Open {
                channel.write_buffer(lent.upgrade().unwrap())?;
                channel.when(Milestone::Written, note(&outcomes, "written"))?;
                channel.when(Milestone::Closed, note(&outcomes, "closed"))?;
                made.borrow_mut().extend([
                    channel.future(Milestone::Written)?,
                    channel.future(Milestone::Closed)?,
                ]);
            } else if *call == Call::Closed {
                assert!(channel.when(Milestone::Closed, listeners::close).is_err());
            }
            Ok(())
        });
        let peer = rig.connect();
        assert!(futures.borrow().iter().all(|future| future.outcome().is_none()));
        end(&mut rig, peer);
        rig.until(|rig| rig.count(&Call::Closed) == 1);
        assert!(
            matches!(log.get()[..], [("written", Err(_)), ("closed", Err(_))]),
            "{:?}",
            log.get()
        );
        assert!(futures.borrow().iter().all(|future| matches!(future.outcome(), Some(Err(_)))));
        assert_eq!((Arc::strong_count(&buffer), rig.errors.len()), (1, 0));
    }
}

#[test]
fn the_failure_listeners_act_only_on_failure() {
    let mut rig = Rig::serving(ChannelConfig::new(), |_, call, channel| {
        if let Call::Read(_) = call {
            channel.when(Milestone::Written, listeners::close_on_failure)?;
            channel.when(Milestone::Written, listeners::fire_error_on_failure)?;
            channel.when(Milestone::Closed, listeners::fire_error_on_failure)?;
        }
        echo(0, call, channel)
    });
    let mut peer = rig.connect();
    rig.assert_echoes(&mut peer, 1);
    rig.assert_idle();
    assert_eq!(rig.calls_of(0).len(), 2);
    rig.event_loop.context().for_each_channel(|channel| {
        listeners::close_on_failure(channel, Err(Error::other("failed")));
        assert!(!channel.is_open());
        channel.abort();
    });
    rig.assert_idle();
    assert!(
        matches!(rig.calls_of(0)[2..], [Call::Error(error), Call::Closed] if error.kind() == ErrorKind::Closed)
    );
}

#[test]
fn lent_buffers_and_copied_bytes_keep_their_order_and_buffers_take_no_pool() {
    const SIZES: [usize; 8] = [3, 2_000_000, 0, 40, 1, 70_000, 5, 9];
    both(|config| {
        let mut rig = Rig::serving(config.shared_chunks(0), |_, call, channel| {
            if *call == Call::Open {
                for (seed, size) in SIZES.into_iter().cycle().take(40).enumerate() {
                    match size > 100 || seed % 3 == 0 {
                        true => channel.write_buffer(pattern(seed, size))?,
                        false => channel.write(&pattern(seed, size))?,
                    }
                    channel.when(Milestone::Written, listeners::fire_error_on_failure)?;
                }
                assert!(
                    !channel.is_writable() && channel.queued() == 5 * SIZES.iter().sum::<usize>()
                );
                channel.write_buffer(&b"static"[..])?;
                channel.close();
                assert_eq!(channel.write_buffer([7; 3]).unwrap_err().into_inner(), [7; 3]);
            }
            Ok(())
        });
        let mut peer = rig.connect();
        rig.until(|_| peer.has_ended());
        let parts = SIZES
            .into_iter()
            .cycle()
            .take(40)
            .enumerate()
            .flat_map(|(seed, size)| pattern(seed, size));
        assert!(peer.received.iter().copied().eq(parts.chain(*b"static")) && rig.errors.len() == 0);
    });
}

// Rule: a chain of writes that finish at once yields, on a bounded stack.
#[test]
fn a_chain_of_write_listeners_lets_others_progress_on_a_flat_stack() {
    /// The chain has no length of its own, which a late packet could outlast.
    fn write_again(
        channel: &mut Channel<'_>,
        depths: Log<usize>,
        last: Rc<Cell<usize>>,
    ) -> Result<()> {
        let marker = 0u8;
        depths.push(std::ptr::from_ref(&marker).addr());
        channel.write(b"x")?;
        channel.when(Milestone::Written, |channel, _| {
            if depths.len() < last.get() { write_again(channel, depths, last) } else { Ok(()) }
        })
    }
    both(|config| {
        let (depths, last) = (Log::new(), Rc::new(Cell::new(usize::MAX)));
        let (log, limit) = (depths.share(), last.clone());
        let mut rig =
            Rig::serving(config.max_marks(1), move |number, call, channel| match (number, call) {
                (0, Call::Open) => write_again(channel, log.share(), limit.clone()),
                (0, _) => Ok(()),
                _ => echo(number, call, channel),
            });
        let (mut sink, mut other) = (rig.connect(), rig.connect());
        sink.stream.write(b"heard").unwrap();
        rig.assert_echoes(&mut other, 1);
        // The sink takes everything, so the chain is never held up by a full buffer.
        rig.until(|rig| sink.pump() > 0 && rig.bytes_read(0) == b"heard");
        last.set(depths.len() + 3000);
        rig.until(|_| sink.pump() == last.get());
        assert!(depths.get()[1..].windows(2).all(|pair| pair[0].abs_diff(pair[1]) < 4096));
    });
}

#[test]
fn full_tables_of_marks_and_futures_are_errors() {
    let mut rig =
        Rig::with(LoopConfig::new().max_futures(1), ChannelConfig::new().max_marks(2), echo);
    let _peer = rig.connect();
    rig.event_loop.context().for_each_channel(|channel| {
        let _held = channel.future(Milestone::Closed).unwrap();
        assert_eq!(
            channel.future(Milestone::Closed).unwrap_err().to_string(),
            "too many futures are held: max_futures is 1"
        );
        channel.when(Milestone::Closed, listeners::close).unwrap();
        assert_eq!(
            channel.when(Milestone::Closed, listeners::close).unwrap_err().kind(),
            ErrorKind::Full
        );
        channel.write_buffer("copied").unwrap();
        assert_eq!(channel.queued(), 6);
    });
}

#[test]
fn waiting_on_the_loops_own_thread_is_an_error_and_a_listener_works_early_or_late() {
    let mut rig = Rig::new(LoopConfig::new());
    let (handle, (sender, heard)) = (rig.event_loop.handle(), std::sync::mpsc::channel());
    let listen = |rig: &Rig| {
        handle.listen(Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap()).unwrap()
    };
    let (mut early, late) = (listen(&rig), listen(&rig));
    assert_eq!(early.wait(None).unwrap_err().kind(), ErrorKind::Deadlock);
    let first = sender.clone();
    early.then(move |_, outcome| first.send(("early", outcome)).unwrap()).unwrap();
    rig.assert_idle();
    assert_eq!(late.outcome(), Some(Ok(())));
    late.then(move |_, outcome| sender.send(("late", outcome)).unwrap()).unwrap();
    rig.assert_idle();
    assert_eq!(Vec::from_iter(heard.try_iter()), [("early", Ok(())), ("late", Ok(()))]);
    let (_fourth, fifth) = (listen(&rig), listen(&rig));
    rig.assert_idle();
    assert_eq!(fifth.outcome().unwrap().unwrap_err().kind(), ErrorKind::Full);
    let dropped = listen(&rig);
    drop(rig);
    assert_eq!(dropped.outcome().unwrap().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_handle_writes_and_closes_in_the_order_of_its_calls() {
    both(|config| {
        let (mut rig, mut handles) = (Rig::serving(config, echo), Vec::new());
        let mut peer = rig.connect();
        rig.event_loop.context().for_each_channel(|channel| handles.push(channel.handle()));
        let handle = &handles[0];
        handle.write("one ").unwrap();
        handle.write(pattern(0, 500_000)).unwrap();
        handle.post(|channel| channel.write(b" two")).unwrap();
        let futures = [Milestone::Written, Milestone::Closed]
            .map(|milestone| handle.future(milestone).unwrap());
        handle.close().unwrap();
        handle.write("too late").unwrap();
        rig.until(|_| peer.has_ended());
        assert!(peer.received == [b"one ", &pattern(0, 500_000)[..], b" two"].concat());
        drop(peer);
        rig.assert_idle();
        assert!(
            futures.iter().all(|future| future.outcome() == Some(Ok(()))) && rig.errors.len() == 0
        );
        let after = handle.future(Milestone::Written).unwrap();
        rig.assert_idle();
        assert_eq!(after.outcome().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[test]
fn flush_sends_before_the_callback_returns() {
    let mut rig = Rig::new(LoopConfig::new());
    let peer = rig.connect();
    let platform = rig.platform.to_owned();
    rig.event_loop.context().for_each_channel(|channel| {
        channel.write(b"now").unwrap();
        assert_eq!(channel.queued(), 3);
        channel.flush();
        assert_eq!(channel.queued(), 0);
        await_unread(&platform, &peer.stream, 3);
    });
}

#[test]
fn a_write_timeout_resets_a_stalled_peer_even_while_closing() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            if *call == Call::Open {
                channel.set_write_timeout(Some(20 * MILLISECOND));
                channel.write(&[0; 900_000])?;
                channel.close();
            }
            Ok(())
        });
        let (start, mut peer) = (rig.now(), rig.connect());
        rig.until(|rig| rig.count(&Call::Closed) == 1);
        assert!(rig.now() - start >= 20 * MILLISECOND);
        assert!(
            matches!(rig.calls_of(0)[..], [Call::Open, Call::Error(error), _] if error.kind() == ErrorKind::TimedOut)
        );
        rig.until(|_| peer.has_ended());
        assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
    });
}

#[test]
fn a_stalled_peer_that_holds_every_mark_does_not_stop_writes_to_one_that_keeps_up() {
    let (mut rig, mut handles) =
        (Rig::serving(ChannelConfig::new().max_marks(1), echo), Vec::new());
    let (_stalled, mut healthy) = (rig.connect(), rig.connect());
    rig.event_loop.context().for_each_channel(|channel| handles.push(channel.handle()));
    handles[0].write(vec![0; 900_000]).unwrap();
    handles[1].write(pattern(1, 20_000)).unwrap();
    rig.until(|_| healthy.pump() == 20_000 || healthy.end.is_some());
    assert!(healthy.received == pattern(1, 20_000));
}

#[test]
fn a_write_that_came_after_the_close_is_not_reported_as_written() {
    let (mut rig, mut handles) = (Rig::new(LoopConfig::new()), Vec::new());
    let _peer = rig.connect();
    rig.event_loop.context().for_each_channel(|channel| handles.push(channel.handle()));
    handles[0].close().unwrap();
    handles[0].write("dropped").unwrap();
    let written = handles[0].future(Milestone::Written).unwrap();
    rig.settle();
    assert_eq!(written.outcome().unwrap().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_listener_that_always_adds_itself_again_cannot_hold_up_a_stop() {
    fn again(channel: &mut Channel<'_>, _: Result<()>) {
        _ = channel.when(Milestone::Written, again);
    }
    let mut rig = Rig::new(LoopConfig::new());
    let _peer = rig.connect();
    rig.event_loop.context().for_each_channel(|channel| again(channel, Ok(())));
    rig.event_loop.handle().stop();
    rig.event_loop.run().unwrap();
    assert_eq!(rig.count(&Call::Closed), 1);
}

#[test]
fn a_shorter_write_timeout_takes_effect_on_output_that_is_already_waiting() {
    let mut rig = Rig::new(LoopConfig::new());
    let _peer = rig.connect();
    for (timeout, len) in [(3600, 900_000), (0, 0)] {
        rig.event_loop.context().for_each_channel(|channel| {
            channel.set_write_timeout(Some(Duration::from_secs(timeout)));
            channel.write(&vec![0; len]).unwrap();
        });
        rig.settle();
    }
    assert_eq!(rig.count(&Call::Closed), 1);
}
