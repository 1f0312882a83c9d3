//! A handle to a socket in the reactor's table, and what dropping it does.

use super::buffers::NO_BUFFERS;
use super::reactor::Reactor;
use super::users::{Origin, SocketPhase};
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::STOPPED;
use crate::guard::is_unwinding;
use crate::io::{self, Output, Reason};
use crate::memory::Shared;
use crate::queue::{Key, NIL};
use crate::sys::{Descriptor, During, Errno, Platform};

// No call on a socket fails with either of these.
pub(super) const CLOSED: Errno = Errno::new(ErrorKind::Closed);
pub(super) const NO_PLACE: Errno = Errno { kind: ErrorKind::Full, code: u16::MAX - 1 };

/// A counted reference to a socket in the table. The last one closes it.
pub(super) struct Socket<P: Platform> {
    pub(super) reactor: Shared<Reactor<P>>,
    pub(super) key: Key,
}

impl<P: Platform> Socket<P> {
    pub(super) fn new(
        reactor: &Shared<Reactor<P>>,
        socket: io::Socket<P::Fd>,
        origin: Origin,
    ) -> Result<Self> {
        Ok(Self { key: reactor.insert(socket, origin)?, reactor: reactor.clone() })
    }

    /// Makes a call at once, and plans the retry if that has met a shortage.
    pub(super) fn with<T>(&self, call: impl FnOnce(&mut io::Socket<P::Fd>) -> T) -> Result<T> {
        let mut sockets = self.reactor.sockets.borrow_mut();
        let Some(io::Entry { socket, .. }) = sockets.table.get_mut(self.key) else {
            drop(sockets);
            return Err(self.describe(CLOSED, ""));
        };
        let (was_starved, value) = (socket.status.is_starved(), call(socket));
        if socket.status.is_starved() && !was_starved {
            sockets.table.starve(self.key.index, self.reactor.platform.now());
        }
        Ok(value)
    }

    pub(super) fn with_fd<T>(&self, call: impl FnOnce(&P::Fd) -> Result<T>) -> Result<T> {
        self.with(|socket| call(&socket.fd))?
    }

    pub(super) fn local_address(&self) -> Result<Address> {
        self.with_fd(|fd| fd.local_address().during("get the local address"))
    }

    #[cold]
    pub(super) fn describe(&self, errno: Errno, name: &'static str) -> Error {
        match errno {
            CLOSED if self.reactor.is_ending() => STOPPED,
            CLOSED => Error::new(errno.kind, "the stream has been closed or reset from this end"),
            NO_BUFFERS => Error::full("the runtime has no buffer to lend: max_buffers", 0),
            NO_PLACE => Error::full(
                "too many wait on shared sockets: max_sleeps",
                self.reactor.executor.sleeps.with(|sleeps| sleeps.table.capacity()),
            ),
            _ => errno.explain(name),
        }
    }

    pub(super) fn unacknowledged(&self) -> usize {
        let sockets = &mut *self.reactor.sockets.borrow_mut();
        sockets.table.get_mut(self.key).map_or(0, |entry| io::linger::owed(&entry.socket.fd))
    }

    /// See [`PollWrite::set_unfinished`](super::PollWrite::set_unfinished).
    pub(super) fn set_unfinished(&self, is_unfinished: bool) {
        let sockets = &mut *self.reactor.sockets.borrow_mut();
        if sockets.table.get_mut(self.key).is_some_and(|entry| entry.owner.phase.is_in_use()) {
            let phase = if is_unfinished { SocketPhase::Unfinished } else { SocketPhase::Open };
            sockets.file(self.key.index, self.reactor.executor.trail.task(), phase);
        }
    }

    /// Notes the failure of a stream that is being dropped by a panic, or in the middle of a reply.
    pub(super) fn note_drop(&self) {
        if let Some(io::Entry { socket, owner }) =
            self.reactor.sockets.borrow_mut().table.get_mut(self.key)
            && (is_unwinding() || owner.phase == SocketPhase::Unfinished)
        {
            socket.status.output.note(Output::Failed);
        }
    }

    /// Starts to [end](super::endings) the output of a stream, whose owner has been dropped.
    pub(super) fn abandon_output(&self) {
        self.note_drop();
        let (mut sockets, trail) =
            (self.reactor.sockets.borrow_mut(), &self.reactor.executor.trail);
        if sockets.table.get_mut(self.key).is_some_and(|entry| entry.owner.phase.is_in_use()) {
            sockets.file(self.key.index, trail.task(), SocketPhase::Dropped);
            drop(sockets);
            trail.count_drop();
            if !self.reactor.executor.is_polling() {
                self.reactor.heed_trail(NIL);
            }
        }
    }
}

impl<P: Platform> Clone for Socket<P> {
    fn clone(&self) -> Self {
        if let Some(io::Entry { owner, .. }) =
            self.reactor.sockets.borrow_mut().table.get_mut(self.key)
        {
            // Forgotten clones must not be able to wrap the count.
            owner.handles = owner.handles.saturating_add(1);
        }
        Self { reactor: self.reactor.clone(), key: self.key }
    }
}

impl<P: Platform> Drop for Socket<P> {
    fn drop(&mut self) {
        let mut sockets = self.reactor.sockets.borrow_mut();
        let Some(io::Entry { socket, owner }) = sockets.table.get_mut(self.key) else { return };
        owner.handles -= 1;
        let (handles, status) = (owner.handles, socket.status);
        drop(sockets);
        match handles {
            0 if status.kind.is_stream() => self.abandon_output(),
            0 => self.reactor.close(self.key, Reason::Unneeded),
            _ => {}
        }
    }
}
