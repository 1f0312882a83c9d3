//! The kernel's tables: descriptors, objects, threads, what is due to happen, and the log.
//!
//! Invariant: an object's id is never reused, so a late segment for a dead socket finds nothing.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;
use core::any::Any;
use core::cmp::Reverse;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::panic::Location;
use core::time::Duration;

use super::agenda::Agenda;
use super::config::SimConfig;
use super::faults::{Fault, FaultKind, KINDS};
use super::ids::{Due, Host, Id, Process};
use super::link::Wire;
use super::objects::{Arrival, Object, Watch};
use super::quirks::Quirks;
use super::random::Random;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};
use crate::time::Instant;

pub(super) const INVALID: Errno = Errno::new(ErrorKind::InvalidInput);
pub(super) const WOULD_BLOCK: Errno = Errno::new(ErrorKind::WouldBlock);

/// The line of source that has entered the kernel.
pub(crate) type Caller = Option<&'static Location<'static>>;

#[derive(Default)]
pub(super) struct ProcessState {
    pub(super) table: Vec<Option<Id>>,
    /// No earlier place in the table is free.
    pub(super) first_vacant: usize,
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

pub(super) struct Slot {
    object: Object,
    /// How many descriptors refer to it.
    pub(super) descriptors: u32,
    /// In the order of their pollers and keys.
    pub(super) watches: Vec<Watch>,
}

/// A wait that a thread is in. It outlasts the parking, until the call is made again.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) poller: Id,
    pub(super) deadline: Option<Instant>,
    /// The name of the call, and when it began.
    pub(super) call: (&'static str, Instant),
    /// The poller's number, and the line that waits.
    pub(super) origin: (i32, Caller),
}

#[derive(Default)]
pub(super) struct Thread {
    pub(super) host: Host,
    /// When it can next run. Until then it is finishing a step, asleep or blocked.
    pub(super) free_at: Instant,
    pub(super) core: Option<usize>,
    pub(super) on_core_since: Instant,
    pub(super) wait: Option<Wait>,
    pub(super) parked: bool,
    /// What it is parked on, if that is not a poller.
    pub(super) futex: Option<u32>,
    pub(super) done: bool,
    pub(super) woken_by: Option<u32>,
    pub(super) cpu: Duration,
}

/// The step that is being taken.
pub(super) struct Running {
    pub(super) thread: u32,
    pub(super) now: Instant,
    pub(super) blocked: Duration,
}

/// One entry of the kernel's log, from which `sim` makes a trace.
pub(crate) struct Entry {
    pub(crate) at: Instant,
    pub(crate) thread: Option<u32>,
    pub(crate) logged: Logged,
    pub(crate) caller: Caller,
}

/// What an [`Entry`] says. The fields mean what they do in [`Happening`](crate::sim::Happening).
pub(crate) enum Logged {
    Syscall {
        name: &'static str,
        descriptor: Option<i32>,
        result: Outcome<usize>,
        took: Duration,
        resets: bool,
    },
    Dispatched {
        core: u32,
        woken_by: Option<u32>,
        waited: Duration,
    },
    Work {
        name: &'static str,
        took: Duration,
    },
    Fault(Fault),
    // A higher layer's entry. The kernel only keeps it in order among its own.
    Foreign(Box<dyn Any + Send>),
}

/// Where a fault's amount comes from.
pub(super) enum Drawn {
    Exactly(u32),
    From(Random),
}

#[derive(Default)]
pub(crate) struct Kernel {
    pub(crate) config: SimConfig,
    pub(crate) log: Vec<Entry>,
    pub(crate) packets: Vec<super::Packet>,
    /// Nothing is logged.
    pub(crate) is_untraced: bool,
    pub(super) caller: Caller,
    /// The call that is being made has closed a connection with a reset.
    pub(super) has_reset: bool,
    pub(crate) faults: Vec<Fault>,
    /// How many chances each kind of fault has had.
    fault_chances: [u64; KINDS.len()],
    /// The faults that happen at their next chance, whatever the rates.
    pub(super) forced_faults: Vec<FaultKind>,
    /// Whether a simulation runs it.
    pub(crate) is_driven: bool,
    pub(super) threads: Vec<Thread>,
    pub(super) running: Option<Running>,
    /// No step and no arrival is earlier than this.
    pub(super) clock: Instant,
    pub(super) machines: Vec<Machine>,
    /// When each host is due. An entry that is not its host's `due` is out of date.
    pub(super) due_hosts: BinaryHeap<Reverse<(Instant, Host)>>,
    pub(super) busy_hosts: usize,
    pub(super) processes: Vec<ProcessState>,
    pub(super) wires: Vec<Wire>,
    pub(super) wire_index: BTreeMap<(Host, Host), usize>,
    slots: Vec<Slot>,
    pub(super) names: BTreeMap<String, Vec<IpAddr>>,
    /// The children that have yet to be reaped.
    pub(super) children: BTreeMap<u32, Id>,
    pub(super) agenda: Agenda,
    /// The scripted clients whose stream has had an event, each with that stream.
    pub(super) woken_clients: VecDeque<(u32, Id)>,
    /// Empty buffers, which streams trade for full ones.
    pub(super) spare_buffers: Vec<VecDeque<u8>>,
}

impl Kernel {
    pub(super) fn new(mut config: SimConfig) -> Self {
        let loopback = [Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()];
        let names = [("localhost".into(), loopback.into())].into();
        config.script.iter_mut().for_each(|script| script.sort_unstable_by_key(Fault::name));
        let machines = alloc::vec![Machine { name: "main".into(), ..Machine::default() }];
        let mut kernel =
            Self { config, names, machines, slots: Vec::with_capacity(16), ..Self::default() };
        kernel.add_process(kernel.config.descriptor_limit);
        kernel.add_process(u32::MAX);
        kernel
    }

