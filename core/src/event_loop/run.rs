//! The ways to run a loop, and its hooks. `turn` is the algorithm that they all step through.

use core::fmt;
use core::time::Duration;

use super::accounts::Debt;
use super::job::{Repeated, Runs, TaskResult};
use super::scheduler::{Context, Handle};
use super::service::Service;
use super::strategy::{LoopStatus, Wait};
use super::turn::{EventLoop, Phase, Step};
use crate::error::{Error, Result};
use crate::memory::{Inline, check_capture};
use crate::observe::{Activity, Observer};
use crate::sys::{During, Platform, Poller, Timeout, impl_source};

/// Tells an outer event loop when to call [`EventLoop::drive`] again.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Resume {
    /// Call again when the loop's descriptor is readable.
    WhenReadable,
    /// Call again when the descriptor is readable, or after this long, which may be zero.
    Within(Duration),
    /// The loop has stopped, so do not call again.
    Never,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    UntilStopped,
    OneTurn,
    OneTurnWithoutBlocking,
}

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<S, P, O> {
    /// Runs the loop on this thread until it is asked to stop.
    ///
    /// When it stops, the loop refuses new tasks, runs those that are queued, and closes its
    /// sockets without waiting for their peers. A stream that is not idle is reset. Timers that are
    /// not yet due never run. A loop cannot be restarted.
    ///
    /// Errors in callbacks go to [the error hook](Self::on_error). This call fails only if the
    /// kernel refuses the wait itself.
    #[inline(never)]
    pub fn run(&mut self) -> Result<()> {
        self.run_turns(Extent::UntilStopped).map(drop)
    }

    /// Runs one turn: a wait, which may block, and then I/O, timers and tasks. Returns false once
    /// the loop has stopped, and fails as [`Self::run`] does.
    pub fn turn(&mut self) -> Result<bool> {
        self.run_turns(Extent::OneTurn)
    }

    /// Runs one turn without blocking, so that this loop can live inside another.
    ///
    /// Have the outer loop watch this one's descriptor (`AsFd`) for input, level-triggered, and
    /// call again when the result says. Fails as [`Self::run`] does.
    pub fn drive(&mut self) -> Result<Resume> {
        if !self.run_turns(Extent::OneTurnWithoutBlocking)? {
            return Ok(Resume::Never);
        }
        // The next turn goes as far as its wait, so the gate is set while the foreign loop sleeps.
        let _entered = super::off_loop::enter(&self.core.scheduler.handle);
        while self.turn.phase.precedes_wait() {
            self.step(false);
        }
        let may_sleep = self.turn.phase == Phase::Wait && !self.core.selector.poller.has_changes();
        Ok(match self.turn.timeout {
            Timeout::Never if may_sleep => Resume::WhenReadable,
            Timeout::Until(deadline) if may_sleep => Resume::Within(deadline - self.core.now()),
            _ => Resume::Within(Duration::ZERO),
        })
    }

    /// Returns false once the loop has stopped.
    fn run_turns(&mut self, extent: Extent) -> Result<bool> {
        let _entered = super::off_loop::enter(&self.core.scheduler.handle);
        loop {
            if S::HAS_RUNTIME {
                self.step_through_runtime();
            }
            let timeout = match self.step(extent == Extent::UntilStopped) {
                Step::Wait(_) if extent == Extent::OneTurnWithoutBlocking => Timeout::Now,
                Step::Wait(timeout) => timeout,
                Step::TurnEnded if extent != Extent::UntilStopped => return Ok(true),
                Step::TurnEnded | Step::Worked => continue,
                Step::Stopped => return Ok(false),
            };
            self.wait(timeout).during("wait for events")?;
        }
    }

    /// Returns the loop's context, with which its own thread can post tasks and set timers before
    /// or between turns.
    pub fn context(&mut self) -> Context<'_> {
        self.rouse();
        Context { scheduler: &mut self.core.scheduler, service: self.service.lend() }
    }

    /// Ends a sleep that `drive` has announced, since the caller is about to add work.
    pub(crate) fn rouse(&self) {
        if self.turn.phase == Phase::Wait {
            self.core.scheduler.handle.0.notify();
        }
    }

    /// Returns a handle with which other threads can reach this loop.
    pub fn handle(&self) -> Handle {
        self.core.scheduler.handle.clone()
    }

    /// Returns the observer that the loop was built with.
    pub fn observer(&self) -> &O {
        &self.core.observer
    }

    /// Sets how each turn waits. The default is always [`Wait::Block`].
    ///
    /// ```
    /// use bareloop::{EventLoop, Wait};
    ///
    /// // Spin while events keep coming, and sleep when they stop.
    /// EventLoop::new()?.set_wait_strategy(|status| match status.last_events {
    ///     0 => Wait::Block,
    ///     _ => Wait::BusyWait,
    /// });
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn set_wait_strategy<F: FnMut(LoopStatus) -> Wait + 'static>(&mut self, strategy: F) {
        check_capture::<F>();
        self.strategy = Some(Inline::new(strategy));
    }

    /// Sets the hook that runs in every turn, after the task phase.
    ///
    /// ```
    /// use bareloop::{EventLoop, LoopConfig};
    ///
    /// // A log is best flushed once for each batch of tasks, and synced when there is nothing to do.
    /// let mut event_loop = EventLoop::builder().config(LoopConfig::new().clock_check_interval(8)).build()?;
    /// event_loop.after_tasks(|_| println!("flush"));
    /// event_loop.before_sleep(|context| context.stop());
    /// event_loop.run()?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn after_tasks<F, R>(&mut self, hook: F)
    where
        F: FnMut(&mut Context<'_>) -> R + 'static,
        R: TaskResult,
    {
        self.after_tasks = Some(Repeated::job(hook, Debt::NONE));
    }

    /// Sets the hook that runs when the loop is about to block. If the hook adds work, the loop
    /// does that without sleeping first.
    pub fn before_sleep<F, R>(&mut self, hook: F)
    where
        F: FnMut(&mut Context<'_>) -> R + 'static,
        R: TaskResult,
    {
        self.before_sleep = Some(Repeated::job(hook, Debt::NONE));
    }

    /// Sets the hook for errors that nothing else handled, and for panics. The loop goes on.
    ///
    /// A loop has one hook. A second replaces the first, which gets an `InvalidInput` error that says
    /// so. The default prints a line to standard error, or does nothing without std.
    pub fn on_error<F: FnMut(Activity, Error) + 'static>(&mut self, hook: F) {
        check_capture::<F>();
        if self.core.scheduler.error_hook.is_some() {
            let replaced =
                Error::invalid("a loop has one error hook, and on_error has replaced this one");
            self.core.scheduler.report(Activity::Hook, replaced);
        }
        self.core.scheduler.error_hook = Some(Inline::new(hook));
    }
}

impl_source!([S, O] EventLoop<S, _, O>, |event_loop| event_loop.core.selector.poller.fd());

impl<S, P: Platform, O> fmt::Debug for EventLoop<S, P, O> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("EventLoop").field("phase", &self.turn.phase).finish_non_exhaustive()
    }
}

static_assertions::assert_not_impl_any!(EventLoop: Send, Sync);
