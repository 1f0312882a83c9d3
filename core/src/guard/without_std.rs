//! Stands in for `mod.rs` without std, where a panic can be neither caught nor noticed.

use crate::error::Result;

#[inline]
pub(crate) fn guard<T>(body: impl FnOnce() -> T) -> Result<T> {
    Ok(body())
}

pub(crate) fn take_caught() -> bool {
    false
}

pub(crate) fn is_unwinding() -> bool {
    false
}
