//! Wakers, and the inbox through which they reach the loop.
//!
//! ```text
//!          wake, from any thread            drain, on the loop
//!   idle ────────────────────────► inbox ──────────────────────► idle, and its task is queued
//! ```
//!
//! Invariant: a signal is `queued` exactly while it is in the inbox, so a wake needs no room and
//! cannot be refused. A waker names a slot and not a task. It keeps the signals alive and nothing
//! else, so a late one costs the slot's next task a poll at most.
#![expect(unsafe_code, reason = "a waker is a raw pointer")]

use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};
use core::task::{RawWaker, RawWakerVTable, Waker};

use crate::error::Result;
use crate::event_loop::Handle;
use crate::guard::guard;
use crate::memory::atomics::{AtomicBool, AtomicU32};
use crate::memory::{Blank, FixedVec, Memory, Shared, size_of_array, total};
use crate::sync::Inbox;

/// What a shutdown has found a task to be waiting for. Of several, the later variant counts.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum WaitReason {
    /// Something that the runtime cannot see, such as another crate's queue.
    Unknown,
    /// A peer's next request, or the end of another task.
    Idle,
    /// A write, a sleep, a job, or a reply on a connection that the runtime made.
    Work,
}

impl WaitReason {
    pub(super) fn or_work(self, is_work: bool) -> Self {
        if is_work { Self::Work } else { self }
    }
}

/// What decides the end of the streams that a task drops.
#[derive(Default)]
pub(super) struct Record {
    /// How many sockets the runtime had taken in when the task was spawned.
    pub(super) born: AtomicUsize,
    /// The index of the task whose handle it has last polled.
    pub(super) joined: core::sync::atomic::AtomicU32,
    /// It has yet to end, and its output is a `Result`.
    pub(super) can_fail: core::sync::atomic::AtomicBool,
    /// The last future that it finished under a timeout gave an `Err`.
    pub(super) has_failed_in_time: core::sync::atomic::AtomicBool,
}

/// A poll method was pending. The task's earlier waits may have been given up.
pub(super) const POLLING: u8 = 1;
/// It waits for a job.
pub(super) const WORKING: u8 = 2;
/// A shutdown has looked at it since its last poll.
pub(super) const STILL: u8 = 4;

#[derive(Default)]
struct Signal {
    record: Record,
    queued: AtomicBool,
    aborted: AtomicBool,
    /// Only the loop's thread uses these two.
    reason: AtomicU8,
    /// What the task's last poll left it waiting for, as `POLLING`, `WORKING` and `STILL`.
    waits: AtomicU8,
    next: AtomicU32,
    /// The `Shared<Signals>` that this is part of, uncounted. It is set before a waker is made.
    home: AtomicPtr<()>,
}

// SAFETY: an atomic has the representation of its value, and zeroes are false, 0 and null.
unsafe impl Blank for Signal {
    #[cfg(all(test, loom))]
    fn blank() -> Self {
        Self::default()
    }
}

pub(super) struct Signals {
    all: FixedVec<Signal>,
    inbox: Inbox,
    pub(super) handle: Handle,
}

static_assertions::assert_impl_all!(Signals: Send, Sync);

impl Signals {
    pub(super) const fn memory_size(count: u32) -> usize {
        total![Shared::<Self>::MEMORY_SIZE, size_of_array::<Signal>(count as usize)]
    }

    pub(super) fn new(memory: &mut Memory, count: u32, handle: Handle) -> Shared<Self> {
        let all = FixedVec::blank(memory, count as usize);
        Shared::new(memory, Self { all, inbox: Inbox::new(), handle })
    }

    #[inline]
    pub(super) fn wake(&self, index: u32) {
        let signal = &self.all[index as usize];
        // This writes even to a queued signal, so that the next poll sees what the caller has done.
        if !signal.queued.swap(true, AcqRel) && self.inbox.push(index, &signal.next) {
            self.handle.notify();
        }
    }

    #[inline]
    pub(super) fn has_inbox(&self) -> bool {
        !self.inbox.is_empty()
    }

    #[inline]
    pub(super) fn is_queued(&self, index: u32) -> bool {
        self.all[index as usize].queued.load(Relaxed)
    }

    /// `None` for an index that names no signal.
    pub(super) fn record(&self, index: u32) -> Option<&Record> {
        self.all.get(index as usize).map(|signal| &signal.record)
    }

    /// Readies a signal for a new task.
    pub(super) fn begin(&self, index: u32, born: usize, can_fail: bool) {
        let Signal { record, aborted, .. } = &self.all[index as usize];
        aborted.store(false, Relaxed);
        record.born.store(born, Relaxed);
        record.can_fail.store(can_fail, Relaxed);
        record.has_failed_in_time.store(false, Relaxed);
    }

    pub(super) fn abort(&self, index: u32) {
        self.all[index as usize].aborted.store(true, Relaxed);
        self.wake(index);
    }

    pub(super) fn is_aborted(&self, index: u32) -> bool {
        self.all[index as usize].aborted.load(Relaxed)
    }

