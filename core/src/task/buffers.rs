//! The buffers that a runtime lends for input, so that a task need not hold one while it waits.
//!
//! Invariant: a buffer is fresh, is on the free stack, is lent to exactly one `Received`, or has been
//! retired. On the stack or lent, it counts as a reference to the reactor. So a loan needs no count of its
//! own, and may yet outlive the loop. Buffers are retired from the stack once the loop has stopped.
#![expect(unsafe_code, reason = "lends disjoint parts of one region")]

use core::cell::Cell;
use core::ptr::NonNull;

use crate::error::ErrorKind;
use crate::memory::{Blank, FixedVec, Memory, size_of_array, total};
use crate::sys::Errno;

// No call on a socket fails with either of these.
/// Every buffer is lent, so the call waits until its socket is fed.
pub(super) const NO_BUFFER: Errno = Errno { kind: ErrorKind::OutOfMemory, code: u16::MAX };
pub(super) const NO_BUFFERS: Errno = Errno { kind: ErrorKind::Full, code: u16::MAX };

// SAFETY: a cell has the representation of its integer.
unsafe impl Blank for Cell<u8> {
    const CONTENTS: crate::memory::Contents = crate::memory::Contents::Bytes;
}

/// What is known of one buffer. It is filled in when the buffer is first put on the stack.
pub(super) struct Label {
    pub(super) start: Cell<*mut u8>,
    /// Its `Shared<Reactor>`.
    pub(super) home: Cell<*mut ()>,
    /// How much of it is filled, while it is lent.
    pub(super) len: Cell<usize>,
    /// The buffer below it, while it is on the stack.
    pub(super) next: Cell<Option<NonNull<Label>>>,
}

// SAFETY: a cell has the representation of its value, and zeroes are null, 0 and `None`.
unsafe impl Blank for Label {}

pub(super) struct Buffers {
    pub(super) bytes: FixedVec<Cell<u8>>,
    pub(super) labels: FixedVec<Label>,
    /// The top of the stack: the buffer that was given back last, which is the warmest.
    pub(super) free: Cell<Option<NonNull<Label>>>,
    /// Buffers from this one on have never been on the stack.
    pub(super) fresh: Cell<usize>,
    /// A read has found no buffer, or the loop has stopped. So the next to come back calls for a review.
    pub(super) needs_review: Cell<bool>,
    pub(super) size: usize,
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
        let (free, fresh, needs_review) = Default::default();
        Self { bytes, labels, free, fresh, needs_review, size }
    }

    #[inline(always)]
    pub(super) fn top(&self) -> Option<&Label> {
        // SAFETY: the stack holds only labels of these buffers.
        self.free.get().map(|label| unsafe { label.as_ref() })
    }
}
