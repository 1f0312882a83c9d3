//! A timeout judges the peer: by its progress, and never by the loop's own lateness.

use bareloop::task::RuntimeConfig;

use super::*;

const BUSY: Duration = Duration::from_millis(400);

thread_local!(static WORK: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) });

/// Answers `large` by lending 16 MiB, does the `WORK` for `work`, and echoes anything else.
struct Lender;

impl Inbound<[u8], [u8]> for Lender {
    type Out = ();

    fn read<'c>(&mut self, bytes: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        match bytes {
            b"large" => Ok(next.channel().write_buffer(&BODY[..])?),
            b"work" => next.write(b"done").map(|()| WORK.take().unwrap()()),
            _ => next.write(bytes),
        }
    }
}

fn start<H: Handler>(factory: impl FnMut() -> H) -> Rig<impl Service<P>> {
    Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory)
}

// Rule: a peer that is gone or stalled does not keep its slot.
#[test]
fn an_idle_timeout_frees_the_slot_of_a_peer_that_sends_and_never_reads() {
    let mut rig = start(|| Pipeline::new().inbound(IdleTimeout::new(STALL)).inbound(Lender));
    let mut peer = rig.dial();
    peer.unsent.extend(&BODY[..4 * MIB]);
    rig.until(|rig| !peer.push() && rig.released() == 1);
    rig.assert_reset(&mut peer);
    assert!(rig.counters().turns < 1000, "the loop spun meanwhile: {:?}", rig.counters());
}

// Rule: a peer that is slowly reading its output is not timed out as idle.
#[test]
fn a_peer_that_slowly_reads_16_mib_meets_neither_a_write_nor_an_idle_timeout() {
    let second = Duration::from_secs(1);
    let mut rig = start(|| {
        let timed = Pipeline::new().inbound(WriteTimeout::new(second));
        timed.inbound(IdleTimeout::new(second)).inbound(Lender)
    });
    let mut peer = rig.dial();
    peer.send("large");
    for _ in 0..45 {
        rig.pass(50 * MILLISECOND);
        peer.sip(32 * KIB);
    }
    rig.assert_receive(std::slice::from_mut(&mut peer), &BODY);
    // A channel that had been closed as idle would deliver all that too, but answer no more.
    rig.assert_echoes(&mut peer, 10);
}

// Rule: a peer that is slowly reading its output is not timed out as idle.
#[test]
fn a_peer_that_reads_what_only_the_kernel_still_holds_is_not_idle() {
    struct Roomy;
    impl Inbound<[u8], [u8]> for Roomy {
        type Out = ();

        fn read<'c>(&mut self, bytes: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            next.channel().set_options(SocketOptions::new().send_buffer(MIB))?;
            next.write(if bytes == b"?" { &BODY[..300 * KIB] } else { bytes })
        }
    }
    let mut rig = start(|| Pipeline::new().inbound(IdleTimeout::new(2 * STALL)).inbound(Roomy));
    let mut peer = rig.dial();
    peer.send("?");
    // Only Linux says how much its kernel holds.
    let pace = if IS_EPOLL { STALL / 4 } else { MILLISECOND };
    while peer.received.len() < 300 * KIB && peer.end.is_none() {
        rig.pass(pace);
        peer.sip(16 * KIB);
    }
    rig.assert_echoes(&mut peer, 10);
    rig.until(|_| peer.has_ended());
    assert_eq!(peer.end, Some(Ok(())));
}

/// Keeps the loop busy for longer than any timeout here, between collecting its events and looking
/// at its timers. `meanwhile` runs at the start of that.
fn be_late(rig: &mut Rig<impl Service<P>>, meanwhile: impl FnOnce() + 'static) {
    let (platform, mut peer) = (rig.platform.to_owned(), rig.dial());
    WORK.set(Some(Box::new(move || {
        meanwhile();
        spend(&platform, BUSY);
    })));
    peer.send("work");
    rig.until(|_| peer.pump() > 0);
}

// Rule: a timeout does not count the loop's own lateness.
#[test]
fn input_that_came_while_the_loop_was_busy_is_not_timed_out() {
    let mut rig = start(|| {
        let timed = Pipeline::new().inbound(ReadTimeout::new(STALL));
        timed.inbound(IdleTimeout::new(STALL)).inbound(Lender)
    });
    let (mut talker, mut silent) = (rig.dial(), rig.dial());
    rig.assert_echoes(&mut talker, 10);
    let talker = Rc::new(RefCell::new(talker));
    let shared = talker.clone();
    be_late(&mut rig, move || shared.borrow_mut().send("in time"));
    rig.until(|_| talker.borrow_mut().pump() == 17 || talker.borrow().end.is_some());
    rig.assert_echoes(&mut talker.borrow_mut(), 10);
    rig.until(|_| silent.has_ended());
}

// Rule: a timeout does not count the loop's own lateness.
#[test]
fn output_that_was_read_while_the_loop_was_busy_is_not_timed_out() {
    let mut rig = start(|| Pipeline::new().inbound(WriteTimeout::new(STALL)).inbound(Lender));
    let peer = Rc::new(RefCell::new(rig.dial()));
    peer.borrow_mut().send("large");
    rig.until(|_| peer.borrow_mut().pump() > 0);
    let shared = peer.clone();
    be_late(&mut rig, move || _ = shared.borrow_mut().pump());
    rig.until(|_| peer.borrow_mut().pump() == BODY.len() || peer.borrow().end.is_some());
    assert_eq!(peer.borrow().end, None);
}

// Rule: a timeout does not count the loop's own lateness.
#[test]
fn a_read_that_came_while_the_loop_was_busy_beats_its_async_timeout() {
    let mut runtime = None;
    let mut rig = Rig::of_loop(|builder, listener| {
        let factory = || Pipeline::new().inbound(Lender);
        let mut event_loop = builder.serve(ChannelConfig::new(), factory).unwrap();
        event_loop.listen(listener).unwrap();
        let parts = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
        runtime = Some(parts.1);
        parts.0
    });
    let (runtime, (near, far), outcomes) =
        (runtime.unwrap(), connection(&rig.platform), Log::new());
    let (mut stream, timers, log) =
        (runtime.adopt(near).unwrap(), runtime.clone(), outcomes.share());
    let read = async move { log.push(timers.timeout(STALL, stream.read(&mut [0; 16])).await) };
    runtime.spawn(read).unwrap();
    be_late(&mut rig, move || _ = far.write(b"in time"));
    rig.until(|_| outcomes.len() == 1);
    assert_eq!(outcomes.get(), [Ok(Ok(7))]);
}
