//! A loop's tasks and timers. This names no platform, so callbacks can borrow it.
//!
//! These types are together because each refers to the next: a [`Job`] is given a [`Context`],
//! which borrows the [`Scheduler`], which holds the jobs.

use core::any::Any;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{Accounts, Debt};
use super::config::LoopConfig;
use super::lent::Lent;
use super::remote::{Line, Link, Remote, Row, rows};
use super::timers::{Command, Timers};
use crate::error::{Error, ErrorKind, Result};
use crate::guard::guard;
use crate::io::WATCH_TOKENS;
use crate::memory::atomics::{AtomicBool, AtomicU32};
use crate::memory::{FixedVec, Inline, Memory, Shared, erasable, size_of_array, total};
use crate::observe::Activity;
use crate::queue::{Key, NIL};
use crate::sync::mpsc::{self, Consumer};
use crate::sync::{Gate, IndexPool, Lock, OneShots, current_thread};
use crate::sys::{Event, Interest, Outcome};
use crate::time::Instant;

/// A loop, as its own tasks, timers and handlers see it. Use it to post tasks, set timers, reach
/// channels and stop the loop.
///
/// It never leaves the loop's thread, so the closures that you give it need not be `Send`. Other
/// threads use a [`Handle`].
///
/// ```
/// use std::time::Duration;
///
/// let mut event_loop = bareloop::EventLoop::new()?;
/// let (period, mut ticks) = (Duration::from_micros(200), 0);
/// event_loop.context().schedule_at_fixed_rate(period, period, move |context| {
///     ticks += 1;
///     if ticks == 5 {
///         context.stop();
///     }
/// })?;
/// event_loop.run()?;
/// # Ok::<(), bareloop::Error>(())
/// ```
pub struct Context<'a> {
    pub(crate) scheduler: &'a mut Scheduler,
    pub(crate) service: Lent<'a>,
}

/// Posts tasks and timers to a loop, and stops it, from any thread.
///
/// No method blocks or allocates. A handle may outlive its loop. Its calls then fail with `Closed`,
/// and hand your closure back.
///
/// ```
/// let mut event_loop = bareloop::EventLoop::new()?;
/// let handle = event_loop.handle();
/// std::thread::spawn(move || handle.post(|context| context.stop()).unwrap());
/// event_loop.run()?;
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Clone)]
pub struct Handle(pub(super) Shared<Remote<Job, FutureNotes>>);

