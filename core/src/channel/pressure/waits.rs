//! How a channel's input waits for another channel, a group or a buffer, and how work waits for a channel.

use super::state::{Hold, Lag, Wait};
use crate::channel::connection::{Connection, SharedState};
use crate::channel::table::Table;
use crate::event_loop::Notice;
use crate::observe::Shortage;
use crate::queue::{Key, MAX_SLOTS};
use crate::sys::Platform;

impl Connection<'_> {
    /// A writer waits for room on it.
    fn note_awaited(&mut self) {
        if self.state.queued() > self.shared.config.far_behind() {
            self.hold_up(Hold::Work);
        }
    }

    pub(in crate::channel) fn hold_up(&mut self, hold: Hold) {
        if self.state.has_output() && hold > self.state.hold {
            self.set_hold(hold);
        }
    }

    pub(super) fn set_hold(&mut self, next: Hold) {
        let counts = |hold| u32::from(matches!(hold, Hold::Writers | Hold::Work));
        self.shared.pressure.holds += counts(next);
        self.shared.pressure.holds -= counts(core::mem::replace(&mut self.state.hold, next));
    }

    /// Changes what it waits for, and moves it to the queue for that.
    pub(in crate::channel) fn set_wait(&mut self, next: Wait) {
        let SharedState { pressure, lags, .. } = self.shared;
        match core::mem::replace(&mut self.state.wait, next) {
            Wait::Peer => pressure.writers.remove(lags, self.index),
            Wait::InputBuffer => pressure.readers.remove(lags, self.index),
            _ => {}
        }
        let (queue, shortage) = match next {
            Wait::Peer => (Some(&mut pressure.writers), Shortage::PeerOutput),
            Wait::InputBuffer => (Some(&mut pressure.readers), Shortage::InputBuffers),
            Wait::Room => (None, Shortage::PeerOutput),
            Wait::Nothing | Wait::Over => return,
        };
        pressure.new_wait = Some(shortage);
        if let Some(queue) = queue {
            lags.reach(self.index);
            queue.push_back(lags, self.index);
        }
    }

    /// The channel is leaving its slot.
    pub(in crate::channel) fn forget_pressure(&mut self) {
        self.set_wait(Wait::Nothing);
        self.set_hold(Hold::Nothing);
        if let Some(Lag { stall_timeout, skipped, .. }) =
            self.shared.lags.get_mut(self.index as usize)
        {
            (*stall_timeout, *skipped) = (None, 0);
        }
    }

    pub(in crate::channel) fn end_wait_for_room(&mut self) {
        if self.state.wait == Wait::Room {
            self.set_wait(Wait::Over);
        }
    }

    pub(in crate::channel) fn take_notices(&mut self) {
        let notices = self.shared.accounts().take_notices(self.index);
        if notices & Notice::Room as u8 != 0 {
            self.end_wait_for_room();
        }
        if notices & Notice::Awaited as u8 != 0 {
            self.note_awaited();
        }
    }
}

impl<P: Platform> Table<P> {
    /// Whether a wait for room on this channel or group is over.
    pub(in crate::channel) fn has_room(&mut self, key: Key) -> bool {
        if key.index >= MAX_SLOTS {
            return self.shared.groups.has_room(key);
        } else if self.sockets.get_mut(key).is_none_or(|entry| !entry.owner.takes_output()) {
            return true;
        }
        let mut connection = self.connection(key.index);
        connection.note_awaited();
        let Connection { state, shared, .. } = connection;
        state.queued() + shared.ledger.posted(key.index) <= shared.config.far_behind()
    }
}
