//! How a channel's input waits for room behind a handle or in a group.

use core::time::Duration;

use super::ChannelHandle;
use crate::channel::api::Channel;
use crate::channel::pressure::state::Wait;
use crate::error::{ErrorKind, Result};
use crate::event_loop::{ChannelFuture, Notice};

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
        let room = target.room();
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
