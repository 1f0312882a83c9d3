//! The table of a runtime's waits: for a time, for a shutdown, or in a wait list at one socket.
//!
//! A socket has room for one waiter in each direction. Any others are its wait list, a list through
//! this table. Invariant: a wait in a wait list leaves the table when it is woken, and any other stays,
//! without its waker, until its future takes it out.

use core::task::Waker;

use super::wakers::wake_all;
use crate::error::Result;
use crate::io::Direction;
use crate::memory::{Memory, total};
use crate::queue::{Key, List, SlotTable, Wheel};
use crate::sync::Lock;
use crate::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Time,
    /// The time that a future has been given.
    Limit,
    Shutdown,
    /// A time, or before that a new client's need for a slot. The wait is among the `idlers`.
    Idle,
    /// A future waits in a socket's wait list, and leaves it if it is cancelled.
    Call(Direction),
    /// A poll method's caller waits there. Nothing says when it has lost interest.
    Poll(Direction),
}

pub(super) struct Wait {
    pub(super) waker: Option<Waker>,
    pub(super) cause: Cause,
}

impl Wait {
    fn direction(&self) -> Option<Direction> {
        match self.cause {
            Cause::Call(direction) | Cause::Poll(direction) => Some(direction),
            Cause::Time | Cause::Limit | Cause::Shutdown | Cause::Idle => None,
        }
    }
}

pub(super) struct Sleeps {
    pub(super) table: SlotTable<Wait>,
    pub(super) wheel: Wheel,
    /// So many places are only for time limits, so that sleepers cannot take a connection's.
    reserved: u32,
    /// The longest wait is first.
    idlers: List,
    /// A client waits for a slot, and no idler has been told of that yet.
    is_slot_wanted: bool,
}

impl Sleeps {
    pub(super) const fn memory_size(capacity: u32) -> usize {
        total![SlotTable::<Wait>::memory_size(capacity), Wheel::memory_size(capacity)]
    }

    pub(super) fn new(memory: &mut Memory, capacity: u32, reserved: u32) -> Self {
        let (table, wheel) = (SlotTable::new(memory, capacity), Wheel::new(memory, capacity));
        Self { table, wheel, reserved, idlers: List::default(), is_slot_wanted: false }
    }

    /// Takes `waker` into a new wait, unless the table is full.
    pub(super) fn insert(&mut self, cause: Cause, waker: &mut Option<Waker>) -> Option<Key> {
        let is_limit = matches!(cause, Cause::Limit | Cause::Idle);
        (is_limit || self.table.len() + self.reserved < self.table.capacity()).then_some(())?;
        let key = self.table.insert(Wait { waker: None, cause }).ok()?;
        self.table[key.index].waker = waker.take();
        if cause == Cause::Idle {
            self.idlers.push_back(self.table.nodes(), key.index);
        }
        Some(key)
    }

    /// Takes out a wait that is in no socket's wait list.
    pub(super) fn remove(&mut self, key: Key) -> Option<Wait> {
        if self.table.get_mut(key)?.cause == Cause::Idle {
            self.idlers.remove(self.table.nodes(), key.index);
        }
        self.wheel.cancel(key.index);
        self.table.remove(key)
    }

    /// Notes whether a client waits for a slot, and then does as [`Self::reclaim`].
    pub(super) fn want_slot(&mut self, is_wanted: bool) -> bool {
        self.is_slot_wanted = is_wanted;
        self.reclaim()
    }

    /// Makes the longest idler due, if a slot is wanted. Returns whether it did.
    pub(super) fn reclaim(&mut self) -> bool {
        let Some(index) = self.idlers.front().filter(|_| self.is_slot_wanted) else { return false };
        self.idlers.remove(self.table.nodes(), index);
        (self.table[index].cause, self.is_slot_wanted) = (Cause::Limit, false);
        // One whose time is up has been woken already.
        if self.table[index].waker.is_some() {
            self.wheel.arm(index, Instant::ZERO);
        }
        true
    }

    /// Wakes what is due. The error is a panic in another crate's waker.
    pub(super) fn expire(sleeps: &Lock<Self>, now: Instant) -> Result<()> {
        let mut now = Some(now);
        wake_all(core::iter::from_fn(|| {
            sleeps.with(|Self { wheel, table, .. }| {
                now.take().into_iter().for_each(|now| wheel.advance(now));
                table[wheel.pop_due()?.0].waker.take()
            })
        }))
    }

    /// Makes the waits for a shutdown due.
    pub(super) fn note_shutdown(&mut self) {
        for index in self.table.indices() {
            if let Wait { waker: Some(_), cause: Cause::Shutdown } = self.table[index] {
                self.wheel.arm(index, Instant::ZERO);
            }
        }
    }

    /// Who sleeps until no later than `horizon`.
    pub(super) fn sleepers(&self, horizon: Instant) -> impl Iterator<Item = &Waker> {
        self.table
            .indices()
            .filter(|index| self.table[*index].cause == Cause::Time)
            .filter(move |index| self.wheel.deadline(*index).is_some_and(|due| due <= horizon))
            .filter_map(|index| self.table[index].waker.as_ref())
    }

    pub(super) fn idlers(&self) -> impl Iterator<Item = &Waker> {
        self.table.walk(self.idlers).filter_map(|index| self.table[index].waker.as_ref())
    }

    /// Who waits in a wait list, and for which direction.
    pub(super) fn members(
        &self,
        wait_list: List,
    ) -> impl Iterator<Item = (&Waker, Direction, Cause)> {
        self.table.walk(wait_list).filter_map(|index| {
            let wait = &self.table[index];
            Some((wait.waker.as_ref()?, wait.direction()?, wait.cause))
        })
    }

    /// Takes a wait out of its wait list, unless it has been woken already.
    pub(super) fn leave(&mut self, wait_list: &mut List, key: Key) -> Option<Waker> {
        self.table.get_mut(key)?;
        wait_list.remove(self.table.nodes(), key.index);
        self.table.remove(key)?.waker
    }

    /// Takes out the first of a wait list if its direction is ready, or else sends it to the back.
    pub(super) fn rotate(
        &mut self,
        wait_list: &mut List,
        is_ready: impl Fn(Direction) -> bool,
    ) -> Option<Waker> {
        let index = wait_list.pop_front(self.table.nodes())?;
        if self.table[index].direction().is_some_and(is_ready) {
            return self.table.remove(self.table.key(index))?.waker;
        }
        wait_list.push_back(self.table.nodes(), index);
        None
    }
}
