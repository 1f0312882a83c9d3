//! Stands in for `mod.rs` without the feature `dial`. No dial can start.

use core::convert::Infallible;
use core::marker::PhantomData;

use crate::address::HostSpec;
use crate::error::{Error, ErrorKind, Result};
use crate::io::Socket;
use crate::memory::Memory;
use crate::net::SocketOptions;
use crate::sys::{Errno, Outcome, Platform};
use crate::time::Instant;

pub(crate) struct Dials<P>(PhantomData<P>);

pub(crate) struct Dial<P>(Infallible, PhantomData<P>);

pub(crate) enum Progress<P: Platform> {
    Ended(Outcome<Socket<P::Fd>>),
    Waiting(Option<Instant>),
}

impl<P: Platform> Dials<P> {
    pub(crate) const fn memory_size(_: u32) -> usize {
        0
    }

    pub(crate) fn new(_: &mut Memory, _: u32) -> Self {
        Self(PhantomData)
    }

    pub(crate) fn start(
        &self,
        _: &P,
        _: HostSpec<'_>,
        _: SocketOptions,
    ) -> Result<(Dial<P>, P::Fd)> {
        let needs = "a connect to anything but one numeric address needs the `dial` feature";
        Err(Error::new(ErrorKind::Unsupported, needs))
    }
}

impl<P: Platform> Dial<P> {
    pub(crate) fn advance(&self, _: &P, _: &P::Fd, _: u64) -> Progress<P> {
        match self.0 {}
    }
}

pub(crate) fn explain(errno: Errno, call: &'static str) -> Error {
    errno.during(call)
}
