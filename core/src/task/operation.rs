//! The one way in which a socket's calls wait.
//!
//! A stream's calls borrow it exclusively, so a new waiter replaces the last. Other sockets are
//! *shared*: the first waiter in a direction takes the socket's own place, and the rest its wait list.

use core::cell::RefMut;
use core::future::poll_fn;
use core::task::{Context, Poll, Waker, ready};

use super::buffers::{NO_BUFFER, NO_BUFFERS};
use super::reactor::Reactor;
use super::sleeps::Cause;
use super::socket::{CLOSED, NO_PLACE, Socket};
use super::users::{Entry, Origin};
use super::wakers::POLLING;
use crate::error::{ErrorKind, Result};
use crate::io::{self, Direction, FailureClass, Output};
use crate::observe::Activity;
use crate::queue::{Key, NIL};
use crate::sys::{Errno, Outcome, Platform};

pub(super) const READ: usize = Direction::Read as usize;
pub(super) const WRITE: usize = Direction::Write as usize;

pub(super) const SOLE: bool = false;
pub(super) const SHARED: bool = true;

/// A call that fails with this is made again at once.
pub(super) const AGAIN: Errno = Errno::new(ErrorKind::Interrupted);

/// Where a future waits: nowhere, in its socket's own place, or under this key in the wait list.
#[derive(Clone, Copy)]
pub(super) struct WaiterKey(Key);

impl WaiterKey {
    pub(super) const NOWHERE: Self = Self(Key { index: NIL, generation: NIL });
    const FIRST: Self = Self(Key { index: NIL - 1, generation: NIL });

    #[inline(always)]
    pub(super) fn is(self, other: Self) -> bool {
        self.0.index == other.0.index
    }
}

/// A future's place at its socket, which it gives up when it is dropped.
pub(super) struct Waiter<'a, P: Platform, const DIRECTION: usize> {
    socket: &'a Socket<P>,
    pub(super) place: WaiterKey,
}

impl<P: Platform, const DIRECTION: usize> Drop for Waiter<'_, P, DIRECTION> {
    #[inline(always)]
    fn drop(&mut self) {
        self.socket.leave(DIRECTION, &mut self.place);
    }
}

