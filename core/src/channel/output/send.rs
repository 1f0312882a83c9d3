//! Handing queued output to the kernel, and knowing when there is too much of it.

use crate::channel::connection::{Connection, SharedState};
use crate::channel::phases::Writability;
use crate::channel::state::{Flags, State};
use crate::io::{Direction, FailureClass, Kind, Output};
use crate::sys::{Errno, MAX_SLICES, Outcome};

/// How many bytes a write is sure to be able to queue. What others have written takes none of a handler's own.
#[inline]
pub(in crate::channel) fn room(state: &State, shared: &SharedState, is_foreign: bool) -> usize {
    let used = if is_foreign { state.output.len() } else { state.own_output() };
    shared.chunks.room(&state.output).min((shared.config.max_output as usize).saturating_sub(used))
}

impl Connection<'_> {
    /// Whether it is over its high watermark, or could not queue one more chunk.
    #[inline]
    pub(in crate::channel) fn is_congested(&self) -> bool {
        let SharedState { config, chunks, .. } = &*self.shared;
        self.state.queued() > config.high_watermark as usize
            || chunks.room(&self.state.output) < chunks.chunk_size()
    }

    /// Other channels use the pool too, so this is asked afresh whenever it matters.
    #[inline]
    pub(in crate::channel) fn note_congestion(&mut self) {
        if self.is_congested() {
            self.mark_unwritable();
        }
        self.weigh_foreign_output();
    }

    /// Notes whether its own output alone would let it be read.
    #[inline]
    pub(in crate::channel) fn weigh_foreign_output(&mut self) {
        let (queued, state) = (self.state.queued(), &mut *self.state);
        if state.foreign > 0 {
            state.foreign = state.foreign.min(queued.min(u32::MAX as usize) as u32);
            let SharedState { config, chunks, .. } = &*self.shared;
            let most = if chunks.has_shared_room() { config.high_watermark as usize } else { 0 };
            let is_for_others = state.foreign > 0 && queued - state.foreign as usize <= most;
            if !state.writability.is_writable() {
                state.set_writability(if is_for_others {
                    Writability::BehindForOthers
                } else {
                    Writability::Unwritable
                });
            }
        }
    }

    pub(in crate::channel) fn mark_unwritable(&mut self) {
        if self.state.writability.is_writable() && self.state.failure.is_none() {
            self.state.set_writability(Writability::Unwritable);
        }
    }

    /// Queues bytes for which there is room.
    #[inline(never)]
    pub(in crate::channel) fn queue(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() && !self.state.has_output() {
            self.state.flags.insert(Flags::PROGRESSED);
        }
        self.shared.chunks.push(&mut self.state.output, bytes);
    }

    pub(in crate::channel) fn can_send(&self) -> bool {
        self.status.is_ready(Direction::Write)
            && self.state.failure.is_none()
            && !self.state.life.is_connecting()
            && !self.may_get_transport()
    }

    /// One send of what is queued, if the kernel may have room.
    pub(in crate::channel) fn send(&mut self) {
        if self.state.has_output() {
            self.send_with(&[]);
        }
    }

    /// The send at the end of a step. If the stream ends next, its last bytes share a segment with that end.
    /// No other send may do so, since the kernel holds those bytes back until the end follows.
    pub(in crate::channel) fn send_last(&mut self) {
        let ends_next = self.state.writes.are_closed()
            && (self.status.kind, self.status.output) == (Kind::Tcp, Output::Whole)
            && !(self.has_transport() || self.has_completions());
        if ends_next && self.state.has_output() && self.can_send() {
            self.send_pooled(&[], true);
        } else {
            self.send();
        }
    }

    /// Sends what the kernel will take now. Returns whether that was everything.
    pub(in crate::channel) fn flush(&mut self) -> bool {
        while self.state.has_output() && self.can_send() {
            self.send();
        }
        !self.state.has_output()
    }

    /// Queues what the kernel has left of a callback's staged bytes.
    pub(in crate::channel) fn queue_unsent(&mut self, staged: &[u8], outcome: Outcome<usize>) {
        debug_assert!(!self.state.has_output(), "staged bytes have overtaken queued ones");
        let sent = self.account(outcome);
        self.queue(&staged[sent..]);
    }

    /// One send of what is queued followed by `extra`. Returns the part of `extra` that is left.
    #[inline(never)]
    pub(super) fn send_with<'b>(&mut self, extra: &'b [u8]) -> &'b [u8] {
        if !self.can_send() {
            return extra;
        }
        // A transport may keep what it is offered, so it gets `extra` only when that is all.
        let is_alone = !self.has_transport() || !self.state.has_output();
        let sent = match self.has_completions() {
            true => {
                self.send_with_buffers();
                0
            }
            false => self.send_pooled(if is_alone { extra } else { &[] }, false),
        };
        self.heed_transport();
        &extra[sent..]
    }

    /// Returns how much of `extra` was sent.
    fn send_pooled(&mut self, extra: &[u8], is_last: bool) -> usize {
        let mut slices: [&[u8]; MAX_SLICES] = [&[]; MAX_SLICES];
        let queued = self.shared.chunks.slices(&self.state.output);
        let all = queued.chain((!extra.is_empty()).then_some(extra));
        let count = slices.iter_mut().zip(all).map(|(place, slice)| *place = slice).count();
        let outcome = match is_last && count < MAX_SLICES {
            true => self.fd.send_before_more(&slices[..count]),
            false => self.transmit(&slices[..count]),
        };
        self.account(outcome)
    }

    pub(in crate::channel) fn transmit(&self, slices: &[&[u8]]) -> Outcome<usize> {
        match slices {
            all if self.has_transport() => self.send_through_transport(all),
            all if self.status.kind.is_pipe() => self.status.write_pipe_joined(&*self.fd, all),
            [only] => self.fd.send(only),
            several => self.fd.send_vectored(several),
        }
    }

    /// Applies a send's outcome to the queue. Returns how many bytes beyond the queue were sent.
    #[inline(never)]
    fn account(&mut self, outcome: Outcome<usize>) -> usize {
        let Ok(sent) = outcome.map_err(|errno| self.send_failed(errno)) else { return 0 };
        self.state.flags.insert(Flags::PROGRESSED);
        let queued = sent.min(self.state.output.len());
        self.shared.chunks.consume(&mut self.state.output, queued);
        sent - queued
    }

    #[cold]
    pub(in crate::channel) fn send_failed(&mut self, errno: Errno) {
        if self.status.note_failure(Direction::Write, errno) == FailureClass::Fatal {
            self.mark_broken(errno);
        }
    }

    pub(in crate::channel) fn discard_output(&mut self) {
        let len = self.state.output.len();
        self.shared.chunks.consume(&mut self.state.output, len);
        self.state.flags.remove(Flags::TRANSPORT_HAS_OUTPUT);
        if self.has_completions() {
            self.fail_output_completions();
        }
    }
}
