//! Hosts, the processes on them, and which host an address leads to.
//!
//! Invariant: a process that has died stays dead, so every call that its leftovers make fails. A
//! host that starts again gets a new one.

use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::ids::{FIRST_IPV4, FIRST_IPV6, Host, Id, Process};
use super::kernel::{INVALID, Kernel, Machine, ProcessState};
use super::objects::{Object, Socket};
use crate::address::Address;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};

/// 0, 1 and 2 are taken, as they are in a real process.
const FIRST_DESCRIPTOR: usize = 3;

/// Where a packet goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    Local,
    To(Host),
    /// No host has that address.
    Nowhere,
}

/// A host's name for itself is loopback.
pub(super) fn concrete(address: Address) -> Address {
    match address.ip() {
        Some(SocketAddr::V4(ip)) if ip.ip().is_unspecified() => {
            SocketAddr::from((Ipv4Addr::LOCALHOST, ip.port())).into()
        }
        Some(SocketAddr::V6(ip)) if ip.ip().is_unspecified() => {
            SocketAddr::from((Ipv6Addr::LOCALHOST, ip.port())).into()
        }
        _ => address,
    }
}

impl Kernel {
    /// Fails if the name is taken, or could not be looked up.
    pub(crate) fn add_host(&mut self, name: &str) -> Option<Host> {
        let (host, name) = (Host(self.machines.len() as u32), name.to_ascii_lowercase());
        let is_label = |it: &str| {
            !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        let is_name = name.split('.').all(is_label) && name.parse::<IpAddr>().is_err();
        (is_name && !self.names.contains_key(&name)).then_some(())?;
        self.names.insert(name.clone(), [host.ipv4().into(), host.ipv6().into()].into());
        self.machines.push(Machine { name, ..Machine::default() });
        self.start_process(host);
        Some(host)
    }

    pub(super) fn machine(&mut self, host: Host) -> &mut Machine {
        &mut self.machines[host.0 as usize]
    }

    pub(crate) fn host_name(&self, host: Host) -> &str {
        &self.machines[host.0 as usize].name
    }

    pub(super) fn process(&mut self, process: Process) -> &mut ProcessState {
        &mut self.processes[process.0 as usize]
    }

    pub(crate) fn is_running(&self, host: Host) -> bool {
        !self.processes[self.machines[host.0 as usize].process.0 as usize].is_dead
    }

    pub(super) fn add_process(&mut self, descriptor_limit: u32) -> Process {
        self.processes.push(ProcessState { descriptor_limit, ..ProcessState::default() });
        Process(self.processes.len() as u32 - 1)
    }

    /// Turns a host on, with a process that has nothing open.
    pub(crate) fn start_process(&mut self, host: Host) {
        let process = self.add_process(self.config.descriptor_limit);
        let machine = self.machine(host);
        (machine.process, machine.is_off) = (process, false);
    }

    /// Ends a host's process, and closes its descriptors.
    pub(crate) fn kill(&mut self, host: Host) {
        let process = self.machine(host).process;
        for (number, id) in self.descriptors(process).collect::<Vec<_>>() {
            self.close(process, number, id);
        }
        *self.process(process) = ProcessState { is_dead: true, ..ProcessState::default() };
        self.end_threads(host);
    }

    /// Makes a host forget its connections with no word to their peers, and what it had not synced.
    pub(crate) fn power_off(&mut self, host: Host) {
        self.machine(host).is_off = true;
        for id in self.ids() {
            if self.stream(id).is_ok_and(|stream| stream.socket.host == host) {
                *self.object(id) = Object::Gone;
            }
        }
        self.kill(host);
        self.lose_unsynced(host);
        self.review_connections();
    }

    fn owner_of(&self, ip: IpAddr) -> Option<Host> {
        let index = match ip.to_canonical() {
            IpAddr::V4(ip) => u128::from(ip.to_bits().checked_sub(FIRST_IPV4)?),
            IpAddr::V6(ip) => ip.to_bits().checked_sub(FIRST_IPV6)?,
        };
        (index < self.machines.len() as u128).then_some(Host(index as u32))
    }

    /// The main host takes every address that no other has for its own.
    pub(super) fn route(&self, from: Host, target: &Address) -> Route {
        let Some(ip) = target.ip().map(|it| it.ip().to_canonical()) else { return Route::Local };
        let is_local = ip.is_loopback() || ip.is_unspecified() || ip.is_multicast();
        match self.owner_of(ip) {
            Some(host) if host != from => Route::To(host),
            None if from != Host::MAIN && !is_local => Route::Nowhere,
            _ => Route::Local,
        }
    }

    /// The address that a socket's packets to `target` come from.
    pub(super) fn source(&self, socket: &Socket, target: &Address) -> Outcome<Address> {
        let (Some(mut local), Some(ip)) = (socket.local.ip(), target.ip().map(|it| it.ip())) else {
            return Ok(socket.local);
        };
        if local.ip().is_multicast() && !self.quirks().sends_from_group {
            return Err(Errno::new(crate::error::ErrorKind::AddressNotAvailable));
        }
        let is_local = self.route(socket.host, target) == Route::Local;
        if socket.is_wildcard() {
            let (ipv4, ipv6) = match is_local && self.owner_of(ip).is_none() {
                true => (Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST),
                false => (socket.host.ipv4(), socket.host.ipv6()),
            };
            local.set_ip(match ip {
                IpAddr::V4(_) => ipv4.into(),
                _ if ip.to_canonical().is_ipv4() => ipv4.to_ipv6_mapped().into(),
                IpAddr::V6(_) => ipv6.into(),
            });
        }
        (is_local || !local.ip().is_loopback()).then_some(local.into()).ok_or(INVALID)
    }

    pub(super) fn descriptors(&self, process: Process) -> impl Iterator<Item = (i32, Id)> {
        let table = self.processes[process.0 as usize].table.iter();
        (FIRST_DESCRIPTOR as i32..).zip(table).filter_map(|(number, id)| Some((number, (*id)?)))
    }

    pub(super) fn resolve(&self, process: Process, number: i32) -> Outcome<Id> {
        let table = &self.processes[process.0 as usize].table;
        let place = (number as usize).checked_sub(FIRST_DESCRIPTOR);
        place.and_then(|place| *table.get(place)?).ok_or(INVALID)
    }

    /// The lowest free place in a table.
    pub(super) fn vacancy(&mut self, process: Process) -> Outcome<usize> {
        let ProcessState { table, first_vacant, descriptor_limit, .. } = self.process(process);
        *first_vacant += table[*first_vacant..].iter().take_while(|id| id.is_some()).count();
        let has_room = *first_vacant + FIRST_DESCRIPTOR < *descriptor_limit as usize;
        has_room.then_some(*first_vacant).ok_or(Errno::new(ErrorKind::DescriptorLimit))
    }

    /// Gives an object a descriptor.
    pub(super) fn install(&mut self, process: Process, id: Id) -> Outcome<i32> {
        let place = self.vacancy(process)?;
        let table = &mut self.process(process).table;
        table.resize(table.len().max(place + 1), None);
        table[place] = Some(id);
        self.slot(id).descriptors += 1;
        Ok((place + FIRST_DESCRIPTOR) as i32)
    }

    /// Takes a descriptor from its object. Returns whether it was the last.
    pub(super) fn uninstall(&mut self, process: Process, number: i32, id: Id) -> bool {
        let (state, place) = (self.process(process), number as usize - FIRST_DESCRIPTOR);
        (state.table[place], state.first_vacant) = (None, state.first_vacant.min(place));
        self.slot(id).descriptors -= 1;
        self.slot(id).descriptors == 0
    }
}
