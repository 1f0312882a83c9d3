//! What only std can say or do about the calling thread.

use core::num::NonZeroUsize;
use core::ptr::NonNull;
#[cfg(not(all(test, loom)))]
pub(super) use std::thread::yield_now;

/// Tells the threads that are alive apart. `ThreadId` would allocate on a thread that std did not start.
pub(crate) fn current_thread() -> Option<NonZeroUsize> {
    std::thread_local!(static MARK: u8 = const { 0 });
    Some(MARK.with(|mark| NonNull::from(mark).addr()))
}
