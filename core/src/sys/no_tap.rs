//! In place of `tap`, where there is no recorder, or no thread-local to find one by.
#![allow(dead_code, reason = "which of these are called depends on the features")]

use super::mark::Mark;

pub(crate) trait Tap {
    fn note(&self, mark: Mark, descriptor: Option<i32>);
    fn id(&self) -> u32;
}

#[inline(always)]
pub(crate) fn note_with(_: impl FnOnce() -> (Mark, Option<i32>)) {}

pub(crate) fn attach(_: impl Tap) {}

pub(crate) fn detach(_: u32) {}
