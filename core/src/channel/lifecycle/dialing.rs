//! A channel that connects to a host: from its stand-in to the socket that wins.

use core::time::Duration;

use crate::address::HostSpec;
use crate::channel::connection::watchdog;
use crate::channel::table::Table;
use crate::dial::Progress;
use crate::error::{ErrorKind, Result};
use crate::io::{Direction, Kind, Socket};
use crate::net::SocketOptions;
use crate::selector::Selector;
use crate::sys::{Errno, Platform, Poller, Trigger};

impl<P: Platform> Table<P> {
    /// Starts a dial, and returns the index of its channel, for which there must be room.
    pub(super) fn dial(
        &mut self,
        host: HostSpec<'_>,
        options: SocketOptions,
        timeout: Duration,
    ) -> Result<u32> {
        let (dial, stand_in) = self.dials.places.start(&self.platform, host, options)?;
        let deadline = self.platform.now() + timeout;
        let index = self.insert_connecting(Socket::new(stand_in, Kind::StandIn), deadline);
        self.dials.insert(index, dial, deadline);
        // It makes its first attempt without waiting for an event.
        self.connection(index).status.set_ready(Direction::Write, true);
        Ok(index)
    }

    /// Takes a channel's dial one step on. With a winner, it goes on as any other connect does.
    #[inline(never)]
    pub(super) fn advance_dial(&mut self, selector: &mut Selector<P>, index: u32) {
        let Some((dial, deadline)) = self.dials.get(index) else { return };
        let (token, deadline) = (self.sockets.watch(index, Trigger::Edge).token, *deadline);
        let ending = match dial.advance(&self.platform, selector.poller.fd(), token) {
            Progress::Waiting(next) if self.platform.now() < deadline => {
                self.sockets[index].socket.status.set_ready(Direction::Write, false);
                let next = next.map_or(deadline, |next| next.min(deadline));
                return self.shared.wheel.arm(watchdog(index), next);
            }
            Progress::Waiting(_) => Err(Errno::new(ErrorKind::TimedOut)),
            Progress::Ended(ending) => ending,
        };
        let registered = ending.and_then(|winner| {
            selector.poller.forget(self.fd(index));
            self.sockets.replace(index, winner);
            self.dials.remove(index);
            // The deadline covers a transport's handshake too.
            self.shared.wheel.arm(watchdog(index), deadline);
            self.register(selector, index)
        });
        if let Err(errno) = registered {
            self.connection(index).fail(errno);
        }
    }
}
