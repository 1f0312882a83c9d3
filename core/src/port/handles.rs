//! Handles to a port's sockets, and the calls on them that do not wait.

use super::closing::PendingReset;
use super::shared::{Owner, PortCore};
use crate::address::Address;
use crate::error::Result;
use crate::guard::is_unwinding;
use crate::io::{Kind, Output, Reason};
use crate::memory::{Inline, Shared};
use crate::net::SocketOptions;
use crate::opaque::opaque_debug;
use crate::sync::{Pooled, failure, polling};
use crate::sys::{Descriptor, During, Native, Platform};

/// A counted reference to a socket. The last one closes it.
#[derive(Clone)]
pub struct Socket<P: Platform>(pub(super) Pooled<Owner<P>>);

impl<P: Platform> Socket<P> {
    pub(super) fn new(port: &Shared<PortCore<P>>, parts: (P::Fd, Kind)) -> Result<Self> {
        PortCore::insert(port, parts).map(Self)
    }

    fn descriptor(&self) -> Result<Pooled<P::Fd>> {
        self.0.port.descriptor(self.0.key)
    }

    fn close(&self, reason: Reason) {
        self.0.port.close(self.0.key, reason);
        PortCore::linger(&self.0);
    }
}

impl<P: Platform> Drop for Socket<P> {
    #[inline]
    fn drop(&mut self) {
        if is_unwinding() || !self.0.is_shared() {
            self.note_drop();
        }
    }
}

impl<P: Platform> Socket<P> {
    #[cold]
    fn note_drop(&self) {
        if is_unwinding() {
            self.0.port.note_output(self.0.key, Output::Failed);
        } else {
            let own = (self.0.port.address(), self.0.key.index);
            // Its reply may have depended on what has failed.
            if failure().is_some_and(|failure| failure != own) {
                self.0.port.note_output(self.0.key, Output::Behind);
            }
            polling::entrust(|| PendingReset::of_drop(&self.0).map(Inline::new));
        }
    }
}

/// A listener on a port. Clones refer to the same listener, and dropping the last one closes it.
#[derive(Clone)]
pub struct PortListener<P: Platform = Native>(pub(super) Socket<P>);

impl<P: Platform> PortListener<P> {
    /// Returns the address that it listens on, with the port that the kernel chose.
    pub fn local_address(&self) -> Result<Address> {
        self.0.descriptor()?.local_address().during("get the local address")
    }

    /// Closes the listener once accepts have taken the clients in its backlog. The accept that finds
    /// none fails with `Closed`.
    pub fn shutdown(&self) {
        self.0.0.port.drain(self.0.0.key);
    }

    /// Closes the listener now, which resets the clients in its backlog. A pending accept fails with
    /// `Closed`.
    pub fn close(&self) {
        self.0.close(Reason::Asked);
    }
}

/// A stream on a port. It can have one read and one write pending, and the result of each is a
/// [`Transfer`](super::Transfer).
///
/// Clones refer to the same stream, and each pending operation holds one. Dropping the last clone
/// closes the stream. The peer then gets every byte and a clean end, unless a write was left
/// unfinished, a handler has panicked, or the async task that drops it fails within 1 s. In those cases
/// the peer is reset. So it is if a handler drops it on another socket's or a job's failure, without a write.
///
/// Only an operation can tell you of a reset, so keep a read pending while a reply is delayed.
///
/// A buffer is any value that lends a slice and whose type is at most 64 bytes, such as a `Vec` or
/// a `&'static mut [u8]`. Its `as_ref` and `as_mut` may use the stream, but must not cancel their
/// own operation, because a cancel waits for them to return.
#[derive(Clone)]
pub struct PortStream<P: Platform = Native>(pub(super) Socket<P>);

impl<P: Platform> PortStream<P> {
    /// Ends the output after what has been written. If a write is pending, or a
    /// [`Self::write_all`] was left half done, this resets the peer and fails with `Cancelled`.
    pub fn shutdown_output(&self) -> Result<()> {
        self.0.0.port.shutdown_output(self.0.0.key)
    }

    /// Applies the options that are set in `options`. Fails if the stream is closed, or the kernel
    /// refuses one.
    pub fn set_options(&self, options: SocketOptions) -> Result<()> {
        options.apply(&*self.0.descriptor()?)
    }

    /// Returns this end's address.
    pub fn local_address(&self) -> Result<Address> {
        self.0.descriptor()?.local_address().during("get the local address")
    }

    /// Returns the other end's address. Fails once the connection is gone.
    pub fn peer_address(&self) -> Result<Address> {
        self.0.descriptor()?.peer_address().during("get the peer's address")
    }

    /// Closes the stream now. Pending operations fail with `Closed`. The peer is reset if one of
    /// them is a write, or if a [`Self::write_all`] was left half done.
    pub fn close(&self) {
        self.0.close(Reason::Asked);
    }

    /// Closes the stream at once. What the kernel has yet to send is lost, and the peer sees a
    /// reset.
    pub fn abort(&self) {
        self.0.close(Reason::Aborted);
    }
}

opaque_debug!([P: Platform] PortListener<P>, [P: Platform] PortStream<P>);

static_assertions::assert_impl_all!(PortStream: Send, Sync);
