//! The cells in which futures are pinned.
//!
//! Invariant: a [`Pinned`] is the only way to its cell's bytes, and a cell has one at most. The
//! bytes are reused only after `Pinned` has dropped what was in them. A `Pinned` that is forgotten
//! keeps its cell and the memory for good.
#![expect(unsafe_code, reason = "pins futures of erased types in raw bytes")]

use core::any::Any;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::pin::Pin;
use core::ptr::NonNull;
use core::task::{Context, Poll};

use super::failure::error_of;
use super::size_classes::{Cell, Class, SizeClasses};
use crate::error::Error;
use crate::memory::{Blank, FixedVec, Memory, Shared, size_of_array, total};
use crate::sync::Lock;

const ALIGNMENT: usize = 16;

#[repr(align(16))]
struct Block(#[expect(dead_code, reason = "reached by pointer")] UnsafeCell<MaybeUninit<[u8; 16]>>);

// SAFETY: `MaybeUninit` allows any bytes.
unsafe impl Blank for Block {
    const CONTENTS: crate::memory::Contents = crate::memory::Contents::Anything;
}

enum TaskState<F: Future> {
    Running(F),
    Finished(F::Output),
    Taken,
}

/// A [`TaskState`] of any future. No method moves a future that is running.
trait Advance {
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()>;
    fn take_output(self: Pin<&mut Self>, place: &mut dyn Any);
    fn error(&self, has_failed_in_time: bool) -> Option<Error>;
}

impl<F: Future<Output: 'static>> Advance for TaskState<F> {
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        // SAFETY: the future is pinned along with its state, which `set` replaces in place.
        let Self::Running(future) = (unsafe { self.as_mut().get_unchecked_mut() }) else {
            return Poll::Ready(());
        };
        // SAFETY: as above.
        let polled = unsafe { Pin::new_unchecked(future) }.poll(context);
        polled.map(|output| self.set(Self::Finished(output)))
    }

    fn take_output(self: Pin<&mut Self>, place: &mut dyn Any) {
        // SAFETY: only the output moves, and that was never pinned.
        let state = unsafe { self.get_unchecked_mut() };
        if let (Self::Finished(_), Some(place)) = (&*state, place.downcast_mut())
            && let Self::Finished(output) = core::mem::replace(state, Self::Taken)
        {
            *place = Some(output);
        }
    }

    fn error(&self, has_failed_in_time: bool) -> Option<Error> {
        if let Self::Finished(output) = self { error_of(output, has_failed_in_time) } else { None }
    }
}

pub(super) struct Storage {
    blocks: FixedVec<Block>,
    classes: Lock<SizeClasses>,
    slab_blocks: usize,
}

// SAFETY: a cell's blocks are touched only by its `Pinned`, or under the lock while it is free.
unsafe impl Sync for Storage {}

impl Storage {
    /// With room for the tag of the state.
    const fn slab_blocks(size: usize) -> usize {
        size.div_ceil(ALIGNMENT) + 1
    }

    pub(super) const fn memory_size(slabs: u32, size: usize) -> usize {
        total![
            Shared::<Self>::MEMORY_SIZE,
            size_of_array::<Block>(Self::slab_blocks(size).saturating_mul(slabs as usize)),
            SizeClasses::memory_size(slabs),
        ]
    }

    pub(super) fn new(memory: &mut Memory, slabs: u32, size: usize) -> Shared<Self> {
        let slab_blocks = Self::slab_blocks(size);
        let blocks = FixedVec::blank(memory, slab_blocks * slabs as usize);
        let classes = Lock::new(SizeClasses::new(memory, slabs));
        Shared::new(memory, Self { blocks, classes, slab_blocks })
    }

    #[inline]
    fn locate(&self, cell: Cell, cell_blocks: usize) -> NonNull<Block> {
        let first = cell.slab as usize * self.slab_blocks + usize::from(cell.number) * cell_blocks;
        NonNull::from(&self.blocks[first..][..cell_blocks]).cast()
    }
}

/// A future in its cell, and then its output: `Pin<Box<dyn Future>>` without a heap.
pub(super) struct Pinned {
    state: NonNull<dyn Advance>,
    storage: Shared<Storage>,
    cell: Cell,
}

// SAFETY: only the loop's thread polls or drops a future, and one that came from another thread is
// `Send`. Another thread takes or drops an output only through a `JoinHandle`, which is `Send` only
// if that output is. One that is made on another thread needs such an output. The executor drops
// none when it is itself dropped.
unsafe impl Send for Pinned {}

impl Pinned {
    /// Hands the future back if there is no cell for it.
    #[inline]
    pub(super) fn new<F: Future + 'static, const SIZE: usize>(
        storage: &Shared<Storage>,
        future: F,
    ) -> Result<Self, F> {
        let (class, cell_blocks) = const {
            assert!(
                size_of::<F>() <= SIZE && size_of::<F::Output>() <= SIZE,
                "this future, or its output, is larger than `RuntimeConfig::future_size`"
            );
            assert!(
                align_of::<TaskState<F>>() <= ALIGNMENT,
                "a future may be aligned to 16 at most"
            );
            // A free cell holds a link, so even a future of no size needs a block.
            let needed = size_of::<TaskState<F>>().saturating_sub(1) / ALIGNMENT + 1;
            let class = Class::fitting(needed, Storage::slab_blocks(SIZE));
            (class, Storage::slab_blocks(SIZE) / class.cells() as usize)
        };
        assert!(storage.slab_blocks == Storage::slab_blocks(SIZE));
        assert!(size_of::<TaskState<F>>() <= cell_blocks * ALIGNMENT);
        // SAFETY: this reads only a free cell, under the lock, and `drop` has written its link.
        let link_in = |cell| unsafe { storage.locate(cell, cell_blocks).cast::<u16>().read() };
        let Some(cell) = storage.classes.with(|classes| classes.take(class, link_in)) else {
            return Err(future);
        };
        let state = storage.locate(cell, cell_blocks).cast::<TaskState<F>>();
        // SAFETY: the cell was just taken, allows writes, and its size and alignment suffice.
        unsafe { state.write(TaskState::Running(future)) };
        Ok(Self { state, storage: storage.clone(), cell })
    }

    #[inline]
    fn state(&mut self) -> Pin<&mut dyn Advance> {
        // SAFETY: the module's invariant.
        unsafe { Pin::new_unchecked(self.state.as_mut()) }
    }

    /// Once this is ready, the future has been dropped and its output is kept.
    #[inline]
    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.state().poll(context)
    }

    /// The error of a future that has returned one.
    pub(super) fn error(&mut self, has_failed_in_time: bool) -> Option<Error> {
        self.state().error(has_failed_in_time)
    }

    pub(super) fn into_output<T: 'static>(mut self) -> Option<T> {
        let mut output = None;
        self.state().take_output(&mut output);
        output
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        /// Frees the cell, even if dropping what was in it panics.
        struct Release<'a>(&'a Pinned);

        impl Drop for Release<'_> {
            fn drop(&mut self) {
                let Pinned { state, storage, cell } = self.0;
                // SAFETY: the cell is at least a block, and nobody can take it before the lock is free.
                storage.classes.with(|classes| unsafe { state.cast().write(classes.give(*cell)) });
            }
        }

        let _release = Release(self);
        // SAFETY: the state is live, and is not used again.
        unsafe { self.state.drop_in_place() };
    }
}
