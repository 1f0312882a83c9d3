//! A listening socket.

use super::bind::{open_bound, refuse_overlap};
use super::options::{SocketOptions, pass_on_keep_alive};
use super::stream::Stream;
use crate::address::{Address, ToAddress};
use crate::error::Result;
use crate::sys::{Descriptor, During, Native, Platform, SocketKind, impl_source};

/// A non-blocking socket that listens for TCP or Unix connections.
///
/// Usually you give it to [`EventLoop::listen`](crate::EventLoop::listen). To accept by hand, wait
/// for it with a [`Selector`](crate::Selector).
///
/// ```
/// use bareloop::{ErrorKind, Listener};
///
/// let listener = Listener::bind("127.0.0.1:0")?;
/// println!("listening on {}", listener.local_address()?);
///
/// // No client has connected yet, and a listener never waits for one.
/// assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Listener<P: Platform = Native> {
    pub(crate) fd: P::Fd,
    pub(crate) is_tcp: bool,
    /// It was made elsewhere, so other code may share it, and clients may have come before its options.
    pub(crate) is_foreign: bool,
}

impl Listener {
    /// Listens on `address`. Port 0 takes any free port.
    ///
    /// A Unix socket's file stays when the listener is dropped. A later bind replaces the file, if
    /// no socket is bound to it any longer.
    ///
    /// Fails if the address is malformed, in use, or not this host's.
    pub fn bind(address: impl ToAddress) -> Result<Self> {
        Self::bind_with(&Native, address, SocketOptions::new())
    }
}

impl<P: Platform> Listener<P> {
    /// Works like [`Listener::bind`], with a choice of platform and options.
    pub fn bind_with(
        platform: &P,
        address: impl ToAddress,
        options: SocketOptions,
    ) -> Result<Self> {
        let (may_overlap, options) = (options.chooses_reuse(), options.for_listener());
        let (fd, is_tcp) = open_bound(platform, address, options, SocketKind::Stream)?;
        if platform.lets_binds_overlap() && !may_overlap {
            refuse_overlap(platform, &fd, options)?;
        }
        fd.listen(options.backlog.unwrap_or(4096)).during("listen")?;
        Ok(Self { fd, is_tcp, is_foreign: false })
    }

    /// Takes the next connection, or fails with `WouldBlock` if none is waiting.
    #[cfg_attr(feature = "sim", track_caller)]
    pub fn accept(&self) -> Result<Stream<P>> {
        let fd = self.fd.accept().during("accept")?;
        if self.is_tcp && self.is_foreign {
            pass_on_keep_alive(&self.fd, &fd);
        }
        Ok(Stream { fd, is_tcp: self.is_tcp })
    }

    /// Another handle to the same socket, for another loop to accept from.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        Ok(Self { fd: self.fd.duplicate().during("share a listener")?, ..*self })
    }

    /// Returns the address that it listens on, with the port that the kernel chose.
    pub fn local_address(&self) -> Result<Address> {
        self.fd.local_address().during("get the local address")
    }
}

impl_source!([] Listener<_>, |listener| &listener.fd);
