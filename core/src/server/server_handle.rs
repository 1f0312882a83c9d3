//! A running server's loops, as other threads see them.

use alloc::sync::Arc;
use core::time::Duration;

use super::shutdown::Shutdown;
use crate::address::Address;
use crate::event_loop::Handle;

/// Reaches a server's loops, and ends them, from any thread.
#[derive(Clone, Debug)]
pub struct ServerHandle {
    pub(crate) address: Address,
    pub(crate) boss: Option<Handle>,
    pub(crate) workers: Arc<[Handle]>,
}

impl ServerHandle {
    /// Returns the address that the server listens on.
    pub fn local_address(&self) -> Address {
        self.address
    }

    /// Returns a handle to each worker's loop.
    pub fn workers(&self) -> &[Handle] {
        &self.workers
    }

    /// Stops accepting once the backlog is empty, and has every worker
    /// [shut down gracefully](Handle::shutdown).
    pub fn shutdown(&self, quiet_period: Duration, timeout: Duration) {
        self.boss.iter().for_each(|boss| boss.shutdown(Duration::ZERO, timeout));
        for worker in &*self.workers {
            Shutdown::begin(worker, self.boss.clone(), quiet_period, timeout);
        }
    }

    /// [Stops](Handle::stop) every loop without waiting for peers, even during a graceful shutdown.
    pub fn stop(&self) {
        self.boss.iter().chain(self.workers.iter()).for_each(Handle::stop);
    }
}
