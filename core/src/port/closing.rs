//! How a port's socket is closed, and how a stream lingers after its clean end.
//!
//! Lingering is a read like any other, which the port starts itself and which discards its input.
//! Like any other, it holds a handle, and so keeps the socket's entry.

use core::task::{Poll, ready};

use super::attempt::{Attempt, OperationPhase, Perform, Stored};
use super::shared::{Operations, Owner, PortCore, SocketState, State, TOKEN};
use super::socket::CLOSED;
use crate::error::{ErrorKind, Result};
use crate::io::last_wait::wait_out;
use crate::io::linger::{LOOK, Linger, owed};
use crate::io::{self, Direction, MAX_BACKLOG, Output, Reason, TORN};
use crate::queue::Key;
use crate::sync::{Hole, Pooled};
use crate::sys::{Change, Descriptor, During, Platform, Poller};

/// A stream that is reset when this is dropped, unless it has been mended first.
pub(super) struct PendingReset<P: Platform> {
    stream: Option<Pooled<Owner<P>>>,
    is_refusal: bool,
}

impl<P: Platform> PendingReset<P> {
    /// For a write that could not be started.
    pub(super) fn of_refusal(owner: &Pooled<Owner<P>>) -> Self {
        owner.port.with(|state| state.table[owner.key.index].owner.refusals += 1);
        Self { stream: Some(owner.clone()), is_refusal: true }
    }

    /// For a stream that an async task has dropped. `None` if its end is not in question.
    pub(super) fn of_drop(owner: &Pooled<Owner<P>>) -> Option<Self> {
        let is_open = owner.port.with(|state| {
            let io::Entry { socket, owner } = &mut state.table[owner.key.index];
            owner.is_let_go =
                socket.status.kind.is_stream() && socket.status.output == Output::Whole;
            owner.is_let_go
        });
        is_open.then(|| Self { stream: Some(owner.clone()), is_refusal: false })
    }
}

impl<P: Platform> Hole for PendingReset<P> {
    fn mend(&mut self) {
        if let Some(owner) = self.stream.take().filter(|_| self.is_refusal) {
            owner.port.with(|state| state.table[owner.key.index].owner.refusals -= 1);
        }
    }
}

impl<P: Platform> Drop for PendingReset<P> {
    fn drop(&mut self) {
        self.stream.iter().for_each(|owner| owner.port.close(owner.key, Reason::Cut));
    }
}

struct Lingering<P: Platform>(Pooled<Owner<P>>, Linger);

impl<P: Platform> Lingering<P> {
    /// Starts the read, if the stream is to linger and has no other.
    fn start(self) {
        let (port, key) = (self.0.port.clone(), self.0.key);
        let mut state = port.state.lock();
        if state.linger(key.index) {
            port.run(state, key, Some(port.platform.now() + LOOK), || true, |_| self);
        }
    }
}

impl<P: Platform> Stored for Lingering<P> {}

impl<P: Platform> Perform<P> for Lingering<P> {
    const DIRECTION: Direction = Direction::Read;

    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>> {
        let mut scratch = [0; 8 * 1024];
        while ready!(attempt.call(Direction::Read, |fd| fd.receive(&mut scratch))).during("read")?
            > 0
        {}
        Poll::Ready(Ok(()))
    }

    fn deliver(mut self, result: Result<()>) {
        let Owner { port, key } = &*self.0;
        let is_look = result.is_err_and(|error| error.kind() == ErrorKind::TimedOut);
        let fd = is_look.then(|| port.with(|state| state.table[key.index].socket.fd.clone()));
        match fd.flatten().is_some_and(|fd| self.1.goes_on(&*fd)) {
            true => self.start(),
            false => port.close_now(*key),
        }
    }
}

impl<P: Platform> State<P> {
    /// Decides how the output ends. If cleanly, the caller tells the kernel, with what this returns.
    fn conclude(&mut self, index: u32, reason: Reason) -> Option<(Pooled<P::Fd>, io::Status)> {
        let write = self.place(index, Direction::Write).phase;
        let io::Entry { socket: io::Socket { fd, status }, owner } = &mut self.table[index];
        // A write that is pending or was refused has torn the output.
        if matches!(write, OperationPhase::Waiting | OperationPhase::Attempting)
            || owner.refusals > 0
        {
            status.output.note(Output::Torn);
        }
        let (before, is_clean) = (*status, status.output.conclude(reason));
        fd.clone().filter(|_| is_clean).map(|fd| (fd, before))
    }

