//! How a channel's input waits for room behind a handle or in a group.

use core::time::Duration;

use super::ChannelHandle;
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::pressure::state::{Hold, Wait};
use crate::channel::table::Table;
use crate::error::{ErrorKind, Result};
use crate::event_loop::{ChannelFuture, Notice};
use crate::queue::{Key, MAX_SLOTS};
use crate::sys::Platform;

const RETRY_DELAY: Duration = Duration::from_millis(10);

/// Tells its channel when it is dropped, so that the end of the other loop ends the wait too.
struct RoomNotice(ChannelHandle);

impl Drop for RoomNotice {
    fn drop(&mut self) {
        self.0.give_notice(Notice::Room);
    }
}

impl Channel<'_> {
    /// Stops reading until `target` has [room](ChannelHandle::room), and then calls
    /// [`Handler::writability`](crate::Handler::writability).
    ///
    /// Call this when [`ChannelHandle::write`] hands a buffer back as `Full`, and write it again in
    /// that callback. This channel's peer is then slowed to the pace of the one that it writes to.
    pub fn wait_for_room(&mut self, target: &ChannelHandle) {
        let room = target.join_line();
        room.is_err().then(|| target.give_notice(Notice::Awaited));
        self.wait_for(room);
    }

    pub(in crate::channel) fn wait_for(&mut self, room: Result<ChannelFuture>) {
        let (own, retry_at) = (self.handle(), self.now() + RETRY_DELAY);
        let mut connection = self.connection();
        match room {
            Ok(room) => {
                let notice = RoomNotice(own);
                connection.set_wait(Wait::Room);
                _ = room.then(move |_, _| drop(notice));
            }
            Err(error) if error.kind() == ErrorKind::Full => {
                connection.set_wait(Wait::Room);
                connection.remind_by(retry_at);
            }
            Err(_) => connection.set_wait(Wait::Over),
        }
    }
}

impl Connection<'_> {
    /// A writer waits for room on it.
    fn note_awaited(&mut self) {
        if self.state.queued() > self.shared.config.far_behind() {
            self.hold_up(Hold::Work);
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
