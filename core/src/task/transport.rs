//! An async stream with a transport under it.
//!
//! A stream is dropped before the loop knows whether its task has failed, and the transport goes
//! with it. So the mark of a clean end is sent then, all but its last byte. The socket keeps that
//! byte, and sends it only if the end turns out to be clean.

use core::cell::{Cell, Ref, RefCell};
use core::future::poll_fn;
use core::ops::Deref;
use core::task::{Context, Poll, ready};

use super::operation::{READ, SHARED, SOLE, WRITE, WaiterKey};
use super::poll::{Gathered, PollRead, PollWrite, Sealed};
use super::runtime::Runtime;
use super::socket::Socket;
use super::stream::AsyncStream;
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{
    Direction, EndMark, Output, Phase, Reason, Transport, TransportState, Under, is_delay,
};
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

/// How a call waits. A future has a place for each direction, and a poll method has none.
pub(super) struct Waits<'a, 'w> {
    context: &'a mut Context<'w>,
    places: [Option<&'a mut WaiterKey>; 2],
}

impl<'a, 'w> Waits<'a, 'w> {
    fn of(context: &'a mut Context<'w>) -> Self {
        Self { context, places: [None, None] }
    }
}

/// An [`AsyncStream`] whose bytes all go through a [`Transport`], such as TLS. Get one from
/// [`Runtime::handshake`].
///
/// Its methods take `&self`, so one read and one write can be under way together.
///
/// Dropping it ends it as dropping a plain stream would, and the transport's mark of a clean end is
/// sent only if the end is clean. If the kernel has no room for the mark, the runtime sends it later.
pub struct TransportStream<T: Transport, P: Platform = Native> {
    stream: AsyncStream<P>,
    state: RefCell<TransportState<T>>,
    /// A write was taken in full, so the output is whole once the transport is flushed.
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

    /// Makes a future of one of the poll methods below, with a place of its own in each direction.
    pub(super) fn perform<R>(
        &self,
        mut poll: impl FnMut(&mut Waits<'_, '_>) -> Poll<Result<R>>,
    ) -> impl Future<Output = Result<R>> {
        let (mut read, mut write) =
            (self.socket().waiter::<READ>(), self.socket().waiter::<WRITE>());
        poll_fn(move |context| {
            let (read, write) = (&mut read, &mut write);
            poll(&mut Waits { context, places: [Some(&mut read.place), Some(&mut write.place)] })
        })
    }

    /// Waits until the socket is ready, and takes this task's share of the turn for one call.
    pub(super) fn ready<const DIRECTION: usize>(
        &self,
        waits: &mut Waits<'_, '_>,
    ) -> Poll<Result<()>> {
        let (socket, context) = (self.socket(), &mut *waits.context);
        match waits.places[DIRECTION].as_deref_mut() {
            None => socket.poll_call::<DIRECTION, SOLE, _>(context, None, "", |_| Ok(())),
            place => socket.poll_call::<DIRECTION, SHARED, _>(context, place, "", |_| Ok(())),
        }
    }

    fn note(&self, output: Output) -> Result<()> {
        self.socket().with(|socket| socket.status.output.note(output))
    }

    async fn handshake(&self) -> Result<()> {
        self.socket().with(|socket| socket.status.note_transport())?;
        self.note(Output::Torn)?;
        while self.attempt("handshake", TransportState::handshake)?.is_none() {
            let TransportState { has_output, has_input, .. } = *self.state.borrow();
            self.perform(|waits| match has_output.then(|| self.ready::<WRITE>(waits)) {
                Some(polled) if has_input || polled.is_ready() => polled,
                _ => self.await_input(waits),
            })
            .await?;
        }
        // Nothing else would send the handshake's last bytes while the task only reads.
        self.perform(|waits| self.flush(waits)).await?;
        self.note(Output::Whole)
    }

    fn await_input(&self, waits: &mut Waits<'_, '_>) -> Poll<Result<()>> {
        let is_ready = self.socket().with(|socket| socket.status.is_ready(Direction::Read))?;
        let TransportState { has_input, has_output, .. } = *self.state.borrow();
        // A read that has failed waits for room for its alert. Input that the transport holds needs no event.
        let is_sending_alert = has_output && self.state.borrow().has_alert();
        if is_sending_alert && self.ready::<WRITE>(waits)?.is_ready() || has_input && !is_ready {
            return Poll::Ready(Ok(()));
        }
        self.ready::<READ>(waits)
    }

    fn receive(&self, waits: &mut Waits<'_, '_>, buffer: &mut [u8]) -> Poll<Result<usize>> {
        while !buffer.is_empty() {
            ready!(self.await_input(waits))?;
            if let Some(len) = self.attempt("read", |own, under| own.receive(under, buffer))? {
                return Poll::Ready(Ok(len));
            }
        }
        Poll::Ready(Ok(0))
    }

