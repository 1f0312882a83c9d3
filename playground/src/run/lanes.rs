//! What each thread and each client was doing, as spans that do not overlap.
//!
//! Invariants: a thread's spans tile its time, from its start until it or the run ends. A request
//! is one span, so a client has as many lanes as it ever has requests at once.

use bareloop::sim::{FaultKind, Happening, Record, Role, ThreadStatus};
use bareloop::{Activity, ErrorKind, Observation};
use serde::Serialize;

use super::Run;
use super::calls::{Call, wait_name};
use super::moments::Cause;
use super::requests::Outcome;
use super::sorting::sorted;
use crate::scenario::Machine;
use crate::units::nanos;

pub(super) const NO_CORE: &str = "waiting for a core";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Idle,
    /// Idle, with a port's token.
    Leading,
    Io,
    Tasks,
    Timers,
    /// Ready to run, with no core free.
    Runnable,
    Disk,
    /// Held up by an injected fault.
    Late,
    /// A context switch, a poll, a wake, or a syscall that found nothing.
    Overhead,
    Answered,
    /// A request that was in flight at the end.
    Open,
    Unanswered,
    /// The instant at which a subscriber got a message.
    Message,
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) end: u64,
    /// Its start and its end, with what nests in it and what lies past the end of the run.
    pub(super) whole: (u64, u64),
    pub(super) kind: Kind,
    pub(super) label: &'static str,
    pub(super) descriptor: Option<i32>,
    /// The index of its record in the trace.
    pub(super) record: Option<u32>,
}

pub(super) struct Lane {
    pub(super) name: String,
    /// `None` for a client.
    pub(super) thread: Option<u32>,
    pub(super) client: Option<u32>,
    pub(super) spans: Vec<Span>,
}

impl Lane {
    pub(super) fn cpu_ns(&self, machine: &Machine) -> u64 {
        let on_core = |span: &Span| match span.kind {
            Kind::Io | Kind::Tasks | Kind::Timers | Kind::Overhead => span.end - span.start,
            Kind::Disk => u64::from(machine.syscall_ns).min(span.end - span.start),
            _ => 0,
        };
        self.spans.iter().map(on_core).sum()
    }

    /// Whether the run ends in the middle of one of its thread's steps.
    pub(super) fn ends_busy(&self, run_end: u64) -> bool {
        let is_busy = |kind| !matches!(kind, Kind::Idle | Kind::Leading | Kind::Runnable);
        let last = self.spans.last().filter(|_| self.thread.is_some());
        last.is_some_and(|span| span.end == run_end && is_busy(span.kind))
    }
}

impl Span {
    fn new(start: u64, end: u64, kind: Kind, label: &'static str) -> Self {
        Self { start, end, whole: (start, end), kind, label, descriptor: None, record: None }
    }

    /// What to tell of a span on `thread`, and as of when.
    pub(super) fn cause(&self, run: &Run, thread: u32) -> Option<(u64, Cause)> {
        match self.record.map(|index| run.trace.records()[index as usize]) {
            Some(record) => Some((nanos(record.at), Cause::Record(record))),
            None if self.label.contains(wait_name(run.settings.backend)) => {
                Some((self.start, Cause::Sleep(thread)))
            }
            None => None,
        }
    }
}

/// The threads by number, the clients by number, and then the clients' further lanes.
pub(super) fn collect(run: &Run) -> Vec<Lane> {
    let mut nested = vec![Vec::<Span>::new(); run.trace.threads().len()];
    let mut callbacks = vec![0; nested.len()];
    for (index, record) in (0..).zip(run.trace.records()) {
        let Some(thread) = record.thread.map(|thread| thread as usize) else { continue };
        let spans = &mut nested[thread];
        match record.happening {
            Happening::Loop(Observation::Started { .. }) => callbacks[thread] = spans.len(),
            Happening::Loop(Observation::Finished(_)) => {
                spans[callbacks[thread]].end = nanos(record.at);
            }
            Happening::Dispatched { waited, .. } if !waited.is_zero() => {
                let (start, end) = (nanos(record.at - waited), nanos(record.at));
                let span = Span::new(start, end, Kind::Runnable, NO_CORE);
                spans.push(Span { record: Some(index), ..span });
            }
            _ => {}
        }
        spans.extend(span_of(run, record).map(|span| Span { record: Some(index), ..span }));
    }
    // A wait that sleeps is a syscall first.
    for call in run.calls.iter().filter(|call| call.slept) {
        let end = call.at + u64::from(run.machine.syscall_ns);
        let span = Span::new(call.at, end, Kind::Overhead, call.name);
        nested[call.thread.unwrap_or(0) as usize]
            .push(Span { descriptor: call.descriptor, ..span });
    }
    // The trace has a wait for a core only once the thread has got one.
    for (thread, spans) in (0..).zip(&mut nested) {
        if let Some(ThreadStatus::Runnable(since)) = run.history.status(thread, run.end) {
            spans.push(Span::new(nanos(since), run.end, Kind::Runnable, NO_CORE));
        }
    }
    let threads = (0..).zip(nested).map(|(thread, spans)| Lane {
        name: run.name(Some(thread)).into(),
        thread: Some(thread),
        client: None,
        spans: fill_gaps(run, thread, flatten(spans, run.end)),
    });
    threads.chain(clients(run)).collect()
}

