//! Socket addresses, IP and Unix, as plain values.

mod endpoint;

use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

pub use endpoint::IpEndpoint;
pub(crate) use endpoint::Local;

use crate::error::{Error, Result};

/// The address at which a socket listens or connects.
///
/// It parses from `127.0.0.1:8888`, `[::1]:8888`, `[fe80::1%eth0]:8888`, `unix:/run/app.sock` or
/// `unix-abstract:app`. Parsing does not look up host names, since that would block. To use a name,
/// see [`ToAddress`].
///
/// The address of a datagram's sender also carries [the local address](Self::local_ip) that it asked.
/// So a reply to it leaves from there, however late that is sent. Equality ignores that address, so a map
/// keeps the one in its first key: store the latest sender as the value, and reply to that.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Address {
    /// An IPv4 or IPv6 address with a port.
    Ip(IpEndpoint),
    /// A path in the file system, or an abstract name. It is empty for a socket that has neither.
    Unix(UnixPath),
}

impl Address {
    /// Returns the IP address and port, or `None` for a Unix address.
    pub const fn ip(&self) -> Option<SocketAddr> {
        match self {
            Self::Ip(endpoint) => Some(endpoint.socket_address()),
            Self::Unix(_) => None,
        }
    }

    /// Returns this address in a form that is small enough for a closure on a loop to capture, or
    /// `None` for a Unix address. Unlike [`Self::ip`], it keeps [the local address](Self::local_ip).
    pub const fn endpoint(&self) -> Option<IpEndpoint> {
        if let Self::Ip(endpoint) = self { Some(*endpoint) } else { None }
    }

    /// Returns which of this host's addresses a datagram's sender asked, if the socket has a wildcard
    /// address such as `0.0.0.0`. A broadcast or a multicast gives the interface's address, or `None`.
    /// It is also `None` in a sandbox that refuses both `recvmmsg` and `recvmsg`.
    ///
    /// A socket with a wildcard address sends to this peer from there, even if only a `local` route
    /// covers that address. If the kernel refuses, as it may once the address has gone, the send fails
    /// with `AddressNotAvailable`. Any other socket, a bind and a connect ignore it. So do equality,
    /// hashing and printing, and [`Self::ip`] leaves it behind.
    pub fn local_ip(&self) -> Option<IpAddr> {
        self.local().map(|local| local.ip)
    }

    /// Chooses the source of the datagrams that are sent to this IP address. Sending one then fails
    /// with `AddressNotAvailable` if no socket could bind to `ip`. It fails with `InvalidInput` if `ip` is of
    /// the other family, or if the socket is bound to one address and that is not `ip`.
    ///
    /// ```
    /// use bareloop::{Datagram, ToAddress};
    ///
    /// let peer = "127.0.0.1:9".to_address()?;
    /// let from_loopback = peer.with_local_ip([127, 0, 0, 1].into());
    /// assert_eq!(from_loopback, peer);
    /// Datagram::bind("0.0.0.0:0")?.send_to(b"hello", from_loopback)?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    #[must_use]
    pub fn with_local_ip(self, ip: IpAddr) -> Self {
        self.with_local(Some(Local { ip: ip.to_canonical(), zone: 0, is_chosen: true }))
    }

    #[inline]
    pub(crate) fn local(&self) -> Option<Local> {
        if let Self::Ip(endpoint) = self { endpoint.local() } else { None }
    }

    #[inline]
    pub(crate) fn with_local(mut self, local: Option<Local>) -> Self {
        if let Self::Ip(endpoint) = &mut self {
            endpoint.set_local(local);
        }
        self
    }

    /// Turns `[::ffff:a.b.c.d]`, which is how an IPv6 socket names an IPv4 peer, into `a.b.c.d`.
    pub(crate) fn unmapped(mut self) -> Self {
        if let Self::Ip(endpoint) = &mut self {
            endpoint.unmap();
        }
        self
    }
}

/// The path of a Unix socket. It is stored inline, so it needs no heap.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct UnixPath {
    /// It exceeds the array for an abstract name that is padded with NULs to fill a `sockaddr_un`.
    len: u8,
    bytes: [u8; Self::MAX_LEN],
}

