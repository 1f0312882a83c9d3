//! What channels do only for pipelines.

mod calls;
mod gathered;
mod read;
mod store;

pub(crate) use gathered::Gathered;
pub(crate) use store::{Division, MAX_SEGMENTS, Segment, Store, header_size};
