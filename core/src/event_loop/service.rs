//! The contract between the loop and the layer above it that owns descriptors.
//!
//! The loop decides when I/O happens, and the service what it is. A service has at most one
//! *current* source, which it works on a step at a time, and a *backlog* of sources that need
//! attention without an event.

use super::accounts::Debt;
use super::lent::Lent;
use super::scheduler::{Context, Scheduler};
use crate::error::{Error, ErrorKind, Result};
use crate::guard::guard;
use crate::observe::{Activity, Observation, Observer};
use crate::queue::{Key, NIL};
use crate::selector::Selector;
use crate::sys::{Event, Platform};
use crate::time::{Instant, nanos};

/// The part of an [`EventLoop`](super::EventLoop)'s type that says what it serves besides tasks and
/// timers: `()` for nothing, [`Channels`](crate::Channels), or futures
/// ([`Tasks`](crate::task::Tasks)).
///
/// This trait is sealed, and its supertrait's items are not part of the API.
pub trait Service<P: Platform = crate::Native>: Serve<P> {}

impl<P: Platform, S: Serve<P>> Service<P> for S {}

/// When a source may have room for a writer that waits in the [line](super::line).
pub enum Room {
    Now,
    /// Once what has been posted to it has run.
    AfterTasks,
    OnRecall,
}

pub trait Serve<P: Platform> {
    /// Whether it has futures for the task phase.
    const HAS_RUNTIME: bool = false;

    /// The part that tasks may reach through their context.
    fn lend(&mut self) -> Lent<'_>;

    fn has_current(&self) -> bool {
        false
    }

    /// One step, with at most one callback: for a new event, or else for the current source.
    fn work<O: Observer>(&mut self, _: &mut Core<P, O>, _: Option<Event>) {}

    fn has_backlog(&self) -> bool {
        false
    }

    /// Returns to the backlog what spent its budget in the last turn.
    fn begin_turn(&mut self) {}

    /// Starts a pass over the backlog as it is now. What joins later waits for the next pass.
    fn begin_pass(&mut self) {}

    /// Whether the next posted task may run. If not, it waits until [`Self::holds_tasks`] is false.
    fn admit_task<O: Observer>(&mut self, _: &mut Core<P, O>) -> bool {
        true
    }

    fn holds_tasks(&self) -> bool {
        false
    }

    /// Whether a timer that is part of a channel's reply may run. If not, it is put off.
    fn admits_timer(&self) -> bool {
        true
    }

    fn room_on(&mut self, _source: Key) -> Room {
        Room::Now
    }

    /// Makes the pass's next source current, if there is one.
    fn take_next(&mut self) -> bool {
        false
    }

    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// Moves what is due to the backlog.
    fn expire<O: Observer>(&mut self, _: &mut Core<P, O>, _: Instant) {}

    /// Moves everything to the backlog, to be closed.
    fn stop<O: Observer>(&mut self, _: &mut Core<P, O>) {}

    /// Takes the first events, for as long as they only wake futures. Returns how many that was.
    fn wake_tasks(&mut self, _: &[Event]) -> usize {
        0
    }

    fn has_woken(&self) -> bool {
        false
    }

    /// How many futures are waiting for their poll, counting no further than `limit`.
    fn collect_woken(&mut self, _limit: u32) -> u32 {
        0
    }

    /// Polls the future that was woken first. Returns false if there is none for this turn.
    fn poll_woken<O: Observer>(&mut self, _: &mut Core<P, O>) -> bool {
        false
    }
}

impl<P: Platform> Serve<P> for () {
    fn lend(&mut self) -> Lent<'_> {
        Lent { value: self, view: &(), runtime: None, handlers: None }
    }
}

/// The parts of a loop that its service works with.
pub struct Core<P: Platform, O> {
    pub(crate) scheduler: Scheduler,
    pub(crate) selector: Selector<P>,
    pub(crate) observer: O,
    pub(super) slow_callback_nanos: u64,
}

impl<P: Platform, O: Observer> Core<P, O> {
    #[inline]
    pub(crate) fn now(&self) -> Instant {
        self.selector.platform.now()
    }

    /// Runs the user's code, observed and guarded.
    #[inline(always)]
    #[cfg_attr(feature = "sim", track_caller)]
    pub(crate) fn call<T>(
        &mut self,
        activity: Activity,
        descriptor: Option<i32>,
        callback: impl FnOnce(&mut Scheduler) -> Result<T>,
    ) -> Result<T> {
        self.observed(
            activity,
            descriptor,
            #[inline(always)]
            |scheduler| {
                guard(
                    #[inline(always)]
                    || callback(scheduler),
                )
                .flatten()
            },
        )
    }

