//! A ledger that no other thread shares, and in which nothing is ever posted.

use crate::channel::config::ChannelConfig;
use crate::channel::group::Mailbox;
use crate::event_loop::Handle;
use crate::memory::Memory;

pub(in crate::channel) type SharedLedger = Ledger;

pub(in crate::channel) struct Ledger {
    pub(in crate::channel) handle: Handle,
    pub(in crate::channel) mailbox: Mailbox,
}

impl Ledger {
    pub(in crate::channel) const fn memory_size(_: &ChannelConfig) -> usize {
        0
    }

    pub(in crate::channel) fn new(_: &mut Memory, handle: Handle, _: &ChannelConfig) -> Self {
        Self { handle, mailbox: Mailbox }
    }

    pub(in crate::channel) fn posted(&self, _: u32) -> usize {
        0
    }

    pub(in crate::channel) fn publish(&self, _: u32, _: usize) {}
}
