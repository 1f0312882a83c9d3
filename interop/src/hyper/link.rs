//! A server's stream, which outlives the hyper connections that are lent it.

use std::cell::RefCell;
use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bareloop::task::{PollRead, PollWrite};
use hyper::body::{Buf, Bytes};
use hyper::rt::{self, ReadBufCursor};

use super::frames::Traffic;
use super::settings::HeadWatch;
use crate::scratch;

/// A stream, plain or over TLS, with its type erased.
pub(super) trait Wire: PollRead {
    fn write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<bareloop::Result<usize>>;
    fn flush(&mut self, context: &mut Context<'_>) -> Poll<bareloop::Result<()>>;
    fn shutdown(&mut self, context: &mut Context<'_>) -> Poll<bareloop::Result<()>>;
    fn mark_unfinished(&mut self, is_unfinished: bool);
    fn owed(&self) -> usize;
}

impl<T: PollRead + PollWrite> Wire for T {
    fn write(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<bareloop::Result<usize>> {
        self.poll_write_vectored(context, slices)
    }

    fn flush(&mut self, context: &mut Context<'_>) -> Poll<bareloop::Result<()>> {
        self.poll_flush(context)
    }

    fn shutdown(&mut self, context: &mut Context<'_>) -> Poll<bareloop::Result<()>> {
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

/// The most that one read ahead takes. An upload to a slow handler comes this way, so it sets the size of
/// that handler's frames.
const READ_AHEAD: usize = 64 * 1024;

/// hyper's first read asks for this much. After a read of this size, more input is likely to be waiting.
const BULK: usize = 8192;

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
    pub(super) unread: Bytes,
    pub(super) output: Output,
    /// The stream has taken output, or has given input, since these were last cleared.
    pub(super) has_written: bool,
    pub(super) has_read: bool,
    /// hyper's last read was a [large](BULK) one.
    pub(super) is_in_bulk: bool,
    /// hyper's last read found nothing.
    pub(super) awaits_input: bool,
    pub(super) has_replied: bool,
    /// Input has come since the last output.
    pub(super) has_new_input: bool,
    /// How many [probes](Self::probe) have been sent since the last output.
    pub(super) probes: u8,
    /// Those were the first bytes of hyper's next output.
    is_ahead: bool,
    /// Present once it speaks HTTP/2.
    pub(super) traffic: Option<Box<Traffic>>,
    pub(super) stream: T,
}

impl Link {
    /// Reads some more into `unread`, and returns how much that was.
    pub(super) fn read_ahead(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<bareloop::Result<usize>> {
        let unread = &mut self.unread;
        scratch::poll_read(&mut self.stream, context, READ_AHEAD, |bytes| {
            *unread = [unread, bytes].concat().into()
        })
    }

    /// Has `bytes` read again. They are copied, so that hyper's buffer is freed.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
    }

    /// Whether all output so far has been sent, and another probe may follow it.
    pub(super) fn can_probe(&self) -> bool {
        self.output == Output::Flushed && usize::from(self.probes) < STATUS_START.len()
    }

    /// Sends one byte that leaves the meaning of the reply as it is.
    pub(super) fn probe(
        &mut self,
        probe: Probe,
        context: &mut Context<'_>,
    ) -> Poll<bareloop::Result<()>> {
        let byte = match probe {
            Probe::StatusLine => STATUS_START[usize::from(self.probes)],
            Probe::ChunkSize => b'0',
        };
        ready!(self.stream.write(context, &[IoSlice::new(&[byte])]))?;
        (self.probes, self.is_ahead) = (self.probes + 1, probe == Probe::StatusLine);
        _ = self.stream.flush(context)?;
        Poll::Ready(Ok(()))
    }

    /// To be called when hyper may be about to make output.
    pub(super) fn doubt_flush(&mut self) {
        if self.output == Output::Flushed {
            self.output = Output::Unflushed;
        }
    }

    fn note<R>(&mut self, polled: Poll<bareloop::Result<R>>, success: Output) -> Poll<Result<R>> {
        self.output = match polled {
            Poll::Pending => Output::Stalled,
            Poll::Ready(Ok(_)) => success,
            Poll::Ready(Err(_)) => Output::Unflushed,
        };
        polled.map_err(Into::into)
    }
}

/// A link as hyper's transport.
#[derive(Clone)]
pub(super) struct Lent(pub(super) Rc<RefCell<Link>>, pub(super) HeadWatch);

impl Lent {
    pub(super) fn new(stream: impl Wire + 'static, head_watch: HeadWatch) -> Self {
        let link = Link {
            unread: Bytes::new(),
            output: Output::Flushed,
            has_written: false,
            has_read: false,
            is_in_bulk: false,
            awaits_input: false,
            has_replied: false,
            has_new_input: false,
            probes: 0,
            is_ahead: false,
            traffic: None,
            stream,
        };
        Self(Rc::new(RefCell::new(link)), head_watch)
    }
}

impl rt::Read for Lent {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        let (link, room) = (&mut *self.0.borrow_mut(), buffer.remaining());
        let mut put = |bytes: &[u8]| {
            link.traffic.iter_mut().for_each(|traffic| traffic.note_input(bytes));
            link.is_in_bulk = bytes.len() >= BULK;
            buffer.put_slice(bytes);
        };
        if link.unread.is_empty() {
            link.awaits_input = true;
            ready!(scratch::poll_read(&mut link.stream, context, room, put))?;
        } else {
            let len = room.min(link.unread.len());
            put(&link.unread[..len]);
            link.unread.advance(len);
            if link.unread.is_empty() {
                link.unread = Bytes::new();
            }
        }
        // These bytes may complete a request.
        self.1.clear();
        link.doubt_flush();
        (link.awaits_input, link.has_read, link.has_new_input) = (false, true, true);
        Poll::Ready(Ok(()))
    }
}

impl rt::Write for Lent {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let link = &mut *self.0.borrow_mut();
        let polled = match std::mem::take(&mut link.is_ahead) {
            true => Poll::Ready(Ok(link.probes.into())),
            false => link.stream.write(context, slices),
        };
        if let Poll::Ready(Ok(len)) = polled {
            link.traffic.iter_mut().for_each(|traffic| traffic.note_output(slices, len));
            (link.has_written, link.has_replied, link.has_new_input) = (true, true, false);
            link.probes = 0;
        }
        link.note(polled, Output::Unflushed)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let link = &mut *self.0.borrow_mut();
        let polled = link.stream.flush(context);
        link.note(polled, Output::Flushed)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let link = &mut *self.0.borrow_mut();
        let polled = link.stream.shutdown(context);
        link.note(polled, Output::Flushed)
    }
}
