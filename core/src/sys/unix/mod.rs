//! The native platform, through rustix. What differs between kernels is in `linux` and `bsd`.

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux.rs")]
#[cfg_attr(any(target_vendor = "apple", target_os = "freebsd"), path = "bsd.rs")]
mod os;

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux_calls.rs")]
#[cfg_attr(any(target_vendor = "apple", target_os = "freebsd"), path = "bsd_calls.rs")]
mod calls;

mod address;
#[cfg(feature = "process")]
mod blocking;
#[cfg(feature = "process")]
mod child;
#[cfg(feature = "datagram")]
mod control;
#[cfg_attr(target_vendor = "apple", path = "creation_apple.rs")]
mod creation;
mod descriptor;
#[cfg(feature = "std")]
pub(super) mod exit;
#[cfg(feature = "process")]
mod fd_type;
#[cfg(feature = "std")]
mod inherited;
#[cfg(feature = "alloc")]
mod memory;
#[cfg(feature = "datagram")]
mod messages;
#[cfg(feature = "datagram")]
mod multicast;
#[cfg(feature = "std")]
mod names;
#[cfg(all(feature = "process", any(target_os = "linux", target_os = "android")))]
mod no_pidfd;
mod options;
#[cfg(feature = "std")]
mod signals;
mod socket_file;
#[cfg_attr(not(feature = "std"), path = "no_zero_copy.rs")]
mod zero_copy;

use core::ffi::CStr;

#[cfg(feature = "std")]
pub(crate) use inherited::{Role, take_inherited};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::time::{ClockId, clock_gettime};

use super::{Access, AsBorrowed, Descriptor, Errno, Native, Outcome, SocketKind, System};
use crate::address::Address;
use crate::error::ErrorKind;
use crate::time::Instant;

impl System for Native {
    type Fd = OwnedFd;
    type Borrowed<'a> = BorrowedFd<'a>;
    type Poller = os::Poller;

    #[inline]
    fn borrow(fd: &OwnedFd) -> BorrowedFd<'_> {
        fd.as_fd()
    }

    #[inline]
    fn number(fd: BorrowedFd<'_>) -> i32 {
        fd.as_raw_fd()
    }

    fn duplicate(fd: BorrowedFd<'_>) -> Outcome<OwnedFd> {
        Ok(rustix::io::fcntl_dupfd_cloexec(fd, 0)?)
    }

    #[inline]
    fn lets_binds_overlap(&self) -> bool {
        os::DIALECT.is_bsd()
    }

    #[inline]
    fn now(&self) -> Instant {
        let time = clock_gettime(ClockId::Monotonic);
        Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }

    #[cfg(feature = "alloc")]
    fn memory_allowance(&self) -> usize {
        memory::allowance()
    }

    #[cfg(all(target_env = "gnu", target_pointer_width = "64", feature = "std"))]
    fn prepare_for_threads(&self, count: usize) {
        memory::limit_arenas(count);
    }

    #[cfg(feature = "alloc")]
    fn release_pages(&self, bytes: &mut [u8]) {
        memory::release_pages(bytes);
    }

    fn socket(&self, address: &Address, kind: SocketKind) -> Outcome<OwnedFd> {
        let family = match address {
            Address::Ip(address) if address.ip().is_ipv4() => AddressFamily::INET,
            Address::Ip(_) => AddressFamily::INET6,
            Address::Unix(_) => AddressFamily::UNIX,
        };
        let socket_type = match kind {
            SocketKind::Stream => SocketType::STREAM,
            SocketKind::Datagram => SocketType::DGRAM,
        };
        let socket = creation::socket(family, socket_type)?;
        if kind == SocketKind::Datagram && address.ip().is_some() {
            options::hear_only_own_groups(&socket);
        }
        os::DIALECT.prepare(&socket, address, kind).map(|()| socket)
    }

    fn open_path(&self, path: &CStr, access: Access) -> Outcome<Option<OwnedFd>> {
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            Access::Update => OFlags::RDWR | OFlags::CREATE,
            Access::Replace => OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC,
        };
        // Opening a FIFO would otherwise hold the thread until a writer came.
        let fd = fs::open(
            path,
            flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY,
            Mode::from_raw_mode(0o666),
        )?;
        Ok(FileType::from_raw_mode(fs::fstat(&fd)?.st_mode).is_file().then_some(fd))
    }

    fn pipe(&self) -> Outcome<(OwnedFd, OwnedFd)> {
        Ok(creation::pipe()?)
    }

    #[cfg(feature = "std")]
    fn resolve(&self, name: &str, port: u16) -> crate::error::Result<crate::address::Addresses> {
        names::resolve(name, port)
    }
}

/// Makes a descriptor from elsewhere fit the contract. Returns whether it is an IP socket.
pub(crate) fn prepare_foreign(fd: &OwnedFd) -> Outcome<bool> {
    rustix::io::ioctl_fionbio(fd, true)?;
    // This fails on anything but a live socket, for which `SEND_FLAGS` stands in.
    #[cfg(target_vendor = "apple")]
    let _ = rustix::net::sockopt::set_socket_nosigpipe(fd, true);
    Ok(fd.local_address().is_ok_and(|address| address.ip().is_some()))
}

/// As [`prepare_foreign`], until [`Descriptor::restore_mode`] or the end of the process.
#[cfg(feature = "process")]
pub(crate) fn prepare_shared(fd: &OwnedFd) -> Outcome<()> {
    blocking::suspend(fd)?;
    prepare_foreign(fd).map(drop)
}

impl<T: AsFd + ?Sized> AsBorrowed<Native> for T {
    fn as_borrowed(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }
}

impl From<rustix::io::Errno> for Errno {
    #[cold]
    fn from(errno: rustix::io::Errno) -> Self {
        use rustix::io::Errno as Raw;
        let kind = match errno {
            Raw::AGAIN => ErrorKind::WouldBlock,
            Raw::INTR => ErrorKind::Interrupted,
            Raw::CONNRESET | Raw::NETRESET => ErrorKind::ConnectionReset,
            Raw::CONNREFUSED => ErrorKind::ConnectionRefused,
            Raw::CONNABORTED => ErrorKind::ConnectionAborted,
            Raw::PIPE => ErrorKind::BrokenPipe,
            Raw::NOTCONN => ErrorKind::NotConnected,
            Raw::HOSTUNREACH | Raw::NETUNREACH | Raw::HOSTDOWN | Raw::NETDOWN => {
                ErrorKind::Unreachable
            }
            Raw::TIMEDOUT => ErrorKind::TimedOut,
            Raw::ADDRINUSE => ErrorKind::AddressInUse,
            Raw::ADDRNOTAVAIL => ErrorKind::AddressNotAvailable,
            Raw::ACCESS | Raw::PERM => ErrorKind::PermissionDenied,
            Raw::MFILE | Raw::NFILE => ErrorKind::DescriptorLimit,
            Raw::NOMEM | Raw::NOBUFS => ErrorKind::OutOfMemory,
            Raw::EXIST => ErrorKind::AlreadyExists,
            Raw::NOENT | Raw::NODEV => ErrorKind::NotFound,
            Raw::INVAL | Raw::BADF | Raw::ISCONN | Raw::MSGSIZE | Raw::NAMETOOLONG => {
                ErrorKind::InvalidInput
            }
            Raw::AFNOSUPPORT | Raw::PROTONOSUPPORT | Raw::OPNOTSUPP | Raw::NOSYS => {
                ErrorKind::Unsupported
            }
            // Only on macOS is this a number of its own.
            _ if errno == Raw::NOTSUP => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        Self { kind, code: errno.raw_os_error() as u16 }
    }
}
