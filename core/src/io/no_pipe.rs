//! Stands in for `pipe.rs` without the feature `process`. Every descriptor is a socket.

use super::kind::Kind;
use super::status::Status;
use crate::sys::{Descriptor, Outcome};

impl Kind {
    pub(crate) fn is_pipe(self) -> bool {
        false
    }
}

impl Status {
    pub(crate) fn read_pipe(self, fd: &dyn Descriptor, buffer: &mut [u8]) -> Outcome<usize> {
        fd.receive(buffer)
    }

    pub(crate) fn write_pipe_joined(self, fd: &dyn Descriptor, slices: &[&[u8]]) -> Outcome<usize> {
        fd.send_vectored(slices)
    }
}
