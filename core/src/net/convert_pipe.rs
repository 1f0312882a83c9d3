//! A pipe's conversions to and from `OwnedFd`, whose mode other processes may share.

use super::Pipe;
use super::convert::PREPARING;
use crate::error::{Error, Result};
use crate::sys::fd::OwnedFd;
use crate::sys::{Descriptor, During, prepare_shared};

impl TryFrom<OwnedFd> for Pipe {
    type Error = Error;

    fn try_from(fd: OwnedFd) -> Result<Self> {
        prepare_shared(&fd).during(PREPARING).map(|()| Self::new(fd))
    }
}

impl From<Pipe> for OwnedFd {
    fn from(pipe: Pipe) -> Self {
        let fd = pipe.into_fd();
        fd.restore_mode();
        fd
    }
}
