//! The buffers that a runtime lends for input, so that a task need not hold one while it waits.
//!
//! Invariant: a buffer is on the free stack, is fresh, or is lent to exactly one [`Loan`].
#![expect(unsafe_code, reason = "lends disjoint parts of one region")]

use core::cell::Cell;
use core::ptr::NonNull;

use crate::memory::{Blank, FixedVec, Memory, size_of_array, total};
use crate::sys::Outcome;

// SAFETY: a cell has the representation of its integer.
unsafe impl Blank for Cell<u8> {
    #[cfg(all(feature = "sim", feature = "std"))]
    const NEEDS: crate::memory::spares::Needs = crate::memory::spares::Needs::Bytes;
}

// SAFETY: as above.
unsafe impl Blank for Cell<u32> {}

pub(super) struct Buffers {
    bytes: FixedVec<Cell<u8>>,
    /// How far it is from each free buffer to the next, less one. So zeroes link fresh ones in order.
    links: FixedVec<Cell<u32>>,
    /// The buffer that was given back last, which is the warmest. It is past the end if none is free.
    free: Cell<u32>,
    size: u32,
}

/// A buffer that is out, and how much of it is filled.
pub(super) struct Loan {
    index: u32,
    len: u32,
}

impl Buffers {
    pub(super) const fn memory_size(count: u32, size: u32) -> usize {
        let count = count as usize;
        total![
            size_of_array::<u8>(count.saturating_mul(size as usize)),
            size_of_array::<u32>(count)
        ]
    }

    pub(super) fn new(memory: &mut Memory, count: u32, size: u32) -> Self {
        let bytes = FixedVec::blank(memory, count as usize * size as usize);
        Self { bytes, links: FixedVec::blank(memory, count as usize), free: Cell::new(0), size }
    }

    pub(super) fn capacity(&self) -> usize {
        self.links.len()
    }

    /// The first `len` bytes of a buffer.
    ///
    /// # Safety
    /// `index` is below the capacity, and `len` is at most the size.
    #[inline(always)]
    unsafe fn part(&self, index: u32, len: u32) -> NonNull<[u8]> {
        let start = NonNull::from(&*self.bytes).cast::<u8>();
        // SAFETY: the caller's promise keeps the offset within the region.
        let start = unsafe { start.add(index as usize * self.size as usize) };
        NonNull::slice_from_raw_parts(start, len as usize)
    }

    /// Has `fill` read into a free buffer, and lends that unless it stays empty. The outer `None`
    /// means that no buffer is free.
    #[inline(always)]
    pub(super) fn lend(
        &self,
        fill: impl FnOnce(&mut [u8]) -> Outcome<usize>,
    ) -> Option<Outcome<Option<Loan>>> {
        let index = self.free.get();
        self.free.set(index.wrapping_add(self.links.get(index as usize)?.get()).wrapping_add(1));
        // SAFETY: the buffer has a link, so it exists. It has just left the free stack, so nothing
        // else refers to it, and it is made of cells.
        match fill(unsafe { self.part(index, self.size).as_mut() }) {
            Ok(len @ 1..) => Some(Ok(Some(Loan { index, len: (len as u32).min(self.size) }))),
            nothing => {
                core::hint::cold_path();
                self.free.set(index);
                Some(nothing.map(|_| None))
            }
        }
    }

    /// The bytes of a loan from these buffers.
    #[inline(always)]
    pub(super) fn bytes<'a>(&'a self, loan: &'a Loan) -> &'a [u8] {
        // SAFETY: `lend` made the loan, and nothing writes to its buffer while it exists. A loan is
        // kept only beside the reactor that it came from.
        unsafe { self.part(loan.index, loan.len).as_ref() }
    }

    /// Ends a loan, which may not be used again, and returns whether no buffer was free before.
    #[inline(always)]
    pub(super) fn take_back(&self, &mut Loan { index, .. }: &mut Loan) -> bool {
        let next = self.free.replace(index);
        self.links
            .get(index as usize)
            .inspect(|link| link.set(next.wrapping_sub(index).wrapping_sub(1)));
        next as usize == self.links.len()
    }
}
