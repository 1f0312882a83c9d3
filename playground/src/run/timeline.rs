//! A run as the page draws it. Long lists are flat numbers, since a run may have 500,000 spans.

use bareloop::sim::Happening;
use serde::Serialize;

use super::Run;
use super::history::Track;
use super::lanes::{Kind, NO_CORE, Span};
use super::links::{Drawing, Link};
use super::moments::Cause;
use super::narrator::fault_name;
use crate::units::{nanos, time};

/// The lanes, arrows and stops of one run.
#[derive(Serialize)]
pub struct Timeline {
    /// The threads by number, and then the clients.
    lanes: Vec<Lane>,
    labels: Vec<(Kind, &'static str)>,
    /// Four numbers for each wakeup: the lane and the time that it came from, and went to.
    arrows: Vec<u64>,
    gauges: [Gauge; 3],
    links: Vec<Drawing>,
    /// How many descriptors ever stall, so that the page can keep room to tell of them.
    stalls: usize,
    /// The most that are open at once, for the same reason.
    descriptors: usize,
    faults: Vec<Faults>,
    /// Where the cursor stops.
    pub stops: Vec<u64>,
    /// The stops at which a turn begins.
    pub turns: Vec<u64>,
}

#[derive(Serialize)]
struct Lane {
    name: String,
    /// Whose requests it has, unless it is a thread's.
    client: Option<u32>,
    /// Four numbers for each: its start, its end, its place in `labels`, and its descriptor or 0.
    spans: Vec<u64>,
}

#[derive(Serialize)]
struct Gauge {
    name: &'static str,
    unit: &'static str,
    /// Two numbers for each change: its time, and the new level.
    points: Vec<u64>,
}

/// The injected faults of one kind.
#[derive(Debug, Serialize)]
pub struct Faults {
    /// What happens in each.
    pub name: &'static str,
    /// Where the cursor stops for each.
    pub stops: Vec<u64>,
    /// The thread that met each, unless it was the network.
    threads: Vec<Option<u32>>,
}

/// What there is to say of one span.
#[derive(Debug, Serialize)]
pub struct Detail {
    /// Whose it is, and what.
    pub title: String,
    /// When it began, and how long it took.
    pub timing: String,
    /// What happened in it.
    pub sentence: String,
}

fn gauge(name: &'static str, unit: &'static str, track: &Track<u64>) -> Gauge {
    Gauge { name, unit, points: track.points() }
}

impl Run {
    /// Everything that the page draws of this run.
    pub fn timeline(&self) -> Timeline {
        let mut labels = Vec::new();
        let mut pack = |span: &Span| {
            let label = (span.kind, span.label);
            let place = labels.iter().position(|known| *known == label).unwrap_or_else(|| {
                labels.push(label);
                labels.len() - 1
            });
            [span.start, span.end, place as u64, span.descriptor.unwrap_or(0) as u64]
        };
        let lanes = self.lanes.iter().map(|lane| Lane {
            name: lane.name.clone(),
            client: lane.client,
            spans: lane.spans.iter().flat_map(&mut pack).collect(),
        });
        let was_open = |track: &&Track<Option<_>>| track.entries().iter().any(|it| it.1.is_some());
        Timeline {
            lanes: lanes.collect(),
            labels,
            arrows: self.arrows(),
            gauges: [
                gauge("unread", " B", &self.history.unread_bytes),
                gauge("queued out", " B", &self.history.queued_bytes),
                gauge("task queue", "", &self.history.queued_tasks),
            ],
            links: self.links.iter().map(Link::drawing).collect(),
            stalls: self.history.descriptors.iter().filter(|it| self.ever_stalls(it)).count(),
            descriptors: self.history.descriptors.iter().filter(was_open).count(),
            faults: self.faults(),
            stops: self.moments.iter().map(|moment| moment.stop).collect(),
            turns: self.moments.iter().filter(|it| it.begins_turn).map(|it| it.stop).collect(),
        }
    }

    /// The faults that were injected, with each kind in the order of its first.
    pub fn faults(&self) -> Vec<Faults> {
        let mut kinds = Vec::<Faults>::new();
        for moment in &self.moments {
            let Cause::Record(record) = moment.cause else { continue };
            let Happening::Fault(fault) = record.happening else { continue };
            let name = fault_name(fault.kind);
            let place = kinds.iter().position(|kind| kind.name == name).unwrap_or_else(|| {
                kinds.push(Faults { name, stops: Vec::new(), threads: Vec::new() });
                kinds.len() - 1
            });
            kinds[place].stops.push(moment.stop);
            kinds[place].threads.push(record.thread);
        }
        kinds
    }

    fn arrows(&self) -> Vec<u64> {
        let records = self.trace.records().iter();
        let dispatches = records.filter(|it| matches!(it.happening, Happening::Dispatched { .. }));
        let arrow = |record| {
            let wakeup = self.wakeup(record)?;
            let (lane, delay) = match wakeup.by {
                Some(thread) => (thread, u64::from(self.machine.syscall_ns)),
                None => {
                    let client = self.waking_descriptor(&wakeup)?.client?;
                    let plan = &self.clients[client as usize].plan;
                    let delay_us = if plan.link_kbps > 0 {
                        plan.link_delay_us
                    } else {
                        self.machine.latency_us
                    };
                    (self.trace.threads().len() as u32 + client, u64::from(delay_us) * 1000)
                }
            };
            Some([
                lane.into(),
                wakeup.ready.saturating_sub(delay),
                wakeup.thread.into(),
                nanos(record.at),
            ])
        };
        dispatches.filter_map(arrow).flatten().collect()
    }

    /// Describes a span by its place in the [`Timeline`], if there is one.
    pub fn detail(&self, lane: usize, span: usize) -> Option<Detail> {
        let lane = self.lanes.get(lane)?;
        let span = lane.spans.get(span)?;
        let cause = lane.thread.and_then(|thread| span.cause(self, thread));
        let sentence = cause.map(|(at, cause)| self.tell(at, &cause)).unwrap_or_else(|| {
            String::from(match span.label {
                "answered" => "From the first byte of a request to the last byte of its reply.",
                "lost" => "The connection was reset before the whole reply had come.",
                "lost, with a clean end" => {
                    "The stream ended before the whole reply had come, and the client saw no error."
                }
                "in flight at the end" => "The run ended first. A longer one may answer it.",
                "message" => "The last byte of a publisher's message has reached this subscriber.",
                "stalled" => "Its bytes lie unread in the kernel, and the server sleeps on them.",
                NO_CORE => "It is ready to run, but other threads have every core.",
                "parked" => "With nothing in its queue, it sleeps until another thread wakes it.",
                _ => "It is off its core until a set time.",
            })
        });
        let on = span
            .descriptor
            .map(|number| format!(" on {}", self.called(number, span.start)))
            .unwrap_or_default();
        let between = |start: u64, end: u64| time(end - start);
        let (start, end) = (span.whole.0, span.whole.1.min(self.end));
        let mut timing = format!("{}, from {}", between(start, end), time(start));
        if end == self.end {
            timing += " to the end of the run";
        }
        if (span.start, span.end) != (start, end) {
            timing += &format!(". This part of it is {}", between(span.start, span.end));
        }
        Some(Detail { title: format!("{}: {}{on}", lane.name, span.label), timing, sentence })
    }
}
