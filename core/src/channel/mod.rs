//! Connections on a loop. A handler is given bytes and asks for writes; the syscalls happen here.
//!
//! | Folder | Its job |
//! |---|---|
//! | `input` | How much may be read, the read, and its callback |
//! | `output` | Queueing writes, and sending them |
//! | `completions` | Callbacks and futures that wait for a connect, a write or a close |
//! | `pressure` | Who waits, and who is cut, when there is not enough room |
//! | `handle` | A channel as other threads see it, and what a refused write leaves behind |
//! | `group` | One message to many channels, on any loops |
//! | `stages` | What only a pipeline asks of a channel |
//! | `transport` | The handshake, and the bytes' way through a transport |
//! | `lifecycle` | How a channel starts, what it does next, and how it ends |
//!
//! Invariant: nothing is read that could not be written back. A read is never larger than the
//! channel's room for output, and stops while the channel is not writable.

mod api;
mod buffers;
mod channels;
#[cfg_attr(not(feature = "completion"), path = "no_completions/mod.rs")]
mod completions;
mod config;
mod connection;
mod context;
#[cfg_attr(not(feature = "dial"), path = "no_dials.rs")]
mod dials;
mod factory;
#[cfg_attr(not(feature = "group"), path = "no_group/mod.rs")]
mod group;
#[cfg_attr(not(feature = "completion"), path = "no_handle/mod.rs")]
mod handle;
mod handler;
#[cfg_attr(not(feature = "alloc"), path = "no_heap.rs")]
mod heap;
mod id;
mod input;
#[cfg(feature = "sim")]
mod inspect;
mod lifecycle;
mod output;
mod phases;
mod pressure;
mod quotas;
mod service;
#[cfg(feature = "services")]
mod services;
mod socket;
#[cfg(any(feature = "std", feature = "sim"))]
mod splice;
#[cfg_attr(not(feature = "pipeline"), path = "no_stages.rs")]
mod stages;
mod state;
mod table;
#[cfg_attr(not(feature = "transport"), path = "no_transport/mod.rs")]
mod transport;

pub use api::Channel;
pub use channels::Channels;
#[cfg(feature = "completion")]
pub use completions::{Milestone, listeners};
pub use config::ChannelConfig;
pub use factory::Factory;
#[cfg(feature = "group")]
pub use group::ChannelGroup;
#[cfg(feature = "completion")]
pub use handle::ChannelHandle;
pub use handler::Handler;
pub use id::ChannelId;
#[cfg(feature = "sim")]
pub use inspect::ChannelState;
#[cfg(feature = "sim")]
pub(crate) use inspect::channel_states;
pub use lifecycle::Adoptable;
pub use pressure::state::LagPolicy;
pub(crate) use quotas::{MAX_SERVICES, Quotas};
#[cfg(any(feature = "std", feature = "sim"))]
pub(crate) use services::Source;
#[cfg(feature = "services")]
pub use services::{Factories, ServiceList, Services};
#[cfg(feature = "pipeline")]
pub(crate) use stages::{Division, Gathered, MAX_SEGMENTS, Segment, Store, header_size};
pub(crate) use state::Origin;
pub(crate) use table::Departure;
#[cfg(feature = "transport")]
pub use transport::Over;
#[cfg(any(feature = "std", feature = "sim"))]
pub use {heap::Limits, splice::Splicer};