    /// Returns whether a stream is to start a lingering read now.
    fn linger(&mut self, index: u32) -> bool {
        let owner = &mut self.table[index].owner;
        let has_no_read = owner.places[Direction::Read as usize].phase == OperationPhase::Empty;
        if has_no_read && owner.state == SocketState::Ended {
            owner.state = SocketState::Lingering;
            self.linger_links.reach(index);
            self.lingerers.push_back(&mut self.linger_links, index);
        }
        has_no_read && owner.state == SocketState::Lingering
    }

    /// The oldest socket that lingers, or the one after `last`.
    fn next_lingerer(&mut self, last: Option<Key>) -> Option<(Key, Pooled<P::Fd>, u64)> {
        let index = match last {
            None => self.lingerers.front()?,
            Some(last) => {
                self.table.get_mut(last).filter(|it| it.owner.state == SocketState::Lingering)?;
                self.lingerers.after(&self.linger_links, last.index, |links| links)?
            }
        };
        let serial = self.place(index, Direction::Read).serial;
        Some((self.table.key(index), self.table[index].socket.fd.clone()?, serial))
    }
}

impl<P: Platform> PortCore<P> {
    pub(super) fn shutdown_output(&self, key: Key) -> Result<()> {
        self.descriptor(key)?;
        if let Some((fd, mut status)) = self.with(|state| state.conclude(key.index, Reason::Asked))
        {
            status.conclude(&*fd, Reason::Asked);
            return fd.shutdown_output().during("shut down output");
        }
        self.close(key, Reason::Cut);
        Err(TORN)
    }

    /// Has a listener closed when its backlog is empty.
    pub(super) fn drain(&self, key: Key) {
        self.with(|state| {
            let io::Entry { socket, owner } = &mut state.table[key.index];
            if socket.fd.is_some() && owner.state == SocketState::Open {
                owner.state = SocketState::Draining(MAX_BACKLOG);
                socket.status.set_ready(Direction::Read, true);
                state.review(key.index);
            }
        });
    }

    /// Closes a socket to its owner, if it is still open. What is pending fails with `Closed`.
    pub(super) fn close(&self, key: Key, reason: Reason) {
        self.close_as(key, |_| reason);
    }

    fn close_as(&self, key: Key, reason: impl FnOnce(&Operations<P>) -> Reason) {
        let ending = self.with(|state| {
            // A forked child must not end a stream that it shares with its parent.
            self.parker.check().ok()?;
            let io::Entry { socket, owner } = state.table.get_mut(key)?;
            let (reason, is_stream) = (reason(owner), socket.status.kind.is_stream());
            let has_ended = matches!(owner.state, SocketState::Ended | SocketState::Lingering);
            (socket.fd.is_some() && (!has_ended || reason == Reason::Aborted)).then_some(())?;
            owner.is_closed_by_owner = matches!(reason, Reason::Asked | Reason::Aborted);
            let clean = state.conclude(key.index, reason).filter(|_| is_stream);
            if clean.is_some() {
                state.table[key.index].owner.state = SocketState::Ended;
                state.fail_both(key.index, CLOSED);
            }
            Some(clean)
        });
        let lingers = ending.map(|clean| {
            clean.is_some_and(|(fd, mut status)| {
                status.conclude(&*fd, Reason::Asked);
                !status.discard_input(&*fd) && fd.shutdown_output().is_ok()
            })
        });
        if lingers == Some(false) {
            self.close_now(key);
        }
    }

