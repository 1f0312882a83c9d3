//! A peer's IP address and port, packed with the address of this host that goes with them.
//!
//! Invariant: equality, hashing and printing see only the peer.

use core::fmt;
use core::hash::{Hash, Hasher};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

/// The address of this host at which a peer asked, or from which it is to be sent to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Local {
    pub(crate) ip: IpAddr,
    /// Its interface, or zero. An address gives that back only if `ip` is link-local IPv6.
    pub(crate) zone: u32,
    /// The user has chosen it, so nothing shows that it is this host's.
    pub(crate) is_chosen: bool,
}

impl Local {
    /// For a datagram that came to `ip` on an interface. No reply can leave from a group's address.
    #[cfg(any(unix, feature = "sim"))]
    pub(crate) fn asked(ip: IpAddr, zone: u32) -> Option<Self> {
        let ip = ip.to_canonical();
        let is_own = !ip.is_multicast() && !ip.is_unspecified() && ip != Ipv4Addr::BROADCAST;
        is_own.then_some(Self { ip, zone, is_chosen: false })
    }
}

/// How an [`IpEndpoint`] stores a [`Local`]. An IPv6 address leaves no room for a flag, so each case is a variant.
#[derive(Clone, Copy)]
enum Source {
    Any,
    V4 {
        ip: Ipv4Addr,
        is_chosen: bool,
    },
    Asked(Ipv6Addr),
    /// The peer's address has no zone, and the endpoint's is that of this address alone.
    AskedWithOwnZone(Ipv6Addr),
    Chosen(Ipv6Addr),
}

/// An IP address and a port, with the [local address](crate::Address::local_ip) that goes with them. Get one
/// from [`Address::endpoint`](crate::Address::endpoint), or from a `SocketAddr` with `into`. It keeps an IPv6 zone, but no `flowinfo`.
///
/// It takes 40 bytes, so a closure that answers a datagram later can capture it. See
/// [`Channel::sender`](crate::Channel::sender).
#[derive(Clone, Copy)]
pub struct IpEndpoint {
    ip: IpAddr,
    port: u16,
    /// A datagram crosses one link, so its two addresses can share this.
    zone: u32,
    source: Source,
}

const _: () = assert!(size_of::<IpEndpoint>() == 40);

impl IpEndpoint {
    /// Returns the IP address.
    pub const fn ip(&self) -> IpAddr {
        self.ip
    }

    /// Returns the port.
    pub const fn port(&self) -> u16 {
        self.port
    }

    const fn peer_zone(&self) -> u32 {
        if matches!(self.source, Source::AskedWithOwnZone(_)) { 0 } else { self.zone }
    }

    pub(crate) const fn socket_address(&self) -> SocketAddr {
        match self.ip {
            IpAddr::V4(ip) => SocketAddr::V4(SocketAddrV4::new(ip, self.port)),
            IpAddr::V6(ip) => SocketAddr::V6(SocketAddrV6::new(ip, self.port, 0, self.peer_zone())),
        }
    }

    #[inline]
    pub(super) fn local(&self) -> Option<Local> {
        let (ip, is_chosen) = match self.source {
            Source::Any => return None,
            Source::V4 { ip, is_chosen } => {
                return Some(Local { ip: ip.into(), zone: 0, is_chosen });
            }
            Source::Asked(ip) | Source::AskedWithOwnZone(ip) => (ip, false),
            Source::Chosen(ip) => (ip, true),
        };
        // Any other reply may have to leave through another interface than its request came in on.
        let zone = if ip.is_unicast_link_local() { self.zone } else { 0 };
        Some(Local { ip: ip.into(), zone, is_chosen })
    }

    #[inline]
    pub(super) fn set_local(&mut self, local: Option<Local>) {
        self.zone = self.peer_zone();
        self.source = match local {
            None => Source::Any,
            Some(Local { ip: IpAddr::V4(ip), is_chosen, .. }) => Source::V4 { ip, is_chosen },
            Some(Local { ip: IpAddr::V6(ip), is_chosen: true, .. }) => Source::Chosen(ip),
            Some(Local { ip: IpAddr::V6(ip), .. }) if self.zone != 0 => Source::Asked(ip),
            Some(Local { ip: IpAddr::V6(ip), zone, .. }) => {
                self.zone = zone;
                Source::AskedWithOwnZone(ip)
            }
        };
    }

    pub(super) fn unmap(&mut self) {
        self.ip = self.ip.to_canonical();
    }
}

impl<T: Into<SocketAddr>> From<T> for IpEndpoint {
    fn from(address: T) -> Self {
        let address = address.into();
        let zone = if let SocketAddr::V6(address) = address { address.scope_id() } else { 0 };
        Self { ip: address.ip(), port: address.port(), zone, source: Source::Any }
    }
}

impl PartialEq for IpEndpoint {
    fn eq(&self, other: &Self) -> bool {
        self.port == other.port && self.ip == other.ip && self.peer_zone() == other.peer_zone()
    }
}

impl Eq for IpEndpoint {}

impl Hash for IpEndpoint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.socket_address().hash(state);
    }
}

impl fmt::Display for IpEndpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket_address().fmt(out)
    }
}

impl fmt::Debug for IpEndpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
