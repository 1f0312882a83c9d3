//! Sleeps, timeouts and intervals, on a timer wheel.
//!
//! A sleep ends only when the loop's timer phase finds it due. So it is never early, and even one
//! of no length lets the loop take a turn.

use core::pin::Pin;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use super::executor::Executor;
use super::failure::{is_err, is_result};
use super::runtime::Runtime;
use super::sleeps::{Cause, Sleeps};
use super::trail::Writes;
use super::users::Origin;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::STOPPED;
use crate::memory::Shared;
use crate::opaque::opaque_debug;
use crate::queue::Key;
use crate::sys::Platform;
use crate::time::{Instant, LATE};

#[derive(Clone, Copy)]
enum Progress {
    New,
    Waiting(Key),
    Over,
    /// It is over, and has cancelled the future of its [`Timeout`].
    Cancelling,
}

/// The future of [`Runtime::sleep`] and [`Runtime::shutting_down`].
#[must_use = "a future does nothing until it is awaited"]
pub struct Sleep {
    executor: Shared<Executor>,
    deadline: Instant,
    progress: Progress,
    cause: Cause,
    /// Its [`Timeout`] was late, and has waited one more turn.
    has_had_grace: bool,
}

impl Sleep {
    fn new(executor: &Shared<Executor>, cause: Cause, deadline: Instant) -> Self {
        let executor = executor.clone();
        Self { executor, deadline, progress: Progress::New, cause, has_had_grace: false }
    }

    pub(super) fn after(executor: &Shared<Executor>, delay: Duration) -> Self {
        Self::new(executor, Cause::Time, executor.signals.handle.now() + delay)
    }

    pub(super) fn until_shutdown(executor: &Shared<Executor>) -> Self {
        Self::new(executor, Cause::Shutdown, Instant::END)
    }

    pub(super) fn limiting<F>(mut self, future: F) -> Timeout<F> {
        self.cause = Cause::Limit;
        Timeout { future, sleep: self, writes: Writes::default() }
    }

    pub(super) fn repeating(self, period: Duration) -> Interval {
        Interval { sleep: self, period }
    }

    /// A future on another thread holds none of this loop's streams.
    fn is_on_its_loop(&self) -> bool {
        self.executor.signals.handle.is_here() != Some(false)
    }

    fn release(&mut self, next: Progress) {
        if let Progress::Waiting(key) = core::mem::replace(&mut self.progress, next) {
            let _wait = self.executor.sleeps.with(|sleeps| sleeps.remove(key));
        }
    }

    /// Takes a place in the table. The waker is cloned and dropped outside the lock, since that runs
    /// another crate's code.
    fn begin(&mut self, context: &Context<'_>) -> Poll<Result<()>> {
        let (executor, mut waker) = (&*self.executor, Some(context.waker().clone()));
        let begun = executor
            .sleeps
            .with(|sleeps: &mut Sleeps| {
                if self.cause == Cause::Shutdown && executor.is_draining() {
                    return Ok(None);
                } else if executor.is_stopped() {
                    return Err(STOPPED);
                }
                let full =
                    Error::full("too many sleeps are waiting: max_sleeps", sleeps.table.len());
                let key = sleeps.insert(self.cause, &mut waker).ok_or(full)?;
                if self.cause == Cause::Shutdown {
                    return Ok(Some((key, false)));
                }
                let is_first = sleeps.wheel.next_deadline().is_none_or(|next| self.deadline < next);
                sleeps.wheel.arm(key.index, self.deadline);
                Ok(Some((key, sleeps.reclaim() || is_first)))
            })
            .inspect_err(|_| executor.note_failure())?;
        let Some((key, is_first)) = begun else { return Poll::Ready(Ok(())) };
        self.progress = Progress::Waiting(key);
        if is_first {
            executor.note_new_deadline();
        }
        Poll::Pending
    }

    /// Whether it has yet to be woken. If so, it is the context's waker that will be.
    fn is_waiting(&self, key: Key, context: &Context<'_>) -> bool {
        let (sleeps, waker) = (&self.executor.sleeps, context.waker());
        match sleeps.with(|all| all.table[key.index].waker.as_ref().map(|old| old.will_wake(waker)))
        {
            Some(false) => {
                let mut waker = waker.clone();
                let swap = |old: &mut Waker| core::mem::swap(old, &mut waker);
                sleeps.with(|all| all.table[key.index].waker.as_mut().map(swap).is_some())
            }
            is_same => is_same.is_some(),
        }
    }
}

impl Future for Sleep {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        match self.progress {
            Progress::New => return self.begin(context),
            Progress::Waiting(key) if self.is_waiting(key, context) => return Poll::Pending,
            Progress::Waiting(_) if self.cause != Cause::Shutdown && self.executor.is_stopped() => {
                return Poll::Ready(Err(STOPPED));
            }
            Progress::Waiting(_) | Progress::Over | Progress::Cancelling => {}
        }
        self.release(Progress::Over);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if matches!(self.progress, Progress::Cancelling) && self.is_on_its_loop() {
            let trail = &self.executor.trail;
            trail.cut_dropped();
            if trail.note_left_upstream(false) {
                trail.note_failure(Some(Origin::Outbound));
            }
        }
        self.release(Progress::Over);
    }
}

/// The future of [`Runtime::timeout`].
#[must_use = "a future does nothing until it is awaited"]
pub struct Timeout<F> {
    future: F,
    /// Dropped after `future`, so that it can have the streams of a cancelled future reset.
    sleep: Sleep,
    /// What `future` has written.
    writes: Writes,
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output>;

