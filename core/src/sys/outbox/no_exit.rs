//! Stands in for `exit.rs` without std, where nothing runs when the process ends.

use super::queue::SharedQueue;
use crate::sys::AnyFd;

pub(super) fn has_begun() -> bool {
    false
}

#[derive(Default)]
pub(super) struct Listing;

impl Listing {
    pub(super) fn enlist(&mut self, _: &SharedQueue, _: AnyFd<'_>) -> i32 {
        -1
    }
}
