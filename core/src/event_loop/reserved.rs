//! The task that brings a pool job's result. It takes its place first, so no full queue can refuse it.

use core::sync::atomic::Ordering::Relaxed;

use super::accounts::Duty;
use super::job;
use super::scheduler::{Context, Handle, Job};
use crate::error::Result;
use crate::sync::mpsc::Staged;

impl Handle {
    /// Takes a place in the queue for a task that is to be posted later. A graceful shutdown
    /// waits for it.
    pub(crate) fn reserve<F: FnOnce(&mut Context<'_>) -> Result<()> + Send + 'static>(
        &self,
        task: F,
    ) -> Result<Reserved> {
        let counted = move |context: &mut Context<'_>| {
            context.scheduler.handle.0.reserved.fetch_sub(1, Relaxed);
            task(context)
        };
        let debt = self.accounts().owe(self.current_account(), Duty::Work);
        let staged = job::stage_task(&self.0.tasks, counted, debt)
            .inspect_err(|_| self.accounts().pay(debt))
            .map_err(|refusal| self.0.task_error(refusal))?;
        self.0.reserved.fetch_add(1, Relaxed);
        Ok(Reserved(staged, self.clone()))
    }
}

/// A task that has its place in a loop's queue.
pub(crate) struct Reserved(Staged<Job>, Handle);

impl Reserved {
    pub(crate) fn post(self) {
        self.0.publish();
        self.1.notify();
    }
}
