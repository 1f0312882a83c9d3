//! A handle to a socket in the reactor's table, and what dropping it does.

use core::cell::RefMut;
use core::ptr::NonNull;

use super::buffers::NO_BUFFERS;
use super::reactor::Reactor;
use super::users::{Entry, Origin, SocketPhase};
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::STOPPED;
use crate::guard::is_unwinding;
use crate::io::{self, Output, Reason};
use crate::memory::Shared;
use crate::queue::{Key, NIL, Slot};
use crate::sys::{Descriptor, During, Errno, Platform};

// No call on a socket fails with either of these.
pub(super) const CLOSED: Errno = Errno::new(ErrorKind::Closed);
pub(super) const NO_PLACE: Errno = Errno { kind: ErrorKind::Full, code: u16::MAX - 1 };

/// A counted reference to a socket in the table. The last one closes it.
pub(super) struct Socket<P: Platform> {
    pub(super) reactor: Shared<Reactor<P>>,
    pub(super) key: Key,
    /// The slot of `key`, which saves each call from finding it.
    slot: NonNull<Slot<Entry<P>>>,
}

impl<P: Platform> Socket<P> {
    pub(super) fn new(
        reactor: &Shared<Reactor<P>>,
        socket: io::Socket<P::Fd>,
        origin: Origin,
    ) -> Result<Self> {
        let key = reactor.insert(socket, origin)?;
        Ok(Self {
            key,
            slot: reactor.sockets.borrow().table.address(key),
            reactor: reactor.clone(),
        })
    }

    /// Borrows its entry, and with that the whole table. `None` if it has been closed.
    #[inline(always)]
    #[expect(unsafe_code, reason = "reaches a slot by its address")]
    pub(super) fn entry(&self) -> Option<RefMut<'_, Entry<P>>> {
        let sockets = self.reactor.sockets.borrow_mut();
        // SAFETY: the slot is in this reactor's table, which is never released or replaced. The result has
        // the only borrow of that table, so nothing else refers to the slot while it lives.
        RefMut::filter_map(sockets, |_| unsafe { &mut *self.slot.as_ptr() }.get_mut(self.key)).ok()
    }

    /// Makes a call at once, and plans the retry if that has met a shortage.
    pub(super) fn with<T>(&self, call: impl FnOnce(&mut io::Socket<P::Fd>) -> T) -> Result<T> {
        let mut entry = self.entry().ok_or_else(|| self.describe(CLOSED, ""))?;
        let (was_starved, value) = (entry.socket.status.is_starved(), call(&mut entry.socket));
        if entry.socket.status.is_starved() && !was_starved {
            drop(entry);
            let table = &mut self.reactor.sockets.borrow_mut().table;
            table.starve(self.key.index, self.reactor.platform.now());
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
        self.with(|socket| io::linger::owed(&socket.fd)).unwrap_or(0)
    }

    /// Makes the running task its user and gives it a phase, if it is in use. Returns whether it was.
    fn enter(&self, phase: SocketPhase) -> bool {
        let is_in_use = self.entry().is_some_and(|entry| entry.owner.phase.is_in_use());
        if is_in_use {
            let task = self.reactor.executor.trail.task();
            self.reactor.sockets.borrow_mut().file(self.key.index, task, phase);
        }
        is_in_use
    }

    /// See [`PollWrite::set_unfinished`](super::PollWrite::set_unfinished).
    pub(super) fn set_unfinished(&self, is_unfinished: bool) {
        self.enter(if is_unfinished { SocketPhase::Unfinished } else { SocketPhase::Open });
    }

    /// Notes the failure of a stream that is being dropped by a panic, or in the middle of a reply.
    pub(super) fn note_drop(&self) {
        if let Some(mut entry) = self.entry()
            && (is_unwinding() || entry.owner.phase == SocketPhase::Unfinished)
        {
            entry.socket.status.output.note(Output::Failed);
        }
    }

    /// Starts to [end](super::endings) the output of a stream, whose owner has been dropped.
    pub(super) fn abandon_output(&self) {
        self.note_drop();
        if self.enter(SocketPhase::Dropped) {
            self.reactor.executor.trail.count_drop();
            if !self.reactor.executor.is_polling() {
                self.reactor.heed_trail(NIL);
            }
        }
    }
}

impl<P: Platform> Clone for Socket<P> {
    fn clone(&self) -> Self {
        if let Some(mut entry) = self.entry() {
            // Forgotten clones must not be able to wrap the count.
            entry.owner.handles = entry.owner.handles.saturating_add(1);
        }
        Self { reactor: self.reactor.clone(), ..*self }
    }
}

impl<P: Platform> Drop for Socket<P> {
    fn drop(&mut self) {
        let Some(mut entry) = self.entry() else { return };
        entry.owner.handles -= 1;
        let (handles, kind) = (entry.owner.handles, entry.socket.status.kind);
        drop(entry);
        match handles {
            0 if kind.is_stream() => self.abandon_output(),
            0 => self.reactor.close(self.key, Reason::Unneeded),
            _ => {}
        }
    }
}
