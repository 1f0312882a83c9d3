//! The one way in which a socket's calls wait.
//!
//! A stream's calls borrow it exclusively, so a new waiter replaces the last. Other sockets are
//! *shared*: the first waiter in a direction takes the socket's own place, and the rest its wait list.

use core::task::{Context, Poll, Waker, ready};

use super::buffers::{NO_BUFFER, NO_BUFFERS};
use super::sleeps::Cause;
use super::socket::{CLOSED, NO_PLACE, Socket};
use super::users::Origin;
use crate::error::{ErrorKind, Result};
use crate::io::{self, Direction, FailureClass, Output};
use crate::observe::Activity;
use crate::queue::{Key, NIL};
use crate::sys::{Errno, Outcome, Platform};

pub(super) const READ: usize = Direction::Read as usize;
pub(super) const WRITE: usize = Direction::Write as usize;

pub(super) const SOLE: bool = false;
pub(super) const SHARED: bool = true;

/// Where a future waits: nowhere, in its socket's own place, or under this key in the wait list.
#[derive(Clone, Copy)]
pub(super) struct WaiterKey(Key);

impl WaiterKey {
    pub(super) const NOWHERE: Self = Self(Key::NONE);
    const FIRST: Self = Self(Key { index: NIL - 1, generation: 0 });

    #[inline(always)]
    pub(super) fn is(self, other: Self) -> bool {
        self.0.index == other.0.index
    }
}

impl<P: Platform> Socket<P> {
    /// Makes `call` if the socket is ready in `DIRECTION`, and again for as long as that is worth
    /// trying. Otherwise it arranges for a wake. A future has a `place`, and a poll method has none.
    #[inline(always)]
    pub(super) fn poll_call<const DIRECTION: usize, const IS_SHARED: bool, T>(
        &self,
        context: &mut Context<'_>,
        mut place: Option<&mut WaiterKey>,
        name: &'static str,
        mut call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T>,
    ) -> Poll<Result<T>> {
        loop {
            let place = place.as_deref_mut();
            match ready!(self.attempt::<DIRECTION, IS_SHARED, T>(context, place, &mut call)) {
                Ok(value) => return Poll::Ready(Ok(value)),
                Err(errno) if self.recover(Direction::BOTH[DIRECTION], errno, name) => {}
                Err(errno) => {
                    self.note_failure();
                    return Poll::Ready(Err(self.describe(errno, name)));
                }
            }
        }
    }

    /// Notes that a call has failed, which may have cut a reply on some other socket short.
    #[cold]
    pub(super) fn note_failure(&self) {
        let table = &mut self.reactor.sockets.borrow_mut().table;
        if let Some(entry) =
            table.get_mut(self.key).filter(|it| !it.socket.status.kind.is_listener())
        {
            self.reactor.executor.trail.note_failure(Some(entry.owner.origin));
        }
    }

    /// Makes the call once if it may, and otherwise arranges for a wake.
    #[inline(always)]
    fn attempt<const DIRECTION: usize, const IS_SHARED: bool, T>(
        &self,
        context: &mut Context<'_>,
        place: Option<&mut WaiterKey>,
        call: &mut impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T>,
    ) -> Poll<Outcome<T>> {
        let (reactor, direction) = (&*self.reactor, Direction::BOTH[DIRECTION]);
        let (mut sockets, executor) = (reactor.sockets.borrow_mut(), &*reactor.executor);
        let task = executor.trail.task();
        let Some(mut entry) = sockets.table.get_mut(self.key) else {
            core::hint::cold_path();
            return Poll::Ready(Err(CLOSED));
        };
        let is_new_user =
            if DIRECTION == WRITE { entry.owner.user != task } else { entry.owner.user == NIL };
        if is_new_user && (!IS_SHARED || entry.socket.status.kind.is_stream()) {
            core::hint::cold_path();
            let phase = entry.owner.phase;
            sockets.file(self.key.index, task, phase);
            entry = &mut sockets.table[self.key.index];
        }
        let io::Entry { socket, owner } = entry;
        let is_ready = socket.status.is_ready(direction);
        if is_ready && executor.spend() {
            if DIRECTION == WRITE {
                owner.last_write = Some(executor.trail.count_write());
            }
            let value = call(socket)?;
            if let (SOLE, Some(place)) = (IS_SHARED, place) {
                (owner.is_claimed[DIRECTION], place.0.index) = (false, NIL);
            }
            return Poll::Ready(Ok(value));
        }
        if DIRECTION == WRITE {
            socket.status.output.note(Output::Behind);
        }
        if is_ready {
            core::hint::cold_path();
            // The task has spent its budget, and has to yield.
            drop(sockets);
            context.waker().wake_by_ref();
        } else if let Some(signal) = executor.signals.find(context.waker()).filter(|_| !IS_SHARED) {
            (owner.signals[DIRECTION], owner.is_claimed[DIRECTION]) = (signal, place.is_some());
            match place {
                Some(place) => place.0.index = WaiterKey::FIRST.0.index,
                None => executor.signals.note_polling(signal),
            }
        } else {
            core::hint::cold_path();
            drop(sockets);
            self.sign_up(direction, IS_SHARED, context.waker(), place)?;
        }
        Poll::Pending
    }

