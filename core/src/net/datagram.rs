//! A datagram socket.

use super::SocketOptions;
use super::bind::open_bound;
use crate::address::{Address, ToAddress};
use crate::error::Result;
use crate::sys::{
    DatagramCalls, DatagramOption, Descriptor, During, Errno, Native, Platform, SocketKind,
    impl_source, send_datagram,
};

/// A non-blocking UDP or Unix datagram socket. A call that would have to wait fails with
/// `WouldBlock`.
///
/// On a wildcard address, a reply leaves from [the address that its peer asked](Address::local_ip).
///
/// Give it to [`Context::adopt`](crate::Context::adopt) to serve it with a handler, or wait for it
/// yourself:
///
/// ```
/// use bareloop::{Datagram, Event, Interest, Selector, Trigger};
///
/// let (sender, receiver) = (Datagram::bind("127.0.0.1:0")?, Datagram::bind("127.0.0.1:0")?);
/// sender.send_to(b"ping", receiver.local_address()?)?;
///
/// let mut selector = Selector::new()?;
/// selector.register(&receiver, 0, Interest::READ, Trigger::Level)?;
/// selector.wait(&mut [Event::default()], None)?;
///
/// let mut buffer = [0; 64];
/// let (count, from) = receiver.receive_from(&mut buffer)?;
/// assert_eq!((&buffer[..count], from), (&b"ping"[..], sender.local_address()?));
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Datagram<P: Platform = Native> {
    pub(crate) fd: P::Fd,
    pub(crate) is_wildcard: bool,
}

impl Datagram {
    /// Binds to `address`. Fails if it is malformed, in use, or not this host's.
    pub fn bind(address: impl ToAddress) -> Result<Self> {
        Self::bind_with(&Native, address, SocketOptions::new())
    }
}

impl<P: Platform> Datagram<P> {
    /// Works like [`Datagram::bind`], with a choice of platform and options.
    pub fn bind_with(
        platform: &P,
        address: impl ToAddress,
        options: SocketOptions,
    ) -> Result<Self> {
        open_bound(platform, address, options, SocketKind::Datagram).map(|(fd, _)| Self::new(fd))
    }

    pub(crate) fn new(fd: P::Fd) -> Self {
        Self { is_wildcard: fd.report_targets(), fd }
    }

    /// Joins or leaves a multicast group, or changes how the socket sends multicast and broadcast.
    /// Fails if the kernel refuses, as it does for a second `Join` of one group.
    pub fn set_option(&self, option: DatagramOption) -> Result<()> {
        self.fd.set_for_datagrams(option).during("set a datagram option")
    }

    /// Returns the index of the network interface called `name`. Fails with `NotFound` if there is
    /// none.
    pub fn interface_index(&self, name: &str) -> Result<u32> {
        self.fd.interface_index(name).during("find an interface")
    }

    /// Sets the one peer that the socket talks to. If that peer refuses a datagram, one later call
    /// fails with `ConnectionRefused`, and the socket stays usable.
    pub fn connect(&self, address: impl ToAddress) -> Result<()> {
        self.fd.connect(&address.to_address()?).during("connect")
    }

    /// Sends one datagram to the peer that [`Self::connect`] set. Fails with `WouldBlock` if the
    /// kernel has no room for it.
    pub fn send(&self, bytes: &[u8]) -> Result<()> {
        self.fd.send(bytes).map(drop).map_err(Errno::unsent)
    }

    /// Sends one datagram to `address`. Fails with `WouldBlock` if the kernel has no room for it.
    pub fn send_to(&self, bytes: &[u8], address: impl ToAddress) -> Result<()> {
        send_datagram(&self.fd, self.is_wildcard, bytes, Some(&address.to_address()?))
            .map_err(Errno::unsent)
    }

    /// Receives one datagram, and returns its length and its sender. The datagram may be empty, and
    /// what does not fit in `buffer` is dropped.
    ///
    /// Fails with `WouldBlock` if none is waiting.
    pub fn receive_from(&self, buffer: &mut [u8]) -> Result<(usize, Address)> {
        let envelope = self.fd.receive_datagram(buffer).during("receive a datagram")?;
        Ok((envelope.len, envelope.sender()))
    }

    /// Returns the address that it is bound to, with the port that the kernel chose.
    pub fn local_address(&self) -> Result<Address> {
        self.fd.local_address().during("get the local address")
    }
}

impl_source!([] Datagram<_>, |datagram| &datagram.fd);
