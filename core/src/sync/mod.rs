//! What crosses threads: locks, pools, the inbox, the one-shot cell, and the parking of workers.
//!
//! Nothing here allocates after start-up or knows of descriptors.

#[cfg(feature = "process")]
mod fork;
mod gate;
mod inbox;
mod index_pool;
#[cfg_attr(all(test, loom), path = "model.rs")]
mod lock;
pub(crate) mod mpsc;
mod one_shot;
#[cfg(any(feature = "port", feature = "file"))]
mod pending;
#[cfg_attr(
    not(all(feature = "task", feature = "port")),
    allow(dead_code, reason = "it has two sides")
)]
pub(crate) mod polling;
mod pooled;
mod rejected;
#[cfg(all(feature = "std", any(feature = "port", feature = "file")))]
mod threads;
mod wide;
#[cfg(any(feature = "port", feature = "file"))]
mod workers;

#[cfg(feature = "process")]
pub(crate) use fork::Birth;
pub(crate) use gate::Gate;
pub(crate) use inbox::Inbox;
pub(crate) use index_pool::IndexPool;
#[cfg(feature = "port")]
pub(crate) use lock::Locked;
pub(crate) use lock::{Lock, relax};
#[cfg(all(test, loom, feature = "sim"))]
pub(crate) use lock::{check_interleavings, spawn};
pub(crate) use one_shot::OneShot;
pub(crate) use pooled::{Pool, Pooled};
pub(crate) use rejected::Hole;
pub use rejected::Rejected;
#[cfg(all(feature = "std", any(feature = "port", feature = "file")))]
pub(crate) use threads::{Global, Threads};
#[cfg(all(not(feature = "std"), any(feature = "port", feature = "file")))]
pub(crate) use workers::Threads;
#[cfg(any(feature = "port", feature = "file"))]
pub use {pending::Pending, workers::Parker};
#[cfg(any(feature = "port", feature = "file"))]
pub(crate) use {
    pending::{Awaited, Results},
    workers::{CANCELLED, OPERATION_SIZE, Progress, call_handler, check_sizes},
    workers::{failure, forget_failure, nesting, work_for},
};
