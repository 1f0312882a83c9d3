//! The trace of a run: the kernel's log, with what loops, workers and clients have added to it.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::{self, Write};
use core::panic::Location;
use core::time::Duration;

use super::incident::Change;
use super::verdict::Verdict;
use crate::error::ErrorKind;
use crate::observe::{Observation, Observer};
use crate::sys::simulated::{Entry, Fault, Host, Kernel, Logged, Simulated};
use crate::time::Instant;

/// One thing that happened in a simulation. Two are equal whatever their locations.
#[derive(Clone, Copy, Debug, Eq)]
#[non_exhaustive]
pub struct Record {
    /// When it began, in virtual time since the start.
    pub at: Duration,
    /// The number of the thread that it happened on, if any.
    pub thread: Option<u32>,
    /// What it was.
    pub happening: Happening,
    /// The line of source that caused it. Where the caller is not known, as for a close that comes
    /// from a drop, this is a line of the simulator itself.
    pub location: Option<&'static Location<'static>>,
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        (self.at, self.thread, self.happening) == (other.at, other.thread, other.happening)
    }
}

/// The kind of event that a [`Record`] describes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Happening {
    /// The server made a syscall.
    #[non_exhaustive]
    Syscall {
        /// Its name in the man pages. `epoll_ctl` and `kevent` are followed by what they change, as
        /// in `epoll_ctl ADD` or `kevent TRIGGER`. `kevent +changes` is a wait that carries
        /// changes.
        name: &'static str,
        /// The descriptor that it was made on.
        descriptor: Option<i32>,
        /// The count or the descriptor that it returned, or its error.
        result: Result<u64, ErrorKind>,
        /// How long it took, any time blocked included.
        took: Duration,
        /// Whether it is a `close` that resets the peer.
        resets: bool,
    },
    /// A thread was put on a core.
    #[non_exhaustive]
    Dispatched {
        /// The core's number.
        core: u32,
        /// The thread whose call ended this one's wait, if one did.
        woken_by: Option<u32>,
        /// How long it was ready to run, with no core free.
        waited: Duration,
    },
    /// A thread did something that no loop reports: a port's `completion`, a pool's `job` or its
    /// `delivery`, or what was given to [`Simulated::spend_on`].
    #[non_exhaustive]
    Work {
        /// What it was.
        name: &'static str,
        /// How long it took, with the syscalls and the work inside it.
        took: Duration,
    },
    /// A port's thread took the token, and so is the one that polls.
    TokenTaken,
    /// A port's polling thread put the token back in the queue.
    TokenReturned,
    /// A loop reported to its observer.
    Loop(Observation),
    /// A fault was injected.
    Fault(Fault),
    /// An incident changed a link or a host.
    Change(Change),
    /// A scripted client finished a step.
    #[non_exhaustive]
    Client {
        /// The client's number.
        client: u32,
        /// The name of the script's method, or `cut_off` if it lost its connection and stopped.
        step: &'static str,
        /// The bytes sent or received.
        bytes: u64,
        /// How long ago the step began.
        took: Duration,
    },
}

impl Happening {
    /// Adds this to the kernel's log, as begun by the calling thread at `at`.
    pub(super) fn record(self, kernel: &mut Kernel, at: Instant) {
        kernel.record(at, || Logged::Foreign(Box::new(self)));
    }
}

