//! Which callbacks may run while the output pool is short.
//!
//! Invariant: a callback or a posted task starts only while it could write `max_output`, whatever the
//! kernel takes.
//!
//! The loop cannot know a reply's size beforehand, so it goes by a channel's *rank*. Each rank leaves
//! headroom for those before it, and waits behind them:
//!
//! 0. As 1 or 2, if its service borrows nothing, and has never borrowed much.
//! 1. Its last reply has fitted its reserve.
//! 2. It has yet to reply, or has borrowed a little.
//! 3. It is borrowing, or has lately borrowed much.

use crate::channel::config::ChannelConfig;
use crate::channel::connection::{Connection, SharedState};
use crate::channel::state::{Attention, Flags};
use crate::channel::table::Table;
use crate::io::Direction;
use crate::sys::Platform;

/// How many small replies make up for a large one.
const PROBATION: u8 = 8;

impl ChannelConfig {
    /// The bytes of the pool that must be free for each rank. A small pool keeps less aside.
    pub(in crate::channel) fn needs(&self) -> [usize; 4] {
        let chunk = self.chunk_size as usize;
        let reply = (self.max_output as usize).div_ceil(chunk);
        let Some(rest) = (self.pool_chunks() as usize).checked_sub(reply) else { return [0; 4] };
        let for_others = if self.services > 0 && rest >= reply { reply } else { 0 };
        let (regular, rest) = (reply + for_others, rest - for_others);
        // If there is room for it, no one reply can take the headroom of the small ones.
        let new = regular + if rest >= reply + reply / 4 { reply } else { rest / 3 };
        [reply, regular, new, regular + (2 * reply).min(rest - rest / 8)].map(|it| it * chunk)
    }
}

impl SharedState {
    #[inline]
    pub(in crate::channel) fn admits_everybody(&self) -> bool {
        self.chunks.free >= self.pressure.needs[3] && !self.pressure.has_queue
    }

    /// The first rank of which some channel waits.
    fn waiting_rank(&self) -> Option<usize> {
        self.pressure.queues.iter().position(|queue| !queue.is_empty())
    }

    #[inline]
    pub(in crate::channel) fn can_readmit(&self) -> bool {
        self.pressure.has_queue
            && self.waiting_rank().is_some_and(|rank| self.chunks.free >= self.pressure.needs[rank])
    }

    #[inline]
    pub(in crate::channel) fn admits_tasks(&self) -> bool {
        let needs = self.pressure.needs;
        self.chunks.free >= if self.pressure.have_tasks_borrowed { needs[2] } else { needs[0] }
    }
}

impl Connection<'_> {
    fn is_borrowing(&self) -> bool {
        self.state.own_output() > self.shared.chunks.chunk_size()
    }

    fn rank(&self) -> usize {
        let own = if self.is_borrowing() { 2 } else { usize::from(self.state.probation.min(2)) };
        let service = self.shared.pressure.services[usize::from(self.state.service)];
        if own < 2 && service.borrowers == 0 && !service.has_long_replies { 0 } else { own + 1 }
    }

    /// Whether its handler may be given something to answer. A closing channel cannot write, and a
    /// datagram is never queued.
    pub(in crate::channel) fn is_admitted(&self) -> bool {
        let (rank, has_waited) = (self.rank(), self.state.flags.any(Flags::WAITS_FOR_POOL));
        let is_next = |first: usize| rank < first || rank == first && has_waited;
        self.shared.chunks.free >= self.shared.pressure.needs[rank]
            && self.shared.waiting_rank().is_none_or(is_next)
            || !self.state.life.is_open()
            || self.is_datagram()
    }

    /// To be called when a step has sent what it can.
    pub(in crate::channel) fn note_borrowing(&mut self) {
        let (is_borrowing, state) = (self.is_borrowing(), &mut *self.state);
        let service = &mut self.shared.pressure.services[usize::from(state.service)];
        service.borrowers -= u32::from(state.flags.take(Flags::BORROWS));
        if is_borrowing {
            service.borrowers += 1;
            state.flags.insert(Flags::BORROWS);
            let is_much = state.own_output() > self.shared.config.max_output as usize / 8;
            state.probation = if is_much { PROBATION } else { state.probation.max(1) };
            service.has_long_replies |= is_much;
        }
        self.shared.pressure.have_tasks_borrowed &= !self.shared.admits_everybody();
    }
}

impl<P: Platform> Table<P> {
    /// Has a channel rest at the back of its rank's queue.
    pub(in crate::channel) fn wait_for_pool(&mut self, index: u32) {
        let connection = self.connection(index);
        // A request may come before a new channel is registered, and is to be read in the same turn.
        if connection.state.flags.any(Flags::NEW)
            && connection.status.kind.is_open_for(Direction::Read)
        {
            connection.status.set_ready(Direction::Read, true);
        }
        let rank = connection.rank();
        let state = &mut self.sockets[index].owner;
        // A timer that has had to wait must not judge the peer by input that has waited too.
        state.flags.insert(Flags::WAITS_FOR_POOL | Flags::READ_FIRST);
        state.attention = Attention::RANKS[rank];
        self.shared.pressure.queues[rank].push_back(self.sockets.nodes(), index);
        self.shared.pressure.has_queue = true;
    }

    /// Marks a channel as listed, and returns whether the caller has to list it.
    #[inline]
    pub(in crate::channel) fn attend(&mut self, index: u32) -> bool {
        let before =
            core::mem::replace(&mut self.sockets[index].owner.attention, Attention::Listed);
        if let Some(queue) = self.shared.pressure.queues.get_mut(before as usize) {
            queue.remove(self.sockets.nodes(), index);
            self.shared.pressure.has_queue = self.shared.waiting_rank().is_some();
        }
        before != Attention::Listed
    }

    /// The channel whose turn it is, if the pool has room for it.
    #[inline]
    pub(in crate::channel) fn readmit(&mut self) -> Option<u32> {
        self.shared.can_readmit().then_some(())?;
        let (rank, pressure) = (self.shared.waiting_rank()?, &mut self.shared.pressure);
        pressure.readmissions = pressure.readmissions.checked_sub(1)?;
        let queue = pressure.queues[rank];
        let next = if pressure.is_newest_next { queue.back() } else { queue.front() };
        pressure.is_newest_next ^= true;
        next.filter(|index| self.attend(*index))
    }
}
