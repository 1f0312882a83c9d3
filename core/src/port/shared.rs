//! What a port's threads share: the socket table, the queue with its token, and the timeouts.
//!
//! Invariant: a socket with an operation that can go on is in the queue, or with a thread.

use super::attempt::{OperationPhase, OperationSlot};
use crate::error::Result;
use crate::io::{self, Direction, Kind};
use crate::memory::{FixedVec, Inline, Memory, Shared, size_of_array, total};
use crate::queue::{Key, Links, List, Wheel};
use crate::selector::{Selector, Waker, WakerKind};
use crate::sync::{Lock, Parker, Pool, Pooled, Results};
use crate::sys::{Descriptor, During, Event, Platform, Poller, System, Timeout};
use crate::time::Instant;

/// The token's place in the table, so that it can stand in the queue among the sockets.
pub(super) const TOKEN: u32 = 0;

const EVENTS_PER_POLL: usize = 128;

/// The right to poll, and the means.
pub(super) struct Token<P: Platform> {
    pub(super) selector: Selector<P>,
    pub(super) events: FixedVec<Event>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SocketState {
    Open,
    /// A listener that closes when its backlog is empty, or after so many more attempts.
    Draining(u32),
    /// A stream that has ended cleanly, and is to linger once it has no read pending.
    Ended,
    /// Its read is the port's own, and it is among the [`Lingerers`].
    Lingering,
}

impl SocketState {
    /// Counts an attempt to accept, and returns whether the listener has drained.
    pub(super) fn note_accept(&mut self, found_none: bool) -> bool {
        let Self::Draining(left) = self else { return false };
        *left = left.saturating_sub(1);
        found_none || *left == 0
    }
}

/// The sockets that linger, oldest first. Their own links are for the queue.
pub(super) struct Lingerers {
    pub(super) links: FixedVec<Links>,
    pub(super) list: List,
}

pub(super) struct Operations<P: Platform> {
    pub(super) places: [OperationSlot<P>; 2],
    /// A socket is registered when an operation first has to wait.
    pub(super) is_registered: bool,
    pub(super) is_queued: bool,
    pub(super) state: SocketState,
    /// How many writes it has refused, whose buffers have not been taken back.
    pub(super) refusals: u32,
    /// Its last handle has been dropped, by a task that has yet to say how it fared.
    pub(super) is_let_go: bool,
    /// Its owner has closed it, and not a panic or the port's shutdown.
    pub(super) is_closed_by_owner: bool,
}

impl<P: Platform> Operations<P> {
    pub(super) const NONE: Self = Self {
        places: [OperationSlot::EMPTY, OperationSlot::EMPTY],
        is_registered: false,
        is_queued: false,
        state: SocketState::Open,
        refusals: 0,
        is_let_go: false,
        is_closed_by_owner: false,
    };
}

/// A closed socket keeps its entry until its last handle is dropped, and its descriptor while it
/// lingers.
type Table<P> = io::Table<Option<Pooled<<P as System>::Fd>>, Operations<P>>;

impl<P: Platform> io::Entry<Option<Pooled<P::Fd>>, Operations<P>> {
    /// The direction whose operation can go on. The older goes first, so neither can starve.
    #[inline(always)]
    pub(super) fn next_direction(&self) -> Option<Direction> {
        let [read, write] = &self.owner.places;
        let can_go_on = |place: &OperationSlot<P>, direction| match place.phase {
            OperationPhase::Waiting => place.is_overdue || self.socket.status.is_ready(direction),
            phase => phase == OperationPhase::Done,
        };
        match (can_go_on(read, Direction::Read), can_go_on(write, Direction::Write)) {
            (true, true) if write.serial < read.serial => Some(Direction::Write),
            (true, _) => Some(Direction::Read),
            (false, can_write) => can_write.then_some(Direction::Write),
        }
    }
}

pub(super) enum Work<P: Platform> {
    Poll(Token<P>, Timeout),
    Serve(Key),
    Idle,
    Stop,
}

/// The threads to rouse once the lock is released.
#[derive(Default, PartialEq)]
struct Rouse {
    followers: u32,
    leader: bool,
}

pub(super) struct State<P: Platform> {
    pub(super) table: Table<P>,
    pub(super) queue: List,
    /// It has a timer for each direction of each socket.
    pub(super) wheel: Wheel,
    pub(super) lingerers: Lingerers,
    token: Option<Token<P>>,
    /// The wait that the leader is in, unless it has been told to end it.
    polling: Option<Timeout>,
    rouse: Rouse,
    idle: u32,
    pub(super) started: u64,
    /// How many operations are with a thread. Each may yet need a worker.
    pub(super) attempting: u32,
    /// No new socket is taken.
    pub(super) is_closed: bool,
    /// Every socket has been closed, so no operation can start.
    pub(super) is_stopping: bool,
}

impl<P: Platform> State<P> {
    #[inline(never)]
    fn take_rouse(&mut self) -> Rouse {
        if self.is_stopping && self.attempting == 0 {
            self.rouse.followers += core::mem::take(&mut self.idle);
            self.rouse.leader |= self.polling.take().is_some();
        }
        core::mem::take(&mut self.rouse)
    }

