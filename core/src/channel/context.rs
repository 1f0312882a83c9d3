//! How a task, a timer or another handler reaches a loop's channels.

use super::api::Channel;
use super::connection::AnyTable;
use super::id::ChannelId;
use super::phases::Life;
use super::state::Flags;
use crate::error::ErrorKind;
use crate::event_loop::Context;
use crate::queue::{Key, NIL};

impl Context<'_> {
    /// Returns the channel with this id, or `None` if it has closed. What you write to it is sent
    /// within the same turn.
    ///
    /// If a task or a timer fails or panics, the channel that it last got from here is reset, since its
    /// reply may be unfinished.
    ///
    /// If every channel that a handler writes to is far behind, the loop stops reading for that handler
    /// until one has caught up. Otherwise each one's [policy](super::LagPolicy) applies.
    pub fn channel(&mut self, id: ChannelId) -> Option<Channel<'_>> {
        let (handlers, host) = (self.service.handlers, self.service.get::<dyn AnyTable>()?);
        if id.loop_id != self.scheduler.loop_id() || !host.touch(id.key) {
            self.scheduler.last_missed = id.key.index;
            return None;
        }
        self.scheduler.last_reached = Some((reset_after_failure, id.key));
        Some(Channel {
            handlers,
            is_foreign: true,
            ..Channel::new(host, self.scheduler, id.key.index)
        })
    }

    pub(super) fn channel_by_key(&mut self, key: Key) -> Option<Channel<'_>> {
        self.channel(ChannelId { key, loop_id: self.scheduler.loop_id() })
    }

    /// Calls `visit` with each open channel of this loop whose handler has seen `open`.
    pub fn for_each_channel(&mut self, mut visit: impl FnMut(&mut Channel<'_>)) {
        let (mut next, last_reached) = (0, self.scheduler.last_reached);
        while let Some(host) = self.service.get::<dyn AnyTable>()
            && let Some(index) = host.next_occupied(next)
        {
            let (state, key) = (host.peek(index).state, host.key(index));
            if state.life == Life::Open && !state.flags.any(Flags::NEW) {
                self.channel_by_key(key).iter_mut().for_each(&mut visit);
            }
            next = index + 1;
        }
        (self.scheduler.last_reached, self.scheduler.last_missed) = (last_reached, NIL);
    }

    /// Returns how many of the loop's connection slots are in use.
    pub fn channel_count(&mut self) -> usize {
        self.service.get::<dyn AnyTable>().map_or(0, |host| host.len() as usize)
    }
}

/// The job may have left half a reply, which nothing is going to finish.
fn reset_after_failure(context: &mut Context<'_>, key: Key, failure: ErrorKind) {
    match context.channel_by_key(key) {
        Some(mut channel) if failure == ErrorKind::Panicked => {
            channel.connection().give_up_after_panic()
        }
        Some(mut channel) => channel.connection().cut_short(),
        None => {}
    }
}
