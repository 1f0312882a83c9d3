//! The outcome of an operation, for whichever thread wants it.
//!
//! Invariant: a [`Promise`] completes its future exactly once. Dropping it is a completion too.

use core::fmt;
use core::pin::Pin;
use core::task::{self, Poll};

use super::accounts::Duty;
use super::job::TaskResult;
use super::remote::STOPPED;
use super::scheduler::{Cleanup, Complete, Context, FutureCell, Handle, PromiseState};
use crate::error::Result;
use crate::guard::guard;
use crate::memory::{Inline, check_capture};

impl<F: FnOnce(&mut Context<'_>, Result<()>) -> R + Send, R: TaskResult> Complete for Option<F> {
    fn complete(&mut self, context: &mut Context<'_>, outcome: Result<()>) -> Result<()> {
        self.take().map_or(Ok(()), |completion| completion(context, outcome).into_result())
    }
}

/// The completing side of a [`ChannelFuture`]. It is empty once it has been used.
pub(crate) struct Promise(pub(super) Option<FutureCell>);

impl Promise {
    pub(crate) fn new(handle: &Handle) -> Result<(Self, ChannelFuture)> {
        let [promise, cell] = handle.0.futures.pair("too many futures are held: max_futures")?;
        Ok((Self(Some(promise)), ChannelFuture { cell, handle: handle.clone() }))
    }

    /// For a milestone. Its completion is owed to nobody, since a channel may be waiting for its own end.
    pub(crate) fn of_milestone(handle: &Handle) -> Result<(Self, ChannelFuture)> {
        let (promise, future) = Self::new(handle)?;
        future.cell.with(|_, notes| notes.is_milestone = true);
        Ok((promise, future))
    }

    /// Completes the future, and returns what its completion returns.
    pub(crate) fn complete(
        &mut self,
        context: &mut Context<'_>,
        outcome: Result<()>,
    ) -> Result<()> {
        debug_assert!(self.0.is_some(), "a promise is completed twice");
        let notes = self.0.take().map(|cell| cell.fill(outcome)).unwrap_or_default();
        let Some(mut completion) = notes.completion else { return Ok(()) };
        let Some(debt) = notes.debt else { return completion.complete(context, outcome) };
        let outer = context.scheduler.handle.accounts().current();
        context.scheduler.handle.accounts().work_off(debt);
        let result = guard(|| completion.complete(context, outcome)).flatten();
        let accounts = context.scheduler.handle.accounts();
        accounts.work_for(outer.index);
        result.is_err().then(|| accounts.lose(debt.account));
        accounts.pay(debt);
        result
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.0.as_ref().is_some_and(|cell| cell.with(|_, notes| notes.is_abandoned))
    }

    /// Has `cleanup` posted if the future is dropped from now on.
    pub(crate) fn on_abandon(&self, cleanup: Cleanup) {
        if let Some(cell) = &self.0 {
            cell.with(|_, notes| {
                if let PromiseState::OnItsWay = notes.state {
                    notes.state = PromiseState::Parked(cleanup)
                }
            });
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        _ = self.0.take().map(|cell| cell.fill(Err(STOPPED)));
    }
}

/// Tells any thread the outcome of a bind, a connect, a write, a close or a wait for room.
///
/// You can block on it with [`Self::wait`], give it a callback with [`Self::then`], or await it as
/// a [`Future`] on any executor. It completes exactly once, at the latest when its loop ends.
///
/// Dropping it frees its slot and discards the outcome. The bind, connect, write or close itself
/// goes on.
#[must_use = "ask for no future if the outcome is not needed"]
pub struct ChannelFuture {
    cell: FutureCell,
    handle: Handle,
}

impl ChannelFuture {
    /// Returns the outcome without blocking, or `None` if there is none yet.
    pub fn outcome(&self) -> Option<Result<()>> {
        self.cell.with(|outcome, _| *outcome)
    }

    /// Blocks until there is an outcome, and returns it. With a `timeout` of `None` it waits for as
    /// long as that takes.
    ///
    /// Fails with `TimedOut` if the time passes, and can then be called again. On the loop's own
    /// thread it fails with `Deadlock`, since the loop could not go on.
    #[cfg(feature = "std")]
    pub fn wait(&mut self, timeout: Option<core::time::Duration>) -> Result<()> {
        let is_here = self.handle.is_here() == Some(true);
        let deadlock = is_here.then_some("a loop's own thread cannot wait for it: use a listener");
        self.cell.wait(timeout, deadlock, || self.outcome())?
    }

    /// Has the loop call `listener` with the outcome.
    ///
    /// If the outcome is known already, `listener` is posted as a task, and this fails if the task
    /// queue is full or the loop has stopped. For a callback that gets the channel itself, see
    /// [`Channel::when`](crate::Channel::when).
    pub fn then<F, R>(self, listener: F) -> Result<()>
    where
        F: FnOnce(&mut Context<'_>, Result<()>) -> R + Send + 'static,
        R: TaskResult,
    {
        check_capture::<F>();
        let completion = Inline::new(Some(listener));
        let account = self.handle.current_account();
        let outcome = self.cell.with(|outcome, notes| {
            notes.completion = Some(completion);
            let is_owed = outcome.is_none() && !notes.is_milestone;
            notes.debt = is_owed
                .then(|| self.handle.accounts().owe(account, Duty::Work))
                .filter(|it| it.is_some());
            *outcome
        });
        if let Some(outcome) = outcome {
            let mut late = Promise(Some(self.cell.clone()));
            self.handle.post(move |context| late.complete(context, outcome))?;
        }
        Ok(())
    }
}

impl Future for ChannelFuture {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<()>> {
        self.cell.poll(context, || self.outcome())
    }
}

impl Drop for ChannelFuture {
    fn drop(&mut self) {
        let (cleanup, is_in_line) = self.cell.with(|_, notes| {
            notes.is_abandoned = notes.completion.is_none();
            match notes.state {
                PromiseState::Parked(cleanup) if notes.is_abandoned => (Some(cleanup), false),
                PromiseState::InLine { .. } => (None, notes.is_abandoned),
                _ => (None, false),
            }
        });
        // If the queue is full, the places are freed by the channel's next cleanup or by the outcome.
        _ = cleanup.map(|(free, key)| self.handle.post(move |context| free(context, key)));
        if is_in_line {
            self.handle.0.line.with(|line| line.remove(&self.cell));
        }
    }
}

impl fmt::Debug for ChannelFuture {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("ChannelFuture").field(&self.outcome()).finish()
    }
}

static_assertions::assert_impl_all!(ChannelFuture: Send, Sync);
