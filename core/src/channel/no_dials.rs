//! Stands in for `dials.rs` without the feature `dial`. No channel has a dial.

use core::convert::Infallible;
use core::marker::PhantomData;

use super::config::ChannelConfig;
use crate::error::Error;
use crate::memory::Memory;
use crate::sys::Errno;

pub(super) struct ChannelDials<P>(PhantomData<P>);

impl<P> ChannelDials<P> {
    pub(super) const fn memory_size(_: &ChannelConfig) -> usize {
        0
    }

    pub(super) fn new(_: &mut Memory, _: &ChannelConfig) -> Self {
        Self(PhantomData)
    }

    pub(super) fn get(&self, _: u32) -> Option<Infallible> {
        None
    }

    pub(super) fn remove(&mut self, _: u32) {}
}

pub(super) fn explain(errno: Errno, call: &'static str) -> Error {
    errno.during(call)
}
