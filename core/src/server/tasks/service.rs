//! The service of an async server's worker: it takes connections in, and starts a task for each.
//!
//! They come from its own listener, or from a boss. It wraps the worker's channels, if that has any.
//!
//! Invariant: a connection is accepted only while the worker has a permit for it, and leaves `arrivals`
//! only when the runtime has room for it.

use alloc::collections::VecDeque;
use alloc::rc::Rc;
use core::cell::{Cell, OnceCell};

use crate::channel::Departure;
use crate::error::Result;
use crate::event_loop::{Core, EventLoop, Handle, Lent, Room, Serve, Service};
use crate::io::{ACCEPT_BUDGET, Acceptor, LISTENER_TOKENS, Socket};
use crate::memory::{Inline, Memory};
use crate::net::Listener;
use crate::observe::{Activity, Observer};
use crate::queue::Key;
use crate::server::intake::{Intake, lend_intake};
use crate::sys::{Event, Platform};
use crate::task::{AsyncStream, Outcome, PollWrite, Runtime, RuntimeConfig, Tasks};
use crate::time::Instant;

/// The token of its listener. Those of the channels' listeners have nothing in their high half.
const TOKEN: u64 = 1 << 32 | LISTENER_TOKENS as u64;

struct Permits {
    left: Cell<u32>,
    /// Tells the boss that a connection has ended.
    departure: OnceCell<Inline<dyn Departure>>,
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

pub struct TaskSpawner<S, H, P: Platform, const SIZE: usize> {
    inner: S,
    acceptor: Acceptor<P>,
    /// What a boss has handed over. It sends no more than there are permits, so this never grows.
    arrivals: VecDeque<Socket<P::Fd>>,
    permits: Rc<Permits>,
    /// The runtime and the handler. They are made after the loop, so this is set then.
    serving: Option<(Runtime<P, SIZE>, Rc<H>)>,
    is_arrival_next: bool,
    /// Where its boss leaves word of a shortage. `None` if it has a listener instead.
    handle: Option<Handle>,
}

/// The service of a worker that gives clients to async functions of type `H`, beside the service `S`.
pub(super) type Spawning<S, H, P, const SIZE: usize> = Tasks<TaskSpawner<S, H, P, SIZE>, P>;

impl<S: Service<P> + 'static, P: Platform, O: Observer> EventLoop<S, P, O> {
    /// Adds a runtime that serves up to `max_connections` clients of `listener`, or else of a boss.
    pub(super) fn with_spawner<H, T: Outcome, const SIZE: usize>(
        self,
        config: RuntimeConfig<SIZE>,
        max_connections: u32,
        listener: Option<Listener<P>>,
        factory: impl FnOnce(Runtime<P, SIZE>) -> H,
    ) -> Result<EventLoop<Spawning<S, H, P, SIZE>, P, O>>
    where
        H: AsyncFn(AsyncStream<P>) -> T + 'static,
    {
        let mut acceptor = Acceptor::new(&mut Memory::allocate(Acceptor::<P>::memory_size(1))?, 1);
        acceptor.first_token = TOKEN;
        let has_boss = listener.map(|listener| acceptor.add(0, listener)).transpose()?.is_none();
        let handle = has_boss.then(|| self.handle());
        let spawner = |inner| TaskSpawner {
            inner,
            acceptor,
            arrivals: VecDeque::with_capacity(if has_boss { max_connections as usize } else { 0 }),
            permits: Rc::new(Permits { left: max_connections.into(), departure: OnceCell::new() }),
            serving: None,
            is_arrival_next: false,
            handle,
        };
        let (mut event_loop, runtime) = self.wrap_service(spawner).with_runtime(config)?;
        runtime.note_listener(!has_boss);
        event_loop.service.inner.serving = Some((runtime.clone(), factory(runtime).into()));
        Ok(event_loop)
    }
}

