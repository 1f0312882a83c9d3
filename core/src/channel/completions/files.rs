//! Sending a range of a file, from its place in the output.
//!
//! While the pool loads a slice, the channel's output counts as starved: no event is awaited, and
//! the wait is not held against the peer.

use core::ops::Range;

use super::store::{Excerpt, Payload};
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::output::write::CLOSED;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{Context, Handle};
use crate::file::{self, File, Moved, SMALL};
use crate::io::{Direction, Output};
use crate::memory::Inline;
use crate::queue::Key;
use crate::sys::{Descriptor, Errno, Outcome, Platform};
use crate::usage::FILES;

const STARVED: Errno = Errno::new(ErrorKind::OutOfMemory);

impl<P: Platform> Excerpt for file::Excerpt<P> {
    fn left(&self) -> u64 {
        self.left()
    }

    fn advance(&self, sent: usize) {
        self.advance(sent);
    }

    fn copy(&self, send: &mut dyn FnMut(&[u8]) -> Outcome<usize>) -> Moved {
        self.copy(send)
    }

    fn send_to(&self, socket: &dyn Descriptor) -> Moved {
        self.send_to(socket)
    }

    fn start_load(&self, handle: &Handle, channel: Key) -> Result<()> {
        let resume = move |context: &mut Context<'_>, result| {
            if let Some(mut channel) = context.channel_by_key(channel) {
                channel.connection().resume_file(result);
            }
        };
        Ok(self.load().on_loop(handle, resume)?)
    }

    fn note_load(&self, result: Result<Outcome<u64>>) -> Outcome<()> {
        self.note_load(result)
    }
}

impl Channel<'_> {
    /// Writes a range of a file, of any length, in its order among the other writes. Its bytes go
    /// through the channel's transport, but not through a pipeline's stages.
    ///
    /// The kernel sends them with `sendfile` where it can. What is not in the page cache is first
    /// read on the file's [pool](crate::file::Pool), so the loop does not wait for the disk. A
    /// cached range of up to 16 KiB is copied at once. Any other range takes one of `max_marks`,
    /// and the channel is not [writable](Self::is_writable) until it has been sent.
    ///
    /// If the file ends before the range does, or cannot be read, the peer is reset and
    /// [`Handler::error`](crate::Handler::error) is told.
    ///
    /// # Errors
    /// - `Closed` or `Full` in the cases where [`Self::write_buffer`] hands its buffer back.
    /// - `Full` if the channel has used its share of `max_marks`. Any `Full` resets the peer.
    /// - `InvalidInput` on a datagram channel, or if the range is reversed.
    ///
    /// ```
    /// use bareloop::file::File;
    /// use bareloop::{Channel, Result};
    ///
    /// fn send_with_length(channel: &mut Channel<'_>, file: &File, length: u64) -> Result<()> {
    ///     channel.write(&length.to_be_bytes())?;
    ///     channel.write_file(file, 0..length)
    /// }
    /// ```
    pub fn write_file<P: Platform>(&mut self, file: &File<P>, range: Range<u64>) -> Result<()> {
        FILES.note();
        let excerpt = file::Excerpt::new(file, range)?;
        if self.carries_datagrams() {
            return Err(Error::invalid("a file cannot be written to a datagram channel"));
        } else if excerpt.left() == 0 {
            return self.write(&[]);
        } else if excerpt.left() <= self.room().min(SMALL) as u64 {
            let mut buffer = [0; SMALL];
            let whole = &mut buffer[..excerpt.left() as usize];
            if excerpt.read(whole) == Ok(Some(whole.len())) {
                return self.write(whole);
            }
        }
        let (key, is_foreign, mut connection) = (self.id().key, self.is_foreign, self.connection());
        connection.heed_news();
        if connection.state.flags.any(Flags::OUTPUT_CLOSED) {
            return Err(CLOSED);
        }
        let too_much = Error::new(ErrorKind::Full, "too much of files waits to be sent");
        let write = |connection: &mut Connection<'_>, verdict: Result<()>| {
            verdict.and(connection.check_room_for_completion())?;
            (connection.state.lent <= isize::MAX as usize).then_some(()).ok_or(too_much)?;
            connection.status.output.note(Output::Whole);
            let excerpt = Inline::new(excerpt);
            connection.add_completion(Payload::File { channel: key, is_loading: false, excerpt });
            connection.mark_unwritable();
            Ok(())
        };
        let outcome = if is_foreign {
            connection.write_for_other(false, write)
        } else {
            write(&mut connection, Ok(()))
        };
        outcome.inspect_err(|_| connection.cut_short())
    }
}

impl Connection<'_> {
    /// Whether a file waits in its output. A file holds a descriptor and a completion, however short
    /// its range is, so the handler is to write no more meanwhile.
    pub(in crate::channel) fn has_file(&self) -> bool {
        let completions = &self.commons.completions;
        FILES.is_noted()
            && self.has_completions()
            && (completions.table.walk(completions.lists[self.index as usize].output))
                .any(|index| matches!(completions.table[index].payload, Payload::File { .. }))
    }

    /// The place of the completion that no byte comes before, if that is a file.
    #[inline(always)]
    pub(in crate::channel) fn leading_file(&self) -> Option<u32> {
        let completions =
            (FILES.is_noted() && self.has_completions()).then_some(&self.commons.completions)?;
        let index = completions.lists.get(self.index as usize)?.output.front()?;
        let completion = &completions.table[index];
        (completion.after == 0 && matches!(completion.payload, Payload::File { .. }))
            .then_some(index)
    }

    /// One send from the [leading file](Self::leading_file).
    pub(super) fn transmit_file(&mut self, index: u32) -> Outcome<usize> {
        let Payload::File { channel, is_loading, excerpt } =
            &self.commons.completions.table[index].payload
        else {
            unreachable!()
        };
        let moved = if *is_loading {
            return Err(STARVED);
        } else if self.state.flags.any(Flags::TRANSPORT_HAS_OUTPUT) {
            // It would take nothing new.
            return self.transmit(&[]);
        } else if self.has_transport() || self.is_pipe() {
            excerpt.copy(&mut |bytes| self.transmit(&[bytes]))
        } else {
            excerpt.send_to(&*self.fd)
        };
        if let Some(sent) = moved? {
            return Ok(sent);
        }
        match excerpt.start_load(&self.commons.ledger.handle, *channel) {
            Ok(()) => self.set_loading(index, true),
            Err(error) => excerpt.note_load(Err(error))?,
        }
        Err(STARVED)
    }

    fn set_loading(&mut self, index: u32, on: bool) {
        if let Payload::File { is_loading, .. } = &mut self.commons.completions.table[index].payload
        {
            *is_loading = on;
        }
    }

    /// Goes on with the file that the pool has loaded a slice of, unless it has been discarded.
    fn resume_file(&mut self, result: Result<Outcome<u64>>) {
        let Some(index) = self.leading_file() else { return };
        self.set_loading(index, false);
        self.status.end_starvation();
        self.status.set_ready(Direction::Write, true);
        self.state.flags.insert(Flags::PROGRESSED);
        if let Payload::File { excerpt, .. } = &self.commons.completions.table[index].payload
            && let Err(errno) = excerpt.note_load(result)
        {
            self.fail(errno);
        }
    }
}
