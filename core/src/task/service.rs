//! A runtime as a loop's service: it takes its sockets' events, and gives the task phase futures.

use core::pin::pin;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll};

use super::config::RuntimeConfig;
use super::executor::{Ending, Executor, MAIN};
use super::failure::{has_failed, is_result};
use super::reactor::Reactor;
use super::received::review_buffers;
use super::run_queue::{Link, RunQueue};
use super::runtime::Runtime;
use super::sleeps::Sleeps;
use super::users::Sockets;
use crate::error::Result;
use crate::event_loop::{Core, EventLoop, Lent, Room, STOPPED, Serve, Service, Step};
use crate::guard::{guard, is_unwinding};
use crate::io::TASK_TOKENS;
use crate::memory::{Memory, Shared, total};
use crate::observe::{Activity, Observer};
use crate::opaque::opaque_debug;
use crate::queue::Key;
use crate::sys::{During, Event, Native, Platform};
use crate::time::Instant;

/// The [`Service`] of a loop that has a [`Runtime`]. It wraps the service `S` that the loop had
/// before, and you do not use it directly.
pub struct Tasks<S = (), P: Platform = Native> {
    pub(crate) inner: S,
    reactor: Shared<Reactor<P>>,
    /// The reactor's executor, cached here to save a pointer chase on each poll.
    executor: Shared<Executor>,
    run_queue: RunQueue,
    /// The future of `block_on` is next. It is on that function's stack, so that function polls it.
    is_main_due: bool,
}

opaque_debug!([S, P: Platform] Tasks<S, P>);

impl<S, P: Platform> Tasks<S, P> {
    #[cold]
    #[inline(never)]
    fn end_poll(&mut self, signal: u32) {
        if self.executor.trail.has_news() {
            self.reactor.heed_trail(signal);
        }
        self.run_queue.note_yield(signal);
    }

    fn end(&mut self, may_wait: bool) {
        self.reactor.budget.lift();
        self.reactor
            .stop(may_wait, || self.executor.stop(|signal| self.run_queue.take_future(signal)));
        review_buffers(self.reactor.clone());
    }
}

/// Futures and their runtime hold each other, so the futures have to be dropped from here.
impl<S, P: Platform> Drop for Tasks<S, P> {
    fn drop(&mut self) {
        self.end(!is_unwinding());
    }
}

impl<S: Serve<P>, P: Platform> Serve<P> for Tasks<S, P> {
    const HAS_RUNTIME: bool = true;

    fn lend(&mut self) -> Lent<'_> {
        Lent { runtime: Some(&*self.reactor), ..self.inner.lend() }
    }

    #[inline]
    fn has_current(&self) -> bool {
        self.inner.has_current()
    }

    #[inline]
    fn work<O: Observer>(&mut self, core: &mut Core<P, O>, event: Option<Event>) {
        match event {
            Some(event) if event.token() as u32 & TASK_TOKENS != 0 => {
                let woken = self.reactor.notice(event, |signal| self.run_queue.wake(signal));
                core.check(Activity::Task, woken);
            }
            _ => self.inner.work(core, event),
        }
    }

    fn has_backlog(&self) -> bool {
        self.executor.has_new_deadline.load(Relaxed) || self.inner.has_backlog()
    }

    fn begin_turn(&mut self) {
        self.executor.has_new_deadline.store(false, Relaxed);
        self.run_queue.begin_turn();
        self.inner.begin_turn();
    }

    fn begin_pass(&mut self) {
        self.inner.begin_pass();
    }

    fn admit_task<O: Observer>(&mut self, core: &mut Core<P, O>) -> bool {
        self.inner.admit_task(core)
    }

    fn holds_tasks(&self) -> bool {
        self.inner.holds_tasks()
    }

    fn admits_timer(&self) -> bool {
        self.inner.admits_timer()
    }

    fn room_on(&mut self, source: Key) -> Room {
        self.inner.room_on(source)
    }

    fn take_next(&mut self) -> bool {
        self.inner.take_next()
    }

    fn deadline(&self) -> Option<Instant> {
        let sleep = self.executor.sleeps.with(|sleeps| sleeps.wheel.next_deadline());
        Instant::earliest(Instant::earliest(sleep, self.reactor.deadline()), self.inner.deadline())
    }

    fn expire<O: Observer>(&mut self, core: &mut Core<P, O>, now: Instant) {
        core.check(Activity::Timer, Sleeps::expire(&self.executor.sleeps, now));
        if let Some((activity, error)) = self.reactor.retry(now) {
            core.report(activity, error);
        }
        self.reactor.expire(now);
        self.inner.expire(core, now);
    }

    fn stop<O: Observer>(&mut self, core: &mut Core<P, O>) {
        self.end(false);
        self.inner.stop(core);
    }

    fn wake_tasks(&mut self, events: &[Event]) -> usize {
        wake_tasks(&mut self.reactor.sockets.borrow_mut(), &mut self.run_queue, events)
    }

    #[inline]
    fn has_woken(&self) -> bool {
        self.run_queue.has_woken() || self.executor.signals.has_inbox()
    }

    fn collect_woken(&mut self, limit: u32) -> u32 {
        if self.executor.signals.has_inbox() {
            self.run_queue.collect(&self.executor);
        }
        self.run_queue.count(limit)
    }

    #[inline(always)]
    fn poll_woken<O: Observer>(&mut self, core: &mut Core<P, O>) -> bool {
        let Self { reactor, executor, run_queue, .. } = self;
        let (signal, link) = loop {
            if let Some(next) = run_queue.pop() {
                break next;
            }
            core::hint::cold_path();
            if !executor.signals.has_inbox() {
                return false;
            }
            run_queue.collect(executor);
        };
        core.scheduler.count_task();
        let Link { future: Some(future), waker, ending, .. } = link else {
            core::hint::cold_path();
            self.is_main_due = signal == MAIN;
            return true;
        };
        let (executor, began) = (&**executor, core.begin_callback(Activity::Task, None));
        let mut fail = |why| {
            core::hint::cold_path();
            *ending = why;
            Poll::Ready(())
        };
        let polled = match (waker.is_aborted(), waker.begin_poll()) {
            (true, _) => fail(Ending::Aborted),
            (false, waker) => executor.poll(signal, || {
                reactor.budget.grant(waker);
                let polled = guard(|| future.poll(&mut Context::from_waker(waker)));
                polled.unwrap_or_else(|_| fail(Ending::Panicked))
            }),
        };
        let failure = if polled.is_pending() { None } else { reactor.end(signal, link).err() };
        core.end_callback(Activity::Task, None, began);
        failure.into_iter().for_each(|error| core.report(Activity::Task, error));
        if executor.trail.has_news() || link.waker.is_queued() {
            self.end_poll(signal);
        }
        true
    }
}

