//! Pipes, and other descriptors that are read and written and are not sockets.

use core::ops::Deref;
use core::task::{Context, Poll};

use super::operation::{READ, SHARED};
use super::poll::{PollRead, PollWrite, Sealed};
use super::runtime::Runtime;
use super::socket::Socket;
use super::transfers::PIPE;
use super::users::Origin;
use crate::error::Result;
use crate::io::{self, Reason};
use crate::net::Pipe;
use crate::opaque::opaque_debug;
use crate::sys::{Native, Platform};

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Takes over one end of a pipe. If there are `max_sockets` already, this closes the pipe and
    /// fails.
    pub fn adopt_pipe(&self, pipe: Pipe<P>) -> Result<AsyncPipe<P>> {
        Socket::new(&self.reactor, io::Socket::adopt(pipe), Origin::Adopted).map(AsyncPipe)
    }
}

/// A [`Pipe`] on a [`Runtime`]. Clones refer to the same pipe, and dropping the last one closes it.
///
/// Any number of tasks can wait on it. A pipe has no reset, so its reader sees the same end whether
/// or not the writer had finished.
#[derive(Clone)]
pub struct AsyncPipe<P: Platform = Native>(Socket<P>);

impl<P: Platform> AsyncPipe<P> {
    /// Waits for input and reads what fits, as [`AsyncStream::read`](super::AsyncStream::read)
    /// does.
    pub fn read(&self, buffer: &mut [u8]) -> impl Future<Output = Result<usize>> {
        self.0.read::<PIPE>(buffer)
    }

    /// Fills `buffer`, as [`AsyncStream::read_exact`](super::AsyncStream::read_exact) does.
    pub fn read_exact(&self, buffer: &mut [u8]) -> impl Future<Output = Result<()>> {
        self.0.read_exact(buffer, async |rest| self.read(rest).await)
    }

    /// Waits for room and writes what fits, as [`AsyncStream::write`](super::AsyncStream::write)
    /// does. Fails with `BrokenPipe` as [`Pipe::write`] does.
    pub fn write(&self, bytes: &[u8]) -> impl Future<Output = Result<usize>> {
        self.0.write::<PIPE>(bytes)
    }

    /// Writes all of `bytes`, as [`AsyncStream::write_all`](super::AsyncStream::write_all) does. If
    /// it has to wait, another task's bytes can come in the middle of these.
    pub fn write_all(&self, bytes: &[u8]) -> impl Future<Output = Result<()>> {
        self.0.write_all::<PIPE>(bytes)
    }
}

impl<P: Platform> Sealed for AsyncPipe<P> {}

impl<P: Platform> PollRead for AsyncPipe<P> {
    fn poll_read(&mut self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<Result<usize>> {
        self.0.poll_read::<PIPE>(context, None, buffer)
    }

    fn poll_readable(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.poll_call::<READ, SHARED, _>(context, None, "read", |_| Ok(()))
    }
}

impl<P: Platform> PollWrite for AsyncPipe<P> {
    fn poll_write_vectored(
        &mut self,
        context: &mut Context<'_>,
        slices: &[impl Deref<Target = [u8]>],
    ) -> Poll<Result<usize>> {
        self.0.poll_write::<PIPE>(context, slices)
    }

    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Closes the pipe, for its clones too, since that is the only end that a pipe has.
    fn poll_shutdown(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.reactor.close(self.0.key, Reason::Asked);
        Poll::Ready(Ok(()))
    }

    fn set_unfinished(&mut self, is_unfinished: bool) {
        self.0.set_unfinished(is_unfinished);
    }

    fn unacknowledged(&self) -> usize {
        self.0.unacknowledged()
    }
}

opaque_debug!([P: Platform] AsyncPipe<P>);
