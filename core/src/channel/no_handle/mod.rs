//! Stands in for `handle` without the feature `completion`. No channel waits for a handle or for room.

pub(super) mod ledger;

use super::connection::Connection;
use super::table::Table;
use crate::event_loop::{Balance, Room};
use crate::queue::Key;
use crate::sys::Platform;
use crate::time::Instant;

impl Connection<'_> {
    pub(super) fn quiet_at(&self, _: Balance) -> Option<Instant> {
        None
    }

    pub(super) fn break_silence(&self) {}

    pub(super) fn judge_retries(&mut self, _: Instant) {}

    pub(super) fn judge_desertion(&mut self, _: impl Fn() -> Instant) {}

    pub(super) fn end_wait_for_room(&mut self) {}

    pub(super) fn recall_writers(&self) {}

    pub(super) fn take_notices(&mut self) {}
}

impl<P: Platform> Table<P> {
    pub(super) fn room_on(&mut self, _: Key) -> Room {
        Room::Now
    }
}
