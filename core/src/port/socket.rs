//! The life of a port's socket: how it comes in, and how its operations start, go on and end.

use core::task::Poll;

use super::attempt::{Attempt, BUDGET, Erased, OperationPhase, OperationSlot};
use super::shared::{Operations, Owner, PortCore, SocketState, State};
use crate::error::{Error, ErrorKind, Result};
use crate::guard::guard;
use crate::io::{self, Direction, Kind, Output, Reason};
use crate::memory::Shared;
use crate::queue::Key;
use crate::sync::{CANCELLED, Pooled, call_handler, relax};
use crate::sys::{Change, During, Errno, Platform, Poller, Trigger};
use crate::time::Instant;

pub(super) const CLOSED: Error = Error::new(ErrorKind::Closed, "the socket is closed");
const TIMED_OUT: Error = Error::new(ErrorKind::TimedOut, "the operation timed out");

/// Where a thread keeps the operation that it is running. An operation is some hundred bytes, so
/// functions borrow this instead of moving it.
type Hand<P> = Option<Erased<P>>;

impl<P: Platform> State<P> {
    pub(super) fn place(&mut self, index: u32, direction: Direction) -> &mut OperationSlot<P> {
        &mut self.table[index].owner.places[direction as usize]
    }

    /// Gives a vacant place to a new operation. Returns its first attempt and its serial.
    #[inline(always)]
    pub(super) fn start(&mut self, key: Key, direction: Direction) -> Option<(Attempt<P>, u64)> {
        self.started += 1;
        self.place(key.index, direction).serial = self.started;
        Some((self.lend(key, direction)?, self.started))
    }

    #[inline(always)]
    fn lend(&mut self, key: Key, direction: Direction) -> Option<Attempt<P>> {
        let is_full = self.table.is_full();
        let socket = &mut self.table[key.index].socket;
        let fd = socket.fd.clone()?;
        if is_full && socket.status.kind.is_listener() {
            socket.status.note_failure(direction, Errno::new(ErrorKind::Full));
            self.table.await_room(key.index);
        }
        self.attempting += 1;
        self.place(key.index, direction).stage = OperationPhase::Attempting;
        let status = self.table[key.index].socket.status.lend(direction);
        Some(Attempt { key, direction, fd, status, budget: BUDGET })
    }

    /// Ends an operation that is waiting, and returns whether there was one.
    fn end(&mut self, index: u32, direction: Direction, result: Result<()>) -> bool {
        let is_waiting = self.place(index, direction).stage == OperationPhase::Waiting;
        if is_waiting {
            self.place(index, direction).stage = OperationPhase::Done(result);
            self.wheel.cancel(index * 2 + direction as u32);
        }
        is_waiting
    }

    pub(super) fn fail_both(&mut self, index: u32, error: Error) {
        _ = Direction::BOTH.map(|direction| self.end(index, direction, Err(error)));
        self.review(index);
    }

    /// Frees the place of an operation that is done, and returns its result. The operation goes to
    /// `hand`, unless it is there already.
    fn take_done(
        &mut self,
        index: u32,
        direction: Direction,
        hand: &mut Hand<P>,
    ) -> Option<Result<()>> {
        let place = self.place(index, direction);
        let OperationPhase::Done(result) = place.stage else { return None };
        (place.stage, place.serial, place.is_overdue) = (OperationPhase::Empty, 0, false);
        if hand.is_none() {
            *hand = place.operation.take();
        }
        Some(result)
    }

