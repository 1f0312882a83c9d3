//! A channel that connects to a host: from its stand-in to the socket that wins.

use crate::channel::connection::watchdog;
use crate::channel::table::Table;
use crate::dial::Progress;
use crate::error::ErrorKind;
use crate::io::Direction;
use crate::selector::Selector;
use crate::sys::{Errno, Platform, Poller, Trigger};

impl<P: Platform> Table<P> {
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
