//! Datagrams that count as sent, and wait so that they can share a call.

#[cfg_attr(not(all(unix, feature = "std", not(loom))), path = "no_exit.rs")]
mod exit;
mod queue;

use queue::{Queue, SharedQueue};

use super::{AnyFd, Envelope, Errno, Outcome};
use crate::memory::Memory;

/// It serves one socket at a time, which must stay open until it is empty or dropped.
pub(crate) struct Outbox {
    /// It has a lock, since the thread that ends the process sends what is left.
    queue: SharedQueue,
    len: usize,
    listing: exit::Listing,
}

impl Outbox {
    pub(crate) const MEMORY_SIZE: usize = Queue::MEMORY_SIZE;

    pub(crate) fn new(memory: &mut Memory) -> Self {
        Self { queue: Queue::new(memory), len: 0, listing: Default::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Takes a datagram for the peer of `request`. Returns false unless there is room for it, and for as many
    /// datagrams and bytes as are `expected` for that peer. There is none once the process has begun to exit.
    pub(crate) fn push(
        &mut self,
        fd: AnyFd<'_>,
        bytes: &[u8],
        request: &Envelope,
        expected: (usize, usize),
    ) -> bool {
        let socket = self.listing.enlist(&self.queue, fd);
        let mut queue = self.queue.lock();
        let has_room =
            !exit::has_begun() && queue.has_room((expected.0.max(1), expected.1.max(bytes.len())));
        if has_room {
            queue.socket = socket;
            queue.push(bytes, request);
            self.len += 1;
        }
        has_room
    }

    /// Sends what waits. A datagram that fails is left out, unless `judge` ends the flush.
    pub(crate) fn flush(
        &mut self,
        fd: AnyFd<'_>,
        judge: impl FnMut(Errno) -> Outcome<()>,
    ) -> Outcome<()> {
        let mut queue = self.queue.lock();
        let flushed = queue.flush(fd, judge);
        self.len = queue.len();
        flushed
    }
}