fn span_of(run: &Run, record: &Record) -> Option<Span> {
    let at = nanos(record.at);
    if let Some(call) = Call::of(record, &run.machine) {
        let kind = match call.result {
            _ if call.slept => return None,
            _ if call.name == "pread" => Kind::Disk,
            Err(ErrorKind::WouldBlock) => Kind::Overhead,
            _ if call.is_wait() => Kind::Overhead,
            _ if call.is_wake() || matches!(call.name, "futex_wait" | "read") => Kind::Overhead,
            _ if call.name == "timerfd_settime" => Kind::Timers,
            _ => Kind::Io,
        };
        return Some(Span {
            descriptor: call.descriptor,
            ..Span::new(at, call.end, kind, call.name)
        });
    }
    match record.happening {
        Happening::Dispatched { .. } => {
            Some(Span::new(at, at + u64::from(run.machine.switch_ns), Kind::Overhead, "switch"))
        }
        Happening::Fault(fault) if fault.kind == FaultKind::ThreadOrder => {
            let has_ended = run.history.status(record.thread?, at) == Some(ThreadStatus::Ended);
            let end = at + u64::from(fault.amount) * 1000;
            (!has_ended).then(|| Span::new(at, end, Kind::Late, "late"))
        }
        Happening::Work { name, took, .. } => {
            let kind = match name {
                "handler" | "completion" | "publish" | "take_skipped" => Kind::Io,
                "timer" => Kind::Timers,
                _ => Kind::Tasks,
            };
            Some(Span::new(at, nanos(record.at + took), kind, name))
        }
        Happening::Loop(Observation::Started { activity, descriptor, .. }) => {
            let kind = match activity {
                Activity::Task => Kind::Tasks,
                Activity::Timer | Activity::ChannelTimer => Kind::Timers,
                _ => Kind::Io,
            };
            Some(Span { descriptor, ..Span::new(at, at, kind, "callback") })
        }
        _ => None,
    }
}

/// Where spans nest, the innermost shows.
fn flatten(nested: Vec<Span>, run_end: u64) -> Vec<Span> {
    // A port's or a pool's step is recorded after what it contains.
    let is_inner = |span: &Span| !matches!(span.label, "completion" | "job" | "delivery");
    let nested = sorted(&nested, |span| {
        let outermost_first = (1 << 47) - 1 - u128::from(span.end);
        u128::from(span.start) << 48 | outermost_first << 1 | u128::from(is_inner(span))
    });
    let (mut flat, mut open, mut now) = (Vec::new(), Vec::<Span>::new(), 0);
    for next in nested.into_iter().chain([Span::new(run_end, run_end, Kind::Idle, "")]) {
        let until = next.start.min(run_end);
        while let Some(top) = open.last().filter(|_| now < until) {
            let end = top.end.min(until);
            if now < end {
                flat.push(Span { start: now, end, whole: (top.start, top.end), ..*top });
                now = end;
            }
            open.pop_if(|top| top.end <= until);
        }
        now = until;
        open.push(next);
    }
    flat
}

/// Between its spans a thread waits, for as long as it lives.
fn fill_gaps(run: &Run, thread: u32, busy: Vec<Span>) -> Vec<Span> {
    let epoll = wait_name(run.settings.backend) == "epoll_wait";
    let (mut spans, mut now) = (Vec::new(), busy.first().map_or(run.end, |first| first.start));
    for next in busy.into_iter().map(Some).chain([None]) {
        let until = next.map_or(run.end, |next| next.start);
        let leads = matches!(run.history.role(thread, now), Role::Port { has_token: true, .. });
        let last = || run.last_call(thread, now.saturating_add(1));
        let label = match run.history.status(thread, now) {
            _ if now == until => None,
            Some(ThreadStatus::Ended) => None,
            _ if last().is_some_and(|call| call.slept && call.end > now) => {
                Some(match (leads, epoll) {
                    (true, true) => "◆ epoll_wait",
                    (true, false) => "◆ kevent",
                    (false, _) => wait_name(run.settings.backend),
                })
            }
            _ if last().is_some_and(|call| call.name == "futex_wait") => Some("parked"),
            _ => Some("asleep"),
        };
        let kind = if leads { Kind::Leading } else { Kind::Idle };
        spans.extend(label.map(|label| Span::new(now, until, kind, label)));
        spans.extend(next);
        now = next.map_or(until, |next| next.end);
    }
    spans
}

fn clients(run: &Run) -> Vec<Lane> {
    let lane = |client, more| Lane {
        name: format!("client {client}{more}"),
        thread: None,
        client: Some(client),
        spans: Vec::new(),
    };
    let mut lanes: Vec<_> = (0..run.clients.len() as u32).map(|client| lane(client, "")).collect();
    for request in sorted(&run.requests, |request| request.start.into()) {
        let (kind, label) = match request.fate {
            Outcome::Answered => (Kind::Answered, "answered"),
            Outcome::Lost => (Kind::Unanswered, "lost"),
            Outcome::LostCleanly => (Kind::Unanswered, "lost, with a clean end"),
            Outcome::InFlight => (Kind::Open, "in flight at the end"),
            Outcome::Stalled => (Kind::Unanswered, "stalled"),
        };
        // A client's requests overlap only where the user has sent one.
        let has_room = |lane: &Lane| {
            lane.client == Some(request.client)
                && lane.spans.last().is_none_or(|last| last.end <= request.start)
        };
        let place = lanes.iter().position(has_room).unwrap_or_else(|| {
            lanes.push(lane(request.client, " +"));
            lanes.len() - 1
        });
        lanes[place].spans.push(Span::new(request.start, request.end, kind, label));
    }
    for (lane, client) in lanes.iter_mut().zip(&run.clients) {
        lane.spans
            .extend(client.messages.iter().map(|&at| Span::new(at, at, Kind::Message, "message")));
    }
    lanes
}
