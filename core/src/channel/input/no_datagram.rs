//! Stands in for `datagram.rs` without that feature. No channel is a datagram channel.

use crate::channel::api::Channel;
use crate::channel::channels::Channels;
use crate::channel::config::ChannelConfig;
use crate::channel::connection::Connection;
use crate::channel::output::write::CLOSED;
use crate::error::Result;
use crate::event_loop::Core;
use crate::sys::Platform;

impl ChannelConfig {
    pub(in crate::channel) const fn datagram_batch(self, _: u32) -> Self {
        self
    }

    pub(in crate::channel) const fn batch(&self) -> u32 {
        0
    }
}

impl Connection<'_> {
    pub(in crate::channel) fn is_datagram(&self) -> bool {
        false
    }

    pub(in crate::channel) fn prepare_for_datagrams(&mut self) {}

    pub(in crate::channel) fn send_datagram(&mut self, _: &[u8]) -> Result<()> {
        Err(CLOSED)
    }

    pub(in crate::channel) fn is_amid_batch(&self) -> bool {
        false
    }

    pub(in crate::channel) fn flush_datagrams(&mut self) {}
}

impl<H, F, P: Platform> Channels<H, F, P> {
    pub(in crate::channel) fn read_datagram<O>(&mut self, _: &mut Core<P, O>, _: u32) {}
}

impl Channel<'_> {
    #[inline]
    pub(crate) fn carries_datagrams(&self) -> bool {
        false
    }
}
