//! Reading for a caller whose buffer is not initialised.
//!
//! The bytes pass through one buffer for each thread. A copy costs about what zeroing the caller's
//! buffer would, but it touches only as much as has arrived, and nothing while the stream is idle.

use std::cell::Cell;
use std::task::{Context, Poll};

use bareloop::Result;
use bareloop::task::PollRead;

/// Each read of an upload takes a turn of the loop, so short ones are costly.
const SIZE: usize = 256 * 1024;

/// The buffer starts in the middle of a page. The allocator would put it 16 bytes past a page's start,
/// where a read takes five times as long on an AMD EPYC.
const PAGE: usize = 4096;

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
    let mut block = SCRATCH.take().unwrap_or_else(|| vec![0; SIZE + PAGE].into());
    let start = (PAGE / 2).wrapping_sub(block.as_ptr().addr()) % PAGE;
    let buffer = &mut block[start..][..room.min(SIZE)];
    let polled = input.poll_read(context, buffer);
    if let Poll::Ready(Ok(len)) = polled {
        put(&buffer[..len]);
    }
    SCRATCH.set(Some(block));
    polled
}