    /// Returns whether a failed call is to be followed by another look at the socket.
    #[cold]
    #[inline(never)]
    fn recover(&self, direction: Direction, errno: Errno, name: &'static str) -> bool {
        if errno == CLOSED || errno == NO_PLACE {
            return false;
        }
        let mut sockets = self.reactor.sockets.borrow_mut();
        let status = &mut sockets.table[self.key.index].socket.status;
        let activity = if status.kind.is_listener() { Activity::Accept } else { Activity::Task };
        let class = status.note_failure(direction, errno);
        if class == FailureClass::Fatal && status.kind.is_stream() && errno != NO_BUFFERS {
            status.output.note(Output::Failed);
        }
        // A retry would keep a shutdown from ever finding its loop quiet.
        let awaits_close = errno.kind == ErrorKind::Full
            && (sockets.table.is_full() || self.reactor.executor.is_draining());
        if class == FailureClass::Shortage && (awaits_close || errno == NO_BUFFER) {
            sockets.table.await_room(self.key.index);
        } else if class == FailureClass::Shortage {
            sockets.table.starve(self.key.index, self.reactor.platform.now());
            drop(sockets);
            if !matches!(errno.kind, ErrorKind::Full | ErrorKind::WouldBlock) {
                self.reactor.report_shortage(activity, errno.during(name));
            }
        }
        class != FailureClass::Fatal
    }

    /// Has `waker` woken when the direction is ready. Only another crate's waker can find no room.
    #[inline(never)]
    fn sign_up(
        &self,
        direction: Direction,
        is_shared: bool,
        waker: &Waker,
        mut place: Option<&mut WaiterKey>,
    ) -> Outcome<()> {
        let (executor, side) = (&self.reactor.executor, direction as usize);
        if let Some(place) = &mut place {
            self.leave(side, core::mem::replace(place, WaiterKey::NOWHERE));
        }
        let signal = executor.signals.find(waker);
        if let (Some(signal), None) = (signal, &place) {
            executor.signals.note_polling(signal);
        }
        // Cloning and dropping a waker run another crate's code, so both are outside the borrow.
        let mut spare = Some(waker.clone());
        let mut sockets = self.reactor.sockets.borrow_mut();
        let owner = &mut sockets.table.get_mut(self.key).ok_or(CLOSED)?.owner;
        let is_again = signal == Some(owner.signals[side])
            || owner.wakers[side].as_ref().is_some_and(|first| first.will_wake(waker));
        let is_vacant = owner.signals[side] == NIL && owner.wakers[side].is_none();
        if !is_shared || !owner.is_claimed[side] && (is_vacant || is_again && place.is_none()) {
            (owner.signals[side], owner.is_claimed[side]) =
                (signal.unwrap_or(NIL), place.is_some());
            if signal.is_none() {
                core::mem::swap(&mut owner.wakers[side], &mut spare);
                owner.has_others = true;
            }
            place.into_iter().for_each(|place| *place = WaiterKey::FIRST);
            return Ok(());
        }
        owner.has_others = true;
        let cause = if place.is_some() { Cause::Call(direction) } else { Cause::Poll(direction) };
        let has_place = executor.sleeps.with(|sleeps| {
            let is_same = |(other, _, its): (&Waker, _, _)| its == cause && other.will_wake(waker);
            if place.is_none() && sleeps.members(owner.wait_list).any(is_same) {
                return true;
            } else if signal.is_some() && sleeps.table.len() >= sleeps.table.capacity() / 2 {
                // The rest is for sleeps and for other wakers, which have nowhere else to go.
                return false;
            }
            let Some(key) = sleeps.insert(cause, &mut spare) else { return false };
            owner.wait_list.push_back(sleeps.table.nodes(), key.index);
            place.into_iter().for_each(|place| *place = WaiterKey(key));
            true
        });
        if !has_place {
            let (signal, reason) = (signal.ok_or(NO_PLACE)?, owner.wait_reason(direction));
            executor.signals.note_polling(signal);
            sockets.join_overflow(self.key.index, signal, reason);
        }
        Ok(())
    }

    /// Gives up the place of a future that is cancelled, has ended, or is about to wait afresh.
    #[inline(never)]
    pub(super) fn leave(&self, side: usize, place: WaiterKey) {
        let mut sockets = self.reactor.sockets.borrow_mut();
        let Some(io::Entry { owner, .. }) = sockets.table.get_mut(self.key) else { return };
        if owner.origin == Origin::Outbound {
            self.reactor.executor.trail.note_left_upstream(true);
        }
        let _waker = if place.is(WaiterKey::FIRST) {
            (owner.is_claimed[side], owner.signals[side]) = (false, NIL);
            owner.wakers[side].take()
        } else if place.is(WaiterKey::NOWHERE) {
            None
        } else {
            self.reactor.executor.sleeps.with(|sleeps| sleeps.leave(&mut owner.wait_list, place.0))
        };
        drop(sockets);
    }
}
