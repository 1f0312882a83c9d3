//! Files and other blocking work, on a bounded pool of threads.
//!
//! No poller can wait for a regular file, so each file operation is a blocking call on a thread of
//! a [`Pool`], as in the JDK. You choose whether its result goes to a loop, a handler or a future.
//!
//! Invariant: a job that was accepted gives exactly one result. If the result is for a loop, its
//! place in that loop's queue is reserved when the job starts.
//!
//! ```
//! use bareloop::file::{Access, Pool};
//!
//! let pool = Pool::global()?;
//! let file = pool.open("src/lib.rs", Access::Read).future()?.wait(None)??;
//! let read = file.read_at([0; 3], 0).future()?.wait(None)?;
//! assert_eq!((read.result, &read.buffer), (Ok(()), b"//!"));
//! # Ok::<(), bareloop::Error>(())
//! ```

mod excerpt;
#[cfg(feature = "sim")]
mod inspect;
mod job;
mod operations;
mod path;
mod pool;
mod queue;
#[cfg(feature = "std")]
mod resolver;

pub(crate) use excerpt::{Excerpt, SLICE, SMALL};
pub use job::Job;
pub use operations::{File, Transfer};
pub use path::AsPath;
pub use pool::{Pool, PoolConfig};
#[cfg(feature = "sim")]
pub(crate) use queue::Worker;

pub use crate::sys::Access;
#[cfg(feature = "std")]
pub(crate) use resolver::LookUp;
