//! A pipe.

use crate::error::Result;
use crate::sys::{Descriptor, During, Native, Platform, impl_source};

/// One end of a non-blocking pipe, or any other descriptor that is read or written.
///
/// Use `try_from` to wrap a child's output, a terminal, or a standard stream that may turn out to
/// be a file or a socket. A loop that [adopts](crate::Context::adopt) it finds out which it is. A
/// regular file always counts as ready, so its reads and writes block the loop while the disk
/// works.
///
/// Other processes may share such a descriptor. So if it was blocking, it is made blocking again
/// when it is closed or converted back, and, with std, when the process exits.
///
/// That holds for 256 such descriptors at once, and not after a fatal signal. Meanwhile `println!`
/// can fail on a standard output that shares the open file.
///
/// Closing a terminal's master discards what its slave has not read. macOS discards a slave's
/// unread output at its last close, so there a thread, which allocates, keeps one that came in
/// blocking open for up to 30 s. Under level triggering on FreeBSD, a writing end learns that its
/// reader has gone only when it next writes.
///
/// ```
/// let (reader, writer) = bareloop::Pipe::pair()?;
/// writer.write(b"hello")?;
/// drop(writer);
///
/// let mut buffer = [0; 16];
/// assert_eq!(reader.read(&mut buffer)?, 5);
/// assert_eq!(reader.read(&mut buffer)?, 0);
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Pipe<P: Platform = Native> {
    /// `None` only once it has been taken apart.
    fd: Option<P::Fd>,
}

impl Pipe {
    /// Makes a pipe, and returns its reading end and its writing end. Fails if the kernel has no
    /// descriptors to spare.
    pub fn pair() -> Result<(Self, Self)> {
        Self::pair_with(&Native)
    }
}

impl<P: Platform> Pipe<P> {
    /// Works like [`Pipe::pair`], with a choice of platform.
    pub fn pair_with(platform: &P) -> Result<(Self, Self)> {
        let (reader, writer) = platform.pipe().during("open a pipe")?;
        Ok((Self::new(reader), Self::new(writer)))
    }

    pub(crate) fn new(fd: P::Fd) -> Self {
        Self { fd: Some(fd) }
    }

    fn fd(&self) -> &P::Fd {
        self.fd.as_ref().expect("a pipe is whole")
    }

    /// The caller takes on the duty to [restore its mode](Descriptor::restore_mode).
    pub(crate) fn into_fd(mut self) -> P::Fd {
        self.fd.take().expect("a pipe is whole")
    }

    /// Reads into `buffer`, and returns how many bytes came. Zero means that the writing end, or a
    /// terminal's other side, is closed.
    ///
    /// Fails with `WouldBlock` if there is nothing to read yet.
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        self.fd().read(buffer).during("read")
    }

    /// Writes as much of `bytes` as fits, and returns how much that was.
    ///
    /// Fails with `WouldBlock` if nothing fits. If the reading end is closed, it fails with
    /// `BrokenPipe` and raises `SIGPIPE`, which a program with std ignores.
    pub fn write(&self, bytes: &[u8]) -> Result<usize> {
        self.fd().write(bytes).during("write")
    }
}

impl<P: Platform> Drop for Pipe<P> {
    fn drop(&mut self) {
        self.fd.iter().for_each(Descriptor::restore_mode);
    }
}

impl_source!([] Pipe<_>, |pipe| pipe.fd());
