//! What is due to happen, in the order of the times, and then of the scheduling.

use alloc::collections::{BTreeMap, VecDeque};

use super::ids::{Due, Id};
use super::objects::Arrival;
use crate::time::Instant;

/// How far from the end of the line a packet may join it.
const REACH: usize = 16;

#[derive(Default)]
pub(super) struct Agenda {
    /// Packets come nearly in order, and are never cancelled, so most need no tree.
    line: VecDeque<(Due, Id, Arrival)>,
    rest: BTreeMap<Due, (Id, Arrival)>,
    first_of_rest: Option<Due>,
    /// How much of it is not a timer.
    traffic: usize,
    scheduled: u64,
}

impl Agenda {
    #[inline]
    pub(super) fn insert(&mut self, at: Instant, id: Id, arrival: Arrival) -> Due {
        self.scheduled += 1;
        self.traffic += usize::from(arrival.is_traffic());
        let due = (at, self.scheduled);
        let later = self.line.iter().rev().take(REACH).take_while(|it| it.0.0 > at).count();
        if later == REACH || matches!(arrival, Arrival::Expiry | Arrival::Timeout { .. }) {
            self.rest.insert(due, (id, arrival));
            self.first_of_rest = Some(self.first_of_rest.map_or(due, |first| first.min(due)));
        } else if later == 0 {
            self.line.push_back((due, id, arrival));
        } else {
            self.line.insert(self.line.len() - later, (due, id, arrival));
        }
        due
    }

    /// Takes a timer off, if it is still there.
    pub(super) fn remove(&mut self, due: Due) -> Option<(Id, Arrival)> {
        let removed = self.rest.remove(&due)?;
        self.traffic -= usize::from(removed.1.is_traffic());
        self.first_of_rest = self.rest.first_key_value().map(|(due, _)| *due);
        Some(removed)
    }

    #[inline]
    pub(super) fn next(&self) -> Option<Instant> {
        Instant::earliest(self.line.front().map(|it| it.0.0), self.first_of_rest.map(|due| due.0))
    }

    /// Takes the first arrival off, if that is due by `until`.
    #[inline]
    pub(super) fn pop(&mut self, until: Instant) -> Option<(Instant, Id, Arrival)> {
        let is_next =
            |due: Due| due.0 <= until && self.first_of_rest.is_none_or(|first| due < first);
        if let Some((due, id, arrival)) = self.line.pop_front_if(|it| is_next(it.0)) {
            self.traffic -= 1;
            return Some((due.0, id, arrival));
        }
        let due = self.first_of_rest.filter(|due| due.0 <= until)?;
        self.remove(due).map(|(id, arrival)| (due.0, id, arrival))
    }

    /// Whether anything but a timer is on its way.
    pub(super) fn has_traffic(&self) -> bool {
        self.traffic > 0
    }
}
