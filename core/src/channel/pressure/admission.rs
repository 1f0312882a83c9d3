//! Which callbacks may run while the output pool is short.
//!
//! Invariant: a callback or a posted task starts only while it could write `max_output`, whatever the
//! kernel takes.
//!
//! The loop cannot know a reply's size beforehand, so it goes by a channel's *rank*: 0 if its last reply has
//! fitted its reserve, 1 if it has yet to reply or has borrowed a little from the pool, and 2 if it is
//! borrowing or has lately borrowed much. Each rank leaves headroom for those before it, and waits behind them.

use crate::channel::connection::{Connection, SharedState};
use crate::channel::state::{Attention, Flags};
use crate::channel::table::Table;
use crate::io::Direction;
use crate::sys::Platform;

/// How many small replies make up for a large one.
const PROBATION: u8 = 8;

impl SharedState {
    #[inline]
    pub(in crate::channel) fn admits_everybody(&self) -> bool {
        self.chunks.free >= self.pressure.needs[2] && !self.pressure.has_queue
    }

    /// The first rank of which some channel waits.
    pub(in crate::channel) fn waiting_rank(&self) -> Option<usize> {
        self.pressure.queues.iter().position(|queue| !queue.is_empty())
    }

    #[inline]
    pub(in crate::channel) fn can_readmit(&self) -> bool {
        self.pressure.has_queue
            && self.waiting_rank().is_some_and(|rank| self.chunks.free >= self.pressure.needs[rank])
    }

    #[inline]
    pub(in crate::channel) fn admits_tasks(&self) -> bool {
        self.chunks.free >= self.pressure.needs[usize::from(self.pressure.have_tasks_borrowed)]
    }
}

impl Connection<'_> {
    fn is_borrowing(&self) -> bool {
        self.state.own_output() > self.shared.chunks.chunk_size()
    }

    fn rank(&self) -> u8 {
        if self.is_borrowing() { 2 } else { self.state.probation.min(2) }
    }

    /// Whether its handler may be given something to answer. A closing channel cannot write, and a
    /// datagram is never queued.
    pub(in crate::channel) fn is_admitted(&self) -> bool {
        let (rank, has_waited) =
            (usize::from(self.rank()), self.state.flags.any(Flags::WAITS_FOR_POOL));
        let is_next = |first: usize| rank < first || rank == first && has_waited;
        self.shared.chunks.free >= self.shared.pressure.needs[rank]
            && self.shared.waiting_rank().is_none_or(is_next)
            || !self.state.life.is_open()
            || self.is_datagram()
    }

    /// To be called when a step has sent what it can.
    pub(in crate::channel) fn note_borrowing(&mut self) {
        if self.is_borrowing() {
            let is_much = self.state.own_output() > self.shared.config.max_output as usize / 8;
            self.state.probation = if is_much { PROBATION } else { self.state.probation.max(1) };
        }
        self.shared.pressure.have_tasks_borrowed &= !self.shared.admits_everybody();
        self.shared.pressure.prefers_newest &= self.shared.can_readmit();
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
        state.attention =
            [Attention::First, Attention::Second, Attention::Third][usize::from(rank)];
        self.shared.pressure.queues[usize::from(rank)].push_back(self.sockets.nodes(), index);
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
        self.shared.pressure.readmissions = self.shared.pressure.readmissions.checked_sub(1)?;
        let queue = self.shared.pressure.queues[self.shared.waiting_rank()?];
        let next = if self.shared.pressure.prefers_newest { queue.back() } else { queue.front() };
        next.filter(|index| self.attend(*index))
    }
}
