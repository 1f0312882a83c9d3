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
#[cfg_attr(not(any(feature = "completion", feature = "port")), path = "no_one_shot.rs")]
mod one_shot;
#[cfg(any(feature = "port", feature = "file"))]
mod pending;
#[cfg(any(feature = "completion", feature = "port", feature = "task"))]
pub(crate) mod polling;
#[cfg(any(feature = "completion", feature = "port", feature = "dial"))]
mod pooled;
mod rejected;
#[cfg_attr(not(feature = "std"), path = "no_this_thread.rs")]
mod this_thread;
#[cfg(any(feature = "port", feature = "file"))]
#[cfg_attr(not(feature = "std"), path = "no_threads.rs")]
mod threads;
#[cfg(not(target_has_atomic = "64"))]
mod wide;
#[cfg(any(feature = "port", feature = "file"))]
mod workers;

#[cfg(feature = "process")]
pub(crate) use fork::Birth;
pub(crate) use gate::Gate;
pub(crate) use inbox::Inbox;
pub(crate) use index_pool::IndexPool;
pub(crate) use lock::{Lock, Locked, relax};
#[cfg(all(test, loom, feature = "sim"))]
pub(crate) use lock::{check_interleavings, spawn};
pub(crate) use one_shot::{OneShot, OneShots};
#[cfg(any(feature = "completion", feature = "port", feature = "dial"))]
pub(crate) use pooled::{Pool, Pooled};
pub(crate) use rejected::Hole;
pub use rejected::Rejected;
pub(crate) use this_thread::current_thread;
#[cfg(any(feature = "port", feature = "file"))]
pub use {pending::Pending, workers::Parker};
#[cfg(any(feature = "port", feature = "file"))]
pub(crate) use {
    pending::{Awaited, Results},
    threads::*,
    workers::{CANCELLED, OPERATION_SIZE, Progress, call_handler, check_sizes},
    workers::{failure, forget_failure, nesting, work_for},
};
