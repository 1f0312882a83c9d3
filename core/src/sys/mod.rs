//! The seam: everything that the crate asks of an operating system.
//!
//! A platform supplies three things, all resolved at compile time:
//!
//! - a [`System`]: the clock, and the calls that make descriptors;
//! - a [`Descriptor`]: an owned descriptor, and the calls on one. On Linux each is one syscall,
//!   which is not retried and blocks only on a regular file. Elsewhere [`dialect`] may add others,
//!   to give the same answer. Descriptors are non-blocking and close-on-exec, and a socket never
//!   raises `SIGPIPE`;
//! - a [`Poller`]. There are two, [`epoll`] and [`kqueue`]. Each is portable logic over a few raw
//!   calls, so either can run on a real kernel or on the simulated one.
//!
//! The calls that only `process` or `datagram` needs are in supertraits, in the files of those names.
//!
//! No rustix type and no `cfg(target_os)` appears above this module. The traits are `pub` only
//! because [`Platform`] names them. Nothing outside the crate can.

#[cfg(all(feature = "record", feature = "std"))]
pub(crate) mod cpu_time;
#[cfg(feature = "datagram")]
mod datagram;
#[cfg(any(unix, feature = "sim"))]
mod dialect;
#[cfg(any(target_os = "linux", target_os = "android", feature = "sim"))]
mod epoll;
mod errno;
mod interop;
#[cfg(any(target_os = "freebsd", target_vendor = "apple", feature = "sim"))]
mod kqueue;
mod mark;
#[cfg(feature = "record")]
pub(crate) mod meters;
#[cfg(feature = "datagram")]
mod outbox;
#[cfg(feature = "process")]
mod process;
mod readiness;
#[cfg(feature = "datagram")]
mod send_datagram;
#[cfg(feature = "sim")]
pub(crate) mod simulated;
mod sockets;
#[cfg_attr(not(all(feature = "record", feature = "std")), path = "no_tap.rs")]
pub(crate) mod tap;
#[cfg(unix)]
mod unix;
#[cfg(not(unix))]
mod unsupported;

use core::any::Any;
use core::ffi::CStr;
use core::fmt;

#[cfg(not(feature = "process"))]
use Absent as ProcessCalls;
#[cfg(not(feature = "datagram"))]
use Absent as DatagramCalls;
#[cfg(feature = "datagram")]
pub use datagram::{DatagramCalls, DatagramOption, Envelope};
pub use errno::Errno;
pub(crate) use errno::{During, Outcome};
pub(crate) use interop::{AnyFd, OnPlatform, Widest, impl_source, on_any_platform};
pub use mark::Mark;
#[cfg(feature = "process")]
pub use process::{Exit, FdType, ProcessCalls, Signal};
pub(crate) use readiness::{Batch, Change, MAX_EVENTS, Timeout, WAKE_TOKEN, Watch};
pub use readiness::{Event, Interest, Trigger};
pub use sockets::{Credentials, Setting, SocketKind};
#[cfg(all(unix, feature = "process"))]
pub(crate) use unix::prepare_shared;
#[cfg(all(unix, feature = "std"))]
pub(crate) use unix::{Role, take_inherited};
#[cfg(feature = "datagram")]
pub(crate) use {datagram::MAX_DATAGRAMS, outbox::Outbox, send_datagram::send_datagram};
#[cfg(unix)]
pub(crate) use {rustix::fd, unix::prepare_foreign};

use crate::address::{Address, Addresses, UnixPath};
use crate::error::{Error, ErrorKind};
use crate::time::Instant;

/// The kernel that a selector, a socket or a loop runs on: the real one, or the simulator's.
///
/// It is a type parameter that defaults to [`Native`], so you name it only in code that also runs
/// in the simulator. This trait is sealed, and its supertrait's items are not part of the API.
pub trait Platform: System {}

impl<S: System> Platform for S {}

/// The kernel that the program runs on: epoll on Linux, and kqueue on macOS and FreeBSD.
///
/// On a target that is not Unix, every call fails with [`ErrorKind::Unsupported`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Native;

/// Something that a [`Selector`](crate::Selector) can watch.
///
/// On the native platform that is anything with `AsFd`. This trait is sealed.
pub trait Source<P: Platform>: AsBorrowed<P> {}

impl<P: Platform, T: AsBorrowed<P> + ?Sized> Source<P> for T {}

pub trait AsBorrowed<S: System> {
    fn as_borrowed(&self) -> S::Borrowed<'_>;
}

/// How a file is opened.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Access {
    /// Opens the file for reading. It must exist.
    Read,
    /// Opens the file for reading and writing, and creates it if it does not exist.
    Update,
    /// Opens the file as `Update` does, and empties it.
    Replace,
}

pub(crate) const NO_SUCH_HOST: Error =
    Error::new(ErrorKind::NotFound, "no address was found for that name");
