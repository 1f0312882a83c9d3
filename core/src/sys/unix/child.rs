//! The calls for signals and children. A child's id cannot be reused until it is reaped.

use rustix::fd::OwnedFd;
use rustix::io::{Errno as Raw, retry_on_intr};
use rustix::process::{self, Pid, WaitOptions};

use crate::error::ErrorKind;
use crate::sys::{Errno, Exit, FdType, Native, Outcome, ProcessCalls, Signal};

impl ProcessCalls<OwnedFd> for Native {
    #[cfg(feature = "std")]
    fn route_signals(&self, signals: u8, writer: OwnedFd) -> crate::error::Result<u32> {
        super::signals::route(signals, writer)
    }

    #[cfg(feature = "std")]
    fn unroute_signals(&self, route: u32) {
        super::signals::unroute(route);
    }

    fn open_child(&self, id: u32) -> Outcome<OwnedFd> {
        let child = pid(id)?;
        match super::os::open_child(child).map_err(process_failure) {
            #[cfg(any(target_os = "linux", target_os = "android"))]
            Err(errno) if errno.is_refusal() => super::no_pidfd::open(child),
            outcome => outcome,
        }
    }

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn look_again(&self, child: &OwnedFd) {
        super::no_pidfd::look_again(child);
    }

    fn reap(&self, id: u32, may_block: bool) -> Outcome<Option<Exit>> {
        let child = pid(id)?;
        let options = if may_block { WaitOptions::empty() } else { WaitOptions::NOHANG };
        let found = retry_on_intr(|| process::waitpid(Some(child), options));
        Ok(found.map_err(process_failure)?.and_then(|(_, status)| {
            status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
        }))
    }

    fn signal_child(&self, id: u32, signal: Signal, to_group: bool) -> Outcome<()> {
        let kill = if to_group { process::kill_process_group } else { process::kill_process };
        kill(pid(id)?, signal.raw()).map_err(process_failure)
    }

    fn fd_type(fd: &OwnedFd) -> FdType {
        super::fd_type::of(fd)
    }
}

/// To the kernel, zero and the negative numbers mean whole groups of processes.
fn pid(id: u32) -> Outcome<Pid> {
    i32::try_from(id).ok().and_then(Pid::from_raw).ok_or(Raw::INVAL.into())
}

fn process_failure(raw: Raw) -> Errno {
    match raw {
        Raw::CHILD | Raw::SRCH => Errno { kind: ErrorKind::NotFound, ..raw.into() },
        _ => raw.into(),
    }
}

impl Signal {
    pub(super) fn raw(self) -> process::Signal {
        match self {
            Self::HangUp => process::Signal::HUP,
            Self::Interrupt => process::Signal::INT,
            Self::Quit => process::Signal::QUIT,
            Self::Terminate => process::Signal::TERM,
            Self::User1 => process::Signal::USR1,
            Self::User2 => process::Signal::USR2,
            Self::WindowChange => process::Signal::WINCH,
            Self::Kill => process::Signal::KILL,
        }
    }
}
