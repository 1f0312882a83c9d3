//! What a recording comes to: its counts, its longest stalls, and the connections that waited.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::connections::{Connection, Ending};
use super::event::Kind;
use super::reader::Recording;
use super::spans::{Span, State};
use super::stops::PULSE_NANOS;
use crate::units::time;

/// A thread that is busy with one thing for this long has stalled.
const STALL_NANOS: u64 = 1_000_000;
/// A connection is listed if its socket was full for this long in all.
const FULL_NANOS: u64 = 10_000_000;
/// How many stalls, connections and faults are listed.
const LISTED: usize = 100;

/// How often each thing happened.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    /// Events of every kind.
    pub events: u64,
    /// Turns of loops.
    pub turns: u64,
    /// Wake-ups that other threads asked for.
    pub wakes: u64,
    /// Connections that were accepted.
    pub accepts: u64,
    /// Connects that were started.
    pub connects: u64,
    /// Reads that gave bytes.
    pub reads: u64,
    /// The bytes that they gave.
    pub bytes_read: u64,
    /// Writes that took bytes.
    pub writes: u64,
    /// The bytes that they took.
    pub bytes_written: u64,
    /// Posted tasks, and polls of futures.
    pub tasks: u64,
    /// Timers, the loop's and the channels'.
    pub timers: u64,
    /// Handlers' pauses, and waits for room.
    pub pauses: u64,
    /// Errors that went to an error hook.
    pub errors: u64,
    /// Faults that the simulator injected.
    pub faults: u64,
    /// Events that a full ring lost.
    pub dropped: u64,
    /// Closes, by their reason.
    pub closes: BTreeMap<Ending, u64>,
}

/// A time in which a thread served nobody else, or the whole process nobody at all.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stall {
    /// The thread's place among the lanes. A stop of the process has none.
    pub lane: Option<usize>,
    /// When it was, and in what.
    pub span: Span,
    /// The part of a thread's span in which the process did not run.
    pub stopped: u64,
    /// The recording cannot show whether the process ran for the rest.
    pub is_doubtful: bool,
}

impl Stall {
    /// The nanoseconds that its cause is to blame for.
    pub fn length(&self) -> u64 {
        self.span.end - self.span.start - self.stopped
    }

    /// What caused it, in words.
    pub fn cause(&self) -> String {
        let mut words = match self.span.state {
            State::Running(what) => what,
            State::Waiting => "waiting for events or for work",
            State::Between => {
                "between callbacks: in a syscall, kept off its core, or outside the loop"
            }
            State::Stopped { is_certain: true } => {
                "the process did not run: it was stopped, or got no core"
            }
            State::Stopped { is_certain: false } => {
                "either the process was stopped, or only its watchdog got no core"
            }
        }
        .to_string();
        words.extend(self.span.descriptor.map(|number| format!(" on fd {number}")));
        if self.span.is_unfinished && self.span.state != State::Waiting {
            words += ", which had not returned when the recording ended";
        }
        if self.stopped > 0 {
            let stopped = time(self.stopped);
            words += &format!(", not counting up to {stopped} for a stop of the process");
        }
        if self.is_doubtful {
            words += ". The recording cannot show whether the process was stopped then";
        }
        words
    }
}

/// What there is to say of a recording.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// The totals.
    pub counts: Counts,
    /// Up to 100 stalls of 1 ms or more, from the longest.
    pub stalls: Vec<Stall>,
    /// Up to 100 jobs of pools that took 1 ms or more, from the longest.
    pub jobs: Vec<Stall>,
    /// Up to 100 connections that were answered, from the slowest.
    pub slowest: Vec<Connection>,
    /// Up to 100 connections for which a loop slept between a read and a write, from the longest.
    pub latest: Vec<Connection>,
    /// Up to 100 connections whose sockets were full for 10 ms or more in all, from the longest.
    pub fullest: Vec<Connection>,
    /// The first 100 injected faults, each with its time and its lane.
    pub faults: Vec<(u64, usize, &'static str)>,
}

