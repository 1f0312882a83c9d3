//! Whose each descriptor is: the client at its other end, and the thread that serves it.
//!
//! A loop says itself which channels it has. A kernel has no such notion, so for other servers it is
//! told from use.

use bareloop::sim::{DescriptorState, Role};

use super::Run;
use super::calls::Call;
use super::history::Track;
use crate::scenario::Server;

/// By descriptor: the thread that last made a call on it, until it is closed.
pub(super) fn collect(calls: &[Call]) -> Vec<Track<Option<u32>>> {
    let mut users = Vec::<Track<_>>::new();
    // Any thread may wake another.
    for call in calls.iter().filter(|call| !call.is_wake()) {
        for number in call.descriptor.into_iter().chain(call.accepted()) {
            users.resize_with(users.len().max(number as usize + 1), Track::default);
            users[number as usize].note(call.at, call.thread.filter(|_| call.name != "close"));
        }
    }
    users
}

impl Run {
    /// A stream's recipient. Otherwise the thread that waits on the descriptor's poller, or else the
    /// last that has used it.
    pub(super) fn owner(&self, kernel: &DescriptorState, at: u64) -> &str {
        let user = |number: i32| *self.users.get(number as usize)?.at(at)?;
        let poller = kernel.watch.and_then(|watch| watch.poller);
        let thread = match self.settings.server {
            Server::Loop | Server::Threads if kernel.kind == "stream" => {
                self.recipient(kernel.number, at)
            }
            _ => poller.and_then(user).or_else(|| user(kernel.number)),
        };
        thread.map_or("-", |thread| match self.history.role(thread, at) {
            Role::Port { .. } => "the port",
            Role::Pool { .. } => "the pool",
            _ => self.name(Some(thread)),
        })
    }

    /// The thread that a connection has been given to, even if it is too busy to take it up yet.
    /// `None` if it never does.
    pub(super) fn recipient(&self, number: i32, at: u64) -> Option<u32> {
        let mut states = self.history.onward(number, at);
        match self.settings.server {
            Server::Loop => states.find_map(|state| state.home),
            Server::Threads => {
                // Each thread has a poller of its own, which the acceptor sets up for it.
                let poller = states.find_map(|state| state.kernel.watch?.poller)?;
                let uses = self.users.get(poller as usize)?.entries();
                let now = uses.partition_point(|it| it.0 <= at).saturating_sub(1);
                let later = uses[now..].iter().skip_while(|it| it.1.is_none());
                let is_acceptor = |thread: &u32| self.name(Some(*thread)) == "acceptor";
                later.map_while(|it| it.1).find(|thread| !is_acceptor(thread))
            }
            _ => None,
        }
    }

    /// The client that a descriptor is for, though the step at `at` may have closed it.
    pub(super) fn client_of(&self, number: i32, at: u64) -> Option<u32> {
        let entries = self.history.descriptors.get(number as usize)?.entries();
        let mut past = &entries[..entries.partition_point(|entry| entry.0 <= at)];
        if let [earlier @ .., (closed, None)] = past {
            // A connection that one step has accepted and closed is in no state.
            let calls = self.calls[..self.calls.partition_point(|call| call.at <= at)].iter();
            let mut since = calls.rev().take_while(|call| call.at >= *closed);
            if since.any(|call| call.accepted() == Some(number)) {
                return None;
            }
            past = earlier;
        }
        past.iter().rev().map_while(|entry| entry.1).find_map(|state| state.kernel.client)
    }

    /// What a sentence calls a descriptor: `client 2`, or `fd 3` if it is no client's.
    pub(super) fn called(&self, number: i32, at: u64) -> String {
        let entries =
            self.history.descriptors.get(number as usize).map_or(&[][..], |it| it.entries());
        let past = &entries[..entries.partition_point(|entry| entry.0 <= at)];
        let latest = past.iter().rev().find_map(|entry| entry.1);
        match (self.client_of(number, at), latest.map(|it| it.kernel.kind)) {
            (Some(client), _) => format!("client {client}"),
            (None, Some("listener")) => "the listener".into(),
            (None, _) => format!("fd {number}"),
        }
    }
}
