//! The stream that an HTTP/1.1 connection gives hyper, which an upgrade takes to any thread.
//!
//! While the connection's task polls hyper, calls go straight to the socket. After an upgrade they go to a
//! pair of queues, and that task moves bytes between those and the socket, which never leaves its loop.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{ErrorKind, IoSlice, Result};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use hyper::rt::{self, ReadBufCursor};

use super::link::{Lent, Link};
use crate::scratch;

/// No more is taken in a direction while this much waits in it.
const QUEUE: usize = 64 * 1024;

/// A longer write may queue a quarter of its length, up to this. A WebSocket moves the rest of its message
/// after each partial write, so pieces of one size would cost the square of the message's length.
const LONG_WRITE: usize = 1024 * 1024;

thread_local! {
    /// The connection that this thread is polling: the address of its queues, and its link.
    static POLLED: RefCell<Option<(usize, Lent)>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, Default, PartialEq)]
enum End {
    #[default]
    Open,
    Clean,
    Cut,
}

#[derive(Default)]
struct Queue {
    bytes: VecDeque<u8>,
    end: End,
    /// The protocol's task, if it waits for this queue.
    waiter: Option<Waker>,
}

impl Queue {
    /// Drops bytes from the front. An empty queue holds no memory.
    fn consume(&mut self, len: usize) {
        self.bytes.drain(..len);
        if self.bytes.is_empty() {
            self.bytes = VecDeque::new();
        }
    }
}

#[derive(Default)]
struct Queues {
    input: Queue,
    output: Queue,
    /// The protocol has let go of the stream.
    is_dropped: bool,
    /// The connection's task.
    carrier: Option<Waker>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Queues>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// hyper's end.
pub(super) struct Tunnel(Shared);

/// The end that the connection's task keeps.
pub(super) struct Carrier(Shared);

pub(super) fn tunnel() -> (Tunnel, Carrier) {
    let shared = Shared::default();
    (Tunnel(shared.clone()), Carrier(shared))
}

impl Carrier {
    /// Has the tunnel lead straight to `link` while `poll` runs.
    pub(super) fn lend<R>(&self, link: &Lent, poll: impl FnOnce() -> R) -> R {
        struct Restore(Option<(usize, Lent)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                POLLED.set(self.0.take());
            }
        }
        let _outer = Restore(POLLED.replace(Some((self.0.address(), link.clone()))));
        poll()
    }

    /// Moves bytes both ways, and is ready when the stream is to end. `has_output` says whether some
    /// are left waiting for the peer.
    pub(super) fn poll(
        &self,
        link: &mut Link,
        context: &mut Context<'_>,
        has_output: &mut bool,
    ) -> Poll<bareloop::Result<()>> {
        let queues = &mut *self.0.lock();
        queues.carrier = Some(context.waker().clone());
        let Queues { input, output, is_dropped, .. } = queues;
        input.bytes.extend(std::mem::take(&mut link.unread));
        while input.end == End::Open && input.bytes.len() < QUEUE && !*is_dropped {
            let room = QUEUE - input.bytes.len();
            match scratch::poll_read(&mut link.stream, context, room, |bytes| {
                input.bytes.extend(bytes)
            })? {
                Poll::Ready(0) => input.end = End::Clean,
                Poll::Ready(_) => {}
                Poll::Pending => break,
            }
        }
        input
            .waiter
            .take_if(|_| input.end != End::Open || !input.bytes.is_empty())
            .into_iter()
            .for_each(Waker::wake);
        // Only the protocol knows where it may end, so a shutdown waits for it.
        link.stream.mark_unfinished(true);
        *has_output = true;
        while !output.bytes.is_empty() && output.end != End::Cut {
            let (front, back) = output.bytes.as_slices();
            let len = ready!(link.stream.write(context, &[front, back].map(IoSlice::new)))?;
            output.consume(len);
            output.waiter.take().into_iter().for_each(Waker::wake);
            link.has_written = true;
        }
        ready!(link.stream.flush(context))?;
        *has_output = false;
        if output.end == End::Clean {
            ready!(link.stream.shutdown(context))?;
        }
        if *is_dropped { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        let Queues { input, output, .. } = &mut *self.0.lock();
        output.end = End::Cut;
        if input.end == End::Open {
            input.end = End::Cut;
        }
        [input, output].into_iter().filter_map(|queue| queue.waiter.take()).for_each(Waker::wake);
    }
}

impl Tunnel {
    /// The link, if its own connection is being polled.
    fn link(&self) -> Option<Lent> {
        POLLED.with_borrow(|polled| {
            Some(polled.as_ref().filter(|it| it.0 == self.0.address())?.1.clone())
        })
    }

    /// Acts on the queues, and has the connection's task look at them.
    fn change<R>(&self, action: impl FnOnce(&mut Queues) -> R) -> R {
        let queues = &mut *self.0.lock();
        queues.carrier.take().into_iter().for_each(Waker::wake);
        action(queues)
    }
}

impl rt::Read for Tunnel {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        if let Some(mut link) = self.link() {
            return Pin::new(&mut link).poll_read(context, buffer);
        }
        self.change(|Queues { input, .. }| match (input.bytes.as_slices().0, input.end) {
            ([], End::Open) => {
                input.waiter = Some(context.waker().clone());
                Poll::Pending
            }
            ([], End::Cut) => Poll::Ready(Err(ErrorKind::ConnectionReset.into())),
            (front, _) => {
                let len = front.len().min(buffer.remaining());
                buffer.put_slice(&front[..len]);
                input.consume(len);
                Poll::Ready(Ok(()))
            }
        })
    }
}

impl rt::Write for Tunnel {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        if let Some(mut link) = self.link() {
            return Pin::new(&mut link).poll_write_vectored(context, slices);
        }
        self.change(|Queues { output, .. }| {
            let before = output.bytes.len();
            if output.end != End::Open {
                return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
            } else if before >= QUEUE {
                output.waiter = Some(context.waker().clone());
                return Poll::Pending;
            }
            let offered: usize = slices.iter().map(|slice| slice.len()).sum();
            let limit = (offered / 4).clamp(QUEUE, LONG_WRITE);
            for slice in slices {
                output.bytes.extend(&slice[..slice.len().min(limit - output.bytes.len())]);
            }
            Poll::Ready(Ok(output.bytes.len() - before))
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// What is queued is sent with no further call, even after a drop.
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.link().map_or(Poll::Ready(Ok(())), |mut link| Pin::new(&mut link).poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(mut link) = self.link() {
            return Pin::new(&mut link).poll_shutdown(context);
        }
        self.change(|queues| {
            queues.output.end = if queues.output.end == End::Cut { End::Cut } else { End::Clean }
        });
        Poll::Ready(Ok(()))
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.change(|Queues { output, is_dropped, .. }| {
            // A write that still waits for room has been given up half-way.
            let is_cut = std::thread::panicking() || output.waiter.is_some();
            if output.end == End::Open {
                output.end = if is_cut { End::Cut } else { End::Clean };
            }
            *is_dropped = true;
        });
    }
}