    /// As [`Self::call`], for a callback of the channel with this index.
    #[inline(always)]
    #[cfg_attr(feature = "sim", track_caller)]
    pub(crate) fn call_for<T>(
        &mut self,
        channel: u32,
        activity: Activity,
        descriptor: Option<i32>,
        callback: impl FnOnce(&mut Scheduler) -> Result<T>,
    ) -> Result<T> {
        self.scheduler.handle.accounts().work_for(channel);
        let outcome = self.call(activity, descriptor, callback);
        self.scheduler.handle.accounts().work_for(NIL);
        outcome
    }

    /// Runs work that is no channel's own callback, and reports its failure. That resets the channel
    /// that it last reached and the one that it is owed to, since their replies may be unfinished.
    #[inline(always)]
    #[cfg_attr(feature = "sim", track_caller)]
    pub(super) fn run(
        &mut self,
        service: &mut impl Service<P>,
        (activity, debt): (Activity, Debt),
        work: impl FnOnce(&mut Context<'_>) -> Result<()>,
    ) -> Result<(), ErrorKind> {
        (self.scheduler.last_reached, self.scheduler.last_missed) = (None, NIL);
        if debt.is_some() {
            self.scheduler.handle.accounts().work_off(debt);
        }
        self.scheduler.is_in_job = true;
        let outcome = self.call(activity, None, |scheduler| {
            work(&mut Context { scheduler, service: service.lend() })
        });
        self.scheduler.is_in_job = false;
        if debt.is_some() {
            self.scheduler.handle.accounts().work_for(NIL);
        }
        outcome.map_err(|error| self.fail(service.lend(), (activity, debt), error))
    }

    #[cold]
    fn fail(
        &mut self,
        service: Lent<'_>,
        (activity, debt): (Activity, Debt),
        error: Error,
    ) -> ErrorKind {
        let scheduler = &mut self.scheduler;
        let goes_on = scheduler.running_timer.is_some_and(|own| scheduler.timers.contains(own));
        // A timer that serves one channel after another is no reply to the one that started it.
        if !(goes_on && scheduler.last_reached.is_some()) {
            scheduler.handle.accounts().lose(debt.account);
        }
        if let Some((reset, key)) = scheduler.last_reached {
            reset(&mut Context { scheduler, service }, key, error.kind());
        }
        self.report(activity, error);
        error.kind()
    }

    /// Tells the observer when the user's code starts and finishes, and if it was slow.
    #[inline(always)]
    #[cfg_attr(feature = "sim", track_caller)]
    pub(crate) fn observed<T>(
        &mut self,
        activity: Activity,
        descriptor: Option<i32>,
        callback: impl FnOnce(&mut Scheduler) -> T,
    ) -> T {
        let began = self.begin_callback(activity, descriptor);
        let output = callback(&mut self.scheduler);
        self.end_callback(activity, descriptor, began);
        output
    }

    /// The first half of [`Self::observed`]. It returns the time, if callbacks are timed.
    #[inline(always)]
    #[cfg_attr(feature = "sim", track_caller)]
    pub(crate) fn begin_callback(
        &mut self,
        activity: Activity,
        descriptor: Option<i32>,
    ) -> Option<Instant> {
        self.observer.observe(Observation::Started { activity, descriptor });
        (O::ENABLED && self.slow_callback_nanos > 0).then(|| self.now())
    }

    #[inline(always)]
    pub(crate) fn end_callback(
        &mut self,
        activity: Activity,
        descriptor: Option<i32>,
        began: Option<Instant>,
    ) {
        let took = began.map(|began| self.now() - began);
        self.observer.observe(Observation::Finished(activity));
        if let Some(took) = took.filter(|took| nanos(*took) > self.slow_callback_nanos) {
            self.observer.observe(Observation::Blocked { activity, descriptor, took });
        }
    }

    /// Gives an error, if there is one, to the observer and the error hook.
    #[inline]
    pub(crate) fn check(&mut self, activity: Activity, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.report(activity, error);
        }
    }

    #[cold]
    pub(crate) fn report(&mut self, activity: Activity, error: Error) {
        self.observer.observe(Observation::Failed(activity, error));
        self.scheduler.report(activity, error);
    }
}
