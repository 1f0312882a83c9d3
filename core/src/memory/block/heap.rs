//! A block on the heap. In a sweep it may be one that an earlier seed has used.

use core::ptr::NonNull;

use super::{Header, Lease, Memory};
use crate::error::{Error, ErrorKind, Result};
#[cfg(all(feature = "sim", feature = "std"))]
use {super::Blank, crate::memory::spares};

impl Memory {
    /// Makes one heap allocation, which is freed when the loop and its handles are gone.
    ///
    /// Fails with [`ErrorKind::OutOfMemory`] if the allocator refuses.
    pub fn allocate(size: usize) -> Result<Self> {
        const REFUSED: Error = Error::new(
            ErrorKind::OutOfMemory,
            "cannot allocate the loop's memory: lower its limits",
        );
        let whole = size.saturating_add(size_of::<Header>());
        let layout = core::alloc::Layout::from_size_align(whole, align_of::<Header>());
        let layout = layout.map_err(|_| REFUSED)?;
        #[cfg(all(feature = "sim", feature = "std"))]
        if let Some(header) = spares::take(layout).and_then(|it| NonNull::new(it.cast::<Header>()))
        {
            // SAFETY: a spare has this layout, a header from its last life, and no other owner.
            let next = unsafe {
                let history = (*header.as_ref().history.get()).next_life().into();
                header.write(Header { layout: Some(layout), history, ..Header::new() });
                header.add(1).cast()
            };
            return Ok(Self { next, remaining: size, lease: Lease(Some(header)) });
        }
        // SAFETY: the layout includes the header, so its size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc::alloc_zeroed(layout) }).ok_or(REFUSED)?;
        let header = start.cast::<Header>();
        // SAFETY: the allocation is aligned for a header, and holds one and `size` bytes more.
        let next = unsafe {
            header.write(Header { layout: Some(layout), ..Header::new() });
            header.add(1).cast()
        };
        Ok(Self { next, remaining: size, lease: Lease(Some(header)) })
    }

    /// Makes a region that has just been taken fit for blank values, if its block has been used before.
    #[cfg(all(feature = "sim", feature = "std"))]
    pub(in crate::memory) fn clean<T: Blank>(&mut self, start: NonNull<T>, count: usize) {
        let Some(header) = self.lease.0 else { return };
        // SAFETY: the lease keeps the header alive, and a block has one `Memory`. The region is in
        // the block, and nothing refers to it yet.
        unsafe {
            let region = (start.addr().get(), size_of::<T>() * count);
            if (*header.as_ref().history.get()).note(region, T::NEEDS) {
                start.write_bytes(0, count);
            }
        }
    }
}
