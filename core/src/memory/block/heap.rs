//! A block on the heap. In a sweep it may be one that an earlier seed has used.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::{Blank, Header, Lease, Memory};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::spares::{self, History};

/// The start of an allocation. A [`Header`] has a `free` exactly if it is the first field of one of these.
#[repr(C)]
struct HeapHeader {
    header: Header,
    layout: Layout,
    /// Only the block's [`Memory`] touches this.
    history: History,
}

/// # Safety
/// [`Memory::allocate`] made this header, and no lease on its block remains.
unsafe fn free(header: NonNull<Header>) {
    // SAFETY: the caller's promise.
    let layout = unsafe { header.cast::<HeapHeader>().as_ref() }.layout;
    if !spares::keep(header.as_ptr().cast(), layout) {
        // SAFETY: as above, and the allocation has this layout.
        unsafe { alloc::alloc::dealloc(header.as_ptr().cast(), layout) };
    }
}

impl Memory {
    /// Makes one heap allocation, which is freed when the loop and its handles are gone.
    ///
    /// Fails with [`ErrorKind::OutOfMemory`] if the allocator refuses.
    pub fn allocate(size: usize) -> Result<Self> {
        const REFUSED: Error = Error::new(
            ErrorKind::OutOfMemory,
            "cannot allocate the loop's memory: lower its limits",
        );
        let whole = size.saturating_add(size_of::<HeapHeader>());
        let layout =
            Layout::from_size_align(whole, align_of::<HeapHeader>()).map_err(|_| REFUSED)?;
        let (start, history) = match spares::take(layout) {
            // SAFETY: a spare has this layout, a header from its last life, and no other owner.
            Some(spare) => (spare, unsafe { (*spare.cast::<HeapHeader>()).history }.next_life()),
            // SAFETY: the layout includes the header, so its size is not zero.
            None => (unsafe { alloc::alloc::alloc_zeroed(layout) }, History::FRESH),
        };
        let start = NonNull::new(start).ok_or(REFUSED)?.cast::<HeapHeader>();
        let header = Header { leases: 1.into(), free: Some(free) };
        // SAFETY: the allocation is aligned for a header, and holds one and `size` bytes more.
        let next = unsafe {
            start.write(HeapHeader { header, layout, history });
            start.add(1).cast()
        };
        Ok(Self { next, remaining: size, lease: Lease(Some(start.cast())) })
    }

    /// Makes a region that has just been taken fit for blank values, if its block has been used before.
    pub(in crate::memory) fn clean<T: Blank>(&mut self, start: NonNull<T>, count: usize) {
        let Some(header) = self.lease.0 else { return };
        let region = (start.addr().get(), size_of::<T>() * count);
        // SAFETY: the lease keeps the header alive, one with a `free` starts a `HeapHeader`, and a block has
        // one `Memory`. The region is in the block, and nothing refers to it yet.
        unsafe {
            if header.as_ref().free.is_some()
                && (*header.cast::<HeapHeader>().as_ptr()).history.note(region, T::CONTENTS)
            {
                start.write_bytes(0, count);
            }
        }
    }
}
