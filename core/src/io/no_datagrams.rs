//! Stands in for `datagrams.rs` without the feature `datagram`. There is no such socket, so nothing waits.

use super::kind::Kind;
use crate::error::Result;
use crate::memory::Memory;
use crate::sys::AnyFd;

pub(crate) const MAX_BATCH: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DatagramBudget;

impl DatagramBudget {
    pub(crate) const UNLIMITED: Self = Self;

    pub(crate) fn check_room(self) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Datagrams {
    pub(crate) budget: DatagramBudget,
}

impl Datagrams {
    pub(crate) const fn memory_size(_: u32) -> usize {
        0
    }

    pub(crate) fn new(_: &mut Memory, _: u32, budget: DatagramBudget, _: bool) -> Self {
        Self { budget }
    }

    pub(crate) fn waiting_socket(&self) -> Option<u32> {
        None
    }

    pub(crate) fn take_error(&mut self) -> Result<()> {
        Ok(())
    }

    pub(crate) fn forget(&mut self, _: (u32, AnyFd<'_>), _: Kind) {}
}
