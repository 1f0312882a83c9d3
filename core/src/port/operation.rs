//! An operation before it starts, the three ways to start it, and the ticket that cancels it.

use core::task::Poll;
use core::time::Duration;

use super::attempt::{Attempt, Perform, Stored};
use super::closing::PendingReset;
use super::handles::Socket;
use super::kinds::{Kind, Move};
use super::shared::PortCore;
use crate::error::{Error, Result};
use crate::event_loop::off_loop::OwedJob;
use crate::io::Direction;
use crate::memory::{Shared, check_capture};
use crate::opaque::opaque_debug;
use crate::queue::Key;
use crate::sync::Rejected;
use crate::sync::{Awaited, Pending, forget_failure, nesting, polling};
use crate::sys::{Native, Platform};

/// An accept, a connect, a read or a write that has not started yet. It starts when you say where
/// its result goes, with [`Self::then`], [`Self::future`] or `.await`.
#[must_use = "nothing starts until `then`, `future` or `.await`"]
pub struct Operation<K, P: Platform = Native> {
    socket: Socket<P>,
    kind: K,
    timeout: Option<Duration>,
}

struct Started<K, F, P: Platform> {
    kind: K,
    handler: F,
    socket: Socket<P>,
}

impl<P: Platform, K: Kind<P>, F: FnOnce(K::Output) + Send + 'static> Perform<P>
    for Started<K, F, P>
{
    const DIRECTION: Direction = K::DIRECTION;
    const IS_ACCEPT: bool = K::IS_ACCEPT;

    #[inline(always)]
    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>> {
        self.kind.attempt(attempt)
    }

    #[inline(always)]
    fn deliver(self, result: Result<()>) {
        (self.handler)(self.kind.finish(self.socket, result));
    }
}

impl<K: Send, F: Send, P: Platform> Stored for Started<K, F, P> {
    fn shares_socket(&self) -> bool {
        self.socket.0.is_shared()
    }
}

impl<B, A, P: Platform> Operation<Move<B, A>, P> {
    /// Makes the operation go on until every byte of the buffer, or of all its parts, has moved.
    pub fn whole(mut self) -> Self {
        self.kind.whole = true;
        self
    }
}

impl<K: Kind<P>, P: Platform> Operation<K, P> {
    pub(super) fn new(socket: Socket<P>, kind: K) -> Self {
        check_capture::<K::Buffer>();
        Self { socket, kind, timeout: None }
    }

    /// Makes the operation fail with `TimedOut` if it has not finished after `timeout`. The socket
    /// stays usable.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Starts the operation, and has `handler` called with its result exactly once, on one of the
    /// port's threads.
    ///
    /// If you call this from another of the port's handlers and the result is ready at once,
    /// `handler` is called inside this call, up to 16 nested calls deep.
    ///
    /// # Errors
    /// The buffer is handed back with `Closed` if the socket is closed. It is handed back with
    /// `AlreadyExists` if the socket has an operation in the same direction whose handler has not
    /// yet been called. A write that is refused resets the peer, unless you [take its buffer
    /// back](Rejected::into_inner).
    #[inline(always)]
    pub fn then<F: FnOnce(K::Output) + Send + 'static>(
        self,
        handler: F,
    ) -> Result<Ticket<P>, Rejected<K::Buffer>> {
        check_capture::<F>();
        let Self { socket, kind, timeout } = self;
        let Some(debt) = OwedJob::for_operation() else {
            return start(socket, kind, timeout, handler);
        };
        core::hint::cold_path();
        start(socket, kind, timeout, move |output| {
            let _working = debt.work_off();
            handler(output);
        })
    }

    /// Starts the operation, and returns a future for its result. Fails as [`Self::then`] does, and
    /// if `max_futures` are in use.
    pub fn future(self) -> Result<Pending<K::Output>, Rejected<K::Buffer>> {
        let port = &self.socket.0.port;
        match port.results.pending(port.address(), "too many futures are held: max_futures") {
            // Its handler only fills a `Pending`, and so can run on the thread that cancels it.
            Ok((pending, fill)) => self.then(fill).map(|Ticket { port, key, serial, .. }| {
                pending.withdrawn_by(move || port.cancel(key, K::DIRECTION, serial, true))
            }),
            Err(error) => Err(refuse(self.socket, self.kind, error)),
        }
    }
}

#[inline(always)]
fn start<K: Kind<P>, P: Platform>(
    socket: Socket<P>,
    kind: K,
    timeout: Option<Duration>,
    handler: impl FnOnce(K::Output) + Send + 'static,
) -> Result<Ticket<P>, Rejected<K::Buffer>> {
    let (port, key) = (socket.0.port.clone(), socket.0.key);
    let deadline = timeout.map(|timeout| port.platform.now() + timeout);
    if let Err(error) = port.parker.check() {
        return Err(refuse(socket, kind, error));
    }
    let state = port.state.lock();
    if let Some(error) = state.table[key.index].obstacle(K::DIRECTION) {
        drop(state);
        return Err(refuse(socket, kind, error));
    }
    let may_deliver = || nesting() == (port.address(), true);
    let serial = port.run(state, key, deadline, may_deliver, |_| {
        if K::DIRECTION == Direction::Write {
            polling::note(polling::HAS_WRITTEN);
            forget_failure();
        }
        Started { kind, handler, socket }
    });
    Ok(Ticket { port, key, direction: K::DIRECTION, serial })
}

#[cold]
fn refuse<K: Kind<P>, P: Platform>(
    socket: Socket<P>,
    kind: K,
    error: Error,
) -> Rejected<K::Buffer> {
    let rejected = Rejected::new(kind.into_buffer(), error);
    match K::DIRECTION {
        Direction::Write => rejected.leaving(PendingReset::of_refusal(&socket.0)),
        Direction::Read => OwedJob::refuse(rejected),
    }
}

/// Awaiting an operation starts it, as [`Operation::future`] does.
impl<K: Kind<P>, P: Platform> IntoFuture for Operation<K, P> {
    type Output = Result<K::Output, Rejected<K::Buffer>>;
    type IntoFuture = Awaited<K::Output, K::Buffer>;

    fn into_future(self) -> Self::IntoFuture {
        Awaited::new(self.future())
    }
}

/// Identifies an operation that has started, so that you can cancel it. Dropping the ticket does
/// not cancel it.
#[derive(Clone)]
pub struct Ticket<P: Platform = Native> {
    port: Shared<PortCore<P>>,
    key: Key,
    direction: Direction,
    serial: u64,
}

impl<P: Platform> Ticket<P> {
    /// Ends the operation with `Cancelled`, and leaves the socket usable. Returns false, and does
    /// nothing, if it had already ended.
    pub fn cancel(&self) -> bool {
        self.port.cancel(self.key, self.direction, self.serial, false)
    }
}

opaque_debug!([K, P: Platform] Operation<K, P>, [P: Platform] Ticket<P>);
