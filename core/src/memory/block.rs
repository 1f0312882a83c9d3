//! One block of zeroed memory, handed out front to back.
//!
//! Invariant: regions never overlap, and the block outlives every [`Lease`] on it.
#![expect(unsafe_code, reason = "cuts typed regions out of raw bytes")]

#[cfg_attr(not(any(feature = "alloc", test)), path = "block/no_heap.rs")]
mod heap;

use core::cell::UnsafeCell;
use core::fmt;
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::atomics;
use crate::error::{Error, ErrorKind, Result};

const TOO_SMALL: Error = Error::new(
    ErrorKind::OutOfMemory,
    "the memory given is too small: size it with `memory_size` of the same settings",
);

/// The bytes that `count` values of `T` take from a [`Memory`], alignment included.
pub(crate) const fn size_of_array<T>(count: usize) -> usize {
    size_of::<T>().saturating_mul(count).saturating_add(align_of::<T>() - 1)
}

/// A sum that saturates, so that an absurd setting is refused and cannot wrap to a small size.
///
/// Unlike a loop over a slice, it leaves no arithmetic in a program whose settings are constant.
macro_rules! total {
    ($($size:expr),* $(,)?) => { 0usize$(.saturating_add($size))* };
}

pub(crate) use total;

/// What a region has to hold to be blank. This matters in a block that has been used before.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contents {
    Zeroes,
    /// Any that are initialised.
    Bytes,
    Anything,
}

/// A type that fresh memory already holds.
///
/// # Safety
/// All-zero bytes must be a valid value of the type.
pub(crate) unsafe trait Blank: Sized {
    const CONTENTS: Contents = Contents::Zeroes;

    /// Loom's stand-ins are the exception: they have to be constructed, so each replaces this.
    #[cfg(all(test, loom))]
    fn blank() -> Self {
        // SAFETY: the trait's promise.
        unsafe { core::mem::zeroed() }
    }
}

// SAFETY: zero is an integer.
unsafe impl Blank for u8 {
    const CONTENTS: Contents = Contents::Bytes;
}

// SAFETY: an atomic has the representation of its integer.
unsafe impl Blank for atomics::AtomicU32 {
    #[cfg(all(test, loom))]
    fn blank() -> Self {
        Self::new(0)
    }
}

// SAFETY: `MaybeUninit` allows any bytes.
unsafe impl<T> Blank for atomics::UnsafeCell<MaybeUninit<T>> {
    const CONTENTS: Contents = Contents::Anything;

    #[cfg(all(test, loom))]
    fn blank() -> Self {
        Self::new(MaybeUninit::uninit())
    }
}

struct Header {
    leases: AtomicUsize,
    /// Frees the allocation that starts with this header, if the block is on the heap.
    free: Option<unsafe fn(NonNull<Header>)>,
}

/// Keeps a block alive. A static block needs no count, and has no header.
pub(super) struct Lease(Option<NonNull<Header>>);

// SAFETY: a lease touches only the header's atomic count and its constant `free`.
unsafe impl Send for Lease {}
// SAFETY: as for `Send`.
unsafe impl Sync for Lease {}

impl Lease {
    fn duplicate(&self) -> Self {
        if let Some(header) = self.0 {
            // SAFETY: this lease keeps the header alive.
            unsafe { header.as_ref() }.leases.fetch_add(1, Ordering::Relaxed);
        }
        Self(self.0)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(header) = self.0 else { return };
        // SAFETY: this lease keeps the header alive. A header on a stack may be gone once the
        // count has dropped, so `free` is read first.
        let free = unsafe { (*header.as_ptr()).free };
        // SAFETY: as above.
        let is_last = unsafe { (*header.as_ptr()).leases.fetch_sub(1, Ordering::AcqRel) } == 1;
        if let (true, Some(free)) = (is_last, free) {
            // SAFETY: it is the header's own function, and no lease on the block remains.
            unsafe { free(header) };
        }
    }
}

/// The block of memory that holds all of a loop's slots and buffers. The loop divides it up once,
/// when it is built.
///
/// It comes from a [`StaticMemory`], from [the stack](Self::on_stack) or, with the `alloc` feature,
/// from one allocation. Pages that the loop never needs are never touched.
pub struct Memory {
    next: NonNull<u8>,
    remaining: usize,
    lease: Lease,
}

// SAFETY: a `Memory` is the only owner of the plain bytes that it has not handed out.
unsafe impl Send for Memory {}

impl Memory {
    pub(crate) const LINE: usize = 64;

