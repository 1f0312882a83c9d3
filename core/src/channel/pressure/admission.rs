//! Which callbacks may run while the output pool is short.
//!
//! Invariant: a callback or a posted task starts only while it could write `max_output`, whatever the
//! kernel takes.
//!
//! The loop cannot know a reply's size beforehand, so it goes by a channel's *rank*: 0 if its last reply has
//! fitted its reserve, 1 if it has yet to reply or has borrowed a little from the pool, and 2 if it is
//! borrowing or has lately borrowed much. Each rank leaves headroom for those before it, and waits behind them.

use crate::channel::connection::{Connection, SharedState};
use crate::channel::state::Flags;
use crate::channel::table::Table;
use crate::observe::Shortage;
use crate::sys::Platform;

/// How many small replies make up for a large one.
const PROBATION: u8 = 8;

impl SharedState {
    #[inline]
    fn admits(&self, rank: u8) -> bool {
        self.chunks.free >= self.pressure.needs[usize::from(rank)]
            && self.pressure.waiting_ranks & ((2 << rank) - 1) == 0
    }

    #[inline]
    pub(in crate::channel) fn admits_everybody(&self) -> bool {
        self.chunks.free >= self.pressure.needs[2] && self.pressure.waiting_ranks == 0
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
        self.shared.admits(self.rank()) || !self.state.life.is_open() || self.is_datagram()
    }

    /// Notes that its handler is about to answer something.
    pub(in crate::channel) fn admit(&mut self) {
        if self.state.flags.take(Flags::WAITS_FOR_POOL) {
            self.shared.pressure.next_in_line = self.index + 1;
        }
    }

    /// To be called when a step has sent what it can.
    pub(in crate::channel) fn note_borrowing(&mut self) {
        if self.is_borrowing() {
            let is_much = self.state.own_output() > self.shared.config.max_output as usize / 8;
            self.state.probation = if is_much { PROBATION } else { self.state.probation.max(1) };
        }
        self.shared.pressure.have_tasks_borrowed &= !self.shared.admits_everybody();
    }

    /// Has it listed when the pool has room again.
    pub(in crate::channel) fn wait_for_pool(&mut self) {
        self.shared.pressure.waiting_ranks |= 1 << self.rank();
        if !self.state.flags.any(Flags::WAITS_FOR_POOL) {
            self.shared.pressure.new_wait = Some(Shortage::OutputPool);
        }
        // A timer that has had to wait must not judge the peer by input that has waited too.
        self.state.flags.insert(Flags::WAITS_FOR_POOL | Flags::READ_FIRST);
    }
}

impl<P: Platform> Table<P> {
    #[inline]
    pub(in crate::channel) fn can_readmit(&self) -> bool {
        let SharedState { pressure, chunks, .. } = &self.shared;
        pressure.waiting_ranks != 0
            && chunks.free >= pressure.needs[pressure.waiting_ranks.trailing_zeros() as usize]
    }

    /// Lists the channels of the first rank that waits, starting behind the one that was served last.
    pub(in crate::channel) fn readmit(&mut self) {
        let pressure = &mut self.shared.pressure;
        let (rank, first) = (pressure.waiting_ranks.trailing_zeros() as u8, pressure.next_in_line);
        pressure.waiting_ranks &= !(1 << rank);
        let mut others = core::mem::take(&mut self.pending);
        for is_later in [true, false] {
            self.list_where(&mut |it| {
                (it.index >= first) == is_later
                    && it.state.flags.any(Flags::WAITS_FOR_POOL)
                    && it.rank() <= rank
            });
        }
        self.pending.append(self.sockets.nodes(), &mut others);
    }
}
