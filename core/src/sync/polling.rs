//! What a port, a pool or a channel's handle tells the async task that this thread is polling.
//!
//! Those are used on any executor, and so cannot name a runtime. They leave a note here, which a runtime
//! reads when the poll is over. Without std there are no thread-locals, and no note is left.

use super::rejected::Hole;
use crate::memory::Inline;

/// A stream that has been dropped. Mending this ends it cleanly, and dropping this resets it.
pub(crate) type Dropped = Inline<dyn Hole, 32>;

/// The task waits for a job or an operation.
pub(crate) const AWAITS_WORK: u8 = 1;
/// One of those was refused or given up, or has failed.
pub(crate) const HAS_FAILED: u8 = 2;
/// It has dropped streams, which are to be [taken](take_dropped).
pub(crate) const HAS_DROPPED: u8 = 4;
/// It has started a write on a port.
pub(crate) const HAS_WRITTEN: u8 = 16;

#[cfg(feature = "std")]
pub(crate) use with_std::*;
#[cfg(not(feature = "std"))]
pub(crate) use without_std::*;

#[cfg(feature = "std")]
mod with_std {
    use core::cell::{Cell, RefCell};
    use core::mem::ManuallyDrop;

    use super::{Dropped, HAS_DROPPED};

    const IS_POLLING: u8 = 8;

    std::thread_local! {
        static NOTES: Cell<u8> = const { Cell::new(0) };
        /// It is empty between polls, so it needs no destructor, which would allocate.
        static DROPPED: ManuallyDrop<RefCell<[Option<Dropped>; 4]>> =
            const { ManuallyDrop::new(RefCell::new([const { None }; 4])) };
    }

    /// Runs a task's poll, and returns the notes that it has left.
    #[inline(always)]
    pub(crate) fn follow<R>(poll: impl FnOnce() -> R) -> (R, u8) {
        struct End;
        impl Drop for End {
            fn drop(&mut self) {
                NOTES.set(0);
            }
        }
        let _end = End;
        NOTES.set(IS_POLLING);
        (poll(), NOTES.get() & !IS_POLLING)
    }

    /// Removes some notes, and returns those that were there.
    #[inline(always)]
    pub(crate) fn take(notes: u8) -> u8 {
        #[cold]
        #[inline(never)]
        fn remove(notes: u8) -> u8 {
            NOTES.replace(NOTES.get() & !notes) & notes
        }
        if NOTES.get() & notes == 0 { 0 } else { remove(notes) }
    }

    pub(crate) fn note(note: u8) {
        if NOTES.get() != 0 {
            NOTES.set(NOTES.get() | note);
        }
    }

    /// Leaves the end of a stream to the task that is being polled, if there is one.
    pub(crate) fn entrust(stream: impl FnOnce() -> Option<Dropped>) {
        let vacant = || DROPPED.with(|all| all.borrow().iter().position(Option::is_none));
        if let Some(place) = (NOTES.get() != 0).then(vacant).flatten() {
            let stream = stream();
            DROPPED.with(|all| all.borrow_mut()[place] = stream);
            note(HAS_DROPPED);
        }
    }

    pub(crate) fn take_dropped() -> Option<Dropped> {
        DROPPED.with(|all| all.borrow_mut().iter_mut().find_map(Option::take))
    }
}

#[cfg(not(feature = "std"))]
mod without_std {
    use super::Dropped;

    pub(crate) fn follow<R>(poll: impl FnOnce() -> R) -> (R, u8) {
        (poll(), 0)
    }

    pub(crate) fn take(_: u8) -> u8 {
        0
    }

    pub(crate) fn note(_: u8) {}

    pub(crate) fn entrust(_: impl FnOnce() -> Option<Dropped>) {}

    pub(crate) fn take_dropped() -> Option<Dropped> {
        None
    }
}
