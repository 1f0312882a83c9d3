//! Writing a range of a file to an async stream.

use core::ops::Range;

use super::operation::{SOLE, WRITE};
use super::runtime::yield_now;
use super::socket::Socket;
use super::stream::{AsyncStream, WriteHalf};
use super::transport::TransportStream;
use crate::error::{Error, ErrorKind, Result};
use crate::file::{Excerpt, File, SLICE};
use crate::io::{self, Direction, Output, Transport, excerpt};
use crate::sys::{AnyFd, Errno, Platform};

impl<P: Platform> Socket<P> {
    async fn write_file(&self, file: &File<P>, range: Range<u64>) -> Result<()> {
        let excerpt = Excerpt::new(file, range)?;
        let send = |socket: &mut io::Socket<P::Fd>| excerpt.send_to(AnyFd::of::<P>(&socket.fd));
        self.send_excerpt(&excerpt, || self.perform::<WRITE, SOLE, _>(|| "write", send)).await
    }

    /// Repeats `send` until all of `excerpt` has gone. That gives `None` for bytes that are not
    /// cached. Any failure resets the peer.
    async fn send_excerpt<F: Future<Output = Result<Option<usize>>>>(
        &self,
        excerpt: &Excerpt<P>,
        send: impl Fn() -> F,
    ) -> Result<()> {
        if excerpt.left() == 0 {
            // A write of no bytes must not make up for an earlier one that was cut.
            return Ok(());
        }
        while excerpt.left() > 0 {
            self.with(|socket| socket.status.output.note(Output::Torn))?;
            let before = excerpt.left();
            let outcome = match send().await {
                Ok(None) => self.load(excerpt).await,
                sent => sent.map(|sent| excerpt.advance(sent.unwrap_or(0))),
            };
            if let Err(error) = outcome {
                self.abort();
                return Err(excerpt::explain(Errno::of(error)).unwrap_or(error));
            } else if excerpt.left() > 0 && before / SLICE != excerpt.left() / SLICE {
                // One slice is as much as a whole poll of other sends.
                yield_now().await;
            }
        }
        self.with(|socket| socket.status.output.note(Output::Whole))
    }

    async fn load(&self, excerpt: &Excerpt<P>) -> Result<()> {
        let result = excerpt.load().await.map_err(Error::from).flatten();
        if result.is_err_and(|error| error.kind() == ErrorKind::Full) {
            // The next send then waits, as it does when the kernel is short of memory.
            let shortage = Errno::new(ErrorKind::OutOfMemory);
            self.with(|socket| socket.status.note_failure(Direction::Write, shortage))?;
        }
        excerpt.note_load(result).map_err(|errno| errno.during("read a file"))
    }
}

impl<P: Platform> AsyncStream<P> {
    /// Writes a range of a file, with `sendfile` where the kernel can. What is not in the page cache
    /// is first read on the file's [pool](crate::file::Pool), so the loop does not wait for the disk.
    ///
    /// Fails with `InvalidInput` if the range is reversed. Any other failure, such as a file that
    /// ends before the range does, resets the peer. Cancelling leaves the output unfinished, as
    /// with [`Self::write_all`].
    pub fn write_file(
        &mut self,
        file: &File<P>,
        range: Range<u64>,
    ) -> impl Future<Output = Result<()>> {
        self.0.write_file(file, range)
    }
}

impl<P: Platform> WriteHalf<P> {
    /// Writes a range of a file, as [`AsyncStream::write_file`] does.
    pub fn write_file(
        &mut self,
        file: &File<P>,
        range: Range<u64>,
    ) -> impl Future<Output = Result<()>> {
        self.0.write_file(file, range)
    }
}

impl<T: Transport, P: Platform> TransportStream<T, P> {
    /// Writes a range of a file, as [`AsyncStream::write_file`] does. It reads the file and writes
    /// what it read, since `sendfile` would skip the transport.
    pub async fn write_file(&self, file: &File<P>, range: Range<u64>) -> Result<()> {
        let excerpt = Excerpt::new(file, range)?;
        self.check_output()?;
        if excerpt.left() > 0 {
            // What an earlier write left in the transport is no part of this one's count.
            self.perform(|waits| self.flush(waits)).await?;
        }
        self.socket().send_excerpt(&excerpt, || self.send_from(&excerpt)).await
    }

    async fn send_from(&self, excerpt: &Excerpt<P>) -> Result<Option<usize>> {
        self.perform(|waits| self.ready::<WRITE>(waits)).await?;
        let moved = self.attempt("write", |own, (fd, status)| match own.is_behind() {
            true => own.send((fd, status), &[]).map(Some),
            false => excerpt.copy(&mut |bytes| own.send((fd, status), &[bytes])),
        });
        Ok(moved?.unwrap_or(Some(0)))
    }
}
