//! Makes the sockets of macOS and FreeBSD answer as Linux's do, wherever that is possible.
//!
//! The native and the simulated platform both pass their raw calls through here, so the simulator
//! runs this code. On Linux each method only makes the call. `docs/embedding.md` lists the
//! differences that are left.

use super::{Descriptor, Errno, Outcome, Setting, SocketKind};
use crate::address::{Address, UnixPath};
use crate::error::ErrorKind;

/// Linux's default size for both buffers of a datagram socket.
const DATAGRAM_BUFFER: usize = 208 * 1024;

/// Whose sockets a kernel has.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Dialect {
    Linux,
    FreeBsd,
    Darwin,
}

impl Dialect {
    pub(super) fn is_bsd(self) -> bool {
        self != Self::Linux
    }

    /// Changes the defaults of a new socket that is meant for `address`.
    pub(super) fn prepare(
        self,
        socket: &impl Descriptor,
        address: &Address,
        kind: SocketKind,
    ) -> Outcome<()> {
        let is_mapped =
            |it: core::net::SocketAddr| it.is_ipv6() && it.ip().to_canonical().is_ipv4();
        if self == Self::FreeBsd && address.ip().is_some_and(is_mapped) {
            socket.allow_ipv4()?;
        }
        // A datagram must fit in both buffers, which start at a few kilobytes.
        if self.is_bsd() && kind == SocketKind::Datagram {
            socket.set(Setting::SendBuffer(DATAGRAM_BUFFER))?;
            if self != Self::Darwin || address.ip().is_none() {
                socket.set(Setting::ReceiveBuffer(DATAGRAM_BUFFER))?;
            }
        }
        Ok(())
    }

    pub(super) fn set(
        self,
        socket: &impl Descriptor,
        setting: Setting,
        call: impl Fn(Setting) -> Outcome<()>,
    ) -> Outcome<()> {
        let outcome = match setting {
            _ if !self.is_bsd() => return call(setting),
            Setting::SendBuffer(size) => fit(size, |size| call(Setting::SendBuffer(size))),
            Setting::ReceiveBuffer(size) => fit(size, |size| call(Setting::ReceiveBuffer(size))),
            Setting::ReceiveLimit(size) => fit(size, |size| call(Setting::ReceiveLimit(size))),
            _ => call(setting),
        };
        match outcome.map_err(|errno| errno.kind) {
            // A connection that is gone takes no options. The next read or write says that it is.
            Err(ErrorKind::InvalidInput | ErrorKind::ConnectionReset) if has_no_peer(socket) => {
                Ok(())
            }
            _ => outcome,
        }
    }

    /// macOS takes a backlog of zero as its largest.
    pub(super) fn backlog(self, backlog: u32) -> u32 {
        if self == Self::Darwin { backlog.max(1) } else { backlog }
    }

    /// macOS takes a client off the queue before it looks for a descriptor, and drops the client if
    /// there is none. So this looks first.
    ///
    /// macOS and some versions of FreeBSD turn a listener's zero linger into 120 s for its clients,
    /// and macOS does not pass on the time of keep-alive. So those are set again.
    pub(super) fn accept<D: Descriptor>(
        self,
        listener: &D,
        call: impl FnOnce() -> Outcome<D>,
    ) -> Outcome<D> {
        if self == Self::Darwin {
            drop(listener.duplicate()?);
        }
        let client = call()?;
        if self.is_bsd() {
            // These fail only if the client has gone, which its first read will say.
            if listener.resets_on_close() == Ok(true) {
                _ = client.set(Setting::ResetOnClose(true));
            }
            if let Ok(seconds @ 1..) = listener.keep_alive() {
                _ = client.set(Setting::KeepAlive(seconds));
            }
        }
        Ok(client)
    }

    /// A Unix listener with a full backlog refuses, just as a dead one's file does.
    pub(super) fn connected(
        self,
        outcome: Outcome<()>,
        address: &Address,
        is_stale: impl FnOnce(&UnixPath) -> Outcome<bool>,
    ) -> Outcome<()> {
        match (outcome.map_err(|errno| errno.kind), address) {
            (Err(ErrorKind::ConnectionRefused), Address::Unix(path))
                if self.is_bsd() && is_stale(path) == Ok(false) =>
            {
                Err(Errno::new(ErrorKind::WouldBlock))
            }
            _ => outcome,
        }
    }

    /// A stream that is still connecting counts as not connected.
    pub(super) fn sent(self, outcome: Outcome<usize>) -> Outcome<usize> {
        match outcome {
            Err(errno) if self.is_bsd() && errno.kind == ErrorKind::NotConnected => {
                Err(Errno::new(ErrorKind::WouldBlock))
            }
            _ => outcome,
        }
    }

    /// `sendfile` says the same of a stream that is connecting and of one that was reset. The caller
    /// is told to copy, and its send then finds out which it is.
    pub(super) fn sent_file(self, outcome: Outcome<usize>) -> Outcome<usize> {
        outcome.map_err(|errno| match errno.kind {
            ErrorKind::NotConnected if self.is_bsd() => Errno::new(ErrorKind::Unsupported),
            _ => errno,
        })
    }

    /// A connected socket takes no address with a datagram, not even its peer's.
    pub(super) fn sent_to(
        self,
        outcome: Outcome<usize>,
        socket: &impl Descriptor,
        bytes: &[u8],
        address: &Address,
    ) -> Outcome<usize> {
        match outcome.map_err(|errno| errno.kind) {
            Err(ErrorKind::InvalidInput)
                if self.is_bsd() && socket.peer_address() == Ok(*address) =>
            {
                socket.send(bytes)
            }
            _ => outcome,
        }
    }

    /// A Unix stream whose peer has left cannot be shut down, and on macOS no stream can be twice.
    pub(super) fn shut_down(self, outcome: Outcome<()>, socket: &impl Descriptor) -> Outcome<()> {
        let is_unix = || matches!(socket.local_address(), Ok(Address::Unix(_)));
        match outcome.map_err(|errno| errno.kind) {
            Err(ErrorKind::NotConnected)
                if self.is_bsd() && (is_unix() || !has_no_peer(socket)) =>
            {
                Ok(())
            }
            _ => outcome,
        }
    }

    /// macOS calls it invalid to ask for the peer of a connection that is gone.
    pub(super) fn found_peer<T>(self, outcome: Outcome<T>) -> Outcome<T> {
        outcome.map_err(|errno| match errno.kind {
            ErrorKind::InvalidInput if self == Self::Darwin => Errno::new(ErrorKind::NotConnected),
            _ => errno,
        })
    }
}

fn has_no_peer(socket: &impl Descriptor) -> bool {
    socket.peer_address().is_err_and(|errno| errno.kind == ErrorKind::NotConnected)
}

/// Halves a buffer's size until the kernel takes it. Linux would clamp it.
fn fit(size: usize, call: impl Fn(usize) -> Outcome<()>) -> Outcome<()> {
    let mut size = size.clamp(1, i32::MAX as usize);
    loop {
        match call(size) {
            Err(errno) if errno.kind == ErrorKind::OutOfMemory && size > 1 => size /= 2,
            outcome => return outcome,
        }
    }
}
