//! Groups of loops: a boss that accepts, workers that serve, and their graceful end.
//!
//! Invariant: a connection stays on the loop that it was first given to.

#[cfg(any(feature = "std", feature = "sim"))]
mod asynchronous;
mod boss;
#[cfg(any(feature = "std", feature = "sim"))]
mod budget;
#[cfg(any(feature = "std", feature = "sim"))]
mod builder;
#[cfg(any(feature = "std", feature = "sim"))]
mod group;
mod handle;
#[cfg(any(feature = "std", feature = "sim"))]
mod reception;
mod runtime;
mod shutdown;
#[cfg(any(feature = "std", feature = "sim"))]
mod signals;
#[cfg(feature = "std")]
mod threads;

pub use boss::{Boss, Distribution};
#[cfg(feature = "sim")]
pub(crate) use builder::{Listeners, Plan};
#[cfg(feature = "std")]
pub use threads::RunningServer;
#[cfg(any(feature = "std", feature = "sim"))]
pub use {builder::Server, group::ServerHandle};
