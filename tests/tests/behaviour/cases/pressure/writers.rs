//! Writing to a channel from elsewhere: the limits, and the ways to wait for room.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bareloop::task::RuntimeConfig;

use super::*;

/// What the kernel's buffers can hold between a rig and one peer, with room to spare.
const IN_KERNEL: usize = 256 * KIB;

/// A behaviour that only notes each channel's handle.
fn collect(
    handles: &Log<ChannelHandle>,
) -> impl FnMut(usize, &Call, &mut Channel<'_>) -> Result<()> + use<> {
    let handles = handles.share();
    move |_, call, channel| {
        if *call == Call::Open {
            handles.push(channel.handle());
        }
        Ok(())
    }
}

pub(super) fn subscribe(
    config: ChannelConfig,
    count: usize,
) -> (Rig, Vec<Peer>, Vec<ChannelHandle>) {
    let handles = Log::new();
    let mut rig = Rig::serving(config, collect(&handles));
    let peers = (0..count).map(|_| rig.connect()).collect();
    (rig, peers, handles.get())
}

/// Writes `BODY` in pieces until the channel refuses even on an idle loop. Returns how much it took.
fn fill(rig: &mut Rig, handle: &ChannelHandle, size: usize) -> usize {
    let mut taken = 0;
    loop {
        let before = taken;
        while handle.write(&BODY[taken..][..size]).map_err(Rejected::into_inner).is_ok() {
            taken += size;
        }
        if taken == before {
            return taken;
        }
        rig.until(|rig| rig.event_loop.drive() != Ok(Resume::Within(Duration::ZERO)));
    }
}

// Rule: no way of writing gets round its limit.
#[test]
fn a_handle_cannot_write_beyond_max_output_and_what_it_did_write_arrives() {
    for size in [100, 5000, 300_000] {
        let (mut rig, mut peers, handles) = subscribe(ChannelConfig::new(), 1);
        let taken = fill(&mut rig, &handles[0], size);
        assert!((MIB..MIB + 2 * size + IN_KERNEL).contains(&taken), "{taken} in writes of {size}");
        let refusal = handles[0].write("x").unwrap_err();
        assert!(
            refusal.error().kind() == ErrorKind::Full && refusal.to_string().contains("max_output")
        );
        refusal.into_inner();
        rig.assert_receive(&mut peers, &BODY[..taken]);
        assert_eq!((rig.errors.len(), rig.cuts()), (0, 0));
    }
}

// Rule: no way of writing gets round its limit.
#[test]
fn a_task_cannot_lend_a_stalled_peer_more_than_max_backlog() {
    for size in [100, 5000, 300_000] {
        let (mut rig, mut peers, handles) =
            subscribe(ChannelConfig::new().max_backlog(MIB as u32), 1);
        let mut context = rig.event_loop.context();
        let mut channel = context.channel(handles[0].id()).unwrap();
        let lent = BODY
            .chunks(size)
            .take_while(|piece| channel.write_buffer(*piece).map_err(Rejected::into_inner).is_ok());
        let taken = lent.count() * size;
        assert!((MIB - size..2 * MIB + IN_KERNEL).contains(&taken), "{taken} in buffers of {size}");
        rig.assert_receive(&mut peers, &BODY[..taken]);
    }
}

// Rule: one channel cannot take every completion.
#[test]
fn stalled_peers_leave_completions_for_the_other_channels() {
    let (mut rig, mut peers, handles) = subscribe(ChannelConfig::new().max_marks(1024), 21);
    let (mut context, mut held) = (rig.event_loop.context(), Vec::new());
    for stalled in &handles[1..] {
        let mut channel = context.channel(stalled.id()).unwrap();
        channel.write_buffer(&BODY[..MIB]).unwrap();
        let wait = || channel.when(Milestone::Written, |_, _| ()).ok();
        held.push(1 + std::iter::from_fn(wait).count());
        (0..2000).for_each(|_| channel.write_buffer("small").unwrap());
    }
    assert!(held.starts_with(&[384, 192, 96, 48]), "{held:?}");
    let mut channel = context.channel(handles[0].id()).unwrap();
    channel.write_buffer(&BODY[..2 * MIB]).unwrap();
    channel.when(Milestone::Written, listeners::close).unwrap();
    rig.assert_receive(&mut peers[..1], &BODY[..2 * MIB]);
    rig.until(|_| peers[0].has_ended());
    assert_eq!(peers[0].end, Some(Ok(())));
}

