//! The words in which a socket is made, set up and asked about.

use core::net::IpAddr;

use crate::address::{Address, Local};

/// The most datagrams in one call.
#[cfg(feature = "datagram")]
pub(super) const MAX_DATAGRAMS: usize = 64;

/// What goes with a datagram's bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Envelope {
    pub len: usize,
    /// `None` sends to the peer of a connected socket. It has a local address only on a socket that is
    /// bound to a wildcard.
    pub peer: Option<Address>,
}

impl Envelope {
    /// Where the datagram arrived, or where it is to leave from.
    pub(crate) fn local(&self) -> Option<Local> {
        self.peer.as_ref()?.local()
    }

    pub(crate) fn sender(&self) -> Address {
        self.peer.unwrap_or(Address::Unix(crate::address::UnixPath::UNNAMED))
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SocketKind {
    Stream,
    Datagram,
}

#[derive(Clone, Copy, Debug)]
pub enum Setting {
    NoDelay(bool),
    /// The seconds of silence before the first probe, or zero for no probes.
    KeepAlive(u16),
    ReuseAddress(bool),
    ReusePort(bool),
    /// `SO_LINGER` with a time of zero.
    ResetOnClose(bool),
    SendBuffer(usize),
    ReceiveBuffer(usize),
    /// As `ReceiveBuffer`, on a socket that may have agreed on its segments already.
    ReceiveLimit(usize),
    /// `TCP_MAXSEG`, which has to be set before the connection is made.
    MaxSegment(u16),
}

/// A change to how a UDP socket takes part in multicast or broadcast, for IPv4 or IPv6.
///
/// An interface is given by its [index](crate::Datagram::interface_index). Zero leaves the choice
/// to the routing table.
///
/// A socket gets only the groups that it has joined itself, though for IPv6 that needs Linux 4.20.
/// That holds for `224.0.0.1` and `ff02::1` too, the groups of all hosts.
/// On a socket bound to `:PORT`, an option holds for both families. Bind to a wildcard address,
/// since on macOS a socket that is bound to the group cannot send.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum DatagramOption {
    /// Receives what is sent to this group on this interface. Bind the socket to the wildcard
    /// address, since on macOS one that is bound to the group cannot send.
    Join(IpAddr, u32),
    /// Undoes a `Join`. Closing the socket leaves all its groups.
    Leave(IpAddr, u32),
    /// Sets the interface on which multicast is sent.
    MulticastInterface(u32),
    /// Sets the TTL or hop limit of multicast. The default is 1, and 0 keeps it on this host.
    MulticastHops(u8),
    /// Sets whether members on this host get the multicast that the socket sends. The default is
    /// true.
    MulticastLoop(bool),
    /// Sets whether the socket may send to a broadcast address. The default is false.
    Broadcast(bool),
}

/// Who the other end of a Unix stream was when it connected or began to listen.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub struct Credentials {
    /// Its effective user id.
    pub user: u32,
    /// Its effective group id.
    pub group: u32,
    /// Its process id. Only Linux gives one, and not for a process outside this PID namespace.
    pub process: Option<u32>,
}
