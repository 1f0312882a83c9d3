//! A server's stream, which outlives the hyper connections that are lent it.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bareloop::Result;
use bareloop::task::{PollRead, PollWrite};
use hyper::rt::{self, ReadBufCursor};

use super::backlog::Backlog;
use super::frames::Traffic;
use super::patience::{Awaited, Patience};
use crate::scratch;

/// A stream, plain or over TLS, with its type erased.
pub(super) trait Wire: PollRead {
    fn write(&mut self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<Result<usize>>;
    fn flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>>;
    fn shutdown(&mut self, context: &mut Context<'_>) -> Poll<Result<()>>;
    fn mark_unfinished(&mut self, is_unfinished: bool);
    fn owed(&self) -> usize;
}

impl<T: PollRead + PollWrite> Wire for T {
    fn write(&mut self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, slices)
    }

    fn flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_flush(context)
    }

    fn shutdown(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_shutdown(context)
    }

    fn mark_unfinished(&mut self, is_unfinished: bool) {
        self.set_unfinished(is_unfinished);
    }

    fn owed(&self) -> usize {
        self.unacknowledged()
    }
}

/// What hyper's last call on the output found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    /// hyper may hold bytes that it has not offered.
    Unflushed,
    Flushed,
    Stalled,
}

/// Every HTTP/1 reply starts with this. Its length also limits a chunk's leading zeros, since some clients
/// take only 16 digits.
const STATUS_START: &[u8] = b"HTTP/1.";

/// hyper's first read asks for this much, and so does a read ahead. After a read of this size, more
/// input is likely to be waiting.
pub(super) const BULK: usize = 8192;

/// Where a byte can be sent before the reply has any more to say.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Probe {
    /// The next byte of [`STATUS_START`], before a reply.
    StatusLine,
    /// A leading zero of the next chunk's size (RFC 9112, 7.1).
    ChunkSize,
}

pub(super) struct Link<T: ?Sized = dyn Wire> {
    /// Input that has been read, and that hyper has yet to get.
    pub(super) unread: Backlog,
    pub(super) patience: Patience,
    pub(super) output: Output,
    /// The stream has taken output, or has given input, since these were last cleared.
    pub(super) has_written: bool,
    pub(super) has_read: bool,
    /// hyper's last read was a [large](BULK) one.
    pub(super) is_in_bulk: bool,
    /// Whom hyper's reading waits for. It is the handler unless the last read found nothing.
    pub(super) reads_for: Awaited,
    pub(super) has_replied: bool,
    /// Input has come since the last output.
    pub(super) has_new_input: bool,
    /// The probes that have been sent were the first bytes of hyper's next output.
    is_ahead: bool,
    /// Present once it speaks HTTP/2.
    pub(super) traffic: Option<Box<Traffic>>,
    pub(super) stream: T,
}

impl Link {
    /// Reads some more into `unread`, and returns how much that was.
    pub(super) fn read_ahead(&mut self, context: &mut Context<'_>) -> Poll<Result<usize>> {
        scratch::poll_read(&mut self.stream, context, BULK, |bytes| self.unread.push(bytes))
    }

