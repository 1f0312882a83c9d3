//! What a server asks of its workers' runtimes.

use super::config::RuntimeConfig;
use super::runtime::Runtime;
use super::socket::Socket;
use super::stream::AsyncStream;
use super::users::Origin;
use crate::error::Result;
use crate::io;
use crate::sys::Platform;

impl<const SIZE: usize> RuntimeConfig<SIZE> {
    /// These settings, with a socket and a task more for each of a server's connections.
    pub(crate) fn with_connections(
        mut self,
        connections: u32,
        is_frugal: bool,
        batch: Option<u32>,
    ) -> Self {
        let more = |set: u32, is_default| {
            connections.saturating_add(if is_frugal && is_default { connections } else { set })
        };
        (self.reserved_sleeps, self.datagram_batch) = (connections, self.datagram_batch.or(batch));
        self.max_spawned(more(self.max_spawned, self.are_defaults.0))
            .max_sockets(more(self.max_sockets, self.are_defaults.1))
    }
}

impl<P: Platform, const SIZE: usize> Runtime<P, SIZE> {
    /// Whether one more connection could have a socket and a task.
    pub(crate) fn has_room(&self) -> bool {
        let sockets = self.reactor.sockets.borrow();
        !(sockets.table.is_full() && sockets.lingering.is_empty() || self.executor().is_full())
    }

    /// Notes whether a client of a server waits for a slot or a descriptor.
    pub(crate) fn want_slot(&self, is_wanted: bool) {
        self.reactor.want_slot(is_wanted);
    }

    /// Notes whether the server has a listener open for this runtime, which a shutdown waits for.
    pub(crate) fn note_listener(&self, is_open: bool) {
        self.reactor.sockets.borrow_mut().has_server_listener = is_open;
    }

    /// Takes over a connection that a server has accepted.
    pub(crate) fn adopt_accepted(&self, socket: io::Socket<P::Fd>) -> Result<AsyncStream<P>> {
        Socket::new(&self.reactor, socket, Origin::Accepted).map(AsyncStream)
    }
}