impl Record {
    pub(super) fn of(entry: &Entry) -> Self {
        let happening = match entry.logged {
            Logged::Syscall { name, descriptor, result, took, resets } => {
                let result = result.map(|value| value as u64).map_err(|errno| errno.kind);
                Happening::Syscall { name, descriptor, result, took, resets }
            }
            Logged::Dispatched { core, woken_by, waited } => {
                Happening::Dispatched { core, woken_by, waited }
            }
            Logged::Work { name, took } => Happening::Work { name, took },
            Logged::Fault(fault) => Happening::Fault(fault),
            Logged::Foreign(ref any) => *any.downcast_ref().expect("only happenings are added"),
        };
        Self {
            at: entry.at - Instant::ZERO,
            thread: entry.thread,
            happening,
            location: entry.caller,
        }
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syscall { name, descriptor, result, .. } => {
                match descriptor {
                    Some(descriptor) => write!(out, "{name}({descriptor}) = "),
                    None => write!(out, "{name}() = "),
                }?;
                match result {
                    Ok(value) => write!(out, "{value}"),
                    Err(kind) => write!(out, "{kind:?}"),
                }
            }
            Self::Dispatched { core, woken_by: None, .. } => write!(out, "on core {core}"),
            Self::Dispatched { core, woken_by: Some(thread), .. } => {
                write!(out, "on core {core}, woken by thread {thread}")
            }
            Self::Work { name, took } => write!(out, "{name} for {} ns", took.as_nanos()),
            Self::TokenTaken => out.write_str("takes the token"),
            Self::TokenReturned => out.write_str("returns the token"),
            Self::Loop(observation) => write!(out, "{observation:?}"),
            Self::Fault(fault) => write!(out, "fault {fault}"),
            Self::Change(change) => change.fmt(out),
            Self::Client { client, step, bytes: 0, .. } => write!(out, "client {client}: {step}"),
            Self::Client { client, step, bytes, .. } => {
                write!(out, "client {client}: {step} {bytes} bytes")
            }
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:>12} ns  ", self.at.as_nanos())?;
        if let Some(thread) = self.thread {
            write!(out, "thread {thread}: ")?;
        }
        self.happening.fmt(out)
    }
}

/// The observer of a simulated loop. It writes to the trace, and charges each callback its time.
#[derive(Debug)]
pub struct Tracer {
    pub(super) platform: Simulated,
    pub(super) is_traced: bool,
    pub(super) verdict: Arc<Verdict>,
}

impl Observer for Tracer {
    #[inline]
    #[track_caller]
    fn observe(&mut self, observation: Observation) {
        if let Observation::Failed(activity, error) = observation {
            self.verdict.note_error(activity, error);
        }
        let is_start = matches!(observation, Observation::Started { .. });
        if self.is_traced || is_start {
            self.platform.with(|kernel| {
                Happening::Loop(observation).record(kernel, kernel.now());
                is_start.then(|| kernel.spend(kernel.config.callback_time));
            });
        }
    }
}

/// Everything that happened in a simulation, in time order. It prints as one line for each record.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Trace {
    threads: Vec<String>,
    /// The host of each thread.
    pub(super) hosts: Vec<Host>,
    records: Vec<Record>,
}

impl Trace {
    pub(super) fn new((threads, hosts): (Vec<String>, Vec<Host>), log: &[Entry]) -> Self {
        // A step's records run ahead of the kernel's clock, and a wait is recorded as it ends.
        // Sorting plain numbers, as a snapshot does, keeps a second sort out of a wasm module.
        let key =
            |(place, entry): (u128, &Entry)| (entry.at - Instant::ZERO).as_nanos() << 64 | place;
        let mut keys: Vec<_> = (0..).zip(log).map(key).collect();
        keys.sort_unstable();
        let records = keys.into_iter().map(|key| Record::of(&log[key as u64 as usize])).collect();
        Self { threads, hosts, records }
    }

    /// Returns the threads' names, by number. On any host but the main one, a name is `host/thread`.
    pub fn threads(&self) -> &[String] {
        &self.threads
    }

    /// Returns the records, in the order in which they began.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// Returns how many syscalls were made whose name starts with `prefix`. `""` counts them all.
    pub fn syscalls(&self, prefix: &str) -> usize {
        let matches = |record: &&Record| matches!(record.happening, Happening::Syscall { name, .. } if name.starts_with(prefix));
        self.records.iter().filter(matches).count()
    }

    /// Returns a digest of the trace's text (FNV-1a). One run gives one digest on every target.
    ///
    /// A release that schedules differently may give another.
    pub fn hash(&self) -> u64 {
        struct Digest(u64);

        impl Write for Digest {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0 = text.bytes().fold(self.0, |hash, byte| {
                    (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
                });
                Ok(())
            }
        }

        let mut digest = Digest(0xcbf2_9ce4_8422_2325);
        _ = write!(digest, "{self}");
        digest.0
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.records.iter().try_for_each(|record| writeln!(out, "{record}"))
    }
}