impl UnixPath {
    /// What macOS and FreeBSD allow, which is a little less than Linux does.
    const MAX_LEN: usize = 103;

    pub(crate) const MAX_ABSTRACT_LEN: usize = 107;

    pub(crate) const UNNAMED: Self = Self { len: 0, bytes: [0; Self::MAX_LEN] };

    /// Makes a Unix socket's path from its bytes.
    ///
    /// Fails if the path is empty, is longer than 103 bytes, or holds a NUL.
    pub fn new(path: &[u8]) -> Result<Self> {
        if path.len() > Self::MAX_LEN || matches!(path.iter().min(), None | Some(0)) {
            return Err(Error::invalid("a Unix socket path must be 1 to 103 bytes, with no NUL"));
        }
        let mut bytes = [0; Self::MAX_LEN];
        bytes[..path.len()].copy_from_slice(path);
        Ok(Self { len: path.len() as u8, bytes })
    }

    /// Makes a name in Linux's abstract namespace, which has no file. Other kernels refuse to use
    /// it.
    ///
    /// Fails if the name is longer than 102 bytes, or longer than 107 with its trailing NULs.
    ///
    /// ```
    /// let admin = bareloop::UnixPath::new_abstract(b"admin")?;
    /// assert_ne!(admin, bareloop::UnixPath::new(b"admin")?);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn new_abstract(name: &[u8]) -> Result<Self> {
        let (kept, padding) = name.split_at(name.len().min(Self::MAX_LEN - 1));
        if name.len() > Self::MAX_ABSTRACT_LEN || padding.iter().any(|byte| *byte != 0) {
            return Err(Error::invalid("an abstract socket name must be at most 102 bytes"));
        }
        let mut bytes = [0; Self::MAX_LEN];
        bytes[1..=kept.len()].copy_from_slice(kept);
        Ok(Self { len: name.len() as u8 + 1, bytes })
    }

    /// Returns the path, with no terminator. An abstract name starts with one NUL.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len).min(Self::MAX_LEN)]
    }

    pub(crate) fn is_abstract(&self) -> bool {
        self.len > 0 && self.bytes[0] == 0
    }

    /// An abstract name, with all its padding.
    pub(crate) fn abstract_name<'a>(&self, room: &'a mut [u8; Self::MAX_ABSTRACT_LEN]) -> &'a [u8] {
        room[..Self::MAX_LEN - 1].copy_from_slice(&self.bytes[1..]);
        &room[..usize::from(self.len) - 1]
    }
}

impl fmt::Debug for UnixPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\"{}\"", self.as_bytes().escape_ascii())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(out),
            Self::Unix(path) => {
                let mut room = [0; UnixPath::MAX_ABSTRACT_LEN];
                let (scheme, bytes) = match path.is_abstract() {
                    true => ("unix-abstract", path.abstract_name(&mut room)),
                    false => ("unix", path.as_bytes()),
                };
                match str::from_utf8(bytes) {
                    Ok(text) if !text.contains('\0') => write!(out, "{scheme}:{text}"),
                    _ => write!(out, "{scheme}:{}", bytes.escape_ascii()),
                }
            }
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Ip(address.into())
    }
}

/// Something that stands for several IP addresses.
#[derive(Clone, Copy)]
pub enum HostSpec<'a> {
    /// `:80`. It is every interface to a bind, and loopback to a connect.
    This(u16),
    Name(&'a str, u16),
    List(&'a [SocketAddr]),
}

impl HostSpec<'_> {
    /// The longest name, with its final dot.
    pub(crate) const MAX_NAME_LEN: usize = 254;
}

/// The addresses of one host, in the order in which they are to be tried.
#[derive(Clone, Copy)]
pub struct Addresses {
    list: [SocketAddr; Self::MAX_LEN],
    len: u8,
}

impl Addresses {
    pub(crate) const MAX_LEN: usize = 8;
    pub(crate) const NONE_GIVEN: Error = Error::invalid("the list of addresses is empty");

