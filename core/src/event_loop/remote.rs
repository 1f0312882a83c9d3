//! The part of a loop that other threads share with it: its queues, its gate and its waker.
//!
//! Invariant: the waker lives as long as any handle, so no wake goes to a closed descriptor.

use core::sync::atomic::Ordering::Relaxed;

use super::accounts::Accounts;
use super::timers::Command;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::atomics::{AtomicBool, AtomicU32};
use crate::memory::{FixedVec, Inline, erasable};
use crate::queue::Key;
use crate::selector::Waker;
use crate::sync::mpsc::{Producer, Refusal};
use crate::sync::{Gate, IndexPool, Lock, OneShot, OneShots};
use crate::sys::Platform;
use crate::time::Instant;

pub(crate) const STOPPED: Error = Error::new(ErrorKind::Closed, "the event loop has stopped");

/// A loop's clock and waker, with the platform's type erased.
pub(super) trait Link: Send + Sync {
    fn now(&self) -> Instant;
    fn wake(&self);
}

erasable!(Link);

impl<P: Platform> Link for (P, Waker<P>) {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn wake(&self) {
        // The waker owns its descriptor and treats "full" as success, so nothing is left to fail.
        let _ = self.1.wake();
    }
}

pub(super) type FutureCell<Notes> = OneShot<Result<()>, Notes>;

/// The futures in the [line](super::line) for room.
pub(super) struct Line<Notes> {
    pub(super) rows: FixedVec<Row<Notes>>,
    pub(super) first_due: u32,
    pub(super) is_closed: bool,
}

#[derive(Default)]
pub(super) struct Row<Notes> {
    pub(super) first: Option<FutureCell<Notes>>,
    /// If the loop is to look at it: the next such row, or `NIL`.
    pub(super) next_due: Option<u32>,
}

/// Three rows have their own purpose, and about eight futures share each of the others.
pub(super) const fn rows(max_futures: u32) -> u32 {
    if cfg!(feature = "completion") { 4 + max_futures / 8 } else { 0 }
}

pub(super) struct Remote<Job, Notes> {
    pub(super) gate: Gate,
    pub(super) stop_requested: AtomicBool,
    pub(super) tasks: Producer<Job>,
    pub(super) commands: Producer<Command<Job>>,
    /// For the one timer that `Handle::supervise` sets, so that no full queue can refuse it.
    pub(super) supervisor: Producer<Command<Job>>,
    pub(super) is_supervised: AtomicBool,
    pub(super) timer_keys: IndexPool,
    pub(super) futures: OneShots<Result<()>, Notes>,
    /// How many tasks have their place in the queue, for the results of pool jobs.
    pub(super) reserved: AtomicU32,
    /// How many of the queued tasks bring a connection from a boss.
    pub(super) arrivals: AtomicU32,
    /// What that boss has last said of its need for a slot, if the loop has yet to hear: 1 for no, and 2 for yes.
    pub(super) shortage: AtomicU32,
    pub(super) line: Lock<Line<Notes>>,
    pub(super) has_due_rows: AtomicBool,
    pub(super) accounts: Accounts,
    pub(super) thread: Option<core::num::NonZeroUsize>,
    pub(super) link: Inline<dyn Link>,
    pub(super) loop_id: u32,
}

impl<Job, Notes> Remote<Job, Notes> {
    #[inline]
    pub(super) fn notify(&self) {
        if self.gate.notify() {
            self.link.wake();
        }
    }

    /// Has the loop look at a row of its line, with whatever joins that first.
    pub(super) fn recall_row(&self, row: u32)
    where
        Notes: Default,
    {
        self.line.with(|Line { rows, first_due, .. }| {
            rows.reach(row).next_due.get_or_insert_with(|| core::mem::replace(first_due, row));
        });
        self.has_due_rows.store(true, Relaxed);
    }

    #[cold]
    pub(super) fn task_error(&self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Full => {
                Error::full("the task queue is full: max_tasks", self.tasks.capacity())
            }
            Refusal::Closed => STOPPED,
        }
    }

    #[inline]
    pub(super) fn take_timer_key(&self) -> Result<Key> {
        if self.commands.is_closed() {
            return Err(STOPPED);
        }
        let full =
            || Error::full("the timer table is full: max_timers", self.timer_keys.capacity());
        self.timer_keys.take().ok_or_else(full)
    }

    pub(super) fn command_error(&self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Full => Error::full(
                "too many timer changes await the loop: max_timers",
                self.timer_keys.capacity(),
            ),
            Refusal::Closed => STOPPED,
        }
    }
}
