//! Conversions to and from `OwnedFd`, and through it std's sockets.
//!
//! A descriptor that comes in is made non-blocking, and a TCP socket gets keep-alive. A socket's
//! kind is not checked.

#[cfg(feature = "datagram")]
use super::Datagram;
#[cfg(feature = "process")]
use super::Pipe;
use super::options::ensure_keep_alive;
use super::{Listener, Stream};
use crate::error::{Error, Result};
use crate::sys::fd::OwnedFd;
use crate::sys::{Descriptor, During, prepare_foreign};

const PREPARING: &str = "make a descriptor non-blocking";

fn probing(fd: OwnedFd, is_tcp: bool) -> OwnedFd {
    if is_tcp {
        ensure_keep_alive(&fd);
    }
    fd
}

macro_rules! convert {
    ($type:ident, |$fd:ident, $is_ip:pat_param| $make:expr, [$($std:ty),*]) => {
        impl TryFrom<OwnedFd> for $type {
            type Error = Error;

            fn try_from($fd: OwnedFd) -> Result<Self> {
                let $is_ip = prepare_foreign(&$fd).during(PREPARING)?;
                Ok($make)
            }
        }

        impl From<$type> for OwnedFd {
            fn from(value: $type) -> Self {
                value.fd
            }
        }

        convert!($type, [$($std),*]);
    };
    ($type:ident, [$($std:ty),*]) => {
        $(
            #[cfg(feature = "std")]
            impl TryFrom<$std> for $type {
                type Error = Error;

                fn try_from(value: $std) -> Result<Self> {
                    OwnedFd::from(value).try_into()
                }
            }

            #[cfg(feature = "std")]
            impl From<$type> for $std {
                fn from(value: $type) -> Self {
                    OwnedFd::from(value).into()
                }
            }
        )*
    };
}

convert!(
    Listener,
    |fd, is_tcp| Self { fd: probing(fd, is_tcp), is_tcp, is_foreign: true },
    [std::net::TcpListener, std::os::unix::net::UnixListener]
);
convert!(
    Stream,
    |fd, is_tcp| Self { fd: probing(fd, is_tcp), is_tcp },
    [std::net::TcpStream, std::os::unix::net::UnixStream]
);
#[cfg(feature = "datagram")]
convert!(Datagram, |fd, _| Self::new(fd), [std::net::UdpSocket, std::os::unix::net::UnixDatagram]);
convert!(Pipe, [std::io::PipeReader, std::io::PipeWriter]);

#[cfg(feature = "process")]
impl TryFrom<OwnedFd> for Pipe {
    type Error = Error;

    fn try_from(fd: OwnedFd) -> Result<Self> {
        crate::sys::prepare_shared(&fd).during(PREPARING).map(|()| Self::new(fd))
    }
}

#[cfg(feature = "process")]
impl From<Pipe> for OwnedFd {
    fn from(pipe: Pipe) -> Self {
        let fd = pipe.into_fd();
        fd.restore_mode();
        fd
    }
}

/// The child has the pipe's other end, so nobody shares the mode of this one.
macro_rules! convert_from_child {
    ($($std:ident),*) => {$(
        #[cfg(feature = "std")]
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
