//! Completion I/O, as in the JDK's asynchronous channels: start an operation, and be called with
//! its result.
//!
//! A port's threads share one poller and one queue, which holds a single need-to-poll token.
//!
//! ```text
//!            take the token                poll returns e1 … en
//!   follower ──────────────► leader ───────────────────────────────► handles en, as a follower
//!      ▲  takes a socket, runs          queue: … e1 … en-1, token
//!      ╰─ its handler, or parks
//! ```
//!
//! Invariant: the token is either in the queue or with one thread, and it *is* the poller, so two
//! threads cannot poll. An operation is in its socket's place until one thread takes it out to
//! call its handler, so it completes exactly once.
//!
//! ```
//! use bareloop::port::Port;
//! use bareloop::Listener;
//!
//! let port = Port::global()?;
//! let listener = Listener::bind("127.0.0.1:0")?;
//! let mut connecting = port.connect(listener.local_address()?)?.future()?;
//! port.listen(listener)?.accept().then(|accepted| {
//!     // The closure's captures are the attachment.
//!     _ = accepted.result.map(|stream| stream.write_all("hello").then(drop));
//! })?;
//! let stream = connecting.wait(None)??;
//! let mut reading = stream.read_exact([0; 5]).future()?;
//! assert_eq!(&reading.wait(None)?.buffer, b"hello");
//! # Ok::<(), bareloop::Error>(())
//! ```

mod attempt;
mod closing;
mod handles;
#[cfg(feature = "sim")]
pub(crate) mod inspect;
#[cfg(all(test, loom, feature = "sim"))]
mod interleavings;
mod kinds;
mod operation;
mod ports;
mod shared;
mod socket;
mod starters;
mod worker;

pub use handles::{PortListener, PortStream};
pub use kinds::{Accepted, Transfer};
pub use operation::{Operation, Ticket};
pub use ports::{Port, PortConfig};
#[cfg(feature = "sim")]
pub(crate) use worker::Worker;
