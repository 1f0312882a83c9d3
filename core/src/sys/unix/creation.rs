//! Linux and FreeBSD set a new descriptor's flags as they make it.

use rustix::fd::OwnedFd;
use rustix::io::Result;
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType};
use rustix::pipe::{PipeFlags, pipe_with};

pub(super) const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

pub(super) fn socket(family: AddressFamily, kind: SocketType) -> Result<OwnedFd> {
    net::socket_with(family, kind, FLAGS, None)
}

pub(super) fn accept(listener: &OwnedFd) -> Result<OwnedFd> {
    net::accept_with(listener, FLAGS)
}

pub(super) fn pipe() -> Result<(OwnedFd, OwnedFd)> {
    pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC)
}
