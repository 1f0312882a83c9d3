//! The service of an async server's worker: it takes connections in, and starts a task for each.
//!
//! They come from its own listener, or from a boss. Invariant: a connection is accepted only while
//! the worker has a seat for it, and leaves `arrivals` only when the runtime has room for it.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::rc::Rc;
use core::cell::{Cell, OnceCell};

use crate::channel::Departure;
use crate::error::Result;
use crate::event_loop::{Core, Lent, Serve};
use crate::io::{Accepted, Acceptor, Socket};
use crate::memory::{Inline, Memory};
use crate::observe::{Activity, Budget, Observation, Observer, Shortage};
use crate::sys::{Event, Platform};
use crate::task::{AsyncStream, Outcome, PollWrite, Runtime};
use crate::time::Instant;

/// How many connections a listener gives in one turn.
const ACCEPT_BUDGET: u32 = 16;

#[derive(Default)]
struct Seats {
    taken: Cell<u32>,
    /// Tells the boss, if there is one, that a connection has ended.
    departure: OnceCell<Inline<dyn Departure>>,
}

/// Counts a connection against `max_connections` until its task ends.
struct Seat(Rc<Seats>);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.taken.update(|taken| taken - 1);
        self.0.departure.get().inspect(|departure| departure());
    }
}

/// A runtime and a handler, with their types erased.
trait Host<P: Platform> {
    fn has_room(&self) -> bool;
    fn start(&self, socket: Socket<P::Fd>, seat: Seat) -> Result<()>;
}

impl<P: Platform, H, T: Outcome, const SIZE: usize> Host<P> for (Runtime<P, SIZE>, Rc<H>)
where
    H: AsyncFn(AsyncStream<P>) -> T + 'static,
{
    fn has_room(&self) -> bool {
        self.0.has_room()
    }

    fn start(&self, socket: Socket<P::Fd>, seat: Seat) -> Result<()> {
        let (mut stream, handler) = (self.0.adopt_accepted(socket)?, self.1.clone());
        // Another thread may take the last task first, and then this client has to be reset.
        stream.set_unfinished(true);
        self.0.spawn(async move {
            let _held = &seat;
            stream.set_unfinished(false);
            T::verdict(handler(stream).await.into_error())
        })?;
        Ok(())
    }
}

enum Errand {
    Accept { listener: u32, budget: u32 },
    StartArrival,
    Resume,
}

pub(crate) struct Reception<P: Platform> {
    pub(super) acceptor: Acceptor<P>,
    /// What a boss has handed over. It sends no more than there are seats, so this never grows.
    arrivals: VecDeque<Socket<P::Fd>>,
    seats: Rc<Seats>,
    max_seats: u32,
    /// The runtime is made after the loop, so this is set then.
    host: Option<Box<dyn Host<P>>>,
    in_hand: Option<Errand>,
    is_paused: bool,
}

impl<P: Platform> Reception<P> {
    pub(super) const MEMORY_SIZE: usize = Acceptor::<P>::memory_size(1);

    pub(super) fn new(memory: &mut Memory, max_seats: u32, has_boss: bool) -> Self {
        Self {
            acceptor: Acceptor::new(memory, 1),
            arrivals: VecDeque::with_capacity(if has_boss { max_seats as usize } else { 0 }),
            seats: Rc::default(),
            max_seats,
            host: None,
            in_hand: None,
            is_paused: false,
        }
    }

    pub(super) fn open<T: Outcome, const SIZE: usize>(
        &mut self,
        runtime: Runtime<P, SIZE>,
        handler: impl AsyncFn(AsyncStream<P>) -> T + 'static,
    ) {
        self.host = Some(Box::new((runtime, Rc::new(handler))));
    }

    /// Takes a connection from a boss, and calls `departure` when any such has ended.
    pub(super) fn arrive(&mut self, socket: Socket<P::Fd>, departure: impl Departure + 'static) {
        self.seats.departure.get_or_init(|| Inline::new(departure));
        self.arrivals.push_back(socket);
    }

