//! The simulated platform: a kernel in memory, on a virtual clock.
//!
//! Invariant: everything that it does follows from its settings, its seed and the order of the
//! calls made on it. It reads no real clock, and keeps nothing in address or hash order.
//!
//! `calls` is the syscall boundary, where costs, faults and the trace are applied. Behind it,
//! `objects` is the data, `kernel` holds the tables, and each other file is one behaviour on them.

mod agenda;
mod calls;
mod config;
mod connect;
mod datagram;
mod diagnosis;
mod faults;
mod file;
mod hosts;
mod ids;
mod inspect;
mod kernel;
mod link;
mod multicast;
mod objects;
mod packets;
mod pipe;
mod poll;
mod poller_calls;
mod process;
mod quirks;
mod random;
mod stream;
mod tcp;
mod tcp_state;
mod threads;
mod wires;

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::net::IpAddr;
use core::ops::Deref;
use core::panic::Location;
use core::time::Duration;

pub use config::{Backend, Congestion, SimConfig};
pub(crate) use diagnosis::Span;
pub use faults::{Fault, FaultKind, Faults};
pub use ids::Host;
use ids::Process;
pub use inspect::{DescriptorState, WatchState};
pub(crate) use kernel::{Entry, Kernel, Logged};
pub use link::Link;
use objects::{File, Object, Stream};
pub use packets::{Delivery, Packet};
pub use random::Random;
pub(crate) use threads::Turn;
pub use threads::{Pause, ThreadStatus};

use super::{AsBorrowed, Descriptor, During, Exit, Signal};
use crate::error::Result;
use crate::sync::Lock;
use crate::time::Instant;

/// A simulated kernel, as a [`Platform`](super::Platform). Clones are the same kernel.
///
/// Give it to anything that takes a platform. Used by itself, a wait moves the virtual clock on
/// until something is ready, and fails with `TimedOut` if nothing ever will be. On a
/// [`Simulation`](crate::sim::Simulation)'s thread, a wait that would block fails with
/// `WouldBlock`: return from the step, and make the same call in the next.
#[derive(Clone)]
pub struct Simulated {
    kernel: Arc<Lock<Kernel>>,
    pub(crate) process: Process,
    pub(crate) host: Host,
    backend: Backend,
}

impl Simulated {
    /// Makes a kernel with no descriptors open, at time zero.
    pub fn new(config: SimConfig) -> Self {
        let (backend, kernel) = (config.backend, Arc::new(Lock::new(Kernel::new(config))));
        Self { kernel, process: Process::SERVER, host: Host::MAIN, backend }
    }

    /// Returns the same kernel as the server's clients see it. They have their own descriptors,
    /// with no limit, costs or faults.
    pub fn peers(&self) -> Self {
        Self { process: Process::PEERS, ..self.clone() }
    }

    /// The same kernel, as the latest process of `host` sees it.
    pub(crate) fn on(&self, host: Host) -> Self {
        Self { process: self.with(|kernel| kernel.machine(host).process), host, ..self.clone() }
    }

    /// Whether its process has been killed, or its host turned off.
    pub(crate) fn is_dead(&self) -> bool {
        self.with(|kernel| kernel.process(self.process).is_dead)
    }

    /// Returns the virtual time, as the calling thread sees it.
    pub fn now(&self) -> Instant {
        self.with(|kernel| kernel.now())
    }

    /// Keeps the calling thread, and its core, busy for `time`.
    pub fn spend(&self, time: Duration) {
        self.with(|kernel| kernel.spend(time));
    }

    /// Spends time as [`Self::spend`] does, and shows it in the trace as
    /// [work](crate::sim::Happening::Work) called `name`.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// /// Stands in for a query, whose cost the simulator cannot see.
    /// fn query(kernel: &bareloop::sim::Simulated) {
    ///     kernel.spend_on("query", Duration::from_millis(3));
    /// }
    /// ```
    #[track_caller]
    pub fn spend_on(&self, name: &'static str, time: Duration) {
        self.with(|kernel| {
            kernel.record(kernel.now(), || Logged::Work { name, took: time });
            kernel.spend(time);
        });
    }

    /// Makes this kind of fault happen at the next call where it can, whatever the rates.
    pub fn inject(&self, kind: FaultKind) {
        self.with(|kernel| kernel.forced_faults.push(kind));
    }

    /// Changes the descriptor limit, as `setrlimit` does. From now on, no descriptor gets a number
    /// of `limit` or more.
    ///
    /// ```
    /// use bareloop::sim::{SimConfig, Simulated};
    /// use bareloop::{ErrorKind, Listener, SocketOptions};
    ///
    /// let kernel = Simulated::new(SimConfig::new());
    /// kernel.set_descriptor_limit(0);
    /// let refused = Listener::bind_with(&kernel, "127.0.0.1:80", SocketOptions::new());
    /// assert_eq!(refused.unwrap_err().kind(), ErrorKind::DescriptorLimit);
    /// ```
    pub fn set_descriptor_limit(&self, limit: u32) {
        self.with(|kernel| {
            let process = kernel.machine(self.host).process;
            if kernel.is_running(self.host) {
                kernel.process(process).descriptor_limit = limit;
            }
        });
    }

