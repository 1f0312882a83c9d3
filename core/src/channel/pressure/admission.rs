//! Which callbacks may run while the output pool is short.
//!
//! Invariant: a callback or a posted task starts only while it could write `max_output`, whatever the
//! kernel takes.
//!
//! The loop cannot know a reply's size beforehand, so it goes by a channel's *rank*. Each rank leaves
//! headroom for those before it, and waits behind them:
//!
//! 0. Its service borrows nothing.
//! 1. Its last reply has fitted its reserve.
//! 2. It has yet to reply, or has borrowed a little.
//! 3. It is borrowing, or has lately borrowed much.

use super::state::{SHORT_PROBATION, Usage};
use crate::channel::config::ChannelConfig;
use crate::channel::connection::{Connection, SharedState};
use crate::channel::state::{Attention, Flags};
use crate::channel::table::Table;
use crate::io::Direction;
use crate::queue::List;
use crate::sys::Platform;

/// A channel's `probation` after a large reply. Each read takes one off.
const LONG_PROBATION: u8 = 9;

impl ChannelConfig {
    /// The bytes of the pool that must be free for each rank. A small pool keeps less aside.
    pub(in crate::channel) fn needs(&self) -> [usize; 4] {
        let chunk = self.chunk_size as usize;
        let reply = (self.max_output as usize).div_ceil(chunk);
        let Some(rest) = (self.pool_chunks() as usize).checked_sub(reply) else { return [0; 4] };
        // One reply for each other service, as long as a slow peer leaves room in its own.
        let others = (rest.saturating_sub(reply + reply / 4) / reply).min(self.services as usize);
        let (kept, rest) = (reply + others * reply, rest - others * reply);
        // If there is room for it, no one reply can take the headroom of the small ones.
        let new = kept + if rest >= reply + reply / 4 { reply } else { rest / 3 };
        [reply, kept.min(2 * reply), new, kept + (2 * reply).min(rest - rest / 8)]
            .map(|it| it * chunk)
    }
}

impl Usage {
    /// The rank of the channels in its queue with this number.
    fn rank(&self, queue: usize) -> usize {
        if self.borrowers == 0 { 0 } else { queue + 1 }
    }
}

impl SharedState {
    #[inline]
    pub(in crate::channel) fn admits_everybody(&self) -> bool {
        self.chunks.free >= self.pressure.needs[3] && !self.pressure.has_queue
    }

    /// The first rank of which some channel waits, and that one's queue. Among equals, the service
    /// with the fewest borrowers goes first.
    fn first_queue(&self) -> Option<(usize, List)> {
        let services = self.pressure.services.iter().take(self.config.services as usize + 1);
        let queues = services.filter_map(|service| {
            let own = service.queues.iter().position(|queue| !queue.is_empty())?;
            Some((service.rank(own), service.borrowers, service.queues[own]))
        });
        queues.min_by_key(|it| (it.0, it.1)).map(|(rank, _, queue)| (rank, queue))
    }

    #[inline]
    pub(in crate::channel) fn can_readmit(&self) -> bool {
        self.pressure.has_queue
            && self
                .first_queue()
                .is_some_and(|(rank, _)| self.chunks.free >= self.pressure.needs[rank])
    }

    #[inline]
    pub(in crate::channel) fn admits_tasks(&self) -> bool {
        self.chunks.free >= self.pressure.needs[0] + self.pressure.task_margin
    }
}

impl Connection<'_> {
    fn is_borrowing(&self) -> bool {
        self.state.own_output() > self.shared.chunks.chunk_size()
    }

    /// The queue of its service that it would wait in.
    fn own_queue(&self) -> usize {
        let is_unanswered = self.state.flags.any(Flags::PAUSED) || self.state.timer.is_due();
        match self.state.probation {
            probation if probation > SHORT_PROBATION || self.is_borrowing() => 2,
            probation => usize::from(probation + u8::from(is_unanswered) >= SHORT_PROBATION),
        }
    }

    /// Whether its handler may be given something to answer. A closing channel cannot write, and a
    /// datagram is never queued.
    pub(in crate::channel) fn is_admitted(&self) -> bool {
        let rank =
            self.shared.pressure.services[usize::from(self.state.service)].rank(self.own_queue());
        let has_waited = self.state.flags.any(Flags::WAITS_FOR_POOL);
        let is_next = |(first, _)| rank < first || rank == first && has_waited;
        self.shared.chunks.free >= self.shared.pressure.needs[rank]
            && (!self.shared.pressure.has_queue || self.shared.first_queue().is_none_or(is_next))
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
            state.probation =
                state.probation.max(if is_much { LONG_PROBATION } else { SHORT_PROBATION });
        }
        if self.shared.admits_everybody() {
            self.shared.pressure.task_margin = 0;
        }
    }

    /// Has tasks leave room for another write like this one, which has put `len` bytes in the pool. That of a
    /// handle or a group is all that its task writes. Any other may be part of a whole reply.
    pub(super) fn note_write_for_other(&mut self, len: usize) {
        let SharedState { pressure, chunks, .. } = self.shared;
        if self.state.output.holds_shared_chunks() {
            let [reply, small, new, _] = pressure.needs;
            let need =
                if pressure.is_metered { new.min(small + len + chunks.chunk_size()) } else { new };
            pressure.task_margin = pressure.task_margin.max(need - reply);
        }
    }
}

impl<P: Platform> Table<P> {
    /// Has a channel rest at the back of its queue.
    pub(in crate::channel) fn wait_for_pool(&mut self, index: u32) {
        let connection = self.connection(index);
        // A request may come before a new channel is registered, and is to be read in the same turn.
        if connection.state.flags.any(Flags::NEW)
            && connection.status.kind.is_open_for(Direction::Read)
        {
            connection.status.set_ready(Direction::Read, true);
        }
        let queue = connection.own_queue();
        let state = &mut self.sockets[index].owner;
        // A timer that has had to wait must not judge the peer by input that has waited too.
        state.flags.insert(Flags::WAITS_FOR_POOL | Flags::READ_FIRST);
        state.attention = Attention::QUEUES[queue];
        let service = &mut self.shared.pressure.services[usize::from(state.service)];
        service.queues[queue].push_back(self.sockets.nodes(), index);
        self.shared.pressure.has_queue = true;
    }

    /// Marks a channel as listed, and returns whether the caller has to list it.
    #[inline]
    pub(in crate::channel) fn attend(&mut self, index: u32) -> bool {
        let state = &mut self.sockets[index].owner;
        let before = core::mem::replace(&mut state.attention, Attention::Listed);
        if (before as usize) < Attention::QUEUES.len() {
            let service = &mut self.shared.pressure.services[usize::from(state.service)];
            service.queues[before as usize].remove(self.sockets.nodes(), index);
            self.shared.pressure.has_queue = self.shared.first_queue().is_some();
        }
        before != Attention::Listed
    }

    /// The channel whose turn it is, if the pool has room for it.
    #[inline]
    pub(in crate::channel) fn readmit(&mut self) -> Option<u32> {
        self.shared.can_readmit().then_some(())?;
        let ((_, queue), pressure) = (self.shared.first_queue()?, &mut self.shared.pressure);
        pressure.readmissions = pressure.readmissions.checked_sub(1)?;
        let next = if pressure.is_newest_next { queue.back() } else { queue.front() };
        pressure.is_newest_next ^= true;
        next.filter(|index| self.attend(*index))
    }
}
