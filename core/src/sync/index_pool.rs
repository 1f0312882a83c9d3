//! A lock-free pool of slot indices, for tables that any thread may claim a slot in.
//!
//! Invariant: an index is fresh, on the free stack, or held by exactly one caller. The stack's
//! head carries a count of pops, which defeats ABA and is the generation of the key handed out.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(not(target_has_atomic = "64"))]
use super::wide::AtomicU64;
use crate::memory::atomics::AtomicU32;
#[cfg(target_has_atomic = "64")]
use crate::memory::atomics::AtomicU64;
use crate::memory::{FixedVec, Memory, size_of_array};
use crate::queue::{Key, NIL};

pub(crate) struct IndexPool {
    /// A [`Key`]: the top of the free stack, and the count of pops.
    head: AtomicU64,
    /// Indices from here on have never been used.
    fresh: AtomicU32,
    links: FixedVec<AtomicU32>,
}

impl IndexPool {
    pub(crate) const fn memory_size(capacity: u32) -> usize {
        size_of_array::<AtomicU32>(capacity as usize)
    }

    pub(crate) fn new(memory: &mut Memory, capacity: u32) -> Self {
        Self {
            head: AtomicU64::new(Key { index: NIL, generation: 0 }.to_bits()),
            fresh: AtomicU32::new(0),
            links: FixedVec::blank(memory, capacity as usize),
        }
    }

    #[inline]
    pub(crate) fn capacity(&self) -> u32 {
        self.links.len() as u32
    }

    /// Claims an index, or returns `None` if all are held.
    #[inline]
    pub(crate) fn take(&self) -> Option<Key> {
        loop {
            // Read before the head: if both are spent, the pool was empty when the head was read.
            let fresh = self.fresh.load(Acquire);
            let head = self.head.load(Acquire);
            let Key { index, generation } = Key::from_bits(head);
            if index != NIL {
                let generation = generation.wrapping_add(1);
                let rest = Key { index: self.link(index).load(Relaxed), generation };
                if self.head.compare_exchange(head, rest.to_bits(), Relaxed, Relaxed).is_ok() {
                    return Some(Key { index, generation });
                }
            } else if fresh == self.capacity() {
                return None;
            } else if self.fresh.compare_exchange(fresh, fresh + 1, Relaxed, Relaxed).is_ok() {
                return Some(Key { index: fresh, generation: 0 });
            }
        }
    }

    /// Returns a held index. What its holder wrote is visible to the next holder.
    #[inline]
    pub(crate) fn give(&self, index: u32) {
        let mut head = self.head.load(Relaxed);
        loop {
            let top = Key::from_bits(head);
            self.link(index).store(top.index, Relaxed);
            match self.head.compare_exchange(head, Key { index, ..top }.to_bits(), Release, Relaxed)
            {
                Ok(_) => return,
                Err(newer) => head = newer,
            }
        }
    }

    /// An index's link, which is its holder's to use until it is given back.
    #[inline]
    pub(super) fn link(&self, index: u32) -> &AtomicU32 {
        &self.links[index as usize]
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
