//! Taking a write: into the queue, or straight to the kernel.
//!
//! Invariant: a write is queued or sent whole, or not at all. The connection is reset if that
//! cannot be kept to, and after a refusal that its writer might not notice.

use super::send::room;
use crate::channel::connection::Connection;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Direction, Output};

pub(in crate::channel) const CLOSED: Error =
    Error::new(ErrorKind::Closed, "the channel's output is closed");

pub(in crate::channel) fn too_far_behind(max_output: u32) -> Error {
    Error::full("the peer is too far behind: max_output", max_output)
}

impl Connection<'_> {
    #[inline(never)]
    pub(in crate::channel) fn write(&mut self, bytes: &[u8], is_foreign: bool) -> Result<()> {
        let written = match is_foreign {
            true => self.write_for_other(false, |this, verdict| {
                verdict.and_then(|()| this.offer_or_share(bytes))
            }),
            false => self.offer(bytes, false),
        };
        let Err(error) = written else { return Ok(()) };
        if error.kind() == ErrorKind::Full {
            self.cut_short();
        }
        Err(error)
    }

    /// Sends what it can, and returns whether a write of `len` bytes is then worth making: it fits, or
    /// waiting would not help. If not, the handler is told when there is room again.
    pub(in crate::channel) fn make_room(&mut self, len: usize, is_foreign: bool) -> bool {
        self.flush();
        let is_hopeless =
            !self.state.takes_output() || len > self.shared.config.max_output as usize;
        // A small pool's room never gets as large as its headroom, which is there for one whole reply.
        let chunks = &self.shared.chunks;
        let is_first = !self.state.has_output() && (!is_foreign || chunks.free == chunks.size);
        let fits = len <= room(self.state, self.shared, is_foreign)
            || is_first && len <= chunks.utmost_room(&self.state.output)
            || self.is_datagram();
        if !fits && !is_hopeless {
            self.mark_unwritable();
        }
        fits || is_hopeless
    }

    /// A write that leaves it to the caller to account for a refusal.
    #[inline(never)]
    pub(in crate::channel) fn offer(&mut self, bytes: &[u8], is_foreign: bool) -> Result<()> {
        self.heed_news();
        let (flags, config) = (self.state.flags, &self.shared.config);
        let (limit, high, shared_chunks) =
            (config.max_output, config.high_watermark as usize, config.pool_chunks());
        if self.state.writes.are_closed() {
            return Err(CLOSED);
        } else if self.is_datagram() {
            return self.send_datagram(bytes);
        } else if !self.status.kind.is_open_for(Direction::Write) {
            return Err(Error::invalid("the channel's descriptor is open only for reading"));
        } else if bytes.len() > limit as usize {
            return Err(Error::full(
                "one write is larger than a channel may queue: max_output",
                limit,
            ));
        } else if self.state.queued() + bytes.len() > high {
            self.mark_unwritable();
        }
        let mut rest = bytes;
        // Copying a large write would cost more than the send that gathering it might save. After
        // the first, only one above the watermark goes directly, so that a loop on `is_writable` ends.
        let least = if flags.any(Flags::SENT_DIRECTLY) { high } else { 0 };
        if bytes.len() > least.max(self.shared.chunks.chunk_size()) {
            self.state.flags.insert(Flags::SENT_DIRECTLY);
            rest = self.send_with(rest);
        }
        // What the pool has no room for, the kernel may still take.
        while rest.len() > room(self.state, self.shared, true) && self.can_send() {
            self.mark_unwritable();
            rest = self.send_with(rest);
        }
        // A request is read while up to the high watermark is queued, and may get a whole reply.
        let is_within_limit =
            is_foreign || self.state.own_output() + rest.len() <= limit as usize + high;
        if self.state.failure.is_some() {
            // As if the kernel had taken it a moment sooner. The error callback will follow.
            return Ok(());
        } else if is_within_limit
            && rest.len() <= self.shared.chunks.utmost_room(&self.state.output)
        {
            self.queue(rest);
            self.status.output.note(Output::Whole);
            return Ok(());
        }
        self.mark_unwritable();
        let error = if !is_within_limit {
            too_far_behind(limit)
        } else {
            Error::full("the output pool is used up: shared_chunks", shared_chunks)
        };
        // A transport may have taken the start of it, without having sent that yet.
        let may_be_taken = self.has_transport() && self.state.queued() == 0;
        if rest.len() < bytes.len() || may_be_taken {
            self.abort();
        }
        Err(error)
    }
}
