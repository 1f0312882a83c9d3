//! An async stream with a transport under it.
//!
//! A stream is dropped before the loop knows whether its task has failed, and the transport goes
//! with it. So the mark of a clean end is sent then, all but its last byte. The socket keeps that
//! byte, and sends it only if the end turns out to be clean.

use core::cell::{Cell, Ref, RefCell};
use core::future::poll_fn;
use core::ops::Deref;
use core::pin::pin;
use core::task::{Context, Poll, ready};

use super::operation::{READ, SOLE, Socket, WRITE, read_exact};
use super::poll::{Gathered, PollRead, PollWrite, Sealed};
use super::runtime::Runtime;
use super::sockets::AsyncStream;
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Direction, Output, Phase, Reason, Transport, TransportState, Under, is_delay};
use crate::net::SocketOptions;
use crate::opaque::opaque_debug;
use crate::sys::{AnyFd, Native, Outcome, Platform};

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Puts `transport` under `stream`, and waits for its handshake.
    ///
    /// Fails with the transport's error, or with `TimedOut` after its
    /// [timeout](Transport::handshake_timeout). Cancelling resets the peer. So does a failure, unless
    /// the transport [has an alert](Transport::has_alert) for it.
    pub fn handshake<T: Transport>(
        &self,
        stream: AsyncStream<P>,
        transport: T,
    ) -> impl Future<Output = Result<TransportStream<T, P>>> + use<T, P, SIZE> {
        let (runtime, limit) = (self.clone(), transport.handshake_timeout());
        let state = RefCell::new(TransportState::new(transport, Phase::Handshake));
        let stream = TransportStream { stream, state, awaits_flush: Cell::new(false) };
        async move {
            runtime.timeout(limit, stream.handshake()).await??;
            Ok(stream)
        }
    }
}

/// An [`AsyncStream`] whose bytes all go through a [`Transport`], such as TLS. Get one from
/// [`Runtime::handshake`].
///
/// Its methods take `&self`, so one read and one write can be under way together.
///
/// Dropping it ends it as dropping a plain stream would, and the transport's mark of a clean end is
/// sent only if the end is clean. A drop cannot wait for room, so if the kernel has none for the
/// mark, the peer is told of truncation. [`Self::shutdown_output`] does wait.
pub struct TransportStream<T: Transport, P: Platform = Native> {
    stream: AsyncStream<P>,
    state: RefCell<TransportState<T>>,
    /// A poll method's write was taken in full, so the output is whole once the transport is flushed.
    awaits_flush: Cell<bool>,
}

impl<T: Transport, P: Platform> TransportStream<T, P> {
    pub(super) fn socket(&self) -> &Socket<P> {
        &self.stream.0
    }

    /// Makes one call on the transport. `None` means that it has to be made again.
    pub(super) fn attempt<R>(
        &self,
        name: &'static str,
        call: impl FnOnce(&mut TransportState<T>, Under<'_>) -> Outcome<R>,
    ) -> Result<Option<R>> {
        let mut state = self.state.borrow_mut();
        let outcome = self.socket().with(|socket| {
            let fd = AnyFd::of::<P>(&socket.fd);
            let mut outcome = call(&mut state, (fd, &mut socket.status));
            if outcome.is_err() && state.has_alert() {
                // The failure waits for the alert to be sent. The stream lingers when it is dropped.
                match state.deliver_alert((fd, &mut socket.status)).1 {
                    Err(errno) if is_delay(errno) => outcome = Err(errno),
                    _ => (state.has_input, state.has_output) = (true, false),
                }
            }
            if outcome.as_ref().is_err_and(|errno| !is_delay(*errno)) {
                socket.status.output.note(Output::Failed);
            }
            outcome
        })?;
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(errno) if is_delay(errno) => Ok(None),
            Err(errno) => {
                self.socket().note_failure();
                Err(state.error.unwrap_or(errno.during(name)))
            }
        }
    }

    /// Waits until the socket is ready, and takes this task's share of the turn for one call.
    pub(super) async fn ready<const DIRECTION: usize>(&self) -> Result<()> {
        self.socket().perform_shared::<DIRECTION, _>(|| "", |_| Ok(())).await
    }

    fn poll_ready<const DIRECTION: usize>(&self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.socket().poll_call::<DIRECTION, SOLE, _>(context, None, "", |_| Ok(()))
    }

    /// Whether the transport may hold input, which needs no event.
    fn has_input_at_hand(&self) -> Result<bool> {
        let is_ready = self.socket().with(|socket| socket.status.is_ready(Direction::Read))?;
        Ok(self.state.borrow().has_input && !is_ready)
    }

