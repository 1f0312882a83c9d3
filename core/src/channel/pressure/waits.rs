//! Waiting for room on a channel that a handle stands for, or in a group.

use core::time::Duration;

use super::state::{Hold, Wait};
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::handle::ChannelHandle;
use crate::channel::table::Table;
use crate::error::{ErrorKind, Result};
use crate::event_loop::ChannelFuture;
use crate::observe::Shortage;
use crate::queue::{Key, MAX_SLOTS};
use crate::sys::Platform;
use crate::time::Instant;

const RETRY_DELAY: Duration = Duration::from_millis(10);

impl Connection<'_> {
    /// A writer waits for room on it. Returns whether the caller must list the channel.
    fn note_awaited(&mut self) -> bool {
        self.state.queued() > self.shared.config.far_behind() && self.hold_up(Hold::Work)
    }

    pub(super) fn begin_wait(&mut self, wait: Wait) {
        self.state.wait = wait;
        self.shared.pressure.new_wait = Some(Shortage::PeerOutput);
    }
}

impl<P: Platform> Table<P> {
    pub(super) fn end_waits(
        &mut self,
        wait: Wait,
        next: Wait,
        is_over: &dyn Fn(&Connection<'_>) -> bool,
    ) {
        self.list_where(&mut |connection| {
            let is_over = connection.state.wait == wait && is_over(&connection);
            connection.state.wait = if is_over { next } else { connection.state.wait };
            is_over
        });
    }

    pub(in crate::channel) fn take_signals(&mut self) {
        if self.shared.ledger.take_any_signal() {
            let is_signalled = |connection: &Connection<'_>| {
                connection.shared.ledger.take_signal(connection.index)
            };
            self.end_waits(Wait::Signal, Wait::Over, &is_signalled);
            self.list_where(&mut |mut connection| {
                connection.shared.ledger.take_awaited(connection.index) && connection.note_awaited()
            });
        }
    }

    pub(in crate::channel) fn retry_waits(&mut self, now: Instant) {
        if self.shared.pressure.retry_at.take_if(|at| *at <= now).is_some() {
            self.end_waits(Wait::Retry, Wait::Over, &|_| true);
        }
    }

    /// Whether a wait for room on this channel or group is over.
    pub(in crate::channel) fn has_room(&mut self, key: Key) -> bool {
        if key.index >= MAX_SLOTS {
            return self.shared.groups.has_room(key);
        } else if self.sockets.get_mut(key).is_none_or(|entry| !entry.owner.takes_output()) {
            return true;
        }
        let mut connection = self.connection(key.index);
        let (queued, far_behind) =
            (connection.state.queued(), connection.shared.config.far_behind());
        let has_room = queued + connection.shared.ledger.posted(key.index) <= far_behind;
        if connection.note_awaited() {
            self.list(key.index);
        }
        has_room
    }
}

/// Signals its channel when it is dropped, so that the end of the other loop ends the wait too.
struct Signal(ChannelHandle);

impl Drop for Signal {
    fn drop(&mut self) {
        self.0.ledger.signal(self.0.id().key.index);
    }
}

impl Channel<'_> {
    /// Stops reading until `target` has [room](ChannelHandle::room), and then calls
    /// [`Handler::writability`](crate::Handler::writability).
    ///
    /// Call this when [`ChannelHandle::write`] hands a buffer back as `Full`, and write it again in
    /// that callback. This channel's peer is then slowed to the pace of the one that it writes to.
    pub fn wait_for_room(&mut self, target: &ChannelHandle) {
        let room = target.room();
        room.is_err().then(|| target.ledger.note_awaited(target.id().key));
        self.wait_for(room);
    }

    pub(in crate::channel) fn wait_for(&mut self, room: Result<ChannelFuture>) {
        let (own, retry_at) = (self.handle(), self.now() + RETRY_DELAY);
        let mut connection = self.connection();
        match room {
            Ok(room) => {
                let signal = Signal(own);
                connection.begin_wait(Wait::Signal);
                _ = room.then(move |_, _| drop(signal));
            }
            Err(error) if error.kind() == ErrorKind::Full => {
                connection.begin_wait(Wait::Retry);
                connection.shared.pressure.retry_at.get_or_insert(retry_at);
            }
            Err(_) => connection.begin_wait(Wait::Over),
        }
    }
}
