//! The service of an async server's worker: it takes connections in, and starts a task for each.
//!
//! They come from its own listener, or from a boss. Invariant: a connection is accepted only while
//! the worker has a permit for it, and leaves `arrivals` only when the runtime has room for it.

use alloc::collections::VecDeque;
use alloc::rc::Rc;
use core::cell::{Cell, OnceCell};

use crate::channel::Departure;
use crate::error::Result;
use crate::event_loop::{Core, Handle, Lent, STOPPED, Serve};
use crate::io::{ACCEPT_BUDGET, Acceptor, Socket};
use crate::memory::{Inline, Memory};
use crate::net::Listener;
use crate::observe::{Activity, Observer};
use crate::server::intake::{Intake, lend_intake};
use crate::sys::{Event, Platform};
use crate::task::{AsyncStream, Outcome, PollWrite, Runtime};
use crate::time::Instant;

struct Permits {
    left: Cell<u32>,
    /// Tells the boss, or the task that accepts, that a connection has ended.
    departure: OnceCell<Inline<dyn Departure>>,
}

impl Permits {
    fn new(count: u32) -> Rc<Self> {
        Rc::new(Self { left: count.into(), departure: OnceCell::new() })
    }
}

/// Counts a connection against `max_connections` until its task ends.
struct Permit(Rc<Permits>);

impl Permit {
    fn take(permits: &Rc<Permits>) -> Self {
        permits.left.update(|left| left - 1);
        Self(permits.clone())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.left.update(|left| left + 1);
        self.0.departure.get().inspect(|departure| departure(0));
    }
}

/// Starts the task of one connection.
fn start<P: Platform, T: Outcome, const SIZE: usize>(
    runtime: &Runtime<P, SIZE>,
    handler: Rc<impl AsyncFn(AsyncStream<P>) -> T + 'static>,
    mut stream: AsyncStream<P>,
    permit: Permit,
) -> Result<()> {
    // Another thread may take the last task first, and then this client has to be reset.
    stream.set_unfinished(true);
    runtime.spawn(async move {
        let _held = &permit;
        stream.set_unfinished(false);
        T::verdict(handler(stream).await.into_error())
    })?;
    Ok(())
}

/// Starts the task that accepts from `listener`, for up to `max_connections` at a time.
pub(super) fn accept_in_task<P: Platform, T: Outcome, const SIZE: usize>(
    runtime: &Runtime<P, SIZE>,
    listener: Listener<P>,
    max_connections: u32,
    handler: impl AsyncFn(AsyncStream<P>) -> T + 'static,
) -> Result<()> {
    let (listener, permits) = (runtime.listen(listener)?, Permits::new(max_connections));
    let (handler, own, paused) = (Rc::new(handler), runtime.clone(), runtime.clone());
    permits.departure.get_or_init(|| Inline::new(move |_| paused.resume_accepting()));
    runtime.spawn(async move {
        loop {
            match listener.accept_if(|| permits.left.get() > 0).await {
                // If its task cannot start, that client is reset, and the listener lives.
                Ok(stream) => _ = start(&own, handler.clone(), stream, Permit::take(&permits)),
                Err(error) => return if error == STOPPED { Ok(()) } else { Err(error) },
            }
        }
    })?;
    Ok(())
}

pub(crate) struct TaskSpawner<H, P: Platform, const SIZE: usize> {
    pub(super) acceptor: Acceptor<P>,
    /// What a boss has handed over. It sends no more than there are permits, so this never grows.
    arrivals: VecDeque<Socket<P::Fd>>,
    permits: Rc<Permits>,
    /// The runtime and the handler. They are made after the loop, so this is set then.
    pub(super) serving: Option<(Runtime<P, SIZE>, Rc<H>)>,
    is_arrival_next: bool,
    handle: Handle,
}

