//! Several services on one loop, each with its own type of handler.
//!
//! A service is known by its number, which is its place in the list. Every channel has one.

mod api;
mod factory;
mod list;
mod one_of;
mod quotas;

pub use api::Services;
#[cfg(any(feature = "std", feature = "sim"))]
pub(crate) use api::Source;
pub use factory::{Factories, Factory};
pub use list::ServiceList;
pub(crate) use quotas::{MAX_SERVICES, Quotas};
