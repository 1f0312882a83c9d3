//! The wake gate: no syscall to wake a loop that is awake, and at most one for each sleep.
//!
//! ```text
//!                announce_sleep                 notify: the caller writes the wake
//!   AWAKE, n ────────────────────► ASLEEP, 0 ─────────────────────────────────────► ASLEEP, n > 0
//!    ▲  │ notify: elided               │                                             │  notify: elided
//!    │  ╰──╮                           │ wake_up                                     │ wake_up
//!    ╰─────┴───────────────────────────┴─────────────────────────────────────────────╯
//! ```
//!
//! A producer queues its work and then notifies. The loop announces sleep and then looks at its
//! queues again. Both are read-modify-writes of one word, so one of them comes first: either the
//! loop sees the work, or the producer sees the sleep.

use core::sync::atomic::Ordering::AcqRel;

use crate::memory::atomics::AtomicUsize;

const ASLEEP: usize = 1;
/// The rest of the word counts notifications, which is how the loop learns of elided wakes. If the
/// count wraps, that costs one needless wake.
const NOTIFICATION: usize = 2;

pub(crate) struct Gate(AtomicUsize);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Whether the caller has to write the wake.
    #[inline]
    pub(crate) fn notify(&self) -> bool {
        self.0.fetch_add(NOTIFICATION, AcqRel) == ASLEEP
    }

    /// Whether the loop sleeps, and how many notifications it has had since the last transition.
    pub(crate) fn peek(&self) -> (bool, u64) {
        let word = self.0.load(core::sync::atomic::Ordering::Relaxed);
        (word & ASLEEP != 0, (word / NOTIFICATION) as u64)
    }

    /// Returns how many wakes were elided since the last transition.
    #[inline]
    pub(crate) fn announce_sleep(&self) -> u64 {
        (self.0.swap(ASLEEP, AcqRel) / NOTIFICATION) as u64
    }

    /// Returns how many wakes were written, and how many elided, since the last transition.
    #[inline]
    pub(crate) fn wake_up(&self) -> (u64, u64) {
        let word = self.0.swap(0, AcqRel);
        let written = (word & ASLEEP).min(word / NOTIFICATION);
        (written as u64, (word / NOTIFICATION - written) as u64)
    }
}

#[cfg(all(test, loom))]
mod interleavings;