    /// Has `bytes` read again. They are copied, so that hyper's buffer is freed.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        let mut later = std::mem::take(&mut self.unread);
        self.unread.push(bytes);
        while later.read(usize::MAX, |bytes| self.unread.push(bytes)) > 0 {}
    }

    /// Gives at most `room` bytes of input to `put`, and returns how many they were.
    pub(super) fn read(
        &mut self,
        context: &mut Context<'_>,
        room: usize,
        put: impl FnOnce(&[u8]),
    ) -> Poll<Result<usize>> {
        let put = |bytes: &[u8]| {
            self.traffic.iter_mut().for_each(|traffic| traffic.note_input(bytes));
            put(bytes);
        };
        match self.unread.is_empty() {
            true => scratch::poll_read(&mut self.stream, context, room, put),
            false => Poll::Ready(Ok(self.unread.read(room, put))),
        }
    }

    pub(super) fn poll_write_vectored(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let polled = match std::mem::take(&mut self.is_ahead) {
            true => Poll::Ready(Ok(self.patience.probes.into())),
            false => self.stream.write(context, slices),
        };
        if let Poll::Ready(Ok(len)) = polled {
            self.traffic.iter_mut().for_each(|traffic| traffic.note_output(slices, len));
            (self.has_written, self.has_replied, self.has_new_input) = (true, true, false);
            self.patience.probes = 0;
        }
        self.note(polled, Output::Unflushed)
    }

    pub(super) fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let polled = self.stream.flush(context);
        self.note(polled, Output::Flushed)
    }

    pub(super) fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let polled = self.stream.shutdown(context);
        self.note(polled, Output::Flushed)
    }

    /// Is ready when the kernel has all of `backlog`.
    pub(super) fn send(
        &mut self,
        context: &mut Context<'_>,
        backlog: &mut Backlog,
    ) -> Poll<Result<()>> {
        while !backlog.is_empty() {
            let len = ready!(self.poll_write_vectored(context, &[IoSlice::new(backlog.front())]))?;
            backlog.consume(len);
        }
        self.poll_flush(context)
    }

    /// Whether all output so far has been sent, and another probe may follow it.
    pub(super) fn can_probe(&self) -> bool {
        self.output == Output::Flushed && usize::from(self.patience.probes) < STATUS_START.len()
    }

    /// Sends one byte that leaves the meaning of the reply as it is.
    pub(super) fn probe(&mut self, probe: Probe, context: &mut Context<'_>) -> Poll<Result<()>> {
        let byte = match probe {
            Probe::StatusLine => STATUS_START[usize::from(self.patience.probes)],
            Probe::ChunkSize => b'0',
        };
        ready!(self.stream.write(context, &[IoSlice::new(&[byte])]))?;
        (self.patience.probes, self.is_ahead) =
            (self.patience.probes + 1, probe == Probe::StatusLine);
        _ = self.stream.flush(context)?;
        Poll::Ready(Ok(()))
    }

    /// To be called when hyper may be about to make output.
    pub(super) fn doubt_flush(&mut self) {
        if self.output == Output::Flushed {
            self.output = Output::Unflushed;
        }
    }

    fn note<R>(&mut self, polled: Poll<Result<R>>, success: Output) -> Poll<Result<R>> {
        self.output = match polled {
            Poll::Pending => Output::Stalled,
            Poll::Ready(Ok(_)) => success,
            Poll::Ready(Err(_)) => Output::Unflushed,
        };
        polled
    }
}

/// A link as hyper's transport.
#[derive(Clone)]
pub(super) struct Lent(pub(super) Rc<RefCell<Link>>);

impl Lent {
    pub(super) fn new(stream: impl Wire + 'static, now: bareloop::Instant) -> Self {
        let link = Link {
            unread: Backlog::default(),
            patience: Patience::new(now),
            output: Output::Flushed,
            has_written: false,
            has_read: false,
            is_in_bulk: false,
            reads_for: Awaited::Handler,
            has_replied: false,
            has_new_input: false,
            is_ahead: false,
            traffic: None,
            stream,
        };
        Self(Rc::new(RefCell::new(link)))
    }
}

impl rt::Read for Lent {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let link = &mut *self.0.borrow_mut();
        if link.reads_for == Awaited::Handler {
            link.reads_for = Awaited::Client;
        }
        let len = ready!(link.read(context, buffer.remaining(), |bytes| buffer.put_slice(bytes)))?;
        // These bytes may complete a request.
        link.doubt_flush();
        (link.reads_for, link.is_in_bulk) = (Awaited::Handler, len >= BULK);
        (link.has_read, link.has_new_input) = (true, true);
        Poll::Ready(Ok(()))
    }
}

impl rt::Write for Lent {
    crate::writes::write_methods!(poll_shutdown, borrow_mut);

    fn is_write_vectored(&self) -> bool {
        true
    }
}
