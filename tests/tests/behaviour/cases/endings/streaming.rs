//! How a channel ends while its handler produces a long reply from `writability`.

use super::*;

const PIECE: [u8; 1000] = [7; 1000];
/// More than any test reads.
const LONG_REPLY: usize = 200_000_000;

/// Answers a request with `len` bytes. It keeps the default `end_of_input` and `error`.
struct Streamer {
    len: usize,
    unsent: usize,
}

impl Streamer {
    fn produce(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        while self.unsent > 0 && channel.is_writable() {
            channel.write(&PIECE)?;
            self.unsent -= PIECE.len();
        }
        Ok(())
    }
}

impl Handler for Streamer {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        self.unsent = self.len;
        self.produce(channel)
    }

    fn writability(&mut self, channel: &mut Channel<'_>, _: bool) -> Result<()> {
        self.produce(channel)
    }
}

/// The watermarks are low, so the kernel can take all that is queued once the peer has read. An
/// empty queue must not pass for a finished reply.
fn streaming(config: ChannelConfig, len: usize) -> Rig<impl Service<P>> {
    let config = config.watermarks(2000, 4000);
    Rig::of_handlers(LoopConfig::new(), config, move || Streamer { len, unsent: 0 })
}

/// A peer that has read all that has arrived of a long reply, since the loop's last turn.
fn caught_up(rig: &mut Rig<impl Service<P>>) -> Peer {
    let mut peer = rig.await_half();
    rig.settle();
    for _ in 0..3 {
        peer.pump();
        rig.let_arrive();
    }
    peer
}

// Rule: a shutdown does not take a pause in a reply for its end.
#[test]
fn a_shutdowns_deadline_resets_a_slow_reader_of_200_mb() {
    both(|config| {
        let mut rig = streaming(config, LONG_REPLY);
        let (mut peer, start) = (rig.await_half(), rig.now());
        rig.event_loop.handle().shutdown(QUIET_PERIOD, SHORT_TIMEOUT);
        while !peer.has_ended() {
            assert!(rig.now() - start < PROMPTLY, "the stream has outlived the deadline");
            rig.within(3 * MILLISECOND, |_| false);
        }
        assert_eq!(peer.end, RESET, "after {} bytes", peer.received.len());
        assert!(rig.now() - start >= SHORT_TIMEOUT);
    });
}

#[test]
fn a_stop_resets_a_slow_reader_of_200_mb() {
    both(|config| {
        // The last turn must not have the time to fill the kernel's buffers again.
        let mut rig = streaming(config.turn_budget(1), LONG_REPLY);
        let mut peer = caught_up(&mut rig);
        rig.event_loop.handle().stop();
        assert_eq!(rig.end_of(&mut peer), RESET);
    });
}

#[test]
fn dropping_the_loop_resets_a_slow_reader_of_200_mb() {
    both(|config| {
        let mut rig = streaming(config, LONG_REPLY);
        let mut peer = caught_up(&mut rig);
        assert_eq!(rig.end_after_drop(&mut peer), RESET);
    });
}

#[test]
fn an_idle_channel_ends_cleanly_after_the_quiet_period_while_another_is_busy() {
    both(|config| {
        let mut rig = streaming(config, LONG_REPLY);
        let (mut busy, mut idle) = (rig.await_half(), rig.dial());
        rig.settle();
        let start = rig.now();
        rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
        assert_eq!(rig.end_of(&mut idle), CLEAN);
        assert!(rig.now() - start >= QUIET_PERIOD && !busy.has_ended());
    });
}

#[test]
fn a_client_that_half_closes_after_its_request_gets_the_whole_stream() {
    const LEN: usize = 1_000_000;
    for config in [ChannelConfig::new(), ChannelConfig::new().watermarks(2000, 4000)] {
        for trigger in [Trigger::Edge, Trigger::Level] {
            let factory = || Streamer { len: LEN, unsent: 0 };
            let mut rig = Rig::of_handlers(LoopConfig::new(), config.trigger(trigger), factory);
            let mut peer = rig.request();
            peer.stream.shutdown_output().unwrap();
            assert_eq!((rig.end_of(&mut peer), peer.received.len()), (CLEAN, LEN));
        }
    }
}
