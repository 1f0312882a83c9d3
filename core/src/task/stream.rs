//! Streams whose calls are futures.

use core::ops::Deref;
use core::task::{Context, Poll};

use super::operation::{READ, SOLE};
use super::poll::{PollRead, PollWrite, Sealed};
use super::received::Received;
use super::runtime::Runtime;
use super::socket::Socket;
use super::transfers::STREAM;
use super::users::Origin;
use crate::address::Address;
use crate::error::Result;
use crate::io::{self, Output, Reason};
use crate::net::{SocketOptions, Stream};
use crate::opaque::opaque_debug;
use crate::sys::{Credentials, Descriptor, During, Native, Platform};

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Takes over a connected stream. If there are `max_sockets` already, this resets the stream
    /// and fails.
    pub fn adopt(&self, stream: Stream<P>) -> Result<AsyncStream<P>> {
        Socket::new(&self.reactor, io::Socket::adopt(stream), Origin::Adopted).map(AsyncStream)
    }
}

impl<P: Platform> Socket<P> {
    pub(super) fn shutdown_output(&self) -> Result<()> {
        self.reactor.end_output(self.key, Reason::Asked)
    }

    pub(super) fn abort(&self) {
        self.reactor.close(self.key, Reason::Aborted);
    }

    pub(super) fn has_ended(&self) -> Result<bool> {
        self.with(|socket| socket.status.output == Output::Ended)
    }
}

/// Gives a stream and one of its halves the same poll methods.
macro_rules! poll_methods {
    (read: $($reader:ident),*; write: $($writer:ident),*) => {
        $(impl<P: Platform> PollRead for $reader<P> {
            #[inline]
            fn poll_read(
                &mut self,
                context: &mut Context<'_>,
                buffer: &mut [u8],
            ) -> Poll<Result<usize>> {
                self.0.poll_read::<STREAM>(context, None, buffer)
            }

            fn poll_readable(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
                self.0.poll_call::<READ, SOLE, _>(context, None, "read", |_| Ok(()))
            }
        })*

        $(impl<P: Platform> PollWrite for $writer<P> {
            #[inline]
            fn poll_write_vectored(
                &mut self,
                context: &mut Context<'_>,
                slices: &[impl Deref<Target = [u8]>],
            ) -> Poll<Result<usize>> {
                self.0.poll_write::<STREAM>(context, slices)
            }

            fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_shutdown(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
                Poll::Ready(if self.0.has_ended()? { Ok(()) } else { self.0.shutdown_output() })
            }

            fn set_unfinished(&mut self, is_unfinished: bool) {
                self.0.set_unfinished(is_unfinished);
            }

            fn unacknowledged(&self) -> usize {
                self.0.unacknowledged()
            }
        })*
    };
}

impl<P: Platform> Sealed for AsyncStream<P> {}
impl<P: Platform> Sealed for ReadHalf<P> {}
impl<P: Platform> Sealed for WriteHalf<P> {}

poll_methods!(read: AsyncStream, ReadHalf; write: AsyncStream, WriteHalf);

/// A TCP or Unix stream on a [`Runtime`].
///
/// Dropping it closes it, and the peer gets every byte and a clean end. But the peer is reset if
/// the last write was left unfinished, or if the task that drops it fails or is cancelled.
///
/// A task whose output is a `Result` may fail after the drop, so the end waits for that task: up to
/// 30 s if it was spawned for this stream, and otherwise up to 1 s. To end the stream at once, call
/// [`Self::shutdown_output`].
///
/// If a client resets its connection while the task that was spawned for it waits for something
/// else, that task is cancelled after 1 s.
///
/// So that one busy stream cannot starve other tasks, a task yields after 32 socket calls in one
/// poll, however ready the socket is.
///
/// If one of the task's calls has reported that reset, or a Unix client has closed, the task has 2
/// minutes. A task that uses other clients' streams too is not cancelled.
///
/// A task that catches the failure of an upstream, a connect, a job, a sleep or another task resets
/// the streams that it then drops, unless it first writes to them again or ends their output. If a
/// task that split its stream fails, the stream is reset, whoever has the write half.
pub struct AsyncStream<P: Platform = Native>(pub(super) Socket<P>);

impl<P: Platform> AsyncStream<P> {
    /// Waits for input, and reads what fits. Zero means the end of input. An empty `buffer` gives
    /// zero at once.
    ///
    /// Cancelling loses nothing.
    #[inline]
    pub fn read(&mut self, buffer: &mut [u8]) -> impl Future<Output = Result<usize>> {
        self.0.read::<STREAM>(buffer)
    }

    /// Waits for input without holding a buffer, and then reads it into one that the runtime lends.
    /// This keeps an idle connection's task very small. Returns `None` at the end of input.
    ///
    /// It also waits while all of [`max_buffers`](super::RuntimeConfig::max_buffers) are lent out,
    /// and fails with `Full` if that setting is zero. Cancelling loses nothing.
    ///
    /// ```
    /// async fn echo(mut stream: bareloop::task::AsyncStream) -> bareloop::Result<()> {
    ///     while let Some(bytes) = stream.receive().await? {
    ///         stream.write_all(&bytes).await?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    #[inline]
    pub fn receive(&mut self) -> impl Future<Output = Result<Option<Received<P>>>> {
        self.0.receive()
    }

