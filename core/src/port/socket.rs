//! The life of a port's socket: how it comes in, and how its operations start, go on and end.

use core::task::Poll;

use super::attempt::{Attempt, BUDGET, OperationPhase, OperationSlot, Perform};
use super::shared::{Operations, Owner, PortCore, SocketState, State};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{self, Direction, Kind, Output, Reason};
use crate::memory::Shared;
use crate::queue::Key;
use crate::sync::{CANCELLED, Pooled, call_handler, relax};
use crate::sys::{Change, During, Errno, Platform, Poller, Trigger};
use crate::time::Instant;

pub(super) const CLOSED: Error = Error::new(ErrorKind::Closed, "the socket is closed");
const PENDING: Error = Error::new(ErrorKind::AlreadyExists, "an operation of this kind is pending");
const TIMED_OUT: Error = Error::new(ErrorKind::TimedOut, "the operation timed out");

impl<P: Platform> io::Entry<Option<Pooled<P::Fd>>, Operations<P>> {
    /// The descriptor of a socket that its owner has not closed.
    #[inline(always)]
    fn descriptor(&self) -> Result<&Pooled<P::Fd>> {
        let is_open = matches!(self.owner.state, SocketState::Open | SocketState::Draining(_));
        self.socket.fd.as_ref().filter(|_| is_open).ok_or(CLOSED)
    }

    #[inline(always)]
    fn lend(&mut self, key: Key, direction: Direction) -> Option<Attempt<P>> {
        let fd = self.socket.fd.clone()?;
        self.owner.places[direction as usize].phase = OperationPhase::Attempting;
        let status = self.socket.status.lend(direction);
        Some(Attempt { key, fd, status, budget: BUDGET })
    }
}

impl<P: Platform> State<P> {
    /// Starts or ends the back-off after an attempt, which may have met a shortage at `starved_at`.
    #[inline(always)]
    fn plan_retry(
        &mut self,
        index: u32,
        status: io::Status,
        is_over: bool,
        starved_at: Option<Instant>,
    ) {
        if let Some(now) = starved_at {
            self.table.starve(index, now);
            self.wake_by(self.table.backoff.retry_at.unwrap_or(now));
        } else if status.kind.is_listener() && is_over {
            self.table.backoff.note_accept(true);
        }
    }

    /// Cancels the timer of an operation that has ended, or arms that of one that waits.
    #[inline(always)]
    fn plan_timeout(&mut self, timer: u32, deadline: Option<Instant>, is_over: bool) {
        if is_over {
            self.wheel.cancel(timer);
        } else if let Some(deadline) = deadline {
            self.wheel.arm(timer, deadline);
            self.wake_by(deadline);
        }
    }

    pub(super) fn place(&mut self, index: u32, direction: Direction) -> &mut OperationSlot<P> {
        &mut self.table[index].owner.places[direction as usize]
    }

    /// Gives a vacant place to a new operation. Returns its first attempt and its serial.
    #[inline(always)]
    pub(super) fn start(&mut self, key: Key, direction: Direction) -> Option<(Attempt<P>, u64)> {
        let entry = &mut self.table[key.index];
        self.started += 1;
        entry.owner.places[direction as usize].serial = self.started;
        let attempt = entry.lend(key, direction)?;
        Some((self.count(attempt), self.started))
    }

    /// Notes that an attempt is with a thread. An accept has to wait while the table is full.
    #[inline(always)]
    fn count(&mut self, mut attempt: Attempt<P>) -> Attempt<P> {
        self.attempting += 1;
        if attempt.status.kind.is_listener() && self.table.is_full() {
            attempt.status = self.hold_accept(attempt.key.index, attempt.status);
        }
        attempt
    }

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
    fn end(&mut self, index: u32, direction: Direction, result: Result<()>) -> bool {
        let place = self.place(index, direction);
        let is_waiting = place.phase == OperationPhase::Waiting;
        if is_waiting {
            (place.phase, place.result) = (OperationPhase::Done, result);
            self.wheel.cancel(timer(index, direction));
        }
        is_waiting
    }

    pub(super) fn fail_both(&mut self, index: u32, error: Error) {
        _ = Direction::BOTH.map(|direction| self.end(index, direction, Err(error)));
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
        self.with(|state| state.table[key.index].descriptor().cloned())
    }

    pub(super) fn note_output(&self, key: Key, output: Output) {
        self.with(|state| state.table[key.index].socket.status.output.note(output));
    }

    /// Takes a direction's place for a new operation. Returns its first attempt and its serial.
    #[inline(always)]
    pub(super) fn claim(&self, key: Key, direction: Direction) -> Result<(Attempt<P>, u64)> {
        self.parker.check()?;
        self.with(
            #[inline(always)]
            |state| {
                let entry = &mut state.table[key.index];
                entry.descriptor()?;
                if entry.owner.places[direction as usize].phase != OperationPhase::Empty {
                    return Err(PENDING);
                } else if direction == Direction::Write {
                    entry.socket.status.output.note(Output::Behind);
                }
                state.start(key, direction).ok_or(CLOSED)
            },
        )
    }