    pub(super) fn enqueue(&mut self, index: u32) {
        if core::mem::replace(&mut self.table[index].owner.is_queued, true) {
            return;
        }
        self.queue.push_back(self.table.nodes(), index);
        if self.idle > 0 {
            self.idle -= 1;
            self.rouse.followers += 1;
        } else {
            self.rouse.leader |= self.polling.take().is_some();
        }
    }

    /// Queues a socket if it needs a thread.
    pub(super) fn review(&mut self, index: u32) {
        if self.table[index].next_direction().is_some() {
            self.enqueue(index);
        }
    }

    pub(super) fn feed_starved(&mut self) {
        while let Some(index) = self.table.feed_next() {
            self.review(index);
        }
    }

    /// Ends the leader's wait if that would last beyond `deadline`.
    pub(super) fn wake_by(&mut self, deadline: Instant) {
        let is_later =
            |wait: &mut Timeout| !matches!(*wait, Timeout::Until(until) if until <= deadline);
        self.rouse.leader |= self.polling.take_if(is_later).is_some();
    }
}

/// What every handle to one socket shares.
pub(super) struct Owner<P: Platform> {
    pub(super) port: Shared<PortCore<P>>,
    pub(super) key: Key,
}

pub(super) struct PortCore<P: Platform> {
    state: Lock<State<P>>,
    pub(super) platform: P,
    pub(super) poller: P::Fd,
    waker: Waker<P>,
    pub(super) parker: Inline<dyn Parker>,
    // A socket gives back its cell in each of these before its entry, so the table fills first.
    pub(super) descriptors: Pool<P::Fd>,
    pub(super) owners: Pool<Owner<P>>,
    pub(super) results: Results,
}

impl<P: Platform> PortCore<P> {
    pub(super) const fn memory_size(sockets: u32, futures: u32) -> usize {
        let entries = sockets.saturating_add(1);
        total![
            Shared::<Self>::MEMORY_SIZE,
            Table::<P>::memory_size(entries),
            Wheel::memory_size(entries.saturating_mul(2)),
            size_of_array::<Links>(entries as usize),
            size_of_array::<Event>(EVENTS_PER_POLL),
            Pool::<P::Fd>::memory_size(sockets),
            Pool::<Owner<P>>::memory_size(sockets),
            Results::memory_size(futures),
        ]
    }

