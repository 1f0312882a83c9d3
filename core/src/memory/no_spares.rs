//! Stands in for `spares.rs` where there can be no sweep. Every block is fresh, and none is kept.

use core::alloc::Layout;

use super::block::Contents;

#[derive(Clone, Copy)]
pub(super) struct History;

impl History {
    pub(super) const FRESH: Self = Self;

    pub(super) fn next_life(self) -> Self {
        self
    }

    pub(super) fn note(&mut self, _: (usize, usize), _: Contents) -> bool {
        false
    }
}

pub(super) fn take(_: Layout) -> Option<*mut u8> {
    None
}

pub(super) fn keep(_: *mut u8, _: Layout) -> bool {
    false
}
