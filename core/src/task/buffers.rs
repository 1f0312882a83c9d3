//! The buffers that a runtime lends for input, so that a task need not hold one while it waits.
//!
//! Invariant: a buffer is on the free stack, is fresh, or is lent to exactly one [`Loan`]. The stack is
//! empty only if none is fresh.
#![expect(unsafe_code, reason = "lends disjoint parts of one region")]

use core::cell::Cell;
use core::ptr::NonNull;

use crate::error::ErrorKind;
use crate::memory::{Blank, FixedVec, Memory, size_of_array, total};
use crate::sys::{Errno, Outcome};

// No call on a socket fails with either of these.
/// Every buffer is lent, or a server is full, so the call waits until its socket is fed.
pub(super) const NO_BUFFER: Errno = Errno { kind: ErrorKind::OutOfMemory, code: u16::MAX };
pub(super) const NO_BUFFERS: Errno = Errno { kind: ErrorKind::Full, code: u16::MAX };

// SAFETY: a cell has the representation of its integer.
unsafe impl Blank for Cell<u8> {
    #[cfg(all(feature = "sim", feature = "std"))]
    const NEEDS: crate::memory::spares::Needs = crate::memory::spares::Needs::Bytes;
}

/// What is known of one buffer. It is filled in when the buffer is first put on the stack.
struct Label {
    start: Cell<*mut u8>,
    /// How much of it is filled, while it is lent.
    len: Cell<usize>,
    /// The buffer below it, while it is on the stack.
    next: Cell<Option<NonNull<Label>>>,
}

// SAFETY: a cell has the representation of its value, and zeroes are null, 0 and `None`.
unsafe impl Blank for Label {}

pub(super) struct Buffers {
    bytes: FixedVec<Cell<u8>>,
    labels: FixedVec<Label>,
    /// The top of the stack: the buffer that was given back last, which is the warmest.
    free: Cell<Option<NonNull<Label>>>,
    /// Buffers from this one on have never been on the stack.
    fresh: Cell<usize>,
    size: usize,
}

/// A buffer that is out. It is kept only beside the reactor that it came from, which keeps it alive.
pub(super) struct Loan(NonNull<Label>);

impl Loan {
    #[inline(always)]
    fn label(&self) -> &Label {
        // SAFETY: its buffers are alive.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> &[u8] {
        let Label { start, len, .. } = self.label();
        // SAFETY: `len` is at most the buffer's size, and nothing writes to a buffer while it is lent.
        unsafe { core::slice::from_raw_parts(start.get(), len.get()) }
    }
}

impl Buffers {
    pub(super) const fn memory_size(count: u32, size: u32) -> usize {
        let count = count as usize;
        total![
            size_of_array::<u8>(count.saturating_mul(size as usize)),
            size_of_array::<Label>(count)
        ]
    }

    pub(super) fn new(memory: &mut Memory, count: u32, size: u32) -> Self {
        let bytes = FixedVec::blank(memory, count as usize * size as usize);
        let (labels, size) = (FixedVec::blank(memory, count as usize), size as usize);
        let buffers = Self { bytes, labels, free: Cell::new(None), fresh: Cell::new(0), size };
        buffers.free.set(buffers.take_fresh());
        buffers
    }

    #[cold]
    fn take_fresh(&self) -> Option<NonNull<Label>> {
        let label = self.labels.get(self.fresh.get())?;
        let index = self.fresh.replace(self.fresh.get() + 1);
        label.start.set(self.bytes[index * self.size..][..self.size].as_ptr().cast_mut().cast());
        Some(label.into())
    }

    /// Has `fill` read into a free buffer, and lends that unless it stays empty.
    #[inline(always)]
    pub(super) fn lend(
        &self,
        fill: impl FnOnce(&mut [u8]) -> Outcome<usize>,
    ) -> Outcome<Option<Loan>> {
        let Some(mut loan) = self.free.get().map(Loan) else {
            core::hint::cold_path();
            return Err(if self.labels.is_empty() { NO_BUFFERS } else { NO_BUFFER });
        };
        let (label, size) = (loan.label(), self.size);
        self.free.set(label.next.get().or_else(|| self.take_fresh()));
        // SAFETY: the buffer has just left the stack, so nothing else refers to it, and it is made of cells.
        match fill(unsafe { core::slice::from_raw_parts_mut(label.start.get(), size) }) {
            Ok(len @ 1..) => {
                label.len.set(len.min(size));
                Ok(Some(loan))
            }
            nothing => {
                core::hint::cold_path();
                self.take_back(&mut loan);
                nothing.map(|_| None)
            }
        }
    }

    /// Ends a loan, which may not be used again, and returns whether no buffer was free before.
    #[inline(always)]
    pub(super) fn take_back(&self, loan: &mut Loan) -> bool {
        let next = self.free.replace(Some(loan.0));
        loan.label().next.set(next);
        next.is_none()
    }
}
