//! The futures that the loop has in its keeping, and the order in which it polls them.
//!
//! Only the loop touches these, so an event on a socket queues its task with no atomic operation.
//! Every other wake comes through the [inbox](super::wakers).
//!
//! Invariant: a place `is_queued` exactly while it is on one of the two lists.

use super::executor::Executor;
use super::storage::Pinned;
use crate::memory::{FixedVec, Memory, size_of_array};
use crate::queue::{Linked, Links, List};

/// There is one for each signal.
#[derive(Default)]
struct Link {
    future: Option<Pinned>,
    links: Links,
    is_queued: bool,
    /// The turn in which it last woke itself.
    yielded_in: u32,
}

impl Linked for Link {
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

pub(super) struct RunQueue {
    places: FixedVec<Link>,
    woken: List,
    /// Tasks that woke themselves. They wait for the next turn, so that I/O comes first.
    yielded: List,
    turn: u32,
}

impl RunQueue {
    pub(super) const fn memory_size(signals: u32) -> usize {
        size_of_array::<Link>(signals as usize)
    }

    pub(super) fn new(memory: &mut Memory, signals: u32) -> Self {
        let places = FixedVec::new(memory, signals as usize);
        Self { places, woken: List::default(), yielded: List::default(), turn: 1 }
    }

    /// Whether a task can be polled in this turn.
    #[inline]
    pub(super) fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    /// How many tasks can be polled in this turn, counting no further than `limit`.
    pub(super) fn count(&self, limit: u32) -> u32 {
        let next = |last: &u32| self.woken.after(&self.places, *last, |place| &place.links);
        core::iter::successors(self.woken.front(), next).take(limit as usize).count() as u32
    }

    pub(super) fn begin_turn(&mut self) {
        self.turn = self.turn.wrapping_add(1);
        self.woken.append(&mut self.places, &mut self.yielded);
    }

    /// Queues a signal, unless it is queued already or has never been collected.
    #[inline]
    pub(super) fn wake(&mut self, signal: u32) {
        if let Some(place) = self.places.get_mut(signal as usize)
            && !core::mem::replace(&mut place.is_queued, true)
        {
            self.woken.push_back(&mut self.places, signal);
        }
    }

    /// Queues what is in the inbox, and takes over the futures of new tasks.
    #[inline(never)]
    pub(super) fn collect(&mut self, executor: &Executor) {
        executor.signals.drain(|signal| {
            let place = self.places.reach(signal);
            if place.future.is_none() {
                place.future = executor.take_new(signal);
            }
            self.wake(signal);
        });
    }

    /// The next signal for this turn, and its future. After a late wake there is no future.
    #[inline]
    pub(super) fn pop(&mut self, executor: &Executor) -> Option<(u32, &mut Option<Pinned>)> {
        let signal = loop {
            let places = &mut *self.places;
            match self.woken.pop_front(places) {
                Some(signal) if places[signal as usize].yielded_in != self.turn => break signal,
                Some(signal) => self.yielded.push_back(places, signal),
                None => executor.signals.has_inbox().then(|| self.collect(executor))?,
            }
            core::hint::cold_path();
        };
        let place = &mut self.places[signal as usize];
        debug_assert!(place.is_queued);
        place.is_queued = false;
        Some((signal, &mut place.future))
    }

    /// To be called when a poll has ended. A task that has woken itself waits for the next turn.
    #[inline]
    pub(super) fn note_yield(&mut self, executor: &Executor, signal: u32) {
        if executor.signals.has_inbox() && executor.signals.is_queued(signal) {
            self.places[signal as usize].yielded_in = self.turn;
        }
    }

    pub(super) fn take_future(&mut self, signal: u32) -> Option<Pinned> {
        self.places.get_mut(signal as usize)?.future.take()
    }
}