impl<P: Platform> Socket<P> {
    #[inline]
    pub(super) fn waiter<const DIRECTION: usize>(&self) -> Waiter<'_, P, DIRECTION> {
        Waiter { socket: self, place: WaiterKey::NOWHERE }
    }

    /// Makes a future of a poll function, with a place of its own.
    #[inline]
    pub(super) fn future<const DIRECTION: usize, T>(
        &self,
        mut poll: impl FnMut(&Self, &mut Context<'_>, Option<&mut WaiterKey>) -> Poll<T>,
    ) -> impl Future<Output = T> {
        let mut waiter = self.waiter::<DIRECTION>();
        poll_fn(
            #[inline(always)]
            move |context| {
                // The closure has to own the whole waiter, and not copies of its fields.
                let Waiter { socket, place } = &mut waiter;
                poll(socket, context, Some(place))
            },
        )
    }

    /// The future of [`Self::poll_call`]. `name` is a function so that it takes no room.
    #[inline]
    pub(super) fn perform<const DIRECTION: usize, const IS_SHARED: bool, T>(
        &self,
        name: impl Fn() -> &'static str,
        mut call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T>,
    ) -> impl Future<Output = Result<T>> {
        self.future::<DIRECTION, _>(move |socket, context, place| {
            socket.poll_call::<DIRECTION, IS_SHARED, T>(context, place, name(), &mut call)
        })
    }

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
        let first =
            self.attempt::<DIRECTION, IS_SHARED, T>(context, place.as_deref_mut(), &mut call);
        let errno = match ready!(first) {
            Ok(value) => return Poll::Ready(Ok(value)),
            Err(errno) => errno,
        };
        let last =
            self.retry::<DIRECTION, IS_SHARED, T>(context, place.as_deref_mut(), name, call, errno);
        // `with_kind` keeps the kind, and a drop would `leave` too. They are here so that the compiler
        // spares a first attempt that succeeds the copy of an error, and another look at the place.
        let result = ready!(last).map_err(|errno| self.describe(errno, name).with_kind(errno.kind));
        place.into_iter().for_each(|place| self.leave(DIRECTION, place));
        Poll::Ready(result)
    }

    /// Goes on after a failed attempt. It is apart so that the first attempt, which is inlined in the
    /// user's future, is in no loop.
    #[cold]
    #[inline(never)]
    fn retry<const DIRECTION: usize, const IS_SHARED: bool, T>(
        &self,
        context: &mut Context<'_>,
        mut place: Option<&mut WaiterKey>,
        name: &'static str,
        mut call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T>,
        mut errno: Errno,
    ) -> Poll<Outcome<T>> {
        while self.recover(Direction::BOTH[DIRECTION], errno, name) {
            match self.attempt::<DIRECTION, IS_SHARED, T>(context, place.as_deref_mut(), &mut call)
            {
                Poll::Ready(Err(next)) => errno = next,
                polled => return polled,
            }
        }
        self.note_failure();
        Poll::Ready(Err(errno))
    }

    /// Notes that a call has failed, which may have cut a reply on some other socket short.
    #[cold]
    pub(super) fn note_failure(&self) {
        if let Some(entry) = self.entry().filter(|it| !it.socket.status.kind.is_listener()) {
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
        let Reactor { budget, executor, .. } = &*self.reactor;
        let direction = Direction::BOTH[DIRECTION];
        let keeps_user = |entry: &RefMut<'_, Entry<P>>| {
            // A write makes its task the stream's user, and a read does if there is none.
            if DIRECTION == READ && entry.owner.user != NIL {
                return true;
            } else if DIRECTION == READ && !IS_SHARED {
                core::hint::cold_path();
            }
            entry.owner.user == executor.trail.task()
                || IS_SHARED && !entry.socket.status.kind.is_stream()
        };
        let Some(mut entry) = self.entry().filter(keeps_user) else {
            return Poll::Ready(Err(self.change_user()));
        };
        let io::Entry { socket, owner } = &mut *entry;
        let is_ready = socket.status.is_ready(direction);
        if is_ready && (budget.spend() || !executor.is_polling()) {
            if DIRECTION == WRITE {
                owner.last_write = Some(executor.trail.count_write());
            }
            let value = call(socket).inspect_err(|_| core::hint::cold_path())?;
            if let (SOLE, Some(place)) = (IS_SHARED, place) {
                owner.is_claimed[DIRECTION] = false;
                drop(entry);
                *place = WaiterKey::NOWHERE;
            }
            return Poll::Ready(Ok(value));
        }
        if DIRECTION == WRITE {
            socket.status.output.note(Output::Behind);
        }
        if is_ready {
            core::hint::cold_path();
            // The task has spent its budget, and has to yield.
            drop(entry);
            context.waker().wake_by_ref();
        } else if !IS_SHARED && budget.is_for(context.waker()) {
            let task = executor.trail.task();
            (owner.signals[DIRECTION], owner.is_claimed[DIRECTION]) = (task, place.is_some());
            match place {
                Some(place) => *place = WaiterKey::FIRST,
                None => executor.signals.note_wait(task, POLLING),
            }
        } else {
            core::hint::cold_path();
            drop(entry);
            self.sign_up(direction, IS_SHARED, context.waker(), place)?;
        }
        Poll::Pending
    }

    /// Makes the running task the stream's user. Returns what has the attempt repeated, unless it is closed.
    #[cold]
    #[inline(never)]
    fn change_user(&self) -> Errno {
        let Some(phase) = self.entry().map(|entry| entry.owner.phase) else { return CLOSED };
        let task = self.reactor.executor.trail.task();
        self.reactor.sockets.borrow_mut().file(self.key.index, task, phase);
        AGAIN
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
            self.vacate(side, core::mem::replace(place, WaiterKey::NOWHERE));
        }
        let signal = executor.signals.find(waker);
        if let (Some(signal), None) = (signal, &place) {
            executor.signals.note_wait(signal, POLLING);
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
                owner.needs_look = true;
            }
            place.into_iter().for_each(|place| *place = WaiterKey::FIRST);
            return Ok(());
        }
        owner.needs_look = true;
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
            executor.signals.note_wait(signal, POLLING);
            sockets.join_overflow(self.key.index, signal, reason);
        }
        Ok(())
    }

    /// Gives up the place of a future that is cancelled, has ended, or is about to wait afresh.
    #[inline(always)]
    pub(super) fn leave(&self, side: usize, place: &mut WaiterKey) {
        if !place.is(WaiterKey::NOWHERE) {
            core::hint::cold_path();
            self.vacate(side, *place);
            *place = WaiterKey::NOWHERE;
        }
    }

    #[inline(never)]
    fn vacate(&self, side: usize, place: WaiterKey) {
        let Some(mut entry) = self.entry() else { return };
        let owner = &mut entry.owner;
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
        drop(entry);
    }
}
