//! Stands in for `line.rs` without the feature `completion`. There is no future to wait in line.

use super::scheduler::Scheduler;

pub(super) fn serve_line<C, S>(_: &mut C, _: &mut S) -> bool {
    false
}

impl Scheduler {
    pub(super) fn has_due_rows(&self) -> bool {
        false
    }

    pub(super) fn has_line(&self) -> bool {
        false
    }

    pub(super) fn take_line<S>(&mut self, _: &S) -> bool {
        false
    }

    pub(super) fn close_line(&mut self) {}
}
