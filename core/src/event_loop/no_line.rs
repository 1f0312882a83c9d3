//! Stands in for `line.rs` without the feature `completion`. There is no future to wait in line.

use super::scheduler::{Context, Scheduler};
use crate::error::Result;
use crate::queue::Key;

pub(super) enum Promise {}

impl Promise {
    pub(super) fn complete(&mut self, _: &mut Context<'_>, _: Result<()>) -> Result<()> {
        match *self {}
    }
}

impl Scheduler {
    pub(super) fn has_joiner(&self) -> bool {
        false
    }

    pub(super) fn has_line(&self) -> bool {
        false
    }

    pub(super) fn take_line(&mut self) -> bool {
        false
    }

    pub(super) fn next_with_room(
        &mut self,
        _: impl FnMut(Key) -> bool,
    ) -> Option<(Promise, Result<()>)> {
        None
    }

    pub(super) fn close_line(&mut self) {}
}
