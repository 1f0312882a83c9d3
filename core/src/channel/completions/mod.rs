//! Callbacks and futures that wait for a channel's milestones, and buffers and files that are sent
//! without being copied. Those wait in the same list, since they too are done at a place in the output.
//!
//! Invariant: a completion is called exactly once, before its channel's slot is freed.

mod api;
mod buffers;
mod files;
mod progress;
pub(super) mod store;
#[cfg(feature = "file")]
mod write_file;

pub use api::listeners;
pub(super) use progress::complete_next;
pub use store::Milestone;
