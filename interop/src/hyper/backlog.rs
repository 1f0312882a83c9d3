//! Bytes that wait for a stream, or for its reader.
//!
//! Invariant: an empty backlog holds no memory, so an idle connection has no buffer.

use std::collections::VecDeque;
use std::sync::Mutex;

/// A buffer of this size is kept for the next backlog. The allocator would give its pages back to the
/// kernel, and faulting them in again costs more than all the copies.
const LARGE: usize = 32 * 1024;

/// The most that the spare buffers of the whole process hold.
const MAX_SPARE: usize = 4 * 1024 * 1024;

static SPARES: Mutex<Vec<VecDeque<u8>>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(super) struct Backlog(VecDeque<u8>);

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first bytes. Until some have been consumed, that is all of them.
    pub(super) fn front(&self) -> &[u8] {
        self.0.as_slices().0
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        if self.is_empty() && bytes.len() >= LARGE {
            self.0 = SPARES.lock().ok().and_then(|mut spares| spares.pop()).unwrap_or_default();
        }
        self.0.extend(bytes);
    }

    pub(super) fn consume(&mut self, len: usize) {
        if len < self.len() {
            self.0.drain(..len);
            return;
        }
        let mut buffer = std::mem::take(&mut self.0);
        if buffer.capacity() >= LARGE
            && let Ok(mut spares) = SPARES.lock()
            && spares.iter().chain([&buffer]).map(VecDeque::capacity).sum::<usize>() <= MAX_SPARE
        {
            buffer.clear();
            spares.push(buffer);
        }
    }

    /// Gives at most `room` bytes to `put`, and returns how many they were.
    pub(super) fn read(&mut self, room: usize, put: impl FnOnce(&[u8])) -> usize {
        let len = room.min(self.front().len());
        put(&self.front()[..len]);
        self.consume(len);
        len
    }
}
