//! Buffers of one size, which the output pool and partial input are both made of.
//!
//! The one that was freed last is taken first, so those that are not needed stay untouched.

use crate::memory::{FixedVec, Memory, size_of_array, total};
use crate::queue::NIL;

/// How many buffers there are, and the size of each.
pub(super) type Extent = (u32, usize);

/// In `links`, while [`Buffers::release`] runs.
const FREE: u32 = NIL - 1;

pub(super) struct Buffers {
    pub(super) bytes: FixedVec<u8>,
    /// For each buffer that has been used: the next on the free stack, or else a number of its owner's.
    pub(super) links: FixedVec<u32>,
    free: u32,
    pub(super) size: usize,
    /// How many of the free ones have been used since their pages were last given back.
    resident: usize,
}

impl Buffers {
    pub(super) const fn memory_size((count, size): Extent) -> usize {
        total![(count as usize).saturating_mul(size), size_of_array::<u32>(count as usize)]
    }

    pub(super) fn new(memory: &mut Memory, (count, size): Extent) -> Self {
        let bytes = FixedVec::blank(memory, (count as usize).saturating_mul(size));
        Self { bytes, links: FixedVec::new(memory, count as usize), free: NIL, size, resident: 0 }
    }

    pub(super) fn has_free(&self) -> bool {
        self.free != NIL || self.links.len() < self.links.capacity()
    }

    #[inline]
    pub(super) fn get(&mut self, buffer: u32) -> &mut [u8] {
        &mut self.bytes[buffer as usize * self.size..][..self.size]
    }

    /// One must be free.
    #[inline]
    pub(super) fn take(&mut self) -> u32 {
        let Some(next) = self.links.get(self.free as usize) else {
            let fresh = self.links.len() as u32;
            self.links.reach(fresh);
            return fresh;
        };
        self.resident = self.resident.saturating_sub(1);
        core::mem::replace(&mut self.free, *next)
    }

    /// Takes a free buffer, and puts `bytes` at its front.
    pub(super) fn fill(&mut self, bytes: &[u8]) -> u32 {
        let buffer = self.take();
        self.get(buffer)[..bytes.len()].copy_from_slice(bytes);
        buffer
    }

    #[inline]
    pub(super) fn give(&mut self, buffer: u32) {
        self.links[buffer as usize] = core::mem::replace(&mut self.free, buffer);
        self.resident += 1;
    }

    /// The most that [`Self::release`] could give back.
    #[inline]
    pub(super) fn spare_bytes(&self) -> usize {
        self.resident * self.size
    }

    /// Calls `release` with each run of free buffers, and puts the free stack in order.
    pub(super) fn release(&mut self, mut release: impl FnMut(&mut [u8])) {
        while let Some(link) = self.links.get_mut(self.free as usize) {
            self.free = core::mem::replace(link, FREE);
        }
        let (mut end, size) = (self.links.len(), self.size);
        while end > 0 {
            let start =
                self.links[..end].iter().rposition(|link| *link != FREE).map_or(0, |used| used + 1);
            (start..end).rev().for_each(|buffer| self.give(buffer as u32));
            release(&mut self.bytes[start * size..end * size]);
            end = start.saturating_sub(1);
        }
        self.resident = 0;
    }
}
