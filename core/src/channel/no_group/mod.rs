//! Stands in for `group` without that feature. No channel is a member, and no message comes.

mod tables;

pub(super) use tables::{Groups, Mailbox};

use super::connection::Connection;
use crate::error::Result;
use crate::event_loop::Context;

pub(super) fn deliver_mail(_: &mut Context<'_>) -> Result<()> {
    Ok(())
}

pub(super) fn deliver_waiting(_: &mut Context<'_>, _: u32) -> Result<()> {
    Ok(())
}

impl Connection<'_> {
    pub(super) fn takes_messages(&self) -> bool {
        false
    }

    pub(super) fn mark_last_messages(&mut self) {}

    pub(super) fn lacks_messages(&self) -> bool {
        false
    }

    pub(super) fn review_memberships(&mut self) {}

    pub(super) fn leave_groups(&mut self) {}

    pub(super) fn offer_or_share(&mut self, bytes: &[u8]) -> Result<()> {
        self.offer(bytes, true)
    }
}
