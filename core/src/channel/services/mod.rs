//! Several services on one loop, each with its own type of handler.
//!
//! A service is known by its number, which is its place in the list. Every channel has one, so the
//! quotas are there without the feature too.

#[cfg(feature = "services")]
mod api;
#[cfg(feature = "services")]
mod factory;
#[cfg(feature = "services")]
mod list;
#[cfg(feature = "services")]
mod one_of;
mod quotas;

#[cfg(feature = "services")]
pub use api::Services;
#[cfg(any(feature = "std", feature = "sim"))]
pub(crate) use api::Source;
#[cfg(feature = "services")]
pub use factory::Factories;
#[cfg(feature = "services")]
pub use list::ServiceList;
pub(crate) use quotas::{MAX_SERVICES, Quotas};
