//! Queues of bytes in pooled chunks.
//!
//! Invariant: an empty queue holds no chunk. A queue's first chunk is its reserve and each further
//! one counts against the shared pool, so an empty queue can always get a chunk.
//!
//! The pool's last chunks are [headroom](crate::channel::pressure). They count towards no queue's
//! room, so only a write that is larger than its channel's room takes them.

use crate::channel::buffers::Buffers;
use crate::memory::Memory;
use crate::queue::NIL;

#[derive(Clone, Copy)]
pub(in crate::channel) struct ByteQueue {
    head: u32,
    tail: u32,
    /// Where the bytes start in the head chunk.
    start: u32,
    /// Where they end in the tail chunk.
    end: u32,
    len: u32,
}

impl ByteQueue {
    pub(in crate::channel) const EMPTY: Self =
        Self { head: NIL, tail: NIL, start: 0, end: 0, len: 0 };

    #[inline]
    pub(in crate::channel) fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub(in crate::channel) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(in crate::channel) fn holds_shared_chunks(&self) -> bool {
        self.head != self.tail
    }
}

pub(in crate::channel) struct Chunks {
    /// The link of a chunk that is in use is the next in its queue.
    pub(in crate::channel) buffers: Buffers,
    /// The bytes of the shared chunks, and of those that no queue holds.
    pub(in crate::channel) size: usize,
    pub(in crate::channel) free: usize,
    headroom: usize,
}

impl Chunks {
    pub(in crate::channel) const fn memory_size(
        queues: u32,
        shared: u32,
        chunk_size: u32,
    ) -> usize {
        Buffers::memory_size((queues.saturating_add(shared), chunk_size as usize))
    }

    pub(in crate::channel) fn new(
        memory: &mut Memory,
        queues: u32,
        shared: u32,
        chunk_size: u32,
        headroom: usize,
    ) -> Self {
        let (buffers, size) = (
            Buffers::new(memory, (queues + shared, chunk_size as usize)),
            shared as usize * chunk_size as usize,
        );
        debug_assert!(headroom.is_multiple_of(buffers.size));
        Self { buffers, size, free: size, headroom }
    }

    #[inline]
    pub(in crate::channel) fn chunk_size(&self) -> usize {
        self.buffers.size
    }

    #[inline]
    pub(in crate::channel) fn has_shared_room(&self) -> bool {
        self.free > self.headroom
    }

    /// How many more bytes the pool can hold for `queue`.
    #[inline]
    pub(in crate::channel) fn room(&self, queue: &ByteQueue) -> usize {
        self.free.saturating_sub(self.headroom) + self.chunk_size() - queue.end as usize
    }

    /// As [`Self::room`], with what is left of the headroom.
    pub(in crate::channel) fn utmost_room(&self, queue: &ByteQueue) -> usize {
        self.free + self.chunk_size() - queue.end as usize
    }

    /// Appends bytes for which there is [room](Self::utmost_room).
    #[inline]
    pub(in crate::channel) fn push(&mut self, queue: &mut ByteQueue, bytes: &[u8]) {
        debug_assert!(bytes.len() <= self.utmost_room(queue));
        if bytes.is_empty() {
            return;
        }
        if queue.is_empty() {
            queue.head = self.buffers.take();
            queue.tail = queue.head;
        }
        let mut rest = bytes;
        loop {
            let (piece, later) =
                rest.split_at(rest.len().min(self.buffers.size - queue.end as usize));
            let offset = queue.tail as usize * self.buffers.size + queue.end as usize;
            self.buffers.bytes[offset..offset + piece.len()].copy_from_slice(piece);
            queue.end += piece.len() as u32;
            queue.len += piece.len() as u32;
            if later.is_empty() {
                return;
            }
            let chunk = self.buffers.take();
            self.free -= self.buffers.size;
            self.buffers.links[queue.tail as usize] = chunk;
            (queue.tail, queue.end, rest) = (chunk, 0, later);
        }
    }

    /// The queue's bytes in order, a slice for each chunk.
    pub(in crate::channel) fn slices(
        &self,
        queue: &ByteQueue,
    ) -> impl Iterator<Item = &[u8]> + use<'_> {
        let (mut chunk, mut start, mut left) = (queue.head, queue.start as usize, queue.len());
        core::iter::from_fn(move || {
            (left > 0).then(|| {
                let (offset, len) = (
                    chunk as usize * self.buffers.size + start,
                    left.min(self.buffers.size - start),
                );
                (chunk, start, left) = (self.buffers.links[chunk as usize], 0, left - len);
                &self.buffers.bytes[offset..offset + len]
            })
        })
    }

    /// Drops `count` bytes from the front, and frees the chunks that they leave empty.
    #[inline]
    pub(in crate::channel) fn consume(&mut self, queue: &mut ByteQueue, count: usize) {
        if count == 0 {
            return;
        }
        let mut start = queue.start as usize + count;
        while queue.head != queue.tail && start >= self.buffers.size {
            let spent = queue.head;
            queue.head = self.buffers.links[spent as usize];
            self.buffers.give(spent);
            self.free += self.buffers.size;
            start -= self.buffers.size;
        }
        if count == queue.len() {
            self.buffers.give(queue.head);
            *queue = ByteQueue::EMPTY;
        } else {
            queue.start = start as u32;
            queue.len -= count as u32;
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
