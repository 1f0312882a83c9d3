//! What sort of thing a descriptor is, which decides the calls that suit it.

use crate::net::{Listener, Stream};
use crate::sys::Platform;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Tcp,
    Unix,
    Datagram,
    /// Its owner makes the calls, and asks only whether it is ready.
    Watched,
    /// It keeps the place of a TCP socket that a dial has yet to give, and takes no calls.
    StandIn,
    TcpListener,
    /// A TCP listener that other code may share, and whose own linger must therefore be left alone.
    ForeignListener,
    UnixListener,
    // The rest are not sockets. Each comes as open for both directions, or for only one.
    /// A pipe's end, a terminal or a device.
    Pipe,
    PipeReader,
    PipeWriter,
    /// Anything that no poller will watch. It counts as always ready.
    File,
    FileReader,
    FileWriter,
}

impl Kind {
    /// Whether it is a stream socket. Only those can end one direction and keep the other.
    pub(crate) fn is_stream(self) -> bool {
        matches!(self, Self::Tcp | Self::Unix)
    }

    /// Whether it is registered with a poller. If not, no event ever comes for it.
    #[inline(always)]
    pub(crate) fn is_polled(self) -> bool {
        !matches!(self, Self::File | Self::FileReader | Self::FileWriter)
    }

    #[inline(always)]
    pub(crate) fn is_open_for(self, direction: Direction) -> bool {
        match self {
            _ if !self.is_pipe() => true,
            Self::PipeReader | Self::FileReader => direction == Direction::Read,
            Self::PipeWriter | Self::FileWriter => direction == Direction::Write,
            _ => true,
        }
    }

    pub(crate) fn is_listener(self) -> bool {
        matches!(self, Self::TcpListener | Self::ForeignListener | Self::UnixListener)
    }

    /// The kind of the connections that a listener of this kind accepts.
    pub(crate) fn of_connections(self) -> Self {
        debug_assert!(self.is_listener());
        if self == Self::UnixListener { Self::Unix } else { Self::Tcp }
    }
}

/// An accept counts as a read, and a connect as a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::Read, Self::Write];
}

/// One of the types of `net`, whose descriptor a table can take over.
pub trait IntoParts<P: Platform> {
    const IS_DATAGRAM: bool = false;

    /// Whether it is a datagram socket that is bound to a wildcard address.
    fn is_wildcard(&self) -> bool {
        false
    }

    fn into_parts(self) -> (P::Fd, Kind);
}

impl<P: Platform> IntoParts<P> for Stream<P> {
    fn into_parts(self) -> (P::Fd, Kind) {
        (self.fd, if self.is_tcp { Kind::Tcp } else { Kind::Unix })
    }
}

impl<P: Platform> IntoParts<P> for Listener<P> {
    fn into_parts(self) -> (P::Fd, Kind) {
        let tcp = if self.is_foreign { Kind::ForeignListener } else { Kind::TcpListener };
        (self.fd, if self.is_tcp { tcp } else { Kind::UnixListener })
    }
}

#[cfg(feature = "datagram")]
impl<P: Platform> IntoParts<P> for crate::net::Datagram<P> {
    const IS_DATAGRAM: bool = true;

    fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    fn into_parts(self) -> (P::Fd, Kind) {
        (self.fd, Kind::Datagram)
    }
}
