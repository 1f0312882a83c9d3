//! Real threads for a port or a pool.

use std::boxed::Box;
use std::format;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::vec::Vec;

use super::fork::Birth;
use super::workers::Parker;
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Semaphore {
    permits: Mutex<u32>,
    added: Condvar,
    birth: Birth,
}

impl Parker for Arc<Semaphore> {
    fn park(&self) {
        let permits = self.permits.lock().unwrap_or_else(PoisonError::into_inner);
        *self
            .added
            .wait_while(permits, |permits| *permits == 0)
            .unwrap_or_else(PoisonError::into_inner) -= 1;
    }

    fn unpark(&self) {
        *self.permits.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.added.notify_one();
    }

    fn check(&self) -> Result<()> {
        self.birth.check()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Threads(Mutex<Vec<JoinHandle<()>>>);

impl Threads {
    pub(crate) fn parker() -> Arc<Semaphore> {
        let semaphore = Arc::default();
        // macOS allocates a lock at its first use, which this makes part of start-up.
        Parker::unpark(&semaphore);
        Parker::park(&semaphore);
        semaphore
    }

    /// Starts all the threads now, so that no job can wait for one that never comes.
    pub(crate) fn start(
        &self,
        name: &str,
        count: u32,
        stack_size: usize,
        work: impl Fn() + Clone + Send + 'static,
    ) -> Result<()> {
        for number in 0..count {
            let thread = thread::Builder::new()
                .name(format!("{name}-{number}"))
                .stack_size(stack_size)
                .spawn(work.clone());
            let thread =
                thread.map_err(|_| Error::new(ErrorKind::OutOfMemory, "cannot start a thread"))?;
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
        }
        Ok(())
    }

    /// Has `tell` end the work of `owner`, and returns once every thread has ended, unless the caller is
    /// one of them. Those could wait for each other.
    pub(crate) fn stop(&self, owner: usize, parker: &dyn Parker, tell: impl FnOnce()) {
        if parker.check().is_err() {
            // A fork has left the threads behind, and their ids may be other threads' by now.
            _ = self.0.try_lock().map(|mut threads| threads.drain(..).for_each(core::mem::forget));
            return;
        }
        tell();
        if !super::workers::local::works_for(owner) {
            // The lock is held throughout, so that a second caller waits too.
            let mut threads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            threads.drain(..).for_each(|thread| _ = thread.join());
        }
    }
}

/// A value with threads of its own, of which each process has one. A forked child finds its parent's,
/// and starts its own in the next link.
pub(crate) struct Global<T>(OnceLock<(T, Birth, Box<Self>)>);

impl<T> Global<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's value, started if need be. A failure is not remembered.
    pub(crate) fn get_or_start(&self, start: impl FnOnce() -> Result<T>) -> Result<&T> {
        match self.0.get() {
            Some((value, birth, _)) if birth.check().is_ok() => Ok(value),
            Some((.., next)) => next.get_or_start(start),
            // The loser of a race is dropped, which stops its threads.
            None => start().map(|value| {
                &self.0.get_or_init(|| (value, Birth::default(), Box::new(Self::new()))).0
            }),
        }
    }
}
