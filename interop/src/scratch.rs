//! Reading for a caller whose buffer is not initialised.
//!
//! The bytes pass through one buffer for each thread. A copy costs about what zeroing the caller's
//! buffer would, but it touches only as much as has arrived, and nothing while the stream is idle.

use std::cell::Cell;
use std::task::{Context, Poll};

use bareloop::Result;
use bareloop::task::PollRead;

const SIZE: usize = 64 * 1024;

thread_local! {
    static SCRATCH: Cell<Option<Box<[u8]>>> = const { Cell::new(None) };
}

/// Reads at most `room` bytes, gives them to `put`, and returns how many they were.
pub(crate) fn poll_read(
    input: &mut (impl PollRead + ?Sized),
    context: &mut Context<'_>,
    room: usize,
    put: impl FnOnce(&[u8]),
) -> Poll<Result<usize>> {
    let mut buffer = SCRATCH.take().unwrap_or_else(|| vec![0; SIZE].into());
    let polled = input.poll_read(context, &mut buffer[..room.min(SIZE)]);
    if let Poll::Ready(Ok(len)) = polled {
        put(&buffer[..len]);
    }
    SCRATCH.set(Some(buffer));
    polled
}
