//! The calls on a descriptor that is not a socket: a pipe's end, a terminal, a device or a file.
//!
//! Invariant: no call is made in a direction that the descriptor is not open for, and no socket's
//! call is made on it at all.

use super::kind::{Direction, IntoParts, Kind};
use super::status::Status;
use crate::error::ErrorKind;
use crate::memory::join;
use crate::net::Pipe;
use crate::sys::{Descriptor, Errno, FdType, Interest, Outcome, Platform};

const BROKEN: Errno = Errno::new(ErrorKind::BrokenPipe);

impl Kind {
    /// Whether it is read and written as a pipe is, and not with a socket's calls.
    #[inline(always)]
    pub(crate) fn is_pipe(self) -> bool {
        self as u8 >= Self::Pipe as u8
    }
}

impl<P: Platform> IntoParts<P> for Pipe<P> {
    fn into_parts(self) -> (P::Fd, Kind) {
        let fd = self.into_fd();
        let kind = match P::fd_type(&fd) {
            FdType::Tcp => Kind::Tcp,
            FdType::UnixStream => Kind::Unix,
            FdType::Polled(Interest::READ) => Kind::PipeReader,
            FdType::Polled(Interest::WRITE) => Kind::PipeWriter,
            FdType::Polled(_) => Kind::Pipe,
            FdType::Unpolled(Interest::READ) => Kind::FileReader,
            FdType::Unpolled(Interest::WRITE) => Kind::FileWriter,
            FdType::Unpolled(_) => Kind::File,
        };
        (fd, kind)
    }
}

impl Status {
    /// A descriptor that cannot be read has no input to wait for, only the news of its reader's end.
    pub(crate) fn read_pipe(
        self,
        fd: &(impl Descriptor + ?Sized),
        buffer: &mut [u8],
    ) -> Outcome<usize> {
        match self.kind.is_open_for(Direction::Read) {
            true => fd.read(buffer),
            false if self.is_hung_up() => Err(BROKEN),
            false => Err(Errno::new(ErrorKind::WouldBlock)),
        }
    }

    /// Linux lets a terminal that has hung up take output until it is full, and then blocks for ever.
    pub(crate) fn write_pipe(
        self,
        fd: &(impl Descriptor + ?Sized),
        bytes: &[u8],
    ) -> Outcome<usize> {
        match self.kind.is_open_for(Direction::Write) {
            true if self.is_hung_up() => Err(BROKEN),
            true => fd.write(bytes),
            false => Err(Errno::new(ErrorKind::InvalidInput)),
        }
    }

    /// Writes from the front of `slices`. Copying a few chunks costs less than a call for each.
    #[inline(never)]
    pub(crate) fn write_pipe_joined(
        self,
        fd: &(impl Descriptor + ?Sized),
        slices: &[&[u8]],
    ) -> Outcome<usize> {
        const JOINED: usize = 16 * 1024;
        let mut len = 0;
        let fits = |slice: &&&[u8]| {
            len += slice.len();
            len <= JOINED
        };
        match &slices[..slices.iter().take_while(fits).count()] {
            [] | [_] => self.write_pipe(fd, slices.first().copied().unwrap_or_default()),
            several => self.write_pipe(fd, join(several.iter().copied(), &mut [0; JOINED])),
        }
    }
}
