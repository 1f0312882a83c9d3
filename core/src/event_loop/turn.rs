//! The turn, as a state machine.
//!
//! Invariant: a step runs at most one callback and never blocks. Only [`EventLoop::wait`] can,
//! so a real thread, a foreign loop and the simulator all run these same steps.

use core::mem::MaybeUninit;
use core::time::Duration;

use super::config::{LoopConfig, TaskShare};
use super::line::serve_line;
use super::scheduler::Job;
use super::service::{Core, Service};
use super::strategy::{LoopStatus, Strategy, Wait};
use crate::error::{ErrorKind, Result};
use crate::guard::guard;
use crate::io::{TASK_TOKENS, WATCH_TOKENS};
use crate::memory::Inline;
use crate::observe::{Activity, Budget, Observation, Observer};
use crate::sys::{Event, MAX_EVENTS, Native, Outcome, Platform, Timeout};
use crate::time::Instant;

/// So many writes from handles run in a turn beside its other tasks. Each costs far less than the send
/// that it would need by itself in a later turn.
const MAX_GATHERED: u32 = 4096;

/// An event loop, which runs tasks, timers and channels on one thread.
///
/// [`EventLoop::new`] builds one for tasks and timers, and
/// [`Builder::serve`](crate::Builder::serve) one that also serves connections. A loop stays on the
/// thread that built it, and other threads reach it through a [`Handle`](crate::Handle). After it
/// is built, it never allocates.
///
/// ```
/// use std::time::Duration;
///
/// let mut event_loop = bareloop::EventLoop::new()?;
/// event_loop.context().schedule(Duration::from_millis(1), |context| context.stop())?;
/// event_loop.run()?;
/// # Ok::<(), bareloop::Error>(())
/// ```
pub struct EventLoop<S = (), P: Platform = Native, O = ()> {
    pub(crate) service: S,
    pub(crate) core: Core<P, O>,
    pub(super) config: LoopConfig,
    pub(super) turn: Turn,
    pub(super) strategy: Option<Inline<dyn Strategy>>,
    pub(super) after_tasks: Option<Job>,
    pub(super) before_sleep: Option<Job>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    ChooseWait,
    BeforeSleep,
    /// For [`Turn::timeout`].
    Wait,
    Events,
    Backlog,
    Timers,
    Tasks,
    /// Lets threads that have filled the queue with writes go on, while those are being sent.
    Refill,
    AfterTasks,
    /// A second pass over the backlog, so that what timers and tasks wrote leaves in this turn.
    Flush,
    /// Ends the waits for room that this turn has made.
    Line,
    LastTasks,
    Closing,
    Stopped,
}

impl Phase {
    pub(super) fn precedes_wait(self) -> bool {
        matches!(self, Self::ChooseWait | Self::BeforeSleep)
    }
}

pub(crate) enum Step {
    Worked,
    /// Call [`EventLoop::wait`].
    Wait(Timeout),
    TurnEnded,
    Stopped,
}

