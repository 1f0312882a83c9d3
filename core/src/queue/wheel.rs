//! A hierarchical timer wheel with O(1) arm and cancel, exact to the nanosecond.
//!
//! A time is read as eleven digits in base 64. A timer sits on the level of the highest digit in
//! which its deadline differs from the wheel's `time`, in the bucket for that digit. So the first
//! occupied bucket of the lowest occupied level holds the nearest deadline.
//!
//! Each bucket remembers the earliest deadline put into it, and the wheel jumps straight there.
//! That spares the loop a wake at every bucket boundary. A cancel does not raise the mark, so it
//! can cost one early look, and never an early timer.

use super::list::{Linked, Links, List};
use crate::memory::{FixedVec, Memory, size_of_array, total};
use crate::time::Instant;

const DIGIT_BITS: u32 = 6;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
/// The highest digit of a time has only four bits.
const BUCKETS: usize = ((LEVELS - 1) << DIGIT_BITS) + (1 << (u64::BITS % DIGIT_BITS));

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Position {
    #[default]
    Nowhere,
    Bucket(u16),
    Due,
}

#[derive(Default)]
#[repr(C, packed(4))]
struct Entry {
    links: Links,
    deadline: u64,
    place: Position,
}

impl Linked for Entry {
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

#[derive(Default)]
struct Bucket {
    timers: List,
    /// No timer in the bucket is earlier than this.
    earliest: u64,
}

#[inline]
fn bucket_for(deadline: u64, time: u64) -> usize {
    let level = ((deadline ^ time) | 1).ilog2() / DIGIT_BITS;
    let digit = (deadline >> (level * DIGIT_BITS)) % 64;
    (level as usize) << DIGIT_BITS | digit as usize
}

/// Timers are named by their owner's slot indices.
pub(crate) struct Wheel {
    entries: FixedVec<Entry>,
    buckets: FixedVec<Bucket>,
    /// For each level, a bit for each bucket that is not empty.
    occupied: [u64; LEVELS],
    /// A bit for each level that is not empty.
    levels: u16,
    /// No bucket is earlier than this.
    time: u64,
    due: List,
}

impl Wheel {
    pub(crate) const fn memory_size(capacity: u32) -> usize {
        total![size_of_array::<Entry>(capacity as usize), size_of_array::<Bucket>(BUCKETS)]
    }

    pub(crate) fn new(memory: &mut Memory, capacity: u32) -> Self {
        Self {
            entries: FixedVec::new(memory, capacity as usize),
            buckets: FixedVec::new(memory, BUCKETS),
            occupied: [0; LEVELS],
            levels: 0,
            time: 0,
            due: List::default(),
        }
    }

    /// Sets or moves a timer. Even one in the past is not due before the next `advance`.
    pub(crate) fn arm(&mut self, index: u32, deadline: Instant) {
        let entry = self.entries.reach(index);
        entry.deadline = deadline.as_nanos();
        if entry.place != Position::Nowhere {
            self.cancel(index);
        }
        self.place(index);
    }

    /// Takes a timer out, whether it is waiting or due. Does nothing if it is neither.
    pub(crate) fn cancel(&mut self, index: u32) {
        let Some(entry) = self.entries.get_mut(index as usize) else { return };
        match core::mem::take(&mut entry.place) {
            Position::Nowhere => {}
            Position::Due => self.due.remove(&mut self.entries, index),
            Position::Bucket(number) => {
                let timers = &mut self.buckets[usize::from(number)].timers;
                timers.remove(&mut self.entries, index);
                if timers.is_empty() {
                    self.mark_empty(usize::from(number));
                }
            }
        }
    }

    /// The deadline of a timer that is waiting or due.
    pub(crate) fn deadline(&self, index: u32) -> Option<Instant> {
        let entry =
            self.entries.get(index as usize).filter(|entry| entry.place != Position::Nowhere)?;
        Some(Instant::from_nanos(entry.deadline))
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.levels == 0 && !self.has_due()
    }

    /// When the wheel next needs attention. No timer is earlier, unless it is already late.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        if self.has_due() {
            return Some(Instant::ZERO);
        }
        self.first_bucket().map(|number| Instant::from_nanos(self.buckets[number].earliest))
    }

    /// Makes every timer up to `now` due, in the order of their deadlines and then of arming.
    pub(crate) fn advance(&mut self, now: Instant) {
        while let Some(number) = self.first_bucket() {
            let bucket = &mut self.buckets[number];
            if bucket.earliest > now.as_nanos() {
                return;
            }
            self.time = bucket.earliest;
            let mut timers = core::mem::take(&mut bucket.timers);
            self.mark_empty(number);
            while let Some(index) = timers.pop_front(&mut self.entries) {
                let entry = &mut self.entries[index as usize];
                if entry.deadline <= self.time {
                    entry.place = Position::Due;
                    self.due.push_back(&mut self.entries, index);
                } else {
                    self.place(index);
                }
            }
        }
    }

    #[inline]
    pub(crate) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// The next due timer, and the deadline that it was armed for.
    pub(crate) fn pop_due(&mut self) -> Option<(u32, Instant)> {
        let index = self.due.pop_front(&mut self.entries)?;
        let entry = &mut self.entries[index as usize];
        entry.place = Position::Nowhere;
        Some((index, Instant::from_nanos(entry.deadline)))
    }

    #[inline]
    fn place(&mut self, index: u32) {
        let entry = &mut self.entries[index as usize];
        let deadline = entry.deadline.max(self.time);
        let number = bucket_for(deadline, self.time);
        entry.place = Position::Bucket(number as u16);
        let bucket = self.buckets.reach(number as u32);
        if bucket.timers.is_empty() {
            bucket.earliest = deadline;
            self.occupied[number / 64] |= 1 << (number % 64);
            self.levels |= 1 << (number / 64);
        }
        bucket.earliest = bucket.earliest.min(deadline);
        bucket.timers.push_back(&mut self.entries, index);
    }

    fn mark_empty(&mut self, number: usize) {
        self.occupied[number / 64] &= !(1 << (number % 64));
        if self.occupied[number / 64] == 0 {
            self.levels &= !(1 << (number / 64));
        }
    }

    #[inline]
    fn first_bucket(&self) -> Option<usize> {
        let level = core::num::NonZero::new(self.levels)?.trailing_zeros() as usize;
        Some(level * 64 + self.occupied.get(level)?.trailing_zeros() as usize)
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
