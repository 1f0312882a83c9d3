//! Connected streams, with each kernel's [rules](super::quirks) for ends and errors.
//!
//! ```text
//! write ─► outbox ── as far as the peer's buffer has room ─► in flight ─► peer's inbox ─► read
//! ```
//!
//! Invariant: segments arrive in the order in which they were sent, and none is lost. Between two hosts,
//! [`tcp`](super::tcp) sees to that.

use super::ids::Id;
use super::kernel::{INVALID, Kernel, WOULD_BLOCK};
use super::objects::{Arrival, Object, Output, Phase, Segment, Stream};
use super::pipe::{copy_range, drain_into};
use super::poll::Cause;
use super::quirks::Quirks;
use crate::address::Address;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};

const NOT_CONNECTED: Errno = Errno::new(ErrorKind::NotConnected);

impl Stream {
    fn is_connected(&self, quirks: &Quirks) -> bool {
        self.phase == Phase::Open || self.is_unix() && quirks.remembers_unix_peer
    }

    /// What has been received can still be read.
    fn fail(&mut self, error: Option<ErrorKind>) {
        self.outbox.clear();
        (self.phase, self.output, self.error) = (Phase::Over, Output::Ended, error);
    }

    pub(super) fn note_both_ends(&mut self) {
        if self.got_fin && self.output == Output::Ended {
            self.phase = Phase::Over;
        }
    }
}

impl Kernel {
    pub(super) fn stream(&mut self, id: Id) -> Outcome<&mut Stream> {
        match self.object(id) {
            Object::Stream(stream) => Ok(stream),
            _ => Err(NOT_CONNECTED),
        }
    }

    pub(super) fn stream_peer(&mut self, id: Id) -> Outcome<Address> {
        let (quirks, stream) = (self.quirks(), self.stream(id)?);
        if !quirks.answers_when_ended && stream.has_ended_both_ways() {
            return Err(INVALID);
        }
        stream.is_connected(quirks).then_some(stream.remote).ok_or(NOT_CONNECTED)
    }

    pub(super) fn receive(&mut self, id: Id, buffer: &mut [u8]) -> Outcome<usize> {
        let (quirks, stream) = (self.quirks(), self.stream(id)?);
        if !stream.inbox.is_empty() {
            let len = drain_into(&mut stream.inbox, buffer);
            if stream.tcp.is_some() {
                self.update_window(id);
            } else if let Some(peer) = stream.peer
                && self.stream(peer).is_ok_and(|it| !it.outbox.is_empty() || it.awaits_room)
            {
                self.pump(peer);
            }
            Ok(len)
        } else if stream.got_fin && quirks.end_hides_reset {
            Ok(0)
        } else if let Some(kind) = stream.error.take() {
            Err(Errno::new(kind))
        } else if stream.got_fin || stream.phase == Phase::Over {
            Ok(0)
        } else {
            Err(WOULD_BLOCK)
        }
    }

    /// Takes up to `most` bytes from `slices`.
    pub(super) fn send(&mut self, id: Id, slices: &[&[u8]], most: usize) -> Outcome<usize> {
        let (quirks, stream) = (self.quirks(), self.stream(id)?);
        if stream.output != Output::Open {
            let takes_error = quirks.write_takes_error && !stream.is_unix();
            let pending = stream.error.take_if(|_| takes_error);
            return Err(Errno::new(pending.unwrap_or(ErrorKind::BrokenPipe)));
        } else if stream.phase == Phase::Connecting {
            return Err(Errno::new(quirks.early_write));
        } else if most > 0 && stream.room() == 0 {
            return Err(WOULD_BLOCK);
        }
        let mut left = most.min(stream.room());
        let before = left;
        for slice in slices {
            let len = slice.len().min(left);
            stream.outbox.extend(&slice[..len]);
            left -= len;
        }
        // Even a send that the network takes at once has filled the buffer if it was cut short.
        stream.awaits_room |= before < most;
        stream.is_unanswered = true;
        self.pump(id);
        Ok(before - left)
    }

    pub(super) fn shutdown(&mut self, id: Id) -> Outcome<()> {
        let (quirks, stream) = (self.quirks(), self.stream(id)?);
        let is_allowed = quirks.shuts_down_twice || stream.output == Output::Open;
        let outcome =
            (stream.is_connected(quirks) && is_allowed).then_some(()).ok_or(NOT_CONNECTED);
        if stream.phase == Phase::Open && stream.output == Output::Open {
            stream.output = Output::Ending;
            self.pump(id);
        }
        self.notify(id, Cause::OutputEnd);
        outcome
    }

