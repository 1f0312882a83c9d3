//! The handler of the `cache` example, which speaks Redis's protocol.

mod resp;
mod session;
mod store;
#[cfg(test)]
mod tests;

pub use session::{Cache, handler};
