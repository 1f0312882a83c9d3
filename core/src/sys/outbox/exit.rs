//! Sending what waits when any thread ends the process. `std::process::exit` drops nothing, and neither
//! does the end of `main` for other threads.
//!
//! Invariant: the socket of a listed queue is open while that queue holds datagrams.
#![expect(unsafe_code, reason = "a descriptor that is known by number")]

use core::mem::ManuallyDrop;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::queue::SharedQueue;
use crate::sync::{Birth, Lock};
use crate::sys::AnyFd;
use crate::sys::fd::{AsRawFd, FromRawFd, OwnedFd};
use crate::sys::unix::exit;

type Link = Option<SharedQueue>;

/// The first queue on the list, and its process. A forked child leaves its parent's queues alone.
/// This lock is taken before that of any queue.
static LIST: Lock<(Link, Option<Birth>)> = Lock::new((None, None));

/// It is set before the exit takes any lock, so whoever takes one later sees it.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// Whether the process is ending, so that nothing would send a datagram that waits.
pub(super) fn has_begun() -> bool {
    HAS_BEGUN.load(Relaxed)
}

fn with_list(action: impl FnOnce(&mut Link)) {
    let (first, birth) = &mut *LIST.lock();
    if birth.is_none_or(|birth| birth.check().is_err()) {
        core::mem::forget(first.take());
        *birth = Some(Birth::default());
    }
    action(first);
}

/// Keeps a queue on the list, from its first datagram on the real kernel.
#[derive(Default)]
pub(super) struct Listing(Link);

impl Listing {
    /// Lists a queue unless it is listed, and returns the number by which the exit knows `fd`.
    pub(super) fn enlist(&mut self, queue: &SharedQueue, fd: AnyFd<'_>) -> i32 {
        #[allow(irrefutable_let_patterns, reason = "the simulator is a feature")]
        let AnyFd::Native(fd) = fd else { return -1 };
        self.0.get_or_insert_with(|| {
            static ARRANGED: std::sync::Once = std::sync::Once::new();
            ARRANGED.call_once(|| exit::register(send_all));
            with_list(|first| queue.lock().next = first.replace(queue.clone()));
            queue.clone()
        });
        fd.as_raw_fd()
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let Some(own) = &self.0 else { return };
        with_list(|first| {
            let mut rest = first.take();
            while let Some(queue) = rest {
                rest = queue.lock().next.take();
                if queue.as_raw() != own.as_raw() {
                    queue.lock().next = first.replace(queue.clone());
                }
            }
        });
    }
}

extern "C" fn send_all() {
    HAS_BEGUN.store(true, Relaxed);
    with_list(|first| {
        while let Some(queue) = first.take() {
            let mut queue = queue.lock();
            if queue.len() > 0 {
                // SAFETY: the module's invariant, and its owner would have to wait for the lock to empty it.
                let fd = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(queue.socket) });
                _ = queue.flush(AnyFd::Native(&fd), |_| Ok(()));
            }
            *first = queue.next.take();
        }
    });
}