impl<S, H, T: Outcome, P: Platform, const SIZE: usize> TaskSpawner<S, H, P, SIZE>
where
    H: AsyncFn(AsyncStream<P>) -> T + 'static,
{
    fn runtime(&self) -> Option<&Runtime<P, SIZE>> {
        self.serving.as_ref().map(|(runtime, _)| runtime)
    }

    fn want_slot(&self, is_wanted: bool) {
        self.runtime().inspect(|runtime| runtime.want_slot(is_wanted));
    }

    fn has_client(&self) -> bool {
        !self.arrivals.is_empty() && self.can_start()
            || self.acceptor.has_backlog(|_| self.can_start())
    }

    fn can_start(&self) -> bool {
        self.permits.left.get() > 0 && self.runtime().is_some_and(Runtime::has_room)
    }

    fn is_client_next(&self) -> bool {
        self.is_arrival_next || self.acceptor.has_current()
    }

    /// Takes one client in, or pauses or resumes its listener.
    #[inline(never)]
    fn take_client<O: Observer>(&mut self, core: &mut Core<P, O>, event: Option<Event>) {
        event.into_iter().for_each(|event| self.acceptor.notice(event, ACCEPT_BUDGET));
        let has_room = self.can_start();
        let socket = match core::mem::take(&mut self.is_arrival_next) {
            true => Ok(self.arrivals.pop_front()),
            false => self
                .acceptor
                .step(&mut core.selector, &mut core.observer, |_| has_room)
                .map(|it| it.map(|(_, socket)| socket)),
        };
        let Some((runtime, handler)) = &self.serving else { return };
        // After an error that client is reset, and the listener lives.
        let started = socket.and_then(|socket| {
            let Some(socket) = socket else { return Ok(()) };
            let permit = Permit::take(&self.permits);
            start(runtime, handler.clone(), runtime.adopt_accepted(socket)?, permit)
        });
        core.check(Activity::Accept, started);
        match self.acceptor.is_empty() {
            true => runtime.note_listener(false),
            false => runtime.want_slot(self.acceptor.is_short()),
        }
    }
}

impl<S, H, P: Platform, const SIZE: usize> Intake<P> for TaskSpawner<S, H, P, SIZE> {
    fn arrive(&mut self, socket: Socket<P::Fd>, departure: Inline<dyn Departure>) {
        self.permits.departure.get_or_init(|| departure);
        self.arrivals.push_back(socket);
    }

    fn drain(&mut self) -> bool {
        self.arrivals.is_empty()
    }
}

impl<S, H, T: Outcome, P: Platform, const SIZE: usize> Serve<P> for TaskSpawner<S, H, P, SIZE>
where
    S: Serve<P> + 'static,
    H: AsyncFn(AsyncStream<P>) -> T + 'static,
{
    fn lend(&mut self) -> Lent<'_> {
        if self.handle.is_some() { lend_intake(self) } else { self.inner.lend() }
    }

    #[inline]
    fn has_current(&self) -> bool {
        self.is_client_next() || self.inner.has_current()
    }

    #[inline]
    fn work<O: Observer>(&mut self, core: &mut Core<P, O>, event: Option<Event>) {
        match event.map_or(self.is_client_next(), |event| event.token() == TOKEN) {
            true => self.take_client(core, event),
            false => self.inner.work(core, event),
        }
    }

    fn has_backlog(&self) -> bool {
        self.handle.as_ref().is_some_and(Handle::has_word_of_shortage)
            || self.has_client()
            || self.inner.has_backlog()
    }

    fn begin_turn(&mut self) {
        self.inner.begin_turn();
    }

    fn begin_pass(&mut self) {
        match &self.handle {
            Some(handle) => handle.take_shortage().into_iter().for_each(|it| self.want_slot(it)),
            None => self.acceptor.is_closing = self.runtime().is_none_or(Runtime::is_shutting_down),
        }
        self.inner.begin_pass();
    }

    fn admit_task<O: Observer>(&mut self, core: &mut Core<P, O>) -> bool {
        self.inner.admit_task(core)
    }

    fn holds_tasks(&self) -> bool {
        self.inner.holds_tasks()
    }

    fn admits_timer(&self) -> bool {
        self.inner.admits_timer()
    }

    fn room_on(&mut self, source: Key) -> Room {
        self.inner.room_on(source)
    }

    fn take_next(&mut self) -> bool {
        if !self.has_client() {
            return self.inner.take_next();
        }
        self.is_arrival_next = !self.arrivals.is_empty();
        self.is_arrival_next || self.acceptor.take_next(|_| true, ACCEPT_BUDGET)
    }

    fn deadline(&self) -> Option<Instant> {
        Instant::earliest(self.acceptor.backoff.retry_at, self.inner.deadline())
    }

    fn expire<O: Observer>(&mut self, core: &mut Core<P, O>, now: Instant) {
        let outcome = self.acceptor.expire(&mut core.selector, now);
        core.check(Activity::Accept, outcome);
        self.inner.expire(core, now);
    }

    fn stop<O: Observer>(&mut self, core: &mut Core<P, O>) {
        self.serving = None;
        self.arrivals.clear();
        self.acceptor.close(&mut core.selector);
        self.inner.stop(core);
    }
}
