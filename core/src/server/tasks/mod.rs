//! Servers that give each connection an async task.

mod beside;
mod service;
#[cfg(feature = "std")]
mod threads;
pub(super) mod workers;