    /// Empties the inbox, oldest first. Each signal can be queued again before `each` sees it.
    pub(super) fn drain(&self, mut each: impl FnMut(u32)) {
        let link = |index: u32| &self.all[index as usize].next;
        let mut batch = self.inbox.take(false, link);
        while let Some(index) = batch.pop(link) {
            let was_queued = self.all[index as usize].queued.swap(false, AcqRel);
            debug_assert!(was_queued);
            each(index);
        }
    }

    #[inline]
    pub(super) fn note_wait(&self, index: u32, wait: u8) {
        let waits = &self.all[index as usize].waits;
        waits.store(waits.load(Relaxed) | wait, Relaxed);
    }

    /// False for an index that names no signal.
    pub(super) fn has_wait(&self, index: u32, wait: u8) -> bool {
        self.all.get(index as usize).is_some_and(|signal| signal.waits.load(Relaxed) & wait != 0)
    }

    pub(super) fn is_polling(&self, index: u32) -> bool {
        self.has_wait(index, POLLING)
    }

    pub(super) fn forget_reason(&self, index: u32) {
        let Signal { reason, waits, .. } = &self.all[index as usize];
        let is_working = waits.load(Relaxed) & WORKING != 0;
        reason
            .store(if is_working { WaitReason::Work } else { WaitReason::Unknown } as u8, Relaxed);
    }

    /// Does nothing for an index that names no signal.
    pub(super) fn note_reason(&self, index: u32, reason: WaitReason) {
        self.all.get(index as usize).map(|signal| signal.reason.fetch_max(reason as u8, Relaxed));
    }

    pub(super) fn reason(&self, index: u32) -> WaitReason {
        let reason = self.all.get(index as usize).map_or(0, |signal| signal.reason.load(Relaxed));
        [WaitReason::Unknown, WaitReason::Idle, WaitReason::Work][usize::from(reason)]
    }

    /// The signal that `waker` stands for, if it is one of these.
    #[inline]
    pub(super) fn find(&self, waker: &Waker) -> Option<u32> {
        let index = self.index_of(waker.data());
        (index < self.all.len() && core::ptr::eq(waker.vtable(), &TABLE)).then_some(index as u32)
    }

    #[inline]
    fn index_of(&self, data: *const ()) -> usize {
        data.addr().wrapping_sub(self.all.as_ptr().addr()) / size_of::<Signal>()
    }
}

/// Wakes every one, even after a panic in another crate's waker. The error is that panic.
pub(super) fn wake_all(wakers: impl IntoIterator<Item = Waker>) -> Result<()> {
    wakers.into_iter().map(|waker| guard(|| waker.wake())).fold(Ok(()), Result::and)
}

/// The waker of one slot, which leads straight to its signal.
pub(super) struct TaskWaker(Waker);

impl TaskWaker {
    pub(super) fn new(signals: &Shared<Signals>, index: u32) -> Self {
        let signal = &signals.all[index as usize];
        signal.home.store(signals.as_raw(), Relaxed);
        // SAFETY: the signal's home is set, and `signals` keeps it alive until `clone` has counted this
        // waker. Everything that the functions below touch is `Sync`.
        Self(unsafe { Waker::from_raw(clone(core::ptr::from_ref(signal).cast())) })
    }

    #[inline(always)]
    fn signal(&self) -> &Signal {
        // SAFETY: `new` made it from a signal, which it keeps alive.
        unsafe { &*self.0.data().cast() }
    }

    #[inline(always)]
    pub(super) fn is_aborted(&self) -> bool {
        self.signal().aborted.load(Relaxed)
    }

    /// Whether it has been woken, and is in the inbox.
    #[inline(always)]
    pub(super) fn is_queued(&self) -> bool {
        self.signal().queued.load(Relaxed)
    }

    /// Forgets what the last poll was waiting for, and returns the waker for the next.
    #[inline(always)]
    pub(super) fn begin_poll(&self) -> &Waker {
        self.signal().waits.store(0, Relaxed);
        &self.0
    }
}

static TABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

/// # Safety
/// Here and below, `data` is that of a live waker from this module.
unsafe fn home(data: *const ()) -> ManuallyDrop<Shared<Signals>> {
    // SAFETY: a live waker points at a signal whose home is set and alive.
    unsafe { ManuallyDrop::new(Shared::from_raw((*data.cast::<Signal>()).home.load(Relaxed))) }
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the contract of a waker's functions.
    core::mem::forget(Shared::clone(&*unsafe { home(data) }));
    RawWaker::new(data, &TABLE)
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: the contract of a waker's functions.
    let signals = unsafe { home(data) };
    signals.wake(signals.index_of(data) as u32);
}

unsafe fn wake(data: *const ()) {
    // SAFETY: the contract of a waker's functions.
    unsafe {
        wake_by_ref(data);
        release(data);
    }
}

unsafe fn release(data: *const ()) {
    // SAFETY: a waker that is dropped was made by `clone`, whose reference this gives up.
    drop(ManuallyDrop::into_inner(unsafe { home(data) }));
}
