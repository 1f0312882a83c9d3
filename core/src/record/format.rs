//! The bytes of a recording, which `playground/FORMATS.md` describes. Numbers are little-endian.
//!
//! Invariant: a block can be read without any other, so the oldest can be overwritten.

use core::time::Duration;

use crate::observe::Observation;
use crate::sys::Mark;

pub(crate) const BLOCK_SIZE: usize = 4096;
pub(super) const MAGIC: &[u8; 16] = b"\x89bareloop-rec\r\n\x1a";
const VERSION: u32 = 2;
/// How many threads the header has room to list.
const MAX_ENDS: usize = 320;
/// How long the watchdog sleeps. It is late if it wakes after twice that.
pub(crate) const PULSE_NANOS: u64 = 10_000_000;
pub(super) const NAME_SIZE: usize = 32;
pub(super) const EVENTS_AT: usize = 16 + NAME_SIZE;
const MAX_SUBJECT: u32 = (1 << 24) - 1;

/// The kinds of event. One below `EPOCH` has the low half of the clock as its value.
#[cfg_attr(not(all(feature = "std", feature = "sim")), allow(dead_code))]
pub(crate) mod kind {
    pub(crate) const WAIT: u8 = 1;
    pub(crate) const WOKE: u8 = 2;
    pub(crate) const FINISHED: u8 = 3;
    pub(crate) const ACCEPTED: u8 = 4;
    pub(crate) const CONNECTED: u8 = 5;
    pub(crate) const CLOSED: u8 = 6;
    pub(crate) const RESET: u8 = 7;
    pub(crate) const PAUSED: u8 = 8;
    pub(crate) const RESUMED: u8 = 9;
    pub(crate) const TIME: u8 = 10;
    pub(crate) const SLEPT: u8 = 11;
    pub(crate) const OVERSLEPT: u8 = 12;
    pub(crate) const STARTED_JOB: u8 = 30;
    pub(crate) const STARTED_COMPLETION: u8 = 31;
    /// An activity's number is added to this.
    pub(crate) const STARTED: u8 = 32;
    pub(crate) const EPOCH: u8 = 64;
    pub(crate) const DROPPED: u8 = 65;
    pub(crate) const TURN: u8 = 66;
    pub(crate) const READ: u8 = 67;
    pub(crate) const WROTE: u8 = 68;
    pub(crate) const INPUT_ENDED: u8 = 69;
    pub(crate) const FULL: u8 = 70;
    pub(crate) const BROKEN: u8 = 71;
    pub(crate) const WAKES: u8 = 72;
    pub(crate) const WAITED: u8 = 73;
    pub(crate) const CUT: u8 = 74;
    pub(crate) const ERROR: u8 = 75;
    pub(crate) const BUDGET_SPENT: u8 = 76;
    pub(crate) const FAULT: u8 = 77;
}

/// A kind with its subject, and a value.
#[derive(Clone, Copy)]
pub(crate) struct Event(pub(super) u32, pub(super) u32);

impl Event {
    #[inline(always)]
    pub(crate) fn new(kind: u8, subject: u64, value: u64) -> Self {
        let subject = subject.min(MAX_SUBJECT.into()) as u32;
        Self(subject << 8 | u32::from(kind), value.min(u32::MAX.into()) as u32)
    }