    /// Closes the descriptor of a socket whose end has been decided.
    fn close_now(&self, key: Key) {
        let closed = self.with(|state| {
            let io::Entry { socket, owner } = state.table.get_mut(key)?;
            let closed =
                (io::Socket { fd: socket.fd.take(), status: socket.status }, owner.is_registered);
            if core::mem::replace(&mut owner.state, SocketState::Open) == SocketState::Lingering {
                state.lingerers.remove(&mut state.linger_links, key.index);
            }
            state.fail_both(key.index, CLOSED);
            Some(closed)
        });
        if let Some((io::Socket { fd: Some(fd), .. }, true)) = &closed {
            // epoll would go on watching it through a duplicate.
            _ = P::Poller::control(&self.poller, P::borrow(fd), Change::Remove);
        }
    }

    /// Has a stream that is closed start to linger, though its owner still has a handle.
    pub(super) fn linger(owner: &Pooled<Owner<P>>) {
        Lingering(owner.clone(), Linger::default()).start();
    }

    /// Closes a stream that lingers, if the table is full. It prefers one that owes nothing.
    pub(super) fn make_room(&self) {
        let next =
            |last| self.with(|state| state.table.is_full().then(|| state.next_lingerer(last))?);
        // One that a thread is busy with is not freed at once, so the next is tried too.
        let mut last = None;
        for _ in 0..16 {
            let Some((key, fd, serial)) = next(last) else { break };
            last = Some(key);
            if owed(&*{ fd }) == 0 {
                self.cancel(key, Direction::Read, serial, true);
            }
        }
        if let Some((key, serial)) = next(None).map(|(key, _, serial)| (key, serial)) {
            self.cancel(key, Direction::Read, serial, true);
        }
    }

    /// Calls `visit` with each socket, outside the lock.
    fn for_each(&self, visit: impl FnMut(Key)) {
        let next = |after: u32| {
            self.with(|state| Some(state.table.key(state.table.next_occupied(after + 1)?)))
        };
        core::iter::successors(next(TOKEN), |last| next(last.index)).for_each(visit);
    }

    /// Discards a closed stream's input, and returns what its peer has yet to acknowledge.
    fn settle(&self, key: Key) -> usize {
        let socket = self.with(|state| {
            let socket = &state.table.get_mut(key)?.socket;
            Some((socket.fd.clone()?, socket.status))
        });
        socket.filter(|(fd, status)| !status.discard_all_input(&**fd)).map_or(0, |it| owed(&*it.0))
    }

    /// Closes every socket, and then lets the threads run out. A stream counts as idle only if it
    /// is waiting for its peer's next request, and nothing else has a handle to it. Any other may be in the middle of a reply.
    ///
    /// With `may_wait`, this blocks while a clean end is on its way.
    pub(super) fn shut_down(&self, may_wait: bool) {
        self.with(|state| state.is_closed = true);
        self.for_each(|key| {
            self.close_as(key, |Operations { places: [read, write], is_let_go, .. }| {
                match (read.phase, write.phase) {
                    (OperationPhase::Waiting, OperationPhase::Empty) if read.is_alone() => {
                        Reason::Unneeded
                    }
                    _ if *is_let_go => Reason::Unneeded,
                    _ => Reason::Cut,
                }
            })
        });
        wait_out(&self.platform, || {
            let mut owed = 0;
            self.for_each(|key| owed += self.settle(key));
            if may_wait { owed } else { 0 }
        });
        self.for_each(|key| self.close_now(key));
        self.with(|state| {
            state.is_stopping = true;
            state.review_stop();
        });
    }
}

impl<P: Platform> Drop for Owner<P> {
    fn drop(&mut self) {
        let (port, key) = (&self.port, self.key);
        port.close(key, Reason::Unneeded);
        let lingers = port.with(|state| {
            let Operations { places, is_queued, state: own, .. } = &state.table[key.index].owner;
            debug_assert!(places.iter().all(|place| place.phase == OperationPhase::Empty));
            if *own == SocketState::Ended {
                return true;
            } else if *is_queued {
                state.queue.remove(state.table.nodes(), key.index);
            }
            state.table.remove(key);
            state.feed_starved();
            false
        });
        // This one's cell has just been freed, and no other socket can have taken it.
        if let Some(heir) =
            lingers.then(|| port.owners.insert(Self { port: port.clone(), key })).flatten()
        {
            PortCore::linger(&heir);
        }
    }
}
