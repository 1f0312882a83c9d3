//! The table of spawned tasks, and each one's life.
//!
//! ```text
//!    spawn         the loop takes it            ready, panic or abort            handle gone
//!   ───────► New ─────────────────────► Running ─────────────────────► Finished ───────────► vacant
//! ```
//!
//! Invariant: no table is borrowed while the user's code runs, be that a poll, a drop or a waker.
//! So all of those may spawn, abort and sleep. Other threads may too, which is why the tables have
//! locks. Polling a task that is running takes none.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use core::task::Waker;

use super::config::RuntimeConfig;
use super::failure::is_result;
use super::sleeps::Sleeps;
use super::storage::{Pinned, Storage};
use super::trail::Trail;
use super::wakers::{STILL, Signals, WORKING, WaitReason};
use crate::error::{Error, ErrorKind, PANICKED, Result};
use crate::event_loop::{Handle, STOPPED};
use crate::guard::guard;
use crate::memory::{Memory, Shared, total};
use crate::queue::{Key, NIL, SlotTable};
use crate::sync::Lock;
use crate::sync::Rejected;
use crate::sync::polling::{self, AWAITS_WORK, HAS_DROPPED};

const ABORTED: Error = Error::new(ErrorKind::Cancelled, "the task was aborted");

// What has happened since the last accept, if there has been one.
const NO_ACCEPT: u8 = 0;
const ACCEPTED: u8 = 1;
const SPAWNED_SINCE: u8 = 2;

/// The signal of the future that `block_on` runs. Those of the tasks follow it.
pub(super) const MAIN: u32 = 0;

pub(super) enum State {
    New(Pinned),
    /// Its future is in the loop's [run queue](super::run_queue).
    Running,
    /// With its output.
    Finished(Result<Pinned>),
}

/// Why a task is not to be polled again.
#[derive(Clone, Copy, Default)]
pub(super) enum Ending {
    #[default]
    Returned,
    Panicked,
    Aborted,
}

pub(super) struct Task {
    pub(super) state: State,
    pub(super) joiner: Option<Waker>,
    pub(super) has_handle: bool,
}

pub(super) struct Executor {
    pub(super) signals: Shared<Signals>,
    pub(super) tasks: Lock<SlotTable<Task>>,
    storage: Shared<Storage>,
    pub(super) sleeps: Lock<Sleeps>,
    pub(super) trail: Trail,
    /// How many sockets the runtime has taken in.
    pub(super) opened: AtomicUsize,
    /// `block_on` is running a future that has yet to end.
    pub(super) has_main: AtomicBool,
    since_accept: AtomicU8,
    /// A sleep has come before all others since the turn began, so the loop may not block yet.
    pub(super) has_new_deadline: AtomicBool,
    /// Each is set before the tables are gone through, so a wait or a task that is added under a
    /// lock either sees it or is seen.
    is_draining: AtomicBool,
    is_stopped: AtomicBool,
}

impl Executor {
    pub(super) const fn memory_size<const SIZE: usize>(config: &RuntimeConfig<SIZE>) -> usize {
        total![
            Shared::<Self>::MEMORY_SIZE,
            Signals::memory_size(config.max_spawned.saturating_add(1)),
            SlotTable::<Task>::memory_size(config.max_spawned),
            Storage::memory_size(config.max_spawned, SIZE),
            Sleeps::memory_size(config.sleeps()),
        ]
    }

    pub(super) fn new<const SIZE: usize>(
        memory: &mut Memory,
        config: &RuntimeConfig<SIZE>,
        handle: Handle,
    ) -> Shared<Self> {
        let executor = Self {
            signals: Signals::new(memory, config.max_spawned + 1, handle),
            tasks: Lock::new(SlotTable::new(memory, config.max_spawned)),
            storage: Storage::new(memory, config.max_spawned, SIZE),
            sleeps: Lock::new(Sleeps::new(memory, config.sleeps(), config.reserved_sleeps)),
            trail: Trail::new(),
            opened: AtomicUsize::new(0),
            has_main: AtomicBool::new(false),
            since_accept: AtomicU8::new(NO_ACCEPT),
            has_new_deadline: AtomicBool::new(false),
            is_draining: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
        };
        Shared::new(memory, executor)
    }

