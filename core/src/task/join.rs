//! The handle of a spawned task.

use core::fmt;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::executor::{Executor, State, Task, is_worth_reporting};
use super::failure::is_err;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Shared;
use crate::queue::{Key, SlotTable};

const TAKEN: Error = Error::new(ErrorKind::Closed, "the task's output has been taken");

/// A handle to a spawned task. Await it to get the task's output.
///
/// It fails with `Cancelled` if the task was aborted, `Panicked` if it panicked, and `Closed` if
/// the loop stopped first.
///
/// Dropping the handle does not end the task. The task goes on, and its output is dropped. If that
/// output is an `Err`, the loop's error hook is told.
///
/// A finished task keeps its slot until its handle is awaited or dropped. The handle is `Send` if
/// the output is.
pub struct JoinHandle<T> {
    executor: Shared<Executor>,
    key: Key,
    output: PhantomData<T>,
}

impl<T> Unpin for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    pub(super) fn new(executor: Shared<Executor>, key: Key) -> Self {
        Self { executor, key, output: PhantomData }
    }

    /// Cancels the task, unless it has finished. The loop drops its future instead of polling it
    /// again, which resets the streams that it holds.
    pub fn abort(&self) {
        if !self.is_finished() {
            self.executor.signals.abort(self.key.index + 1);
        }
    }

    /// Returns whether the task has ended, in whatever way.
    pub fn is_finished(&self) -> bool {
        self.executor.tasks.with(|tasks| self.unfinished(tasks).is_none())
    }

    fn unfinished<'a>(&self, tasks: &'a mut SlotTable<Task>) -> Option<&'a mut Task> {
        tasks.get_mut(self.key).filter(|task| !matches!(task.state, State::Finished(_)))
    }

    /// Takes the task out of the table if it has finished, and otherwise gives it to `change`.
    /// Whatever comes out is dropped by the caller, after the lock is free.
    #[inline]
    fn take_or<R>(&self, change: impl FnOnce(&mut Task) -> R) -> Result<Option<State>, R> {
        let (taken, was_full) = self.executor.tasks.with(|tasks| {
            if let Some(task) = self.unfinished(tasks) {
                return Err(change(task));
            }
            let was_full = tasks.is_full();
            Ok((tasks.remove(self.key), was_full))
        })?;
        if was_full && self.executor.signals.handle.is_here() != Some(true) {
            // A server may have paused for want of this slot.
            self.executor.signals.handle.notify();
        }
        Ok(taken.map(|task| task.state))
    }
}

impl<T: 'static> Future for JoinHandle<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let (mut waker, signals) = (Some(context.waker().clone()), &self.executor.signals);
        let joiner = signals.find(context.waker()).and_then(|signal| signals.record(signal));
        joiner.inspect(|it| it.joined.store(self.key.index, core::sync::atomic::Ordering::Relaxed));
        match self.take_or(|task| core::mem::swap(&mut task.joiner, &mut waker)) {
            Err(()) => Poll::Pending,
            Ok(Some(State::Finished(outcome))) => {
                let output = outcome.and_then(|it| it.into_output().ok_or(TAKEN));
                // Whoever has aborted a task expects no more of it.
                if output.as_ref().map_or_else(|error| error.kind() != ErrorKind::Cancelled, is_err)
                {
                    self.executor.note_failure();
                }
                Poll::Ready(output)
            }
            Ok(_) => Poll::Ready(Err(TAKEN)),
        }
    }
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        let detach = |task: &mut Task| {
            task.has_handle = false;
            task.joiner.take()
        };
        if let Ok(Some(State::Finished(Ok(mut output)))) = self.take_or(detach)
            && let Some(error) = output.error(false).filter(|error| is_worth_reporting(*error))
        {
            // The error hook is out of reach from here, but it hears what a closure returns.
            _ = self.executor.signals.handle.post(move |_| Err(error));
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("JoinHandle").field("finished", &self.is_finished()).finish()
    }
}
