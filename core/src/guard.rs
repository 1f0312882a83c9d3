//! Keeps a panic in the user's code from ending the loop.

#[cfg(feature = "std")]
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, ErrorKind, Result};

pub(crate) const PANICKED: Error = Error::new(ErrorKind::Panicked, "a callback panicked");

/// Runs `body`, and turns a panic into an error.
///
/// The crate calls the user's code only while its own state is consistent, which is what makes
/// the assertion of unwind safety true.
#[cfg(feature = "std")]
#[inline(always)]
pub(crate) fn guard<T>(body: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).map_err(discard)
}

#[cfg(feature = "std")]
#[cold]
fn discard(payload: std::boxed::Box<dyn core::any::Any + Send>) -> Error {
    #[cfg(feature = "sim")]
    CAUGHT.set(true);
    // The payload's own `Drop` may panic too.
    core::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    PANICKED
}

#[cfg(all(feature = "std", feature = "sim"))]
std::thread_local!(static CAUGHT: core::cell::Cell<bool> = const { core::cell::Cell::new(false) });

/// Whether this thread has caught a panic since this was last called.
#[cfg(feature = "sim")]
pub(crate) fn take_caught() -> bool {
    #[cfg(feature = "std")]
    return CAUGHT.take();
    #[cfg(not(feature = "std"))]
    false
}

/// Without std there is no unwinding to catch.
#[cfg(not(feature = "std"))]
#[inline]
pub(crate) fn guard<T>(body: impl FnOnce() -> T) -> Result<T> {
    Ok(body())
}

/// Whether a panic is unwinding this thread. Without std there is no way to tell.
pub(crate) fn is_unwinding() -> bool {
    #[cfg(feature = "std")]
    return std::thread::panicking();
    #[cfg(not(feature = "std"))]
    false
}