    /// Alternates between the families, starting with the first address's, as RFC 8305 says. So a
    /// long list loses neither family by being cut.
    pub(crate) fn of(all: impl IntoIterator<Item = SocketAddr, IntoIter: Clone>) -> Self {
        let all = all.into_iter();
        let starts_with_ipv6 = all.clone().next().is_some_and(|first| first.is_ipv6());
        let mut families = [starts_with_ipv6, !starts_with_ipv6]
            .map(|is_ipv6| all.clone().filter(move |address| address.is_ipv6() == is_ipv6));
        let (mut list, mut len) = ([(Ipv4Addr::UNSPECIFIED, 0).into(); Self::MAX_LEN], 0);
        while len < Self::MAX_LEN
            && let Some(address) = families[0].next().or_else(|| families[1].next())
        {
            if !list[..len].contains(&address) {
                (list[len], len) = (address, len + 1);
                families.swap(0, 1);
            }
        }
        Self { list, len: len as u8 }
    }

    #[cfg(all(feature = "std", feature = "file"))]
    pub(crate) fn with_port(mut self, port: u16) -> Self {
        self.list.iter_mut().for_each(|address| address.set_port(port));
        self
    }

    pub(crate) fn ipv4_first(self) -> Self {
        let all = self.as_slice().iter().copied();
        Self::of(all.clone().filter(SocketAddr::is_ipv4).chain(all))
    }

    pub(crate) fn as_slice(&self) -> &[SocketAddr] {
        &self.list[..self.len.into()]
    }
}

/// An [`Address`], or a value that names one, such as a string or a `SocketAddr`.
///
/// Some values stand for several addresses. A bind accepts those, and so does a connect on a loop
/// or a runtime:
///
/// | Given | A bind uses | A connect tries |
/// |---|---|---|
/// | `"localhost:80"`, `("example.org", 443)` | The first address that this host has, IPv4 before IPv6 | Each address |
/// | `":80"` | Every interface, for IPv6 and IPv4 | Loopback, for both |
/// | A slice of `SocketAddr` | The first address that this host has | Each address, up to 8 |
///
/// A host name needs `std`. A bind blocks its caller while it looks the name up, and a connect has
/// another thread do that. No other call looks up a name.
///
/// Up to 64 names are looked up at once, for up to 1024 connects, and nothing is cached. The first
/// look-up starts a thread, which allocates, unless `Pool::global` has been called.
///
/// ```
/// use bareloop::ToAddress;
///
/// let address = "127.0.0.1:80".to_address()?;
/// assert_eq!(("127.0.0.1", 80).to_address()?, address);
/// assert_eq!((std::net::Ipv4Addr::LOCALHOST, 80).to_address()?, address);
/// assert!(("localhost", 80).to_address().is_err());
/// # Ok::<(), bareloop::Error>(())
/// ```
pub trait ToAddress {
    /// Converts this value to an [`Address`].
    ///
    /// Fails with [`InvalidInput`](crate::ErrorKind::InvalidInput) if it names no address.
    fn to_address(&self) -> Result<Address>;

    /// What this stands for, if that can be several addresses. It is not part of the API.
    #[doc(hidden)]
    fn host(&self) -> Option<HostSpec<'_>> {
        None
    }
}

impl ToAddress for Address {
    fn to_address(&self) -> Result<Address> {
        Ok(*self)
    }
}

macro_rules! ip_to_address {
    ($($type:ty),*) => {$(
        impl ToAddress for $type {
            // A bind to an IP address then links no code for Unix paths, which is 2 KiB.
            #[inline(always)]
            fn to_address(&self) -> Result<Address> {
                Ok(Address::Ip((*self).into()))
            }
        }
    )*};
}

ip_to_address!(IpEndpoint, SocketAddr, SocketAddrV4, SocketAddrV6);
ip_to_address!((IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16));

/// Where only one address can be used, it is the first.
impl ToAddress for [SocketAddr] {
    fn to_address(&self) -> Result<Address> {
        self.first().copied().map(Address::from).ok_or(Addresses::NONE_GIVEN)
    }

    fn host(&self) -> Option<HostSpec<'_>> {
        Some(HostSpec::List(self))
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {
    fn to_address(&self) -> Result<Address> {
        T::to_address(self)
    }

    fn host(&self) -> Option<HostSpec<'_>> {
        T::host(self)
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