    #[inline(always)]
    fn on(kind: u8, descriptor: Option<i32>, value: usize) -> Self {
        let subject = descriptor.map_or(0, |number| (number as u32).wrapping_add(1));
        Self::new(kind, subject.into(), value as u64)
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> u8 {
        self.0 as u8
    }

    #[inline(always)]
    pub(crate) fn is_timed(self) -> bool {
        self.kind() < kind::EPOCH
    }

    /// This event at `nanos`, and the event that has to come before it if the epoch is a new one.
    #[inline(always)]
    pub(crate) fn at(self, nanos: u64) -> (Self, Self) {
        (Self(self.0, nanos as u32), Self::new(kind::EPOCH, 0, nanos >> 32))
    }

    /// `None` for what can be worked out from the rest.
    #[inline(always)]
    pub(crate) fn of_observation(observation: Observation) -> Option<Self> {
        use kind::*;
        Some(match observation {
            Observation::Turn => Self::new(TURN, 0, 0),
            Observation::Wait { timeout } => {
                Self::new(WAIT, (timeout != Some(Duration::ZERO)).into(), 0)
            }
            Observation::Woke { events } => Self::new(WOKE, events as u64, 0),
            Observation::Wakes { written, elided } => Self::new(WAKES, written, elided),
            Observation::Started { activity, descriptor } => {
                Self::on(STARTED + activity as u8, descriptor, 0)
            }
            Observation::Finished(_) => Self::new(FINISHED, 0, 0),
            Observation::Failed(activity, _) => Self::new(ERROR, 0, activity as u64),
            Observation::BudgetSpent(budget) => Self::new(BUDGET_SPENT, 0, budget as u64),
            Observation::Waited(shortage) => Self::new(WAITED, 0, shortage as u64),
            Observation::Cut { descriptor, shortage } => {
                Self::on(CUT, Some(descriptor), shortage as usize)
            }
            _ => return None,
        })
    }

    /// What the watchdog notes of a sleep in which the process used `cpu_nanos`, each with its time.
    pub(crate) fn of_pulse(
        slept: u64,
        woke: u64,
        cpu_nanos: u64,
    ) -> impl Iterator<Item = (u64, Self)> {
        let overslept = Self::new(kind::OVERSLEPT, cpu_nanos.div_ceil(1_000_000), 0);
        let events = [(slept, Self::new(kind::SLEPT, 0, 0)), (woke, overslept)];
        events.into_iter().filter(move |_| woke - slept >= 2 * PULSE_NANOS)
    }

    /// `None` for a call that only has to be made again.
    #[inline(always)]
    pub(crate) fn of_mark(mark: Mark, descriptor: Option<i32>) -> Option<Self> {
        use kind::*;

        use crate::error::ErrorKind::*;
        let (kind, value) = match mark {
            Mark::Read(Ok(0)) => (INPUT_ENDED, 0),
            Mark::Read(Ok(len)) => (READ, len),
            Mark::Wrote(Ok(len)) => (WROTE, len),
            Mark::Wrote(Err(errno)) if errno.kind == WouldBlock => (FULL, 0),
            Mark::Read(Err(errno)) | Mark::Wrote(Err(errno)) => match errno.kind {
                WouldBlock | Interrupted | OutOfMemory | Unsupported | InvalidInput => return None,
                _ => (BROKEN, errno.code.into()),
            },
            Mark::Accepted => (ACCEPTED, 0),
            Mark::Connected => (CONNECTED, 0),
            Mark::Paused => (PAUSED, 0),
            Mark::Resumed => (RESUMED, 0),
            Mark::Closed { is_clean } => (if is_clean { CLOSED } else { RESET }, 0),
            Mark::Waiting => return Some(Self::new(WAIT, 1, 0)),
            Mark::Woken { events } => return Some(Self::new(WOKE, events as u64, 0)),
            Mark::Serving => (STARTED_COMPLETION, 0),
            Mark::Working => (STARTED_JOB, 0),
            Mark::Served => (FINISHED, 0),
        };
        Some(Self::on(kind, descriptor, value))
    }
}

/// Copies as much of `text` as fits, up to a character's boundary.
pub(super) fn put_text(place: &mut [u8], text: &str) {
    let text = &text.as_bytes()[..text.floor_char_boundary(place.len())];
    place[..text.len()].copy_from_slice(text);
}

/// Where a thread's events end: its number, that of its last block, and the events in that block.
pub(crate) type End = [u32; 3];

/// The first block of a recording.
#[derive(Clone, Copy, Default)]
pub(crate) struct Header<'a> {
    pub(crate) is_simulated: bool,
    /// The first of `ends` is the watchdog's.
    pub(crate) has_watchdog: bool,
    /// Nothing more will be written.
    pub(crate) is_closed: bool,
    /// How many blocks follow, or zero if that is not known.
    pub(crate) blocks: u32,
    /// How many older ones have been overwritten.
    pub(crate) overwritten: u32,
    /// The time of the newest event in those.
    pub(crate) overwritten_until: u64,
    /// The time up to which `ends` has every event, and the Unix time then. Zero is unknown.
    pub(crate) complete_until: (u64, u64),
    /// A reader compares these with the blocks, to tell a thread that hangs from one that is cut off.
    pub(crate) ends: &'a [End],
}

