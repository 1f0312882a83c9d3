//! What a recorder hears of a thread's sockets.
#![cfg_attr(not(all(unix, feature = "std")), allow(dead_code))]

use super::errno::Errno;

/// Something that a thread has done. All but a port's and a pool's own steps come with a descriptor's number.
#[derive(Clone, Copy)]
pub enum Mark {
    Accepted,
    Connected,
    Read(Result<usize, Errno>),
    Wrote(Result<usize, Errno>),
    Paused,
    Resumed,
    Closed {
        is_clean: bool,
    },
    /// A port's thread is about to wait for events or for work.
    Waiting,
    Woken {
        events: usize,
    },
    /// A port's thread has begun on a socket's operation and its handler.
    Serving,
    /// A pool's thread has begun on a job.
    Working,
    /// That operation or job is over.
    Served,
}
