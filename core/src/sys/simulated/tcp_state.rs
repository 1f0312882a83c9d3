//! What one end of a connection between two hosts knows, and what it sends.
//!
//! ```text
//!          acknowledged │ in flight, or lost │ not sent yet
//! outbox:               └── `acked` ─────────┴── `next` ─────┘
//! ```
//!
//! Each transmission has a serial number, which its acknowledgement repeats. A wire keeps its order,
//! so that settles every earlier transmission too, as selective acknowledgements would.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::time::Duration;

use super::config::Congestion;
use super::ids::{Due, Id};
use super::link::Mishap;
use crate::time::Instant;

// These are Linux's.
const FIRST_WINDOW: usize = 10;
const FIRST_TIMEOUT: Duration = Duration::from_secs(1);
const TIMEOUTS: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(120));
pub(super) const SYN_RETRIES: u32 = 6;

/// What crosses a wire.
pub(super) struct Frame {
    pub(super) wire: usize,
    /// `None` if the sender's peer is yet to be made, and then `from` says whose it is.
    pub(super) to: Option<Id>,
    pub(super) from: Id,
    pub(super) content: Content,
}

pub(super) enum Content {
    Syn,
    SynAck {
        window_end: u64,
    },
    /// A probe has no bytes and is no end.
    Data {
        start: u64,
        bytes: Vec<u8>,
        is_end: bool,
        serial: u64,
        wanted_window: usize,
        window_end: u64,
    },
    Ack {
        next: u64,
        window_end: u64,
        serial: u64,
    },
    Reset,
}

/// A transmission whose fate the sender has yet to learn. The end of the stream is one byte.
pub(super) struct Sent {
    pub(super) serial: u64,
    pub(super) span: (u64, u64),
    pub(super) at: Instant,
    pub(super) mishap: Option<Mishap>,
}

#[derive(Default)]
pub(super) struct Tcp {
    /// `None` if no host has the peer's address.
    pub(super) wire: Option<usize>,
    pub(super) acked: u64,
    pub(super) next: u64,
    pub(super) has_sent_end: bool,
    /// The log of packets has every byte before this one.
    pub(super) logged: u64,
    /// The peer has room up to here.
    pub(super) window_end: u64,
    pub(super) serial: u64,
    pub(super) flight: VecDeque<Sent>,
    /// What has to be sent again: each start, and its end.
    pub(super) lost: BTreeMap<u64, u64>,

    /// How many segments may be in flight, and where that stops doubling.
    pub(super) window: usize,
    pub(super) threshold: usize,
    pub(super) acks_since_growth: usize,
    /// Losses up to this serial have shrunk the window already.
    pub(super) recovery: u64,
    /// The smoothed round trip, and its variation.
    pub(super) round_trip: Option<(Duration, Duration)>,

    /// The first byte that has yet to be received, and segments beyond it.
    pub(super) expected: u64,
    pub(super) early: BTreeMap<u64, (Vec<u8>, bool)>,
    /// The window that the peer has last been told of.
    pub(super) advertised: u64,

    pub(super) last_heard: Instant,
    /// When the current wait for an acknowledgement began.
    pub(super) waiting_since: Instant,
    /// How many timeouts or probes have gone unanswered.
    pub(super) retries: u32,
    pub(super) has_probed_tail: bool,
    /// A window update or a reset for it was lost.
    pub(super) has_missed_news: bool,
    pub(super) timer: Option<Due>,
}

impl Tcp {
    pub(super) fn new(wire: Option<usize>, now: Instant) -> Box<Self> {
        let (window, threshold) = (FIRST_WINDOW, usize::MAX);
        Box::new(Self {
            wire,
            window,
            threshold,
            last_heard: now,
            waiting_since: now,
            ..Self::default()
        })
    }

    pub(super) fn timeout(&self) -> Duration {
        let base = self
            .round_trip
            .map_or(FIRST_TIMEOUT, |(mean, spread)| mean + (4 * spread).max(TIMEOUTS.0));
        base.saturating_mul(1 << self.retries.min(16)).min(TIMEOUTS.1)
    }

    pub(super) fn measure(&mut self, sample: Duration) {
        self.round_trip = Some(match self.round_trip {
            None => (sample, sample / 2),
            Some((mean, spread)) => {
                ((7 * mean + sample) / 8, (3 * spread + mean.abs_diff(sample)) / 4)
            }
        });
    }

    /// Learns the fate of every transmission up to `serial`, and sets the window by that.
    pub(super) fn settle(&mut self, serial: u64, now: Instant, congestion: Congestion) {
        let is_limited = 2 * self.flight.len() >= self.window;
        while let Some(sent) = self.flight.pop_front_if(|sent| sent.serial <= serial) {
            if sent.serial == serial {
                self.measure(now - sent.at);
            }
            let Some(mishap) = sent.mishap else {
                self.acks_since_growth += usize::from(is_limited);
                let step = if self.window < self.threshold { 1 } else { self.window };
                if self.acks_since_growth >= step {
                    (self.window, self.acks_since_growth) = (self.window + 1, 0);
                }
                continue;
            };
            self.note_lost(&sent);
            if sent.serial > self.recovery
                && (mishap == Mishap::Overflow || congestion == Congestion::Reno)
            {
                self.threshold = (self.window / 2).max(congestion.least_window());
                (self.window, self.recovery) = (self.threshold, self.serial);
            }
        }
    }

    pub(super) fn note_lost(&mut self, &Sent { span: (start, end), .. }: &Sent) {
        if start < end {
            self.lost.insert(start, end);
        }
    }
}