    #[inline]
    pub(super) fn spawn<F: Future + 'static, const SIZE: usize>(
        &self,
        future: F,
    ) -> Result<Key, Rejected<F>> {
        let insert = |tasks: &mut SlotTable<Task>| {
            let full = Error::full("the table of futures is full: max_spawned", tasks.capacity());
            if self.is_stopped() || tasks.is_full() {
                return Err(Rejected::new(future, if self.is_stopped() { STOPPED } else { full }));
            }
            let pinned = Pinned::new::<F, SIZE>(&self.storage, future)
                .map_err(|future| Rejected::new(future, full))?;
            let task = Task { state: State::New(pinned), joiner: None, has_handle: true };
            let Ok(key) = tasks.insert(task) else { unreachable!() };
            self.signals.begin(key.index + 1, self.opened.load(Relaxed), is_result::<F::Output>());
            Ok(key)
        };
        let key = self.tasks.with(insert).inspect_err(|_| self.note_failure())?;
        self.signals.wake(key.index + 1);
        if self.since_accept.load(Relaxed) == ACCEPTED {
            self.since_accept.store(SPAWNED_SINCE, Relaxed);
        }
        Ok(key)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Whether a graceful shutdown has begun.
    #[inline]
    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// Ends the waits for a shutdown, the first time that it is called.
    pub(super) fn begin_draining(&self) {
        if !self.is_draining.swap(true, Relaxed) {
            self.sleeps.with(Sleeps::note_shutdown);
        }
    }

    pub(super) fn note_accept(&self) {
        self.since_accept.store(ACCEPTED, Relaxed);
    }

    pub(super) fn is_full(&self) -> bool {
        self.tasks.with(|tasks| tasks.is_full())
    }

    /// Whether the last connection got a task, and the next could not.
    pub(super) fn lacks_task_for_connection(&self) -> bool {
        self.since_accept.load(Relaxed) == SPAWNED_SINCE && self.is_full()
    }

    /// Runs `poll` as a poll of the task of `signal`.
    #[inline(always)]
    pub(super) fn poll<R>(&self, signal: u32, poll: impl FnOnce() -> R) -> R {
        self.trail.set_task(signal);
        let (polled, notes) = polling::follow(poll);
        if notes != 0 {
            self.heed_notes(signal, notes);
        }
        self.trail.set_task(NIL);
        polled
    }

    #[cold]
    fn heed_notes(&self, signal: u32, notes: u8) {
        (notes & AWAITS_WORK != 0).then(|| self.signals.note_wait(signal, WORKING));
        self.trail.heed_notes(notes);
        (notes & HAS_DROPPED != 0).then(|| self.trail.note_news());
    }

    /// Notes a failure of the task that is being polled, unless another thread is asking.
    pub(super) fn note_failure(&self) {
        if self.signals.handle.is_here() != Some(false) {
            self.trail.note_failure(None);
        }
    }

    pub(super) fn is_polling(&self) -> bool {
        self.trail.task() != NIL
    }

    /// Makes sure that a loop which a foreign one drives learns of a new retry.
    pub(super) fn rouse(&self) {
        if !self.is_polling() {
            self.signals.handle.notify();
        }
    }

    /// Makes sure that the loop learns of a sleep that has come before all others, on any thread.
    pub(super) fn note_new_deadline(&self) {
        if !(self.signals.handle.is_here() == Some(true) && self.is_polling()) {
            self.has_new_deadline.store(true, Relaxed);
            self.signals.handle.notify();
        }
    }

    pub(super) fn can_fail(&self, signal: u32) -> bool {
        self.signals.record(signal).is_some_and(|record| record.can_fail.load(Relaxed))
    }

    pub(super) fn has_failed_in_time(&self, signal: u32) -> bool {
        self.signals.record(signal).is_some_and(|record| record.has_failed_in_time.load(Relaxed))
    }

    /// Aborts a task, and the one that it is awaiting, and so on.
    pub(super) fn abort_chain(&self, first: u32) {
        let awaited = |signal: &u32| {
            let index = self.signals.record(*signal)?.joined.load(Relaxed);
            let joiner =
                self.tasks.with(|tasks| self.signals.find(tasks.at(index)?.joiner.as_ref()?));
            (joiner == Some(*signal) && !self.signals.is_aborted(index + 1)).then_some(index + 1)
        };
        core::iter::successors(Some(first), awaited).for_each(|signal| self.signals.abort(signal));
    }

    /// Calls `visit` with the signal of each task that has yet to end.
    fn for_each_live(&self, visit: impl FnMut(u32)) {
        self.tasks.with(|tasks| {
            let live = tasks.indices().filter(|it| !matches!(tasks[*it].state, State::Finished(_)));
            let main = self.has_main.load(Relaxed).then_some(MAIN);
            live.map(|index| index + 1).chain(main).for_each(visit);
        });
    }

    /// Forgets what each task was waiting for, and notes those that wait for another task.
    pub(super) fn begin_survey(&self) {
        self.for_each_live(|signal| self.signals.forget_reason(signal));
        self.tasks.with(|tasks| {
            let joiners =
                tasks.values().filter_map(|task| self.signals.find(task.joiner.as_ref()?));
            joiners.for_each(|signal| self.signals.note_reason(signal, WaitReason::Idle));
        });
    }

    /// Marks each task as [`STILL`], until its next poll.
    pub(super) fn mark_still(&self) {
        self.for_each_live(|signal| self.signals.note_wait(signal, STILL));
    }

    /// Whether the survey has found a task that is not idle, among those whose signal `counts`.
    pub(super) fn has_outstanding_work(&self, counts: impl Fn(u32) -> bool) -> bool {
        let (mut is_busy, signals) = (false, &self.signals);
        self.for_each_live(|signal| {
            is_busy |= (signals.reason(signal) != WaitReason::Idle || signals.is_queued(signal))
                && counts(signal)
        });
        is_busy
    }

    /// Hands over the future of a task that has never been polled.
    pub(super) fn take_new(&self, signal: u32) -> Option<Pinned> {
        self.tasks.with(|tasks| {
            let state = &mut tasks.at(signal.checked_sub(1)?)?.state;
            match core::mem::replace(state, State::Running) {
                State::New(future) => Some(future),
                other => {
                    *state = other;
                    None
                }
            }
        })
    }

    /// Takes a future that has ended from its place, and returns whether it has failed. The error is
    /// for the error hook: a panic, or the `Err` of a task that has no handle.
    #[inline(never)]
    pub(super) fn end(
        &self,
        index: u32,
        place: &mut Option<Pinned>,
        ending: Ending,
    ) -> (bool, Result<()>) {
        let Some(mut future) = place.take() else { return (false, Ok(())) };
        let report = match ending {
            Ending::Returned => {
                let Some(error) = future.error(self.has_failed_in_time(index + 1)) else {
                    return (false, self.finish(index, Ok(future)).map(drop));
                };
                self.trail.cut_dropped();
                self.finish(index, Ok(future)).and_then(|is_heard| {
                    if is_heard || !is_worth_reporting(error) { Ok(()) } else { Err(error) }
                })
            }
            Ending::Aborted => self.fail(index, future, ABORTED),
            Ending::Panicked => self.fail(index, future, PANICKED).and(Err(PANICKED)),
        };
        (true, report)
    }

    #[cold]
    fn fail(&self, index: u32, future: Pinned, error: Error) -> Result<()> {
        // This counts as a poll, so that the streams that it drops wait to be cut.
        let dropped = self.poll(index + 1, || guard(|| drop(future)));
        self.trail.cut_dropped();
        dropped.and(self.finish(index, Err(error)).map(drop))
    }

    /// Returns whether the task has a handle. The error is a panic in a drop or a waker.
    fn finish(&self, index: u32, outcome: Result<Pinned>) -> Result<bool> {
        let (joiner, unwanted) = self.tasks.with(|tasks| {
            let (key, task) = (tasks.key(index), &mut tasks[index]);
            task.state = State::Finished(outcome);
            (task.joiner.take(), if task.has_handle { None } else { tasks.remove(key) })
        });
        guard(|| {
            let has_handle = unwanted.is_none();
            drop(unwanted);
            joiner.into_iter().for_each(Waker::wake);
            has_handle
        })
    }

    /// Drops every future. A panic in that has been printed, and there is no loop left to tell.
    pub(super) fn stop(&self, mut take_running: impl FnMut(u32) -> Option<Pinned>) {
        self.is_stopped.store(true, Relaxed);
        let mut next = 0;
        while let Some(index) = self.tasks.with(|tasks| tasks.next_occupied(next)) {
            next = index + 1;
            let future = take_running(next).or_else(|| self.take_new(next));
            _ = future.map(|future| self.fail(index, future, STOPPED));
        }
        self.begin_draining();
        _ = Sleeps::expire(&self.sleeps, crate::time::Instant::END);
    }
}

/// A task is left here only if dropping the loop has unwound. The last handle may be on any thread,
/// and the task need not be `Send`, so it is leaked.
impl Drop for Executor {
    fn drop(&mut self) {
        self.tasks.with(|tasks| {
            while let Some(index) = tasks.next_occupied(0) {
                core::mem::forget(tasks.remove(tasks.key(index)));
            }
        });
    }
}

/// A peer that leaves is routine for a server, and so is an accept that ends at a shutdown.
pub(super) fn is_worth_reporting(error: Error) -> bool {
    !error.is_disconnect() && error != STOPPED
}
