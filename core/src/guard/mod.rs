//! Keeps a panic in the user's code from ending the loop.

use core::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, PANICKED, Result};

std::thread_local!(static CAUGHT: Cell<bool> = const { Cell::new(false) });

/// Runs `body`, and turns a panic into an error.
///
/// The crate calls the user's code only while its own state is consistent, which is what makes
/// the assertion of unwind safety true.
#[inline(always)]
pub(crate) fn guard<T>(body: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).map_err(discard)
}

#[cold]
fn discard(payload: std::boxed::Box<dyn core::any::Any + Send>) -> Error {
    CAUGHT.set(true);
    // The payload's own `Drop` may panic too.
    core::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    PANICKED
}

/// Whether this thread has caught a panic since this was last called.
pub(crate) fn take_caught() -> bool {
    CAUGHT.take()
}

pub(crate) fn is_unwinding() -> bool {
    std::thread::panicking()
}
