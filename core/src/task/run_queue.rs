//! The futures that the loop has in its keeping, and the order in which it polls them.
//!
//! Only the loop touches these, so an event on a socket queues its task with no atomic operation.
//! Every other wake comes through the [inbox](super::wakers).
//!
//! Invariant: a place `is_queued` exactly while it is on one of the two lines.

use super::executor::Executor;
use super::storage::Pinned;
use crate::memory::{FixedVec, Memory, size_of_array};
use crate::queue::NIL;

/// There is one for each signal.
#[derive(Default)]
struct Link {
    future: Option<Pinned>,
    next: u32,
    is_queued: bool,
    /// The turn in which it last woke itself.
    yielded_in: u32,
}

/// Places in the order of their arrival. None ever leaves out of turn, so one link each is enough.
struct Line {
    head: u32,
    /// It means nothing while the line is empty.
    tail: u32,
}

impl Line {
    const EMPTY: Self = Self { head: NIL, tail: NIL };

    /// Adds the places from `other.head` to `other.tail`, whose link is `NIL`.
    #[inline(always)]
    fn append(&mut self, places: &mut [Link], other: Self) {
        match self.head {
            NIL => self.head = other.head,
            _ => places[self.tail as usize].next = other.head,
        }
        self.tail = other.tail;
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
        self.woken.head != NIL
    }

    /// How many tasks can be polled in this turn, counting no further than `limit`.
    pub(super) fn count(&self, limit: u32) -> u32 {
        let place = |signal: u32| self.places.get(signal as usize);
        let all = core::iter::successors(place(self.woken.head), |last| place(last.next));
        all.take(limit as usize).count() as u32
    }

    pub(super) fn begin_turn(&mut self) {
        self.turn = self.turn.wrapping_add(1);
        if self.yielded.head != NIL {
            self.woken.append(&mut self.places, core::mem::replace(&mut self.yielded, Line::EMPTY));
        }
    }

    /// Queues a signal, unless it is queued already or has never been collected.
    #[inline]
    pub(super) fn wake(&mut self, signal: u32) {
        if let Some(place) = self.places.get_mut(signal as usize)
            && !core::mem::replace(&mut place.is_queued, true)
        {
            place.next = NIL;
            self.woken.append(&mut self.places, Line { head: signal, tail: signal });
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
            let signal = self.woken.head;
            let Some(place) = self.places.get_mut(signal as usize) else {
                core::hint::cold_path();
                executor.signals.has_inbox().then(|| self.collect(executor))?;
                continue;
            };
            debug_assert!(place.is_queued);
            self.woken.head = place.next;
            if place.yielded_in != self.turn {
                place.is_queued = false;
                break signal;
            }
            core::hint::cold_path();
            place.next = NIL;
            self.yielded.append(&mut self.places, Line { head: signal, tail: signal });
        };
        Some((signal, &mut self.places[signal as usize].future))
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
