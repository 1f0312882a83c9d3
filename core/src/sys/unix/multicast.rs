//! Multicast and broadcast options, each of which has one call for IPv4 and another for IPv6.

use core::net::{IpAddr, Ipv4Addr};

use rustix::fd::OwnedFd;
use rustix::io::Result;
use rustix::net::{AddressFamily, getsockname, sockopt};

use super::options::hear_only_own_groups;
use super::os::DIALECT;
use crate::sys::DatagramOption::{self, *};

/// The address field of a membership. macOS reads no index field, and takes an index from an
/// address in 0.0.0.0/8.
fn interface_address(index: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(if cfg!(target_vendor = "apple") { index } else { 0 })
}

pub(super) fn set(fd: &OwnedFd, option: DatagramOption) -> Result<()> {
    let is_ipv6 = getsockname(fd)?.address_family() == AddressFamily::INET6;
    // An IPv6 socket may serve IPv4 too. Linux keeps the two families' options apart. The BSDs take
    // only IPv6's, and an IPv4 group in its mapped form.
    let spell = |group: IpAddr| match group.to_canonical() {
        IpAddr::V4(group) if is_ipv6 && DIALECT.is_bsd() => group.to_ipv6_mapped().into(),
        group => group,
    };
    match option {
        Join(group, index) => {
            // The socket may have been made elsewhere.
            hear_only_own_groups(fd);
            set_for_family(fd, Join(spell(group), index), is_ipv6)
        }
        Leave(group, index) => set_for_family(fd, Leave(spell(group), index), is_ipv6),
        _ if is_ipv6 => {
            set_for_family(fd, option, true).inspect(|()| _ = set_for_family(fd, option, false))
        }
        _ => set_for_family(fd, option, false),
    }
}

fn set_for_family(fd: &OwnedFd, option: DatagramOption, is_ipv6: bool) -> Result<()> {
    match option {
        Join(IpAddr::V4(group), index) => {
            let address = interface_address(index);
            sockopt::set_ip_add_membership_with_ifindex(fd, &group, &address, index)
        }
        Leave(IpAddr::V4(group), index) => {
            let address = interface_address(index);
            sockopt::set_ip_drop_membership_with_ifindex(fd, &group, &address, index)
        }
        Join(IpAddr::V6(group), index) => sockopt::set_ipv6_add_membership(fd, &group, index),
        Leave(IpAddr::V6(group), index) => sockopt::set_ipv6_drop_membership(fd, &group, index),
        MulticastInterface(index) if is_ipv6 => sockopt::set_ipv6_multicast_if(fd, index),
        MulticastInterface(index) => {
            let any = Ipv4Addr::UNSPECIFIED;
            sockopt::set_ip_multicast_if_with_ifindex(fd, &any, &any, index)
        }
        MulticastHops(hops) if is_ipv6 => sockopt::set_ipv6_multicast_hops(fd, hops.into()),
        MulticastHops(hops) => sockopt::set_ip_multicast_ttl(fd, hops.into()),
        MulticastLoop(on) if is_ipv6 => sockopt::set_ipv6_multicast_loop(fd, on),
        MulticastLoop(on) => sockopt::set_ip_multicast_loop(fd, on),
        Broadcast(on) => sockopt::set_socket_broadcast(fd, on),
    }
}