impl<P: Platform> Reactor<P> {
    /// Ends a task and its streams. The error is for the error hook.
    #[cold]
    #[inline(never)]
    fn end(&self, signal: u32, Link { future, ending, .. }: &mut Link) -> Result<()> {
        self.budget.lift();
        let (has_failed, report) = self.executor.end(signal - 1, future, core::mem::take(ending));
        self.end_task(signal, has_failed);
        report
    }
}

/// It is apart so that the compiler can keep both tables' addresses in registers. An event that needs more
/// is left to [`Reactor::notice`], and takes no harm from being seen twice.
#[inline(never)]
fn wake_tasks<P: Platform>(
    sockets: &mut Sockets<P>,
    run_queue: &mut RunQueue,
    events: &[Event],
) -> usize {
    let mut rest = events;
    while let [event, later @ ..] = rest
        && event.is_plain_input()
        && let Some((_, false)) = sockets.notice(*event, |signal| run_queue.wake(signal))
    {
        rest = later;
    }
    events.len() - rest.len()
}

impl<const SIZE: usize> RuntimeConfig<SIZE> {
    /// Returns the bytes of [`Memory`] that a runtime with these settings needs on platform `P`.
    pub const fn memory_size<P: Platform>(&self) -> usize {
        total![
            Executor::memory_size(self),
            Reactor::<P>::memory_size(self),
            RunQueue::memory_size(self.max_spawned.saturating_add(1)),
        ]
    }
}

/// A loop that has been given a runtime, and that runtime.
pub(super) type WithRuntime<S, P, O, const SIZE: usize> =
    (EventLoop<Tasks<S, P>, P, O>, Runtime<P, SIZE>);

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<S, P, O> {
    /// Works like `with_runtime`, but does not allocate. It also fails if `memory` is smaller than
    /// [`RuntimeConfig::memory_size`].
    pub fn with_runtime_in<const SIZE: usize>(
        self,
        config: RuntimeConfig<SIZE>,
        mut memory: Memory,
    ) -> Result<WithRuntime<S, P, O, SIZE>> {
        const { assert!(!S::HAS_RUNTIME, "a loop can have only one runtime") };
        config.check()?;
        memory.require(config.memory_size::<P>())?;
        let executor = Executor::new(&mut memory, &config, self.handle());
        let reactor = Reactor::new(&mut memory, &self.core.selector, executor.clone(), &config)?;
        let runtime = Runtime { reactor: reactor.clone() };
        let run_queue = RunQueue::new(&mut memory, config.max_spawned + 1);
        let tasks = |inner| Tasks { inner, reactor, executor, run_queue, is_main_due: false };
        Ok((self.wrap_service(tasks), runtime))
    }
}

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<Tasks<S, P>, P, O> {
    /// Runs the loop until `future` is ready, and returns its output. Other tasks are kept, and go
    /// on when the loop is next run.
    ///
    /// `future` stays on the caller's stack, so it can borrow and be of any size. A panic in it
    /// unwinds into the caller. Fails with `Closed` if the loop stops first, and otherwise as
    /// [`Self::run`] does.
    pub fn block_on<F: IntoFuture>(&mut self, future: F) -> Result<F::Output> {
        let (mut future, mut output) = (pin!(future.into_future()), None);
        let executor = self.service.executor.clone();
        executor.signals.begin(MAIN, 0, is_result::<F::Output>());
        executor.signals.wake(MAIN);
        executor.has_main.store(true, Relaxed);
        loop {
            match self.step(false) {
                Step::Worked => {}
                Step::Wait(timeout) => self
                    .wait(timeout)
                    .inspect_err(|_| executor.has_main.store(false, Relaxed))
                    .during("wait for events")?,
                Step::TurnEnded if output.is_none() => {}
                Step::TurnEnded | Step::Stopped => return output.ok_or(STOPPED),
            }
            if core::mem::take(&mut self.service.is_main_due) && output.is_none() {
                let polled = self.core.observed(Activity::Task, None, |_| {
                    let waker = self.service.run_queue.waker(MAIN).begin_poll();
                    self.service.reactor.budget.grant(waker);
                    executor.poll(MAIN, || future.as_mut().poll(&mut Context::from_waker(waker)))
                });
                if let Poll::Ready(value) = polled {
                    let has_failed = has_failed(&value, executor.has_failed_in_time(MAIN));
                    if has_failed {
                        executor.trail.cut_dropped();
                    }
                    self.service.reactor.end_task(MAIN, has_failed);
                    executor.has_main.store(false, Relaxed);
                    output = Some(value);
                }
                self.service.end_poll(MAIN);
            }
        }
    }
}
