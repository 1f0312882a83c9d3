//! The part of a runtime that any thread can use.

use core::time::Duration;

use super::config::DEFAULT_SIZE;
use super::executor::Executor;
use super::join::JoinHandle;
use super::runtime::Runtime;
use super::time::{Interval, Sleep, Timeout};
use crate::error::Result;
use crate::memory::Shared;
use crate::opaque::opaque_debug;
use crate::sync::Rejected;
use crate::sys::Platform;
use crate::time::Instant;

/// A handle with which any thread can sleep and spawn on a [`Runtime`]. It is `Send` and `Sync`,
/// and so are its sleeps.
///
/// Use it in a future that has to be `Send`, such as an axum handler, or from another thread. Its
/// calls count against the runtime's own limits, and fail with `Closed` once the loop has stopped.
///
/// ```
/// use std::time::Duration;
///
/// bareloop::task::block_on(async |runtime| {
///     let remote = runtime.remote();
///     let other_thread = std::thread::spawn(move || {
///         let pause = remote.sleep(Duration::from_millis(1));
///         remote.spawn(async { pause.await.map(|()| 7) }).unwrap()
///     });
///     assert_eq!(other_thread.join().unwrap().await??, 7);
///     Ok(())
/// })?;
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Clone)]
pub struct Remote<const SIZE: usize = DEFAULT_SIZE>(Shared<Executor>);

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Returns a handle to this runtime that is `Send`.
    pub fn remote(&self) -> Remote<SIZE> {
        Remote(self.executor().clone())
    }
}

impl<const SIZE: usize> Remote<SIZE> {
    /// Starts `future` as a task on the runtime's loop. It works and fails as [`Runtime::spawn`]
    /// does, but the future and its output must be `Send`.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(
        &self,
        future: F,
    ) -> Result<JoinHandle<F::Output>, Rejected<F>> {
        Ok(JoinHandle::new(self.0.clone(), self.0.spawn::<F, SIZE>(future)?))
    }

    /// Returns a future that ends after `delay`, as [`Runtime::sleep`] does.
    pub fn sleep(&self, delay: Duration) -> Sleep {
        Sleep::after(&self.0, delay)
    }

    /// Limits the time of `future`, as [`Runtime::timeout`] does. A timeout resets the streams that
    /// `future` owns only if it is polled on this runtime's own loop.
    pub fn timeout<F: IntoFuture>(&self, limit: Duration, future: F) -> Timeout<F::IntoFuture> {
        self.sleep(limit).limiting(future.into_future())
    }

    /// Returns a ticker with a fixed rate, as [`Runtime::interval`] does.
    pub fn interval(&self, period: Duration) -> Interval {
        self.sleep(period).repeating(period)
    }

    /// Returns a future that ends when a shutdown begins, as [`Runtime::shutting_down`] does.
    pub fn shutting_down(&self) -> Sleep {
        Sleep::until_shutdown(&self.0)
    }

    /// Reads the loop's clock.
    pub fn now(&self) -> Instant {
        self.0.signals.handle.now()
    }
}

opaque_debug!([const SIZE: usize] Remote<SIZE>);

static_assertions::assert_impl_all!(Remote: Send, Sync);
static_assertions::assert_impl_all!(Timeout<Sleep>: Send, Sync);
