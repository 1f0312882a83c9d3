//! Taking a range of a file into a channel's output.
//!
//! While the pool loads a slice, the channel's output counts as starved: no event is awaited, and
//! the wait is not held against the peer.

use core::cell::Cell;
use core::ops::Range;

use super::store::{FileRange, Payload};
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::output::write::CLOSED;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{Context, Handle};
use crate::file::{Excerpt, File, SMALL};
use crate::io::{Direction, Output};
use crate::memory::Inline;
use crate::queue::Key;
use crate::sys::{AnyFd, Errno, Outcome, Platform};

const STARVED: Errno = Errno::new(ErrorKind::OutOfMemory);

struct QueuedFile<P: Platform> {
    excerpt: Excerpt<P>,
    channel: Key,
    is_loading: Cell<bool>,
}

impl<P: Platform> FileRange for QueuedFile<P> {
    fn left(&self) -> u64 {
        self.excerpt.left()
    }

    fn advance(&self, sent: usize) {
        self.excerpt.advance(sent);
    }

    fn send(
        &self,
        socket: Option<AnyFd<'_>>,
        write: &mut dyn FnMut(&[u8]) -> Outcome<usize>,
        handle: &Handle,
    ) -> Outcome<usize> {
        let (excerpt, channel) = (&self.excerpt, self.channel);
        if self.is_loading.get() {
            return Err(STARVED);
        } else if let Some(sent) =
            socket.map_or_else(|| excerpt.copy(write), |it| excerpt.send_to(it))?
        {
            return Ok(sent);
        }
        let resume = move |context: &mut Context<'_>, result| {
            if let Some(mut channel) = context.channel_by_key(channel) {
                channel.connection().resume_file(result);
            }
        };
        match excerpt.load().on_loop(handle, resume) {
            Ok(()) => self.is_loading.set(true),
            Err(rejected) => excerpt.note_load(Err(rejected.into()))?,
        }
        Err(STARVED)
    }

    fn end_load(&self, result: Result<Outcome<u64>>) -> Outcome<()> {
        self.is_loading.set(false);
        self.excerpt.note_load(result)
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
    /// If the file is written to meanwhile, the peer may get the old bytes or the new, so replace a
    /// file by renaming another over it. The loop samples three bytes of each MiB to see whether
    /// that is cached, so it can still wait for a page between them. It copies the bytes itself
    /// under a transport, to a pipe, without `std`, or if `SIGPIPE` is not ignored.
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
        let excerpt = Excerpt::new(file, range)?;
        if self.carries_datagrams() {
            return Err(Error::invalid("a file cannot be written to a datagram channel"));
        } else if excerpt.left() == 0 {
            return self.write(&[]);
        } else if excerpt.left() <= self.room().min(SMALL) as u64 {
            let write =
                |bytes: &[u8]| (bytes.len() as u64 == excerpt.left()).then(|| self.write(bytes));
            if let Ok(Some(Some(written))) = excerpt.lend(write) {
                return written;
            }
        }
        let (key, is_foreign, mut connection) =
            (self.own_id().key, self.is_foreign, self.connection());
        connection.heed_news();
        if connection.state.writes.are_closed() {
            return Err(CLOSED);
        }
        let too_much = Error::new(ErrorKind::Full, "too much of files waits to be sent");
        let write = |connection: &mut Connection<'_>, verdict: Result<()>| {
            verdict.and(connection.check_room_for_completion())?;
            (connection.state.lent <= isize::MAX as usize).then_some(()).ok_or(too_much)?;
            connection.status.output.note(Output::Whole);
            let file = QueuedFile { excerpt, channel: key, is_loading: Cell::new(false) };
            connection.add_completion(Payload::File(Inline::new(file)));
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
    /// Goes on with the file that the pool has loaded a slice of, unless it has been discarded.
    fn resume_file(&mut self, result: Result<Outcome<u64>>) {
        let Some((_, file)) = self.find_leading_file() else { return };
        let loaded = file.end_load(result);
        self.status.end_starvation();
        self.status.set_ready(Direction::Write, true);
        self.state.flags.insert(Flags::PROGRESSED);
        if let Err(errno) = loaded {
            self.fail(errno);
        }
    }
}
