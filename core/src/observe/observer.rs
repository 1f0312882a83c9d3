//! What a loop reports about itself. With the default observer, `()`, none of it is compiled in.

use core::time::Duration;

use super::observation::{Activity, Observation, Shortage};

/// Receives a loop's [`Observation`]s, on the loop's thread. Any `FnMut(Observation)` is one.
pub trait Observer {
    /// If false, the loop skips the work that only an observer needs, such as reading the clock.
    const ENABLED: bool = true;

    /// Called for each observation. It should be quick, and must not panic.
    fn observe(&mut self, observation: Observation);
}

impl Observer for () {
    const ENABLED: bool = false;

    #[inline]
    fn observe(&mut self, _: Observation) {}
}

/// Both hear of everything.
impl<A: Observer, B: Observer> Observer for (A, B) {
    const ENABLED: bool = A::ENABLED || B::ENABLED;

    #[inline(always)]
    fn observe(&mut self, observation: Observation) {
        self.0.observe(observation);
        self.1.observe(observation);
    }
}

impl<F: FnMut(Observation)> Observer for F {
    fn observe(&mut self, observation: Observation) {
        self(observation);
    }
}

/// An observer that keeps totals.
///
/// ```
/// use bareloop::{Counters, EventLoop};
///
/// let mut event_loop = EventLoop::builder().observer(Counters::default()).build()?;
/// event_loop.handle().post(|_| ())?;
/// event_loop.turn()?;
/// assert_eq!((event_loop.observer().tasks, event_loop.observer().wakes_elided), (1, 1));
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Counters {
    /// Turns begun.
    pub turns: u64,
    /// Waits that were allowed to block.
    pub waits: u64,
    /// Waits that were not.
    pub polls: u64,
    /// Wakes that cost a syscall.
    pub wakes_written: u64,
    /// Wakes that the gate made unnecessary.
    pub wakes_elided: u64,
    /// Tasks run.
    pub tasks: u64,
    /// Timers run, not counting channels' own.
    pub timers: u64,
    /// Errors given to the error hook.
    pub errors: u64,
    /// Time spent in I/O phases.
    pub io_time: Duration,
    /// Time spent in task phases.
    pub task_time: Duration,
    /// For each [`Shortage`]: the waits, and the cuts.
    shortages: [(u64, u64); 4],
}

impl Counters {
    /// How often work has begun to wait for this.
    ///
    /// ```
    /// use bareloop::{Counters, Shortage};
    ///
    /// fn needs_more_memory(counters: &Counters) -> bool {
    ///     counters.waits_for(Shortage::OutputPool) > 1000 || counters.cuts_for(Shortage::OutputPool) > 0
    /// }
    /// ```
    pub const fn waits_for(&self, shortage: Shortage) -> u64 {
        self.shortages[shortage as usize].0
    }

    /// How many peers were cut for lack of this. [`Observation::Cut`] says who.
    pub const fn cuts_for(&self, shortage: Shortage) -> u64 {
        self.shortages[shortage as usize].1
    }
}

impl Observer for Counters {
    #[inline]
    fn observe(&mut self, observation: Observation) {
        match observation {
            Observation::Turn => self.turns += 1,
            Observation::Wait { timeout: Some(Duration::ZERO) } => self.polls += 1,
            Observation::Wait { .. } => self.waits += 1,
            Observation::Wakes { written, elided } => {
                self.wakes_written += written;
                self.wakes_elided += elided;
            }
            Observation::Finished(Activity::Task) => self.tasks += 1,
            Observation::Finished(Activity::Timer) => self.timers += 1,
            Observation::Failed(..) => self.errors += 1,
            Observation::Waited(shortage) => self.shortages[shortage as usize].0 += 1,
            Observation::Cut { shortage, .. } => self.shortages[shortage as usize].1 += 1,
            Observation::IoPhase(elapsed) => self.io_time += elapsed,
            Observation::TaskPhase(elapsed) => self.task_time += elapsed,
            _ => {}
        }
    }
}
