//! Pipes and eventfds: the objects that `read` and `write` are used on.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::ids::Id;
use super::kernel::{INVALID, Kernel, WOULD_BLOCK};
use super::objects::{Object, Pipe};
use super::poll::Cause;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};

/// Moves bytes from the front of a queue into `buffer`, and returns how many.
pub(super) fn drain_into(queue: &mut VecDeque<u8>, buffer: &mut [u8]) -> usize {
    let (front, back) = queue.as_slices();
    let len = buffer.len().min(queue.len());
    let split = len.min(front.len());
    buffer[..split].copy_from_slice(&front[..split]);
    if split < len {
        buffer[split..len].copy_from_slice(&back[..len - split]);
    }
    if len == queue.len() {
        queue.clear()
    } else {
        drop(queue.drain(..len))
    }
    len
}

/// Appends a range of a queue to `bytes`.
pub(super) fn copy_range(
    queue: &VecDeque<u8>,
    range: core::ops::Range<usize>,
    bytes: &mut Vec<u8>,
) {
    let (front, back) = queue.as_slices();
    let [start, end] = [range.start, range.end].map(|at| at.min(front.len()));
    bytes.reserve_exact(range.len());
    bytes.extend_from_slice(&front[start..end]);
    bytes.extend_from_slice(&back[range.start - start..range.end - end]);
}

impl Kernel {
    pub(super) fn create_pipe(&mut self) -> (Id, Id) {
        let writer = self.create(Object::Gone);
        let reader = self.create(Object::PipeReader(Pipe { bytes: VecDeque::new(), writer }));
        *self.object(writer) = Object::PipeWriter { reader };
        (reader, writer)
    }

    /// Whether `id` is an end of a pipe whose other end is closed.
    pub(super) fn is_broken_pipe(&self, id: Id) -> bool {
        let (Object::PipeReader(Pipe { writer: other, .. }) | Object::PipeWriter { reader: other }) =
            self.peek(id)
        else {
            return false;
        };
        matches!(self.peek(*other), Object::Gone)
    }

    /// How much the writing end `id` would take, which is not nothing.
    pub(super) fn pipe_room(&self, id: Id) -> Outcome<usize> {
        let Object::PipeWriter { reader } = self.peek(id) else { return Err(INVALID) };
        let Object::PipeReader(pipe) = self.peek(*reader) else { return Err(INVALID) };
        Some(pipe.room()).filter(|room| *room > 0).ok_or(WOULD_BLOCK)
    }

    /// Up to `len` of the bytes at the reading end `id`, which stay there.
    pub(super) fn peek_pipe(&self, id: Id, len: usize) -> Outcome<Vec<u8>> {
        let Object::PipeReader(pipe) = self.peek(id) else { return Err(INVALID) };
        Ok(pipe.bytes.iter().take(len).copied().collect())
    }

    pub(super) fn read_pipe(&mut self, id: Id, buffer: &mut [u8]) -> Outcome<usize> {
        let Object::PipeReader(pipe) = self.object(id) else { return Err(INVALID) };
        let (writer, was_full) = (pipe.writer, pipe.room() < Pipe::ATOMIC);
        let len = drain_into(&mut pipe.bytes, buffer);
        if len > 0 {
            self.notify(writer, Cause::Room { awaited: was_full });
        } else if !buffer.is_empty() && !matches!(self.peek(writer), Object::Gone) {
            return Err(WOULD_BLOCK);
        }
        Ok(len)
    }

    pub(super) fn write_pipe(&mut self, id: Id, bytes: &[u8]) -> Outcome<usize> {
        let reader = match self.object(id) {
            Object::PipeWriter { reader } => *reader,
            Object::EventFd { count } => {
                *count = count
                    .saturating_add(u64::from_ne_bytes(bytes.try_into().map_err(|_| INVALID)?));
                self.notify(id, Cause::Input);
                return Ok(bytes.len());
            }
            _ => return Err(INVALID),
        };
        let Object::PipeReader(pipe) = self.object(reader) else {
            return Err(Errno::new(ErrorKind::BrokenPipe));
        };
        let len = bytes.len().min(pipe.room());
        if len < bytes.len() && (len == 0 || bytes.len() <= Pipe::ATOMIC) {
            return Err(WOULD_BLOCK);
        }
        pipe.bytes.extend(&bytes[..len]);
        self.notify(reader, Cause::Input);
        Ok(len)
    }
}
