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
mod tests {
    use std::vec::Vec;

    use proptest::prelude::*;

    use super::*;

    fn wheel(capacity: u32) -> Wheel {
        Wheel::new(&mut Memory::allocate(Wheel::memory_size(capacity)).unwrap(), capacity)
    }

    impl Wheel {
        fn check(&mut self) {
            for number in 0..self.buckets.len() {
                let members = self.buckets[number].timers.check(&mut self.entries);
                assert_eq!(
                    self.occupied[number / 64] >> (number % 64) & 1 == 0,
                    members.is_empty()
                );
                for index in members {
                    let entry = &self.entries[index as usize];
                    let deadline = entry.deadline.max(self.time);
                    assert_eq!(entry.place, Position::Bucket(number as u16));
                    assert_eq!(bucket_for(deadline, self.time), number);
                    assert!((self.time..=deadline).contains(&self.buckets[number].earliest));
                }
            }
            for (level, buckets) in self.occupied.iter().enumerate() {
                assert_eq!(self.levels >> level & 1 == 0, *buckets == 0);
            }
        }
    }

    /// Spans of every magnitude, with many ties among the small ones.
    fn span() -> impl Strategy<Value = u64> {
        prop_oneof![0..4u64, (any::<u64>(), 20..64u32).prop_map(|(bits, shift)| bits >> shift)]
    }

    proptest! {
        #![proptest_config(crate::queue::property_config())]

        #[test]
        fn the_wheel_fires_as_a_sorted_list_does(
            start in any::<u64>(),
            script in prop::collection::vec((0..10u8, 0..16u32, span()), 0..if cfg!(miri) { 10 } else { 100 }),
        ) {
            let (mut wheel, mut now) = (wheel(16), start);
            let (mut waiting, mut due) = (Vec::<(u32, u64)>::new(), Vec::new());
            for (operation, index, span) in script {
                if operation < 6 {
                    waiting.retain(|timer| timer.0 != index);
                    due.retain(|timer: &(u32, u64)| timer.0 != index);
                }
                match operation {
                    0..5 => {
                        let deadline = if operation == 0 && span % 8 == 0 { u64::MAX } else { now.saturating_add(span) };
                        wheel.arm(index, Instant::from_nanos(deadline));
                        waiting.push((index, deadline));
                    }
                    5 => wheel.cancel(index),
                    6 | 7 => {
                        now = now.saturating_add(span);
                        wheel.advance(Instant::from_nanos(now));
                        waiting.sort_by_key(|timer| timer.1);
                        due.extend(waiting.extract_if(.., |timer| timer.1 <= now));
                        let next = wheel.next_deadline().map(Instant::as_nanos);
                        assert!(!due.is_empty() || next.is_none_or(|next| next > now), "it would spin");
                    }
                    _ => {
                        let popped = wheel.pop_due().map(|(index, at)| (index, at.as_nanos()));
                        assert_eq!(popped, (!due.is_empty()).then(|| due.remove(0)));
                    }
                }
                wheel.check();
                let armed = waiting.iter().chain(&due).find(|timer| timer.0 == index);
                assert_eq!(wheel.deadline(index).map(Instant::as_nanos), armed.map(|timer| timer.1));
                let nearest = waiting.iter().chain(&due).map(|timer| timer.1).min();
                let next = wheel.next_deadline().map(Instant::as_nanos);
                assert!(next <= nearest && next.is_some() == nearest.is_some());
            }
        }
    }

    /// A wheel that put every timer in one bucket would still be right, but would sort at each wake.
    #[test]
    fn a_bucket_is_the_highest_digit_that_differs_from_the_time() {
        let time = 5 << 12 | 7 << 6 | 9;
        let buckets =
            [0, 1, 64, 3 << 12, u64::MAX - time].map(|span| bucket_for(time + span, time));
        assert_eq!(buckets, [9, 10, 64 + 8, 2 * 64 + 8, 10 * 64 + 15]);
    }

    #[test]
    fn the_next_deadline_is_exact_and_not_a_bucket_boundary() {
        let mut wheel = wheel(1);
        wheel.arm(0, Instant::from_nanos(123_456_789));
        assert_eq!(wheel.next_deadline(), Some(Instant::from_nanos(123_456_789)));
    }

    #[test]
    fn a_timer_armed_in_the_past_waits_for_the_next_advance() {
        let mut wheel = wheel(1);
        wheel.arm(0, Instant::from_nanos(500));
        wheel.advance(Instant::from_nanos(900));
        assert!(wheel.pop_due().is_some());
        wheel.arm(0, Instant::from_nanos(100));
        assert_eq!(wheel.pop_due(), None);
        wheel.advance(Instant::from_nanos(900));
        assert_eq!(wheel.pop_due(), Some((0, Instant::from_nanos(100))));
    }
}
