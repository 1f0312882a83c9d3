//! The choice of how to wait, which is made at the start of every turn.

use core::time::Duration;

use crate::memory::erasable;

/// How a turn gets its events. See
/// [`EventLoop::set_wait_strategy`](super::EventLoop::set_wait_strategy).
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Wait {
    /// Sleep until there is an event, a wake or a timer. If work is pending, poll without sleeping.
    Block,
    /// Poll without sleeping. It costs a core, and saves the time that waking takes.
    BusyWait,
    /// Skip the poll, and go on to the pending work. A loop that always does this sees no I/O.
    Continue,
}

/// The facts about a loop that its wait strategy can use to choose a [`Wait`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LoopStatus {
    /// Whether tasks are queued, or I/O is left over from the last turn.
    pub has_work: bool,
    /// How many events the last poll found.
    pub last_events: usize,
    /// The time until the nearest timer, if there is one.
    pub next_timer: Option<Duration>,
}

/// The user's choice of wait.
pub(super) trait Strategy: FnMut(LoopStatus) -> Wait {}
impl<F: FnMut(LoopStatus) -> Wait> Strategy for F {}
erasable!(Strategy);