    #[expect(unsafe_code, reason = "an `async` block would hold the future twice")]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // SAFETY: `future` is pinned along with the whole: nothing moves it, and there is no
        // `Drop`.
        let (future, sleep, writes) = unsafe {
            let Self { future, sleep, writes } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), sleep, writes)
        };
        let Executor { trail, signals, .. } = &*sleep.executor;
        if let Poll::Ready(output) = trail.follow(writes, || future.poll(context)) {
            if is_result::<F::Output>()
                && sleep.is_on_its_loop()
                && let Some(task) = signals.record(trail.task())
            {
                task.has_failed_in_time.store(is_err(&output), Relaxed);
            }
            return Poll::Ready(Ok(output));
        }
        let timed_out = Error::new(ErrorKind::TimedOut, "the future timed out");
        let slept = core::task::ready!(Pin::new(&mut *sleep).poll(context));
        if slept.is_ok()
            && !sleep.has_had_grace
            && sleep.executor.signals.handle.now() - sleep.deadline > LATE
        {
            // Events that came in time may be yet to be collected, and the next turn does that.
            (sleep.progress, sleep.has_had_grace) = (Progress::New, true);
            return Pin::new(sleep).poll(context).map(|slept| slept.and(Err(timed_out)));
        }
        if sleep.is_on_its_loop() {
            sleep.executor.trail.cancel(*writes);
            sleep.executor.trail.note_left_upstream(false);
        }
        sleep.release(Progress::Cancelling);
        Poll::Ready(slept.and(Err(timed_out)))
    }
}

/// Ticks at a fixed rate. See [`Runtime::interval`].
pub struct Interval {
    sleep: Sleep,
    period: Duration,
}

impl Interval {
    /// Waits for the next tick, and returns the time for which that was due.
    ///
    /// Fails as a sleep does. Cancelling loses no tick.
    pub async fn tick(&mut self) -> Result<Instant> {
        (&mut self.sleep).await?;
        let due = self.sleep.deadline;
        self.sleep.release(Progress::New);
        self.sleep.deadline = due + self.period;
        Ok(due)
    }
}

opaque_debug!([] Sleep, [F] Timeout<F>, [] Interval);

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Reads the loop's clock.
    pub fn now(&self) -> Instant {
        self.executor().signals.handle.now()
    }

    /// Returns a future that ends no sooner than `delay` from this call.
    ///
    /// The future fails with `Full` if `max_sleeps` are waiting, and with `Closed` once the loop
    /// has stopped. Cancelling loses nothing.
    pub fn sleep(&self, delay: Duration) -> Sleep {
        Sleep::after(self.executor(), delay)
    }

    /// Returns a future that gives the output of `future`, or `TimedOut` if that has not finished
    /// within `limit` of this call. It can also fail as a sleep does.
    ///
    /// A timeout cancels `future`, which resets the streams that it owns. A stream that it has only
    /// borrowed, and has written to, is reset when it is dropped, unless you first finish another
    /// write or end its output. Each operation's documentation says what else cancelling can lose.
    pub fn timeout<F: IntoFuture>(&self, limit: Duration, future: F) -> Timeout<F::IntoFuture> {
        self.sleep(limit).limiting(future.into_future())
    }

    /// Returns a ticker for every multiple of `period` from now, starting after one period. If the
    /// task falls behind, the missed ticks are made up, one in each turn.
    pub fn interval(&self, period: Duration) -> Interval {
        self.sleep(period).repeating(period)
    }

    /// Returns a future that ends when a [graceful shutdown](crate::Handle::shutdown) begins, or
    /// the loop stops. A task can then finish its work, or say goodbye to its peer.
    ///
    /// It takes one of `max_sleeps` while it waits, and fails with `Full` if none is free.
    pub fn shutting_down(&self) -> Sleep {
        Sleep::until_shutdown(self.executor())
    }

    /// Returns a future for a connection that has nothing under way. It ends after `limit`, or sooner if a new
    /// client waits for a slot and no other has been awaited for longer. The task should then end its connection.
    ///
    /// A request may cross with that end, and have to be sent again. So await this only when the peer has
    /// been silent for a while. It fails as a sleep does.
    ///
    /// Once every quiet period, a graceful shutdown cancels each task that awaits this and its client's
    /// next request, and ends that stream cleanly.
    ///
    /// ```
    /// use std::task::Poll;
    /// use std::time::Duration;
    ///
    /// use bareloop::task::{AsyncStream, PollRead, Runtime};
    ///
    /// /// Returns false if the connection is to be closed.
    /// async fn await_request(runtime: &Runtime, stream: &mut AsyncStream) -> bareloop::Result<bool> {
    ///     let mut idle = std::pin::pin!(runtime.idle(Duration::from_secs(60)));
    ///     std::future::poll_fn(|context| match idle.as_mut().poll(context) {
    ///         Poll::Pending => stream.poll_readable(context).map_ok(|()| true),
    ///         ended => ended.map_ok(|()| false),
    ///     })
    ///     .await
    /// }
    /// ```
    pub fn idle(&self, limit: Duration) -> Sleep {
        Sleep::new(self.executor(), Cause::Idle, self.now() + limit)
    }

    /// Returns whether a graceful shutdown has begun, or the loop has stopped.
    #[inline]
    pub fn is_shutting_down(&self) -> bool {
        self.executor().is_draining()
    }
}
