//! A socket's calls as futures, which give up their place when they are dropped.

use super::operation::{SHARED, SOLE, WaiterKey};
use super::socket::Socket;
use crate::error::Result;
use crate::io::{self};
use crate::sys::{Outcome, Platform};
use core::pin::Pin;
use core::task::{Context, Poll};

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

impl<P: Platform> Socket<P> {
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
