//! Hosts, the processes on them, and which host an address leads to.
//!
//! Invariant: a process that has died stays dead, so every call that its leftovers make fails. A
//! host that starts again gets a new one.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::kernel::{INVALID, Kernel};
use super::objects::{Id, Object, Socket};
use crate::address::Address;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};
use crate::time::Instant;

/// 0, 1 and 2 are taken, as they are in a real process.
const FIRST_DESCRIPTOR: usize = 3;

const FIRST_IPV4: u32 = Ipv4Addr::new(10, 77, 0, 1).to_bits();
const FIRST_IPV6: u128 = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 1).to_bits();

/// A simulated machine, with addresses, descriptors, cores and files of its own. Get one from
/// [`Simulation::host`](crate::sim::Simulation::host).
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Host(pub(crate) u32);

impl Host {
    /// The machine that every simulation starts with. What is not put on another host runs here.
    pub const MAIN: Self = Self(0);

    /// Returns its IPv4 address. The main host has 10.77.0.1, and the others follow in order.
    pub const fn ipv4(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(FIRST_IPV4 + self.0)
    }

    /// Returns its IPv6 address. The main host has `fd77::1`, and the others follow in order.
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

#[derive(Default)]
pub(super) struct ProcessState {
    table: Vec<Option<Id>>,
    /// No earlier place in the table is free.
    first_vacant: usize,
    pub(super) descriptor_limit: u32,
    pub(super) is_dead: bool,
    /// For each route: its signals, and the pipe that they are written to.
    pub(super) signal_routes: BTreeMap<i32, (u8, Id)>,
}

#[derive(Default)]
pub(super) struct Machine {
    pub(super) name: String,
    pub(super) process: Process,
    pub(super) is_off: bool,
    /// The threads of its process.
    pub(super) threads: Vec<usize>,
    /// For each core that has been used: when it is free, or `None` while a thread has it.
    pub(super) cores: Vec<Option<Instant>>,
    /// When its threads next have to be looked at.
    pub(super) due: Option<Instant>,
    /// At the last look, some thread of it was neither parked nor done.
    pub(super) is_busy: bool,
    /// The sockets that hold an address, by their port. That of a Unix socket is zero.
    pub(super) bound: BTreeSet<(u16, Id)>,
    pub(super) last_port: u16,
    pub(super) paths: BTreeMap<Vec<u8>, Id>,
    /// The paths that Unix sockets have been bound to. They outlast their sockets.
    pub(super) socket_files: BTreeSet<Vec<u8>>,
}

/// Where a packet goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    Local,
    To(Host),
    /// No host has that address.
    Nowhere,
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
        let is_local = self.route(socket.host, target) == Route::Local;
        if local.ip().is_unspecified() && (!is_local || self.owner_of(ip).is_some()) {
            local.set_ip(match ip {
                IpAddr::V4(_) => socket.host.ipv4().into(),
                _ if ip.to_canonical().is_ipv4() => socket.host.ipv4().to_ipv6_mapped().into(),
                IpAddr::V6(_) => socket.host.ipv6().into(),
            });
        }
        let source = super::connect::concrete(local.into());
        (is_local || !local.ip().is_loopback()).then_some(source).ok_or(INVALID)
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
