//! A loop's tables for groups, which are empty and take no memory.

use crate::channel::config::ChannelConfig;
use crate::memory::Memory;
use crate::queue::Key;

pub(in crate::channel) struct Groups;

impl Groups {
    pub(in crate::channel) const fn memory_size(_: &ChannelConfig) -> usize {
        0
    }

    pub(in crate::channel) fn new(_: &mut Memory, _: &ChannelConfig) -> Self {
        Self
    }

    pub(in crate::channel) fn spare_bytes(&self) -> usize {
        0
    }

    pub(in crate::channel) fn release(&mut self, _: impl FnOnce(&mut [u8])) {}

    pub(in crate::channel) fn has_room(&mut self, _: Key) -> bool {
        true
    }
}

pub(in crate::channel) struct Mailbox;

impl Mailbox {
    pub(in crate::channel) const fn memory_size(_: &ChannelConfig) -> usize {
        0
    }

    pub(in crate::channel) fn new(_: &mut Memory, _: &ChannelConfig) -> Self {
        Self
    }

    pub(in crate::channel) fn is_flagged(&self) -> bool {
        false
    }
}
