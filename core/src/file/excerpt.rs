//! A range of a file on its way to a stream, for channels and async streams alike.
//!
//! `sendfile` waits for the disk, and has no flag to stop that. So the loop first asks whether the
//! next slice is in the page cache, and has the pool load a slice that is not.
//!
//! Invariant: the loop makes a call that could wait for the disk only on a slice that has just been
//! found in the cache, or that the pool has loaded.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::job::{Job, Work, blocking};
use super::operations::File;
use crate::error::{Error, ErrorKind, Result};
use crate::io::excerpt::{NO_POOL, SHRANK};
use crate::sys::{AnyFd, Descriptor, Outcome, Platform};

/// The most that one call sends, and that one job loads.
pub(crate) const SLICE: u64 = 1024 * 1024;
/// How far apart the bytes lie that stand for a slice when the cache is asked.
const STRIDE: u64 = 512 * 1024;
/// Up to this, a copy costs less than asking the cache and then calling `sendfile`.
pub(crate) const SMALL: usize = 16 * 1024;
/// The most that one call copies.
const LARGE: usize = 64 * 1024;

/// How many bytes have moved. `None` means that they have to be loaded first.
type Moved = Outcome<Option<usize>>;

pub(crate) struct Excerpt<P: Platform> {
    file: File<P>,
    next: Cell<u64>,
    end: u64,
    /// The pool has loaded the bytes from `next` up to this.
    loaded: Cell<u64>,
    /// They count as cached for one call, whatever the kernel says, so that the send gets on.
    is_fresh: Cell<bool>,
    /// The kernel has refused `sendfile`.
    must_copy: Cell<bool>,
}

impl<P: Platform> Excerpt<P> {
    pub(crate) fn new(file: &File<P>, Range { start, end }: Range<u64>) -> Result<Self> {
        if start > end {
            return Err(Error::invalid("a file's range ends before it starts"));
        }
        let (loaded, is_fresh, must_copy) = Default::default();
        Ok(Self { file: file.clone(), next: start.into(), end, loaded, is_fresh, must_copy })
    }

    pub(crate) fn left(&self) -> u64 {
        self.end - self.next.get()
    }

    pub(crate) fn advance(&self, sent: usize) {
        self.next.set(self.next.get() + sent as u64);
    }

    /// How many of the next bytes are taken to be cached without asking. Where the kernel cannot be
    /// asked, that is all that the pool has loaded.
    fn trusted(&self) -> Option<usize> {
        let is_trusted = self.is_fresh.take() || !self.file.open.may_be_cached.load(Relaxed);
        let len = self.loaded.get().saturating_sub(self.next.get());
        (is_trusted && len > 0).then_some(len as usize)
    }

    /// Reads the next bytes, of which there are some, without [advancing](Self::advance).
    pub(crate) fn read(&self, buffer: &mut [u8]) -> Moved {
        let (offset, wanted) = (self.next.get(), self.left().min(buffer.len() as u64) as usize);
        let Some(trusted) = self.trusted() else {
            return Ok(self.file.open.read_cached(&mut buffer[..wanted], offset));
        };
        match self.file.open.fd.read_at(&mut buffer[..wanted.min(trusted)], offset)? {
            0 => Err(SHRANK),
            len => Ok(Some(len)),
        }
    }

    /// Lends `take` a copy of the next bytes. A short range gets a short buffer, since that has to be zeroed.
    pub(crate) fn lend<T>(&self, take: impl FnOnce(&[u8]) -> T) -> Outcome<Option<T>> {
        match self.left() {
            left if left <= SMALL as u64 / 4 => self.lend_through::<{ SMALL / 4 }, T>(take),
            left if left <= SMALL as u64 => self.lend_through::<SMALL, T>(take),
            _ => self.lend_through::<LARGE, T>(take),
        }
    }

    #[inline(never)]
    fn lend_through<const SIZE: usize, T>(
        &self,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Outcome<Option<T>> {
        let mut buffer = [0; SIZE];
        Ok(self.read(&mut buffer)?.map(|len| take(&buffer[..len])))
    }

    /// Offers `send` a copy of the next bytes.
    pub(crate) fn copy(&self, send: &mut dyn FnMut(&[u8]) -> Outcome<usize>) -> Moved {
        self.lend(send)?.transpose()
    }

    /// The length of the next slice, if that is cached.
    fn cached_slice(&self) -> Option<usize> {
        let (start, len) = (self.next.get(), self.left().min(SLICE));
        let mut samples = (0..len).step_by(STRIDE as usize).chain([len - 1]);
        let is_cached = |at| self.file.open.read_cached(&mut [0], start + at).is_some();
        samples.all(is_cached).then_some(len as usize)
    }

    /// One send of the next bytes to a stream socket that has no transport.
    pub(crate) fn send_to(&self, socket: AnyFd<'_>) -> Moved {
        if self.must_copy.get() || self.left() <= SMALL as u64 {
            return self.copy(&mut |bytes| socket.send(bytes));
        }
        let Some(len) = self.trusted().or_else(|| self.cached_slice()) else { return Ok(None) };
        match socket.send_file(&self.file.open.fd, self.next.get(), len) {
            Ok(0) => Err(SHRANK),
            Err(errno) if errno.is_refusal() => {
                self.must_copy.set(true);
                self.send_to(socket)
            }
            outcome => outcome.map(Some),
        }
    }

    /// A job that loads the next slice. What comes of it goes to [`Self::note_load`].
    pub(crate) fn load(
        &self,
    ) -> Job<impl Work<Back = (), Output = Result<Outcome<u64>>> + use<P>, P> {
        let (open, start, len) = (self.file.open.clone(), self.next.get(), self.left().min(SLICE));
        let load = move || match open.fd.load(start, len as usize)? as u64 {
            loaded if loaded < len => Err(SHRANK),
            _ => Ok(start + len),
        };
        self.file.job(blocking((), move |()| Ok(load())))
    }

    /// Takes a job's result, or the reason why it could not start. After `Ok` the send goes on,
    /// which with a pool that was full means that it asks for the job again.
    pub(crate) fn note_load(&self, result: Result<Outcome<u64>>) -> Outcome<()> {
        match result {
            Ok(loaded) => loaded.map(|end| {
                self.loaded.set(end);
                self.is_fresh.set(true);
            }),
            Err(error) if error.kind() == ErrorKind::Full => Ok(()),
            Err(_) => Err(NO_POOL),
        }
    }
}
