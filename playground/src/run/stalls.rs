//! Input that the kernel holds while the thread that should take it sleeps.

use bareloop::Trigger;
use serde::Serialize;

use super::Run;
use super::history::{Descriptor, Track};
use crate::scenario::{Role, Server};
use crate::units::{count, grouped, nanos, time};

/// One descriptor that is not being served, from both sides.
#[derive(Debug, Serialize)]
pub struct Stall {
    /// False if the loop knows, and will go on by itself.
    pub is_stuck: bool,
    /// What the kernel holds.
    pub kernel: String,
    /// What the loop believes.
    pub belief: String,
}

impl Run {
    pub(super) fn stalls(&self, at: u64) -> impl Iterator<Item = Stall> {
        self.history.open_at(at).filter_map(|descriptor| self.stall(descriptor))
    }

    pub(super) fn ever_stalls(&self, track: &Track<Option<Descriptor>>) -> bool {
        track
            .entries()
            .iter()
            .filter_map(|entry| entry.1.as_ref())
            .any(|it| self.stall(it).is_some())
    }

    /// What a loop needs room for before it reads from a client.
    pub(super) fn needed_room(&self, client: Option<u32>) -> &'static str {
        match client.map(|client| self.clients[client as usize].plan.role) {
            Some(Role::Publishes) => "room for a message and a reply",
            _ => "room for a reply",
        }
    }

    /// Whether the server has slept on a client's unread bytes, and heard nothing of them since.
    pub(super) fn ends_stuck(&self, client: u32) -> bool {
        let is_own = |descriptor: &&Descriptor| descriptor.kernel.client == Some(client);
        self.history.open_at(self.end).filter(is_own).any(|last| {
            let entries = self.history.descriptors[last.kernel.number as usize].entries();
            let is_unchanged = |earlier: &&Descriptor| {
                earlier.kernel.unread == last.kernel.unread
                    && earlier.kernel.watch.is_some_and(|watch| !watch.is_pending)
            };
            let latest_first = entries.iter().rev().map_while(|entry| entry.1.as_ref());
            let mut stalls = latest_first.take_while(is_unchanged).filter_map(|it| self.stall(it));
            stalls.any(|stall| stall.is_stuck)
        })
    }

    pub(super) fn stall(&self, Descriptor { kernel, channel, home }: &Descriptor) -> Option<Stall> {
        let watch = kernel.watch.filter(|watch| !watch.is_pending);
        // A new channel that waits for room is not watched yet.
        let is_new = kernel.watch.is_none() && channel.is_some_and(|it| it.waits_for_room);
        let who = self.name(Some(if is_new { (*home)? } else { watch?.waiter? }));
        let peer = kernel.client.map_or("a peer that has gone".into(), |it| format!("client {it}"));
        let unread = count(kernel.unread, "unread byte");
        let (is_stuck, kernel, belief) = match (kernel.kind, channel) {
            ("stream", Some(channel)) if !channel.is_writable => (
                false,
                format!(
                    "{} in its send buffer, which {peer} has yet to take.",
                    count(kernel.unsent, "byte")
                ),
                format!(
                    "{who} has {} more queued, so {peer} is not writable until it catches up.",
                    grouped(channel.queued as u64)
                ),
            ),
            ("stream", Some(channel))
                if kernel.unread > 0 && channel.expects_input && channel.is_open =>
            {
                (
                    false,
                    format!("{unread} from {peer}."),
                    format!(
                        "{who} knows, and reads them once there is {}.",
                        self.needed_room(kernel.client)
                    ),
                )
            }
            ("stream", None)
                if kernel.unread > 0
                    && self.settings.server == Server::Selector
                    && watch?.trigger == Trigger::Edge
                    && watch?.interest.has_read() =>
            {
                let reported = time(nanos(watch?.last_reported?));
                (
                    true,
                    format!("{unread} from {peer}. Their edge was reported at {reported}."),
                    format!("{who} has nothing left to read, and sleeps until the next edge."),
                )
            }
            ("listener", _) if kernel.unread > 0 => (
                false,
                format!("{}.", count(kernel.unread, "waiting connection")),
                format!("{who} has no room for another, and has paused accepting."),
            ),
            _ => return None,
        };
        Some(Stall { is_stuck, kernel, belief })
    }
}