    pub(super) fn new(
        memory: &mut Memory,
        platform: P,
        parker: Inline<dyn Parker>,
        sockets: u32,
        futures: u32,
    ) -> Result<Shared<Self>> {
        memory.require(Self::memory_size(sockets, futures))?;
        let selector = Selector::new_with(platform.clone(), WakerKind::Native)?;
        let poller = selector.poller.fd().duplicate().during("open a port")?;
        let (waker, mut events) = (selector.waker()?, FixedVec::new(memory, EVENTS_PER_POLL));
        events.grow_to(EVENTS_PER_POLL, Event::default);
        let mut state = State {
            table: Table::new(memory, sockets + 1, selector.poller.short_read_drains()),
            queue: List::default(),
            wheel: Wheel::new(memory, (sockets + 1) * 2),
            lingerers: Lingerers {
                links: FixedVec::new(memory, sockets as usize + 1),
                list: List::default(),
            },
            token: Some(Token { selector, events }),
            polling: None,
            rouse: Rouse::default(),
            idle: 0,
            started: 0,
            attempting: 0,
            is_closed: false,
            is_stopping: false,
        };
        _ = state.table.insert(io::Socket::new(None, Kind::Pipe), Operations::NONE);
        state.enqueue(TOKEN);
        let (descriptors, owners) = (Pool::new(memory, sockets), Pool::new(memory, sockets));
        let (state, results) = (Lock::new(state), Results::new(memory, futures));
        let port = Self { state, platform, poller, waker, parker, descriptors, owners, results };
        Ok(Shared::new(memory, port))
    }

    pub(super) fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    /// Runs `action` under the lock, and then rouses the threads that it has made work for.
    #[inline(always)]
    pub(super) fn with<R>(&self, action: impl FnOnce(&mut State<P>) -> R) -> R {
        let mut rouse = None;
        let result = self.state.with(
            #[inline(always)]
            |state| {
                let result = action(state);
                if state.rouse != Rouse::default() || state.is_stopping {
                    rouse = Some(state.take_rouse());
                }
                result
            },
        );
        if let Some(rouse) = rouse {
            self.rouse(rouse);
        }
        result
    }

    #[inline(never)]
    fn rouse(&self, Rouse { followers, leader }: Rouse) {
        (0..followers).for_each(|_| self.parker.unpark());
        if leader {
            // The waker owns its descriptor, so nothing is left to fail.
            _ = self.waker.wake();
        }
    }

    pub(super) fn next_work(&self) -> Work<P> {
        self.with(|state| {
            while let Some(index) = state.queue.pop_front(state.table.nodes()) {
                state.table[index].owner.is_queued = false;
                if index != TOKEN {
                    return Work::Serve(state.table.key(index));
                } else if let Some(token) = state.token.take_if(|_| !state.is_stopping) {
                    // What stands behind the token may have no other thread to serve it.
                    if !state.queue.is_empty() {
                        return Work::Poll(token, Timeout::Now);
                    }
                    let deadline = Instant::earliest(
                        state.wheel.next_deadline(),
                        state.table.backoff.retry_at,
                    );
                    let timeout = deadline.map_or(Timeout::Never, Timeout::Until);
                    state.polling = Some(timeout);
                    return Work::Poll(token, timeout);
                }
            }
            if state.is_stopping && state.attempting == 0 {
                return Work::Stop;
            }
            state.idle += 1;
            Work::Idle
        })
    }

    /// Queues all that a poll found but the last, with the token behind, and returns that last.
    pub(super) fn return_token(&self, token: Token<P>, event_count: usize) -> Option<Work<P>> {
        let now = self.platform.now();
        self.with(|state| {
            debug_assert!(state.token.is_none(), "there is only one token");
            state.polling = None;
            state.wheel.advance(now);
            while let Some((timer, _)) = state.wheel.pop_due() {
                state.table[timer / 2].owner.places[timer as usize % 2].is_overdue = true;
                state.review(timer / 2);
            }
            if state.table.backoff.take_due(now) {
                state.feed_starved();
            }
            let mut last = None;
            for event in &token.events[..event_count] {
                let Some((index, entry)) = state.table.notice(*event) else { continue };
                if entry.next_direction().is_some() {
                    last.replace(index).into_iter().for_each(|earlier| state.enqueue(earlier));
                }
            }
            state.token = Some(token);
            if last.is_some() || !state.queue.is_empty() {
                state.enqueue(TOKEN);
            } else {
                // This thread is free to take it again, so no other need wake.
                state.table[TOKEN].owner.is_queued = true;
                state.queue.push_back(state.table.nodes(), TOKEN);
            }
            last.map(|index| Work::Serve(state.table.key(index)))
        })
    }
}