    /// Calls `body` with `SIZE` bytes of the current stack.
    ///
    /// # Aborts
    /// The loop and all its handles must be dropped by the time `body` ends. If one has escaped
    /// or been forgotten, the process aborts, since that value would point into a dead frame.
    ///
    /// ```
    /// use bareloop::{EventLoop, LoopConfig, Memory};
    ///
    /// const CONFIG: LoopConfig = LoopConfig::new().max_tasks(8).max_timers(8);
    /// Memory::on_stack::<{ CONFIG.memory_size() }, _>(|memory| {
    ///     let mut event_loop = EventLoop::builder().config(CONFIG).memory(memory).build()?;
    ///     event_loop.context().post(|context| context.stop())?;
    ///     event_loop.run()
    /// })?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn on_stack<const SIZE: usize, R>(body: impl FnOnce(Self) -> R) -> R {
        struct Scope<'a>(&'a Header);

        impl Drop for Scope<'_> {
            fn drop(&mut self) {
                // A panic cannot unwind out of `extern "C"`, which makes this an abort without std.
                extern "C" fn abort() {
                    panic!("a loop or a handle outlived its `Memory::on_stack`");
                }
                if self.0.leases.load(Ordering::Acquire) != 0 {
                    abort();
                }
            }
        }

        let mut bytes = MaybeUninit::<[u8; SIZE]>::zeroed();
        let header = Header { leases: AtomicUsize::new(1), free: None };
        let _scope = Scope(&header);
        let lease = Lease(Some(NonNull::from(&header)));
        body(Self { next: NonNull::from(&mut bytes).cast(), remaining: SIZE, lease })
    }

    /// Fails unless `size` bytes are left. Once that is known, cutting them up cannot fail.
    pub(crate) fn require(&self, size: usize) -> Result<()> {
        if self.remaining < size { Err(TOO_SMALL) } else { Ok(()) }
    }

    pub(crate) fn remaining(&self) -> usize {
        self.remaining
    }

    /// Cuts off room for `count` values: aligned, zeroed, and valid for as long as the lease.
    pub(super) fn take<T>(&mut self, count: usize) -> (NonNull<T>, Lease) {
        let (start, lease) = self.take_bytes(size_of::<T>().saturating_mul(count), align_of::<T>());
        (start.cast(), lease)
    }

    /// Starts the next region on a cache line. It uses up less than [`Self::LINE`] bytes.
    pub(crate) fn align_to_line(&mut self) -> &mut Self {
        self.take_bytes(0, Self::LINE);
        self
    }

    #[inline(never)]
    fn take_bytes(&mut self, size: usize, align: usize) -> (NonNull<u8>, Lease) {
        let padding = self.next.addr().get().wrapping_neg() & (align - 1);
        assert!(padding.saturating_add(size) <= self.remaining, "a `memory_size` is too low");
        self.remaining -= padding + size;
        // SAFETY: the padding and the size were just found to lie within the block.
        let start = unsafe { self.next.add(padding) };
        // SAFETY: as above.
        self.next = unsafe { start.add(size) };
        (start, self.lease.duplicate())
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Memory").field("remaining", &self.remaining).finish()
    }
}

/// A block of `SIZE` bytes to put in a `static`, so that a loop can run without a heap. The bytes
/// are all zero, so they take no room in the binary.
///
/// ```
/// use bareloop::{EventLoop, LoopConfig, StaticMemory};
///
/// static MEMORY: StaticMemory<{ LoopConfig::new().memory_size() }> = StaticMemory::new();
///
/// let event_loop = EventLoop::builder().memory(MEMORY.take()?).build()?;
/// assert!(MEMORY.take().is_err());
/// # Ok::<(), bareloop::Error>(())
/// ```
pub struct StaticMemory<const SIZE: usize> {
    taken: AtomicBool,
    bytes: UnsafeCell<MaybeUninit<[u8; SIZE]>>,
}

// SAFETY: `taken` gives the bytes to one caller, once.
unsafe impl<const SIZE: usize> Sync for StaticMemory<SIZE> {}

impl<const SIZE: usize> StaticMemory<SIZE> {
    /// Makes a block that has not been taken yet.
    #[expect(clippy::new_without_default, reason = "only a `static` can be taken")]
    pub const fn new() -> Self {
        Self { taken: AtomicBool::new(false), bytes: UnsafeCell::new(MaybeUninit::zeroed()) }
    }

    /// Returns the block as a [`Memory`](crate::Memory). Only one loop can own it, so every later
    /// call fails with [`ErrorKind::AlreadyExists`].
    pub fn take(&'static self) -> Result<Memory> {
        if self.taken.swap(true, Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::AlreadyExists, "this static memory is taken"));
        }
        Ok(Memory { next: NonNull::from(&self.bytes).cast(), remaining: SIZE, lease: Lease(None) })
    }
}

impl<const SIZE: usize> fmt::Debug for StaticMemory<SIZE> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("StaticMemory").field("size", &SIZE).field("taken", &self.taken).finish()
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
