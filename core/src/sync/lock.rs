//! A lock that needs neither std nor an allocation. It is held for a few loads and stores or a
//! syscall that cannot block, and never while a callback runs.
#![expect(unsafe_code, reason = "a lock")]

use core::sync::atomic::Ordering;

use crate::memory::atomics::{AtomicBool, UnsafeCell};

pub(crate) struct Lock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `with` lends the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    /// As `new`, for a static.
    #[cfg(all(unix, not(all(test, loom))))]
    pub(crate) const fn fixed(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    /// `action` must not take the lock again.
    #[inline(always)]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        struct Release<'a>(&'a AtomicBool);

        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::Release);
            }
        }

        acquire(&self.held);
        let _release = Release(&self.held);
        // SAFETY: the lock is held until `action` returns or unwinds.
        self.value.with_mut(
            #[inline(always)]
            |value| action(unsafe { &mut *value }),
        )
    }
}

/// Waits a moment for a thread that is a few instructions from done, but may have lost its core.
pub(crate) fn relax() {
    #[cfg(feature = "std")]
    std::thread::yield_now();
    core::hint::spin_loop();
}

#[inline]
fn acquire(held: &AtomicBool) {
    if !try_take(held) {
        contend(held);
    }
}

#[inline]
fn try_take(held: &AtomicBool) -> bool {
    held.compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed).is_ok()
}

#[cold]
fn contend(held: &AtomicBool) {
    let mut attempts = 0u32;
    while !try_take(held) {
        attempts = attempts.saturating_add(1);
        if attempts > 100 { relax() } else { core::hint::spin_loop() }
    }
}
