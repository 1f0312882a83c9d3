//! Channels that may be closed when a new client needs a slot.
//!
//! Invariant: a channel is among the idlers exactly while it has [`Flags::IDLE`]. That keeps it off the
//! short path of a read, so that any input takes it out again.

use crate::channel::api::Channel;
use crate::channel::connection::{Connection, Idlers};
use crate::channel::phases::Input;
use crate::channel::state::{Flags, State};
use crate::channel::table::Table;
use crate::error::ErrorKind;
use crate::io::{Direction, linger};
use crate::sys::{Errno, Platform};
use crate::time::Instant;

impl Channel<'_> {
    /// Says that the channel has nothing under way, until its next input. If a new client waits for a slot, the
    /// loop then closes the channel that has been idle longest, as [`Self::close`] does.
    ///
    /// A request may cross with that close, and have to be sent again. So call this only when the peer has
    /// been silent for a while.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use bareloop::{Channel, Handler, Result};
    ///
    /// struct Modest;
    ///
    /// impl Handler for Modest {
    ///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
    ///         channel.set_timer(Duration::from_secs(1));
    ///         channel.write(bytes)
    ///     }
    ///
    ///     fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
    ///         Ok(channel.set_idle())
    ///     }
    /// }
    /// ```
    pub fn set_idle(&mut self) {
        self.connection().begin_idleness();
    }
}

impl State {
    /// Whether it waits for a reply, for a peer that may have closed.
    fn may_have_left(&self) -> bool {
        self.flags.any(Flags::PEER_HAS_ENDED)
            && (self.is_kept_open() || self.flags.any(Flags::CLOSE_WHEN_DONE))
    }

    /// The silence that makes such a channel idle counts from when it became so.
    pub(in crate::channel) fn restart_silence_if_left(&mut self) {
        if self.may_have_left() {
            self.flags.insert(Flags::PROGRESSED);
        }
    }
}

impl Connection<'_> {
    pub(super) fn begin_idleness(&mut self) {
        let Idlers { links, list, is_slot_wanted, has_candidate, .. } = &mut self.shared.idlers;
        *has_candidate = *is_slot_wanted;
        if !self.state.flags.any(Flags::IDLE) {
            self.state.flags.insert(Flags::IDLE);
            links.reach(self.index);
            list.push_back(links, self.index);
        }
    }

    /// Whether an idle channel has something under way after all. If only time is lacking, it is looked at again.
    fn is_busy(&mut self) -> bool {
        if !self.state.may_have_left() {
            return self.status.is_ready(Direction::Read)
                || self.has_outstanding_work(Instant::ZERO);
        }
        let balance = self.balance();
        let end = self.end_of_grace(balance);
        let is_early = self.shared.ledger.handle.now() < end;
        is_early.then(|| self.remind_by(end));
        is_early || self.state.has_output() || self.has_work(balance)
    }

    #[inline(never)]
    pub(in crate::channel) fn end_idleness(&mut self) {
        if self.state.flags.take(Flags::IDLE) {
            let Idlers { links, list, .. } = &mut self.shared.idlers;
            list.remove(links, self.index);
        }
    }
}

impl<P: Platform> Table<P> {
    /// Closes the channels that have been idle longest, if slots are wanted. It passes over any that is busy
    /// after all, or whose peer has yet to take some output. One that waits for a peer that may have left is reset.
    #[cold]
    pub(in crate::channel) fn reclaim(&mut self) {
        self.shared.idlers.has_candidate = false;
        let mut spares = core::mem::take(&mut self.shared.idlers.spares_wanted);
        let mut next = self.shared.idlers.list.front();
        while let Some(index) = next.filter(|_| self.shared.idlers.is_slot_wanted || spares > 0) {
            let Idlers { links, list, is_slot_wanted, .. } = &self.shared.idlers;
            next = list.after(links, index, |links| links);
            let (is_slot_wanted, mut connection) = (*is_slot_wanted, self.connection(index));
            let may_have_left = connection.state.may_have_left();
            let is_candidate = connection.state.life.is_open() && (is_slot_wanted || may_have_left);
            if is_candidate && !connection.is_busy() && linger::owed(&*connection.fd) == 0 {
                connection.end_idleness();
                if may_have_left {
                    connection.fail(Errno::new(ErrorKind::BrokenPipe));
                } else {
                    connection.close_unasked();
                }
                // There is nothing to linger for, and the slot is needed now.
                connection.state.set_input(Input::Ended);
                (self.shared.idlers.is_slot_wanted, spares) = (false, spares.saturating_sub(1));
                self.list(index);
            }
        }
    }
}