/// Each way for a resolver to fail: with no address, with `EAI_AGAIN`, `EAI_FAIL` or `EAI_MEMORY`.
pub(crate) const LOOK_UP_FAILURES: [Error; 4] = [
    NO_SUCH_HOST,
    Error::new(ErrorKind::Unreachable, "no name server could answer for that name: try again"),
    Error::new(ErrorKind::Other, "the name server has refused to look that name up"),
    Error::new(ErrorKind::OutOfMemory, "the resolver is out of memory"),
];

/// The most slices in one vectored call. They lie on the stack, which may be small without a heap.
pub(crate) const MAX_SLICES: usize = if cfg!(feature = "alloc") { 64 } else { 16 };

/// Stands in for the calls of a feature that is off.
#[allow(dead_code, reason = "every feature may be on")]
pub trait Absent<Fd = ()> {}

impl<T, Fd> Absent<Fd> for T {}

pub trait System:
    ProcessCalls<<Self as System>::Fd> + Clone + fmt::Debug + Send + Sync + 'static
{
    type Fd: Descriptor;
    type Borrowed<'a>: Copy;
    type Poller: Poller<Self>;

    fn borrow(fd: &Self::Fd) -> Self::Borrowed<'_>;
    fn number(fd: Self::Borrowed<'_>) -> i32;
    fn duplicate(fd: Self::Borrowed<'_>) -> Outcome<Self::Fd>;

    /// Whether `SO_REUSEADDR` lets one address bind over a live wildcard, and the other way round.
    fn lets_binds_overlap(&self) -> bool;
    fn now(&self) -> Instant;
    /// How many more bytes the process may reserve, and then use. Without a heap there are none.
    fn memory_allowance(&self) -> usize {
        0
    }
    /// Keeps the allocator from using up the process's addresses for so many threads, which are about to start.
    fn prepare_for_threads(&self, _count: usize) {}
    /// Gives back the whole pages among `bytes`, whose values are no longer needed.
    fn release_pages(&self, _bytes: &mut [u8]) {}
    /// A socket of the family of `address`.
    fn socket(&self, address: &Address, kind: SocketKind) -> Outcome<Self::Fd>;
    /// Blocks. `None` means that the path is not a regular file.
    fn open_path(&self, path: &CStr, access: Access) -> Outcome<Option<Self::Fd>>;
    /// The reading end, then the writing end.
    fn pipe(&self) -> Outcome<(Self::Fd, Self::Fd)>;
    /// Blocks, and may allocate. It gives at least one address.
    fn resolve(&self, _name: &str, _port: u16) -> Result<Addresses, Error> {
        Err(Error::invalid("a name needs the `std` feature: give a numeric address"))
    }
}

/// Dropping one closes it.
///
/// The calls that serve a connection track their caller, so that a simulation's trace has the line.
pub trait Descriptor: DatagramCalls + fmt::Debug + Send + Sync + 'static {
    fn duplicate(&self) -> Outcome<Self>
    where
        Self: Sized;
    /// A terminal whose other side has closed gives the end of input, as a pipe does.
    #[cfg_attr(feature = "sim", track_caller)]
    fn read(&self, buffer: &mut [u8]) -> Outcome<usize>;
    /// Such a terminal gives `BrokenPipe`, if it gives an error.
    #[cfg_attr(feature = "sim", track_caller)]
    fn write(&self, bytes: &[u8]) -> Outcome<usize>;
    /// Makes it blocking again, if it came from elsewhere that way. It is about to be given up.
    fn restore_mode(&self) {}

    #[cfg_attr(feature = "sim", track_caller)]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Outcome<usize>;
    /// Reads only from the page cache. Fails with `WouldBlock`, or `Unsupported` if it never can.
    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> Outcome<usize>;
    /// Blocks until a range is in the page cache, and returns how much of it the file has. This
    /// takes several syscalls.
    fn load(&self, offset: u64, len: usize) -> Outcome<usize>;
    /// Tells this thread's recorder, if it has one, of what no call shows. The simulator has its trace.
    fn mark(&self, _: Mark) {}
    fn write_at(&self, bytes: &[u8], offset: u64) -> Outcome<usize>;
    fn size(&self) -> Outcome<u64>;
    fn truncate(&self, len: u64) -> Outcome<()>;
    fn sync(&self) -> Outcome<()>;

    #[cfg_attr(feature = "sim", track_caller)]
    fn set(&self, setting: Setting) -> Outcome<()>;
    /// What [`Setting::KeepAlive`] is for this socket.
    fn keep_alive(&self) -> Outcome<u16>;
    /// What [`Setting::ResetOnClose`] is for this socket.
    fn resets_on_close(&self) -> Outcome<bool>;
    /// Lets an IPv6 socket serve IPv4 too, whatever the system's default.
    fn allow_ipv4(&self) -> Outcome<()>;
    fn interface_index(&self, name: &str) -> Outcome<u32>;
    fn bind(&self, address: &Address) -> Outcome<()>;
    /// Follows a bind that failed with `in_use`: replaces the file if it is a socket's, and no
    /// socket is bound to it. This takes several syscalls.
    fn bind_over_stale(&self, path: &UnixPath, in_use: Errno) -> Outcome<()>;
    fn listen(&self, backlog: u32) -> Outcome<()>;
    #[cfg_attr(feature = "sim", track_caller)]
    fn accept(&self) -> Outcome<Self>
    where
        Self: Sized;
    /// Succeeds once the attempt is under way. `WouldBlock` means that none was started.
    fn connect(&self, address: &Address) -> Outcome<()>;
    #[cfg_attr(feature = "sim", track_caller)]
    fn receive(&self, buffer: &mut [u8]) -> Outcome<usize>;
    /// Receives into at most [`MAX_SLICES`] slices.
    #[cfg_attr(feature = "sim", track_caller)]
    fn receive_vectored(&self, slices: &mut [&mut [u8]]) -> Outcome<usize>;
    #[cfg_attr(feature = "sim", track_caller)]
    fn send(&self, bytes: &[u8]) -> Outcome<usize>;
    /// Sends from at most [`MAX_SLICES`] slices.
    #[cfg_attr(feature = "sim", track_caller)]
    fn send_vectored(&self, slices: &[&[u8]]) -> Outcome<usize>;
    /// As `send_vectored`, but the kernel may wait a moment for more, to fill a segment.
    fn send_before_more(&self, slices: &[&[u8]]) -> Outcome<usize>;
    /// Sends from a file of the same platform, and blocks if that is not cached. Zero is the file's
    /// end. A [refusal](Errno::is_refusal) means that the caller has to read and send.
    fn send_file(&self, file: &dyn Any, offset: u64, len: usize) -> Outcome<usize>;
    /// Receives up to `len` bytes into a pipe of the same platform. `Unsupported` and `InvalidInput`
    /// mean that the caller has to copy. `WouldBlock` does not prove that there is no input.
    fn splice_into(&self, pipe: &dyn Any, len: usize) -> Outcome<usize>;
    /// Sends from a pipe, which keeps what is not sent. It is refused as `splice_into` is.
    fn splice_from(&self, pipe: &dyn Any, len: usize) -> Outcome<usize>;
    #[cfg_attr(feature = "sim", track_caller)]
    fn shutdown_output(&self) -> Outcome<()>;
    fn local_address(&self) -> Outcome<Address>;
    fn peer_address(&self) -> Outcome<Address>;
    /// Fails with `InvalidInput` unless it is a Unix stream.
    fn peer_credentials(&self) -> Outcome<Credentials>;
    /// Returns and clears the socket's pending error.
    fn take_error(&self) -> Outcome<()>;
    /// How much of a stream's output the peer has yet to acknowledge.
    #[cfg_attr(feature = "sim", track_caller)]
    fn unsent(&self) -> Outcome<usize>;
}

/// One thread owns a poller and waits on it. Others reach it through a copy of its descriptor.
pub trait Poller<S: System>: Sized + Send + 'static {
    fn open(system: &S) -> Outcome<Self>;
    fn fd(&self) -> &S::Fd;

    /// Whether a short read of a TCP socket proves it empty, when its event was
    /// [plain](Event::is_plain).
    fn short_read_drains(&self) -> bool;

    /// Whether this kernel divides connections among `SO_REUSEPORT` listeners.
    fn balances_listeners(system: &S) -> bool;

    /// Applies a change now.
    fn control(poller: &S::Fd, fd: S::Borrowed<'_>, change: Change) -> Outcome<()>;

    /// Applies a level or edge registration by the next wait at the latest. `was` is the interest
    /// registered so far. A failure that is found late comes as a [refused](Event::refusal)
    /// event.
    fn enqueue(&mut self, fd: S::Borrowed<'_>, was: Option<Interest>, watch: Watch) -> Outcome<()>;

    /// Whether enqueued changes have yet to reach the kernel.
    fn has_changes(&self) -> bool;

    /// Ends a registration whose descriptor is about to be closed, even if duplicates live on.
    fn forget(&mut self, fd: S::Borrowed<'_>);

    /// Sets up the native waker, and returns the descriptor to pass to [`Self::wake`].
    fn open_waker(&self, system: &S) -> Outcome<S::Fd>;
    fn wake(waker: &S::Fd) -> Outcome<()>;

    /// One wait, which may end early with nothing. A descriptor gets at most one event.
    ///
    /// A simulated thread cannot block. Its wait fails with `WouldBlock`, and is called again
    /// when the thread is next scheduled.
    fn wait(&mut self, system: &S, events: &mut [Event], timeout: Timeout) -> Outcome<Batch>;
}
