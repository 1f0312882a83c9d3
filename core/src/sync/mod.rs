//! What crosses threads: locks, pools, the inbox, the one-shot cell, and the parking of workers.
//!
//! Nothing here allocates after start-up or knows of descriptors.

mod gate;
mod inbox;
mod index_pool;
#[cfg_attr(all(test, loom), path = "model.rs")]
mod lock;
pub(crate) mod mpsc;
mod one_shot;
mod pending;
mod pooled;
mod rejected;
#[cfg(feature = "std")]
mod threads;
mod wide;
mod workers;

pub(crate) use gate::Gate;
pub(crate) use inbox::Inbox;
pub(crate) use index_pool::IndexPool;
pub(crate) use lock::{Lock, relax};
#[cfg(all(test, loom, feature = "sim"))]
pub(crate) use lock::{check_interleavings, spawn};
pub(crate) use one_shot::OneShot;
pub use pending::Pending;
pub(crate) use pending::{Awaited, Results};
pub(crate) use pooled::{Pool, Pooled};
pub(crate) use rejected::Hole;
pub use rejected::Rejected;
#[cfg(feature = "std")]
pub(crate) use threads::{Threads, start_once};
pub use workers::Parker;
pub(crate) use workers::{CANCELLED, OPERATION_SIZE, Progress, call_handler, nesting, work_for};
