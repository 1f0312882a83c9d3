//! What a port's threads share: the socket table, the queue with its token, and the timeouts.
//!
//! Invariant: a socket with an operation that can go on is in the queue, or with a thread.

use super::attempt::{OperationPhase, OperationSlot};
use crate::error::Result;
use crate::io::{self, Direction, Kind};
use crate::memory::{FixedVec, Inline, Memory, Shared, size_of_array, total};
use crate::queue::{Key, Links, List, Wheel};
use crate::selector::{Selector, Waker, WakerKind};
use crate::sync::{Lock, Locked, Parker, Pool, Pooled, Results};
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
    /// Its read is the port's own, and it is among the [`State::lingerers`].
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

/// Takes an operation from its place and goes on with it, in code that is compiled for its type.
pub(super) type Resume<P> = fn(&PortCore<P>, Locked<'_, State<P>>, Key);
pub(super) type Place<P> = OperationSlot<Resume<P>>;

pub(super) struct Operations<P: Platform> {
    pub(super) places: [Place<P>; 2],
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
    /// Whether the operation in `direction` needs a thread.
    #[inline(always)]
    pub(super) fn can_go_on(&self, direction: Direction) -> bool {
        let place = &self.owner.places[direction as usize];
        match place.phase {
            OperationPhase::Waiting => self.socket.status.is_ready(direction) || place.is_overdue,
            phase => phase == OperationPhase::Done,
        }
    }
}

// With a plain tag, the branch on it folds into the code that made it.
#[repr(u8)]
pub(super) enum Work<P: Platform> {
    Poll(Token<P>, Timeout),
    Serve(Key),
    Idle,
    Stop,
}

/// The threads to rouse once the lock is released.
#[derive(Default)]
struct Rouse {
    followers: u32,
    leader: bool,
}

pub(super) struct State<P: Platform> {
    pub(super) table: Table<P>,
    pub(super) queue: List,
    /// It has a timer for each direction of each socket.
    pub(super) wheel: Wheel,
    /// The sockets that linger, oldest first. Their own links are for the queue, so they have others here.
    pub(super) lingerers: List,
    pub(super) linger_links: FixedVec<Links>,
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
    /// Rouses every thread, if the port is stopping and no operation is with a thread.
    #[inline(always)]
    pub(super) fn review_stop(&mut self) {
        if self.is_stopping && self.attempting == 0 {
            core::hint::cold_path();
            self.rouse.followers += core::mem::take(&mut self.idle);
            self.rouse.leader |= self.polling.take().is_some();
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, index: u32) {
        if core::mem::replace(&mut self.table[index].owner.is_queued, true) {
            return;
        }
        self.queue.push_back(self.table.nodes(), index);
        if self.idle > 0 {
            self.idle -= 1;
            self.rouse.followers += 1;
        } else if self.polling.is_some() {
            (self.rouse.leader, self.polling) = (true, None);
        }
    }

    /// Queues a socket if it needs a thread.
    pub(super) fn review(&mut self, index: u32) {
        if Direction::BOTH.into_iter().any(|direction| self.table[index].can_go_on(direction)) {
            self.enqueue(index);
        }
    }

    pub(super) fn feed_starved(&mut self) {
        while let Some(index) = self.table.feed_next() {
            self.review(index);
        }
    }

    #[inline(always)]
    pub(super) fn next_work(&mut self) -> Work<P> {
        while let Some(index) = self.queue.pop_front(self.table.nodes()) {
            let key = self.table.key(index);
            self.table[index].owner.is_queued = false;
            if index != TOKEN {
                return Work::Serve(key);
            } else if let Some(token) = self.token.take_if(|_| !self.is_stopping) {
                // What stands behind the token may have no other thread to serve it.
                if !self.queue.is_empty() {
                    return Work::Poll(token, Timeout::Now);
                }
                let deadline =
                    Instant::earliest(self.wheel.next_deadline(), self.table.backoff.retry_at);
                let timeout = deadline.map_or(Timeout::Never, Timeout::Until);
                self.polling = Some(timeout);
                return Work::Poll(token, timeout);
            }
        }
        if self.is_stopping && self.attempting == 0 {
            return Work::Stop;
        }
        self.idle += 1;
        Work::Idle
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
    /// Whoever locks this and may make work for a thread must release it with [`Self::unlock`].
    pub(super) state: Lock<State<P>>,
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
            lingerers: List::default(),
            linger_links: FixedVec::new(memory, sockets as usize + 1),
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
        let mut state = self.state.lock();
        let result = action(&mut state);
        self.unlock(state);
        result
    }

    /// Releases the lock, and then rouses the threads that its holder has made work for.
    #[inline(always)]
    pub(super) fn unlock(&self, state: Locked<'_, State<P>>) {
        if state.rouse.followers | u32::from(state.rouse.leader) != 0 {
            self.rouse(state);
        }
    }

    #[cold]
    #[inline(never)]
    fn rouse(&self, mut state: Locked<'_, State<P>>) {
        let Rouse { followers, leader } = core::mem::take(&mut state.rouse);
        drop(state);
        (0..followers).for_each(|_| self.parker.unpark());
        if leader {
            // The waker owns its descriptor, so nothing is left to fail.
            _ = self.waker.wake();
        }
    }

    /// Queues all that a poll found but the last, with the token behind, and returns that last.
    pub(super) fn return_token(&self, token: Token<P>, event_count: usize) -> Option<Key> {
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
                if entry.can_go_on(Direction::Read) || entry.can_go_on(Direction::Write) {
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
            last.map(|index| state.table.key(index))
        })
    }
}
