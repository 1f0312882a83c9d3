//! What a callback can ask of the loop that is running it.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::accounts::{Debt, Duty};
use super::job::{Once, Repeated, Runs, TaskResult};
use super::scheduler::{Context, Handle, Job, Scheduler};
use super::timers::{Repeat, TimerId, Timing};
use crate::error::Result;
use crate::queue::NIL;
use crate::sync::Rejected;
use crate::time::Instant;

impl Context<'_> {
    /// Queues `task` to run on this loop, after every task that any thread has posted before it.
    ///
    /// The task is handed back if the queue is full or the loop is stopping.
    pub fn post<F, R>(&mut self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce(&mut Context<'_>) -> R + 'static,
        R: TaskResult,
    {
        let accounts = self.scheduler.handle.accounts();
        let debt = accounts.owe(accounts.current(), Duty::Work);
        let queued = self.scheduler.tasks.push(task, |task| Once::job(task, debt));
        queued.map_err(|(task, refusal)| {
            accounts.pay(debt);
            let handle = &self.scheduler.handle;
            handle.refuse(debt.account, Rejected::new(task, handle.0.task_error(refusal)))
        })
    }

    /// Runs `task` once, no sooner than `delay` from this call.
    ///
    /// It is handed back if the timer table is full or the loop is stopping. A timer that a channel's
    /// callback sets counts as part of that channel's reply, unless it is [detached](Self::detached).
    pub fn schedule<F, R>(&mut self, delay: Duration, task: F) -> Result<TimerId, Rejected<F>>
    where
        F: FnOnce(&mut Context<'_>) -> R + 'static,
        R: TaskResult,
    {
        self.arm::<Once, F>(delay, Repeat::Never, task)
    }

    /// Runs `task` after `first`, and then at every multiple of `period` after that.
    ///
    /// If the loop falls behind, it makes up the missed runs, one in each turn. The timer goes on
    /// after `task` returns an error, but ends if it panics. It also ends if the channel that started it
    /// has closed, and twice in a row it [looks](Self::channel) for that channel and finds no other.
    /// Fails as [`Self::schedule`] does.
    pub fn schedule_at_fixed_rate<F, R>(
        &mut self,
        first: Duration,
        period: Duration,
        task: F,
    ) -> Result<TimerId, Rejected<F>>
    where
        F: FnMut(&mut Context<'_>) -> R + 'static,
        R: TaskResult,
    {
        self.arm::<Repeated, F>(first, Repeat::rate(period), task)
    }

    /// Runs `task` after `first`, and then again `delay` after the end of each run.
    ///
    /// Errors and panics are treated as in [`Self::schedule_at_fixed_rate`].
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// // It polls until no channel is left, with a pause after each run however long that took.
    /// let (mut event_loop, pause) = (bareloop::EventLoop::new()?, Duration::from_millis(1));
    /// event_loop.context().schedule_with_fixed_delay(pause, pause, |context| {
    ///     if let (0, Some(own)) = (context.channel_count(), context.current_timer()) {
    ///         context.cancel(own);
    ///         context.stop();
    ///     }
    /// })?;
    /// event_loop.run()?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn schedule_with_fixed_delay<F, R>(
        &mut self,
        first: Duration,
        delay: Duration,
        task: F,
    ) -> Result<TimerId, Rejected<F>>
    where
        F: FnMut(&mut Context<'_>) -> R + 'static,
        R: TaskResult,
    {
        self.arm::<Repeated, F>(first, Repeat::delay(delay), task)
    }

    /// Calls `start`, and counts nothing that it starts as part of the running channel's reply.
    ///
    /// Use it for a timer, a job or a connection that serves shared state. The channel's end then does
    /// not wait for that work, and neither is cut when the other fails.
    ///
    /// ```
    /// /// The bidder has had its answer, and need not stay until the lot closes.
    /// fn open_lot(channel: &mut bareloop::Channel<'_>) -> bareloop::Result<()> {
    ///     let time = std::time::Duration::from_secs(20);
    ///     channel.context().detached(|context| context.schedule(time, |_| println!("sold")))?;
    ///     channel.write(b"open\n")
    /// }
    /// ```
    pub fn detached<R>(&mut self, start: impl FnOnce(&mut Self) -> R) -> R {
        let worker = self.scheduler.handle.accounts().worker();
        self.scheduler.handle.accounts().work_for(NIL);
        let result = start(self);
        self.scheduler.handle.accounts().work_for(worker);
        result
    }

    /// Cancels a timer. Returns false if it had already ended.
    pub fn cancel(&mut self, timer: TimerId) -> bool {
        self.change(timer, None)
    }

    /// Moves a timer's next run to `delay` from now. Returns false if it had already ended.
    pub fn reset(&mut self, timer: TimerId, delay: Duration) -> bool {
        self.change(timer, Some(self.now() + delay))
    }

    /// Returns the id of the timer that is running, so that a repeating timer can cancel or reset
    /// itself. Returns `None` outside a timer.
    pub fn current_timer(&self) -> Option<TimerId> {
        self.scheduler.running_timer.map(|key| TimerId { key, loop_id: self.scheduler.loop_id() })
    }

    /// Asks the loop to stop at the end of this turn. See
    /// [`EventLoop::run`](super::EventLoop::run).
    pub fn stop(&mut self) {
        self.scheduler.handle.0.stop_requested.store(true, Relaxed);
    }

    /// Reads the clock. The reading is never cached.
    pub fn now(&self) -> Instant {
        self.scheduler.handle.now()
    }

    /// Returns a handle with which other threads can reach this loop.
    pub fn handle(&self) -> Handle {
        self.scheduler.handle.clone()
    }

    fn arm<How: Runs<F>, F>(
        &mut self,
        delay: Duration,
        repeat: Repeat,
        task: F,
    ) -> Result<TimerId, Rejected<F>> {
        let timing = Timing { deadline: self.now() + delay, repeat };
        self.start_timer(task, timing, |task, handle| {
            let accounts = handle.accounts();
            How::job(
                task,
                accounts.owe_timer(Debt::new(accounts.current()), delay, repeat.is_some()),
            )
        })
    }

    /// Starts the timer of the job that `make` makes of `value`, or hands `value` back.
    #[inline]
    pub(super) fn start_timer<T>(
        &mut self,
        value: T,
        timing: Timing,
        make: impl FnOnce(T, &Handle) -> Job,
    ) -> Result<TimerId, Rejected<T>> {
        // A cancel from another thread may be about to free a slot.
        self.scheduler.apply_commands();
        let key = match self.scheduler.handle.0.take_timer_key() {
            Ok(key) => key,
            Err(error) => return Err(self.scheduler.refuse(value, error)),
        };
        self.scheduler.timers.insert(key, timing, || make(value, &self.scheduler.handle));
        Ok(TimerId { key, loop_id: self.scheduler.loop_id() })
    }

    #[inline]
    fn change(&mut self, timer: TimerId, deadline: Option<Instant>) -> bool {
        // Another thread may have armed this timer a moment ago.
        self.scheduler.apply_commands();
        timer.loop_id == self.scheduler.loop_id()
            && self.scheduler.change_timer(timer.key, deadline)
    }
}

impl Scheduler {
    /// Hands back work that could not start, which is an error in the reply that it was for.
    pub(crate) fn refuse<T>(&self, value: T, error: crate::Error) -> Rejected<T> {
        let handle = &self.handle;
        handle.refuse(handle.accounts().current(), Rejected::new(value, error))
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Context").field(&self.scheduler.loop_id()).finish()
    }
}
