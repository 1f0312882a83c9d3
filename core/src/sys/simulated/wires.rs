//! What a link does to a packet.
//!
//! ```text
//! packet ─► cut? ─► queue, or dropped if that is full ─► sent at the rate ─► lost? ─► delay ─► host
//! ```
//!
//! Invariant: packets leave a wire in the order in which they entered it.

use core::time::Duration;

use super::faults::FaultKind;
use super::ids::Host;
use super::kernel::Kernel;
use super::link::{Link, Mishap, Wire};
use super::packets::{Delivery, Packet};
use super::random::Random;
use super::tcp_state::{Content, Frame};
use crate::time::{Instant, nanos};

/// What Ethernet, IP and TCP add to a segment.
const HEADERS: u64 = 66;

impl Kernel {
    /// The index of the wire from one host to another. The way back is that with its lowest bit flipped.
    pub(super) fn wire(&mut self, from: Host, to: Host) -> usize {
        let (pair, next) = ((from.min(to), from.max(to)), self.wires.len());
        let first = *self.wire_index.entry(pair).or_insert(next);
        if first == next {
            let (link, seed) = (Link::new().delay(self.config.latency), self.config.seed);
            self.wires.extend([pair, (pair.1, pair.0)].map(|ends| {
                let label = 1 << 63 | u64::from(ends.0.0) << 32 | u64::from(ends.1.0);
                let (free_at, last_arrival) = (Instant::ZERO, Instant::ZERO);
                let random = Random::new(seed).branch(label);
                Wire { link, ends, cuts: 0, free_at, last_arrival, random }
            }));
        }
        first + usize::from(from > to)
    }

    pub(crate) fn set_link(&mut self, from: Host, to: Host, link: Link) {
        let wire = self.wire(from, to);
        self.wires[wire].link = link;
    }

    /// Changes how many outages and partitions the way from one host to another is in.
    pub(crate) fn change_cuts(&mut self, from: Host, to: Host, change: fn(u32) -> u32) {
        let wire = self.wire(from, to);
        self.wires[wire].cuts = change(self.wires[wire].cuts);
        self.review_connections();
    }

    /// Puts a packet of `len` bytes on a wire, and returns when it arrives.
    pub(super) fn carry(&mut self, wire: usize, len: usize) -> Result<Instant, Mishap> {
        let now = self.now();
        let Wire { link, cuts, free_at, last_arrival, random, .. } = &mut self.wires[wire];
        if *cuts > 0 {
            return Err(Mishap::Loss);
        }
        let mut sent = now;
        if link.bits_per_second < u64::MAX {
            let start = now.max(*free_at);
            if start - now > link.queue {
                return Err(Mishap::Overflow);
            }
            let bits = (len as u64 + HEADERS) * 8;
            sent = start + Duration::from_nanos(bits * 1_000_000_000 / link.bits_per_second);
            *free_at = sent;
        }
        let jitter = random.next_u64().checked_rem(nanos(link.jitter)).unwrap_or(0);
        *last_arrival = (sent + link.delay + Duration::from_nanos(jitter)).max(*last_arrival);
        let (arrives, loss) = (*last_arrival, link.loss);
        self.fault_at(FaultKind::Loss, 1, loss).map_or(Ok(arrives), |_| Err(Mishap::Loss))
    }

    pub(super) fn log_packet(&mut self, frame: &Frame, carried: Result<Instant, Mishap>) {
        if self.is_untraced {
            return;
        }
        let (mut len, mut is_repeat) = (0, false);
        if let Content::Data { start, bytes, .. } = &frame.content
            && let Some(tcp) = self.stream(frame.from).ok().and_then(|it| it.tcp.as_mut())
        {
            (len, is_repeat) = (bytes.len() as u32, !bytes.is_empty() && *start < tcp.logged);
            tcp.logged = tcp.logged.max(start + u64::from(len));
        }
        let delivery = match carried {
            Ok(arrival) => Delivery::Arrives(arrival - Instant::ZERO),
            Err(Mishap::Loss) => Delivery::Lost,
            Err(Mishap::Overflow) => Delivery::Overflows,
        };
        let (at, (from, to)) = (self.now() - Instant::ZERO, self.wires[frame.wire].ends);
        self.packets.push(Packet { at, from, to, bytes: len, is_repeat, delivery });
    }
}