#[test]
fn a_handles_small_writes_to_a_stalled_peer_do_not_fail_those_to_another() {
    let (mut rig, mut peers, handles) = subscribe(ChannelConfig::new(), 2);
    fill(&mut rig, &handles[1], 100);
    handles[0].write(&BODY[..2 * MIB]).unwrap();
    let written = handles[0].future(Milestone::Written).unwrap();
    rig.assert_receive(&mut peers[..1], &BODY[..2 * MIB]);
    assert_eq!(written.outcome(), Some(Ok(())));
}

#[test]
fn the_handle_of_a_closed_channel_does_not_wait_for_the_next_in_its_slot() {
    let handles = Log::new();
    let mut rig = Rig::serving(ChannelConfig::new().max_connections(1), collect(&handles));
    rig.connect().reset();
    rig.until(|rig| rig.released() == 1);
    let _stalled = rig.connect();
    fill(&mut rig, &handles.get()[1], 5000);
    handles.get()[0].write("x").unwrap();
}

/// Fifty messages of 100 bytes for each of a hundred channels, which is five times the task queue.
fn mailing(handles: Vec<ChannelHandle>) -> impl Iterator<Item = (ChannelHandle, &'static [u8])> {
    let to_each = move |message| handles.clone().into_iter().map(move |handle| (handle, message));
    BODY[..5000].chunks(100).flat_map(to_each)
}

// Rule: a full queue can be waited for.
#[test]
fn a_callback_on_room_gets_5000_messages_through_a_queue_of_1024() {
    type Mail =
        std::iter::Peekable<Box<dyn Iterator<Item = (ChannelHandle, &'static [u8])> + Send>>;
    fn go_on(mut mail: Box<Mail>, waits: Arc<AtomicU32>) -> Result<()> {
        while let Some((handle, message)) = mail.peek() {
            if handle.write(*message).is_err() {
                waits.fetch_add(1, Relaxed);
                return handle.room()?.then(|_, room| room.and_then(|()| go_on(mail, waits)));
            }
            mail.next();
        }
        Ok(())
    }
    let ((mut rig, mut peers, handles), waits) =
        (subscribe(ChannelConfig::new(), 100), Arc::new(AtomicU32::new(0)));
    let mail: Box<dyn Iterator<Item = _> + Send> = Box::new(mailing(handles));
    go_on(Box::new(mail.peekable()), waits.clone()).unwrap();
    rig.assert_receive(&mut peers, &BODY[..5000]);
    assert!(waits.load(Relaxed) >= 4 && rig.errors.len() == 0);
}

// Rule: a full queue can be waited for.
#[test]
fn awaiting_room_gets_5000_messages_through_a_queue_of_1024() {
    struct Member(Log<ChannelHandle>);
    impl Handler for Member {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            self.0.push(channel.handle());
            Ok(())
        }

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }
    let (handles, waits, mut runtime) = (Log::new(), Log::new(), None);
    let mut rig = Rig::of_loop(|builder, listener| {
        let handles = handles.share();
        let mut event_loop =
            builder.serve(ChannelConfig::new(), move || Member(handles.share())).unwrap();
        event_loop.listen(listener).unwrap();
        let parts = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
        runtime = Some(parts.1);
        parts.0
    });
    let mut peers: Vec<_> = (0..100).map(|_| rig.dial()).collect();
    rig.until(|_| handles.len() == 100);
    let log = waits.share();
    let send = async move {
        for (handle, message) in mailing(handles.get()) {
            while handle.write(message).is_err() {
                log.push(handle.room().unwrap().await);
            }
        }
    };
    runtime.unwrap().spawn(send).unwrap();
    rig.assert_receive(&mut peers, &BODY[..5000]);
    assert!(waits.len() >= 4 && waits.get().iter().all(Result::is_ok), "{:?}", waits.get());
}

#[test]
fn a_wait_for_room_ends_when_the_peer_catches_up_or_leaves_or_the_loop_stops() {
    let (mut rig, mut peers, handles) =
        subscribe(ChannelConfig::new().stall_timeout(Duration::MAX), 3);
    let taken: Vec<_> = handles.iter().map(|handle| fill(&mut rig, handle, 5000)).collect();
    let rooms: Vec<_> = handles.iter().map(|handle| handle.room().unwrap()).collect();
    let outcomes = || Vec::from_iter(rooms.iter().map(|room| Some(room.outcome()?.is_ok())));
    rig.assert_idle();
    assert_eq!(outcomes(), [None; 3]);
    rig.assert_receive(&mut peers[..1], &BODY[..taken[0]]);
    assert_eq!(outcomes(), [Some(true), None, None]);
    peers.remove(1).reset();
    rig.until(|_| outcomes() == [Some(true), Some(true), None]);
    rig.event_loop.handle().stop();
    rig.until(|rig| rig.has_stopped());
    assert_eq!(outcomes(), [Some(true), Some(true), Some(false)]);
    assert!(handles[2].room().is_err());
}

