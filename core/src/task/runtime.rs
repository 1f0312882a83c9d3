//! The handle through which futures reach their loop.

use core::task::Poll;

use super::config::DEFAULT_SIZE;
use super::executor::Executor;
use super::join::JoinHandle;
use super::reactor::Reactor;
use crate::error::Result;
use crate::event_loop::Handle;
use crate::memory::Shared;
use crate::opaque::opaque_debug;
use crate::sync::Rejected;
use crate::sys::{Native, Platform};

/// Runs async tasks on one loop, and makes their sockets and sleeps. Each task's future can take up
/// to `SIZE` bytes.
///
/// Get one from [`block_on`](super::block_on) or
/// [`EventLoop::with_runtime`](crate::EventLoop::with_runtime). Clones refer to the same runtime.
/// It and its sockets stay on the loop's thread, and [`Self::remote`] gives a handle for other
/// threads. Their calls fail with `Closed` once the loop has stopped.
///
/// ```
/// use std::time::Duration;
///
/// let answer = bareloop::task::block_on(async |runtime| {
///     let sleep = runtime.sleep(Duration::from_millis(1));
///     let task = runtime.spawn(async move { sleep.await.map(|()| 42) })?;
///     task.await?
/// })?;
/// assert_eq!(answer, 42);
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Clone)]
pub struct Runtime<P: Platform = Native, const SIZE: usize = DEFAULT_SIZE> {
    pub(super) reactor: Shared<Reactor<P>>,
}

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    pub(super) fn executor(&self) -> &Shared<Executor> {
        &self.reactor.executor
    }

    /// Starts `future` as a task of its own. It need not be `Send`.
    ///
    /// The future is handed back if there are `max_spawned` tasks already, or the loop has stopped.
    ///
    /// A panic ends only this task, and is reported to the loop's error hook. So is an `Err` that
    /// nothing awaits, unless it is a disconnect. In both cases the streams that the task held are
    /// reset.
    ///
    /// An `Err` inside an `Ok` counts too, if a timeout gave it or it is a `Result<(), E>` with
    /// this crate's error, `io::Error` or `Box<dyn Error>`.
    ///
    /// A future that is larger than [`future_size`](super::RuntimeConfig::future_size) is a compile
    /// error:
    ///
    /// ```compile_fail,E0080
    /// bareloop::task::block_on(async |runtime| {
    ///     let large = [0u8; 9000];
    ///     runtime.spawn(async move { println!("{large:?}") })?.await
    /// })
    /// .unwrap();
    /// ```
    pub fn spawn<F: Future + 'static>(
        &self,
        future: F,
    ) -> Result<JoinHandle<F::Output>, Rejected<F>> {
        let key = self.executor().spawn::<F, SIZE>(future)?;
        Ok(JoinHandle::new(self.executor().clone(), key))
    }

    /// Returns the loop's handle, with which any thread can post closures to it or shut it down.
    pub fn handle(&self) -> Handle {
        self.executor().signals.handle.clone()
    }
}

opaque_debug!([P: Platform, const SIZE: usize] Runtime<P, SIZE>);

/// Lets the loop do its I/O, timers and other tasks. This task goes on in the next turn.
///
/// ```
/// bareloop::task::block_on(async |runtime| {
///     let other = runtime.spawn(async {})?;
///     while !other.is_finished() {
///         bareloop::task::yield_now().await;
///     }
///     Ok(())
/// })?;
/// # Ok::<(), bareloop::Error>(())
/// ```
pub async fn yield_now() {
    let mut has_yielded = false;
    core::future::poll_fn(|context| {
        if core::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

static_assertions::assert_not_impl_any!(Runtime: Send, Sync);
static_assertions::assert_not_impl_any!(JoinHandle<Runtime>: Send, Sync);
static_assertions::assert_impl_all!(JoinHandle<()>: Send, Sync);
