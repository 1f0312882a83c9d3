//! Large frames, which take turns with a few shared buffers.

use super::*;

/// Answers a frame with whether it is the front of `BODY`.
struct Checker(Log<Error>);

impl Inbound<[u8], [u8]> for Checker {
    type Out = ();

    fn read<'c>(&mut self, frame: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        next.write(if BODY.starts_with(frame) { b"+" } else { b"-" })
    }

    fn error<'c>(&mut self, error: Error, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0.push(error);
        next.error(error)
    }
}

fn handler(errors: Log<Error>) -> impl Handler {
    Pipeline::new().decode(LengthPrefixed::<MIB, 4>).inbound(Checker(errors))
}

fn start(config: ChannelConfig) -> (Rig<impl Service<P>>, Log<Error>) {
    let errors = Log::new();
    let log = errors.share();
    (Rig::of_handlers(LoopConfig::new(), config, move || handler(log.share())), errors)
}

fn frame(len: usize) -> Vec<u8> {
    [&(len as u32).to_be_bytes(), &BODY[..len]].concat()
}

/// A peer that has sent the first `sent` bytes of a frame of 1 MiB.
fn begin_frame(rig: &mut Rig<impl Service<P>>, sent: usize) -> Peer {
    let mut peer = rig.dial();
    peer.unsent.extend(&frame(MIB)[..sent]);
    rig.until(|_| peer.push());
    rig.settle();
    peer
}

#[test]
fn frames_of_1_mib_reserve_far_less_than_that_for_each_connection() {
    fn size<H: Handler>(_: impl Fn(Log<Error>) -> H) -> usize {
        ChannelConfig::new().memory_size::<H>()
    }
    assert!(size(handler) < 100 * MIB, "{} bytes", size(handler));
}

#[test]
fn more_large_frames_than_shared_buffers_take_turns_and_all_arrive() {
    both(|config| {
        let (mut rig, errors) = start(config.shared_inputs(2));
        let frames = [200_000, 10, MIB, 16 * KIB - 4, 16 * KIB - 3, 70_000].map(frame).concat();
        let mut peers: Vec<_> = (0..8).map(|_| rig.dial()).collect();
        peers.iter_mut().for_each(|peer| peer.send(&frames));
        rig.assert_receive(&mut peers, b"++++++");
        assert!(rig.counters().waits_for(Shortage::InputBuffers) > 0);
        assert_eq!((rig.cuts(), errors.len()), (0, 0));
        rig.settle();
    });
}

#[test]
fn a_large_frame_is_answered_at_once_beside_64_slow_uploads() {
    let (mut rig, _) = start(ChannelConfig::new());
    let _uploading: Vec<_> = (0..64).map(|_| begin_frame(&mut rig, 40_000)).collect();
    let mut prompt = rig.dial();
    prompt.send(frame(100_000));
    rig.assert_receive(&mut [prompt], b"+");
    assert_eq!((rig.counters().waits_for(Shortage::InputBuffers), rig.cuts()), (0, 0));
}

// Rule: only a stalled peer is cut, largest first, and only when work waits.
#[test]
fn a_peer_that_stalls_in_a_large_frame_is_cut_only_when_another_needs_its_buffer() {
    let (mut rig, errors) = start(ChannelConfig::new().shared_inputs(2).stall_timeout(STALL));
    let (mut smaller, mut larger) =
        (begin_frame(&mut rig, 100_000), begin_frame(&mut rig, 200_000));
    rig.pass(STALL);
    let mut peer = rig.dial();
    peer.send(frame(10_000));
    rig.assert_receive(std::slice::from_mut(&mut peer), b"+");
    assert_eq!(rig.cuts(), 0);

    peer.send(frame(MIB));
    rig.assert_receive(&mut [peer], b"++");
    rig.assert_reset(&mut larger);
    let [error] = errors.get().try_into().unwrap();
    assert!(error.kind() == ErrorKind::Full && error.to_string().contains("shared_inputs"));
    assert_eq!((rig.counters().cuts_for(Shortage::InputBuffers), rig.cuts()), (1, 1));
    smaller.send(&frame(MIB)[100_000..]);
    rig.assert_receive(&mut [smaller], b"+");
}

#[test]
fn a_peer_that_sends_a_large_frame_slowly_keeps_its_buffer() {
    let (mut rig, errors) = start(ChannelConfig::new().shared_inputs(1).stall_timeout(STALL));
    let (mut slow, mut waiting, whole) = (begin_frame(&mut rig, 100_000), rig.dial(), frame(MIB));
    waiting.send(&whole);
    for byte in &whole[100_000..100_012] {
        slow.send([*byte]);
        rig.pass(STALL / 6);
    }
    assert_eq!(rig.counters().waits_for(Shortage::InputBuffers), 1);
    slow.send(&whole[100_012..]);
    rig.assert_receive(&mut [slow, waiting], b"+");
    assert_eq!(errors.len(), 0);
}

#[test]
fn peers_that_leave_while_holding_or_awaiting_a_buffer_free_it_and_their_slots() {
    let (mut rig, _) = start(ChannelConfig::new().shared_inputs(1).stall_timeout(Duration::MAX));
    let (holder, waiter) = (begin_frame(&mut rig, 100_000), begin_frame(&mut rig, 20_000));
    let mut last = rig.dial();
    last.send(frame(MIB));
    rig.until(|rig| rig.counters().waits_for(Shortage::InputBuffers) == 2);
    waiter.reset();
    drop(holder);
    rig.assert_receive(&mut [last], b"+");
    rig.until(|rig| rig.released() == 3);
}
