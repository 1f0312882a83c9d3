//! The table of completions, which is empty and takes no memory.

use crate::memory::Memory;

pub(in crate::channel) struct Completions;

impl Completions {
    pub(in crate::channel) const fn memory_size(_: u32, _: u32) -> usize {
        0
    }

    pub(in crate::channel) fn new(_: &mut Memory, _: u32, _: u32) -> Self {
        Self
    }
}