    pub(crate) fn now(&self) -> Instant {
        self.running.as_ref().map_or(self.clock, |running| running.now)
    }

    pub(super) fn current_thread(&self) -> Option<u32> {
        self.running.as_ref().map(|running| running.thread)
    }

    /// Logs something that the calling thread began at `at`.
    #[inline]
    pub(crate) fn record(&mut self, at: Instant, logged: impl FnOnce() -> Logged) {
        if !self.is_untraced {
            let thread = self.current_thread();
            self.log.push(Entry { at, thread, logged: logged(), caller: thread.and(self.caller) });
        }
    }

    /// Takes one chance of a fault, and returns its amount, from 1 to `most`.
    #[inline(always)]
    pub(super) fn fault(&mut self, kind: FaultKind, most: usize) -> Option<usize> {
        self.fault_at(kind, most, 0)
    }

    /// As [`Self::fault`], for one that also happens at so many `millionths` of its chances.
    #[inline(always)]
    pub(crate) fn fault_at(
        &mut self,
        kind: FaultKind,
        most: usize,
        millionths: u32,
    ) -> Option<usize> {
        if millionths == 0 && !self.may_happen(kind) {
            self.fault_chances[kind as usize] += u64::from(most > 0);
            return None;
        }
        let mut drawn = (most > 0).then(|| self.draw_fault(kind, millionths))??;
        Some(self.settle_fault(kind, &mut drawn, most))
    }

    #[inline]
    pub(super) fn may_happen(&self, kind: FaultKind) -> bool {
        self.config.faults.0[kind as usize] > 0
            || self.config.script.is_some()
            || !self.forced_faults.is_empty()
    }

    /// Takes one chance of a fault. If it happens, its amount has yet to be settled.
    pub(super) fn draw_fault(&mut self, kind: FaultKind, millionths: u32) -> Option<Drawn> {
        let (chance, rate) =
            (self.fault_chances[kind as usize], self.config.faults.0[kind as usize]);
        self.fault_chances[kind as usize] += 1;
        if let Some(place) = self.forced_faults.iter().position(|it| *it == kind) {
            self.forced_faults.remove(place);
            return Some(Drawn::Exactly(1));
        } else if let Some(script) = &self.config.script {
            let place = script.binary_search_by_key(&(kind as usize, chance), Fault::name).ok()?;
            return Some(Drawn::Exactly(script[place].amount));
        } else if rate == 0 && millionths == 0 {
            return None;
        }
        let mut random = Random::new(self.config.seed).branch(kind as u64 + 1).branch(chance);
        let happens = random.one_in(rate)
            || millionths > 0 && random.next_u64() % 1_000_000 < millionths.into();
        happens.then_some(Drawn::From(random))
    }

    pub(super) fn settle_fault(
        &mut self,
        kind: FaultKind,
        drawn: &mut Drawn,
        most: usize,
    ) -> usize {
        let most = u32::try_from(most).unwrap_or(u32::MAX);
        let amount = match drawn {
            Drawn::Exactly(amount) => (*amount).clamp(1, most),
            Drawn::From(random) => 1 + random.range(0..most as usize) as u32,
        };
        let fault = Fault { kind, chance: self.fault_chances[kind as usize] - 1, amount };
        self.faults.push(fault);
        self.record(self.now(), || Logged::Fault(fault));
        amount as usize
    }

    pub(super) fn slot(&mut self, id: Id) -> &mut Slot {
        &mut self.slots[id.0]
    }

    pub(super) fn object(&mut self, id: Id) -> &mut Object {
        &mut self.slots[id.0].object
    }

    pub(super) fn peek(&self, id: Id) -> &Object {
        &self.slots[id.0].object
    }

    pub(super) fn watches_of(&self, id: Id) -> &[Watch] {
        &self.slots[id.0].watches
    }

    /// Every object that there has been.
    pub(super) fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        (0..self.slots.len()).map(Id)
    }

    pub(super) fn quirks(&self) -> &'static Quirks {
        self.config.backend.quirks()
    }

    pub(super) fn create(&mut self, object: Object) -> Id {
        self.slots.push(Slot { object, descriptors: 0, watches: Vec::new() });
        Id(self.slots.len() - 1)
    }

    #[inline]
    pub(super) fn schedule(&mut self, at: Instant, id: Id, arrival: Arrival) -> Due {
        self.agenda.insert(at, id, arrival)
    }

    pub(super) fn set_timer(&mut self, id: Id, deadline: Option<Instant>) {
        let pending =
            deadline.map(|deadline| self.schedule(deadline.max(self.now()), id, Arrival::Expiry));
        let old = core::mem::replace(self.object(id), Object::TimerFd { expired: false, pending });
        if let Object::TimerFd { pending: Some(due), .. } = old {
            self.agenda.remove(due);
        }
    }

    pub(crate) fn has_woken_client(&self) -> bool {
        !self.woken_clients.is_empty()
    }

    pub(crate) fn next_woken_client(&mut self) -> Option<u32> {
        let (client, id) = self.woken_clients.pop_front()?;
        _ = self.stream(id).map(|stream| stream.is_client_woken = false);
        Some(client)
    }

    /// The delay of one trip across the network.
    pub(super) fn trip(&mut self) -> Duration {
        let extra = self.fault(FaultKind::SlowPeer, 20_000).unwrap_or(0);
        self.config.latency.saturating_add(Duration::from_micros(extra as u64))
    }
}
