//! Why a simulation did not end well.

use alloc::string::{String, ToString};
use core::fmt;

use crate::error::Error;
use crate::sync::Rejected;

/// The class of a [`Failure`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum FailureKind {
    /// A client is waiting, and nothing more can happen.
    Stall,
    /// The step limit was reached.
    Runaway,
    /// A client did not get what its script expects, or a goal or a task has failed.
    Client,
    /// A callback or the test panicked.
    Panic,
    /// The test returned an error.
    Error,
}

/// The reason why a simulation failed. It prints as an explanation.
#[derive(Clone, Eq, PartialEq)]
pub struct Failure {
    kind: FailureKind,
    reason: String,
}

impl Failure {
    /// Makes a failure for something that the test itself has found.
    pub fn new(reason: impl Into<String>) -> Self {
        Self::of(FailureKind::Error, reason)
    }

    pub(super) fn of(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }

    /// Returns the class of this failure.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

impl<T> From<Rejected<T>> for Failure {
    fn from(rejected: Rejected<T>) -> Self {
        rejected.error().into()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.reason)
    }
}

// `unwrap` prints with `Debug`, and the words are what its reader needs.
impl fmt::Debug for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl core::error::Error for Failure {}

/// Makes a panic a failure.
#[cfg(feature = "std")]
pub(super) fn catch<T>(test: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(test)).unwrap_or_else(|payload| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Err(Failure::of(FailureKind::Panic, text.unwrap_or("the test panicked")))
    })
}

#[cfg(not(feature = "std"))]
pub(super) fn catch<T>(test: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    test()
}
