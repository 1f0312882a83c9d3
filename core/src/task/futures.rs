//! A socket's calls as futures, which give up their place when they are dropped.

use core::future::poll_fn;

use super::operation::WaiterKey;
use super::socket::Socket;
use crate::error::Result;
use crate::io;
use crate::sys::{Outcome, Platform};

impl<P: Platform> Socket<P> {
    /// The future of [`Self::poll_call`]. `name` is a function so that it takes no room.
    #[inline]
    pub(super) fn perform<const DIRECTION: usize, const IS_SHARED: bool, T>(
        &self,
        name: impl Fn() -> &'static str,
        mut call: impl FnMut(&mut io::Socket<P::Fd>) -> Outcome<T>,
    ) -> impl Future<Output = Result<T>> {
        let mut waiter = self.waiter::<DIRECTION>();
        poll_fn(
            #[inline(always)]
            move |context| {
                let (socket, place) = waiter.parts();
                socket.poll_call::<DIRECTION, IS_SHARED, T>(
                    context,
                    place,
                    name(),
                    #[inline(always)]
                    |socket| call(socket),
                )
            },
        )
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
