//! The pool itself: its settings, its start and its end.

use super::job::{Job, Work, blocking};
use super::operations::File;
use super::path::AsPath;
use super::queue::{Queue, Worker};
use crate::error::{Error, Result};
use crate::memory::{Inline, Memory, Shared, check_capture};
use crate::opaque::opaque_debug;
use crate::sync::polling::{self, HAS_FAILED};
use crate::sync::{Parker, Threads, check_sizes};
use crate::sys::{Access, Native, Platform};

/// The settings of a [`Pool`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct PoolConfig {
    pub(crate) threads: u32,
    #[cfg_attr(not(feature = "std"), allow(dead_code))]
    stack_size: usize,
    max_jobs: u32,
    max_files: u32,
}

impl PoolConfig {
    /// Returns the default settings. Each setter's documentation states its default.
    pub const fn new() -> Self {
        Self { threads: 4, stack_size: 2 << 20, max_jobs: 1024, max_files: 1024 }
    }

    /// Sets how many threads it starts, from 1 to 1024. The default is 4.
    pub const fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    /// Sets the bytes of each thread's stack. The default is 2 MiB.
    ///
    /// ```
    /// use bareloop::file::{Pool, PoolConfig};
    ///
    /// let small = Pool::new(PoolConfig::new().threads(1).stack_size(64 * 1024))?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub const fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: bytes, ..self }
    }

    /// Sets how many jobs can be queued, running or waiting for their loop. The default is 1024.
    pub const fn max_jobs(self, jobs: u32) -> Self {
        Self { max_jobs: jobs, ..self }
    }

    /// Sets how many files can be open. The default is 1024.
    pub const fn max_files(self, files: u32) -> Self {
        Self { max_files: files, ..self }
    }

    /// Returns the bytes of [`Memory`] that a pool with these settings needs on platform `P`.
    pub const fn memory_size<P: Platform>(&self) -> usize {
        Queue::<P>::memory_size(self.max_jobs, self.max_files)
    }
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// A group of threads that run blocking work, so that no loop has to. They share one bounded queue.
/// See [the module](super).
///
/// Dropping the pool [shuts it down](Self::shutdown).
///
/// ```
/// use bareloop::EventLoop;
/// use bareloop::file::{Pool, PoolConfig};
///
/// let pool = Pool::new(PoolConfig::new().threads(1))?;
/// let mut event_loop = EventLoop::new()?;
/// // The first closure runs on the pool, and the second on the loop.
/// pool.run(|| (1..=100).sum::<u32>()).on_loop(&event_loop.handle(), |context, sum| {
///     context.stop();
///     assert_eq!(sum, Ok(5050));
/// })?;
/// event_loop.run()?;
/// # Ok::<(), bareloop::Error>(())
/// ```
pub struct Pool<P: Platform = Native> {
    queue: Shared<Queue<P>>,
    threads: Threads,
}

#[cfg(feature = "std")]
impl Pool {
    /// Starts a pool and all its threads. Fails if a setting is out of range, or memory or threads
    /// are short.
    pub fn new(config: PoolConfig) -> Result<Self> {
        Self::start(config, || ())
    }

    /// As [`Self::new`], and each of its threads gets a lane in `recording`, which shows a slow disk.
    #[cfg(feature = "record")]
    pub fn recorded(config: PoolConfig, recording: &crate::record::Recording) -> Result<Self> {
        Self::start(config, recording.attacher())
    }

    fn start(config: PoolConfig, prepare: impl Fn() + Clone + Send + 'static) -> Result<Self> {
        let memory = Memory::allocate(config.memory_size::<Native>())?;
        let pool = Self::without_threads(Native, config, memory, Threads::parker())?;
        let queue = pool.queue.clone();
        pool.threads.start("bareloop-pool", config.threads, config.stack_size, move || {
            prepare();
            Worker::new(queue.clone()).run()
        })?;
        Ok(pool)
    }

    /// Returns the default pool, which starts on first use. If it cannot start, this fails as
    /// [`Self::new`] does, and the next call tries again. A forked child gets a new one.
    ///
    /// It also starts the thread that looks names up, so that no connect has to.
    pub fn global() -> Result<&'static Self> {
        static POOL: crate::sync::Global<Pool> = crate::sync::Global::new();
        POOL.get_or_start(|| {
            super::resolver::Resolver::global().and_then(|_| Self::new(PoolConfig::new()))
        })
    }
}

