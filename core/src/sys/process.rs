//! The calls for signals, children and descriptors from elsewhere, and their words.

use super::errno::Outcome;
use super::readiness::Interest;
use crate::error::{Error, ErrorKind};

pub trait ProcessCalls<Fd> {
    /// Has each of a [set](Signal::bit) of signals written to a pipe, as one byte, until the route
    /// that this returns is ended.
    fn route_signals(&self, _signals: u8, _writer: Fd) -> Result<u32, Error> {
        Err(Error::new(ErrorKind::Unsupported, "signals need the `std` feature"))
    }
    fn unroute_signals(&self, _route: u32) {}

    /// A descriptor that is readable from when a child has ended, even if it has already. Where
    /// nothing can tell of the end, it is a timer that makes its owner look.
    fn open_child(&self, id: u32) -> Outcome<Fd>;
    /// The child has been found running, so such a timer starts again.
    fn look_again(&self, _child: &Fd) {}
    /// `None` means that it is still running.
    fn reap(&self, id: u32, may_block: bool) -> Outcome<Option<Exit>>;
    /// With `to_group`, the signal goes to the process group that the child leads.
    fn signal_child(&self, id: u32, signal: Signal, to_group: bool) -> Outcome<()>;

    /// This takes several syscalls.
    fn fd_type(fd: &Fd) -> FdType;
}

/// What a descriptor is, when it is not known to be a socket.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(unix), allow(dead_code))]
pub enum FdType {
    Tcp,
    UnixStream,
    /// A pipe's end, a terminal or a device, with the directions that it is open for.
    Polled(Interest),
    /// No poller will watch it, as with a regular file or `/dev/null`.
    Unpolled(Interest),
}

/// A signal that a program can [listen for](crate::Signals) or [send](crate::Child::signal).
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGHUP`, which by custom asks a daemon to reload.
    HangUp,
    /// `SIGINT`.
    Interrupt,
    /// `SIGQUIT`.
    Quit,
    /// `SIGTERM`.
    Terminate,
    /// `SIGUSR1`.
    User1,
    /// `SIGUSR2`.
    User2,
    /// `SIGWINCH`.
    WindowChange,
    /// `SIGKILL`. It can only be sent.
    Kill,
}

impl Signal {
    /// Those that can be listened for. Each travels through a pipe as its place here.
    pub(crate) const CATCHABLE: [Self; 7] = {
        use Signal::*;
        [HangUp, Interrupt, Quit, Terminate, User1, User2, WindowChange]
    };

    /// Its bit in a set.
    pub(crate) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// How a process has ended.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Exit {
    /// It exited with this code. Zero is success.
    Code(i32),
    /// It was ended by the signal with this number.
    Signal(i32),
}
