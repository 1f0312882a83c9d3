//! macOS has no `accept4`, `pipe2` or `SOCK_CLOEXEC`.

use rustix::fd::OwnedFd;
use rustix::io::{self, Result};
use rustix::net::{self, AddressFamily, SendFlags, SocketType, sockopt};

/// `MSG_NOSIGNAL`, which rustix lacks here. Only this covers a socket that was reset before it
/// came to us, and only `SO_NOSIGPIPE` covers kernels too old to know the flag.
pub(super) const SEND_FLAGS: SendFlags = SendFlags::from_bits_retain(0x8_0000);

fn prepare(fd: OwnedFd) -> Result<OwnedFd> {
    io::fcntl_setfd(&fd, io::FdFlags::CLOEXEC)?;
    io::ioctl_fionbio(&fd, true)?;
    Ok(fd)
}

pub(super) fn socket(family: AddressFamily, kind: SocketType) -> Result<OwnedFd> {
    let socket = net::socket(family, kind, None)?;
    sockopt::set_socket_nosigpipe(&socket, true)?;
    prepare(socket)
}

/// It inherits `SO_NOSIGPIPE`. Setting that again would fail if the client had gone.
pub(super) fn accept(listener: &OwnedFd) -> Result<OwnedFd> {
    prepare(net::accept(listener)?)
}

pub(super) fn pipe() -> Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = rustix::pipe::pipe()?;
    Ok((prepare(reader)?, prepare(writer)?))
}