#[cfg(unix)]
impl Pool {
    /// Takes over a regular file that is open already, such as a `std::fs::File`. It does not check
    /// that the file is a regular one.
    ///
    /// If `max_files` are open, this closes the file and fails with `Full`.
    pub fn adopt(&self, file: impl Into<crate::sys::fd::OwnedFd>) -> Result<File> {
        File::new(&self.queue, file.into())
    }
}

impl<P: Platform> Pool<P> {
    /// Makes a pool that starts no threads, and so needs no std. Each of your own threads calls
    /// [`Self::work`].
    ///
    /// Fails if a setting is out of range, or `memory` is too small.
    pub fn without_threads(
        platform: P,
        config: PoolConfig,
        mut memory: Memory,
        parker: impl Parker + 'static,
    ) -> Result<Self> {
        let PoolConfig { threads, max_jobs, max_files, .. } = config;
        check_sizes(threads, [max_jobs, max_files])?;
        let queue = Queue::new(&mut memory, platform, Inline::new(parker), max_jobs, max_files)?;
        Ok(Self { queue, threads: Threads::default() })
    }

    /// Runs the pool's jobs on the calling thread, until the pool is shut down.
    pub fn work(&self) {
        self.worker().run();
    }

    pub(crate) fn worker(&self) -> Worker<P> {
        Worker::new(self.queue.clone())
    }

    /// Returns a job that runs `call`, which may block. Its result is a `Result<T>`, which is an
    /// error if `call` panics or the pool is shut down first. `T` may be 64 bytes at most.
    pub fn run<F: FnOnce() -> T + Send + 'static, T: Send + 'static>(
        &self,
        call: F,
    ) -> Job<impl Work<Back = F, Output = Result<T>> + use<F, T, P>, P> {
        check_capture::<T>();
        Job { queue: self.queue.clone(), work: blocking(call, |call| Ok(call())) }
    }

    /// Returns a future that runs `call`, which may block and may fail, once it is awaited. A full pool,
    /// a panic and a shutdown are converted to `call`'s own error type, so one `?` is enough. The
    /// result may be 64 bytes at most.
    ///
    /// ```
    /// use bareloop::file::Pool;
    ///
    /// async fn read(path: &'static str) -> std::io::Result<usize> {
    ///     let text = Pool::global()?.call(move || std::fs::read_to_string(path)).await?;
    ///     Ok(text.len())
    /// }
    ///
    /// assert!(bareloop::task::block_on(async |_| Ok(read("Cargo.toml").await?))? > 0);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn call<F, T, E>(
        &self,
        call: F,
    ) -> impl Future<Output = Result<T, E>> + Send + use<F, T, E, P>
    where
        F: FnOnce() -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let job = self.run(call).flat();
        async move { job.await?.inspect_err(|_| polling::note(HAS_FAILED)) }
    }

    /// Returns a job that opens a regular file. Its result is a `Result<File>`, which is `Full` if
    /// `max_files` are open, and `InvalidInput` for a path of more than 1023 bytes.
    pub fn open<N: AsPath + Send + 'static>(
        &self,
        path: N,
        access: Access,
    ) -> Job<impl Work<Back = N, Output = Result<File<P>>> + use<N, P>, P> {
        let queue = self.queue.clone();
        let open = move |path: N| File::open(&queue, path.path_bytes(), access);
        Job { queue: self.queue.clone(), work: blocking(path, open) }
    }

    /// Lets the running jobs finish, fails the queued ones with `Closed`, and joins the threads. If
    /// one of the pool's own threads calls this, it joins none.
    pub fn shutdown(&self) {
        self.threads.stop(self.queue.address(), &*self.queue.parker, || self.queue.shut_down());
    }
}

impl<P: Platform> Drop for Pool<P> {
    fn drop(&mut self) {
        self.shutdown();
    }
}

opaque_debug!([P: Platform] Pool<P>);

static_assertions::assert_impl_all!(Pool: Send, Sync);
