//! Runtimes whose memory the library allocates.

use super::config::RuntimeConfig;
use super::runtime::Runtime;
use super::service::WithRuntime;
use crate::error::Result;
use crate::event_loop::{EventLoop, Service};
use crate::io::MAX_BATCH;
use crate::memory::Memory;
use crate::observe::Observer;
use crate::queue::MAX_SLOTS;
use crate::sys::Platform;

impl<const SIZE: usize> RuntimeConfig<SIZE> {
    /// These settings, for memory that the library allocates. What is never touched costs nothing.
    pub(crate) fn for_own_memory(mut self) -> Self {
        self.datagram_batch.get_or_insert(MAX_BATCH);
        let roomy =
            self.max_spawned.saturating_mul(16).clamp(self.max_sleeps.min(MAX_SLOTS), MAX_SLOTS);
        if self.are_sleeps_elastic { self.max_sleeps(roomy) } else { self }
    }
}

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<S, P, O> {
    /// Adds a runtime to this loop, so that it runs futures beside whatever it serves already. This
    /// makes one more allocation.
    ///
    /// Fails if a setting is out of range, or there is not enough memory or no free descriptor.
    ///
    /// ```
    /// use bareloop::{EventLoop, task::RuntimeConfig};
    ///
    /// let config = RuntimeConfig::new().max_spawned(16).future_size::<256>();
    /// let (mut event_loop, runtime) = EventLoop::new()?.with_runtime(config)?;
    /// let sum = runtime.spawn(async { 1 + 2 })?;
    /// assert_eq!(event_loop.block_on(sum)??, 3);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn with_runtime<const SIZE: usize>(
        self,
        config: RuntimeConfig<SIZE>,
    ) -> Result<WithRuntime<S, P, O, SIZE>> {
        config.check()?;
        let config = config.for_own_memory();
        self.with_runtime_in(config, Memory::allocate(config.memory_size::<P>())?)
    }
}

/// Runs `main` on a new loop with the default settings, and returns its result. Any tasks that are
/// still running are then dropped. It returns only when each peer has acknowledged the streams that
/// ended cleanly, or has taken nothing for 30 s. Dropping any loop that has a runtime waits so too.
///
/// Fails if `main` does, if the loop cannot be built, or if the loop is stopped first.
pub fn block_on<T>(main: impl AsyncFnOnce(Runtime) -> Result<T>) -> Result<T> {
    let (mut event_loop, runtime) = EventLoop::new()?.with_runtime(RuntimeConfig::new())?;
    event_loop.block_on(main(runtime))?
}
