//! A generational slot table.
//!
//! Invariant: a slot's generation changes whenever it is vacated, so a [`Key`] reaches the value
//! that it was made for, or nothing. A vacant slot's links hold it on the free list; an occupied
//! slot's links are its owner's to use.

use core::ops::{Index, IndexMut};

use super::list::{Linked, Links, List};
use crate::memory::{FixedVec, Memory, size_of_array};

/// Names one occupancy of one slot. Its bits serve as the poller's token.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Key {
    pub(crate) index: u32,
    pub(crate) generation: u32,
}

impl Key {
    /// It reaches nothing, in any table.
    pub(crate) const NONE: Self = Self { index: super::NIL, generation: 0 };

    #[inline]
    pub(crate) const fn to_bits(self) -> u64 {
        (self.generation as u64) << 32 | self.index as u64
    }

    #[inline]
    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self { index: bits as u32, generation: (bits >> 32) as u32 }
    }
}

pub(crate) struct Slot<T> {
    generation: u32,
    links: Links,
    value: Option<T>,
}

impl<T> Slot<T> {
    /// Its value, if that is the one which `key` was made for.
    #[inline(always)]
    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        match self {
            Slot { generation, value: Some(value), .. } if *generation == key.generation => {
                Some(value)
            }
            _ => None,
        }
    }
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { generation: 0, links: Links::default(), value: None }
    }
}

impl<T> Linked for Slot<T> {
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

pub(crate) struct SlotTable<T> {
    slots: FixedVec<Slot<T>>,
    free: List,
    len: u32,
}

impl<T> SlotTable<T> {
    pub(crate) const fn memory_size(capacity: u32) -> usize {
        size_of_array::<Slot<T>>(capacity as usize)
    }

    pub(crate) fn new(memory: &mut Memory, capacity: u32) -> Self {
        Self { slots: FixedVec::new(memory, capacity as usize), free: List::default(), len: 0 }
    }

    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.slots.capacity() as u32
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len as usize == self.slots.capacity()
    }

    /// The bytes that [`Self::release`] would give back.
    pub(crate) fn spare_bytes(&self) -> usize {
        if self.len == 0 { size_of_val(&*self.slots) } else { 0 }
    }

    /// Lends `release` the memory of a table that is empty. Old keys may then reach new values.
    pub(crate) fn release(&mut self, release: impl FnOnce(&mut [u8])) {
        if self.len == 0 {
            self.free = List::default();
            self.slots.clear(release);
        }
    }

    /// Stores a value, or hands it back if the table is full.
    pub(crate) fn insert(&mut self, value: T) -> Result<Key, T> {
        if self.is_full() {
            return Err(value);
        }
        // The slot freed last is the warmest, and reusing it leaves fresh pages untouched.
        let index = self.free.pop_back(&mut self.slots).unwrap_or(self.len);
        let slot = self.slots.reach(index);
        slot.value = Some(value);
        self.len += 1;
        Ok(Key { index, generation: slot.generation })
    }

    /// Vacates a slot, which must be on no list.
    pub(crate) fn remove(&mut self, key: Key) -> Option<T> {
        self.get_mut(key)?;
        let slot = &mut self.slots[key.index as usize];
        slot.generation = slot.generation.wrapping_add(1);
        let value = slot.value.take();
        self.free.push_back(&mut self.slots, key.index);
        self.len -= 1;
        value
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.slots.get_mut(key.index as usize)?.get_mut(key)
    }

    /// Where the slot of `key` lies, until the table is released or dropped.
    #[cfg(feature = "task")]
    pub(crate) fn address(&self, key: Key) -> core::ptr::NonNull<Slot<T>> {
        self.slots.address(key.index as usize)
    }

    /// Whatever occupies a slot now.
    #[inline]
    pub(crate) fn at(&mut self, index: u32) -> Option<&mut T> {
        self.slots.get_mut(index as usize)?.value.as_mut()
    }

    /// The key of an occupied slot.
    pub(crate) fn key(&self, index: u32) -> Key {
        Key { index, generation: self.slots[index as usize].generation }
    }

    /// The first occupied slot at or after `index`, for a walk that may change the table.
    pub(crate) fn next_occupied(&self, index: u32) -> Option<u32> {
        (index..self.slots.len() as u32).find(|index| self.slots[*index as usize].value.is_some())
    }

    /// The occupied slots, in order.
    pub(crate) fn indices(&self) -> impl Iterator<Item = u32> {
        core::iter::successors(self.next_occupied(0), |index| self.next_occupied(index + 1))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.value.as_ref())
    }

    /// The indices on a list through this table, from front to back.
    pub(crate) fn walk(&self, list: List) -> impl Iterator<Item = u32> {
        core::iter::successors(list.front(), move |index| self.after(list, *index))
    }

    /// The member of `list` that follows `index`.
    pub(crate) fn after(&self, list: List, index: u32) -> Option<u32> {
        list.after(&self.slots, index, |slot| &slot.links)
    }

    /// The slots as nodes for a [`List`].
    pub(crate) fn nodes(&mut self) -> &mut [Slot<T>] {
        &mut self.slots
    }
}

/// For the index of a slot that is known to be occupied.
impl<T> Index<u32> for SlotTable<T> {
    type Output = T;

    fn index(&self, index: u32) -> &T {
        self.slots[index as usize].value.as_ref().unwrap()
    }
}

impl<T> IndexMut<u32> for SlotTable<T> {
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.slots[index as usize].value.as_mut().unwrap()
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
