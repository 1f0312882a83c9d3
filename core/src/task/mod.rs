//! async/await on an [`EventLoop`](crate::EventLoop), without a heap.
//!
//! A [`Runtime`] adds tables of futures, sockets and sleeps to a loop. It has no scheduler of its
//! own: the loop polls a woken future in its task phase, where futures take turns with posted
//! closures under the same `io_ratio`. Futures stay on the loop's thread, and their wakers work
//! from any thread.
//!
//! ```
//! use bareloop::{Listener, task};
//!
//! task::block_on(async |runtime| {
//!     let mut listener = runtime.listen(Listener::bind("127.0.0.1:0")?)?;
//!     let mut client = runtime.connect(listener.local_address()?).await?;
//!     let greet = async move { listener.accept().await?.write_all(b"hi").await };
//!     let greeter = runtime.spawn(greet)?;
//!
//!     let mut greeting = [0; 2];
//!     client.read_exact(&mut greeting).await?;
//!     assert_eq!(&greeting, b"hi");
//!     greeter.await?
//! })?;
//! # Ok::<(), bareloop::Error>(())
//! ```
//!
//! Dropping a stream ends it cleanly if everything was written, unless its task then fails or is
//! being cancelled. In any other case the peer is reset, so that it cannot take half a reply for a
//! whole one.
//!
//! Dropping a future *cancels* it, and each operation says what that can lose. It is safe to
//! `mem::forget` one, but its slot in the runtime's table is then never freed.

mod budget;
mod buffers;
mod config;
mod connect;
mod datagram;
mod endings;
mod entrusted;
mod executor;
mod failure;
#[cfg(feature = "alloc")]
mod heap;
#[cfg(all(test, loom, feature = "sim"))]
mod interleavings;
mod join;
mod listener;
mod operation;
mod pipe;
mod poll;
mod reactor;
mod received;
mod remote;
mod run_queue;
mod runtime;
#[cfg(feature = "file")]
mod send_file;
mod service;
mod shutdown;
mod size_classes;
mod sleeps;
mod socket;
mod storage;
mod stream;
mod survey;
mod time;
mod trail;
mod transfers;
mod transport;
mod users;
mod wakers;
mod watch;
#[cfg(any(feature = "std", feature = "sim"))]
mod worker;

pub use config::RuntimeConfig;
pub use datagram::AsyncDatagram;
pub use failure::Outcome;
#[cfg(feature = "alloc")]
pub use heap::block_on;
pub use join::JoinHandle;
pub use listener::AsyncListener;
pub use pipe::AsyncPipe;
pub use poll::{PollRead, PollWrite};
pub use received::Received;
pub use remote::Remote;
pub use runtime::{Runtime, yield_now};
pub use service::Tasks;
pub use stream::{AsyncStream, ReadHalf, WriteHalf};
pub use time::{Interval, Sleep, Timeout};
pub use transport::TransportStream;
pub use watch::Watched;
