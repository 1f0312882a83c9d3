//! Servers: a boss that accepts, workers that serve, and their graceful end.
//!
//! Invariant: a connection stays on the loop that it was first given to.

#[cfg(feature = "boss")]
mod boss;
#[cfg(any(feature = "std", feature = "sim"))]
mod budget;
#[cfg(any(feature = "std", feature = "sim"))]
mod builder;
#[cfg(feature = "completion")]
mod handle;
mod intake;
#[cfg(any(feature = "std", feature = "sim"))]
mod listeners;
#[cfg(any(feature = "std", feature = "sim"))]
mod plan;
#[cfg(feature = "std")]
#[cfg_attr(not(feature = "record"), path = "unrecorded.rs")]
mod recorded;
#[cfg(any(feature = "std", feature = "sim"))]
mod server_handle;
#[cfg(any(feature = "std", feature = "sim"))]
mod services;
mod shutdown;
#[cfg(any(feature = "std", feature = "sim"))]
mod signals;
#[cfg(all(feature = "task", any(feature = "std", feature = "sim")))]
mod tasks;
#[cfg(feature = "std")]
mod threads;
#[cfg(feature = "task")]
mod with_runtime;
#[cfg(any(feature = "std", feature = "sim"))]
mod workload;

#[cfg(feature = "boss")]
pub use boss::{Boss, Distribution};
#[cfg(feature = "std")]
pub use threads::RunningServer;
#[cfg(any(feature = "std", feature = "sim"))]
pub use {builder::Server, server_handle::ServerHandle, services::AsyncPart};
#[cfg(feature = "sim")]
pub(crate) use {
    listeners::Listeners,
    tasks::workers::Functions,
    workload::{Handlers, Workload},
};