    /// Waits until a read is worth trying, so that a task need not hold a buffer while it waits.
    /// That read may still have to wait.
    pub fn readable(&mut self) -> impl Future<Output = Result<()>> {
        self.0.perform::<READ, SOLE, _>(|| "read", |_| Ok(()))
    }

    /// Fills `buffer`, or fails with `UnexpectedEnd` if the input ends first.
    ///
    /// If you cancel it, you cannot tell how many bytes it had read.
    pub fn read_exact(&mut self, buffer: &mut [u8]) -> impl Future<Output = Result<()>> {
        self.0.read_exact(buffer, async |rest| self.0.read::<STREAM>(rest).await)
    }

    /// Waits for room, writes what fits, and returns how much that was. If `bytes` is empty it
    /// returns zero at once.
    ///
    /// Cancelling writes nothing.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> impl Future<Output = Result<usize>> {
        self.0.write::<STREAM>(bytes)
    }

    /// Writes all of `bytes`, waiting for room as often as it needs to. Fails if the connection
    /// breaks.
    ///
    /// If you cancel it, some of the bytes may have been written, and you cannot tell how many.
    #[inline]
    pub fn write_all(&mut self, bytes: &[u8]) -> impl Future<Output = Result<()>> {
        self.0.write_all::<STREAM>(bytes)
    }

    /// Ends the output after what has been written. This never has to wait, so it is not async.
    ///
    /// If a [`Self::write_all`] was left with only some of its bytes written, this resets the peer
    /// instead, and fails with `Cancelled`.
    pub fn shutdown_output(&mut self) -> Result<()> {
        self.0.shutdown_output()
    }

    /// Closes the stream at once. What the kernel has yet to send is lost, and the peer sees a
    /// reset.
    pub fn abort(self) {
        self.0.abort();
    }

    /// Splits the stream into two halves, which separate tasks can own. The stream closes when both
    /// are dropped.
    pub fn split(self) -> (ReadHalf<P>, WriteHalf<P>) {
        self.0.reactor.note_split(self.0.key);
        (ReadHalf(self.0.clone()), WriteHalf(self.0))
    }

    /// Applies the options that are set in `options`. If the kernel refuses one, this fails with
    /// its error and does not apply the rest.
    pub fn set_options(&self, options: SocketOptions) -> Result<()> {
        self.0.with_fd(|fd| options.apply(fd))
    }

    /// Returns this end's address.
    pub fn local_address(&self) -> Result<Address> {
        self.0.local_address()
    }

    /// Returns the other end's address. Fails once the connection is gone.
    pub fn peer_address(&self) -> Result<Address> {
        self.0.with_fd(|fd| fd.peer_address().during("get the peer's address"))
    }

    /// Returns who the other end of a Unix stream is. Fails as [`Stream::peer_credentials`] does.
    pub fn peer_credentials(&self) -> Result<Credentials> {
        self.0.with_fd(|fd| fd.peer_credentials().during("get the peer's credentials"))
    }
}

/// The input of a [split](AsyncStream::split) stream.
pub struct ReadHalf<P: Platform = Native>(Socket<P>);

impl<P: Platform> ReadHalf<P> {
    /// Waits for input and reads what fits, as [`AsyncStream::read`] does.
    pub fn read(&mut self, buffer: &mut [u8]) -> impl Future<Output = Result<usize>> {
        self.0.read::<STREAM>(buffer)
    }

    /// Reads into a buffer that the runtime lends, as [`AsyncStream::receive`] does.
    pub fn receive(&mut self) -> impl Future<Output = Result<Option<Received<P>>>> {
        self.0.receive()
    }

    /// Waits until a read is worth trying, as [`AsyncStream::readable`] does.
    pub fn readable(&mut self) -> impl Future<Output = Result<()>> {
        self.0.perform::<READ, SOLE, _>(|| "read", |_| Ok(()))
    }

    /// Fills `buffer`, as [`AsyncStream::read_exact`] does.
    pub fn read_exact(&mut self, buffer: &mut [u8]) -> impl Future<Output = Result<()>> {
        self.0.read_exact(buffer, async |rest| self.0.read::<STREAM>(rest).await)
    }
}

/// The output of a [split](AsyncStream::split) stream. Dropping it ends the output, as dropping
/// the whole stream would.
pub struct WriteHalf<P: Platform = Native>(pub(super) Socket<P>);

impl<P: Platform> WriteHalf<P> {
    /// Waits for room and writes what fits, as [`AsyncStream::write`] does.
    pub fn write(&mut self, bytes: &[u8]) -> impl Future<Output = Result<usize>> {
        self.0.write::<STREAM>(bytes)
    }

    /// Writes all of `bytes`, as [`AsyncStream::write_all`] does.
    pub fn write_all(&mut self, bytes: &[u8]) -> impl Future<Output = Result<()>> {
        self.0.write_all::<STREAM>(bytes)
    }

    /// Ends the output, as [`AsyncStream::shutdown_output`] does.
    pub fn shutdown_output(&mut self) -> Result<()> {
        self.0.shutdown_output()
    }

    /// Resets the whole stream, as [`AsyncStream::abort`] does. Reads from the other half then fail
    /// with `Closed`.
    pub fn abort(self) {
        self.0.abort();
    }
}

impl<P: Platform> Drop for WriteHalf<P> {
    fn drop(&mut self) {
        self.0.abandon_output();
    }
}

opaque_debug!([P: Platform] AsyncStream<P>, [P: Platform] ReadHalf<P>, [P: Platform] WriteHalf<P>);
