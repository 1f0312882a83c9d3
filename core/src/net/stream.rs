//! A connected byte stream.

use super::SocketOptions;
use crate::address::{Address, ToAddress};
use crate::error::{ErrorKind, Result};
use crate::sys::{
    Credentials, Descriptor, During, Errno, Native, Outcome, Platform, SocketKind, impl_source,
};

/// A non-blocking TCP or Unix stream. A call that would have to wait fails with `WouldBlock`, and
/// writing never raises `SIGPIPE`.
///
/// Give it to [`Context::adopt`](crate::Context::adopt) to serve it with a handler, or wait for it
/// yourself:
///
/// ```
/// use bareloop::{Event, Interest, Listener, Selector, Stream, Trigger};
///
/// let listener = Listener::bind("127.0.0.1:0")?;
/// let stream = Stream::connect(listener.local_address()?)?;
///
/// let mut selector = Selector::new()?;
/// selector.register(&stream, 0, Interest::WRITE, Trigger::Level)?;
/// while !stream.is_connected()? {
///     selector.wait(&mut [Event::default()], None)?;
/// }
/// assert_eq!(stream.write(b"hello")?, 5);
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Stream<P: Platform = Native> {
    pub(crate) fd: P::Fd,
    pub(crate) is_tcp: bool,
}

impl Stream {
    /// Starts to connect, and returns without waiting. Wait until the stream is writable, and then
    /// call [`Self::is_connected`].
    ///
    /// Fails if the address is malformed or the kernel refuses to try. `WouldBlock` means that a
    /// Unix listener's backlog is full, and that no attempt is under way.
    pub fn connect(address: impl ToAddress) -> Result<Self> {
        Self::connect_with(&Native, address, SocketOptions::new())
    }
}

impl<P: Platform> Stream<P> {
    /// Works like [`Stream::connect`], with a choice of platform and options.
    pub fn connect_with(
        platform: &P,
        address: impl ToAddress,
        options: SocketOptions,
    ) -> Result<Self> {
        let address = address.to_address()?;
        let fd = options.open(platform, &address, SocketKind::Stream)?;
        fd.connect(&address).during("connect")?;
        Ok(Self { fd, is_tcp: address.ip().is_some() })
    }

    /// Returns true once the connection is made, and false while it is under way.
    ///
    /// Fails with the error that ended the attempt. A socket that has connected to itself, which
    /// can happen on loopback, fails with `ConnectionRefused`.
    pub fn is_connected(&self) -> Result<bool> {
        is_connected(&self.fd, self.is_tcp).during("connect")
    }

    /// Reads into `buffer`, and returns how many bytes came. Zero means the end of input, if
    /// `buffer` is not empty.
    ///
    /// Fails with `WouldBlock` if there is nothing to read yet, and with the connection's error if
    /// it is broken.
    #[cfg_attr(feature = "sim", track_caller)]
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        self.fd.receive(buffer).during("read")
    }

    /// Writes as much of `bytes` as the kernel has room for, and returns how much that was.
    ///
    /// Fails with `WouldBlock` if there is no room, and with the connection's error if it is
    /// broken.
    #[cfg_attr(feature = "sim", track_caller)]
    pub fn write(&self, bytes: &[u8]) -> Result<usize> {
        self.fd.send(bytes).during("write")
    }

    /// Ends the output after what has been written. Input can still be read.
    pub fn shutdown_output(&self) -> Result<()> {
        self.fd.shutdown_output().during("shut down output")
    }

    /// Applies the options that are set in `options`. If the kernel refuses one, this fails with
    /// its error and does not apply the rest.
    pub fn set_options(&self, options: SocketOptions) -> Result<()> {
        options.apply(&self.fd)
    }

    /// Returns this end's address.
    pub fn local_address(&self) -> Result<Address> {
        self.fd.local_address().during("get the local address")
    }

    /// Returns the other end's address. Fails once the connection is gone.
    pub fn peer_address(&self) -> Result<Address> {
        self.fd.peer_address().during("get the peer's address")
    }

    /// Returns who the other end of a Unix stream is. Fails with `InvalidInput` for TCP.
    pub fn peer_credentials(&self) -> Result<Credentials> {
        self.fd.peer_credentials().during("get the peer's credentials")
    }

    /// Returns a second descriptor for the same connection, which stays open until both are
    /// dropped. Fails if there is no free descriptor.
    pub fn try_clone(&self) -> Result<Self> {
        self.fd
            .duplicate()
            .map(|fd| Self { fd, is_tcp: self.is_tcp })
            .during("duplicate a descriptor")
    }
}

/// A writable event can be spurious, so only a peer's address proves a connection.
#[inline(always)]
pub(crate) fn is_connected(socket: &(impl Descriptor + ?Sized), is_tcp: bool) -> Outcome<bool> {
    socket.take_error()?;
    // A Unix socket connects at once. BSD forgets its peer when that closes, even with input left.
    let errno = match is_tcp.then(|| socket.peer_address()) {
        // A connect to a closed local port can be given that port as its own, and answer itself.
        Some(Ok(peer)) if socket.local_address() == Ok(peer) => {
            return Err(Errno::new(ErrorKind::ConnectionRefused));
        }
        None | Some(Ok(_)) => return Ok(true),
        Some(Err(errno)) => errno,
    };
    // The attempt may have failed between the two calls.
    socket.take_error()?;
    if errno.kind == ErrorKind::NotConnected { Ok(false) } else { Err(errno) }
}

impl_source!([] Stream<_>, |stream| &stream.fd);
