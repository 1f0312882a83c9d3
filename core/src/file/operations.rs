//! Files, and the jobs on them.

use core::fmt;

use super::job::{Job, Work, blocking};
use super::queue::{OpenFile, Queue};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Shared, check_capture};
use crate::sync::Pooled;
use crate::sys::{Access, Descriptor, During, Native, Outcome, Platform};

/// A regular file whose operations run on a [`Pool`](super::Pool). Each method returns a [`Job`],
/// which you then start. Jobs may run in any order, and at the same time.
///
/// Clones refer to the same file, and each job holds one. Dropping the last clone closes the file,
/// on whichever thread drops it.
///
/// ```
/// use bareloop::file::{Access, Pool};
///
/// let path = std::env::temp_dir().join(format!("bareloop-example-{}", std::process::id()));
/// let file = Pool::global()?.open(path.clone(), Access::Replace).future()?.wait(None)??;
/// file.write_at("hello, file", 0).future()?.wait(None)?.result?;
///
/// let read = file.read_at([0; 16], 7).future()?.wait(None)?;
/// assert_eq!(&read.buffer[..read.count], b"file");
/// std::fs::remove_file(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct File<P: Platform = Native> {
    queue: Shared<Queue<P>>,
    pub(super) open: Pooled<OpenFile<P>>,
}

/// The result of a read or a write.
#[derive(Debug)]
#[non_exhaustive]
pub struct Transfer<B> {
    /// The buffer, whatever the outcome.
    pub buffer: B,
    /// How many bytes moved. If a read succeeded without filling the buffer, it reached the end of
    /// the file.
    pub count: usize,
    /// Whether the operation succeeded, or its error.
    pub result: Result<()>,
}

impl<P: Platform> File<P> {
    pub(super) fn new(queue: &Shared<Queue<P>>, fd: P::Fd) -> Result<Self> {
        let full = Error::full("the pool's file table is full: max_files", queue.files.capacity());
        let open = queue.files.insert(OpenFile { fd, may_be_cached: true.into() }).ok_or(full)?;
        Ok(Self { queue: queue.clone(), open })
    }

    /// Opens a regular file, which may block.
    pub(super) fn open(queue: &Shared<Queue<P>>, path: &[u8], access: Access) -> Result<Self> {
        let bad_path = Error::invalid("a path must be at most 1023 bytes, with no NUL");
        let mut terminated = [0; 1024];
        let place = terminated.get_mut(..=path.len()).ok_or(bad_path)?;
        place[..path.len()].copy_from_slice(path);
        let path = core::ffi::CStr::from_bytes_with_nul(place).map_err(|_| bad_path)?;
        let fd = queue.platform.open_path(path, access).during("open a file")?;
        Self::new(queue, fd.ok_or(Error::invalid("that path is not a regular file"))?)
    }

    pub(super) fn job<W>(&self, work: W) -> Job<W, P> {
        Job { queue: self.queue.clone(), work }
    }

    fn transfer<B>(
        &self,
        buffer: B,
        offset: u64,
        call: Call<B, P>,
        cached: Option<Call<B, P>>,
    ) -> Job<Move<B, P>, P> {
        check_capture::<B>();
        self.job(Move { file: self.open.clone(), buffer, offset, count: 0, call, cached })
    }