    /// Waits until a read is worth trying, as [`AsyncStream::readable`] does.
    pub async fn readable(&self) -> Result<()> {
        if self.is_sending_alert() {
            return self.ready_either_way().await;
        }
        if self.has_input_at_hand()? { Ok(()) } else { self.ready::<READ>().await }
    }

    /// Whether a read that has failed waits for room for its alert.
    fn is_sending_alert(&self) -> bool {
        let state = self.state.borrow();
        state.has_output && state.has_alert()
    }

    async fn ready_either_way(&self) -> Result<()> {
        let (mut read, mut write) = (pin!(self.ready::<READ>()), pin!(self.ready::<WRITE>()));
        poll_fn(|context| match read.as_mut().poll(context) {
            Poll::Pending => write.as_mut().poll(context),
            ready => ready,
        })
        .await
    }

    fn note(&self, output: Output) -> Result<()> {
        self.socket().with(|socket| socket.status.output.note(output))
    }

    async fn handshake(&self) -> Result<()> {
        self.socket().with(|socket| socket.status.note_transport())?;
        self.note(Output::Torn)?;
        while self.attempt("handshake", TransportState::handshake)?.is_none() {
            let TransportState { has_output, has_input, .. } = *self.state.borrow();
            match (has_output, has_input) {
                (true, true) => self.ready::<WRITE>().await?,
                (true, false) => self.ready_either_way().await?,
                (false, _) => self.readable().await?,
            }
        }
        // Nothing else would send the handshake's last bytes while the task only reads.
        self.flush().await?;
        self.note(Output::Whole)
    }

    /// Waits for input and reads what fits, as [`AsyncStream::read`] does. Fails with
    /// `UnexpectedEnd` if the stream was truncated.
    pub async fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        while !buffer.is_empty() {
            self.readable().await?;
            if let Some(len) = self.attempt("read", |own, under| own.receive(under, buffer))? {
                return Ok(len);
            }
        }
        Ok(0)
    }

    /// Fills `buffer`, as [`AsyncStream::read_exact`] does.
    pub fn read_exact(&self, buffer: &mut [u8]) -> impl Future<Output = Result<()>> {
        read_exact(buffer, async |rest| self.read(rest).await)
    }

    /// One send that has got somewhere.
    async fn send(&self, bytes: &[u8]) -> Result<usize> {
        loop {
            self.ready::<WRITE>().await?;
            self.note(Output::Torn)?;
            if let Some(sent) = self.attempt("write", |own, under| own.send(under, &[bytes]))? {
                return Ok(sent);
            }
        }
    }

    async fn flush(&self) -> Result<()> {
        if self.state.borrow().is_behind() {
            self.send(&[]).await?;
        }
        Ok(())
    }

    pub(super) async fn begin_write(&self, is_empty: bool) -> Result<()> {
        self.check_output()?;
        if is_empty {
            return Ok(());
        }
        self.awaits_flush.set(false);
        // What a cancelled write left in the transport is no part of this one's count.
        self.flush().await
    }

    fn check_output(&self) -> Result<()> {
        let ended = Error::new(ErrorKind::Closed, "the stream's output has ended");
        if self.state.borrow().phase == Phase::Finished { Err(ended) } else { Ok(()) }
    }

    /// To be called when the transport may have sent the last of a poll method's write.
    fn note_flush(&self) -> Result<()> {
        let is_whole = !self.state.borrow().has_output && self.awaits_flush.take();
        if is_whole { self.note(Output::Whole) } else { Ok(()) }
    }

    /// Writes all of `bytes`, as [`AsyncStream::write_all`] does. It finishes when the kernel has
    /// everything that the transport made of them.
    pub async fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        self.begin_write(bytes.is_empty()).await?;
        if bytes.is_empty() {
            return Ok(());
        }
        while !bytes.is_empty() {
            bytes = &bytes[self.send(bytes).await?..];
        }
        self.note(Output::Whole)
    }

    /// Sends the transport's mark of a clean end, and then ends the output as
    /// [`AsyncStream::shutdown_output`] does.
    pub async fn shutdown_output(&self) -> Result<()> {
        while self.awaits_flush.get() {
            self.flush().await?;
            self.note_flush()?;
        }
        if self.would_end_cleanly(Reason::Asked) {
            while self.attempt("shut down output", |own, under| own.finish(under, false))?.is_none()
            {
                self.ready::<WRITE>().await?;
            }
        }
        self.socket().reactor.end_output(self.socket().key, Reason::Asked)
    }

    fn would_end_cleanly(&self, reason: Reason) -> bool {
        self.socket().with(|socket| { socket.status.output }.conclude(reason)).unwrap_or(false)
    }

    /// Resets the stream, as [`AsyncStream::abort`] does.
    pub fn abort(self) {
        self.socket().reactor.close(self.socket().key, Reason::Aborted);
    }

    /// Borrows the transport, which knows what the handshake has agreed.
    ///
    /// # Panics
    /// A call on this stream panics while you hold the borrow.
    pub fn transport(&self) -> Ref<'_, T> {
        Ref::map(self.state.borrow(), |state| &state.transport)
    }

    /// Applies socket options, as [`AsyncStream::set_options`] does.
    pub fn set_options(&self, options: SocketOptions) -> Result<()> {
        self.stream.set_options(options)
    }

    /// Returns this end's address.
    pub fn local_address(&self) -> Result<Address> {
        self.stream.local_address()
    }

    /// Returns the other end's address. Fails once the connection is gone.
    pub fn peer_address(&self) -> Result<Address> {
        self.stream.peer_address()
    }
}

