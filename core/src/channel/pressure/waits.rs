//! How a channel's input waits for another channel, a group or a buffer, and how work waits for a channel.

use super::state::{Hold, Lag, Wait};
use crate::channel::connection::{Connection, SharedState};
use crate::observe::Shortage;

impl Connection<'_> {
    pub(in crate::channel) fn hold_up(&mut self, hold: Hold) {
        if self.state.has_output() && hold > self.state.hold {
            self.set_hold(hold);
        }
    }

    pub(super) fn set_hold(&mut self, next: Hold) {
        self.recall_writers();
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
}