impl Header<'_> {
    pub(crate) fn to_bytes(self, note: &str) -> [u8; BLOCK_SIZE] {
        let (mut bytes, mut len) = ([0; BLOCK_SIZE], 0);
        let mut put = |part: &[u8]| {
            bytes[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        };
        let flags = u32::from(self.is_simulated)
            | u32::from(self.has_watchdog) << 1
            | u32::from(self.is_closed) << 2;
        let (ends, (clock, unix)) =
            (&self.ends[..self.ends.len().min(MAX_ENDS)], self.complete_until);
        put(MAGIC);
        put([VERSION, flags, self.blocks, self.overwritten].map(u32::to_le_bytes).as_flattened());
        put([clock, unix, self.overwritten_until].map(u64::to_le_bytes).as_flattened());
        put(&(self.ends.len() as u32).to_le_bytes());
        ends.as_flattened().iter().for_each(|word| put(&word.to_le_bytes()));
        put_text(&mut bytes[len..], note);
        bytes
    }
}

/// Some of one thread's events.
pub(crate) struct Block {
    pub(crate) bytes: [u8; BLOCK_SIZE],
    lane: u32,
    number: u32,
    pub(super) count: usize,
    /// Of both halves of each event.
    sum: u32,
    /// The high half of the clock, as of its last event.
    pub(super) epoch: u32,
}

impl Block {
    pub(crate) fn first(lane: u32, name: &str) -> Self {
        let mut bytes = [0; BLOCK_SIZE];
        bytes[..4].copy_from_slice(&lane.to_le_bytes());
        put_text(&mut bytes[16..EVENTS_AT], name);
        Self { bytes, lane, number: 0, count: 0, sum: 0, epoch: 0 }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// How many more events fit.
    pub(crate) fn room(&self) -> usize {
        (BLOCK_SIZE - EVENTS_AT) / 8 - self.count
    }

    pub(crate) fn end(&self) -> End {
        [self.lane, self.number, self.count as u32]
    }

    /// Adds events, for which it must have room.
    #[inline]
    pub(crate) fn extend(&mut self, events: impl ExactSizeIterator<Item = Event>) {
        debug_assert!(events.len() <= self.room());
        let (places, _) = self.bytes[EVENTS_AT + self.count * 8..].as_chunks_mut();
        let (mut sum, mut epoch) = (self.sum, self.epoch);
        self.count += events.len();
        for (place, event) in places.iter_mut().zip(events) {
            *place = (u64::from(event.1) << 32 | u64::from(event.0)).to_le_bytes();
            sum = sum.wrapping_add(event.0).wrapping_add(event.1);
            if event.kind() == kind::EPOCH {
                epoch = event.1;
            }
        }
        (self.sum, self.epoch) = (sum, epoch);
        // The check shows a block that was read while it was written, or half of which reached the disk.
        let all = sum.wrapping_add(self.lane).wrapping_add(self.number);
        let word = self.count as u32 | (all ^ all >> 16) << 16;
        self.bytes[12..16].copy_from_slice(&word.to_le_bytes());
    }

    /// Makes it the thread's next block. What lies beyond a block's events means nothing.
    pub(crate) fn advance(&mut self) {
        (self.number, self.count, self.sum) = (self.number.wrapping_add(1), 0, 0);
        self.bytes[4..16]
            .copy_from_slice([self.number, self.epoch, 0].map(u32::to_le_bytes).as_flattened());
    }
}
