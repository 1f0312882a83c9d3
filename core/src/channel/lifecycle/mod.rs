//! How a channel starts, what it does next, and how it ends. `phases` has the drawing of its life.

mod action;
mod debts;
#[cfg_attr(not(feature = "dial"), path = "no_dialing.rs")]
mod dialing;
mod ending;
mod idle;
mod scheduling;
mod shutdown;
mod start;
mod steps;
mod waiting;

pub use start::Adoptable;