pub(crate) trait Run: Any {
    fn run(&mut self, context: &mut Context<'_>) -> Result<()>;

    fn watch(&mut self) -> Option<&mut dyn Watching> {
        None
    }
}

/// The job of a [watch](super::watch).
pub(crate) trait Watching {
    fn state(&mut self) -> &mut WatchState;
    /// Registers the source with `poller` under a key's bits, or deregisters it.
    fn control(&self, poller: &dyn Any, key: Option<u64>) -> Outcome<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WatchPhase {
    New,
    Active,
    Cancelled,
}

pub(crate) struct WatchState {
    pub(super) phase: WatchPhase,
    pub(super) interest: Interest,
    /// The bits of the events since its last run.
    pub(super) readiness: u32,
    /// A deadline that was set while it was new, or the end of the clock.
    pub(super) timeout: Instant,
}

/// The closure of a task, a timer or a hook, and the channel that it is owed to, if any.
pub(crate) struct Job(pub(super) Inline<dyn Run>, pub(super) Debt);

/// The callback that `ChannelFuture::then` has left for the outcome.
pub(super) trait Complete: Send {
    fn complete(&mut self, context: &mut Context<'_>, outcome: Result<()>) -> Result<()>;
}

/// A function that tidies up a channel, and that channel's key.
pub(crate) type Cleanup = (fn(&mut Context<'_>, Key), Key);

type Reset = fn(&mut Context<'_>, Key, ErrorKind);

/// What a `ChannelFuture` and its promise tell each other, apart from the outcome.
#[derive(Default)]
pub(super) struct FutureNotes {
    pub(super) completion: Option<Inline<dyn Complete>>,
    /// What the channel that gave the completion is owed.
    pub(super) debt: Option<Debt>,
    pub(super) is_milestone: bool,
    /// The future has been dropped, and left no completion.
    pub(super) is_abandoned: bool,
    pub(super) state: PromiseState,
}

/// Where a future's promise waits.
#[derive(Default)]
pub(super) enum PromiseState {
    #[default]
    OnItsWay,
    /// In a channel. This frees its place there, if the future is abandoned.
    Parked(Cleanup),
    /// In the [line](super::line) for room on `source`, between its neighbours.
    InLine { source: Key, before: Before, next: Option<FutureCell> },
}

/// What refers to a future in line.
#[cfg_attr(feature = "completion", derive(Clone))]
pub(super) enum Before {
    Row(u32),
    Future(FutureCell),
}

pub(super) type FutureCell = super::remote::FutureCell<FutureNotes>;

pub(super) trait ErrorHook: FnMut(Activity, Error) {}
impl<F: FnMut(Activity, Error)> ErrorHook for F {}

erasable!(Run);
erasable!(Complete);
erasable!(ErrorHook);

pub struct Scheduler {
    pub(super) tasks: Consumer<Job>,
    pub(super) timers: Timers<Job>,
    pub(super) commands: Consumer<Command<Job>>,
    supervisor: Consumer<Command<Job>>,
    /// Wraps around. A shutdown only looks at whether it has changed.
    pub(crate) tasks_run: u32,
    /// A task, a timer or a hook is running, and not a channel's handler.
    pub(crate) is_in_job: bool,
    /// The task that has just run only queued a write.
    pub(crate) has_written: bool,
    pub(super) running_timer: Option<Key>,
    /// The channel that the running task or timer last reached, and how to reset it should that fail.
    pub(crate) last_reached: Option<(Reset, Key)>,
    /// The index of a channel that it has looked for and not found, or `NIL`.
    pub(crate) last_missed: u32,
    pub(super) error_hook: Option<Inline<dyn ErrorHook>>,
    /// The next row of the line that this turn is to look at, or `NIL`.
    pub(super) next_row: u32,
    /// Some futures in line wait for tasks to run.
    pub(super) has_waiters: bool,
    pub(crate) handle: Handle,
}

/// Room for every timer to be armed and then changed before the loop looks.
const fn max_commands(max_timers: u32) -> u32 {
    max_timers.saturating_mul(2)
}

impl LoopConfig {
    /// Returns the bytes of [`Memory`](crate::Memory) that a loop with these settings needs.
    ///
    /// If it serves channels, add
    /// [`ChannelConfig::memory_size`](crate::ChannelConfig::memory_size).
    pub const fn memory_size(&self) -> usize {
        let LoopConfig { max_tasks, max_timers, max_futures, .. } = *self;
        total![
            mpsc::memory_size::<Job>(max_tasks),
            mpsc::memory_size::<Command<Job>>(max_commands(max_timers)),
            IndexPool::memory_size(max_timers),
            mpsc::memory_size::<Command<Job>>(1),
            Timers::<Job>::memory_size(max_timers.saturating_add(1)),
            OneShots::<Result<()>, FutureNotes>::memory_size(max_futures),
            size_of_array::<Row<FutureNotes>>(rows(max_futures) as usize),
            Shared::<Remote<Job, FutureNotes>>::MEMORY_SIZE,
        ]
    }
}

impl Scheduler {
    pub(super) fn new(memory: &mut Memory, config: &LoopConfig, link: Inline<dyn Link>) -> Self {
        static LOOPS_BUILT: core::sync::atomic::AtomicU32 = core::sync::atomic::AtomicU32::new(0);

        let (task_producer, tasks) = mpsc::new(memory, config.max_tasks);
        let (command_producer, commands) = mpsc::new(memory, max_commands(config.max_timers));
        let (supervisor_producer, supervisor) = mpsc::new(memory, 1);
        let rows = FixedVec::new(memory, rows(config.max_futures) as usize);
        let remote = Remote {
            gate: Gate::new(),
            stop_requested: AtomicBool::new(false),
            tasks: task_producer,
            commands: command_producer,
            timer_keys: IndexPool::new(memory, config.max_timers),
            supervisor: supervisor_producer,
            is_supervised: AtomicBool::new(false),
            futures: OneShots::new(memory, config.max_futures),
            thread: current_thread(),
            reserved: AtomicU32::new(0),
            arrivals: AtomicU32::new(0),
            shortage: AtomicU32::new(0),
            line: Lock::new(Line { rows, first_due: NIL, is_closed: false }),
            has_due_rows: AtomicBool::new(false),
            accounts: Accounts::new(),
            link,
            loop_id: LOOPS_BUILT.fetch_add(1, Relaxed),
        };
        let handle = Handle(Shared::new(memory, remote));
        let timers = Timers::new(memory, config.max_timers + 1);
        Self {
            tasks,
            timers,
            commands,
            supervisor,
            tasks_run: 0,
            is_in_job: false,
            has_written: false,
            running_timer: None,
            last_reached: None,
            last_missed: NIL,
            error_hook: None,
            next_row: NIL,
            has_waiters: false,
            handle,
        }
    }

    pub(crate) fn has_error_hook(&self) -> bool {
        self.error_hook.is_some()
    }

    /// Tells this loop's ids from another's.
    pub(crate) fn loop_id(&self) -> u32 {
        self.handle.0.loop_id
    }

    /// How many pool jobs have yet to give this loop their result.
    pub(crate) fn awaited_jobs(&self) -> u32 {
        self.handle.0.reserved.load(Relaxed)
    }

    #[inline]
    pub(crate) fn count_task(&mut self) {
        self.tasks_run = self.tasks_run.wrapping_add(1);
    }

    #[inline]
    pub(super) fn stop_requested(&self) -> bool {
        self.handle.0.stop_requested.load(Relaxed)
    }

    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Whether there is something to do, other than tasks.
    #[inline]
    pub(super) fn has_requests(&self) -> bool {
        self.has_due_rows() || self.has_commands() || self.stop_requested()
    }

    #[inline]
    fn has_commands(&self) -> bool {
        !(self.commands.is_empty() && self.supervisor.is_empty())
    }

    /// Applies what other threads have asked of timers so far.
    #[inline]
    pub(super) fn apply_commands(&mut self) {
        if self.has_commands() {
            self.apply_queued_commands();
        }
    }

    #[inline(never)]
    fn apply_queued_commands(&mut self) {
        for _ in 0..=self.commands.collect() {
            match self.supervisor.pop().or_else(|| self.commands.pop()) {
                Some(Command::Arm(key, timing, job)) => self.timers.insert(key, timing, || job),
                Some(Command::Change(key, deadline)) => _ = self.change_timer(key, deadline),
                None => break,
            }
        }
    }

    /// Moves a timer, or cancels it if `deadline` is `None`. Returns whether it was there.
    #[inline]
    pub(super) fn change_timer(&mut self, key: Key, deadline: Option<Instant>) -> bool {
        if let Some(watch) = self.watch_state(key) {
            match (watch.phase, deadline) {
                (WatchPhase::Cancelled, _) => return false,
                (WatchPhase::New, Some(deadline)) => watch.timeout = deadline,
                (WatchPhase::Active, None) => watch.phase = WatchPhase::Cancelled,
                // An event has made it due already.
                (WatchPhase::Active, Some(_)) if watch.readiness != 0 => {}
                _ => return self.move_or_remove_timer(key, deadline),
            }
            return self.timers.reset(key, Instant::ZERO);
        }
        self.move_or_remove_timer(key, deadline)
    }

    fn watch_state(&mut self, key: Key) -> Option<&mut WatchState> {
        Some(self.timers.job(key)?.0.watch()?.state())
    }

    /// Makes the event's watch due.
    #[cold]
    pub(super) fn notice_watch(&mut self, event: Event) {
        let key = Key::from_bits(event.token() ^ u64::from(WATCH_TOKENS));
        if self.watch_state(key).map(|watch| watch.readiness |= event.bits).is_some() {
            self.timers.reset(key, Instant::ZERO);
        }
    }

    #[inline]
    fn move_or_remove_timer(&mut self, key: Key, deadline: Option<Instant>) -> bool {
        if let Some(deadline) = deadline {
            let is_there = self.timers.reset(key, deadline);
            self.renew_debt(key);
            return is_there;
        }
        // A job that is out to be run pays when it comes back.
        self.handle.accounts().pay(self.timers.job(key).map_or(Debt::NONE, |job| job.1));
        let Some(dropped) = self.timers.remove(key) else { return false };
        // The supervisor's slot lies beyond the pool's.
        if key.index < self.handle.0.timer_keys.capacity() {
            self.handle.0.timer_keys.give(key.index);
        }
        if let Err(panic) = dropped {
            self.report(Activity::Timer, panic);
        }
        true
    }

    /// Ends a repeating timer or a watch that has just run, if it was only for a channel that has gone.
    /// One miss proves nothing, since a timer for a list of channels drops each when it first misses it.
    pub(super) fn end_if_orphaned(&mut self, key: Key, Debt { account, .. }: Debt) {
        let is_in_vain = self.last_missed == account.index
            && self.last_reached.is_none()
            && self.handle.accounts().key(account.index) != account;
        if self.timers.note_run(key, is_in_vain) {
            self.change_timer(key, None);
        }
    }

    /// Enters a timer's new deadline on the account that it is owed to.
    #[inline]
    pub(super) fn renew_debt(&mut self, key: Key) {
        let Some(job) = self.timers.job(key).filter(|job| job.1.is_some()) else { return };
        let (old, is_watch, accounts) = (job.1, job.0.watch().is_some(), self.handle.accounts());
        if !is_watch {
            let delay =
                self.timers.wheel.deadline(key.index).unwrap_or(Instant::END) - self.handle.now();
            let new = accounts.owe_timer(old, delay, self.timers.repeats(key));
            self.timers.job(key).into_iter().for_each(|job| job.1 = new);
            accounts.pay(old);
        }
    }

    #[cold]
    pub(super) fn report(&mut self, activity: Activity, error: Error) {
        // A panic in the error hook has nowhere left to go.
        let _ = guard(|| match &mut self.error_hook {
            Some(hook) => hook(activity, error),
            None => error.print(),
        });
    }
}
