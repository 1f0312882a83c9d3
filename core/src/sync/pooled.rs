//! Reference-counted values from a bounded pool, which any thread may take or drop.
//!
//! Invariant: a cell holds a value exactly while its index is taken from the pool, and its count is
//! then the number of references to it.
#![expect(unsafe_code, reason = "counts references to shared cells by hand")]

use core::mem::MaybeUninit;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::index_pool::IndexPool;
use crate::memory::atomics::{AtomicU32, UnsafeCell};
use crate::memory::{FixedVec, Memory, Shared, size_of_array, total};

/// A value, with all that a reference to it needs.
struct Counted<T> {
    count: AtomicU32,
    index: u32,
    /// This keeps its own cell alive.
    cells: Shared<Cells<T>>,
    value: T,
}

type Cell<T> = UnsafeCell<MaybeUninit<Counted<T>>>;

struct Cells<T> {
    indices: IndexPool,
    values: FixedVec<Cell<T>>,
}

// SAFETY: values are shared between threads and dropped on any, so the bounds are those of `Arc`.
unsafe impl<T: Send + Sync> Sync for Cells<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Send for Cells<T> {}

pub(crate) struct Pool<T>(Shared<Cells<T>>);

impl<T> Pool<T> {
    pub(crate) const fn memory_size(capacity: u32) -> usize {
        total![
            Shared::<Cells<T>>::MEMORY_SIZE,
            IndexPool::memory_size(capacity),
            size_of_array::<Cell<T>>(capacity as usize),
        ]
    }

    pub(crate) fn new(memory: &mut Memory, capacity: u32) -> Self {
        let cells = Cells {
            indices: IndexPool::new(memory, capacity),
            values: FixedVec::blank(memory, capacity as usize),
        };
        Self(Shared::new(memory, cells))
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.0.indices.capacity()
    }

    /// A reference to `value`, or `None` if the pool is used up.
    pub(crate) fn insert(&self, value: T) -> Option<Pooled<T>> {
        let index = self.0.indices.take()?.index;
        let counted = Counted { count: AtomicU32::new(1), index, cells: self.0.clone(), value };
        let cell = &self.0.values[index as usize];
        // SAFETY: the index was just taken, so nobody else touches its cell.
        cell.with_mut(|cell| unsafe { cell.cast::<Counted<T>>().write(counted) });
        Some(Pooled(cell.into()))
    }

    /// As [`Self::insert`], with two references.
    pub(crate) fn share(&self, value: T) -> Option<[Pooled<T>; 2]> {
        self.insert(value).map(|first| [first.clone(), first])
    }
}

pub(crate) struct Pooled<T>(NonNull<Cell<T>>);

// SAFETY: as for `Cells`.
unsafe impl<T: Send + Sync> Send for Pooled<T> {}
// SAFETY: as for `Cells`.
unsafe impl<T: Send + Sync> Sync for Pooled<T> {}

static_assertions::assert_not_impl_any!(Pooled<core::cell::Cell<u8>>: Send, Sync);
static_assertions::assert_not_impl_any!(Pool<core::cell::Cell<u8>>: Send, Sync);

impl<T> Pooled<T> {
    fn counted(&self) -> *const Counted<T> {
        // SAFETY: this reference keeps the cell alive.
        unsafe { self.0.as_ref() }.with(|cell| cell.cast())
    }

    fn count(&self) -> &AtomicU32 {
        // SAFETY: this reference keeps the cell filled.
        unsafe { &(*self.counted()).count }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.count().load(Relaxed) > 1
    }
}

impl<T> Deref for Pooled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this reference keeps the value alive, and nobody has it exclusively.
        unsafe { &(*self.counted()).value }
    }
}

impl<T> Clone for Pooled<T> {
    fn clone(&self) -> Self {
        // Forgotten clones must not be able to wrap the count.
        if self.count().fetch_add(1, Relaxed) >= u32::MAX / 2 {
            self.count().fetch_sub(1, Relaxed);
            panic!("too many clones have been forgotten");
        }
        Self(self.0)
    }
}

impl<T> Drop for Pooled<T> {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn drop_last<T>(cell: NonNull<Cell<T>>) {
            // SAFETY: the caller had the last reference, and the index is still held.
            let Counted { index, cells, value, .. } =
                unsafe { cell.as_ref().with_mut(|cell| cell.cast::<Counted<T>>().read()) };
            cells.indices.give(index);
            drop(value);
        }

        if self.count().fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last reference.
            unsafe { drop_last(self.0) };
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_cell_is_free_again_when_both_references_are_gone() {
        let pool = Pool::new(&mut Memory::allocate(Pool::<Arc<u8>>::memory_size(1)).unwrap(), 1);
        let value = Arc::new(7);
        let [first, second] = pool.share(value.clone()).unwrap();
        assert!(second.is_shared());
        drop((first.clone(), first));
        assert!(!second.is_shared());
        assert_eq!(pool.capacity(), 1);
        assert!(pool.share(value.clone()).is_none());
        assert_eq!(std::thread::spawn(move || **second).join().unwrap(), 7);
        assert_eq!(Arc::strong_count(&value), 1);
        assert!(pool.share(value).is_some());
    }
}
