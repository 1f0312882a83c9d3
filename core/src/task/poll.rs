//! Reading and writing without a future, as other crates' I/O traits do.

use core::ops::Deref;
use core::task::{Context, Poll};

use crate::error::Result;

/// The most slices that a vectored write takes, whatever the features.
const MAX_SLICES: usize = 16;

/// Reads from a stream, a half of one, or a pipe by polling, for code that implements futures or
/// I/O traits by hand. `bareloop-interop` uses it to provide the traits of tokio, futures, hyper
/// and embedded-io. This trait is sealed.
///
/// `Pending` means that nothing was read, and that the context's waker will be woken. If you poll
/// with several wakers, only the last one is.
///
/// ```
/// use std::future::poll_fn;
///
/// use bareloop::task::{self, PollRead, PollWrite};
///
/// task::block_on(async |runtime| {
///     let (reader, writer) = bareloop::Pipe::pair()?;
///     let (mut reader, mut writer) = (runtime.adopt_pipe(reader)?, runtime.adopt_pipe(writer)?);
///     poll_fn(|context| writer.poll_write_vectored(context, &[&b"a"[..], b"b"])).await?;
///     let mut buffer = [0; 8];
///     let len = poll_fn(|context| reader.poll_read(context, &mut buffer)).await?;
///     assert_eq!(&buffer[..len], b"ab");
///     Ok(())
/// })?;
/// # Ok::<(), bareloop::Error>(())
/// ```
pub trait PollRead: Sealed {
    /// Reads what fits in `buffer`, and returns how much that was. Zero means the end of input,
    /// unless `buffer` is empty.
    fn poll_read(&mut self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<Result<usize>>;

    /// Returns `Ready` when a read is worth trying. That read may still be `Pending`.
    fn poll_readable(&mut self, context: &mut Context<'_>) -> Poll<Result<()>>;
}

/// Writes to a stream, a half of one, or a pipe by polling, for code that implements futures or I/O
/// traits by hand. This trait is sealed.
///
/// `Pending` means that nothing was written, and that the waker of the last call will be woken.
///
/// After a write that took only some of its bytes, the stream counts as cut until a later write
/// takes all of its own. Ending the stream in between resets the peer. So if another crate's
/// `write_all` is cancelled half-way, the peer cannot take the result for a whole reply.
pub trait PollWrite: Sealed {
    /// Writes what fits of `bytes`, and returns how much that was. It is zero only for no bytes.
    fn poll_write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, &[bytes])
    }

    /// Works like [`Self::poll_write`], from several slices in order, such as std's `IoSlice`s. One
    /// call takes at most 16 that are not empty.
    fn poll_write_vectored(
        &mut self,
        context: &mut Context<'_>,
        slices: &[impl Deref<Target = [u8]>],
    ) -> Poll<Result<usize>>;

    /// Returns `Ready` when the kernel has all that was written. Only a transport holds any bytes
    /// back.
    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>>;

    /// Flushes, and ends the output cleanly. A second call does nothing.
    ///
    /// If the last write took only some of its bytes, this resets the peer instead, and fails with
    /// `Cancelled`.
    fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<Result<()>>;

    /// Marks the stream as being in the middle of a reply, or clears that mark. A new stream is not
    /// marked.
    ///
    /// While it is marked, dropping the stream resets the peer, and a graceful shutdown waits for
    /// it. Mark it around a reply that is written in pieces by code whose failure the runtime
    /// cannot see. Shutting the output down also clears the mark.
    fn set_unfinished(&mut self, is_unfinished: bool);

    /// How many written bytes the kernel still holds for the peer, or 0 if it cannot tell.
    ///
    /// A full socket takes more only when much of its buffer is free again. So a timeout for writes should
    /// look at this, to tell a slow peer from one that has stopped.
    fn unacknowledged(&self) -> usize;
}

/// Users cannot name this, so the two traits can gain methods without breaking anybody.
pub trait Sealed {}

impl<T: Sealed + ?Sized> Sealed for &mut T {}

impl<T: PollRead + ?Sized> PollRead for &mut T {
    fn poll_read(&mut self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<Result<usize>> {
        T::poll_read(self, context, buffer)
    }

    fn poll_readable(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        T::poll_readable(self, context)
    }
}

impl<T: PollWrite + ?Sized> PollWrite for &mut T {
    fn poll_write_vectored(
        &mut self,
        context: &mut Context<'_>,
        slices: &[impl Deref<Target = [u8]>],
    ) -> Poll<Result<usize>> {
        T::poll_write_vectored(self, context, slices)
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        T::poll_flush(self, context)
    }

    fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        T::poll_shutdown(self, context)
    }

    fn set_unfinished(&mut self, is_unfinished: bool) {
        T::set_unfinished(self, is_unfinished);
    }

    fn unacknowledged(&self) -> usize {
        T::unacknowledged(self)
    }
}

/// The slices of a vectored write that one call can take.
pub(super) struct Gathered<'a> {
    slices: [&'a [u8]; MAX_SLICES],
    count: usize,
    /// The bytes of all the slices that were offered, including those that are left out.
    pub(super) offered: usize,
}

impl<'a> Gathered<'a> {
    #[inline]
    pub(super) fn new(all: &'a [impl Deref<Target = [u8]>]) -> Self {
        let mut gathered = Self { slices: [&[]; MAX_SLICES], count: 0, offered: 0 };
        for slice in all.iter().filter(|slice| !slice.is_empty()) {
            gathered.offered = gathered.offered.saturating_add(slice.len());
            if let Some(place) = gathered.slices.get_mut(gathered.count) {
                (*place, gathered.count) = (slice, gathered.count + 1);
            }
        }
        gathered
    }

    #[inline]
    pub(super) fn slices(&self) -> &[&'a [u8]] {
        &self.slices[..self.count]
    }
}
