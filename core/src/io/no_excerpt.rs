//! Stands in for `excerpt.rs` without the feature `file`. No failure is a file's.

use crate::error::Error;
use crate::sys::Errno;

pub(crate) fn explain(_: Errno) -> Option<Error> {
    None
}
