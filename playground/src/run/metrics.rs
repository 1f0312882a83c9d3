//! What a run cost, and how its clients fared. Every time is the model's.
//!
//! Invariants: each request of the workload is in exactly one of `answered`, `in_flight`,
//! `stalled`, `lost` and `not_sent`. Nothing after the end of the run counts, so `cpu_ns` is at
//! most the cores times its length.

use bareloop::sim::Happening;
use serde::Serialize;

use super::Run;
use super::delays::Delays;
use super::requests::{Client, Outcome};
use crate::servers::application::{Tally, Waited};
use crate::units::{grouped, time};

/// The totals of one run. Setting the server up is not counted.
#[derive(Debug, Default, Serialize)]
pub struct Metrics {
    /// Requests that got their whole reply.
    pub answered: u64,
    /// Requests that were being served, or waiting their turn, at the end.
    pub in_flight: u64,
    /// Requests whose bytes lay unread at the end, with the server asleep on them.
    pub stalled: u64,
    /// Requests whose connection ended first.
    pub lost: u64,
    /// Those of the lost whose client saw a clean end, and no error.
    pub lost_cleanly: u64,
    /// Requests that their clients never got round to.
    pub not_sent: u64,
    /// Answered requests for each second of the run.
    pub throughput: u64,
    /// From the first byte of each request to the last byte of its reply.
    pub latency: Delays,
    /// From the post of each task to its start.
    pub task_wait: Delays,
    /// From each timer's deadline to its start.
    pub timer_delay: Delays,
    /// Posts that met a full or closed queue.
    pub tasks_refused: u64,
    /// By all threads.
    pub syscalls: u64,
    /// The syscalls that were made to wake a thread.
    pub wake_calls: u64,
    /// How often a thread that was blocked on a poller, or parked, was put back on a core.
    pub wakeups: u64,
    /// Of all threads, context switches included.
    pub cpu_ns: u64,
    /// The most output that channels held at once.
    pub peak_queued_bytes: u64,
    /// The peers that a loop has reset, for stalling or for falling behind.
    pub peers_cut: u64,
    /// The requests of publishers that a handler has taken.
    pub messages_published: u64,
    /// The messages that subscribers have got whole, summed over the subscribers.
    pub messages_received: u64,
    /// Those that subscribers' handlers have been told that they missed.
    pub messages_skipped: u64,
    /// The bytes of streams in the packets that links have lost.
    pub bytes_lost: u64,
    /// The bytes that were sent over a link again, each time that they were.
    pub bytes_repeated: u64,
    /// The faults that were injected.
    pub faults: u64,
    /// The records of the trace.
    pub events: u64,
}

/// One metric, for a table.
#[derive(Debug, Serialize)]
pub struct Row {
    /// Its name.
    pub label: &'static str,
    /// Its amount, if it has one.
    pub value: Option<u64>,
    /// The same, with its unit.
    pub text: String,
    /// Whether it depends on what never finished, and so is not to be ranked.
    pub is_bound: bool,
}

fn delays(waits: &[Waited], end: u64) -> Delays {
    let (mut ended, mut pending) = (Vec::new(), Vec::new());
    for wait in waits.iter().filter(|wait| wait.since_ns < end) {
        match wait.until_ns {
            Some(until) if until <= end => ended.push(until.saturating_sub(wait.since_ns)),
            _ => pending.push(end - wait.since_ns),
        }
    }
    Delays::of(&ended, &pending, 0)
}

