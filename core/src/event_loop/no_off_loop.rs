//! Stands in for `off_loop.rs` where there is no pool or port, or no way to tell threads apart.
#![allow(dead_code, reason = "whether these are called depends on the features")]

use super::Handle;
use crate::queue::Key;
use crate::sync::Rejected;

pub(crate) struct Entered;

pub(crate) fn enter(_: &Handle) -> Entered {
    Entered
}

pub(super) fn account_on(_: &Handle) -> Option<Key> {
    None
}

pub(crate) enum OwedJob {}

impl OwedJob {
    pub(crate) fn for_job() -> Option<Self> {
        None
    }

    pub(crate) fn for_operation() -> Option<Self> {
        None
    }

    pub(crate) fn work_off(self) -> Entered {
        Entered
    }

    pub(crate) fn refuse<T>(rejected: Rejected<T>) -> Rejected<T> {
        rejected
    }
}
