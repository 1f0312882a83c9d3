//! Stands in for `completions` without the feature `completion`. All output lies in the pool.

pub(super) mod store;

use super::connection::Connection;
use crate::error::Result;
use crate::event_loop::Context;

pub(super) enum Milestone {
    Connected,
    Closed,
}

pub(super) fn complete_next(_: &mut Context<'_>, _: u32) -> Result<()> {
    Ok(())
}

impl Connection<'_> {
    pub(super) fn has_completions(&self) -> bool {
        false
    }

    pub(super) fn has_file(&self) -> bool {
        false
    }

    pub(super) fn leading_file(&self) -> Option<u32> {
        None
    }

    pub(super) fn backlog(&self) -> usize {
        self.state.queued()
    }

    pub(super) fn send_with_buffers(&mut self) {}

    pub(super) fn fail_output_completions(&mut self) {}

    pub(super) fn reach(&mut self, _: Milestone) {}
}
