//! The line of futures that wait for room in a loop's queue, or on one of its channels or groups.
//!
//! Joining it takes no task, since the queue may be what is full. The futures' own cells link it into
//! rows, and at the end of a turn the loop goes through the rows that are due. So a future costs nothing
//! while its source stays behind.
//!
//! Invariant: a source that has answered [`Room::OnRecall`] [recalls](Handle::recall) its row when it may
//! have room, or goes away.

use core::mem::{replace, take};
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::Debt;
use super::future::{ChannelFuture, Promise};
use super::remote::{Line, Row, STOPPED, rows};
use super::scheduler::{Before, FutureCell, FutureNotes, Handle, PromiseState, Scheduler};
use super::service::{Core, Room, Service};
use crate::error::Result;
use crate::observe::{Activity, Observer};
use crate::queue::{Key, MAX_SLOTS, NIL};
use crate::sync::mpsc::Refusal;
use crate::sys::Platform;

/// The rows of the futures that the loop has yet to see, that wait for its tasks, and that it is looking at.
/// Sources share the rest by their index.
const NEW: u32 = 0;
const AFTER_TASKS: u32 = 1;
const CURRENT: u32 = 2;
const SOURCES: u32 = 3;

impl Line<FutureNotes> {
    /// Makes two places neighbours.
    fn link(&mut self, place: Before, future: Option<FutureCell>) {
        if let Some(cell) = &future {
            cell.with(|_, notes| {
                if let PromiseState::InLine { before, .. } = &mut notes.state {
                    *before = place.clone();
                }
            });
        }
        match place {
            Before::Row(row) => self.rows.reach(row).first = future,
            Before::Future(cell) => cell.with(|_, notes| {
                if let PromiseState::InLine { next, .. } = &mut notes.state {
                    *next = future;
                }
            }),
        }
    }

    /// Adds a future, unless it has been dropped.
    fn insert(&mut self, row: u32, cell: &FutureCell, source: Key) {
        let state = PromiseState::InLine { source, before: Before::Row(row), next: None };
        if cell.with(|_, notes| (!notes.is_abandoned).then(|| notes.state = state)).is_some() {
            let next = self.rows.reach(row).first.replace(cell.clone());
            self.link(Before::Future(cell.clone()), next);
        }
    }

    /// Takes a future out, if it is in line, and returns the source that it has waited for.
    pub(super) fn remove(&mut self, cell: &FutureCell) -> Option<Key> {
        let state = cell.with(|_, notes| take(&mut notes.state));
        let PromiseState::InLine { source, before, next } = state else { return None };
        self.link(before, next);
        Some(source)
    }

    /// Takes the next future of the current row, or else of `next_row` and those that are due after it.
    fn pop(&mut self, next_row: &mut u32) -> Option<(Promise, Key)> {
        loop {
            if let Some(cell) = self.rows.reach(CURRENT).first.clone() {
                return self.remove(&cell).map(|source| (Promise(Some(cell)), source));
            }
            let Row { first, next_due } = take(self.rows.get_mut(*next_row as usize)?);
            *next_row = next_due.unwrap_or(NIL);
            self.link(Before::Row(CURRENT), first);
        }
    }
}

impl Handle {
    /// Returns a future that completes when the loop's task queue has had room. Wait for it, await
    /// it or give it a callback, and then post again. Post in a loop, because another thread may
    /// take the room first.
    ///
    /// Fails if `max_futures` are in use, or the loop has stopped.
    ///
    /// ```
    /// # let event_loop = bareloop::EventLoop::new()?;
    /// # let handle = event_loop.handle();
    /// let mut task = |_: &mut bareloop::Context<'_>| println!("at last");
    /// while let Err(rejected) = handle.post(task) {
    ///     task = rejected.into_inner();
    ///     handle.room()?.wait(None)?;
    /// }
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn room(&self) -> Result<ChannelFuture> {
        self.room_on(Key::NONE)
    }