    /// Has the transport take some bytes, and returns how many.
    fn send(&self, waits: &mut Waits<'_, '_>, all: &Gathered<'_>) -> Poll<Result<usize>> {
        self.check_output()?;
        if all.offered == 0 {
            return Poll::Ready(Ok(0));
        }
        loop {
            ready!(self.flush(waits))?;
            ready!(self.ready::<WRITE>(waits))?;
            self.note(Output::Torn)?;
            let sent = self.attempt("write", |own, under| own.send(under, all.slices()))?;
            // `Pending` would let the caller offer other bytes, so those that were taken count now.
            if let taken @ 1.. = sent.unwrap_or_else(|| self.state.borrow_mut().count_taken()) {
                self.awaits_flush.set(taken == all.offered);
                return Poll::Ready(self.note_flush().map(|()| taken));
            }
        }
    }

    pub(super) fn flush(&self, waits: &mut Waits<'_, '_>) -> Poll<Result<()>> {
        while self.state.borrow().is_behind() {
            ready!(self.ready::<WRITE>(waits))?;
            self.attempt("write", |own, under| own.send(under, &[]))?;
        }
        Poll::Ready(self.note_flush())
    }

    fn end_output(&self, waits: &mut Waits<'_, '_>) -> Poll<Result<()>> {
        if self.awaits_flush.get() {
            ready!(self.flush(waits))?;
        }
        while self.would_end_cleanly(Reason::Asked)
            && self.attempt("shut down output", |own, under| own.finish(under, None))?.is_none()
        {
            ready!(self.ready::<WRITE>(waits))?;
        }
        Poll::Ready(self.socket().shutdown_output())
    }

    pub(super) fn check_output(&self) -> Result<()> {
        let ended = Error::new(ErrorKind::Closed, "the stream's output has ended");
        if self.state.borrow().phase == Phase::Finished { Err(ended) } else { Ok(()) }
    }

    /// To be called when the transport may have sent the last of a write.
    fn note_flush(&self) -> Result<()> {
        let is_whole = !self.state.borrow().has_output && self.awaits_flush.take();
        if is_whole { self.note(Output::Whole) } else { Ok(()) }
    }

    /// Waits until a read is worth trying, as [`AsyncStream::readable`] does.
    pub async fn readable(&self) -> Result<()> {
        self.perform(|waits| self.await_input(waits)).await
    }

    /// Waits for input and reads what fits, as [`AsyncStream::read`] does. Fails with
    /// `UnexpectedEnd` if the stream was truncated.
    pub async fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        self.perform(|waits| self.receive(waits, buffer)).await
    }

    /// Fills `buffer`, as [`AsyncStream::read_exact`] does.
    pub fn read_exact(&self, buffer: &mut [u8]) -> impl Future<Output = Result<()>> {
        self.socket().read_exact(buffer, async |rest| self.read(rest).await)
    }

    /// Writes all of `bytes`, as [`AsyncStream::write_all`] does. It finishes when the kernel has
    /// everything that the transport made of them.
    pub async fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        self.check_output()?;
        while !bytes.is_empty() {
            bytes =
                &bytes[self.perform(|waits| self.send(waits, &Gathered::new(&[bytes]))).await?..];
            // If this is cancelled, its caller cannot tell that nothing is missing.
            self.awaits_flush.set(false);
            self.perform(|waits| self.flush(waits)).await?;
            self.note(Output::after_write(bytes.is_empty(), true))?;
        }
        Ok(())
    }

    /// Sends the transport's mark of a clean end, and then ends the output as
    /// [`AsyncStream::shutdown_output`] does.
    pub async fn shutdown_output(&self) -> Result<()> {
        self.perform(|waits| self.end_output(waits)).await
    }

    fn would_end_cleanly(&self, reason: Reason) -> bool {
        self.socket().with(|socket| { socket.status.output }.conclude(reason)).unwrap_or(false)
    }

    /// Resets the stream, as [`AsyncStream::abort`] does.
    pub fn abort(self) {
        self.socket().abort();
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
        self.receive(&mut Waits::of(context), buffer)
    }

    fn poll_readable(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.await_input(&mut Waits::of(context))
    }
}

/// A write is done when the transport has taken its bytes, so flush before you wait for a reply.
impl<T: Transport, P: Platform> PollWrite for TransportStream<T, P> {
    fn poll_write_vectored(
        &mut self,
        context: &mut Context<'_>,
        slices: &[impl Deref<Target = [u8]>],
    ) -> Poll<Result<usize>> {
        self.send(&mut Waits::of(context), &Gathered::new(slices))
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.flush(&mut Waits::of(context))
    }

    fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.socket().has_ended()? {
            Poll::Ready(Ok(()))
        } else {
            self.end_output(&mut Waits::of(context))
        }
    }

    fn set_unfinished(&mut self, is_unfinished: bool) {
        self.socket().set_unfinished(is_unfinished);
    }

    fn unacknowledged(&self) -> usize {
        self.socket().unacknowledged()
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
            let (mut mark, socket) = (EndMark::default(), self.socket());
            if self.attempt("", |own, under| own.finish(under, Some(&mut mark))).is_ok() {
                *socket.reactor.sockets.borrow_mut().end_marks.reach(socket.key.index) = mark;
            }
        }
    }
}

opaque_debug!([T: Transport, P: Platform] TransportStream<T, P>);
