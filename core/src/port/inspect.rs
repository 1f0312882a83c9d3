//! What the simulator needs of a port: its queue, its sockets, and an end without threads.

use alloc::vec::Vec;

use super::attempt::{OperationPhase, OperationSlot};
use super::shared::TOKEN;
use super::worker::Worker;
use crate::sys::Platform;

/// One place in a port's queue.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Queued {
    /// The right to poll.
    Token,
    /// A socket that needs a thread, with its descriptor unless it has been closed.
    Socket(Option<i32>),
}

impl<P: Platform> Worker<P> {
    pub(crate) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// The descriptor of each socket that its owner has not closed, and whether an operation waits for it.
    pub(crate) fn sockets(&self) -> Vec<(i32, bool)> {
        self.port.with(|state| {
            let open = state
                .table
                .values()
                .filter(|it| it.owner.state == super::shared::SocketState::Open);
            open.filter_map(|entry| {
                let is_awaited =
                    entry.owner.places.iter().any(|place| place.phase == OperationPhase::Waiting);
                Some((P::number(P::borrow(entry.socket.fd.as_deref()?)), is_awaited))
            })
            .collect()
        })
    }

    /// Shuts down a port whose threads will take no more steps. What is pending is dropped, since it
    /// would keep the port alive.
    pub(crate) fn abandon(&self) {
        self.port.shut_down(false);
        let mut last = TOKEN;
        while let Some(places) = self.port.with(|state| {
            last = state.table.next_occupied(last + 1)?;
            Some(core::mem::replace(
                &mut state.table[last].owner.places,
                [OperationSlot::EMPTY, OperationSlot::EMPTY],
            ))
        }) {
            drop(places);
        }
    }

    /// The port's queue, from its front.
    pub(crate) fn queued(&self) -> Vec<Queued> {
        self.port.with(|state| {
            let number =
                |index| state.table[index].socket.fd.as_deref().map(P::borrow).map(P::number);
            let place =
                |index| if index == TOKEN { Queued::Token } else { Queued::Socket(number(index)) };
            state.table.walk(state.queue).map(place).collect()
        })
    }
}
