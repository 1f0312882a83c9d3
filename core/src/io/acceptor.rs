//! Listeners that accept for as long as their loop has room, with no call from the user.
//!
//! They are level-triggered, so a spent budget needs no record. Invariant: while the loop cannot
//! take a listener's clients, it is registered for nothing, and they do not wake the loop.
//!
//! In a graceful shutdown the listeners *drain*: each is closed when its backlog is found empty.

use super::backoff::Backoff;
use super::kind::Direction;
use super::socket::Socket;
use super::status::FailureClass;
use super::table::LISTENER_TOKENS;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{FixedVec, Memory, size_of_array};
use crate::net::Listener;
use crate::observe::{Budget, Observation, Observer, Shortage};
use crate::selector::Selector;
use crate::sys::{Event, Interest, Platform, Poller, System, Trigger, Watch};
use crate::time::Instant;

/// How many clients a shutdown still accepts, for each listener: the default backlog, as Linux
/// counts it. Without a limit, new clients could keep a listener open.
pub(crate) const MAX_BACKLOG: u32 = 4097;

struct Listening<P: Platform> {
    socket: Socket<P::Fd>,
    service: u8,
    /// How many more clients it may give while it drains.
    left: u32,
    /// What the poller has been told, if anything.
    interest: Option<Interest>,
}

/// A connection, and the service that it is for.
pub(crate) type Client<P> = (u8, Socket<<P as System>::Fd>);

/// How many connections a boss or an async worker accepts in one turn.
pub(crate) const ACCEPT_BUDGET: u32 = 16;

pub(crate) struct Acceptor<P: Platform> {
    listeners: FixedVec<Option<Listening<P>>>,
    /// The token of its first listener. The high half tells it from another acceptor on the same loop.
    pub(crate) first_token: u64,
    /// Its retry also applies changes that were made where the poller was out of reach.
    pub(crate) backoff: Backoff,
    /// It takes no new listeners, and those that it has are draining or closed.
    pub(crate) is_closing: bool,
    /// A listener is paused until its service has room.
    pub(crate) awaits_room: bool,
    /// It has paused because the kernel is short of something. Its owner may take this note.
    pub(crate) has_starved: bool,
    /// The listener that is giving clients, and how many more it may give in this turn.
    current: Option<(usize, u32)>,
    /// An event has said that a client waits, and none has been accepted since.
    has_client: bool,
}

impl<P: Platform> Acceptor<P> {
    pub(crate) const fn memory_size(capacity: u32) -> usize {
        size_of_array::<Option<Listening<P>>>(capacity as usize)
    }

    pub(crate) fn new(memory: &mut Memory, capacity: u32) -> Self {
        let listeners = FixedVec::new(memory, capacity as usize);
        Self {
            listeners,
            first_token: LISTENER_TOKENS.into(),
            backoff: Backoff::default(),
            is_closing: false,
            awaits_room: false,
            has_starved: false,
            current: None,
            has_client: false,
        }
    }

    /// Takes a listener, and makes the retry that registers it due now.
    pub(crate) fn add(&mut self, service: u8, listener: Listener<P>) -> Result<()> {
        debug_assert!(!self.is_closing);
        let (position, capacity) = (self.listeners.len() as u32, self.listeners.capacity() as u32);
        if position == capacity {
            return Err(Error::full("the listener table is full: max_listeners", capacity));
        }
        let socket = Socket::adopt(listener);
        *self.listeners.reach(position) =
            Some(Listening { socket, service, left: MAX_BACKLOG, interest: None });
        self.backoff.retry_at = Some(Instant::ZERO);
        Ok(())
    }

    /// Whether it has no listener left.
    pub(crate) fn is_empty(&self) -> bool {
        self.listeners.iter().all(Option::is_none)
    }

    /// A listener that is draining, and not paused. No event says that it is empty.
    #[inline]
    fn draining(&self) -> Option<usize> {
        let is_due = |one: &Option<Listening<P>>| {
            one.as_ref().is_some_and(|one| one.interest == Some(Interest::READ))
        };
        let may_try = self.is_closing && self.backoff.retry_at.is_none();
        may_try.then(|| self.listeners.iter().position(is_due))?
    }

    pub(crate) fn close(&mut self, selector: &mut Selector<P>) {
        (self.is_closing, self.awaits_room) = (true, false);
        self.listeners.iter_mut().for_each(|place| Self::close_one(selector, place));
    }

    fn close_one(selector: &mut Selector<P>, place: &mut Option<Listening<P>>) {
        place.take().inspect(|it| selector.poller.forget(P::borrow(&it.socket.fd)));
    }

    /// Turns to the event's listener.
    pub(crate) fn notice(&mut self, event: Event, budget: u32) {
        let position = (event.token() as u32 - LISTENER_TOKENS) as usize;
        if let Some(listening) =
            self.listeners[position].as_mut().filter(|_| event.refusal().is_some())
        {
            (listening.interest, self.backoff.retry_at) = (None, Some(Instant::ZERO));
        }
        (self.current, self.has_client) = (Some((position, budget)), true);
    }

    /// Whether it has something to do that no event will ask for.
    #[inline]
    pub(crate) fn has_backlog(&self, has_room: impl Fn(u8) -> bool) -> bool {
        self.may_resume(has_room) || self.draining().is_some()
    }

