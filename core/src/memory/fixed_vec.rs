//! A vector whose capacity is fixed when it is cut from a [`Memory`].
//!
//! Invariant: the first `len` values are initialised, and the rest of the region is untouched.
#![expect(unsafe_code, reason = "views a partly initialised region as a slice")]

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::block::{Blank, Lease, Memory};

pub(crate) struct FixedVec<T> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
    owns: PhantomData<T>,
    _lease: Lease,
}

// SAFETY: the vector owns its values and its region, as `Vec` does.
unsafe impl<T: Send> Send for FixedVec<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for FixedVec<T> {}

impl<T> FixedVec<T> {
    pub(crate) fn new(memory: &mut Memory, capacity: usize) -> Self {
        let (start, lease) = memory.take(capacity);
        Self { start, len: 0, capacity, owns: PhantomData, _lease: lease }
    }

    /// A vector that is full of zero values from the start, without a write.
    pub(crate) fn blank(memory: &mut Memory, len: usize) -> Self
    where
        T: Blank,
    {
        let mut vector = Self::new(memory, len);
        memory.clean(vector.start, len);
        #[cfg(all(test, loom))]
        vector.grow_to(len, T::blank);
        // Sound because a fresh region is zeroed, and `Blank` promises that zeroes are values.
        vector.len = len;
        vector
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Where the value at `index` lies. Unlike a reference, this stays good while the vector is used.
    pub(crate) fn address(&self, index: usize) -> NonNull<T> {
        assert!(index < self.len);
        // SAFETY: the place is within the region.
        unsafe { self.start.add(index) }
    }

    /// Appends values until there are at least `len`, which must be within the capacity.
    pub(crate) fn grow_to(&mut self, len: usize, mut fill: impl FnMut() -> T) {
        while self.len < len {
            assert!(self.len < self.capacity);
            // SAFETY: the place is within the region, and holds no value yet.
            unsafe { self.start.add(self.len).write(fill()) };
            self.len += 1;
        }
    }

    /// Drops every value, and lends `release` the bytes that they took.
    pub(crate) fn clear(&mut self, release: impl FnOnce(&mut [u8])) {
        let (values, size): (*mut [T], _) = (&mut **self, size_of_val(&**self));
        self.len = 0;
        // SAFETY: the values are initialised, and no longer counted. Their bytes are this vector's alone,
        // and are zeroed before they are lent, since padding is not initialised.
        release(unsafe {
            values.drop_in_place();
            values.cast::<u8>().write_bytes(0, size);
            core::slice::from_raw_parts_mut(values.cast(), size)
        });
    }

    /// The value at `index`, with defaults appended up to it on first use.
    pub(crate) fn reach(&mut self, index: u32) -> &mut T
    where
        T: Default,
    {
        if index as usize >= self.len {
            core::hint::cold_path();
            self.grow_to(index as usize + 1, T::default);
        }
        &mut self[index as usize]
    }
}

impl<T> Deref for FixedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the module's invariant.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for FixedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the module's invariant, and the region is this vector's alone.
        unsafe { core::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for FixedVec<T> {
    fn drop(&mut self) {
        // SAFETY: the values are initialised and not used again. The lease is dropped after them.
        unsafe { core::ptr::drop_in_place::<[T]>(&mut **self) };
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
