//! The words in which a socket is made, set up and asked about.

use core::net::IpAddr;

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
    /// `TCP_MAXSEG`, which has to be set before the connection is made.
    MaxSegment(u16),
}

/// A change to how a UDP socket takes part in multicast or broadcast, for IPv4 or IPv6.
///
/// An interface is given by its [index](crate::Datagram::interface_index). Zero leaves the choice
/// to the routing table.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum DatagramOption {
    /// Receives what is sent to this group on this interface. Bind the socket to the group's
    /// address, or to the wildcard address.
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