    /// The descriptor of a socket that its owner has not closed.
    fn descriptor(&self, index: u32) -> Result<&Pooled<P::Fd>> {
        let io::Entry { socket, owner } = &self.table[index];
        let is_open = matches!(owner.state, SocketState::Open | SocketState::Draining(_));
        socket.fd.as_ref().filter(|_| is_open).ok_or(CLOSED)
    }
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
        self.with(|state| state.descriptor(key.index).cloned())
    }

    pub(super) fn note_output(&self, key: Key, output: Output) {
        self.with(|state| state.table[key.index].socket.status.output.note(output));
    }

    /// Takes a direction's place for a new operation. Returns its first attempt and its serial.
    pub(super) fn claim(&self, key: Key, direction: Direction) -> Result<(Attempt<P>, u64)> {
        self.parker.check()?;
        self.with(|state| {
            state.descriptor(key.index)?;
            let io::Entry { socket, owner } = &mut state.table[key.index];
            if owner.places[direction as usize].stage != OperationPhase::Empty {
                return Err(Error::new(
                    ErrorKind::AlreadyExists,
                    "an operation of this kind is pending",
                ));
            } else if direction == Direction::Write {
                socket.status.output.note(Output::Behind);
            }
            state.start(key, direction).ok_or(CLOSED)
        })
    }

    /// Lets an operation make its syscalls. If it finishes, it is delivered: within this call if
    /// `may_deliver`, and otherwise through the queue. If not, it waits, until `deadline` at most.
    pub(super) fn run(
        &self,
        mut attempt: Attempt<P>,
        hand: &mut Hand<P>,
        deadline: Option<Instant>,
        may_deliver: bool,
    ) {
        // Borrowing a buffer runs the user's code.
        let polled = guard(|| hand.as_mut().map_or(Poll::Pending, |it| it.attempt(&mut attempt)))
            .unwrap_or_else(|panic| Poll::Ready(Err(panic)));
        let Attempt { key: key @ Key { index, .. }, direction, status, .. } = attempt;
        drop(attempt.fd);
        let starved_at = status.is_starved().then(|| self.platform.now());
        let (finished, registration, is_drained) = self.with(|state| {
            state.attempting -= 1;
            state.table[index].socket.status.take_back(direction, status);
            if let Some(now) = starved_at {
                state.table.starve(index, now);
                state.wake_by(state.table.backoff.retry_at.unwrap_or(now));
            } else if status.kind.is_listener() && polled.is_ready() {
                state.table.backoff.note_accept(true);
            }
            let io::Entry { socket, owner } = &mut state.table[index];
            let is_closed = socket.fd.is_none() || owner.state == SocketState::Ended;
            let is_drained = owner
                .state
                .note_accept(polled.is_pending() && socket.status.awaits_event(direction));
            let place = state.place(index, direction);
            debug_assert_eq!(place.stage, OperationPhase::Attempting);
            place.stage = OperationPhase::Waiting;
            let mut registration = None;
            match polled {
                Poll::Ready(result) => _ = state.end(index, direction, result),
                Poll::Pending if is_closed => _ = state.end(index, direction, Err(CLOSED)),
                Poll::Pending if place.is_overdue => {
                    _ = state.end(index, direction, Err(TIMED_OUT))
                }
                Poll::Pending => {
                    if let Some(deadline) = deadline {
                        state.wheel.arm(index * 2 + direction as u32, deadline);
                        state.wake_by(deadline);
                    }
                    if !core::mem::replace(&mut state.table[index].owner.is_registered, true) {
                        let watch = state.table.watch(index, Trigger::Edge);
                        registration = state.table[index].socket.fd.clone().zip(Some(watch));
                    }
                }
            }
            let finished = may_deliver.then(|| state.take_done(index, direction, hand)).flatten();
            if finished.is_none() {
                state.place(index, direction).operation = hand.take();
            }
            state.review(index);
            (finished, registration, is_drained)
        });
        if let Some((fd, watch)) = registration {
            self.register(key, &fd, Change::Add(watch));
        }
        if is_drained {
            self.close(key, Reason::Asked);
        }
        finished.into_iter().for_each(|result| self.deliver(key, hand, result));
    }

    fn register(&self, key: Key, fd: &P::Fd, change: Change) {
        let outcome = P::Poller::control(&self.poller, P::borrow(fd), change);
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

    /// Takes a socket's next operation one step further. It calls at most one handler.
    pub(super) fn serve(&self, key: Key) {
        let hand = &mut None;
        let next = self.with(|state| {
            state.table.get_mut(key)?;
            let direction = state.next_direction(key.index)?;
            let next = state.take_done(key.index, direction, hand).map(Ok).or_else(|| {
                // A timeout judges the peer, so it asks the kernel, whatever events are on their way.
                state.table[key.index].socket.status.set_ready(direction, true);
                let attempt = state.lend(key, direction)?;
                *hand = state.place(key.index, direction).operation.take();
                Some(Err(attempt))
            });
            state.review(key.index);
            next
        });
        match next {
            Some(Ok(result)) => self.deliver(key, hand, result),
            Some(Err(attempt)) => self.run(attempt, hand, None, true),
            None => {}
        }
    }

    /// Calls a handler. If that panics, its stream is cut, though other handles may live on.
    fn deliver(&self, key: Key, hand: &mut Hand<P>, result: Result<()>) {
        let Some(operation) = hand else { return };
        let is_stream =
            |state: &mut State<P>| Some(state.table.get_mut(key)?.socket.status.kind.is_stream());
        // The owner has asked for a close or a cancel, and knows what is left undone.
        let has_failed =
            result.is_err_and(|it| !matches!(it.kind(), ErrorKind::Closed | ErrorKind::Cancelled));
        if !call_handler(self.address(), has_failed.then_some(key.index), || {
            operation.deliver(result)
        }) && self.with(is_stream) == Some(true)
        {
            self.close(key, Reason::Cut);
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
        let try_cancel = |state: &mut State<P>, hand: &mut Hand<P>| {
            let place =
                state.table.get_mut(key).map(|entry| &entry.owner.places[direction as usize]);
            match place.filter(|place| place.serial == serial).map(|place| place.stage) {
                // Only the outcome of its syscall can say whether it is too late.
                Some(OperationPhase::Attempting) => None,
                None => Some((false, None)),
                Some(_) => {
                    let was_waiting = state.end(key.index, direction, Err(CANCELLED));
                    let finished =
                        withdraw.then(|| state.take_done(key.index, direction, hand)).flatten();
                    state.review(key.index);
                    Some((was_waiting, finished))
                }
            }
        };
        let hand = &mut None;
        loop {
            if let Some((was_waiting, finished)) = self.with(|state| try_cancel(state, hand)) {
                finished.into_iter().for_each(|result| self.deliver(key, hand, result));
                return was_waiting;
            }
            relax();
        }
    }
}
