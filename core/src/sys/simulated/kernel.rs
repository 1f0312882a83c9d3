//! The kernel's tables: descriptors, objects, threads, what is due to happen, and the log.
//!
//! Invariant: an object's id is never reused, so a late segment for a dead socket finds nothing.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BinaryHeap};
use alloc::string::String;
use alloc::vec::Vec;
use core::any::Any;
use core::cmp::Reverse;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::panic::Location;
use core::time::Duration;

use super::config::SimConfig;
use super::faults::{Fault, FaultKind, KINDS};
use super::habits::Habits;
use super::hosts::{Host, Machine, ProcessState};
use super::link::Wire;
use super::objects::{Arrival, Due, Id, Object, Watch};
use super::random::Random;
use crate::error::{Error, ErrorKind};
use crate::observe::Activity;
use crate::sys::{Errno, Outcome};
use crate::time::Instant;

pub(super) const INVALID: Errno = Errno::new(ErrorKind::InvalidInput);
pub(super) const WOULD_BLOCK: Errno = Errno::new(ErrorKind::WouldBlock);

/// The line of source that has entered the kernel.
pub(crate) type Caller = Option<&'static Location<'static>>;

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
    /// The last error on any loop, and whether a callback has panicked since a simulation last looked.
    pub(crate) last_error: Option<(Activity, Error)>,
    pub(crate) panicked: Option<Activity>,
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
    agenda: BTreeMap<Due, (Id, Arrival)>,
    /// How much of the agenda is not a timer.
    traffic: usize,
    scheduled: u64,
}

impl Kernel {
    pub(super) fn new(mut config: SimConfig) -> Self {
        let loopback = [Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()];
        let names = [("localhost".into(), loopback.into())].into();
        config.script.iter_mut().for_each(|script| script.sort_unstable_by_key(Fault::name));
        let machines = alloc::vec![Machine { name: "main".into(), ..Machine::default() }];
        let mut kernel = Self { config, names, machines, ..Self::default() };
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
    #[inline]
    pub(super) fn fault(&mut self, kind: FaultKind, most: usize) -> Option<usize> {
        self.fault_at(kind, most, 0)
    }

    /// As [`Self::fault`], for one that also happens at so many `millionths` of its chances.
    #[inline]
    pub(crate) fn fault_at(
        &mut self,
        kind: FaultKind,
        most: usize,
        millionths: u32,
    ) -> Option<usize> {
        let mut drawn = (most > 0).then(|| self.draw_fault(kind, millionths))??;
        Some(self.settle_fault(kind, &mut drawn, most))
    }

    /// Takes one chance of a fault. If it happens, its amount has yet to be settled.
    #[inline]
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

    pub(super) fn habits(&self) -> &'static Habits {
        self.config.backend.habits()
    }

    pub(super) fn create(&mut self, object: Object) -> Id {
        self.slots.push(Slot { object, descriptors: 0, watches: Vec::new() });
        Id(self.slots.len() - 1)
    }

    pub(super) fn schedule(&mut self, at: Instant, id: Id, arrival: Arrival) -> Due {
        self.scheduled += 1;
        self.traffic += usize::from(arrival.is_traffic());
        self.agenda.insert((at, self.scheduled), (id, arrival));
        (at, self.scheduled)
    }

    pub(super) fn unschedule(&mut self, due: Due) {
        let removed = self.agenda.remove(&due);
        self.traffic -= usize::from(removed.is_some_and(|(_, arrival)| arrival.is_traffic()));
    }

    /// Takes the first arrival off the agenda, if that is due by `until`.
    pub(super) fn pop_arrival(&mut self, until: Instant) -> Option<(Instant, Id, Arrival)> {
        let entry = self.agenda.first_entry().filter(|entry| entry.key().0 <= until)?;
        let ((at, _), (id, arrival)) = entry.remove_entry();
        self.traffic -= usize::from(arrival.is_traffic());
        Some((at, id, arrival))
    }

    pub(super) fn set_timer(&mut self, id: Id, deadline: Option<Instant>) {
        let pending =
            deadline.map(|deadline| self.schedule(deadline.max(self.now()), id, Arrival::Expiry));
        let old = core::mem::replace(self.object(id), Object::TimerFd { expired: false, pending });
        if let Object::TimerFd { pending: Some(due), .. } = old {
            self.unschedule(due);
        }
    }

    pub(super) fn next_arrival(&self) -> Option<Instant> {
        self.agenda.first_key_value().map(|(due, _)| due.0)
    }

    /// Whether anything but a timer is on its way.
    pub(super) fn has_traffic(&self) -> bool {
        self.traffic > 0
    }

    /// The delay of one trip across the network.
    pub(super) fn trip(&mut self) -> Duration {
        let extra = self.fault(FaultKind::SlowPeer, 20_000).unwrap_or(0);
        self.config.latency.saturating_add(Duration::from_micros(extra as u64))
    }
}