/// Keeps the `LISTED` largest of `list`, largest first, once it has grown past `slack`.
fn prune<T>(list: &mut Vec<T>, slack: usize, size: impl Fn(&T) -> u64) {
    if list.len() > slack {
        list.sort_by_key(|item| Reverse(size(item)));
        list.truncate(LISTED);
    }
}

impl Counts {
    fn add(&mut self, kind: Kind) {
        self.events += 1;
        match kind {
            Kind::Turn => self.turns += 1,
            Kind::Wakes(wakes) => self.wakes += wakes,
            Kind::Accepted => self.accepts += 1,
            Kind::Connected => self.connects += 1,
            Kind::Read(len) => {
                (self.reads, self.bytes_read) = (self.reads + 1, self.bytes_read + u64::from(len))
            }
            Kind::Wrote(len) => {
                (self.writes, self.bytes_written) =
                    (self.writes + 1, self.bytes_written + u64::from(len))
            }
            Kind::Started("task") => self.tasks += 1,
            Kind::Started("timer" | "timer callback") => self.timers += 1,
            Kind::Paused | Kind::Waited(_) => self.pauses += 1,
            Kind::Error(_) => self.errors += 1,
            Kind::Fault(_) => self.faults += 1,
            Kind::Dropped(events) => self.dropped += u64::from(events),
            _ => {}
        }
    }
}

impl Recording {
    /// A span of a thread, with the stops of the process taken out.
    pub(super) fn stall(&self, lane: usize, span: Span) -> Stall {
        let stopped = self.stops.certain.overlap(span.start, span.end);
        // The watchdog would not have noted a shorter stop in any case.
        let is_doubtful = self.stops.possible.overlap(span.start, span.end) >= 2 * PULSE_NANOS;
        Stall { lane: Some(lane), span, stopped, is_doubtful }
    }

    /// The times in which the whole process did not run, in order.
    pub(super) fn stops(&self) -> impl Iterator<Item = Stall> {
        self.stops.spans.iter().map(|&span| Stall {
            lane: None,
            span,
            stopped: 0,
            is_doubtful: false,
        })
    }

    /// Its counts, its longest stalls, and the connections that waited.
    pub fn summary(&self) -> Summary {
        let (mut counts, mut faults) = (Counts::default(), Vec::new());
        for (lane, event) in self.merged() {
            counts.add(event.kind());
            if let (Kind::Fault(name), ..LISTED) = (event.kind(), faults.len()) {
                faults.push((event.at, lane, name));
            }
        }
        let (mut stalls, mut jobs) = (self.stops().collect(), Vec::new());
        for (lane, thread) in self.lanes.iter().enumerate() {
            let is_long =
                |it: &Span| it.state != State::Waiting && it.end - it.start >= STALL_NANOS;
            for stall in thread.spans().filter(is_long).map(|span| self.stall(lane, span)) {
                // Blocking is what a pool's threads are for.
                let is_job = stall.span.state == State::Running("pool job");
                let list = if is_job { &mut jobs } else { &mut stalls };
                list.extend(Some(stall).filter(|stall| stall.length() >= STALL_NANOS));
                prune(list, 4 * LISTED, Stall::length);
            }
        }
        let (mut slowest, mut latest, mut fullest) = (Vec::new(), Vec::new(), Vec::new());
        self.for_each_connection(|connection| {
            connection
                .ending
                .into_iter()
                .for_each(|ending| *counts.closes.entry(ending).or_default() += 1);
            slowest.extend(Some(connection).filter(|it| it.slowest > 0));
            fullest.extend(Some(connection).filter(|it| it.total_full >= FULL_NANOS));
            latest.extend(Some(connection).filter(|it| it.longest_later > 0));
            prune(&mut slowest, 4 * LISTED, |it| it.slowest);
            prune(&mut latest, 4 * LISTED, |it| it.longest_later);
            prune(&mut fullest, 4 * LISTED, |it| it.total_full);
        });
        prune(&mut stalls, 0, Stall::length);
        prune(&mut jobs, 0, Stall::length);
        prune(&mut slowest, 0, |it| it.slowest);
        prune(&mut fullest, 0, |it| it.total_full);
        prune(&mut latest, 0, |it| it.longest_later);
        Summary { counts, stalls, jobs, slowest, latest, fullest, faults }
    }
}
