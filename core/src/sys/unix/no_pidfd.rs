//! What stands in for a child's pidfd where Linux refuses one: a thread, or failing that a timer.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use rustix::fd::OwnedFd;
use rustix::process::Pid;

use crate::sys::epoll::EpollCalls;
use crate::sys::{Native, Outcome, System};

const INTERVAL: Duration = Duration::from_millis(50);

/// Until a child has a timer, there is none to start again.
static HAS_TIMERS: AtomicBool = AtomicBool::new(false);

pub(super) fn open(_child: Pid) -> Outcome<OwnedFd> {
    #[cfg(feature = "std")]
    if let Some(pipe) = watch_on_thread(_child) {
        return Ok(pipe);
    }
    HAS_TIMERS.store(true, Relaxed);
    Native.timerfd_create().inspect(look_again)
}

/// Setting a timer also clears its readiness. Any other descriptor refuses the call.
pub(super) fn look_again(child: &OwnedFd) {
    if HAS_TIMERS.load(Relaxed) {
        _ = Native::timerfd_settime(child, Some(Native.now() + INTERVAL));
    }
}

/// A pipe that a thread closes when the child has ended. The thread leaves the
/// child to be reaped.
#[cfg(feature = "std")]
fn watch_on_thread(child: Pid) -> Option<OwnedFd> {
    use rustix::process::{WaitId, WaitIdOptions, waitid};

    let (reader, writer) = Native.pipe().ok()?;
    let wait = move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(child), options));
        // A process that was forked meanwhile holds the pipe open, so the close may not be enough.
        if super::signals::ignores_sigpipe() {
            _ = rustix::io::write(&writer, &[0]);
        }
    };
    let thread = std::thread::Builder::new().name("bareloop-child".into()).stack_size(64 << 10);
    thread.spawn(wait).ok().map(|_| reader)
}