impl Metrics {
    pub(super) fn of(run: &Run, ledger: &Tally) -> Self {
        let lengths = |fates: &[Outcome]| -> Vec<u64> {
            let requests = run.requests.iter().filter(|request| fates.contains(&request.fate));
            requests.map(|request| request.end - request.start).collect()
        };
        let count = |fates: &[Outcome]| lengths(fates).len() as u64;
        let lost = count(&[Outcome::Lost, Outcome::LostCleanly]);
        let open = lengths(&[Outcome::InFlight, Outcome::Stalled]);
        let latency = Delays::of(&lengths(&[Outcome::Answered]), &open, lost);
        let planned = |client: &Client| u64::from(client.plan.requests) + client.extra.len() as u64;
        let calls = || run.calls.iter().filter(|call| call.thread.is_some());
        let records = run.trace.records();
        let is_cut = |it| matches!(it, Happening::Loop(bareloop::Observation::Cut { .. }));
        let queued = run.history.queued_bytes.entries().iter().map(|entry| entry.1);
        Self {
            answered: latency.count,
            in_flight: count(&[Outcome::InFlight]),
            stalled: count(&[Outcome::Stalled]),
            lost,
            lost_cleanly: count(&[Outcome::LostCleanly]),
            not_sent: run.clients.iter().map(planned).sum::<u64>() - run.requests.len() as u64,
            throughput: latency.count * 1_000_000_000 / run.end,
            latency,
            task_wait: delays(&ledger.tasks, run.end),
            timer_delay: delays(&ledger.timer_runs, run.end),
            tasks_refused: ledger.tasks_refused,
            syscalls: calls().count() as u64,
            wake_calls: calls().filter(|call| call.is_wake()).count() as u64,
            wakeups: records.iter().filter(|record| run.wakeup(record).is_some()).count() as u64,
            cpu_ns: run.lanes.iter().map(|lane| lane.cpu_ns(&run.machine)).sum(),
            peak_queued_bytes: queued.max().unwrap_or(0),
            peers_cut: records.iter().filter(|record| is_cut(record.happening)).count() as u64,
            messages_published: ledger.messages_published,
            messages_received: run.clients.iter().map(|it| it.messages.len() as u64).sum(),
            messages_skipped: ledger.messages_skipped,
            bytes_lost: run.links.iter().map(|link| link.lost.level(run.end)).sum(),
            bytes_repeated: run.links.iter().map(|link| link.repeated.level(run.end)).sum(),
            faults: run.faults().iter().map(|faults| faults.stops.len() as u64).sum(),
            events: records.len() as u64,
        }
    }

    /// The metrics as the page and the command line show them.
    pub fn rows(&self) -> Vec<Row> {
        let exact = |label, value, text| Row { label, value: Some(value), text, is_bound: false };
        let number = |label, value, unit| exact(label, value, format!("{}{unit}", grouped(value)));
        vec![
            number("Answered", self.answered, ""),
            number("In flight at the end", self.in_flight, ""),
            number("Stalled", self.stalled, ""),
            number("Lost", self.lost, ""),
            number("Lost with a clean end", self.lost_cleanly, ""),
            number("Never sent", self.not_sent, ""),
            percentile("Latency p50", &self.latency, 50),
            percentile("Latency p90", &self.latency, 90),
            percentile("Latency p99", &self.latency, 99),
            number("Throughput", self.throughput, "/s"),
            number("Tasks run", self.task_wait.count, ""),
            number("Tasks queued at the end", self.task_wait.pending, ""),
            number("Tasks refused", self.tasks_refused, ""),
            percentile("Task wait p99", &self.task_wait, 99),
            percentile("Timer delay p99", &self.timer_delay, 99),
            number("Peak queued", self.peak_queued_bytes, " B"),
            number("Peers cut", self.peers_cut, ""),
            number("Messages published", self.messages_published, ""),
            number("Messages received", self.messages_received, ""),
            number("Messages skipped", self.messages_skipped, ""),
            number("Lost on links", self.bytes_lost, " B"),
            number("Sent again", self.bytes_repeated, " B"),
            number("Syscalls", self.syscalls, ""),
            number("Wake syscalls", self.wake_calls, ""),
            number("Wakeups", self.wakeups, ""),
            exact("CPU", self.cpu_ns, time(self.cpu_ns)),
            number("Faults injected", self.faults, ""),
        ]
    }
}

fn percentile(label: &'static str, delays: &Delays, percent: usize) -> Row {
    let value = delays.percentile(percent);
    let (text, is_bound) = match value {
        Some(delay) if delays.is_exact(percent) => (time(delay), false),
        Some(delay) => (format!("≥ {}", time(delay)), true),
        None if delays.endless > 0 => ("never".into(), true),
        None => ("-".into(), false),
    };
    Row { label, value, text, is_bound }
}
