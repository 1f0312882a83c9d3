//! Telling a forked child from the process that made a value. The child has the value, but none of
//! the threads behind it, and shares its descriptors with the parent.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::error::{Error, ErrorKind, Result};

/// How many forks lie between the first process and this one. Reading it costs no syscall.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Birth(u32);

impl Default for Birth {
    fn default() -> Self {
        #[cfg(all(unix, feature = "std"))]
        count_forks();
        Self(FORKS.load(Relaxed))
    }
}

impl Birth {
    /// Fails in a child that has been forked since.
    pub(crate) fn check(self) -> Result<()> {
        let text = "this belongs to the process before the fork: make a new one in the child";
        (self.0 == FORKS.load(Relaxed)).then_some(()).ok_or(Error::new(ErrorKind::Closed, text))
    }
}

#[cfg(all(unix, feature = "std"))]
#[expect(unsafe_code, reason = "a call of libc")]
fn count_forks() {
    type Hook = Option<extern "C" fn()>;
    unsafe extern "C" {
        safe fn pthread_atfork(before: Hook, in_parent: Hook, in_child: Hook) -> core::ffi::c_int;
    }
    extern "C" fn count() {
        FORKS.fetch_add(1, Relaxed);
    }
    static ARRANGED: std::sync::Once = std::sync::Once::new();
    ARRANGED.call_once(|| _ = pthread_atfork(None, None, Some(count)));
}
