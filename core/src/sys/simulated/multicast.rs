//! Multicast and broadcast. They stay on their host, whose one interface for them is loopback. There, neither the hop limit nor the
//! loop option changes who receives.

use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr};

use super::ids::Id;
use super::kernel::{INVALID, Kernel};
use super::objects::Object;
use crate::address::Address;
use crate::error::ErrorKind;
use crate::sys::{DatagramOption, Errno, Outcome};

const LOOPBACK: u32 = 1;
const LOOPBACK_BROADCAST: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);
const NOT_AVAILABLE: Errno = Errno::new(ErrorKind::AddressNotAvailable);

pub(super) fn interface_index(name: &str) -> Outcome<u32> {
    matches!(name, "lo" | "lo0").then_some(LOOPBACK).ok_or(Errno::new(ErrorKind::NotFound))
}

impl Kernel {
    pub(super) fn set_datagram_option(&mut self, id: Id, option: DatagramOption) -> Outcome<()> {
        use DatagramOption::*;
        let Object::Datagram(datagram) = self.object(id) else { return Err(INVALID) };
        match option {
            Join(group, _) if !group.is_multicast() => return Err(INVALID),
            Join(_, index) if index > LOOPBACK => return Err(Errno::new(ErrorKind::NotFound)),
            Join(group, _) if datagram.groups.contains(&group) => {
                return Err(Errno::new(ErrorKind::AddressInUse));
            }
            Join(group, _) => datagram.groups.push(group),
            Leave(group, index) => {
                let place = datagram.groups.iter().position(|joined| *joined == group);
                datagram.groups.remove(place.filter(|_| index <= LOOPBACK).ok_or(NOT_AVAILABLE)?);
            }
            MulticastInterface(index) if index > LOOPBACK => return Err(NOT_AVAILABLE),
            MulticastInterface(_) | MulticastHops(_) | MulticastLoop(_) => {}
            Broadcast(on) => datagram.may_broadcast = on,
        }
        Ok(())
    }

    /// The sockets that get what `sender` sends to `target`, or `None` if that is one socket's
    /// address.
    pub(super) fn audience(&mut self, sender: Id, target: &Address) -> Outcome<Option<Vec<Id>>> {
        let Some(ip) = target.ip().map(|target| target.ip()) else { return Ok(None) };
        if matches!(ip, IpAddr::V4(Ipv4Addr::BROADCAST | LOOPBACK_BROADCAST)) {
            return match self.peek(sender) {
                Object::Datagram(it) if it.may_broadcast => {
                    Ok(Some(self.bound_to(self.host_of(sender), true, target)))
                }
                _ => Err(Errno::new(ErrorKind::PermissionDenied)),
            };
        } else if !ip.is_multicast() {
            return Ok(None);
        }
        let mut receivers = self.bound_to(self.host_of(sender), true, target);
        receivers
            .retain(|id| matches!(self.peek(*id), Object::Datagram(it) if it.groups.contains(&ip)));
        Ok(Some(receivers))
    }
}
