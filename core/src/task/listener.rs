//! Listeners whose accepts are futures.

use core::task::{Context, Poll, ready};

use super::operation::{READ, SHARED, WaiterKey};
use super::runtime::Runtime;
use super::socket::{CLOSED, Socket};
use super::stream::AsyncStream;
use super::users::Origin;
use crate::address::Address;
use crate::error::{ErrorKind, Result};
use crate::event_loop::STOPPED;
use crate::io::{self, Reason};
use crate::net::Listener;
use crate::observe::Activity;
use crate::opaque::opaque_debug;
use crate::queue::NIL;
use crate::sys::{Errno, Native, Platform};

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Takes over a listener. If there are `max_sockets` already, or the loop is shutting down,
    /// this closes the listener and fails.
    pub fn listen(&self, listener: Listener<P>) -> Result<AsyncListener<P>> {
        Socket::new(&self.reactor, io::Socket::adopt(listener), Origin::Adopted).map(AsyncListener)
    }
}

/// A TCP or Unix listener on a [`Runtime`]. Any number of tasks can wait on it. Clones refer to the
/// same listener, and dropping the last one closes it.
#[derive(Clone)]
pub struct AsyncListener<P: Platform = Native>(Socket<P>);

impl<P: Platform> AsyncListener<P> {
    /// Waits for the next connection. Dropping the future loses no connection.
    ///
    /// A full server pauses here, and does not fail. This waits while there are `max_sockets`, and
    /// while the process is out of descriptors, which it reports to the error hook. If you spawned
    /// a task after the last accept, it also waits until there is room to spawn another.
    ///
    /// In a shutdown it gives the clients that the kernel has accepted, and then fails with `Closed`.
    pub fn accept(&mut self) -> impl Future<Output = Result<AsyncStream<P>>> {
        self.0.future::<READ, _>(poll_accept)
    }

    /// Works like [`Self::accept`], by polling instead of with a future.
    pub fn poll_accept(&self, context: &mut Context<'_>) -> Poll<Result<AsyncStream<P>>> {
        poll_accept(&self.0, context, None)
    }

    /// Returns the address that it listens on, with the port that the kernel chose.
    pub fn local_address(&self) -> Result<Address> {
        self.0.local_address()
    }
}

fn poll_accept<P: Platform>(
    listener: &Socket<P>,
    context: &mut Context<'_>,
    mut place: Option<&mut WaiterKey>,
) -> Poll<Result<AsyncStream<P>>> {
    let reactor = &listener.reactor;
    reactor.move_on();
    let (executor, sockets) = (&reactor.executor, &reactor.sockets);
    let is_full = sockets.borrow().table.is_full() || executor.lacks_task_for_connection();
    let is_last = executor.is_draining() && sockets.borrow().accepts_left == 0;
    let accept = |listener: &mut io::Socket<P::Fd>| match (is_last, is_full) {
        (true, _) => Err(CLOSED),
        (_, true) => Err(Errno::new(ErrorKind::Full)),
        _ => listener.accept().map_err(|errno| {
            if errno.kind == ErrorKind::WouldBlock && executor.is_draining() {
                CLOSED
            } else {
                errno
            }
        }),
    };
    loop {
        let polled =
            listener.poll_call::<READ, SHARED, _>(context, place.as_deref_mut(), "accept", accept);
        // Only a listener that may have a client gets as far as being starved.
        reactor.want_slot(listener.with(|it| it.status.is_starved()) == Ok(true));
        if executor.trail.task() != NIL {
            sockets.borrow_mut().tasks.reach(executor.trail.task()).is_accepting =
                polled.is_pending();
        }
        let accepted = ready!(polled).inspect_err(|error| {
            if *error == STOPPED {
                reactor.close(listener.key, Reason::Cut);
            }
        })?;
        let left = sockets.borrow().accepts_left.saturating_sub(executor.is_draining().into());
        sockets.borrow_mut().accepts_left = left;
        reactor.sockets.borrow_mut().table.backoff.note_accept(true);
        reactor.executor.note_accept();
        match Socket::new(reactor, accepted, Origin::Accepted) {
            Ok(socket) => return Poll::Ready(Ok(AsyncStream(socket))),
            // Only that client is lost.
            Err(error) => reactor.report_shortage(Activity::Accept, error),
        }
    }
}

opaque_debug!([P: Platform] AsyncListener<P>);
