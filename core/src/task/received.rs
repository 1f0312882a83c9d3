//! Input in a buffer that the runtime has lent.

use core::fmt;
use core::future::poll_fn;
use core::ops::Deref;

use super::buffers::Loan;
use super::operation::{READ, SOLE};
use super::reactor::Reactor;
use super::socket::Socket;
use super::transfers::STREAM;
use crate::error::Result;
use crate::io;
use crate::memory::Shared;
use crate::sys::{Native, Platform};

/// The bytes that [`AsyncStream::receive`](super::AsyncStream::receive) has read. It derefs to a
/// slice, which is never empty.
///
/// It holds one of [`max_buffers`](super::RuntimeConfig::max_buffers) until it is dropped.
pub struct Received<P: Platform = Native> {
    reactor: Shared<Reactor<P>>,
    loan: Loan,
}

impl<P: Platform> Socket<P> {
    #[inline]
    pub(super) fn receive(&self) -> impl Future<Output = Result<Option<Received<P>>>> {
        let mut waiter = self.waiter::<READ>();
        poll_fn(move |context| {
            let (socket @ Self { reactor, .. }, place) = waiter.parts();
            let read = |socket: &mut io::Socket<P::Fd>| {
                reactor.buffers.lend(|buffer| socket.read::<STREAM>(buffer))
            };
            let loan = socket.poll_call::<READ, SOLE, _>(context, place, "read", read);
            loan.map_ok(|loan| loan.map(|loan| Received { reactor: reactor.clone(), loan }))
        })
    }
}

impl<P: Platform> Deref for Received<P> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.loan.bytes()
    }
}

impl<P: Platform> AsRef<[u8]> for Received<P> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<P: Platform> Drop for Received<P> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.reactor.buffers.take_back(&mut self.loan) {
            core::hint::cold_path();
            self.reactor.feed_starved();
        }
    }
}

impl<P: Platform> fmt::Debug for Received<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Received").field("len", &self.len()).finish()
    }
}
