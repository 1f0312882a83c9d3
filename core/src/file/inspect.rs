//! What the simulator needs of a pool: its queue, and an end without threads.

use super::queue::{State, Worker};
use crate::sys::Platform;

impl<P: Platform> Worker<P> {
    pub(crate) fn queued(&self) -> u32 {
        self.queue.state.with(|state| state.entries.len())
    }

    pub(crate) fn has_result(&self) -> bool {
        self.finished.is_some()
    }

    /// Shuts down a pool whose threads will take no more steps. Its jobs are dropped, since they
    /// would keep it alive.
    pub(crate) fn abandon(&mut self) {
        self.queue.shut_down();
        while let Some(entry) = self.finished.take().or_else(|| self.queue.state.with(State::pop)) {
            drop(entry.job.with(Option::take));
        }
    }
}
