//! The workers of a port or a pool: how they park, and how deep their handlers may nest.

use crate::error::{Error, ErrorKind, Result};
use crate::memory::erasable;
use crate::queue::MAX_SLOTS;

pub(crate) const CANCELLED: Error = Error::new(ErrorKind::Cancelled, "the operation was cancelled");

/// The most handlers that are called one inside another, as in the JDK.
#[cfg(feature = "std")]
const MAX_DEPTH: u32 = 16;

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

/// The threads that a port or a pool has started itself. Without std there are none.
#[cfg(not(feature = "std"))]
#[derive(Default)]
pub(crate) struct Threads(());

#[cfg(not(feature = "std"))]
impl Threads {
    pub(crate) fn stop(&self, _: usize, _: &dyn Parker, tell: impl FnOnce()) {
        tell();
    }
}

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

#[cfg(all(feature = "std", not(all(test, loom))))]
use std::thread_local;

#[cfg(all(feature = "std", test, loom))]
use loom::thread_local;

#[cfg(feature = "std")]
thread_local! {
    /// The port or pool whose handlers this thread is inside, and how many of them.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no `const`")]
    static NESTING: core::cell::Cell<(usize, u32)> = core::cell::Cell::new((0, 0));
    /// What has failed, if the innermost handler is told of that and has started no write since.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no `const`")]
    static FAILURE: core::cell::Cell<Option<Failure>> = core::cell::Cell::new(None);
    /// The port or pool that this thread works for.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no `const`")]
    static HOME: core::cell::Cell<usize> = core::cell::Cell::new(0);
}

/// Runs a worker of `owner` on this thread, until it stops.
pub(crate) fn work_for(_owner: usize, parker: &dyn Parker, mut step: impl FnMut() -> Progress) {
    #[cfg(feature = "std")]
    let outer = HOME.with(|home| home.replace(_owner));
    loop {
        match step() {
            Progress::Worked => {}
            Progress::Idle => parker.park(),
            Progress::Stopped => break,
        }
    }
    #[cfg(feature = "std")]
    HOME.with(|home| home.set(outer));
}

/// Whether this thread is one of `owner`'s own.
#[cfg(feature = "std")]
pub(super) fn works_for(owner: usize) -> bool {
    HOME.with(core::cell::Cell::get) == owner
}

/// Whose handlers this thread is inside, by address, and whether one more may be called.
#[cfg(feature = "std")]
pub(crate) fn nesting() -> (usize, bool) {
    let (owner, depth) = NESTING.with(core::cell::Cell::get);
    (owner, depth < MAX_DEPTH)
}

/// Without thread-locals the depth is unknown, so every result goes through the queue.
#[cfg(not(feature = "std"))]
pub(crate) fn nesting() -> (usize, bool) {
    (0, false)
}

/// A port or a pool, and the index of the socket that has failed there, if it was one.
pub(crate) type Failure = (usize, u32);

/// Sets the failure that this thread is dealing with, and returns the one before.
#[inline]
pub(crate) fn replace_failure(_failure: Option<Failure>) -> Option<Failure> {
    #[cfg(feature = "std")]
    return FAILURE.with(|failure| failure.replace(_failure));
    #[cfg(not(feature = "std"))]
    None
}

/// Calls a handler of `owner`, and returns false if it panicked. The panic hook has printed that.
pub(crate) fn call_handler(owner: usize, failed: Option<u32>, handler: impl FnOnce()) -> bool {
    #[cfg(feature = "std")]
    let outer = NESTING.with(|nesting| nesting.replace((owner, nesting.get().1 + 1)));
    let outer_failure = replace_failure(failed.map(|index| (owner, index)));
    let outcome = crate::guard::guard(handler);
    replace_failure(outer_failure);
    #[cfg(feature = "std")]
    NESTING.with(|nesting| nesting.set(outer));
    outcome.is_ok()
}
