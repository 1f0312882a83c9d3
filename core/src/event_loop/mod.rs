//! The event loop: each turn waits, then does I/O, timers and tasks, each within a budget.

mod accounts;
mod builder;
mod config;
mod context;
mod firing;
#[cfg(feature = "completion")]
mod future;
mod handle;
#[cfg(feature = "sim")]
mod inspect;
mod job;
mod lent;
#[cfg_attr(not(feature = "completion"), path = "no_line.rs")]
mod line;
#[cfg_attr(
    not(all(feature = "std", any(feature = "file", feature = "port"))),
    path = "no_off_loop.rs"
)]
pub(crate) mod off_loop;
#[cfg(feature = "process")]
mod process;
mod remote;
#[cfg(feature = "file")]
mod reserved;
mod run;
mod scheduler;
mod service;
mod strategy;
mod timers;
mod turn;
mod watch;
#[cfg(feature = "task")]
mod wrap;

pub(crate) use accounts::{Accounts, Balance, Duty};
pub use builder::Builder;
pub use config::LoopConfig;
#[cfg(feature = "completion")]
pub use future::ChannelFuture;
pub use job::TaskResult;
pub(crate) use lent::{Burst, Drain, Handlers, Lent, View};
pub(crate) use remote::STOPPED;
#[cfg(feature = "file")]
pub(crate) use reserved::Reserved;
pub use run::Resume;
pub(crate) use scheduler::Scheduler;
pub use scheduler::{Context, Handle};
pub use service::Service;
pub(crate) use service::{Core, Room, Serve};
pub use strategy::{LoopStatus, Wait};
pub use timers::TimerId;
pub use turn::EventLoop;
pub(crate) use turn::Step;
#[cfg(feature = "completion")]
pub(crate) use {
    accounts::handles::{Fingerprint, Notice},
    future::Promise,
};
