//! A transport's mark of a clean end, kept after the transport itself has been dropped.
//!
//! It may be sent only once the end is known to be clean, and the socket may have no room for it then.

use super::kind::Direction;
use super::status::{FailureClass, Status};
use crate::sys::Descriptor;

/// TLS's `close_notify` takes at most 31 bytes. Of a longer mark, only the end is kept.
const CAPACITY: usize = 31;

#[derive(Clone, Copy, Default)]
pub(crate) struct EndMark {
    bytes: [u8; CAPACITY],
    len: u8,
}

impl EndMark {
    pub(crate) fn as_slice(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    pub(super) fn is_full(&self) -> bool {
        usize::from(self.len) == CAPACITY
    }

    /// Appends what fits, and returns how much that was.
    pub(super) fn push(&mut self, bytes: &[u8]) -> usize {
        let room = &mut self.bytes[self.len.into()..];
        let len = room.len().min(bytes.len());
        room[..len].copy_from_slice(&bytes[..len]);
        self.len += len as u8;
        len
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.bytes.copy_within(len.., 0);
        self.len -= len as u8;
    }

    /// Sends what the kernel takes, and returns whether nothing is left. A broken socket leaves nothing.
    pub(crate) fn send(&mut self, fd: &impl Descriptor, status: &mut Status) -> bool {
        while self.len > 0 {
            match fd.send(self.as_slice()) {
                Ok(sent) => self.consume(sent),
                Err(errno) => match status.note_failure(Direction::Write, errno) {
                    FailureClass::Fatal => self.len = 0,
                    _ if status.is_ready(Direction::Write) => {}
                    _ => return false,
                },
            }
        }
        true
    }
}
