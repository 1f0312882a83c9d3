//! Stands in for `zero_copy.rs` without std, where nothing can tell whether `SIGPIPE` is ignored.

use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};

pub(super) fn splice(_: &OwnedFd, _: &OwnedFd, _: usize) -> Result<usize> {
    Err(Errno::OPNOTSUPP)
}

pub(super) fn send_file(_: &OwnedFd, _: &OwnedFd, _: u64, _: usize) -> Result<usize> {
    Err(Errno::OPNOTSUPP)
}
