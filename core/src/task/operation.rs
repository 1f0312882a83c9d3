//! A handle to a socket in the reactor's table, and the one way in which its calls wait.
//!
//! A stream's calls borrow it exclusively, so a new waiter replaces the last. Other sockets are
//! *shared*: the first waiter in a direction takes the socket's own place, and the rest its wait list.

use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use super::reactor::Reactor;
use super::sleeps::Cause;
use super::users::{Origin, SocketPhase};
use super::wakers::WaitReason;
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::STOPPED;
use crate::guard::is_unwinding;
use crate::io::{self, Direction, FailureClass, Output, Reason};
use crate::memory::Shared;
use crate::observe::Activity;
use crate::queue::{Key, NIL};
use crate::sys::{Descriptor, During, Errno, Outcome, Platform};

pub(super) const READ: usize = Direction::Read as usize;
pub(super) const WRITE: usize = Direction::Write as usize;

pub(super) const SOLE: bool = false;
pub(super) const SHARED: bool = true;

// No call on a socket fails with any of these.
pub(super) const CLOSED: Errno = Errno::new(ErrorKind::Closed);
/// Every buffer is lent, or a server is full, so the call waits until its socket is fed.
pub(super) const NO_BUFFER: Errno = Errno { kind: ErrorKind::OutOfMemory, code: u16::MAX };
pub(super) const NO_BUFFERS: Errno = Errno { kind: ErrorKind::Full, code: u16::MAX };
const NO_PLACE: Errno = Errno { kind: ErrorKind::Full, code: u16::MAX - 1 };

/// Where a future waits: nowhere, in its socket's own place, or under this key in the wait list.
#[derive(Clone, Copy)]
pub(super) struct WaiterKey(Key);

impl WaiterKey {
    const NOWHERE: Self = Self(Key::NONE);
    const FIRST: Self = Self(Key { index: NIL - 1, generation: 0 });

    #[inline(always)]
    fn is(self, other: Self) -> bool {
        self.0.index == other.0.index
    }
}

/// Fills `buffer` by calls of `read`.
pub(super) async fn read_exact<P: Platform>(
    socket: &Socket<P>,
    mut buffer: &mut [u8],
    read: impl AsyncFn(&mut [u8]) -> Result<usize>,
) -> Result<()> {
    while !buffer.is_empty() {
        match read(buffer).await? {
            0 => return Err(io::ENDED_EARLY).inspect_err(|_| socket.note_failure()),
            len => buffer = &mut buffer[len..],
        }
    }
    Ok(())
}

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

    /// The future of [`Self::poll_call`], for a socket that nothing else uses in this direction.
    #[inline]
    pub(super) fn perform<const DIRECTION: usize, T>(
        &self,
        name: impl Fn() -> &'static str + Unpin,
        call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T> + Unpin,
    ) -> impl Future<Output = Result<T>> {
        Perform::<_, _, _, DIRECTION, SOLE> { waiter: self.waiter(), name, call }
    }

    /// As [`Self::perform`], beside any number of others.
    #[inline]
    pub(super) fn perform_shared<const DIRECTION: usize, T>(
        &self,
        name: impl Fn() -> &'static str + Unpin,
        call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T> + Unpin,
    ) -> impl Future<Output = Result<T>> {
        Perform::<_, _, _, DIRECTION, SHARED> { waiter: self.waiter(), name, call }
    }

    #[inline]
    pub(super) fn waiter<const DIRECTION: usize>(&self) -> Waiter<'_, P, DIRECTION> {
        Waiter { socket: self, place: WaiterKey::NOWHERE }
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
        match ready!(self.attempt::<DIRECTION, IS_SHARED, T>(
            context,
            place.as_deref_mut(),
            &mut call
        )) {
            Ok(value) => Poll::Ready(Ok(value)),
            Err(errno) => self.retry::<DIRECTION, IS_SHARED, T>(context, place, name, call, errno),
        }
    }

    /// Goes on after a failed call. It is apart, so that the usual path has no loop and no `Error`.
    #[cold]
    #[inline(never)]
    fn retry<const DIRECTION: usize, const IS_SHARED: bool, T>(
        &self,
        context: &mut Context<'_>,
        mut place: Option<&mut WaiterKey>,
        name: &'static str,
        mut call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T>,
        mut errno: Errno,
    ) -> Poll<Result<T>> {
        while self.recover(Direction::BOTH[DIRECTION], errno, name) {
            let place = place.as_deref_mut();
            match ready!(self.attempt::<DIRECTION, IS_SHARED, T>(context, place, &mut call)) {
                Ok(value) => return Poll::Ready(Ok(value)),
                Err(next) => errno = next,
            }
        }
        self.note_failure();
        Poll::Ready(Err(self.describe(errno, name)))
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
        let (mut sockets, task) = (reactor.sockets.borrow_mut(), reactor.executor.trail.task());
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
        if is_ready && reactor.executor.spend() {
            if DIRECTION == WRITE {
                owner.last_write = Some(reactor.executor.trail.count_write());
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
        match reactor.executor.signals.find(context.waker()) {
            Some(signal) if !is_ready && !IS_SHARED => {
                (owner.signals[DIRECTION], owner.is_claimed[DIRECTION]) = (signal, place.is_some());
                match place {
                    Some(place) => place.0.index = WaiterKey::FIRST.0.index,
                    None => reactor.executor.signals.note_polling(signal),
                }
            }
            _ => {
                core::hint::cold_path();
                drop(sockets);
                if is_ready {
                    // The task has spent its budget, and has to yield.
                    context.waker().wake_by_ref();
                } else if let Err(errno) =
                    self.sign_up(direction, IS_SHARED, context.waker(), place)
                {
                    return Poll::Ready(Err(errno));
                }
            }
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

    #[cold]
    fn describe(&self, errno: Errno, name: &'static str) -> Error {
        match errno {
            CLOSED if self.reactor.is_ending() => STOPPED,
            CLOSED => Error::new(errno.kind, "the stream has been closed or reset from this end"),
            NO_BUFFERS => Error::full("the runtime has no buffer to lend: max_buffers", 0),
            NO_PLACE => Error::full(
                "too many wait on shared sockets: max_sleeps",
                self.reactor.executor.sleeps.with(|sleeps| sleeps.table.capacity()),
            ),
            _ => errno.during(name),
        }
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
            }
            place.into_iter().for_each(|place| *place = WaiterKey::FIRST);
            return Ok(());
        }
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
            let is_work = direction == Direction::Write || owner.origin == Origin::Outbound;
            let (signal, reason) = (
                signal.ok_or(NO_PLACE)?,
                if is_work { WaitReason::Work } else { WaitReason::Idle },
            );
            executor.signals.note_polling(signal);
            sockets.join_overflow(self.key.index, signal, reason);
        }
        Ok(())
    }

    /// Gives up the place of a future that is cancelled, has ended, or is about to wait afresh.
    #[inline(never)]
    fn leave(&self, side: usize, place: WaiterKey) {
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

    pub(super) fn unacknowledged(&self) -> usize {
        let sockets = &mut *self.reactor.sockets.borrow_mut();
        sockets.table.get_mut(self.key).map_or(0, |entry| crate::io::linger::owed(&entry.socket.fd))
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

/// A future's place at its socket, which it gives up when it is dropped.
pub(super) struct Waiter<'a, P: Platform, const DIRECTION: usize> {
    socket: &'a Socket<P>,
    place: WaiterKey,
}

impl<'a, P: Platform, const DIRECTION: usize> Waiter<'a, P, DIRECTION> {
    pub(super) fn parts(&mut self) -> (&'a Socket<P>, Option<&mut WaiterKey>) {
        (self.socket, Some(&mut self.place))
    }
}

impl<P: Platform, const DIRECTION: usize> Drop for Waiter<'_, P, DIRECTION> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.place.is(WaiterKey::NOWHERE) {
            core::hint::cold_path();
            self.socket.leave(DIRECTION, self.place);
        }
    }
}