    /// As [`Self::room`], and the source with this key must have room too.
    pub(crate) fn room_on(&self, source: Key) -> Result<ChannelFuture> {
        if self.task_capacity() == 0 {
            return Err(self.0.task_error(Refusal::Full));
        }
        let (promise, future) = Promise::new(self)?;
        self.join_row(NEW, promise, source)?;
        self.0.recall_row(NEW);
        self.notify();
        Ok(future)
    }

    /// Has the loop look again at those that wait for a source. Another thread must then notify it.
    pub(crate) fn recall(&self, source: Key) {
        self.0.recall_row(self.row_of(source));
    }

    fn row_of(&self, source: Key) -> u32 {
        SOURCES + source.index % MAX_SLOTS % (rows(self.0.futures.capacity()) - SOURCES)
    }

    fn join_row(&self, row: u32, mut promise: Promise, source: Key) -> Result<()> {
        // The cell may be the last to refer to a waker, which must not be dropped under the lock.
        let cell = self.0.line.with(|line| {
            promise.0.take_if(|_| !line.is_closed).inspect(|cell| line.insert(row, cell, source))
        });
        cell.map(drop).ok_or(STOPPED)
    }
}

impl Scheduler {
    #[inline]
    pub(super) fn has_due_rows(&self) -> bool {
        self.handle.0.has_due_rows.load(Relaxed)
    }

    /// Whether futures in line wait for tasks to run.
    #[inline]
    pub(super) fn has_line(&self) -> bool {
        self.has_waiters
    }

    /// Unless tasks are held, this turn has run some, or the queue was empty.
    fn has_queue_room<P: Platform>(&self, service: &impl Service<P>) -> bool {
        self.awaited_jobs() < self.handle.task_capacity() && !service.holds_tasks()
    }

    /// Starts to go through the rows that are due, and returns whether there are any.
    #[inline]
    pub(super) fn take_line<P: Platform>(&mut self, service: &impl Service<P>) -> bool {
        if self.has_waiters && self.has_queue_room(service) {
            self.has_waiters = false;
            self.handle.0.recall_row(AFTER_TASKS);
        }
        let is_due = self.has_due_rows();
        if is_due {
            self.handle.0.has_due_rows.store(false, Relaxed);
            self.next_row = self.handle.0.line.with(|line| replace(&mut line.first_due, NIL));
        }
        is_due
    }

    fn pop_waiter(&mut self) -> Option<(Promise, Key)> {
        self.handle.0.line.with(|line| line.pop(&mut self.next_row))
    }

    /// The next future whose wait is over. Those before it go back in line.
    fn next_with_room<P: Platform>(
        &mut self,
        service: &mut impl Service<P>,
    ) -> Option<(Promise, Result<()>)> {
        loop {
            let (promise, source) = self.pop_waiter()?;
            if self.stop_requested() {
                return Some((promise, Err(STOPPED)));
            }
            let row = match service.room_on(source) {
                Room::Now if self.has_queue_room(service) => return Some((promise, Ok(()))),
                Room::Now | Room::AfterTasks => AFTER_TASKS,
                Room::OnRecall => self.handle.row_of(source),
            };
            self.has_waiters |= row == AFTER_TASKS;
            _ = self.handle.join_row(row, promise, source);
        }
    }

    /// Lets nobody join, and starts to go through every row.
    pub(super) fn close_line(&mut self) {
        self.next_row = self.handle.0.line.with(|line| {
            line.is_closed = true;
            line.rows.iter_mut().zip(0..).fold(NIL, |next, (row, index)| {
                row.next_due = Some(next);
                index
            })
        });
    }
}

/// Completes the next future that has waited for room. Returns false if there is none.
pub(super) fn serve_line<P: Platform, O: Observer>(
    core: &mut Core<P, O>,
    service: &mut impl Service<P>,
) -> bool {
    let Some((mut promise, outcome)) = core.scheduler.next_with_room(service) else { return false };
    _ = core.run(service, (Activity::Listener, Debt::NONE), |it| promise.complete(it, outcome));
    true
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.close_line();
        while self.pop_waiter().is_some() {}
    }
}

#[cfg(all(test, feature = "std", not(loom)))]
mod tests;
