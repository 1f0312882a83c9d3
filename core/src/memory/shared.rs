//! A reference-counted value inside a [`Memory`]: `Arc` without a heap.
//!
//! Invariant: `count` is the number of `Shared`s, and the last one drops the value.
#![expect(unsafe_code, reason = "counts references by hand")]

use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering};

use super::block::{Lease, Memory, size_of_array};

/// Only forgotten clones can take the count past this. It then stays there, and the value leaks.
const MOST_CLONES: usize = usize::MAX / 2;

struct Inner<T> {
    count: AtomicUsize,
    value: T,
    lease: Lease,
}

pub(crate) struct Shared<T>(NonNull<Inner<T>>, PhantomData<Inner<T>>);

// SAFETY: any clone may read or drop the value, so the bounds are those of `Arc`.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub(crate) const MEMORY_SIZE: usize = size_of_array::<Inner<T>>(1);

    pub(crate) fn new(memory: &mut Memory, value: T) -> Self {
        let (place, lease) = memory.take(1);
        // SAFETY: the place was just cut for one `Inner<T>`.
        unsafe { place.write(Inner { count: AtomicUsize::new(1), value, lease }) };
        Self(place, PhantomData)
    }

    /// The address that [`Self::from_raw`] takes. It counts as no reference.
    pub(crate) fn as_raw(&self) -> *mut () {
        self.0.as_ptr().cast()
    }

    /// # Safety
    /// `raw` is from [`Self::as_raw`] of a value that is still alive. The result may be dropped
    /// only in place of a reference that was forgotten.
    pub(crate) unsafe fn from_raw(raw: *mut ()) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { NonNull::new_unchecked(raw.cast()) }, PhantomData)
    }

    fn count(&self) -> &AtomicUsize {
        // SAFETY: this reference keeps the inner value alive.
        unsafe { &(*self.0.as_ptr()).count }
    }
}

impl<T> Unpin for Shared<T> {}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this reference keeps the inner value alive.
        unsafe { &(*self.0.as_ptr()).value }
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        // 64 bits cannot run out.
        if self.count().fetch_add(1, Ordering::Relaxed) > MOST_CLONES && usize::BITS < 64 {
            self.count().store(MOST_CLONES + MOST_CLONES / 2, Ordering::Relaxed);
        }
        Self(self.0, PhantomData)
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        /// Apart, so that dropping any other reference is small enough to be inlined.
        #[cold]
        #[inline(never)]
        unsafe fn drop_last<T>(inner: *mut Inner<T>) {
            // SAFETY: the caller had the last reference. The lease is moved out of the block that it
            // may free, and is dropped after the value.
            unsafe {
                let _lease = (&raw const (*inner).lease).read();
                (&raw mut (*inner).value).drop_in_place();
            }
        }

        if self.count().fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last reference.
            unsafe { drop_last(self.0.as_ptr()) };
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