/// One call, as a future.
struct Perform<'a, P: Platform, N, C, const DIRECTION: usize, const IS_SHARED: bool> {
    waiter: Waiter<'a, P, DIRECTION>,
    /// A function, so that it takes no room.
    name: N,
    call: C,
}

impl<P: Platform, T, N, C, const DIRECTION: usize, const IS_SHARED: bool> Future
    for Perform<'_, P, N, C, DIRECTION, IS_SHARED>
where
    N: Fn() -> &'static str + Unpin,
    C: FnMut(&mut io::Socket<P::Fd>) -> Outcome<T> + Unpin,
{
    type Output = Result<T>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let Self { waiter, name, call } = self.get_mut();
        let (socket, place) = waiter.parts();
        socket.poll_call::<DIRECTION, IS_SHARED, T>(
            context,
            place,
            name(),
            #[inline(always)]
            |socket| call(socket),
        )
    }
}

/// A read or a write, as a future. One of no bytes is done at once, and changes nothing.
pub(super) struct Transfer<'a, P: Platform, B, C, const DIRECTION: usize, const IS_SHARED: bool> {
    waiter: Waiter<'a, P, DIRECTION>,
    bytes: B,
    call: C,
}

impl<P: Platform> Socket<P> {
    #[inline]
    pub(super) fn transfer<const DIRECTION: usize, const IS_SHARED: bool, B, T, C>(
        &self,
        bytes: B,
        call: C,
    ) -> Transfer<'_, P, B, C, DIRECTION, IS_SHARED>
    where
        C: Fn(&mut io::Socket<P::Fd>, &mut B) -> Outcome<T>,
    {
        Transfer { waiter: self.waiter(), bytes, call }
    }

    /// As [`Self::transfer`], for a poll method.
    #[inline(always)]
    pub(super) fn poll_transfer<const DIRECTION: usize, const IS_SHARED: bool, T: Default>(
        &self,
        context: &mut Context<'_>,
        place: Option<&mut WaiterKey>,
        is_empty: bool,
        call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T>,
    ) -> Poll<Result<T>> {
        if is_empty {
            core::hint::cold_path();
            return Poll::Ready(Ok(T::default()));
        }
        let name = ["read", "write"][DIRECTION];
        self.poll_call::<DIRECTION, IS_SHARED, T>(context, place, name, call)
    }
}

impl<P: Platform, T: Default, B, C, const DIRECTION: usize, const IS_SHARED: bool> Future
    for Transfer<'_, P, B, C, DIRECTION, IS_SHARED>
where
    B: AsRef<[u8]> + Unpin,
    C: Fn(&mut io::Socket<P::Fd>, &mut B) -> Outcome<T> + Unpin,
{
    type Output = Result<T>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let Self { waiter, bytes, call } = self.get_mut();
        let ((socket, place), is_empty) = (waiter.parts(), bytes.as_ref().is_empty());
        socket.poll_transfer::<DIRECTION, IS_SHARED, T>(
            context,
            place,
            is_empty,
            #[inline(always)]
            |socket| call(socket, bytes),
        )
    }
}
