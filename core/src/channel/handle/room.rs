//! How a channel's input waits for room behind a handle or in a group.

use core::time::Duration;

use super::ChannelHandle;
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::pressure::state::{Hold, Wait};
use crate::channel::table::Table;
use crate::error::{ErrorKind, Result};
use crate::event_loop::{ChannelFuture, Notice, Room};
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

    /// Has the loop look at the futures that wait for room on it. Each has put [`Hold::Work`] on it.
    pub(in crate::channel) fn recall_writers(&self) {
        if self.state.hold == Hold::Work {
            self.shared.ledger.handle.recall(Key { index: self.index, generation: 0 });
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
    /// When the channel or group with this key may have room.
    pub(in crate::channel) fn room_on(&mut self, key: Key) -> Room {
        if key.index >= MAX_SLOTS {
            return if self.shared.groups.has_room(key) { Room::Now } else { Room::OnRecall };
        } else if self.sockets.get_mut(key).is_none_or(|entry| !entry.owner.takes_output()) {
            return Room::Now;
        }
        let mut connection = self.connection(key.index);
        connection.note_awaited();
        let Connection { state, shared, .. } = connection;
        match shared.config.far_behind().checked_sub(state.queued()) {
            Some(room) if shared.ledger.posted(key.index) <= room => Room::Now,
            Some(_) => Room::AfterTasks,
            None => Room::OnRecall,
        }
    }
}
