//! The life of a port's socket: how it comes in, and how its operations start, go on and end.

use super::attempt::{Attempt, BUDGET, OperationPhase, Perform};
use super::shared::{Operations, Owner, Place, PortCore, SocketState, State};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{self, Direction, Kind, Output, Reason};
use crate::memory::Shared;
use crate::queue::Key;
use crate::sync::{CANCELLED, Locked, Pooled, call_handler, relax};
use crate::sys::{Change, During, Errno, Platform, Poller, Trigger};
use crate::time::Instant;

pub(super) const CLOSED: Error = Error::new(ErrorKind::Closed, "the socket is closed");
const PENDING: Error = Error::new(ErrorKind::AlreadyExists, "an operation of this kind is pending");
const TIMED_OUT: Error = Error::new(ErrorKind::TimedOut, "the operation timed out");

impl<P: Platform> io::Entry<Option<Pooled<P::Fd>>, Operations<P>> {
    /// The descriptor of a socket that its owner has not closed.
    #[inline(always)]
    fn descriptor(&self) -> Option<&Pooled<P::Fd>> {
        let is_open = matches!(self.owner.state, SocketState::Open | SocketState::Draining(_));
        self.socket.fd.as_ref().filter(|_| is_open)
    }

    /// Notes that an operation, new or waiting, is now with a thread. A new one gets the serial after
    /// `started`. Returns what it is lent.
    #[inline(always)]
    fn lend(&mut self, direction: Direction, started: &mut u64) -> Attempt<P> {
        let (socket, place) = (&mut self.socket, &mut self.owner.places[direction as usize]);
        if place.phase == OperationPhase::Waiting {
            // A timeout judges the peer, so it asks the kernel, whatever events are on their way.
            socket.status.set_ready(direction, true);
        } else {
            *started += 1;
            place.serial = *started;
            if direction == Direction::Write {
                socket.status.output.note(Output::Behind);
            }
        }
        place.phase = OperationPhase::Attempting;
        let fd = socket.fd.clone().expect("a close ends what is waiting, and refuses what is new");
        Attempt { fd, status: socket.status.lend(direction), budget: BUDGET }
    }

    /// Why no operation can start in `direction`, if that is so.
    #[inline(always)]
    pub(super) fn obstacle(&self, direction: Direction) -> Option<Error> {
        match (self.descriptor(), self.owner.places[direction as usize].phase) {
            (Some(_), OperationPhase::Empty) => None,
            (Some(_), _) => Some(PENDING),
            (None, _) => Some(CLOSED),
        }
    }
}

impl<P: Platform> State<P> {
    pub(super) fn place(&mut self, index: u32, direction: Direction) -> &mut Place<P> {
        &mut self.table[index].owner.places[direction as usize]
    }

    /// Has an accept wait, because the table is full.
    #[cold]
    fn hold_accept(&mut self, index: u32, lent: io::Status) -> io::Status {
        let status = &mut self.table[index].socket.status;
        status.take_back(Direction::Read, lent);
        status.note_failure(Direction::Read, Errno::new(ErrorKind::Full));
        let lent = status.lend(Direction::Read);
        self.table.await_room(index);
        lent
    }

    /// Ends an operation that is waiting, and returns whether there was one.
    fn end(&mut self, index: u32, direction: Direction, error: Error) -> bool {
        let place = self.place(index, direction);
        let is_waiting = place.phase == OperationPhase::Waiting;
        if is_waiting {
            (place.phase, place.result) = (OperationPhase::Done, Err(error));
            self.wheel.cancel(timer(index, direction));
        }
        is_waiting
    }

    pub(super) fn fail_both(&mut self, index: u32, error: Error) {
        _ = Direction::BOTH.map(|direction| self.end(index, direction, error));
        self.review(index);
    }
}

fn timer(index: u32, direction: Direction) -> u32 {
    index * 2 + direction as u32
}

impl<P: Platform> PortCore<P> {
    /// Takes in a descriptor. If it is refused, it is closed, and a peer is reset.
    pub(super) fn insert(
        port: &Shared<Self>,
        (fd, kind): (P::Fd, Kind),
    ) -> Result<Pooled<Owner<P>>> {
        let full =
            Error::full("the port's socket table is full: max_sockets", port.owners.capacity());
        let mut refused = Some(fd);
        let key = port.with(|state| {
            port.parker.check()?;
            if state.is_closed {
                return Err(Error::new(ErrorKind::Closed, "the port has been shut down"));
            }
            let fd = refused
                .take_if(|_| !state.table.is_full())
                .and_then(|fd| port.descriptors.insert(fd));
            let mut socket = io::Socket::new(Some(fd.ok_or(full)?), kind);
            // It is not registered yet, so only a syscall can tell whether it has input.
            socket.status.set_ready(Direction::Read, true);
            state.table.insert(socket, Operations::NONE).map_err(|_| full)
        });
        drop(refused.map(|fd| io::Socket::new(fd, kind)));
        port.owners.insert(Owner { port: port.clone(), key: key? }).ok_or(full)
    }

