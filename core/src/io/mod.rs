//! Every rule about a descriptor, written once. Channels, async tasks and the port only deliver.
//!
//! | File | The rule |
//! |---|---|
//! | `kind` | What sort of thing a descriptor is |
//! | `status` | What the kernel has said of it, what a short read proves, and what a failure means |
//! | `ending` | Whether a stream ends cleanly or with a reset |
//! | `socket` | How a descriptor comes in by accept, connect or adoption, and how it is closed |
//! | `linger`, `last_wait` | How long a stream stays open after its clean end |
//! | `pipe` | The calls on a descriptor that is not a socket |
//! | `transport` | What lies between a stream and its socket, and when a byte counts as sent |
//! | `end_mark` | How a dropped transport's mark of a clean end is still sent |
//! | `datagrams` | How datagrams wait to share a call, and how many of their sockets a budget allows |
//! | `table` | The table of descriptors, and their tokens |
//! | `backoff` | When to try again after a shortage in the kernel |
//! | `acceptor` | Listeners that accept for as long as their loop has room |

mod acceptor;
mod backoff;
#[cfg_attr(not(feature = "datagram"), path = "no_datagrams.rs")]
mod datagrams;
#[cfg(feature = "transport")]
mod end_mark;
mod ending;
pub(crate) mod excerpt;
mod kind;
#[cfg(any(feature = "task", feature = "port"))]
pub(crate) mod last_wait;
pub(crate) mod linger;
#[cfg_attr(not(feature = "process"), path = "no_pipe.rs")]
mod pipe;
mod socket;
mod status;
mod table;
#[cfg(feature = "transport")]
mod transport;

pub(crate) use acceptor::{ACCEPT_BUDGET, Acceptor, Client, MAX_BACKLOG};
pub(crate) use datagrams::{DatagramBudget, Datagrams, MAX_BATCH};
#[cfg(feature = "transport")]
pub(crate) use end_mark::EndMark;
pub(crate) use ending::{ENDED_EARLY, Output, Reason, TORN};
pub(crate) use kind::{Direction, IntoParts, Kind};
pub(crate) use socket::{Socket, accept, check_connection, take_over};
pub(crate) use status::{FailureClass, Phase, Status, is_delay};
pub(crate) use table::{Entry, LISTENER_TOKENS, TASK_TOKENS, Table, WATCH_TOKENS};
#[cfg(feature = "transport")]
pub use transport::{Transport, Wire};
#[cfg(feature = "transport")]
pub(crate) use transport::{TransportState, Under};
