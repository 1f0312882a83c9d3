//! Conversions to and from std's sockets and pipes, through `OwnedFd`.

use super::convert::PREPARING;
use super::{Datagram, Listener, Pipe, Stream};
use crate::error::{Error, Result};
use crate::sys::fd::OwnedFd;
use crate::sys::{During, prepare_foreign};

macro_rules! convert {
    ($type:ident, [$($std:ty),*]) => {$(
        impl TryFrom<$std> for $type {
            type Error = Error;

            fn try_from(value: $std) -> Result<Self> {
                OwnedFd::from(value).try_into()
            }
        }

        impl From<$type> for $std {
            fn from(value: $type) -> Self {
                OwnedFd::from(value).into()
            }
        }
    )*};
}

convert!(Listener, [std::net::TcpListener, std::os::unix::net::UnixListener]);
convert!(Stream, [std::net::TcpStream, std::os::unix::net::UnixStream]);
convert!(Datagram, [std::net::UdpSocket, std::os::unix::net::UnixDatagram]);
convert!(Pipe, [std::io::PipeReader, std::io::PipeWriter]);

/// The child has the pipe's other end, so nobody shares the mode of this one.
macro_rules! convert_from_child {
    ($($std:ident),*) => {$(
        impl TryFrom<std::process::$std> for Pipe {
            type Error = Error;

            fn try_from(end: std::process::$std) -> Result<Self> {
                let fd = end.into();
                prepare_foreign(&fd).during(PREPARING).map(|_| Self::new(fd))
            }
        }
    )*};
}

convert_from_child!(ChildStdin, ChildStdout, ChildStderr);
