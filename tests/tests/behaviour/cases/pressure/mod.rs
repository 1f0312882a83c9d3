//! No client pays for another: work waits for room, and only a stalled peer is cut.

mod capacity;
mod groups;
mod inputs;
mod others;
mod pool;
mod timeouts;
mod writers;

use std::sync::LazyLock;

use bareloop::pipeline::*;

use super::*;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const MB: usize = 1_000_000;
/// In place of the default 30 s, so that the host's runs are short.
const STALL: Duration = Duration::from_millis(300);
/// The least pool that a loop has by default.
const POOL_OF_4_MIB: ChannelConfig = ChannelConfig::new().shared_chunks(1024);
const SHORTAGES: [Shortage; 4] =
    [Shortage::OutputPool, Shortage::InputBuffers, Shortage::PeerOutput, Shortage::Connections];

/// Every reply is the front of this.
static BODY: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(0, MIB).repeat(16));

impl Peer {
    /// Receives at most `len` bytes.
    fn sip(&mut self, len: usize) {
        let (mut buffer, mut filled) = (vec![0; len], 0);
        while self.end.is_none() && filled < len {
            match self.stream.read(&mut buffer[filled..]).map_err(|error| error.kind()) {
                Ok(0) => self.end = Some(Ok(())),
                Ok(len) => filled += len,
                Err(ErrorKind::WouldBlock) => break,
                Err(kind) => self.end = Some(Err(kind)),
            }
        }
        self.received.extend(&buffer[..filled]);
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.unsent.extend(bytes.as_ref());
        self.push();
    }
}

impl<S: Service<P>> Rig<S> {
    /// How many channels have been released. Unlike a look at the context, this wakes nothing.
    fn released(&self) -> usize {
        let seen = self.event_loop.observer().0.borrow();
        seen.iter().filter(|one| **one == Observation::Finished(Activity::Closed)).count()
    }

    fn cuts(&self) -> u64 {
        let counters = self.counters();
        SHORTAGES.map(|shortage| counters.cuts_for(shortage)).iter().sum()
    }

    /// Drives the loop for `time`.
    fn pass(&mut self, time: Duration) {
        self.within(time, |_| false);
    }

    /// Has each peer read freely, and checks that it gets exactly `expected`.
    #[track_caller]
    fn assert_receive(&mut self, peers: &mut [Peer], expected: &[u8]) {
        let is_short = |peer: &mut Peer| peer.pump() < expected.len() && peer.end.is_none();
        self.until(|_| peers.iter_mut().map(is_short).filter(|is_short| *is_short).count() == 0);
        for (number, peer) in peers.iter().enumerate() {
            let (len, end) = (peer.received.len(), peer.end);
            assert!(peer.received == expected, "peer {number} got {len} bytes, and then {end:?}");
        }
    }

    #[track_caller]
    fn assert_reset(&mut self, peer: &mut Peer) {
        self.until(|_| peer.has_ended());
        // A write that meets the reset first takes the error, and leaves the read a plain end.
        assert!(
            peer.end == Some(Err(ErrorKind::ConnectionReset)) || !peer.push(),
            "{:?}",
            peer.end
        );
    }
}
