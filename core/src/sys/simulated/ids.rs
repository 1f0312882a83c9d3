//! The names of the kernel's objects, hosts and processes.

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::address::Address;
use crate::time::Instant;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Id(pub(super) usize);

/// When something happens, and its place among those at the same time.
pub(super) type Due = (Instant, u64);

pub(super) const FIRST_IPV4: u32 = Ipv4Addr::new(10, 77, 0, 1).to_bits();
pub(super) const FIRST_IPV6: u128 = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 1).to_bits();

/// A simulated machine, with addresses, descriptors, cores and files of its own. Get one from
/// [`Simulation::host`](crate::sim::Simulation::host).
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Host(pub(crate) u32);

impl Host {
    /// The machine that every simulation starts with. What is not put on another host runs here.
    pub const MAIN: Self = Self(0);

    /// Returns its IPv4 address. The main host has 10.77.0.1, and the others follow in order.
    ///
    /// ```
    /// assert_eq!(bareloop::sim::Host::MAIN.ipv4().to_string(), "10.77.0.1");
    /// ```
    pub const fn ipv4(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(FIRST_IPV4 + self.0)
    }

    /// Returns its IPv6 address. The main host has `fd77::1`, and the others follow in order.
    ///
    /// ```
    /// assert_eq!(bareloop::sim::Host::MAIN.ipv6().to_string(), "fd77::1");
    /// ```
    pub const fn ipv6(self) -> Ipv6Addr {
        Ipv6Addr::from_bits(FIRST_IPV6 + self.0 as u128)
    }

    /// Returns its IPv4 address with `port`.
    pub fn address(self, port: u16) -> Address {
        SocketAddr::from((self.ipv4(), port)).into()
    }
}

/// Whose descriptor table a call uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Process(pub(super) u32);

impl Process {
    /// The main host's first process.
    pub(super) const SERVER: Self = Self(0);
    /// The scripted clients of every host. They have no limit, costs or faults.
    pub(super) const PEERS: Self = Self(1);
}
