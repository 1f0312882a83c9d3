//! A cell that one thread fills once, and that a task or another thread waits for.
//!
//! Invariant: the first value stays. A waiter signs up before it looks, so it misses no value.

use core::task::{Context, Poll, Waker};

use super::lock::Lock;
use super::pooled::{Pool, Pooled};
use crate::error::{Error, Result};

#[derive(Default)]
struct Waiters {
    waker: Option<Waker>,
    #[cfg(feature = "std")]
    thread: Option<std::thread::Thread>,
}

/// `Note` is whatever the waiting side leaves for the side that fills the cell.
pub(crate) struct Cell<T, Note> {
    state: Lock<(Option<T>, Note, Waiters)>,
}

/// Either side's reference to a cell.
pub(crate) type OneShot<T, Note = ()> = Pooled<Cell<T, Note>>;
pub(crate) type OneShots<T, Note = ()> = Pool<Cell<T, Note>>;

impl<T, Note: Default> OneShots<T, Note> {
    /// The two sides of an empty cell. `when_full` names the setting that limits the cells.
    pub(crate) fn pair(&self, when_full: &'static str) -> Result<[OneShot<T, Note>; 2]> {
        let cell = Cell { state: Lock::new(Default::default()) };
        self.share(cell).ok_or_else(|| Error::full(when_full, self.capacity()))
    }
}

impl<T, Note: Default> OneShot<T, Note> {
    /// Stores `value` unless the cell has one, wakes the waiters, and returns their note.
    ///
    /// It lets go of the cell first, so that a woken waiter can free the cell's place at once.
    pub(crate) fn fill(self, value: T) -> Note {
        let (note, waiters) = self.state.with(|(stored, note, waiters)| {
            stored.get_or_insert(value);
            (core::mem::take(note), core::mem::take(waiters))
        });
        drop(self);
        #[cfg(feature = "std")]
        waiters.thread.inspect(|thread| thread.unpark());
        waiters.waker.into_iter().for_each(Waker::wake);
        note
    }

    /// Lends the value and the note under the cell's lock.
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Option<T>, &mut Note) -> R) -> R {
        self.state.with(|(value, note, _)| action(value, note))
    }

    /// Gives what `look` finds, and has the context's waker woken when the cell is filled.
    pub(crate) fn poll<R>(
        &self,
        context: &Context<'_>,
        look: impl FnOnce() -> Option<R>,
    ) -> Poll<R> {
        // Cloning and dropping a waker run another crate's code, so both are outside the lock.
        let waker = context.waker().clone();
        let _old = self.state.with(|(.., waiters)| waiters.waker.replace(waker));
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
    ) -> Result<R> {
        use std::time::{Duration, Instant};

        use crate::error::ErrorKind;

        if let Some(value) = look() {
            return Ok(value);
        } else if let Some(reason) = deadlock {
            return Err(Error::new(ErrorKind::Deadlock, reason));
        }
        let thread = std::thread::current();
        self.state.with(|(.., waiters)| waiters.thread = Some(thread));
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
