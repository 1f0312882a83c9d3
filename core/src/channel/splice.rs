//! Relaying input to a partner inside the kernel, through a pipe.
//!
//! Invariant: the pipe is empty between calls. No more goes into it than the partner has room for,
//! and what the partner's socket leaves there joins the partner's queue. So one pipe serves any
//! number of pairs, and every rule for output holds.

use super::api::Channel;
use super::connection::Connection;
use super::output::send::room;
use super::state::Flags;
use crate::error::Result;
use crate::io::{Direction, Output, is_delay};
use crate::opaque::opaque_debug;
use crate::sys::{Descriptor, During, Native, Platform};

/// What a pipe holds by default.
const PIECE: usize = 64 * 1024;
/// The most pieces in one call, so that other channels get their turn.
const PIECES: usize = 16;

/// The pipe that [`Channel::splice_to_partner`] moves bytes through. It holds two descriptors, and
/// any number of channels can take turns at it.
pub struct Splicer<P: Platform = Native> {
    /// The reading end and the writing end. `None` if they could not be emptied.
    pipe: Option<(P::Fd, P::Fd)>,
}

impl Splicer {
    /// Fails if the kernel has no descriptors to spare.
    pub fn new() -> Result<Self> {
        Self::new_with(&Native)
    }
}

impl<P: Platform> Splicer<P> {
    /// As [`Splicer::new`], with a choice of platform.
    pub fn new_with(platform: &P) -> Result<Self> {
        Ok(Self { pipe: Some(platform.pipe().during("make a pipe")?) })
    }
}

opaque_debug!([P: Platform] Splicer<P>);

impl Channel<'_> {
    /// Relays up to 1 MiB of waiting input to the [partner](Self::pair) inside the kernel, and
    /// returns how many bytes that was. The bytes are not copied, and the handler does not see
    /// them. Call it within [`Handler::read`](super::Handler::read), after you have written that
    /// call's input to the partner.
    ///
    /// It halves a relay's CPU time when much input is waiting, and is a wasted call otherwise, so
    /// use it after a large read. It does nothing if the partner has output waiting, input is kept,
    /// or either channel has a transport. It needs Linux, `std` and an ignored `SIGPIPE`. Whatever
    /// it leaves comes to `read` as usual, and so do the end of input and errors.
    pub fn splice_to_partner<P: Platform>(&mut self, splicer: &mut Splicer<P>) -> usize {
        let mut total = 0;
        for _ in 0..PIECES {
            let Some((reader, writer)) = &splicer.pipe else { break };
            let Some(len) = self.fill_pipe(writer) else { break };
            total += len;
            let is_emptied =
                self.partner().is_some_and(|mut far| far.connection().empty_pipe(reader, len));
            if !is_emptied {
                splicer.pipe = None;
            }
        }
        total
    }

    /// Moves some input into the pipe, if the partner could send that at once.
    fn fill_pipe(&mut self, pipe: &dyn core::any::Any) -> Option<usize> {
        let is_next = !self.is_foreign && self.kept == 0 && !self.has_kept_input();
        let limit = self.partner().filter(|_| is_next)?.connection().room_for_splice()?;
        let mut own = self.connection();
        let is_reading = own.state.life.is_open() && own.state.wants_input();
        if !(is_reading && own.is_plain_stream() && own.status.is_ready(Direction::Read)) {
            return None;
        }
        // Readiness is left for a read to clear, since `splice` also stops at TCP's urgent mark.
        match own.fd.splice_into(pipe, limit) {
            Ok(len) => Some(len).filter(|len| *len > 0),
            Err(errno) if is_delay(errno) || errno.is_refusal() => None,
            Err(errno) => {
                own.mark_broken(errno);
                None
            }
        }
    }
}

impl Connection<'_> {
    fn is_plain_stream(&self) -> bool {
        self.status.kind.is_stream() && !self.has_transport() && !self.state.flags.any(Flags::NEW)
    }

    fn room_for_splice(&mut self) -> Option<usize> {
        let is_clear =
            self.is_plain_stream() && self.state.takes_output() && self.flush() && self.can_send();
        Some(room(self.state, self.shared, false).min(PIECE)).filter(|room| is_clear && *room > 0)
    }

    /// Sends the pipe's `len` bytes, and queues those that the kernel does not take. Returns false
    /// if the pipe could not be read.
    fn empty_pipe<F: Descriptor>(&mut self, pipe: &F, len: usize) -> bool {
        let sent = self.fd.splice_from(pipe, len).unwrap_or_else(|errno| {
            if !errno.is_refusal() {
                self.send_failed(errno);
            }
            0
        });
        if sent > 0 {
            self.state.flags.insert(Flags::PROGRESSED);
        }
        self.status.output.note(Output::Whole);
        sent == len || self.queue_from(pipe, len - sent)
    }

    #[inline(never)]
    fn queue_from(&mut self, pipe: &dyn Descriptor, mut left: usize) -> bool {
        let mut buffer = [0; PIECE / 4];
        while left > 0 {
            let Ok(len @ 1..) = pipe.read(&mut buffer) else {
                self.abort();
                return false;
            };
            self.queue(&buffer[..len]);
            left -= len;
        }
        self.note_congestion();
        true
    }
}
