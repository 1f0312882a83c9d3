//! The workers of a port or a pool: how they park, and how deep their handlers may nest.

use core::cell::Cell;

use local::{MAX_DEPTH, replace_home, with_frame};

use crate::error::{Error, ErrorKind, Result};
use crate::memory::erasable;
use crate::queue::MAX_SLOTS;

pub(crate) const CANCELLED: Error = Error::new(ErrorKind::Cancelled, "the operation was cancelled");

/// The bytes for an operation in place: its buffers, its handler, and its own state.
pub(crate) const OPERATION_SIZE: usize = 256;

/// A counting semaphore, on which idle threads wait. Supply one to run a port or a pool without
/// std.
pub trait Parker: Send + Sync {
    /// Blocks until there is a permit, and takes it.
    fn park(&self);
    /// Adds one permit.
    fn unpark(&self);
    /// Fails if the threads are gone, as they are in a forked child. New work is then refused with
    /// this error. By default it succeeds.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

erasable!(Parker);

/// Checks the settings that a port and a pool have in common.
pub(crate) fn check_sizes(threads: u32, tables: [u32; 2]) -> Result<()> {
    let is_in_range = (1..=1024).contains(&threads) && tables.iter().all(|size| *size <= MAX_SLOTS);
    is_in_range
        .then_some(())
        .ok_or(Error::invalid("a port or a pool has 1 to 1024 threads, and tables of at most 2^30"))
}

/// What a worker's step came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    Worked,
    /// It has been counted as idle, and must now park.
    Idle,
    Stopped,
}

/// The innermost handler that a thread is in.
#[derive(Clone, Copy)]
struct Frame {
    /// The address of its port or pool.
    owner: usize,
    depth: u32,
    /// What it is told has failed, unless it has started a write since: a socket's index, or `NIL` for a job.
    failed: u32,
}

impl Frame {
    const NO_FAILURE: u32 = MAX_SLOTS + 1;
    const OUTSIDE: Self = Self { owner: 0, depth: 0, failed: Self::NO_FAILURE };
}

#[cfg(feature = "std")]
pub(super) mod local {
    use super::{Cell, Frame};

    #[cfg(not(all(test, loom)))]
    std::thread_local! {
        static FRAME: Cell<Frame> = const { Cell::new(Frame::OUTSIDE) };
        /// The port or pool that this thread works for.
        static HOME: Cell<usize> = const { Cell::new(0) };
    }

    #[cfg(all(test, loom))]
    loom::thread_local! {
        static FRAME: Cell<Frame> = Cell::new(Frame::OUTSIDE);
        static HOME: Cell<usize> = Cell::new(0);
    }

    /// The most handlers that are called one inside another, as in the JDK.
    pub(super) const MAX_DEPTH: u32 = 16;

    #[inline]
    pub(super) fn with_frame<R>(action: impl FnOnce(&Cell<Frame>) -> R) -> R {
        FRAME.with(action)
    }

    pub(super) fn replace_home(owner: usize) -> usize {
        HOME.with(|home| home.replace(owner))
    }

    /// Whether this thread is one of `owner`'s own.
    pub(in crate::sync) fn works_for(owner: usize) -> bool {
        HOME.with(Cell::get) == owner
    }
}

/// Without thread-locals a thread seems to be in no handler, so every result goes through the queue.
#[cfg(not(feature = "std"))]
mod local {
    use super::{Cell, Frame};

    pub(super) const MAX_DEPTH: u32 = 0;

    #[inline]
    pub(super) fn with_frame<R>(action: impl FnOnce(&Cell<Frame>) -> R) -> R {
        action(&Cell::new(Frame::OUTSIDE))
    }

    pub(super) fn replace_home(_: usize) -> usize {
        0
    }
}

/// Runs a worker of `owner` on this thread, until it stops.
pub(crate) fn work_for(owner: usize, mut step: impl FnMut() -> Progress, park: impl Fn()) {
    let outer = replace_home(owner);
    loop {
        match step() {
            Progress::Worked => {}
            Progress::Idle => park(),
            Progress::Stopped => break,
        }
    }
    replace_home(outer);
}

/// Whose handlers this thread is inside, by address, and whether one more may be called.
#[inline]
pub(crate) fn nesting() -> (usize, bool) {
    let Frame { owner, depth, .. } = with_frame(Cell::get);
    (owner, (0..MAX_DEPTH).contains(&depth))
}

/// The port or pool of the failure that this thread is dealing with, and what has failed there.
pub(crate) fn failure() -> Option<(usize, u32)> {
    let Frame { owner, failed, .. } = with_frame(Cell::get);
    (failed != Frame::NO_FAILURE).then_some((owner, failed))
}

#[inline]
pub(crate) fn forget_failure() {
    with_frame(|frame| frame.set(Frame { failed: Frame::NO_FAILURE, ..frame.get() }));
}

/// Calls a handler of `owner`, and returns false if it panicked. The panic hook has printed that.
#[inline(always)]
pub(crate) fn call_handler(owner: usize, failed: Option<u32>, handler: impl FnOnce()) -> bool {
    let failed = failed.unwrap_or(Frame::NO_FAILURE);
    let outer =
        with_frame(|frame| frame.replace(Frame { owner, depth: frame.get().depth + 1, failed }));
    let outcome = crate::guard::guard(handler);
    with_frame(|frame| frame.set(outer));
    outcome.is_ok()
}
