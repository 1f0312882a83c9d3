//! The ring between one thread's recorder and its drain.
//!
//! Invariant: once an event has been dropped, so is every later one until the drain has emptied the
//! ring and taken the count. So the count stands in the recording where the events are missing.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::format::{BLOCK_SIZE, Block, Event, Header, kind};
use crate::memory::{FixedVec, Memory, Shared, size_of_array, total};
use crate::opaque::opaque_debug;

/// No clock gets this far.
const NO_EPOCH: u32 = u32::MAX;

pub(super) struct Ring {
    /// Their number is a power of two.
    slots: FixedVec<[AtomicU32; 2]>,
    /// How many events have been pushed, and how many taken. Both wrap around.
    pushed: AtomicU32,
    taken: AtomicU32,
    dropped: AtomicU32,
    /// The writer can push up to here without a look at the drain's side. Only the writer uses it.
    limit: AtomicU32,
    /// The high half of the clock at the last timed event. Only the writer uses it.
    epoch: AtomicU32,
    pub(super) lane: u32,
}

impl Ring {
    pub(super) const fn memory_size(slots: u32) -> usize {
        total![Shared::<Self>::MEMORY_SIZE, size_of_array::<[AtomicU32; 2]>(slots as usize)]
    }

    pub(super) fn new(memory: &mut Memory, count: u32, lane: u32) -> Shared<Self> {
        let mut slots = FixedVec::new(memory, count as usize);
        slots.grow_to(count as usize, Default::default);
        let ([pushed, taken, dropped, limit], epoch) = (Default::default(), NO_EPOCH.into());
        Shared::new(memory, Self { slots, pushed, taken, dropped, limit, epoch, lane })
    }

    /// Whether the drain would find neither an event nor a count of dropped ones.
    pub(super) fn is_empty(&self) -> bool {
        self.taken.load(Relaxed) == self.pushed.load(Acquire) && self.dropped.load(Acquire) == 0
    }

    /// Adds an event, with the time from `clock` if it is a timed one. One thread may call this.
    #[inline(always)]
    pub(super) fn record(&self, mut event: Event, clock: impl FnOnce() -> u64) {
        if event.is_timed() {
            let epoch;
            (event, epoch) = event.at(clock());
            if epoch.1 != self.epoch.load(Relaxed) && !self.begin_epoch(epoch) {
                return;
            }
        }
        self.push(event);
    }

    /// Returns false if the epoch was dropped. It is then counted in place of the event that needs it.
    #[cold]
    fn begin_epoch(&self, epoch: Event) -> bool {
        self.push(epoch).then(|| self.epoch.store(epoch.1, Relaxed)).is_some()
    }

    /// Adds an event as it is. Returns false if it was dropped.
    #[inline(always)]
    pub(super) fn push(&self, event: Event) -> bool {
        let position = self.pushed.load(Relaxed);
        if position == self.limit.load(Relaxed) && !self.find_room(position) {
            return false;
        }
        let slot = &self.slots[position as usize & (self.slots.len() - 1)];
        slot[0].store(event.0, Relaxed);
        slot[1].store(event.1, Relaxed);
        self.pushed.store(position.wrapping_add(1), Release);
        true
    }

    /// Moves the limit on, or else counts an event as dropped.
    #[cold]
    fn find_room(&self, position: u32) -> bool {
        let limit = self.taken.load(Acquire).wrapping_add(self.slots.len() as u32);
        match self.dropped.load(Relaxed) {
            0 if limit != position => {
                self.limit.store(limit, Relaxed);
                return true;
            }
            u32::MAX => {}
            _ => _ = self.dropped.fetch_add(1, Release),
        }
        false
    }
}

/// The reading end of a [`Recorder`](super::Recorder)'s ring, for any thread.
///
/// A recording is [the header](Self::header), followed by blocks from any number of drains. Old
/// blocks may be left out.
pub struct Drain {
    pub(super) ring: Shared<Ring>,
    pub(super) block: Block,
}

impl Drain {
    /// The bytes that a recording starts with.
    pub fn header() -> [u8; BLOCK_SIZE] {
        Header::default().to_bytes("")
    }

    /// Takes up to 506 events from the ring, as the next block. `None` if there are none.
    pub fn next_block(&mut self) -> Option<&[u8; BLOCK_SIZE]> {
        if self.ring.is_empty() {
            return None;
        } else if !self.block.is_empty() {
            self.block.advance();
        }
        self.fill();
        Some(&self.block.bytes)
    }

    /// Adds events to its block, as far as that has room.
    pub(super) fn fill(&mut self) {
        let (ring, block) = (&*self.ring, &mut self.block);
        let (has_dropped, room) = (ring.dropped.load(Acquire) > 0, block.room());
        let start = ring.taken.load(Relaxed);
        let count = (ring.pushed.load(Acquire).wrapping_sub(start) as usize).min(room);
        let (later, earlier) = ring.slots.split_at(start as usize & (ring.slots.len() - 1));
        let first = count.min(earlier.len());
        for run in [&earlier[..first], &later[..count - first]] {
            block
                .extend(run.iter().map(|slot| Event(slot[0].load(Relaxed), slot[1].load(Relaxed))));
        }
        ring.taken.store(start.wrapping_add(count as u32), Release);
        if has_dropped && block.room() > 0 {
            let dropped = ring.dropped.swap(0, Relaxed);
            block.extend([Event::new(kind::DROPPED, 0, dropped.into())].into_iter());
        }
    }
}

opaque_debug!([] Drain);
