//! The stream that an HTTP/1.1 connection gives hyper, which an upgrade takes to any thread.
//!
//! While the connection's task polls hyper, calls go straight to the socket. After an upgrade they go to a
//! pair of queues, and that task moves bytes between those and the socket, which never leaves its loop.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice, Result};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use hyper::rt::{self, ReadBufCursor};

use super::backlog::Backlog;
use super::link::{Lent, Link, Output};

/// No more is taken in a direction while this much waits in it.
const QUEUE: usize = 128 * 1024;

/// One write may queue this much. A WebSocket moves the rest of its message after each partial write,
/// so short pieces would cost the square of the message's length.
const LONG_WRITE: usize = 2 * 1024 * 1024;

thread_local! {
    /// The connection that this thread is polling: the address of its queues, and its link.
    static POLLED: RefCell<Option<(usize, Lent)>> = const { RefCell::new(None) };
}

pub(super) fn polled_link() -> Option<(usize, Lent)> {
    POLLED.with_borrow(Clone::clone)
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
    bytes: Backlog,
    end: End,
    /// The protocol's task, if it waits for this queue.
    waiter: Option<Waker>,
}

impl Queue {
    /// Only the first end counts.
    fn end(&mut self, is_clean: bool) {
        if self.end == End::Open {
            self.end = if is_clean { End::Clean } else { End::Cut };
        }
    }
}

#[derive(Default)]
struct Queues {
    input: Queue,
    output: Queue,
    /// How much output the carrier has taken, and is still sending.
    sending: usize,
    /// The last write found no room, and the last one that did was taken only in part.
    is_behind: bool,
    is_torn: bool,
    /// The protocol has let go of the stream.
    is_dropped: bool,
    /// The connection's task.
    carrier: Option<Waker>,
}

impl Queues {
    fn wants_input(&self) -> bool {
        self.input.end == End::Open && self.input.bytes.len() < QUEUE && !self.is_dropped
    }

    fn can_read(&self) -> bool {
        self.input.end != End::Open || !self.input.bytes.is_empty()
    }

    fn can_write(&self) -> bool {
        self.output.end != End::Open || self.output.bytes.len() + self.sending < QUEUE
    }

    /// All that the carrier acts on. It need not be woken while this stays the same.
    fn work(&self) -> impl PartialEq + use<> {
        (self.wants_input(), self.output.bytes.is_empty(), self.output.end, self.is_dropped)
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Queues>>);

impl Shared {
    /// Acts on the queues, and then wakes the protocol if it can go on. No wake and no call on the socket
    /// is made under the lock, since the other thread would block on that.
    fn with<R>(&self, action: impl FnOnce(&mut Queues) -> R) -> R {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (outcome, can_read, can_write) =
            (action(&mut queues), queues.can_read(), queues.can_write());
        let due = [
            queues.input.waiter.take_if(|_| can_read),
            queues.output.waiter.take_if(|_| can_write),
        ];
        drop(queues);
        due.into_iter().flatten().for_each(Waker::wake);
        outcome
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The link, if its own connection is being polled.
    fn link(&self) -> Option<Lent> {
        polled_link().filter(|(address, _)| *address == self.address()).map(|(_, link)| link)
    }

    /// Acts on the queues, and wakes the connection's task if that gives it work.
    fn change<R>(&self, action: impl FnOnce(&mut Queues) -> R) -> R {
        let (outcome, carrier) = self.with(|queues| {
            let (before, outcome, after) = (queues.work(), action(queues), queues.work());
            (outcome, queues.carrier.take_if(|_| before != after))
        });
        carrier.into_iter().for_each(Waker::wake);
        outcome
    }

    fn poll_write_vectored(
        &self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        if let Some(link) = self.link() {
            return link.0.borrow_mut().poll_write_vectored(context, slices).map_err(Into::into);
        }
        self.change(|queues| {
            queues.is_behind = !queues.can_write();
            if queues.is_behind {
                queues.output.waiter = Some(context.waker().clone());
                return Poll::Pending;
            } else if queues.output.end != End::Open {
                return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
            }
            let mut taken = 0;
            for slice in slices {
                let len = slice.len().min(LONG_WRITE - taken);
                queues.output.bytes.push(&slice[..len]);
                taken += len;
            }
            queues.is_torn = taken < slices.iter().map(|slice| slice.len()).sum();
            Poll::Ready(Ok(taken))
        })
    }

    /// What is queued is sent with no further call, even after a drop.
    fn poll_flush(&self, context: &mut Context<'_>) -> Poll<bareloop::Result<()>> {
        self.link().map_or(Poll::Ready(Ok(())), |link| link.0.borrow_mut().poll_flush(context))
    }

    fn poll_shutdown(&self, context: &mut Context<'_>) -> Poll<bareloop::Result<()>> {
        if let Some(link) = self.link() {
            return link.0.borrow_mut().poll_shutdown(context);
        }
        self.change(|queues| queues.output.end(!queues.is_torn));
        Poll::Ready(Ok(()))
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

    /// Moves bytes both ways, and is ready when the stream is to end. `sending` keeps the output that
    /// the socket has yet to take.
    pub(super) fn poll(
        &self,
        link: &mut Link,
        sending: &mut Backlog,
        context: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        let Self(shared) = self;
        shared.with(|queues| queues.carrier = Some(context.waker().clone()));
        // The second read mostly finds nothing. With no limit, a flood of input would starve the output.
        for is_last in [false, true].into_iter().filter(|_| shared.with(|it| it.wants_input())) {
            let put = |bytes: &[u8]| shared.with(|queues| queues.input.bytes.push(bytes));
            match link.read(context, QUEUE, put)? {
                Poll::Ready(0) => shared.with(|queues| queues.input.end(true)),
                Poll::Ready(_) if is_last => context.waker().wake_by_ref(),
                Poll::Ready(_) => {}
                Poll::Pending => break,
            }
        }
        loop {
            let (end, is_dropped) = shared.with(|queues| {
                if sending.is_empty() {
                    *sending = std::mem::take(&mut queues.output.bytes);
                }
                queues.sending = sending.len();
                (queues.output.end, queues.is_dropped)
            });
            match end {
                End::Cut => return Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
                _ if !sending.is_empty() || link.output != Output::Flushed => {
                    ready!(link.send(context, sending))?;
                    continue;
                }
                End::Clean => ready!(link.poll_shutdown(context))?,
                End::Open => {}
            }
            return if is_dropped { Poll::Ready(Ok(())) } else { Poll::Pending };
        }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.0.with(|Queues { input, output, .. }| [input, output].map(|queue| queue.end(false)));
    }
}

impl rt::Read for Tunnel {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        if let Some(mut link) = self.0.link() {
            return Pin::new(&mut link).poll_read(context, buffer);
        }
        self.0.change(|queues| {
            if !queues.can_read() {
                queues.input.waiter = Some(context.waker().clone());
                return Poll::Pending;
            }
            let len = queues.input.bytes.read(buffer.remaining(), |bytes| buffer.put_slice(bytes));
            let is_cut = len == 0 && queues.input.end == End::Cut;
            Poll::Ready(if is_cut { Err(ErrorKind::ConnectionReset.into()) } else { Ok(()) })
        })
    }
}

impl rt::Write for Tunnel {
    crate::writes::write_methods!(poll_shutdown);

    fn is_write_vectored(&self) -> bool {
        true
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.change(|queues| {
            queues.output.end(!(queues.is_behind || queues.is_torn || std::thread::panicking()));
            queues.is_dropped = true;
        });
    }
}