    #[inline]
    fn may_resume(&self, has_room: impl Fn(u8) -> bool) -> bool {
        let mut paused =
            self.listeners.iter().flatten().filter(|it| it.interest != Some(Interest::READ));
        self.awaits_room && paused.any(|it| has_room(it.service))
    }

    /// Turns to that, and returns whether there is any.
    #[inline]
    pub(crate) fn take_next(&mut self, has_room: impl Fn(u8) -> bool, budget: u32) -> bool {
        self.current = self.has_backlog(has_room).then(|| (self.draining().unwrap_or(0), budget));
        self.has_current()
    }

    #[inline]
    pub(crate) fn has_current(&self) -> bool {
        self.current.is_some()
    }

    /// Accepts one client from the current listener, or else pauses or resumes as `has_room` says of
    /// each service. An error is for the error hook.
    pub(crate) fn step(
        &mut self,
        selector: &mut Selector<P>,
        observer: &mut impl Observer,
        has_room: impl Fn(u8) -> bool,
    ) -> Result<Option<Client<P>>> {
        let Some((position, budget)) = self.current.take() else { return Ok(None) };
        if self.may_resume(&has_room) {
            return self.set_accepting(selector, true).map(|()| None);
        }
        let Some(Listening { service, .. }) = self.listeners[position] else { return Ok(None) };
        let has_client = core::mem::take(&mut self.has_client) || self.is_closing;
        if !has_room(service) {
            // If there is a client, the next wait says so. A pause then always means that one is waiting.
            if !has_client {
                return Ok(None);
            }
            observer.observe(Observation::Waited(Shortage::Connections));
            self.awaits_room = true;
            return self.register(selector, Interest::NONE, Some(service)).map(|()| None);
        }
        let (socket, may_have_more) = self.accept(selector, position, has_client)?;
        match budget {
            _ if !may_have_more => {}
            1 => observer.observe(Observation::BudgetSpent(Budget::Channel)),
            _ => self.current = Some((position, budget - 1)),
        }
        Ok(socket.map(|socket| (service, socket)))
    }

    /// Whether a client waits for a slot or a descriptor. Call it after each step.
    pub(crate) fn is_short(&mut self) -> bool {
        core::mem::take(&mut self.has_starved) || self.awaits_room
    }

    /// Resumes, if the retry after a shortage is due.
    pub(crate) fn expire(&mut self, selector: &mut Selector<P>, now: Instant) -> Result<()> {
        if self.backoff.take_due(now) { self.set_accepting(selector, true) } else { Ok(()) }
    }

    /// Also returns whether more clients may be waiting.
    fn accept(
        &mut self,
        selector: &mut Selector<P>,
        position: usize,
        has_client: bool,
    ) -> Result<(Option<Socket<P::Fd>>, bool)> {
        let place = &mut self.listeners[position];
        let Some(Listening { socket, left, .. }) = place else { return Ok((None, false)) };
        let accepted = socket.accept();
        let class =
            accepted.as_ref().err().map(|it| socket.status.note_failure(Direction::Read, *it));
        let is_empty = accepted.as_ref().is_err_and(|errno| errno.kind == ErrorKind::WouldBlock);
        *left -= u32::from(self.is_closing);
        if self.is_closing && (is_empty || *left == 0 || class == Some(FailureClass::Fatal)) {
            Self::close_one(selector, place);
        }
        let errno = match accepted {
            Ok(socket) => {
                self.backoff.note_accept(true);
                return Ok((Some(socket), true));
            }
            Err(errno) => errno,
        };
        if is_empty {
            self.backoff.note_accept(false);
            return Ok((None, false));
        } else if class == Some(FailureClass::Passing) {
            return Ok((None, true));
        } else if !has_client {
            // Linux reports a want of descriptors even if no client is there. If one is, the next wait says so.
            return Ok((None, false));
        }
        // Even a fatal error only pauses a listener, as there is no caller to give it to.
        self.backoff.plan(selector.platform.now());
        self.has_starved = true;
        let paused = self.set_accepting(selector, false);
        if self.backoff.should_report() {
            Err(errno.during("accept"))
        } else {
            paused.map(|()| (None, false))
        }
    }

    /// Pauses or resumes every listener. If the poller refuses, a retry is planned.
    pub(crate) fn set_accepting(
        &mut self,
        selector: &mut Selector<P>,
        accepting: bool,
    ) -> Result<()> {
        self.awaits_room &= !accepting;
        self.register(selector, Interest::new(accepting, false), None)
    }

    /// Changes the listeners of one service, or of all.
    fn register(
        &mut self,
        selector: &mut Selector<P>,
        interest: Interest,
        only: Option<u8>,
    ) -> Result<()> {
        let is_due = |one: &&mut Listening<P>| {
            one.interest != Some(interest) && only.is_none_or(|service| service == one.service)
        };
        let mut outcome = Ok(());
        for (token, listening) in (self.first_token..).zip(self.listeners.iter_mut()) {
            let Some(listening) = listening.as_mut().filter(is_due) else {
                continue;
            };
            let watch = Watch { token, interest, trigger: Trigger::Level };
            match selector.poller.enqueue(
                P::borrow(&listening.socket.fd),
                listening.interest,
                watch,
            ) {
                Ok(()) => listening.interest = Some(interest),
                Err(errno) => {
                    self.backoff.plan(selector.platform.now());
                    outcome = Err(errno.during("register a listener"));
                }
            }
        }
        outcome
    }
}
