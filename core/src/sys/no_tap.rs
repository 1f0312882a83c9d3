//! In place of `tap`, where there is no recorder, or no thread-local to find one by.

use super::mark::Mark;

#[inline(always)]
#[allow(dead_code, reason = "whether it is called depends on the features")]
pub(crate) fn note_with(_: impl FnOnce() -> (Mark, Option<i32>)) {}
