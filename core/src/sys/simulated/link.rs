//! A link between two hosts: what a test says of it, and its state.

use core::time::Duration;

use super::ids::Host;
use super::random::Random;
use crate::time::Instant;

/// One direction of the path between two hosts. All flows that way share its rate and its queue.
///
/// ```
/// use std::time::Duration;
///
/// let satellite = bareloop::sim::Link::new()
///     .bits_per_second(2_000_000)
///     .delay(Duration::from_millis(300))
///     .loss(0.01);
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[must_use]
pub struct Link {
    pub(super) bits_per_second: u64,
    pub(super) delay: Duration,
    pub(super) jitter: Duration,
    pub(super) queue: Duration,
    /// These three are in millionths.
    pub(super) loss: u32,
    pub(super) duplication: u32,
    pub(super) reordering: u32,
}

const fn millionths(share: f64) -> u32 {
    assert!(0.0 <= share && share <= 1.0, "a share of packets is from 0 to 1, so 3% is 0.03");
    (share * 1e6 + 0.5) as u32
}

impl Link {
    /// 1 Gbit/s, with a delay of 100 µs and no loss.
    pub const LAN: Self =
        Self::new().bits_per_second(1_000_000_000).delay(Duration::from_micros(100));

    /// 40 Mbit/s, with a delay of 2 to 7 ms. It loses 1% of packets, and duplicates and reorders 0.1%
    /// of datagrams.
    pub const WIFI: Self = Self::new()
        .bits_per_second(40_000_000)
        .delay(Duration::from_millis(2))
        .jitter(Duration::from_millis(5))
        .loss(0.01)
        .duplication(0.001)
        .reordering(0.001);

    /// 8 Mbit/s, with a delay of 65 to 85 ms and a queue of 300 ms. It loses 3% of packets, and
    /// duplicates 0.5% of datagrams and reorders 1%.
    pub const MOBILE: Self = Self::new()
        .bits_per_second(8_000_000)
        .delay(Duration::from_millis(65))
        .jitter(Duration::from_millis(20))
        .queue(Duration::from_millis(300))
        .loss(0.03)
        .duplication(0.005)
        .reordering(0.01);

    /// Returns a link with no limit on its rate, no delay and no loss.
    pub const fn new() -> Self {
        let (delay, jitter, queue) = (Duration::ZERO, Duration::ZERO, Duration::from_millis(100));
        let bits_per_second = u64::MAX;
        Self { bits_per_second, delay, jitter, queue, loss: 0, duplication: 0, reordering: 0 }
    }

    /// Sets the rate, at least 1. A packet's headers count, as 66 bytes.
    pub const fn bits_per_second(self, rate: u64) -> Self {
        Self { bits_per_second: if rate == 0 { 1 } else { rate }, ..self }
    }

    /// Sets how long a packet takes to cross, in this direction alone.
    pub const fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Makes each packet up to this much later. That does not let it be overtaken.
    pub const fn jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// Sets how long a packet may wait for its turn. One that would wait longer is dropped. The
    /// default is 100 ms.
    pub const fn queue(self, time: Duration) -> Self {
        Self { queue: time, ..self }
    }

    /// Sets the share of packets that are lost.
    ///
    /// # Panics
    /// Unless `share` is from 0 to 1.
    pub const fn loss(self, share: f64) -> Self {
        Self { loss: millionths(share), ..self }
    }

    /// Sets the share of datagrams that arrive twice. Panics as [`Self::loss`] does.
    ///
    /// ```
    /// let unruly = bareloop::sim::Link::WIFI.duplication(0.05).reordering(0.2);
    /// ```
    pub const fn duplication(self, share: f64) -> Self {
        Self { duplication: millionths(share), ..self }
    }

    /// Sets the share of datagrams that are held back for up to 50 ms, so that others overtake them.
    /// Panics as [`Self::loss`] does.
    pub const fn reordering(self, share: f64) -> Self {
        Self { reordering: millionths(share), ..self }
    }
}

impl Default for Link {
    fn default() -> Self {
        Self::new()
    }
}

/// A link in use.
pub(super) struct Wire {
    pub(super) link: Link,
    pub(super) ends: (Host, Host),
    /// How many outages and partitions it is in.
    pub(super) cuts: u32,
    /// When it has sent all that is in its queue.
    pub(super) free_at: Instant,
    pub(super) last_arrival: Instant,
    pub(super) random: Random,
}

/// Why a packet does not arrive.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    Overflow,
    Loss,
}
