//! The memory for transports, which no handler can ask for.

use crate::memory::Memory;

pub(in crate::channel) struct Transports;

pub(in crate::channel) trait Pair {
    const NEEDS: [Option<Needs>; 2];
}

#[derive(Clone, Copy, Debug)]
pub enum Needs {}

impl Needs {
    pub(in crate::channel) const fn of_both<T: Pair>() -> Option<Self> {
        None
    }

    pub(in crate::channel) const fn memory_size(_: Option<Self>, _: u32) -> usize {
        0
    }

    pub(in crate::channel) fn make(self, _: &mut Memory, _: u32) -> Transports {
        match self {}
    }
}