    /// Returns how many descriptors are open.
    ///
    /// A test can find a leak with it.
    ///
    /// ```
    /// use bareloop::sim::{SimConfig, Simulated};
    /// use bareloop::{Listener, SocketOptions};
    ///
    /// let kernel = Simulated::new(SimConfig::new());
    /// let listener = Listener::bind_with(&kernel, "127.0.0.1:80", SocketOptions::new())?;
    /// assert_eq!(kernel.open_descriptors(), 1);
    /// drop(listener);
    /// assert_eq!(kernel.open_descriptors(), 0);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn open_descriptors(&self) -> usize {
        self.with(|kernel| kernel.descriptors(self.process).count())
    }

    /// Puts a regular file at `path`, for a [`Pool`](crate::file::Pool) to open.
    ///
    /// Its first `cached` bytes count as being in the page cache, so they can be read without
    /// blocking. `None` models a file system that refuses non-blocking reads.
    pub fn create_file(&self, path: &str, contents: impl Into<Vec<u8>>, cached: Option<usize>) {
        let file = File::new(contents.into(), cached);
        self.with(|kernel| kernel.create_file(self.host, path.as_bytes(), file));
    }

    /// Sends the server a signal. Returns whether any [`Signals`](crate::Signals) listens for it.
    /// If none does, nothing happens.
    pub fn raise(&self, signal: Signal) -> bool {
        self.with(|kernel| {
            let process = kernel.machine(self.host).process;
            kernel.raise(process, signal)
        })
    }

    /// Starts a child that runs until it is ended or signalled, and returns its id for
    /// [`Child::with_id`](crate::Child::with_id).
    pub fn start_child(&self) -> u32 {
        self.with(Kernel::start_child)
    }

    /// Ends a child, unless it has ended. Fails with `NotFound` once it has been reaped.
    pub fn end_child(&self, id: u32, exit: Exit) -> Result<()> {
        self.with(|kernel| kernel.end_child(id, exit)).during("end a child")
    }

    /// Makes `name` resolve to `addresses`, at once. Without this, only `localhost` and the
    /// names of [hosts](crate::sim::Simulation::host) resolve.
    pub fn set_host(&self, name: &str, addresses: &[IpAddr]) {
        self.with(|kernel| kernel.names.insert(name.to_ascii_lowercase(), addresses.into()));
    }

    /// Opens a regular file with no path that holds `contents`. Fails at the descriptor limit.
    pub fn open_file(&self, contents: impl Into<Vec<u8>>) -> Result<RegularFile> {
        let file = File::new(contents.into(), None);
        self.open("open", Object::File(file)).map(RegularFile).during("open a file")
    }

    fn fd(&self, number: i32) -> Fd {
        Fd(Box::new(OpenFd { platform: self.clone(), number }))
    }

    /// Whether both are one process of one kernel, and so mean the same by a descriptor's number.
    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kernel, &other.kernel) && self.process == other.process
    }

    /// Enters the kernel. What that logs is put down to the caller's line.
    #[track_caller]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Kernel) -> R) -> R {
        let caller = Location::caller();
        self.kernel.with(|kernel| {
            kernel.caller = Some(caller);
            action(kernel)
        })
    }
}

impl fmt::Debug for Simulated {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Simulated").field(&self.host).field(&self.process).finish()
    }
}

/// An open descriptor of the simulated kernel.
///
/// It is boxed, so that a table of these is hardly larger than one of native descriptors.
pub struct Fd(Box<OpenFd>);

pub struct OpenFd {
    platform: Simulated,
    number: i32,
}

impl Deref for Fd {
    type Target = OpenFd;

    fn deref(&self) -> &OpenFd {
        &self.0
    }
}

impl Fd {
    /// Reaches the stream behind this descriptor, at no cost and with no record.
    fn with_stream<R>(&self, action: impl FnOnce(&mut Stream) -> R) -> Option<R> {
        self.platform.with(|kernel| kernel.stream(self.id(kernel)?).map(action)).ok()
    }

    /// Appends up to `most` bytes of a stream to `bytes`, at no cost and with no record.
    pub(crate) fn take_input(&self, bytes: &mut Vec<u8>, most: usize) -> super::Outcome<usize> {
        self.platform.with(|kernel| {
            let (id, start) = (self.id(kernel)?, bytes.len());
            bytes.resize(start + most.min(kernel.stream(id)?.inbox.len()), 0);
            kernel.receive(id, &mut bytes[start..])
        })
    }

    /// Notes that this stream is a scripted client's, which is then [woken](Kernel::woken_clients) by its events.
    pub(crate) fn assign(&self, client: u32) {
        self.with_stream(|stream| stream.client = Some(client));
    }

    /// Whether a fault has cut this stream's connection.
    pub(crate) fn is_sabotaged(&self) -> bool {
        self.with_stream(|stream| stream.sabotaged).unwrap_or(false)
    }
}

impl fmt::Debug for Fd {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "fd {}", self.number)
    }
}

/// A regular file of the simulated kernel. See [`Simulated::open_file`].
#[derive(Debug)]
pub struct RegularFile(pub(crate) Fd);

impl RegularFile {
    /// Reads from `offset` as `pread` does, and returns the count, which is zero at the end of the
    /// file. It blocks the calling thread for [`SimConfig::disk_time`], which leaves the thread's
    /// core free.
    #[track_caller]
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.0.read_at(buffer, offset).during("read a file")
    }
}

impl AsBorrowed<Simulated> for RegularFile {
    fn as_borrowed(&self) -> &Fd {
        &self.0
    }
}