    /// Lets an operation make its syscalls. If it finishes, it is delivered: within this call if
    /// `may_deliver`, and otherwise through the queue. If not, it waits, until `deadline` at most.
    #[inline(always)]
    pub(super) fn run(
        &self,
        mut attempt: Attempt<P>,
        direction: Direction,
        operation: &mut impl Perform<P>,
        deadline: Option<Instant>,
        may_deliver: bool,
    ) {
        let mut polled = operation.attempt(&mut attempt);
        let Attempt { key: key @ Key { index, .. }, status, .. } = attempt;
        drop(attempt.fd);
        let starved_at = status.is_starved().then(|| self.platform.now());
        let (must_register, is_drained) = self.with(
            #[inline(always)]
            |state| {
                state.attempting -= 1;
                let (entry, mut must_register) = (&mut state.table[index], false);
                let io::Entry { socket, owner } = entry;
                socket.status.take_back(direction, status);
                let is_closed = socket.fd.is_none() || owner.state == SocketState::Ended;
                let is_drained = owner
                    .state
                    .note_accept(polled.is_pending() && socket.status.awaits_event(direction));
                let place = &mut owner.places[direction as usize];
                debug_assert_eq!(place.phase, OperationPhase::Attempting);
                // A close that came during a write has reset the peer, whatever the kernel took.
                let was_cut = direction == Direction::Write
                    && socket.status.output == Output::Failed
                    && status.output != Output::Failed;
                if was_cut {
                    polled = Poll::Ready(Err(CLOSED));
                } else if polled.is_pending() && (is_closed || place.is_overdue) {
                    polled = Poll::Ready(Err(if is_closed { CLOSED } else { TIMED_OUT }));
                }
                let is_over = polled.is_ready();
                match polled {
                    Poll::Ready(_) if may_deliver => place.vacate(),
                    Poll::Ready(result) => {
                        (place.phase, place.result) = (OperationPhase::Done, result);
                        operation.move_to(&mut place.operation);
                        polled = Poll::Pending;
                    }
                    Poll::Pending => {
                        place.phase = OperationPhase::Waiting;
                        operation.move_to(&mut place.operation);
                        must_register = !core::mem::replace(&mut owner.is_registered, true);
                    }
                }
                let can_go_on = entry.next_direction().is_some();
                state.plan_retry(index, status, is_over, starved_at);
                state.plan_timeout(timer(index, direction), deadline, is_over);
                if can_go_on {
                    state.enqueue(index);
                }
                (must_register, is_drained)
            },
        );
        if must_register {
            self.register(key);
        }
        if is_drained {
            self.close(key, Reason::Asked);
        }
        if let Poll::Ready(result) = polled {
            self.deliver(key, operation, result);
        }
    }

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

    /// Takes a socket's next operation one step further. It calls at most one handler.
    pub(super) fn serve(&self, key: Key) {
        let mut hand = None;
        let next = self.with(|state| {
            let entry = state.table.get_mut(key)?;
            let direction = entry.next_direction()?;
            let place = &mut entry.owner.places[direction as usize];
            // Its place is some hundred bytes, of which it moves only its own.
            place.operation.iter_mut().for_each(|operation| operation.move_to(&mut hand));
            place.operation = None;
            let next = place.take_result().map(Ok).or_else(|| {
                // A timeout judges the peer, so it asks the kernel, whatever events are on their way.
                entry.socket.status.set_ready(direction, true);
                entry.lend(key, direction).map(Err)
            });
            if entry.next_direction().is_some() {
                state.enqueue(key.index);
            }
            Some(next?.map_err(|attempt| state.count(attempt)))
        });
        match (next, hand.as_deref_mut()) {
            (Some(Ok(result)), Some(operation)) => self.deliver(key, operation, result),
            (Some(Err(attempt)), Some(operation)) => operation.resume(attempt),
            _ => {}
        }
    }

    /// Calls a handler. If that panics, its stream is cut, though other handles may live on.
    #[inline(always)]
    fn deliver(&self, key: Key, operation: &mut (impl Perform<P> + ?Sized), result: Result<()>) {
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
        let try_cancel = |state: &mut State<P>| {
            let place =
                state.table.get_mut(key).map(|entry| &entry.owner.places[direction as usize]);
            match place.filter(|place| place.serial == serial).map(|place| place.phase) {
                // Only the outcome of its syscall can say whether it is too late.
                Some(OperationPhase::Attempting) => None,
                None => Some((false, None)),
                Some(_) => {
                    let was_waiting = state.end(key.index, direction, Err(CANCELLED));
                    let place = state.place(key.index, direction);
                    let result = withdraw.then(|| place.take_result()).flatten();
                    let finished =
                        result.and_then(|result| Some((place.operation.take()?, result)));
                    state.review(key.index);
                    Some((was_waiting, finished))
                }
            }
        };
        loop {
            if let Some((was_waiting, finished)) = self.with(try_cancel) {
                if let Some((mut operation, result)) = finished {
                    self.deliver(key, &mut *operation, result);
                }
                return was_waiting;
            }
            relax();
        }
    }
}