#[test]
fn waits_for_room_that_are_dropped_give_their_futures_back() {
    let (mut rig, _peers, handles) =
        subscribe(ChannelConfig::new().stall_timeout(Duration::MAX), 1);
    fill(&mut rig, &handles[0], 5000);
    for _ in 0..3 {
        let every_future = Vec::from_iter((0..1024).map(|_| handles[0].room().unwrap()));
        drop(every_future);
        rig.assert_idle();
    }
}

#[test]
fn a_peer_that_stalls_while_a_writer_waits_for_it_is_cut_with_that_reason() {
    let (mut rig, mut peers, handles) = subscribe(ChannelConfig::new().stall_timeout(STALL), 1);
    fill(&mut rig, &handles[0], 5000);
    let room = handles[0].room().unwrap();
    rig.until(|_| room.outcome().is_some());
    rig.assert_reset(&mut peers[0]);
    let is_reason = |call: &Call| matches!(call, Call::Error(error) if error.to_string().contains("too far behind"));
    assert!(rig.calls_of(0).iter().any(is_reason), "{:?}", rig.calls_of(0));
    assert_eq!((rig.counters().cuts_for(Shortage::PeerOutput), rig.cuts()), (1, 1));
}

/// Sends 4 MiB from the last of three peers to the others, of which the first never reads.
fn assert_slows_the_sender(mut rig: Rig) {
    let [mut stalled, mut reader, mut sender] = [(); 3].map(|()| rig.connect());
    sender.send(&BODY[..4 * MIB]);
    rig.until(|_| {
        sender.push();
        reader.pump() == 4 * MIB || reader.end.is_some()
    });
    assert!(reader.received == BODY[..4 * MIB], "it got {} bytes", reader.received.len());
    rig.assert_reset(&mut stalled);
    assert!(rig.counters().waits_for(Shortage::PeerOutput) > 0);
    assert_eq!((rig.counters().cuts_for(Shortage::PeerOutput), rig.cuts()), (1, 1));
    assert_eq!((rig.released(), rig.errors.len()), (1, 0));
}

#[test]
fn a_handler_is_slowed_for_a_channel_that_has_chosen_that_until_it_stalls() {
    both(|config| {
        assert_slows_the_sender(Rig::serving(config, |_, call, channel| {
            if *call == Call::Open {
                channel.set_lag_policy(LagPolicy::Wait);
                channel.set_stall_timeout(STALL);
            }
            if let (Call::Read(bytes), own) = (call, channel.id()) {
                channel.context().for_each_channel(|other| {
                    if other.id() != own {
                        other.write(bytes).unwrap();
                    }
                });
            }
            Ok(())
        }));
    });
}

// Rule: every wait for a stalled peer ends, even when `max_futures` are in use.
#[test]
fn a_handler_that_waits_for_room_is_slowed_even_with_no_future_to_wait_with() {
    for futures in [256, 0] {
        let (loops, handles) = (LoopConfig::new().max_futures(futures), Log::new());
        let (mut note, mut unsent) = (collect(&handles), Vec::<(ChannelHandle, Arc<[u8]>)>::new());
        let behaviour = move |number, call: &Call, channel: &mut Channel<'_>| {
            if let Call::Read(bytes) = call {
                assert!(unsent.is_empty(), "input came during the wait");
                unsent.extend(handles.get().drain(..2).map(|to| (to, bytes[..].into())));
            }
            while let Some((to, bytes)) = unsent.last().filter(|_| number == 2) {
                if to.write(bytes.clone()).is_err() {
                    channel.wait_for_room(to);
                    break;
                }
                unsent.pop();
            }
            note(number, call, channel)
        };
        let channels = ChannelConfig::new().stall_timeout(STALL);
        assert_slows_the_sender(Rig::with(loops, channels, behaviour));
    }
}

#[test]
fn in_the_pool_of_a_budget_one_peer_that_a_thread_has_filled_holds_up_no_task() {
    // Those are the sizes in 8 MiB.
    let config = ChannelConfig::new().shared_chunks(630).max_marks(424);
    let (mut rig, mut peers, handles) = subscribe(config, 2);
    fill(&mut rig, &handles[0], 1000);
    let _room = handles[0].room().unwrap();
    handles[1].write(b"hi").unwrap();
    rig.assert_receive(&mut peers[1..], b"hi");
    assert_eq!(rig.cuts(), 0);
}
