//! A lock that needs neither std nor an allocation. It is held for a few loads and stores or a
//! syscall that cannot block, and never while a callback runs.
#![expect(unsafe_code, reason = "a lock")]

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicBool, Ordering};

pub(crate) struct Lock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `lock` lends the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    /// `action` must not take the lock again.
    #[inline(always)]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.lock())
    }

    /// As [`Self::with`], for a holder that passes the lock on to another function.
    #[inline(always)]
    pub(crate) fn lock(&self) -> Locked<'_, T> {
        acquire(&self.held);
        Locked(self, PhantomData)
    }
}

/// The lock is held until this is dropped.
pub(crate) struct Locked<'a, T>(&'a Lock<T>, PhantomData<&'a mut T>);

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held, and `self` is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Locked<'_, T> {
    fn drop(&mut self) {
        self.0.held.store(false, Ordering::Release);
    }
}

/// Waits a moment for a thread that is a few instructions from done, but may have lost its core.
pub(crate) fn relax() {
    super::this_thread::yield_now();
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