    /// Returns a job that fills `buffer` from `offset` on, or as far as the file goes. Its result
    /// is a [`Transfer`].
    ///
    /// On Linux, what the kernel has cached is read at once, and only the rest needs a thread.
    pub fn read_at<B: AsMut<[u8]> + Send + 'static>(
        &self,
        buffer: B,
        offset: u64,
    ) -> Job<Move<B, P>, P> {
        fn rest(buffer: &mut impl AsMut<[u8]>, skip: usize) -> Option<&mut [u8]> {
            buffer.as_mut().get_mut(skip..).filter(|rest| !rest.is_empty())
        }
        let read: Call<B, P> =
            |buffer, skip, file, at| Some(file.fd.read_at(rest(buffer, skip)?, at));
        let cached: Call<B, P> = |buffer, skip, file, at| {
            Some(Ok(file.read_cached(rest(buffer, skip)?, at).unwrap_or(0)))
        };
        self.transfer(buffer, offset, read, Some(cached))
    }

    /// Returns a job that writes all of `buffer` at `offset`. Its result is a [`Transfer`], which
    /// arrives once the kernel has the bytes. Use [`Self::sync`] to get them to the device.
    pub fn write_at<B: AsRef<[u8]> + Send + 'static>(
        &self,
        buffer: B,
        offset: u64,
    ) -> Job<Move<B, P>, P> {
        let call: Call<B, P> = |buffer, skip, file, at| {
            let rest = B::as_ref(buffer).get(skip..).filter(|rest| !rest.is_empty())?;
            Some(file.fd.write_at(rest, at))
        };
        self.transfer(buffer, offset, call, None)
    }

    /// Returns a job that finds the file's length in bytes. Its result is a `Result<u64>`.
    pub fn size(&self) -> Job<impl Work<Back = (), Output = Result<u64>> + use<P>, P> {
        let open = self.open.clone();
        self.job(blocking((), move |()| open.fd.size().during("get a file's size")))
    }

    /// Returns a job that cuts or extends the file to `len` bytes. Its result is a `Result<()>`.
    pub fn truncate(&self, len: u64) -> Job<impl Work<Back = (), Output = Result<()>> + use<P>, P> {
        let open = self.open.clone();
        self.job(blocking((), move |()| open.fd.truncate(len).during("truncate a file")))
    }

    /// Returns a job that flushes finished writes to the device. Its result is a `Result<()>`.
    pub fn sync(&self) -> Job<impl Work<Back = (), Output = Result<()>> + use<P>, P> {
        let open = self.open.clone();
        self.job(blocking((), move |()| open.fd.sync().during("sync a file")))
    }

    /// Returns a job that drops this clone on a pool thread, since a close can block. Its result is
    /// a `Result<()>`, which does not say whether written data reached the device. Use
    /// [`Self::sync`] for that.
    pub fn close(self) -> Job<impl Work<Back = (), Output = Result<()>> + use<P>, P> {
        let Self { queue, open } = self;
        let close = move |()| {
            drop(open);
            Ok(())
        };
        Job { queue, work: blocking((), close) }
    }
}

impl<P: Platform> fmt::Debug for File<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("File").field(&self.open.fd).finish()
    }
}

/// One syscall on the buffer from byte `skip` on, at an offset. `None` means that none of it is
/// left.
type Call<B, P> = fn(&mut B, usize, &OpenFile<P>, u64) -> Option<Outcome<usize>>;

pub struct Move<B, P: Platform> {
    file: Pooled<OpenFile<P>>,
    buffer: B,
    offset: u64,
    count: usize,
    call: Call<B, P>,
    cached: Option<Call<B, P>>,
}

impl<B, P: Platform> Move<B, P> {
    /// Repeats `call`. Returns true if the whole buffer has moved, and false if a call moved
    /// nothing.
    fn repeat(&mut self, call: Call<B, P>) -> Outcome<bool> {
        loop {
            let offset = self.offset.saturating_add(self.count as u64);
            match call(&mut self.buffer, self.count, &self.file, offset) {
                None => return Ok(true),
                Some(Ok(0)) => return Ok(false),
                Some(Ok(moved)) => self.count += moved,
                Some(Err(errno)) if errno.kind == ErrorKind::Interrupted => {}
                Some(Err(errno)) => return Err(errno),
            }
        }
    }
}

impl<B: Send + 'static, P: Platform> Work for Move<B, P> {
    type Back = B;
    type Output = Transfer<B>;

    fn try_now(&mut self) -> bool {
        self.cached.is_some_and(|cached| self.repeat(cached) == Ok(true))
    }

    fn run(&mut self) -> Result<()> {
        match (self.repeat(self.call), self.cached) {
            (Ok(false), None) => Err(Error::other("a file took none of a write")),
            (outcome, None) => outcome.map(drop).during("write a file"),
            (outcome, Some(_)) => outcome.map(drop).during("read a file"),
        }
    }

    fn finish(self, result: Result<()>) -> Transfer<B> {
        Transfer { buffer: self.buffer, count: self.count, result }
    }

    fn back(self) -> B {
        self.buffer
    }
}