impl<T: Transport, P: Platform> Sealed for TransportStream<T, P> {}

impl<T: Transport, P: Platform> PollRead for TransportStream<T, P> {
    fn poll_read(&mut self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<Result<usize>> {
        while !buffer.is_empty() {
            ready!(self.poll_readable(context))?;
            if let Some(len) = self.attempt("read", |own, under| own.receive(under, buffer))? {
                return Poll::Ready(Ok(len));
            }
        }
        Poll::Ready(Ok(0))
    }

    fn poll_readable(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let has_room = self.is_sending_alert() && self.poll_ready::<WRITE>(context)?.is_ready();
        if has_room || self.has_input_at_hand()? {
            Poll::Ready(Ok(()))
        } else {
            self.poll_ready::<READ>(context)
        }
    }
}

/// A write is done when the transport has taken its bytes, so flush before you wait for a reply.
impl<T: Transport, P: Platform> PollWrite for TransportStream<T, P> {
    fn poll_write_vectored(
        &mut self,
        context: &mut Context<'_>,
        slices: &[impl Deref<Target = [u8]>],
    ) -> Poll<Result<usize>> {
        let gathered = Gathered::new(slices);
        self.check_output()?;
        if gathered.offered == 0 {
            return Poll::Ready(Ok(0));
        }
        loop {
            ready!(self.poll_flush(context))?;
            ready!(self.poll_ready::<WRITE>(context))?;
            self.note(Output::Torn)?;
            let sent = self.attempt("write", |own, under| own.send(under, gathered.slices()))?;
            // `Pending` would let the caller offer other bytes, so those that were taken count now.
            if let taken @ 1.. = sent.unwrap_or_else(|| self.state.get_mut().count_taken()) {
                self.awaits_flush.set(taken == gathered.offered);
                return Poll::Ready(self.note_flush().map(|()| taken));
            }
        }
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while self.state.get_mut().is_behind() {
            ready!(self.poll_ready::<WRITE>(context))?;
            self.attempt("write", |own, under| own.send(under, &[]))?;
        }
        Poll::Ready(self.note_flush())
    }

    fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.socket().has_ended()? {
            return Poll::Ready(Ok(()));
        } else if self.awaits_flush.get() {
            ready!(self.poll_flush(context))?;
        }
        while self.would_end_cleanly(Reason::Asked)
            && self.attempt("shut down output", |own, under| own.finish(under, false))?.is_none()
        {
            ready!(self.poll_ready::<WRITE>(context))?;
        }
        Poll::Ready(self.socket().reactor.end_output(self.socket().key, Reason::Asked))
    }

    fn set_unfinished(&mut self, is_unfinished: bool) {
        self.socket().set_unfinished(is_unfinished);
    }
}

impl<T: Transport, P: Platform> Drop for TransportStream<T, P> {
    fn drop(&mut self) {
        _ = self.note_flush();
        self.socket().note_drop();
        if self.state.get_mut().phase < Phase::Open {
            // A handshake that was never polled has yet to say that it is unfinished.
            _ = self.note(Output::Torn);
        } else if self.would_end_cleanly(Reason::Unneeded) {
            // If there is no room for the mark, the peer gets every byte and is told of truncation.
            _ = self.attempt("", |own, under| own.finish(under, true));
        }
    }
}

opaque_debug!([T: Transport, P: Platform] TransportStream<T, P>);
