//! A trace as a [recording](crate::record), for the tools that read those.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;

use super::incident::Change;
use super::trace::{Happening, Record, Trace};
use crate::observe::Observation;
use crate::record::format::{BLOCK_SIZE, Block, End, Event, Header, PULSE_NANOS, kind};
use crate::sys::simulated::FaultKind;
use crate::sys::{Errno, Mark};
use crate::time::nanos;

/// A recording is of one process, so each further host's descriptors are this much higher.
const DESCRIPTORS_OF_A_HOST: i32 = 10_000;

/// The descriptors of the connections that are open.
type Connections = BTreeSet<i32>;

/// What a native thread's tap would have heard of a syscall.
fn mark(happening: Happening, shift: i32, connections: &mut Connections) -> Option<Event> {
    let Happening::Syscall { name, descriptor, result, resets, .. } = happening else {
        return None;
    };
    let (mut descriptor, moved) =
        (descriptor? + shift, result.map(|len| len as usize).map_err(Errno::new));
    let mark = match name {
        "accept" | "accept4" => {
            descriptor = result.ok()? as i32 + shift;
            connections.insert(descriptor);
            Mark::Accepted
        }
        "connect" => {
            connections.insert(descriptor);
            Mark::Connected
        }
        "close" if connections.remove(&descriptor) => Mark::Closed { is_clean: !resets },
        "recv" | "recvfrom" | "readv" => Mark::Read(moved),
        "send" | "sendmsg" | "sendto" | "sendfile" => Mark::Wrote(moved),
        _ => return None,
    };
    Event::of_mark(mark, Some(descriptor))
}

/// The events of one record, each with its time.
fn events(record: &Record, shift: i32, connections: &mut Connections) -> [Option<(u64, Event)>; 2] {
    let at = nanos(record.at);
    let event = match record.happening {
        Happening::Loop(mut observation) => {
            if let Observation::Started { descriptor: Some(number), .. }
            | Observation::Cut { descriptor: number, .. } = &mut observation
            {
                *number += shift;
            }
            Event::of_observation(observation)
        }
        // It is marked when it happens, with the numbers that follow those of the faults.
        Happening::Fault(fault) if fault.kind == FaultKind::Incident => None,
        Happening::Change(change) => {
            let (number, host) = match change {
                Change::Cut(host, _) => (0, host),
                Change::Mend(host, _) | Change::Heal(host, _) => (1, host),
                Change::Kill(host) => (2, host),
                Change::PowerOff(host) => (3, host),
                Change::Start(host) => (4, host),
                Change::Freeze(host, _) => (5, host),
            };
            Some(Event::new(kind::FAULT, host.0.into(), FaultKind::Incident as u64 + number))
        }
        Happening::Fault(fault) => {
            Some(Event::new(kind::FAULT, fault.amount.into(), fault.kind as u64))
        }
        Happening::Work { name: name @ ("completion" | "job"), took } => {
            let started = if name == "job" { kind::STARTED_JOB } else { kind::STARTED_COMPLETION };
            let finished = (at + nanos(took), Event::new(kind::FINISHED, 0, 0));
            return [Some((at, Event::new(started, 0, 0))), Some(finished)];
        }
        other => mark(other, shift, connections),
    };
    [event.map(|event| (at, event)), None]
}

fn write_lane(bytes: &mut Vec<u8>, mut block: Block, mut events: Vec<(u64, Event)>) -> End {
    events.sort_by_key(|(at, _)| *at);
    let mut push = |event| {
        if block.room() == 0 {
            bytes.extend(block.bytes);
            block.advance();
        }
        block.extend([event].into_iter());
    };
    let mut last = None;
    for (at, event) in events {
        // A simulated clock costs nothing to read, so every event gets its own time.
        let (timed, epoch) =
            if event.is_timed() { event } else { Event::new(kind::TIME, 0, 0) }.at(at);
        if last.map(|last| last >> 32) != Some(at >> 32) {
            push(epoch);
        }
        if last.replace(at) != Some(at) || event.is_timed() {
            push(timed);
        }
        if !event.is_timed() {
            push(event);
        }
    }
    if !block.is_empty() {
        bytes.extend(block.bytes);
    }
    block.end()
}

impl Trace {
    /// What a recording's watchdog would have noted. `None` if a freeze spared some threads, since a
    /// recording is of one process.
    fn pulses(&self) -> Option<Vec<(u64, Event)>> {
        let mut sleeps = Vec::<(u64, u64)>::new();
        for record in self.records() {
            let Happening::Change(Change::Freeze(host, length)) = record.happening else {
                continue;
            };
            if self.hosts.iter().any(|other| *other != host) {
                return None;
            }
            let (at, end) = (nanos(record.at), nanos(record.at).saturating_add(nanos(length)));
            match sleeps.last_mut() {
                Some((_, woke)) if at <= *woke => *woke = end.max(*woke),
                last => {
                    let since = last.map_or(0, |sleep| sleep.1);
                    sleeps.push((at - (at - since) % PULSE_NANOS, end));
                }
            }
        }
        Some(sleeps.into_iter().flat_map(|(at, woke)| Event::of_pulse(at, woke, 0)).collect())
    }

    /// The trace as the bytes of a [recording](crate::record), with its injected faults marked. The
    /// tools show `note` beside it.
    pub fn to_recording(&self, note: &str) -> Vec<u8> {
        let names: Vec<_> =
            self.threads().iter().map(String::as_str).chain(["network and set-up"]).collect();
        let (mut lanes, mut connections) =
            (alloc::vec![Vec::new(); names.len()], Connections::new());
        for record in self.records() {
            let lane = record.thread.map_or(names.len() - 1, |thread| thread as usize);
            let shift =
                self.hosts.get(lane).map_or(0, |host| host.0 as i32 * DESCRIPTORS_OF_A_HOST);
            lanes[lane].extend(events(record, shift, &mut connections).into_iter().flatten());
            if let Happening::Change(Change::Kill(host) | Change::PowerOff(host)) = record.happening
            {
                // Its threads would otherwise seem to wait for ever.
                let woke = (nanos(record.at), Event::new(kind::WOKE, 0, 0));
                let own = lanes.iter_mut().zip(&self.hosts).filter(|it| *it.1 == host);
                let waits = |events: &[(u64, Event)]| {
                    events
                        .iter()
                        .rfind(|it| it.1.is_timed())
                        .is_some_and(|it| it.1.kind() == kind::WAIT)
                };
                own.filter(|it| waits(it.0)).for_each(|(events, _)| events.push(woke));
            }
        }
        let last = lanes.iter().flatten().map(|(at, _)| *at).max().unwrap_or(0);
        let (mut bytes, mut ends, pulses) = (alloc::vec![0; BLOCK_SIZE], Vec::new(), self.pulses());
        let has_watchdog = pulses.is_some();
        let watchdog = pulses.map(|events| ((names.len() as u32, "watchdog"), events));
        for ((lane, name), events) in watchdog.into_iter().chain((0..).zip(names).zip(lanes)) {
            ends.push(write_lane(&mut bytes, Block::first(lane, name), events));
        }
        let header = Header {
            is_simulated: true,
            has_watchdog,
            is_closed: true,
            blocks: (bytes.len() / BLOCK_SIZE - 1) as u32,
            complete_until: (last, 0),
            ends: &ends,
            ..Header::default()
        };
        bytes[..BLOCK_SIZE].copy_from_slice(&header.to_bytes(note));
        bytes
    }
}