pub(super) struct Turn {
    pub(super) phase: Phase,
    pub(super) timeout: Timeout,
    event_count: usize,
    next_event: usize,
    phase_start: Instant,
    io_time: Duration,
    /// Whether this turn's I/O is timed, to give tasks their share. After a turn of nothing but
    /// I/O it is not, which saves a clock read, and any tasks get their least share.
    is_timed: bool,
    /// Timers or tasks to go before the phase's budget is looked at.
    countdown: u32,
    /// When tasks must stop, unless they are bounded by count.
    task_deadline: Option<Instant>,
    /// How many of this turn's tasks have been writes that counted against no budget.
    gathered: u32,
    events: [Event; MAX_EVENTS],
}

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<S, P, O> {
    pub(super) fn assemble(config: LoopConfig, core: Core<P, O>, service: S) -> Self {
        let turn = Turn {
            phase: Phase::ChooseWait,
            timeout: Timeout::Now,
            event_count: 0,
            next_event: 0,
            phase_start: Instant::ZERO,
            io_time: Duration::ZERO,
            is_timed: false,
            countdown: 0,
            task_deadline: None,
            gathered: 0,
            events: [Event::default(); MAX_EVENTS],
        };
        Self { service, core, config, turn, strategy: None, after_tasks: None, before_sleep: None }
    }

    /// The one driver. With `may_skip`, a turn of nothing but I/O runs on into the next turn's wait,
    /// and so has no [`Step::TurnEnded`].
    #[inline(always)]
    pub(crate) fn step(&mut self, may_skip: bool) -> Step {
        if self.step_io() {
            Step::Worked
        } else if may_skip && self.skip_to_wait() {
            Step::Wait(Timeout::Never)
        } else {
            self.step_phase()
        }
    }

    /// One step for the current source, or else for the next event. Returns false if there is none.
    #[inline(always)]
    fn step_io(&mut self) -> bool {
        // A source keeps its place, whatever the phase, until it is done or its budget is spent.
        let current = self.service.has_current();
        if !current && self.turn.next_event >= self.turn.event_count {
            return false;
        }
        // Without a runtime no token is a task's, and one bit is quicker to test than two.
        let watches = if S::HAS_RUNTIME { WATCH_TOKENS } else { TASK_TOKENS };
        match (!current).then(|| self.take_event()) {
            Some(event) if event.token() as u32 >= watches => {
                self.core.scheduler.notice_watch(event)
            }
            event => self.service.work(&mut self.core, event),
        }
        true
    }

    /// Takes the steps that [`Self::step`] would, for as long as they are a runtime's: events that only wake
    /// its tasks, or polls with no closure to take turns with. Neither can make a source current.
    #[inline(always)]
    pub(super) fn step_through_runtime(&mut self) {
        let Turn { phase, events, next_event, event_count, .. } = &mut self.turn;
        match phase {
            Phase::Events if !O::ENABLED && !self.service.has_current() => {
                *next_event += self.service.wake_tasks(&events[*next_event..*event_count]);
            }
            Phase::Tasks if !self.service.has_current() => self.poll_futures(),
            _ => {}
        }
    }

    #[inline(never)]
    fn poll_futures(&mut self) {
        let Self { turn, core, service, .. } = self;
        let mut left = turn.countdown;
        while left > 0 && !core.scheduler.has_tasks() && service.poll_woken(core) {
            left -= 1;
        }
        turn.countdown = left;
    }

    #[inline(always)]
    fn step_phase(&mut self) -> Step {
        let phase = self.turn.phase;
        self.turn.phase = match phase {
            Phase::ChooseWait => self.choose_wait(),
            Phase::BeforeSleep => self.before_sleep_then_announce(),
            Phase::Wait => return Step::Wait(self.turn.timeout),
            Phase::Events => self.begin_pass(Phase::Backlog),
            Phase::Backlog if self.service.take_next() => Phase::Backlog,
            Phase::Backlog => self.begin_timers(),
            Phase::Timers => self.run_timer(),
            Phase::Tasks => self.run_task(),
            Phase::Refill if serve_line(&mut self.core, &mut self.service) => Phase::Refill,
            Phase::Refill | Phase::AfterTasks => self.run_after_tasks(),
            Phase::Flush if self.service.take_next() => Phase::Flush,
            Phase::Flush if self.core.scheduler.take_line(&self.service) => Phase::Line,
            Phase::Line if serve_line(&mut self.core, &mut self.service) => Phase::Line,
            Phase::Flush | Phase::Line if self.core.scheduler.stop_requested() => {
                self.close_queues()
            }
            Phase::Flush | Phase::Line => {
                self.turn.phase = Phase::ChooseWait;
                return Step::TurnEnded;
            }
            Phase::LastTasks if serve_line(&mut self.core, &mut self.service) => Phase::LastTasks,
            Phase::LastTasks => self.run_last_task(),
            Phase::Closing if self.service.take_next() => Phase::Closing,
            Phase::Closing if self.service.has_backlog() => {
                self.service.begin_turn();
                self.begin_pass(Phase::Closing)
            }
            Phase::Closing | Phase::Stopped => {
                self.turn.phase = Phase::Stopped;
                return Step::Stopped;
            }
        };
        Step::Worked
    }

    /// Goes from the last event straight to the next turn's wait, if every phase in between would
    /// find nothing to do. Returns whether it has. An observer hears what it would have heard anyway.
    #[inline(always)]
    fn skip_to_wait(&mut self) -> bool {
        let has_hooks =
            self.strategy.is_some() || self.after_tasks.is_some() || self.before_sleep.is_some();
        if S::HAS_RUNTIME
            || self.turn.phase != Phase::Events
            || has_hooks
            || self.has_deadline()
            || self.core.scheduler.has_line()
        {
            return false;
        }
        // Work that is posted from here on writes a wake, so one look at the queues is enough.
        let elided = self.core.scheduler.handle.0.gate.announce_sleep();
        if self.has_work() {
            let (written, later) = self.core.scheduler.handle.0.gate.wake_up();
            self.observe_wakes((written, elided + later));
            return false;
        }
        if O::ENABLED {
            let io_time = self.core.now() - self.turn.phase_start;
            self.core.observer.observe(Observation::IoPhase(io_time));
            self.core.observer.observe(Observation::Turn);
            self.observe_wakes((0, elided));
        }
        self.turn.phase = self.begin_wait(Timeout::Never);
        self.turn.is_timed = false;
        true
    }

    #[inline(always)]
    fn has_work(&self) -> bool {
        self.has_tasks() || self.core.scheduler.has_requests() || self.service.has_backlog()
    }

    #[inline]
    fn has_tasks(&self) -> bool {
        self.core.scheduler.has_tasks() && !self.service.holds_tasks() || self.service.has_woken()
    }

    fn deadline(&self) -> Option<Instant> {
        Instant::earliest(self.core.scheduler.timers.wheel.next_deadline(), self.service.deadline())
    }

    #[inline(always)]
    fn has_deadline(&self) -> bool {
        !self.core.scheduler.timers.wheel.is_empty() || self.service.deadline().is_some()
    }

    fn choose_wait(&mut self) -> Phase {
        self.turn.is_timed = matches!(self.config.task_share, TaskShare::Ratio(..100));
        self.core.observer.observe(Observation::Turn);
        self.service.begin_turn();
        match self.ask_strategy() {
            Wait::Continue => self.begin_io(0),
            Wait::Block if !self.has_work() => Phase::BeforeSleep,
            Wait::Block | Wait::BusyWait => self.begin_wait(Timeout::Now),
        }
    }

    fn ask_strategy(&mut self) -> Wait {
        if self.strategy.is_none() {
            return Wait::Block;
        }
        let status = LoopStatus {
            has_work: self.has_work(),
            last_events: self.turn.event_count,
            next_timer: self.deadline().map(|deadline| deadline - self.core.now()),
        };
        guard(|| self.strategy.as_mut().map_or(Wait::Block, |strategy| strategy(status)))
            .unwrap_or_else(|panic| {
                self.core.report(Activity::Hook, panic);
                Wait::Block
            })
    }

    fn before_sleep_then_announce(&mut self) -> Phase {
        if let Some(hook) = &mut self.before_sleep {
            _ = run(&mut self.core, &mut self.service, Activity::Hook, hook);
        }
        let timeout = match self.deadline() {
            Some(deadline) if deadline <= self.core.now() => return self.begin_wait(Timeout::Now),
            Some(deadline) => Timeout::Until(deadline),
            None => Timeout::Never,
        };
        let elided = self.core.scheduler.handle.0.gate.announce_sleep();
        self.observe_wakes((0, elided));
        // A post from before the announcement wrote no wake, so look once more.
        self.begin_wait(if self.has_work() { Timeout::Now } else { timeout })
    }

    fn begin_wait(&mut self, timeout: Timeout) -> Phase {
        if O::ENABLED {
            let timeout = match timeout {
                Timeout::Now => Some(Duration::ZERO),
                Timeout::Until(deadline) => Some(deadline - self.core.now()),
                Timeout::Never => None,
            };
            self.core.observer.observe(Observation::Wait { timeout });
        }
        self.turn.timeout = timeout;
        Phase::Wait
    }

    /// The wait that a step asked for. If it fails, the next step asks again.
    #[inline(always)]
    pub(crate) fn wait(&mut self, timeout: Timeout) -> Outcome<()> {
        debug_assert_eq!(self.turn.phase, Phase::Wait, "only the wait phase may block");
        let batch = self.core.selector.wait_once(&mut self.turn.events, timeout)?;
        self.core.observer.observe(Observation::Woke { events: batch.len });
        self.turn.phase = self.begin_io(batch.len);
        Ok(())
    }

    fn observe_wakes(&mut self, (written, elided): (u64, u64)) {
        if written + elided > 0 {
            self.core.observer.observe(Observation::Wakes { written, elided });
        }
    }

    fn begin_io(&mut self, event_count: usize) -> Phase {
        let wakes = self.core.scheduler.handle.0.gate.wake_up();
        self.observe_wakes(wakes);
        (self.turn.event_count, self.turn.next_event) = (event_count, 0);
        if O::ENABLED || self.turn.is_timed {
            self.turn.phase_start = self.core.now();
        }
        Phase::Events
    }

    #[inline]
    fn take_event(&mut self) -> Event {
        let event = self.turn.events[self.turn.next_event % MAX_EVENTS];
        self.turn.next_event += 1;
        self.core.observer.observe(Observation::Ready(event));
        event
    }

    fn begin_pass(&mut self, phase: Phase) -> Phase {
        self.service.begin_pass();
        phase
    }

    fn begin_timers(&mut self) -> Phase {
        self.core.scheduler.apply_commands();
        // A turn of nothing but I/O does not read the clock again.
        if !O::ENABLED && !self.has_tasks() && !self.has_deadline() {
            return Phase::AfterTasks;
        }
        let now = self.core.now();
        let io_time = now - self.turn.phase_start;
        self.turn.io_time = if self.turn.is_timed { io_time } else { Duration::ZERO };
        self.core.observer.observe(Observation::IoPhase(io_time));
        self.core.scheduler.timers.wheel.advance(now);
        self.service.expire(&mut self.core, now);
        self.turn.countdown = self.config.timer_budget;
        Phase::Timers
    }

    fn run_timer(&mut self) -> Phase {
        let scheduler = &mut self.core.scheduler;
        scheduler.apply_commands();
        if self.turn.countdown == 0 && scheduler.timers.wheel.has_due() {
            self.core.observer.observe(Observation::BudgetSpent(Budget::Timers));
            return self.begin_tasks();
        }
        let Some(firing) = scheduler.timers.pop_due() else { return self.begin_tasks() };
        self.turn.countdown -= 1;
        self.fire(firing);
        Phase::Timers
    }

    fn begin_tasks(&mut self) -> Phase {
        if !self.has_tasks() {
            return Phase::AfterTasks;
        }
        // Tasks that are bounded by time need not be counted.
        let limit = if self.config.task_share == TaskShare::Ratio(100) { u32::MAX } else { 1 };
        let queued = self.core.scheduler.tasks.collect() + self.service.collect_woken(limit);
        self.turn.phase_start = self.core.now();
        let allowance = self.config.task_share.allowance(self.turn.io_time);
        self.turn.task_deadline = allowance.map(|allowance| self.turn.phase_start + allowance);
        self.turn.countdown =
            if allowance.is_some() { self.config.clock_check_interval } else { queued };
        Phase::Tasks
    }

    #[inline(always)]
    fn run_task(&mut self) -> Phase {
        if self.turn.countdown == 0 && self.has_tasks() {
            if self.turn.task_deadline.is_none_or(|deadline| self.core.now() >= deadline) {
                self.core.observer.observe(Observation::BudgetSpent(Budget::Tasks));
                return self.end_tasks();
            }
            self.turn.countdown = self.config.clock_check_interval;
        }
        if self.turn.countdown == 0 || !self.run_closure_or_future() {
            return self.end_tasks();
        }
        match core::mem::take(&mut self.core.scheduler.has_written)
            && self.turn.gathered < MAX_GATHERED
        {
            true => self.turn.gathered += 1,
            false => self.turn.countdown -= 1,
        }
        Phase::Tasks
    }

    /// The two kinds take turns, so that a flood of one cannot starve the other.
    #[inline(always)]
    fn run_closure_or_future(&mut self) -> bool {
        let scheduler = &self.core.scheduler;
        let is_future_next =
            S::HAS_RUNTIME && (scheduler.tasks_run.is_multiple_of(2) || !scheduler.has_tasks());
        if !is_future_next {
            return self.run_admitted_task() || self.service.poll_woken(&mut self.core);
        }
        self.service.poll_woken(&mut self.core) || self.run_admitted_task()
    }

    #[inline(always)]
    fn run_admitted_task(&mut self) -> bool {
        self.core.scheduler.has_tasks()
            && self.service.admit_task(&mut self.core)
            && self.run_next_task()
    }

    fn run_next_task(&mut self) -> bool {
        // A task's run moves its closure out, which leaves nothing to drop.
        let mut place = MaybeUninit::uninit();
        let Some(task) = self.core.scheduler.tasks.pop_into(&mut place) else { return false };
        self.core.scheduler.count_task();
        _ = run(&mut self.core, &mut self.service, Activity::Task, task);
        self.core.scheduler.handle.accounts().pay(task.1);
        true
    }

    fn end_tasks(&mut self) -> Phase {
        if O::ENABLED {
            let elapsed = self.core.now() - self.turn.phase_start;
            self.core.observer.observe(Observation::TaskPhase(elapsed));
        }
        let is_refill_due = core::mem::take(&mut self.turn.gathered) > 0
            && self.core.scheduler.take_line(&self.service);
        if is_refill_due { Phase::Refill } else { Phase::AfterTasks }
    }

    fn run_after_tasks(&mut self) -> Phase {
        if let Some(hook) = &mut self.after_tasks {
            _ = run(&mut self.core, &mut self.service, Activity::Hook, hook);
        }
        self.begin_pass(Phase::Flush)
    }

    /// From here on every post is handed back, so the last tasks are a finite set.
    fn close_queues(&mut self) -> Phase {
        self.core.scheduler.tasks.close();
        self.core.scheduler.commands.close();
        self.core.scheduler.close_line();
        Phase::LastTasks
    }

    fn run_last_task(&mut self) -> Phase {
        if self.run_next_task() {
            return Phase::LastTasks;
        }
        self.service.stop(&mut self.core);
        Phase::Closing
    }
}

/// Runs a task, a timer or a hook, and reports its failure.
#[cfg_attr(feature = "sim", track_caller)]
pub(super) fn run<P: Platform, O: Observer>(
    core: &mut Core<P, O>,
    service: &mut impl Service<P>,
    activity: Activity,
    job: &mut Job,
) -> Result<(), ErrorKind> {
    core.run(service, (activity, job.1), |context| job.run(context))
}
