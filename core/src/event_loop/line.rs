//! The line of futures that wait for room in a loop's queue, or on one of its channels.
//!
//! Joining it takes no task, since the queue may be what is full. The futures' own cells link it,
//! and the loop goes through it at the end of each turn.

use core::sync::atomic::Ordering::Relaxed;

use super::accounts::Debt;
use super::future::{ChannelFuture, Promise};
use super::remote::STOPPED;
use super::scheduler::{FutureCell, Handle, PromiseState, Scheduler};
use super::service::{Core, Service};
use crate::error::Result;
use crate::observe::{Activity, Observer};
use crate::queue::Key;
use crate::sync::mpsc::Refusal;
use crate::sys::Platform;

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

    /// As [`Self::room`], and the channel with this key must have room too.
    pub(crate) fn room_on(&self, channel: Key) -> Result<ChannelFuture> {
        if self.task_capacity() == 0 {
            return Err(self.0.task_error(Refusal::Full));
        }
        let (promise, future) = Promise::new(self)?;
        self.join_line(promise, channel)?;
        self.0.has_joiner.store(true, Relaxed);
        self.notify();
        Ok(future)
    }

    fn join_line(&self, mut promise: Promise, channel: Key) -> Result<()> {
        self.0.line.with(|line| {
            let (last, cell) =
                line.as_mut().and_then(|last| Some((last, promise.0.take()?))).ok_or(STOPPED)?;
            cell.with(|_, notes| notes.state = PromiseState::InLine(last.take(), channel));
            *last = Some(cell);
            Ok(())
        })
    }
}

/// Takes a chain's first future that is still wanted, with the channel that it waits for.
fn pop(chain: &mut Option<FutureCell>) -> Option<(Promise, Key)> {
    loop {
        let cell = chain.take()?;
        let state = cell.with(|_, notes| core::mem::take(&mut notes.state));
        let PromiseState::InLine(next, channel) = state else { return None };
        *chain = next;
        if cell.is_shared() || cell.with(|_, notes| notes.completion.is_some()) {
            return Some((Promise(Some(cell)), channel));
        }
    }
}

impl Scheduler {
    #[inline]
    pub(super) fn has_joiner(&self) -> bool {
        self.handle.0.has_joiner.load(Relaxed)
    }

    /// Whether futures are left in line from an earlier turn.
    #[inline]
    pub(super) fn has_line(&self) -> bool {
        self.has_waiters
    }

    /// Starts to go through the line, and returns whether anybody is in it.
    #[inline]
    pub(super) fn take_line(&mut self) -> bool {
        if self.has_joiner() || core::mem::take(&mut self.has_waiters) {
            self.handle.0.has_joiner.store(false, Relaxed);
            self.line = self.handle.0.line.with(|line| line.as_mut()?.take());
        }
        self.line.is_some()
    }

    /// The next future whose wait is over. Those before it go back in line.
    fn next_with_room(
        &mut self,
        mut has_room: impl FnMut(Key) -> bool,
    ) -> Option<(Promise, Result<()>)> {
        let has_queue_room = self.awaited_jobs() < self.handle.task_capacity();
        loop {
            let (promise, channel) = pop(&mut self.line)?;
            if self.stop_requested() {
                return Some((promise, Err(STOPPED)));
            } else if has_room(channel) && has_queue_room {
                return Some((promise, Ok(())));
            }
            self.has_waiters = self.handle.join_line(promise, channel).is_ok();
        }
    }

    /// Fails whatever is still in line, and lets nobody join.
    pub(super) fn close_line(&mut self) {
        let mut rest = self.handle.0.line.with(Option::take).flatten();
        while pop(&mut self.line).or_else(|| pop(&mut rest)).is_some() {}
    }
}

/// Completes the next future that has waited for room. Returns false if there is none.
pub(super) fn serve_line<P: Platform, O: Observer>(
    core: &mut Core<P, O>,
    service: &mut impl Service<P>,
) -> bool {
    // Unless tasks are held, this turn has run some, or the queue was empty.
    let next = core.scheduler.next_with_room(|key| service.has_room(key) && !service.holds_tasks());
    let Some((mut promise, outcome)) = next else { return false };
    _ = core.run(service, (Activity::Listener, Debt::NONE), |it| promise.complete(it, outcome));
    true
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.close_line();
    }
}