    pub(super) fn descriptor(&self, key: Key) -> Result<Pooled<P::Fd>> {
        self.parker.check()?;
        self.with(|state| state.table[key.index].descriptor().cloned().ok_or(CLOSED))
    }

    pub(super) fn note_output(&self, key: Key, output: Output) {
        self.with(|state| state.table[key.index].socket.status.output.note(output));
    }

    /// Releases the lock, and lets the operation that `take` gives make its syscalls. If it finishes, it is
    /// delivered: within this call if `may_deliver`, and otherwise through the queue. If not, it waits,
    /// until `deadline` at most. Returns its serial.
    #[inline(always)]
    pub(super) fn run<O: Perform<P>>(
        &self,
        mut locked: Locked<'_, State<P>>,
        key @ Key { index, .. }: Key,
        deadline: Option<Instant>,
        may_deliver: impl FnOnce() -> bool,
        take: impl FnOnce(&mut Place<P>) -> O,
    ) -> u64 {
        /// Apart, so that an operation that succeeds never carries the fields of an error along.
        #[cold]
        #[inline(never)]
        fn fail(result: &mut Result<()>, error: Error) {
            *result = Err(error);
        }

        let (state, direction) = (&mut *locked, O::DIRECTION);
        let entry = &mut state.table[index];
        let mut operation = take(&mut entry.owner.places[direction as usize]);
        let mut attempt = entry.lend(direction, &mut state.started);
        let serial = entry.owner.places[direction as usize].serial;
        state.attempting += 1;
        if O::IS_ACCEPT && state.table.is_full() {
            attempt.status = state.hold_accept(index, attempt.status);
        }
        self.unlock(locked);

        let mut result = Ok(());
        let polled = operation.attempt(&mut attempt).map_err(|error| fail(&mut result, error));
        let (mut is_over, status) = (polled.is_ready(), attempt.status);
        drop(attempt.fd);

        let mut locked = self.state.lock();
        let state = &mut *locked;
        state.attempting -= 1;
        state.review_stop();
        let io::Entry { socket, owner } = &mut state.table[index];
        socket.status.take_back(direction, status);
        let found_none = !is_over && socket.status.awaits_event(direction);
        let is_drained = O::IS_ACCEPT && owner.state.note_accept(found_none);
        let place = &mut owner.places[direction as usize];
        debug_assert_eq!(place.phase, OperationPhase::Attempting);
        let is_closed = !is_over && (socket.fd.is_none() || owner.state == SocketState::Ended);
        // A close that came during a write has reset the peer, whatever the kernel took.
        let was_cut = direction == Direction::Write
            && socket.status.output == Output::Failed
            && status.output != Output::Failed;
        if was_cut || is_closed || !is_over && place.is_overdue {
            fail(&mut result, if was_cut || is_closed { CLOSED } else { TIMED_OUT });
            is_over = true;
        }
        if !is_over {
            place.phase = OperationPhase::Waiting;
            place.put(operation, Self::resume::<O>);
            let must_register = !core::mem::replace(&mut owner.is_registered, true);
            if socket.status.is_ready(direction) {
                state.enqueue(index);
            }
            if let Some(deadline) = deadline {
                state.wheel.arm(timer(index, direction), deadline);
                state.wake_by(deadline);
            }
            self.end_attempt::<O>(locked, key, status, false, is_drained);
            must_register.then(|| self.register(key));
        } else if may_deliver() {
            place.vacate();
            self.end_attempt::<O>(locked, key, status, true, is_drained);
            self.deliver(key, operation, result);
        } else {
            (place.phase, place.result) = (OperationPhase::Done, result);
            place.put(operation, Self::resume::<O>);
            state.enqueue(index);
            self.end_attempt::<O>(locked, key, status, true, is_drained);
        }
        serial
    }

    /// Releases the lock after an attempt. Before that it cancels the timer of an operation that is over,
    /// and starts or ends the back-off. After that it closes a listener that has drained.
    #[inline(always)]
    fn end_attempt<O: Perform<P>>(
        &self,
        mut state: Locked<'_, State<P>>,
        key: Key,
        lent: io::Status,
        is_over: bool,
        is_drained: bool,
    ) {
        if is_over && !state.wheel.is_empty() {
            state.wheel.cancel(timer(key.index, O::DIRECTION));
        }
        if lent.is_starved() {
            core::hint::cold_path();
            let now = self.platform.now();
            state.table.starve(key.index, now);
            let retry_at = state.table.backoff.retry_at;
            state.wake_by(retry_at.unwrap_or(now));
        } else if O::IS_ACCEPT && is_over {
            state.table.backoff.note_accept(true);
        }
        self.unlock(state);
        if is_drained {
            self.close(key, Reason::Asked);
        }
    }

