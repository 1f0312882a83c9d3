//! Reads and writes, for streams and pipes alike, as futures and as polls.
//!
//! A read or a write of no bytes is done at once, and changes nothing.

use core::ops::Deref;
use core::task::{Context, Poll};

use super::operation::{AGAIN, READ, SHARED, SOLE, WRITE, WaiterKey};
use super::poll::Gathered;
use super::socket::Socket;
use crate::error::{ErrorKind, Result};
use crate::io::{self, Direction, Output};
use crate::memory::join;
use crate::sys::{Descriptor, Errno, Outcome, Platform};

// The values of `IS_PIPE`. Tasks share a pipe, and its descriptor may or may not be a socket.
pub(super) const STREAM: bool = SOLE;
pub(super) const PIPE: bool = SHARED;

impl<D: Descriptor> io::Socket<D> {
    #[inline(always)]
    pub(super) fn read<const IS_PIPE: bool>(&mut self, buffer: &mut [u8]) -> Outcome<usize> {
        match self.status.kind {
            kind if !IS_PIPE || kind.is_stream() => {
                let len = self.fd.receive(buffer)?;
                self.status.note_read(len, buffer.len());
                Ok(len)
            }
            kind if kind.is_open_for(Direction::Read) => self.status.read_pipe(&self.fd, buffer),
            _ => Err(Errno::new(ErrorKind::InvalidInput)),
        }
    }

    /// With `promises_all`, a short write tears the output.
    #[inline(always)]
    fn write<const IS_PIPE: bool>(&mut self, bytes: &[u8], promises_all: bool) -> Outcome<usize> {
        if IS_PIPE && !self.status.kind.is_stream() {
            return self.status.write_pipe(&self.fd, bytes);
        }
        let output = &mut self.status.output;
        let sent = self.fd.send(bytes).inspect_err(|_| output.note(Output::Behind))?;
        output.note(Output::after_write(sent == bytes.len(), promises_all));
        Ok(sent)
    }

    /// The caller may be in the middle of a `write_all`, so a short write counts as a torn one.
    #[inline]
    fn write_gathered<const IS_PIPE: bool>(&mut self, all: &Gathered<'_>) -> Outcome<usize> {
        const MAX_JOINED: usize = 512;
        if IS_PIPE && !self.status.kind.is_stream() {
            return self.status.write_pipe_joined(&self.fd, all.slices());
        }
        let sent = match all.slices() {
            [only] => self.fd.send(only),
            // Copying a few bytes costs less than the kernel's handling of a list.
            several if all.offered <= MAX_JOINED => {
                self.fd.send(join(several.iter().copied(), &mut [0; MAX_JOINED]))
            }
            several => self.fd.send_vectored(several),
        };
        self.status.output.note(Output::after_write(sent == Ok(all.offered), sent.is_ok()));
        sent
    }
}

impl<P: Platform> Socket<P> {
    #[inline]
    pub(super) fn read<const IS_PIPE: bool>(
        &self,
        buffer: &mut [u8],
    ) -> impl Future<Output = Result<usize>> {
        self.future::<READ, _>(|socket, context, place| {
            socket.poll_read::<IS_PIPE>(context, place, buffer)
        })
    }

    #[inline(always)]
    pub(super) fn poll_read<const IS_PIPE: bool>(
        &self,
        context: &mut Context<'_>,
        place: Option<&mut WaiterKey>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize>> {
        if buffer.is_empty() {
            return Poll::Ready(Ok(0));
        }
        self.poll_call::<READ, IS_PIPE, _>(context, place, "read", |it| it.read::<IS_PIPE>(buffer))
    }

    /// Fills `buffer` by calls of `read`.
    pub(super) async fn read_exact(
        &self,
        mut buffer: &mut [u8],
        read: impl AsyncFn(&mut [u8]) -> Result<usize>,
    ) -> Result<()> {
        while !buffer.is_empty() {
            match read(buffer).await? {
                0 => return Err(io::ENDED_EARLY).inspect_err(|_| self.note_failure()),
                len => buffer = &mut buffer[len..],
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn write<const IS_PIPE: bool>(
        &self,
        bytes: &[u8],
    ) -> impl Future<Output = Result<usize>> {
        self.future::<WRITE, _>(move |socket, context, place| {
            if bytes.is_empty() {
                return Poll::Ready(Ok(0));
            }
            let write = |socket: &mut io::Socket<P::Fd>| socket.write::<IS_PIPE>(bytes, false);
            socket.poll_call::<WRITE, IS_PIPE, _>(context, place, "write", write)
        })
    }

    #[inline]
    pub(super) fn write_all<const IS_PIPE: bool>(
        &self,
        mut bytes: &[u8],
    ) -> impl Future<Output = Result<()>> {
        self.future::<WRITE, _>(
            #[inline(always)]
            move |socket, context, place| {
                if bytes.is_empty() {
                    core::hint::cold_path();
                    // As in `poll_call`, this only saves the other paths a look at the place.
                    place.into_iter().for_each(|place| socket.leave(WRITE, place));
                    return Poll::Ready(Ok(()));
                }
                socket.poll_call::<WRITE, IS_PIPE, _>(
                    context,
                    place,
                    "write",
                    #[inline(always)]
                    |socket| {
                        let sent = socket.write::<IS_PIPE>(bytes, true)?;
                        if sent == bytes.len() {
                            return Ok(());
                        }
                        bytes = &bytes[sent..];
                        // Only `WouldBlock` promises an edge, so a short send is followed by another.
                        Err(AGAIN)
                    },
                )
            },
        )
    }

    #[inline]
    pub(super) fn poll_write<const IS_PIPE: bool>(
        &self,
        context: &mut Context<'_>,
        slices: &[impl Deref<Target = [u8]>],
    ) -> Poll<Result<usize>> {
        let all = Gathered::new(slices);
        if all.offered == 0 {
            return Poll::Ready(Ok(0));
        }
        let write = |socket: &mut io::Socket<P::Fd>| socket.write_gathered::<IS_PIPE>(&all);
        self.poll_call::<WRITE, IS_PIPE, _>(context, None, "write", write)
    }
}
