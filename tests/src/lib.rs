//! What the tests and the measuring tools share. All their traffic goes to loopback.

#[cfg(feature = "tls")]
pub mod certificates;
pub mod client;
pub mod descriptors;
mod disks;
pub mod platform;
pub mod port_echo;
mod port_threads;
pub mod rig;
pub mod server;

/// Compiles and runs the Rust blocks of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/choosing.md")]
#[doc = include_str!("../../docs/servers.md")]
#[doc = include_str!("../../docs/pipelines.md")]
#[doc = include_str!("../../docs/async.md")]
#[doc = include_str!("../../docs/daemons.md")]
#[doc = include_str!("../../docs/simulator.md")]
#[doc = include_str!("../../docs/recording.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[cfg_attr(feature = "ecosystem", doc = include_str!("../../docs/ecosystem.md"))]
struct Manual;
