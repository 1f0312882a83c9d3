//! The loop's timers: closures on the wheel.
//!
//! Any thread takes a timer's key from the shared index pool, so it has an id at once. Other
//! threads then send commands, and the loop applies those before it fires or changes any timer.

use core::time::Duration;

use crate::error::Result;
use crate::guard::guard;
use crate::memory::{FixedVec, Memory, size_of_array, total};
use crate::queue::{Key, Wheel};
use crate::time::{Instant, nanos};

/// Identifies one timer, so that you can cancel or reset it.
///
/// An id is safe to keep: once its timer has ended, or on another loop, it finds nothing.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct TimerId {
    pub(super) key: Key,
    pub(super) loop_id: u32,
}

/// The interval is in nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Repeat {
    Never,
    FixedRate(u64),
    FixedDelay(u64),
}

impl Repeat {
    pub(super) fn is_some(self) -> bool {
        !matches!(self, Self::Never)
    }

    pub(super) const fn rate(period: Duration) -> Self {
        Self::FixedRate(nanos(period))
    }

    pub(super) const fn delay(delay: Duration) -> Self {
        Self::FixedDelay(nanos(delay))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) deadline: Instant,
    pub(super) repeat: Repeat,
}

pub(super) enum Command<Job> {
    Arm(Key, Timing, Job),
    /// A new deadline, or `None` to cancel.
    Change(Key, Option<Instant>),
}

struct Timer<Job> {
    generation: u32,
    repeat: Repeat,
    /// Out while it runs.
    job: Option<Job>,
    /// Whether it was reset while it ran, which overrides its own next deadline.
    reset: bool,
    /// Its last run only looked for a channel that has gone.
    was_in_vain: bool,
}

/// A timer whose job is out of the table, to be run.
pub(super) struct Firing<Job> {
    pub(super) key: Key,
    pub(super) timing: Timing,
    pub(super) job: Job,
}

pub(super) struct Timers<Job> {
    table: FixedVec<Option<Timer<Job>>>,
    pub(super) wheel: Wheel,
}

impl<Job> Timers<Job> {
    pub(super) const fn memory_size(capacity: u32) -> usize {
        total![size_of_array::<Option<Timer<Job>>>(capacity as usize), Wheel::memory_size(capacity)]
    }

    pub(super) fn new(memory: &mut Memory, capacity: u32) -> Self {
        Self {
            table: FixedVec::new(memory, capacity as usize),
            wheel: Wheel::new(memory, capacity),
        }
    }

    /// The job is made last, so that it can be made in its place.
    #[inline]
    pub(super) fn insert(&mut self, key: Key, timing: Timing, job: impl FnOnce() -> Job) {
        self.wheel.arm(key.index, timing.deadline);
        let (generation, repeat) = (key.generation, timing.repeat);
        let vacant = self.table.reach(key.index);
        vacant.get_or_insert_with(|| Timer {
            generation,
            repeat,
            job: Some(job()),
            reset: false,
            was_in_vain: false,
        });
    }

    #[inline]
    fn get(&mut self, key: Key) -> Option<&mut Timer<Job>> {
        let timer = self.table.get_mut(key.index as usize)?.as_mut()?;
        (timer.generation == key.generation).then_some(timer)
    }

    /// A timer's job, unless that is out to be run.
    pub(super) fn job(&mut self, key: Key) -> Option<&mut Job> {
        self.get(key)?.job.as_mut()
    }

    pub(super) fn repeats(&mut self, key: Key) -> bool {
        self.get(key).is_some_and(|timer| timer.repeat.is_some())
    }

    /// Notes whether a run was in vain, and returns whether the one before it was too.
    pub(super) fn note_run(&mut self, key: Key, is_in_vain: bool) -> bool {
        self.get(key).is_some_and(|it| core::mem::replace(&mut it.was_in_vain, is_in_vain))
            && is_in_vain
    }

    pub(super) fn contains(&mut self, key: Key) -> bool {
        self.get(key).is_some()
    }

    /// Ends a timer, if it is there. The caller gives its index back to the pool. The error is a
    /// panic in dropping what it captured.
    #[inline]
    pub(super) fn remove(&mut self, key: Key) -> Option<Result<()>> {
        self.get(key)?;
        self.wheel.cancel(key.index);
        Some(guard(|| self.table[key.index as usize] = None))
    }

    pub(super) fn reset(&mut self, key: Key, deadline: Instant) -> bool {
        let Some(timer) = self.get(key) else { return false };
        timer.reset = true;
        self.wheel.arm(key.index, deadline);
        true
    }

    pub(super) fn pop_due(&mut self) -> Option<Firing<Job>> {
        let (index, deadline) = self.wheel.pop_due()?;
        let timer = self.table[index as usize].as_mut()?;
        timer.reset = false;
        let key = Key { index, generation: timer.generation };
        Some(Firing {
            key,
            timing: Timing { deadline, repeat: timer.repeat },
            job: timer.job.take()?,
        })
    }

    /// Puts a job back after its run, or drops it if its timer has ended.
    pub(super) fn repeat(&mut self, firing: Firing<Job>, now: impl FnOnce() -> Instant) {
        let Some(timer) = self.get(firing.key) else { return };
        timer.job = Some(firing.job);
        let deadline = match timer.repeat {
            Repeat::FixedRate(period) if !timer.reset => {
                firing.timing.deadline + Duration::from_nanos(period)
            }
            Repeat::FixedDelay(delay) if !timer.reset => now() + Duration::from_nanos(delay),
            _ => return,
        };
        self.wheel.arm(firing.key.index, deadline);
    }
}
