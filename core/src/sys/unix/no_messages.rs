//! Stands for `messages` where there is no libc. Every datagram then takes a plain call.

use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};

use crate::sys::Envelope;

pub(super) fn report_targets(_: &OwnedFd) {}

pub(super) fn receive(_: &OwnedFd, _: &mut [u8], _: &mut [Envelope]) -> Result<usize> {
    Err(Errno::NOSYS)
}

pub(super) fn send(_: &OwnedFd, _: &[u8], envelopes: &[Envelope]) -> Option<Result<usize>> {
    envelopes[0].is_chosen.then_some(Err(Errno::OPNOTSUPP))
}
