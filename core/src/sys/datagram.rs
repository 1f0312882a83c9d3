//! The calls on a datagram socket, and their words.

use core::net::IpAddr;

use super::errno::{Errno, Outcome};
use crate::address::{Address, Local};
use crate::error::Error;

pub trait DatagramCalls {
    fn set_for_datagrams(&self, option: DatagramOption) -> Outcome<()>;
    /// Has a new datagram socket that is bound to a wildcard say where each datagram arrives. Returns
    /// whether it is such a socket.
    fn report_targets(&self) -> bool;
    /// Receives at least one datagram. `buffer` is divided equally among the envelopes.
    fn receive_datagrams(&self, buffer: &mut [u8], envelopes: &mut [Envelope]) -> Outcome<usize>;
    /// Sends at least the first of the datagrams that lie end to end in `bytes`, and returns how many.
    fn send_datagrams(&self, bytes: &[u8], envelopes: &[Envelope]) -> Outcome<usize>;
    /// The memory of a datagram socket's output that still waits for its link. Only Linux has any.
    fn datagram_backlog(&self) -> usize {
        0
    }
    fn receive_datagram(&self, buffer: &mut [u8]) -> Outcome<Envelope> {
        let mut one = [Envelope::default()];
        self.receive_datagrams(buffer, &mut one).map(|_| one[0])
    }
}

/// The most datagrams in one call.
pub(crate) const MAX_DATAGRAMS: usize = 64;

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

impl Errno {
    // Why else a datagram was not sent. No kernel has these numbers, and `explain` has their words.
    pub(super) const MIXED_FAMILIES: Self = Self { code: u16::MAX - 1, ..Self::TOO_LARGE };
    pub(super) const BOUND_ELSEWHERE: Self = Self { code: u16::MAX - 2, ..Self::TOO_LARGE };

    /// As [`Self::during`], for a call that may send a datagram.
    #[cold]
    pub(crate) fn explain(self, call: &'static str) -> Error {
        Error::invalid(match self {
            Self::TOO_LARGE => {
                "the datagram is too large for its protocol, its link or the send buffer"
            }
            Self::MIXED_FAMILIES => {
                "a datagram's source and its peer must both be IPv4 or both be IPv6"
            }
            Self::BOUND_ELSEWHERE => {
                "the socket is bound to another address than the chosen source: bind it to a wildcard"
            }
            _ => return self.during(call),
        })
    }

    /// The error of a datagram that was not sent.
    pub(crate) fn unsent(self) -> Error {
        self.explain("send a datagram")
    }
}
