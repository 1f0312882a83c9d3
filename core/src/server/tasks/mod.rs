//! Servers that give each connection an async task.

mod service;
#[cfg(feature = "std")]
mod threads;
pub(super) mod workers;
