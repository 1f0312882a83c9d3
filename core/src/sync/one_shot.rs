//! A cell that one thread fills once, and that a task or another thread waits for.
//!
//! Invariant: the first value stays. A waiter signs up before it looks, so it misses no value.

use core::task::{Context, Poll, Waker};

use super::lock::Lock;
use super::pooled::Pooled;

#[derive(Default)]
struct Waiters {
    waker: Option<Waker>,
    #[cfg(feature = "std")]
    thread: Option<std::thread::Thread>,
}

/// `Note` is whatever the waiting side leaves for the side that fills the cell.
pub(crate) struct OneShot<T, Note = ()>(Lock<(Option<T>, Note, Waiters)>);

impl<T, Note: Default> OneShot<T, Note> {
    pub(crate) fn new() -> Self {
        Self(Lock::new(Default::default()))
    }

    /// Stores `value` unless the cell has one, wakes the waiters, and returns their note.
    ///
    /// It lets go of the cell first, so that a woken waiter can free the cell's place at once.
    pub(crate) fn fill(this: Pooled<Self>, value: T) -> Note {
        let (note, waiters) = this.0.with(|(stored, note, waiters)| {
            stored.get_or_insert(value);
            (core::mem::take(note), core::mem::take(waiters))
        });
        drop(this);
        #[cfg(feature = "std")]
        waiters.thread.inspect(|thread| thread.unpark());
        waiters.waker.into_iter().for_each(Waker::wake);
        note
    }

    /// Lends the value and the note under the cell's lock.
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Option<T>, &mut Note) -> R) -> R {
        self.0.with(|(value, note, _)| action(value, note))
    }

    /// Gives what `look` finds, and has the context's waker woken when the cell is filled.
    pub(crate) fn poll<R>(
        &self,
        context: &Context<'_>,
        look: impl FnOnce() -> Option<R>,
    ) -> Poll<R> {
        // Cloning and dropping a waker run another crate's code, so both are outside the lock.
        let waker = context.waker().clone();
        let _old = self.0.with(|(.., waiters)| waiters.waker.replace(waker));
        look().map_or(Poll::Pending, Poll::Ready)
    }

    /// Parks this thread until `look` finds the value, or `timeout` passes. `deadlock` is the
    /// reason why this thread must not wait, if there is one.
    #[cfg(feature = "std")]
    pub(crate) fn wait<R>(
        &self,
        timeout: Option<core::time::Duration>,
        deadlock: Option<&'static str>,
        mut look: impl FnMut() -> Option<R>,
    ) -> crate::error::Result<R> {
        use std::time::{Duration, Instant};

        use crate::error::{Error, ErrorKind};

        if let Some(value) = look() {
            return Ok(value);
        } else if let Some(reason) = deadlock {
            return Err(Error::new(ErrorKind::Deadlock, reason));
        }
        let thread = std::thread::current();
        self.0.with(|(.., waiters)| waiters.thread = Some(thread));
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        loop {
            match (look(), deadline.map(|at| at.saturating_duration_since(Instant::now()))) {
                (Some(value), _) => return Ok(value),
                (None, None) => std::thread::park(),
                (None, Some(Duration::ZERO)) => {
                    return Err(Error::new(ErrorKind::TimedOut, "the wait timed out"));
                }
                (None, Some(left)) => std::thread::park_timeout(left),
            }
        }
    }
}
