//! Stands in for `one_shot.rs` where nothing gives a future. A loop's cells take no memory.

use core::marker::PhantomData;

use crate::memory::Memory;

pub(crate) struct OneShot<T, Note>(PhantomData<(T, Note)>);
pub(crate) struct OneShots<T, Note>(PhantomData<fn(T, Note)>);

impl<T, Note> OneShots<T, Note> {
    pub(crate) const fn memory_size(_: u32) -> usize {
        0
    }

    pub(crate) fn new(_: &mut Memory, _: u32) -> Self {
        Self(PhantomData)
    }
}
