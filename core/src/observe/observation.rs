//! The events that a loop reports to its observer.

use core::time::Duration;

use crate::error::Error;
use crate::sys::Event;

/// A kind of work that a loop does on its user's behalf.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Activity {
    /// A posted closure.
    Task,
    /// A scheduled closure.
    Timer,
    /// A hook, or the wait strategy.
    Hook,
    /// Taking in a connection.
    Accept,
    /// [`Handler::open`](crate::Handler::open).
    Open,
    /// [`Handler::read`](crate::Handler::read).
    Read,
    /// [`Handler::end_of_input`](crate::Handler::end_of_input).
    EndOfInput,
    /// [`Handler::writability`](crate::Handler::writability).
    Writability,
    /// [`Handler::timer`](crate::Handler::timer).
    ChannelTimer,
    /// [`Handler::shutdown`](crate::Handler::shutdown).
    Shutdown,
    /// A listener given to [`Channel::when`](crate::Channel::when), or the release of a buffer.
    Listener,
    /// [`Handler::error`](crate::Handler::error).
    Error,
    /// [`Handler::closed`](crate::Handler::closed).
    Closed,
    /// The callback of a [watch](crate::Context::watch), a signal or a child's exit.
    Watch,
}

/// A limit on one phase of one turn.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Budget {
    /// The steps of one channel or listener.
    Channel,
    /// The number of timers.
    Timers,
    /// The tasks' share of the turn.
    Tasks,
}

/// Something that a loop can be short of, so that work has to wait.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Shortage {
    /// The pool of [`shared_chunks`](crate::ChannelConfig::shared_chunks) for output.
    OutputPool,
    /// The [`shared_inputs`](crate::ChannelConfig::shared_inputs) for large frames.
    InputBuffers,
    /// Room in the output of one channel, which is far behind.
    PeerOutput,
    /// Room for another connection, so that clients wait in the kernel's backlog.
    Connections,
}

/// One thing that a loop did.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Observation {
    /// A turn began.
    Turn,
    /// The loop is about to ask the kernel for events.
    #[non_exhaustive]
    Wait {
        /// Zero for a poll, and `None` for no limit.
        timeout: Option<Duration>,
    },
    /// The wait ended.
    #[non_exhaustive]
    Woke {
        /// How many descriptors are ready.
        events: usize,
    },
    /// Handles have asked for the loop to be woken since the last such report.
    #[non_exhaustive]
    Wakes {
        /// Those that found it asleep, and made a syscall.
        written: u64,
        /// Those that needed none.
        elided: u64,
    },
    /// The loop took up an event.
    Ready(Event),
    /// A callback began.
    #[non_exhaustive]
    Started {
        /// Its kind.
        activity: Activity,
        /// The number of its channel's descriptor, if it has a channel.
        descriptor: Option<i32>,
    },
    /// The callback returned.
    Finished(Activity),
    /// An error went to the error hook.
    Failed(Activity, Error),
    /// Work was left for the next turn.
    BudgetSpent(Budget),
    /// A channel's input, a task or a listener has begun to wait for room.
    Waited(Shortage),
    /// A peer was reset: it had stalled while work waited for room that it held, or was too far behind.
    #[non_exhaustive]
    Cut {
        /// The number of its channel's descriptor.
        descriptor: i32,
        /// What the work was waiting for.
        shortage: Shortage,
    },
    /// The I/O phase ended, and took this long.
    IoPhase(Duration),
    /// A task phase that had tasks ended, and took this long.
    TaskPhase(Duration),
    /// The callback that has just finished held the loop for longer than
    /// [`slow_callback`](crate::LoopConfig::slow_callback).
    #[non_exhaustive]
    Blocked {
        /// Its kind.
        activity: Activity,
        /// The number of its channel's descriptor, if it has a channel.
        descriptor: Option<i32>,
        /// How long it ran.
        took: Duration,
    },
}