    /// Drains the listener, and returns whether every client has been given a task.
    pub(super) fn drain(&mut self) -> bool {
        self.acceptor.is_closing = true;
        self.acceptor.is_empty() && self.arrivals.is_empty()
    }

    fn can_start(&self) -> bool {
        self.seats.taken.get() < self.max_seats
            && self.host.as_ref().is_some_and(|it| it.has_room())
    }

    fn next_errand(&self) -> Option<Errand> {
        if let Some(listener) = self.acceptor.draining() {
            Some(Errand::Accept { listener, budget: ACCEPT_BUDGET })
        } else if !self.arrivals.is_empty() {
            self.can_start().then_some(Errand::StartArrival)
        } else {
            (self.is_paused && self.can_start()).then_some(Errand::Resume)
        }
    }

    /// After an error that client is reset, and the listener lives.
    fn start<O: Observer>(&mut self, core: &mut Core<P, O>, socket: Option<Socket<P::Fd>>) {
        if let (Some(host), Some(socket)) = (&self.host, socket) {
            self.seats.taken.update(|taken| taken + 1);
            core.check(Activity::Accept, host.start(socket, Seat(self.seats.clone())));
        }
    }

    fn set_paused<O: Observer>(&mut self, core: &mut Core<P, O>, is_paused: bool) {
        if is_paused {
            core.observer.observe(Observation::Waited(Shortage::Connections));
        }
        self.is_paused = is_paused;
        let outcome = self.acceptor.set_accepting(&mut core.selector, !is_paused);
        core.check(Activity::Accept, outcome);
    }

    fn accept<O: Observer>(&mut self, core: &mut Core<P, O>, listener: u32, budget: u32) {
        if !self.can_start() {
            return self.set_paused(core, true);
        }
        match self.acceptor.accept(&mut core.selector, listener) {
            Accepted::Connection(socket) => self.start(core, Some(socket)),
            Accepted::Missed => {}
            Accepted::Nothing => return,
            Accepted::Paused(outcome) => return core.check(Activity::Accept, outcome),
        }
        match budget {
            1 => core.observer.observe(Observation::BudgetSpent(Budget::Channel)),
            _ => self.in_hand = Some(Errand::Accept { listener, budget: budget - 1 }),
        }
    }
}

impl<P: Platform> Serve<P> for Reception<P> {
    fn lend(&mut self) -> Lent<'_> {
        Lent { value: self, view: &(), runtime: None, handlers: None }
    }

    #[inline]
    fn has_in_hand(&self) -> bool {
        self.in_hand.is_some()
    }

    #[inline(never)]
    fn work<O: Observer>(&mut self, core: &mut Core<P, O>, event: Option<Event>) {
        let listener = event.map(|event| self.acceptor.notice(event));
        let noticed = listener.map(|listener| Errand::Accept { listener, budget: ACCEPT_BUDGET });
        match noticed.or(self.in_hand.take()) {
            Some(Errand::Accept { listener, budget }) => self.accept(core, listener, budget),
            Some(Errand::StartArrival) => {
                let socket = self.arrivals.pop_front();
                self.start(core, socket);
            }
            Some(Errand::Resume) => self.set_paused(core, false),
            None => {}
        }
    }

    fn has_backlog(&self) -> bool {
        self.next_errand().is_some()
    }

    fn take_next(&mut self) -> bool {
        self.in_hand = self.next_errand();
        self.in_hand.is_some()
    }

    fn deadline(&self) -> Option<Instant> {
        self.acceptor.backoff.retry_at
    }

    fn expire<O: Observer>(&mut self, core: &mut Core<P, O>, now: Instant) {
        if self.acceptor.backoff.take_due(now) {
            self.set_paused(core, false);
        }
    }

    fn stop<O: Observer>(&mut self, core: &mut Core<P, O>) {
        self.host = None;
        self.arrivals.clear();
        self.acceptor.close(&mut core.selector);
    }
}
