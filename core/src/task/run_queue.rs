//! The futures that the loop has in its keeping, and the order in which it polls them.
//!
//! Only the loop touches these, so an event on a socket queues its task with no atomic operation.
//! Every other wake comes through the [inbox](super::wakers).
//!
//! Invariant: a place `is_queued` exactly while it is on one of the two lists.

use super::executor::{Ending, Executor};
use super::storage::Pinned;
use super::wakers::TaskWaker;
use crate::memory::{FixedVec, Memory, size_of_array};
use crate::queue::NIL;

/// There is one for each signal.
#[repr(C)] // With the waker first, one register serves for both.
pub(super) struct Link {
    pub(super) waker: TaskWaker,
    pub(super) future: Option<Pinned>,
    next: u32,
    /// The turn in which it last woke itself.
    yielded_in: u32,
    /// Only a poll that fails sets this, so that the usual one carries no outcome along.
    pub(super) ending: Ending,
    is_queued: bool,
}

/// Places leave only from the front, so unlike a `List` this need not touch the next one then.
struct Line {
    first: u32,
    /// It means nothing while `first` is `NIL`.
    last: u32,
}

impl Line {
    const EMPTY: Self = Self { first: NIL, last: NIL };

    #[inline(always)]
    fn push(&mut self, places: &mut [Link], signal: u32) {
        places[signal as usize].next = NIL;
        match places.get_mut(core::mem::replace(&mut self.last, signal) as usize) {
            Some(last) if self.first != NIL => last.next = signal,
            _ => self.first = signal,
        }
    }

    #[inline(always)]
    fn pop(&mut self, places: &[Link]) -> Option<u32> {
        let next = places.get(self.first as usize)?.next;
        Some(core::mem::replace(&mut self.first, next))
    }
}

pub(super) struct RunQueue {
    places: FixedVec<Link>,
    woken: Line,
    /// Tasks that woke themselves. They wait for the next turn, so that I/O comes first.
    yielded: Line,
    turn: u32,
}

impl RunQueue {
    pub(super) const fn memory_size(signals: u32) -> usize {
        size_of_array::<Link>(signals as usize)
    }

    pub(super) fn new(memory: &mut Memory, signals: u32) -> Self {
        let places = FixedVec::new(memory, signals as usize);
        Self { places, woken: Line::EMPTY, yielded: Line::EMPTY, turn: 1 }
    }

    /// Whether a task can be polled in this turn.
    #[inline]
    pub(super) fn has_woken(&self) -> bool {
        self.woken.first != NIL
    }

    /// How many tasks can be polled in this turn, counting no further than `limit`.
    pub(super) fn count(&self, limit: u32) -> u32 {
        let place = |signal: u32| self.places.get(signal as usize);
        let all = core::iter::successors(place(self.woken.first), |last| place(last.next));
        all.take(limit as usize).count() as u32
    }

    pub(super) fn begin_turn(&mut self) {
        self.turn = self.turn.wrapping_add(1);
        while let Some(signal) = self.yielded.pop(&self.places) {
            self.woken.push(&mut self.places, signal);
        }
    }

    /// Queues a signal, unless it is queued already or has never been collected.
    #[inline]
    pub(super) fn wake(&mut self, signal: u32) {
        let places = &mut *self.places;
        if let Some(place) = places.get_mut(signal as usize)
            && !place.is_queued
        {
            place.is_queued = true;
            self.woken.push(places, signal);
        }
    }

    /// Queues what is in the inbox, and takes over the futures of new tasks.
    #[inline(never)]
    pub(super) fn collect(&mut self, executor: &Executor) {
        executor.signals.drain(|signal| {
            for next in self.places.len() as u32..=signal {
                self.places.grow_to(next as usize + 1, || {
                    let (future, yielded_in, ending, is_queued) = Default::default();
                    let waker = TaskWaker::new(&executor.signals, next);
                    Link { waker, future, next: NIL, yielded_in, ending, is_queued }
                });
            }
            let place = &mut self.places[signal as usize];
            if place.future.is_none() {
                place.future = executor.take_new(signal);
            }
            if !core::mem::replace(&mut place.is_queued, true) {
                let has_yielded = place.yielded_in == self.turn;
                let list = if has_yielded { &mut self.yielded } else { &mut self.woken };
                list.push(&mut self.places, signal);
            }
        });
    }

    /// The next signal for this turn, and its place. After a late wake that has no future.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(u32, &mut Link)> {
        let places = &mut *self.places;
        let signal = self.woken.pop(places)?;
        let place = &mut places[signal as usize];
        debug_assert!(place.is_queued);
        place.is_queued = false;
        Some((signal, place))
    }

    pub(super) fn waker(&self, signal: u32) -> &TaskWaker {
        &self.places[signal as usize].waker
    }

    /// To be called when a poll has ended. A task that has woken itself waits for the next turn.
    pub(super) fn note_yield(&mut self, signal: u32) {
        if self.waker(signal).is_queued() {
            self.places[signal as usize].yielded_in = self.turn;
        }
    }

    pub(super) fn take_future(&mut self, signal: u32) -> Option<Pinned> {
        self.places.get_mut(signal as usize)?.future.take()
    }
}
