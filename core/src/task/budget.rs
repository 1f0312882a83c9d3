//! How many socket calls the future that is being polled may still make.

use core::cell::Cell;
use core::task::Waker;

/// How many calls one poll may make before it has to yield.
const CALLS: isize = 32;

/// It binds only during a poll, so nothing has to be undone when one ends.
#[derive(Default)]
pub(super) struct Budget {
    left: Cell<isize>,
    /// The waker of the last poll. It stays in the run queue, which lends it for its task's polls alone.
    waker: Cell<*const Waker>,
}

impl Budget {
    /// Grants a fresh budget to the poll that is about to be made with `waker`.
    #[inline(always)]
    pub(super) fn grant(&self, waker: &Waker) {
        self.left.set(CALLS);
        self.waker.set(waker);
    }

    /// Lets the futures that are about to be dropped make any number of calls.
    pub(super) fn lift(&self) {
        self.left.set(isize::MAX);
    }

    /// Whether `waker` is the very one that the future being polled was lent.
    #[inline(always)]
    pub(super) fn is_for(&self, waker: &Waker) -> bool {
        core::ptr::eq(waker, self.waker.get())
    }

    /// Charges a call. False means that a future which is being polled has to yield.
    #[inline(always)]
    pub(super) fn spend(&self) -> bool {
        self.left.set(self.left.get().wrapping_sub(1));
        self.left.get() >= 0
    }

    pub(super) fn refund(&self) {
        self.left.set(self.left.get().wrapping_add(1));
    }

    pub(super) fn is_spent(&self) -> bool {
        self.left.get() <= 0
    }
}
