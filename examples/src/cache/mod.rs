//! The handler of the `cache` example, which speaks Redis's protocol.

mod meter;
mod resp;
mod session;
mod store;
#[cfg(test)]
mod tests;
mod topics;

pub use session::{Cache, config, handler};