    /// Sends what the peer has room for, and then the FIN if it is due.
    fn pump(&mut self, id: Id) {
        let peer = match self.stream(id) {
            Ok(Stream { tcp: Some(_), .. }) => return self.pump_tcp(id),
            Ok(Stream { peer: Some(peer), .. }) => *peer,
            _ => return,
        };
        let window = match self.stream(peer) {
            Ok(far) if !far.orphan => {
                far.socket.receive_buffer.saturating_sub(far.inbox.len() + far.incoming)
            }
            // A closed socket takes anything, and answers with a reset.
            _ => usize::MAX,
        };
        let Ok(stream) = self.stream(id) else { return };
        // What a Unix socket has written is its peer's already, so closing cannot strand it.
        let len = stream.outbox.len().min(if stream.orphan && stream.is_unix() {
            usize::MAX
        } else {
            window
        });
        let mut bytes = None;
        if len > 0 {
            // If all of the outbox can go, it goes as it is.
            let mut taken = self.spare_buffers.pop().unwrap_or_default();
            let Ok(Stream { outbox, .. }) = self.stream(id) else { return };
            if len < outbox.len() {
                let mut part = alloc::vec::Vec::from(taken);
                copy_range(outbox, 0..len, &mut part);
                outbox.drain(..len);
                taken = part.into();
            } else {
                core::mem::swap(outbox, &mut taken);
            }
            bytes = Some(taken);
        }
        let Ok(stream) = self.stream(id) else { return };
        let awaited = stream.awaits_room && stream.has_room();
        stream.awaits_room = !stream.has_room();
        let ends = stream.output == Output::Ending && stream.outbox.is_empty();
        if ends {
            stream.output = Output::Ended;
            stream.note_both_ends();
        }
        if let Some(bytes) = bytes {
            if let Ok(far) = self.stream(peer) {
                far.incoming += len;
            }
            self.transmit(id, Segment::Data(bytes));
            self.notify(id, Cause::Room { awaited });
        }
        if ends {
            self.transmit(id, Segment::Fin);
        }
    }

    fn transmit_reset(&mut self, from: Id) {
        match self.stream(from) {
            Ok(Stream { tcp: Some(_), .. }) => self.send_reset(from),
            _ => self.transmit(from, Segment::Reset),
        }
    }

    /// Sends to a peer on the same host.
    pub(super) fn transmit(&mut self, from: Id, segment: Segment) {
        let is_local = self.stream(from).is_ok_and(|stream| stream.is_unix());
        let at = if is_local { self.now() } else { self.now() + self.trip() };
        if let Ok(Stream { peer: Some(peer), last_sent_arrives, .. }) = self.stream(from) {
            *last_sent_arrives = at.max(*last_sent_arrives);
            let (at, peer) = (*last_sent_arrives, *peer);
            self.schedule(at, peer, Arrival::Segment(segment));
        }
    }

    pub(super) fn deliver_segment(&mut self, id: Id, segment: Segment) {
        let quirks = self.quirks();
        let Ok(stream) = self.stream(id) else { return };
        if stream.phase == Phase::Over {
            return;
        }
        let cause = match segment {
            Segment::Data(_) if stream.orphan => return self.reset(id),
            Segment::Data(mut bytes) => {
                (stream.incoming, stream.is_unanswered) =
                    (stream.incoming.saturating_sub(bytes.len()), false);
                match stream.inbox.is_empty() {
                    true => core::mem::swap(&mut stream.inbox, &mut bytes),
                    false => stream.inbox.append(&mut bytes),
                }
                if stream.tcp.is_none() {
                    self.spare_buffers.push(bytes);
                }
                Cause::Input
            }
            Segment::Fin => {
                stream.got_fin = true;
                if !stream.is_unix() {
                    stream.note_both_ends();
                }
                Cause::InputEnd
            }
            Segment::Established => {
                stream.phase = Phase::Open;
                Cause::Change
            }
            Segment::Refused(kind) => {
                stream.fail(Some(kind));
                Cause::Change
            }
            Segment::Reset => {
                stream.fail(Some(if stream.got_fin && quirks.end_hides_reset {
                    ErrorKind::BrokenPipe
                } else {
                    ErrorKind::ConnectionReset
                }));
                Cause::Change
            }
            Segment::Gone { unread } => {
                stream.got_fin = false;
                stream.fail(unread.then_some(ErrorKind::ConnectionReset));
                Cause::Change
            }
        };
        self.notify(id, cause);
    }

    /// Ends a connection with a reset. What is still in the outbox is lost.
    pub(super) fn reset(&mut self, id: Id) {
        let Ok(stream) = self.stream(id) else { return };
        if stream.phase != Phase::Over {
            stream.fail(None);
            self.transmit_reset(id);
        }
    }

    pub(super) fn close_stream(&mut self, id: Id) {
        let quirks = self.quirks();
        let Ok(stream) = self.stream(id) else { return };
        stream.orphan = true;
        let unread = !core::mem::take(&mut stream.inbox).is_empty();
        let (peer, is_remote) = (stream.peer, stream.tcp.is_some());
        if peer.is_none() && (!is_remote || stream.phase != Phase::Open) {
            stream.phase = Phase::Over;
            self.arm_tcp(id);
            *self.object(id) = Object::Gone;
        } else if stream.is_unix() {
            self.pump(id);
            self.transmit(id, Segment::Gone { unread: unread && quirks.unread_input_resets_unix });
        } else if unread && quirks.unread_input_resets_tcp
            || stream.socket.reset_on_close
            || stream.phase == Phase::Connecting
        {
            self.reset(id);
        } else {
            _ = self.shutdown(id);
            // The window has opened, and what the peer sends into it is answered with a reset.
            match peer.filter(|_| unread) {
                Some(_) if is_remote => self.update_window(id),
                Some(peer) => self.pump(peer),
                None => {}
            }
        }
        peer.into_iter().for_each(|peer| self.arm_tcp(peer));
    }

    /// Notes on both ends that a fault, and not the server, has cut the connection.
    pub(super) fn mark_sabotaged(&mut self, id: Id) {
        let peer = self.stream(id).ok().and_then(|stream| stream.peer);
        for end in [Some(id), peer].into_iter().flatten() {
            if let Ok(stream) = self.stream(end) {
                stream.sabotaged = true;
            }
        }
    }

    /// Resets both ends, as a failure of the network between them would.
    pub(super) fn sever(&mut self, id: Id) {
        self.mark_sabotaged(id);
        self.transmit_reset(id);
        self.deliver_segment(id, Segment::Reset);
    }
}
