//! Several services on one loop, each with its own type of handler.
//!
//! A service is known by its number, which is its place in the list.

mod api;
mod factory;
mod list;
mod one_of;

pub use api::Services;
pub(crate) use api::Source;
pub use factory::Factories;
pub use list::ServiceList;
