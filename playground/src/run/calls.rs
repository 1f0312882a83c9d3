//! A run's syscalls, as `strace` would log them.

use std::panic::Location;

use bareloop::ErrorKind;
use bareloop::sim::{Happening, Record, Trace};

use super::sorting::sorted;
use crate::scenario::{Backend, Machine};
use crate::units::nanos;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Call {
    pub(super) at: u64,
    pub(super) end: u64,
    pub(super) thread: Option<u32>,
    pub(super) name: &'static str,
    pub(super) descriptor: Option<i32>,
    pub(super) result: Result<u64, ErrorKind>,
    /// Whether it is a wait in which its thread left the core.
    pub(super) slept: bool,
    pub(super) location: Option<&'static Location<'static>>,
}

impl Call {
    pub(super) fn of(record: &Record, machine: &Machine) -> Option<Self> {
        let Happening::Syscall { name, descriptor, result, took, .. } = record.happening else {
            return None;
        };
        let (at, end, thread) = (nanos(record.at), nanos(record.at + took), record.thread);
        let location = record.location;
        let call = Self { at, end, thread, name, descriptor, result, slept: false, location };
        Some(Self { slept: call.is_wait() && nanos(took) > u64::from(machine.syscall_ns), ..call })
    }

    pub(super) fn is_wait(&self) -> bool {
        matches!(self.name, "epoll_wait" | "kevent" | "kevent +changes")
    }

    pub(super) fn is_wake(&self) -> bool {
        matches!(self.name, "write" | "kevent TRIGGER" | "futex_wake")
    }

    /// The new descriptor, if it is an accept that succeeded.
    pub(super) fn accepted(&self) -> Option<i32> {
        self.result.ok().filter(|_| self.name == "accept").map(|number| number as i32)
    }

    /// `recv(7)`, or `epoll_ctl(7, ADD)`.
    pub(super) fn invocation(&self) -> String {
        let mut words = self.name.split(' ').map(String::from);
        let function = words.next().unwrap_or_default();
        let arguments: Vec<_> =
            self.descriptor.iter().map(ToString::to_string).chain(words).collect();
        format!("{function}({})", arguments.join(", "))
    }

    pub(super) fn outcome(&self) -> String {
        self.result.map_or_else(errno, |value| value.to_string())
    }
}

fn errno(kind: ErrorKind) -> String {
    match kind {
        ErrorKind::WouldBlock => "EAGAIN".into(),
        ErrorKind::Interrupted => "EINTR".into(),
        ErrorKind::ConnectionReset => "ECONNRESET".into(),
        ErrorKind::BrokenPipe => "EPIPE".into(),
        ErrorKind::NotConnected => "ENOTCONN".into(),
        ErrorKind::DescriptorLimit => "EMFILE".into(),
        ErrorKind::OutOfMemory => "ENOBUFS".into(),
        kind => format!("{kind:?}"),
    }
}

pub(super) fn wait_name(backend: Backend) -> &'static str {
    if backend == Backend::Epoll { "epoll_wait" } else { "kevent" }
}

/// Those that began within the run, in that order. The trace has a wait only once it has ended, so
/// the waits that the run ends in are given apart.
pub(super) fn collect(trace: &Trace, waits: &[Record], machine: &Machine, end: u64) -> Vec<Call> {
    let call = |record| Call::of(record, machine);
    let unfinished =
        waits.iter().filter_map(call).map(|it| Call { end: u64::MAX, slept: true, ..it });
    let calls = trace.records().iter().filter_map(call).chain(unfinished);
    sorted(&calls.filter(|call| call.at < end).collect::<Vec<_>>(), |call| call.at.into())
}
