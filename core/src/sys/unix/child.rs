//! The calls on a child process. Its id cannot be reused until it is reaped.

use rustix::io::{Errno as Raw, Result, retry_on_intr};
use rustix::process::{self, Pid, WaitOptions};

use crate::sys::{Exit, Signal};

pub(super) fn raw_signal(signal: Signal) -> process::Signal {
    match signal {
        Signal::HangUp => process::Signal::HUP,
        Signal::Interrupt => process::Signal::INT,
        Signal::Quit => process::Signal::QUIT,
        Signal::Terminate => process::Signal::TERM,
        Signal::User1 => process::Signal::USR1,
        Signal::User2 => process::Signal::USR2,
        Signal::WindowChange => process::Signal::WINCH,
        Signal::Kill => process::Signal::KILL,
    }
}

/// To the kernel, zero and the negative numbers mean whole groups of processes.
pub(super) fn pid(id: u32) -> Result<Pid> {
    i32::try_from(id).ok().and_then(Pid::from_raw).ok_or(Raw::INVAL)
}

pub(super) fn reap(id: u32, may_block: bool) -> Result<Option<Exit>> {
    let options = if may_block { WaitOptions::empty() } else { WaitOptions::NOHANG };
    let found = retry_on_intr(|| process::waitpid(Some(pid(id)?), options))?;
    Ok(found.and_then(|(_, status)| {
        status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
    }))
}

pub(super) fn signal(id: u32, signal: Signal, to_group: bool) -> Result<()> {
    let kill = if to_group { process::kill_process_group } else { process::kill_process };
    kill(pid(id)?, raw_signal(signal))
}
