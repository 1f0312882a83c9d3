//! The caller's block of memory, and the containers that are cut from it.

pub(crate) mod atomics;
mod block;
mod fixed_vec;
mod inline;
#[cfg(any(feature = "pipeline", feature = "process"))]
mod join;
mod shared;
#[cfg(any(feature = "alloc", test))]
#[cfg_attr(not(all(feature = "sim", feature = "std")), path = "no_spares.rs")]
pub(crate) mod spares;

pub(crate) use block::{Blank, Contents, size_of_array, total};
pub use block::{Memory, StaticMemory};
pub(crate) use fixed_vec::FixedVec;
pub use inline::MAX_CAPTURE;
pub(crate) use inline::{Erase, Inline, check_capture, erasable};
#[cfg(any(feature = "pipeline", feature = "process"))]
pub(crate) use join::join;
pub(crate) use shared::Shared;