    #[cold]
    fn register(&self, key: Key) {
        let registration = self.with(|state| {
            let fd = state.table.get_mut(key)?.socket.fd.clone()?;
            Some((fd, state.table.watch(key.index, Trigger::Edge)))
        });
        let Some((fd, watch)) = &registration else { return };
        let outcome = P::Poller::control(&self.poller, P::borrow(fd), Change::Add(*watch));
        let is_open = self.with(|state| {
            state.table.get_mut(key)?.owner.is_registered = outcome.is_ok();
            _ = outcome
                .during("register a socket")
                .inspect_err(|error| state.fail_both(key.index, *error));
            state.table[key.index].socket.fd.as_ref().map(drop)
        });
        if is_open.is_none() {
            // Another thread has closed it meanwhile, and may have deregistered it too early.
            _ = P::Poller::control(&self.poller, P::borrow(fd), Change::Remove);
        }
    }

    /// Takes a socket's next operation one step further, and releases the lock. It calls at most one
    /// handler.
    #[inline(always)]
    pub(super) fn serve(&self, mut state: Locked<'_, State<P>>, key: Key) {
        let Some(entry) = state.table.get_mut(key) else { return self.unlock(state) };
        let [read, write] = &entry.owner.places;
        let resume = match (entry.can_go_on(Direction::Read), entry.can_go_on(Direction::Write)) {
            (true, false) => read.resume,
            (false, true) => write.resume,
            (false, false) => None,
            (true, true) => {
                // The older goes first, so neither can starve.
                let resume = if write.serial < read.serial { write.resume } else { read.resume };
                state.enqueue(key.index);
                resume
            }
        };
        match resume {
            Some(resume) => resume(self, state, key),
            None => self.unlock(state),
        }
    }

    /// The [`Resume`](super::shared::Resume) of an operation of type `O`. It delivers one that is done, and otherwise lets it
    /// try again.
    fn resume<O: Perform<P>>(&self, mut state: Locked<'_, State<P>>, key: Key) {
        let place = state.place(key.index, O::DIRECTION);
        if place.phase == OperationPhase::Waiting {
            self.run(state, key, None, || true, Place::take::<O>);
            return;
        }
        let (operation, result) = (place.take::<O>(), place.result);
        place.vacate();
        self.unlock(state);
        self.deliver(key, operation, result);
    }

    /// Calls a handler. If that panics, its stream is cut, though other handles may live on.
    #[inline(always)]
    fn deliver(&self, key: Key, operation: impl Perform<P>, result: Result<()>) {
        let is_stream =
            |state: &mut State<P>| Some(state.table.get_mut(key)?.socket.status.kind.is_stream());
        let failed = result.is_err_and(|error| self.is_failure(key, error)).then_some(key.index);
        let has_panicked = !call_handler(self.address(), failed, || operation.deliver(result));
        if has_panicked && self.with(is_stream) == Some(true) {
            self.close(key, Reason::Cut);
        }
    }

    /// Whether an operation's error may have cut a reply short. An owner that has asked for a cancel
    /// or a close knows what is left undone.
    #[cold]
    fn is_failure(&self, key: Key, error: Error) -> bool {
        match error.kind() {
            ErrorKind::Cancelled => false,
            ErrorKind::Closed => {
                !self.with(|state| state.table[key.index].owner.is_closed_by_owner)
            }
            _ => true,
        }
    }

    /// Cancels an operation, and returns whether it was still waiting. With `withdraw`, it is
    /// delivered within this call, so that the next can start at once.
    pub(super) fn cancel(
        &self,
        key: Key,
        direction: Direction,
        serial: u64,
        withdraw: bool,
    ) -> bool {
        loop {
            let mut state = self.state.lock();
            let place = state.table.get_mut(key).map(|it| &it.owner.places[direction as usize]);
            let Some(place) = place.filter(|place| place.serial == serial) else { return false };
            // Only the outcome of its syscall can say whether it is too late.
            if place.phase == OperationPhase::Attempting {
                drop(state);
                relax();
                continue;
            }
            let resume = place.resume.filter(|_| withdraw);
            let was_waiting = state.end(key.index, direction, CANCELLED);
            if let Some(resume) = resume {
                resume(self, state, key);
            } else {
                state.review(key.index);
                self.unlock(state);
            }
            return was_waiting;
        }
    }
}
