//! A loop's limits and budgets.

use core::time::Duration;

use crate::error::{Error, Result};
use crate::queue::MAX_SLOTS;
use crate::selector::WakerKind;
use crate::time::nanos;

/// How long the task phase may take.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum TaskShare {
    Ratio(u8),
    Quantum(Duration),
}

impl TaskShare {
    /// The time for tasks after `io_time` of I/O, or `None` if they are bounded by count.
    pub(super) fn allowance(self, io_time: Duration) -> Option<Duration> {
        match self {
            Self::Ratio(100) => None,
            Self::Ratio(ratio) => {
                let ratio = u64::from(ratio);
                Some(Duration::from_nanos(nanos(io_time).saturating_mul(100 - ratio) / ratio))
            }
            Self::Quantum(quantum) => Some(quantum),
        }
    }
}

/// The settings of an [`EventLoop`](super::EventLoop). Building the loop fails if they are out of
/// range.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LoopConfig {
    pub(crate) max_tasks: u32,
    pub(crate) max_timers: u32,
    /// If not, a server chooses it.
    pub(crate) is_max_timers_set: bool,
    pub(crate) max_futures: u32,
    pub(crate) is_max_futures_set: bool,
    pub(super) task_share: TaskShare,
    pub(super) clock_check_interval: u32,
    pub(super) timer_budget: u32,
    pub(super) waker: WakerKind,
    /// Zero for none.
    pub(super) slow_callback_nanos: u64,
}

impl LoopConfig {
    /// Returns the default settings. Each setter's documentation states its default.
    pub const fn new() -> Self {
        Self {
            max_tasks: 1024,
            max_timers: 1024,
            is_max_timers_set: false,
            max_futures: if cfg!(feature = "completion") { 1024 } else { 0 },
            is_max_futures_set: false,
            task_share: TaskShare::Ratio(50),
            clock_check_interval: 64,
            timer_budget: 256,
            waker: WakerKind::Native,
            slow_callback_nanos: 0,
        }
    }

    /// Sets how many tasks can be queued. The default is 1024. A boss hands connections to its
    /// workers as tasks, so a worker needs at least 1.
    pub const fn max_tasks(self, tasks: u32) -> Self {
        Self { max_tasks: tasks, ..self }
    }

    /// Sets how many timers and watches there can be. A channel's own timer does not count. The
    /// default is 1024, and a `Server` has 16 for each channel, or 4 under a budget. It then has at
    /// least 64, or 512 with a datagram socket.
    pub const fn max_timers(self, timers: u32) -> Self {
        Self { max_timers: timers, is_max_timers_set: true, ..self }
    }

    /// Sets how many [`ChannelFuture`](super::ChannelFuture)s can be held or pending. The default
    /// is 1024, and a `Server` has one for each channel and 128 more.
    pub const fn max_futures(self, futures: u32) -> Self {
        Self { max_futures: futures, is_max_futures_set: true, ..self }
    }

    /// Sets the percentage of a busy turn that goes to I/O, from 1 to 100. The rest goes to tasks.
    /// The default is 50.
    ///
    /// Tasks get the I/O phase's time × (100 − ratio) / ratio, as in Netty 4.1. At 100 there is no
    /// time limit: a turn runs the tasks that were queued when its task phase began.
    pub const fn io_ratio(self, ratio: u8) -> Self {
        match self.task_share {
            TaskShare::Ratio(_) => Self { task_share: TaskShare::Ratio(ratio), ..self },
            TaskShare::Quantum(_) => self,
        }
    }

    /// Gives tasks a fixed time in each turn, as in Netty 4.2. [`Self::io_ratio`] then has no effect.
    pub const fn task_quantum(self, quantum: Duration) -> Self {
        Self { task_share: TaskShare::Quantum(quantum), ..self }
    }

    /// Sets how many tasks run between two readings of the clock. The default is 64.
    ///
    /// A turn therefore runs this many queued tasks even if their time is used up.
    pub const fn clock_check_interval(self, tasks: u32) -> Self {
        Self { clock_check_interval: tasks, ..self }
    }

    /// Sets how many timers run in one turn. The default is 256.
    pub const fn timer_budget(self, timers: u32) -> Self {
        Self { timer_budget: timers, ..self }
    }

    /// Sets how other threads wake the loop. The default is [`WakerKind::Native`].
    pub const fn waker(self, waker: WakerKind) -> Self {
        Self { waker, ..self }
    }

    /// Reports each callback or poll that runs for longer than `threshold` to the loop's observer,
    /// as [`Observation::Blocked`](crate::Observation::Blocked). The default is zero, which reports
    /// none.
    pub const fn slow_callback(self, threshold: Duration) -> Self {
        Self { slow_callback_nanos: nanos(threshold), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let problem = if matches!(self.task_share, TaskShare::Ratio(0 | 101..)) {
            "io_ratio must be from 1 to 100"
        } else if self.clock_check_interval == 0 || self.timer_budget == 0 {
            "clock_check_interval and timer_budget must be at least 1"
        } else if self.max_tasks.max(self.max_timers).max(self.max_futures) > MAX_SLOTS {
            "max_tasks, max_timers and max_futures must be at most 2^30"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}

impl Default for LoopConfig {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
