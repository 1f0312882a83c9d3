//! Conversions to and from `OwnedFd`.
//!
//! A descriptor that comes in is made non-blocking, and a TCP socket gets keep-alive. A socket's
//! kind is not checked.

use super::options::ensure_keep_alive;
use super::{Listener, Stream};
use crate::error::{Error, Result};
use crate::sys::fd::OwnedFd;
use crate::sys::{During, prepare_foreign};

pub(super) const PREPARING: &str = "make a descriptor non-blocking";

fn probing(fd: OwnedFd, is_tcp: bool) -> OwnedFd {
    if is_tcp {
        ensure_keep_alive(&fd);
    }
    fd
}

macro_rules! convert {
    ($type:ty, |$fd:ident, $is_ip:pat_param| $make:expr) => {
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
    };
}

convert!(Listener, |fd, is_tcp| Self { fd: probing(fd, is_tcp), is_tcp, is_foreign: true });
convert!(Stream, |fd, is_tcp| Self { fd: probing(fd, is_tcp), is_tcp });
#[cfg(feature = "datagram")]
convert!(super::Datagram, |fd, _| Self::new(fd));
