//! Stands in for `heap.rs` without the feature `alloc`. Every block is the caller's, and is fresh.

use core::ptr::NonNull;

use crate::error::{Error, Result};

impl super::Memory {
    pub(crate) fn allocate(_: usize) -> Result<Self> {
        Err(Error::invalid("without the `alloc` feature, give the builder its `memory`"))
    }

    pub(in crate::memory) fn clean<T>(&mut self, _: NonNull<T>, _: usize) {}
}