impl<H, P: Platform, const SIZE: usize> TaskSpawner<H, P, SIZE> {
    pub(super) fn new(
        memory: &mut Memory,
        handle: Handle,
        max_permits: u32,
        has_boss: bool,
    ) -> Self {
        Self {
            acceptor: Acceptor::new(memory, 1),
            arrivals: VecDeque::with_capacity(if has_boss { max_permits as usize } else { 0 }),
            permits: Permits::new(max_permits),
            serving: None,
            is_arrival_next: false,
            handle,
        }
    }

    fn want_slot(&self, is_wanted: bool) {
        self.serving.iter().for_each(|(runtime, _)| runtime.want_slot(is_wanted));
    }

    fn has_client(&self) -> bool {
        !self.arrivals.is_empty() && self.can_start()
            || self.acceptor.has_backlog(|_| self.can_start())
    }

    fn can_start(&self) -> bool {
        self.permits.left.get() > 0 && self.serving.as_ref().is_some_and(|it| it.0.has_room())
    }
}

impl<H, P: Platform, const SIZE: usize> Intake<P> for TaskSpawner<H, P, SIZE> {
    fn arrive(&mut self, socket: Socket<P::Fd>, departure: Inline<dyn Departure>) {
        self.permits.departure.get_or_init(|| departure);
        self.arrivals.push_back(socket);
    }

    fn drain(&mut self) -> bool {
        self.acceptor.is_closing = true;
        self.acceptor.is_empty() && self.arrivals.is_empty()
    }
}

impl<H, T: Outcome, P: Platform, const SIZE: usize> Serve<P> for TaskSpawner<H, P, SIZE>
where
    H: AsyncFn(AsyncStream<P>) -> T + 'static,
{
    fn lend(&mut self) -> Lent<'_> {
        lend_intake(self)
    }

    #[inline]
    fn has_current(&self) -> bool {
        self.is_arrival_next || self.acceptor.has_current()
    }

    #[inline(never)]
    fn work<O: Observer>(&mut self, core: &mut Core<P, O>, event: Option<Event>) {
        event.into_iter().for_each(|event| self.acceptor.notice(event, ACCEPT_BUDGET));
        let has_room = self.can_start();
        let socket = match core::mem::take(&mut self.is_arrival_next) {
            true => Ok(self.arrivals.pop_front()),
            false => self
                .acceptor
                .step(&mut core.selector, &mut core.observer, |_| has_room)
                .map(|it| it.map(|(_, socket)| socket)),
        };
        // After an error that client is reset, and the listener lives.
        let started = socket.and_then(|socket| {
            let Some((socket, (runtime, handler))) = socket.zip(self.serving.as_ref()) else {
                return Ok(());
            };
            let permit = Permit::take(&self.permits);
            start(runtime, handler.clone(), runtime.adopt_accepted(socket)?, permit)
        });
        core.check(Activity::Accept, started);
        if !self.acceptor.is_empty() {
            let is_short = self.acceptor.is_short();
            self.want_slot(is_short);
        }
    }

    fn begin_pass(&mut self) {
        self.handle.take_shortage().into_iter().for_each(|is_short| self.want_slot(is_short));
    }

    fn has_backlog(&self) -> bool {
        self.handle.has_word_of_shortage() || self.has_client()
    }

    fn take_next(&mut self) -> bool {
        if !self.has_client() {
            return false;
        }
        self.is_arrival_next = !self.arrivals.is_empty();
        self.is_arrival_next || self.acceptor.take_next(|_| true, ACCEPT_BUDGET)
    }

    fn deadline(&self) -> Option<Instant> {
        self.acceptor.backoff.retry_at
    }

    fn expire<O: Observer>(&mut self, core: &mut Core<P, O>, now: Instant) {
        let outcome = self.acceptor.expire(&mut core.selector, now);
        core.check(Activity::Accept, outcome);
    }

    fn stop<O: Observer>(&mut self, core: &mut Core<P, O>) {
        self.serving = None;
        self.arrivals.clear();
        self.acceptor.close(&mut core.selector);
    }
}
