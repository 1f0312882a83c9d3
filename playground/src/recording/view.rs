//! A recording as the page shows it.
//!
//! Invariant: no answer grows with the recording. Lists have a limit, and a stretch of time is
//! summed down to the columns that it will be drawn in.

use serde::Serialize;

use super::reader::{Lane, Recording};
use super::report::{Item, List};
use super::spans::{Span, State};
use super::summary::Counts;
use crate::units::grouped;

/// How many events of a connection are listed on each side of a moment.
const HISTORY_EVENTS: usize = 100;
/// The page's kinds of span.
const KINDS: [&str; 5] = ["idle", "io", "tasks", "timers", "overhead"];

/// A recording, with its spans at hand.
pub struct View {
    recording: Recording,
    /// Each thread's, and then the stops of the process if there are any.
    spans: Vec<Vec<Span>>,
}

/// All that does not depend on the cursor.
#[derive(Debug, Serialize)]
pub struct Overview {
    length: u64,
    headline: String,
    /// Its gaps, and its writer's note.
    remarks: Vec<String>,
    counts: Vec<(String, String)>,
    lists: Vec<List>,
}

/// The lanes of a stretch of time, in the form of a run's timeline.
#[derive(Debug, Serialize)]
pub struct Window<'a> {
    lanes: Vec<WindowLane<'a>>,
    /// A label with no text is the sum of the spans of its kind within one column.
    labels: Vec<(&'static str, &'static str)>,
}

#[derive(Debug, Serialize)]
struct WindowLane<'a> {
    name: &'a str,
    client: Option<u32>,
    spans: Vec<u64>,
}

/// The place of its kind in [`KINDS`], and its label.
fn look(state: State) -> (usize, &'static str) {
    match state {
        State::Waiting => (0, "waiting"),
        State::Between => (4, "between callbacks"),
        State::Stopped { is_certain: true } => (4, "did not run"),
        State::Stopped { is_certain: false } => (4, "may not have run"),
        State::Running(what) if what.contains("timer") => (3, what),
        State::Running(what) if what.contains("task") || what.contains("job") => (2, what),
        State::Running(what) => (1, what),
    }
}

fn count_rows(counts: &Counts) -> Vec<(String, String)> {
    let totals = [
        ("Turns", counts.turns),
        ("Wake-ups", counts.wakes),
        ("Accepts", counts.accepts),
        ("Connects", counts.connects),
        ("Reads", counts.reads),
        ("Bytes read", counts.bytes_read),
        ("Writes", counts.writes),
        ("Bytes written", counts.bytes_written),
        ("Tasks", counts.tasks),
        ("Timers", counts.timers),
        ("Pauses", counts.pauses),
        ("Errors", counts.errors),
        ("Injected faults", counts.faults),
    ];
    let closes =
        counts.closes.iter().map(|(why, total)| (format!("Closes: {}", why.words()), *total));
    let rows = totals.into_iter().map(|(label, total)| (label.into(), total)).chain(closes);
    rows.filter(|row| row.1 > 0).map(|(label, total)| (label, grouped(total))).collect()
}

impl View {
    /// Works out the spans of every thread.
    pub fn of(recording: Recording) -> Self {
        let threads = recording.lanes.iter().map(|lane| lane.spans().collect());
        let stops = Some(recording.stops.spans.clone()).filter(|stops| !stops.is_empty());
        Self { spans: threads.chain(stops).collect(), recording }
    }

    /// The counts, and the lists that `explain` has.
    pub fn overview(&self) -> Overview {
        let (recording, summary) = (&self.recording, self.recording.summary());
        let mut remarks = recording.remarks(&summary.counts);
        let blank = recording.lanes.iter().zip(&self.spans).filter(|it| it.1.is_empty());
        remarks.extend(blank.map(|(Lane { name, .. }, _)| {
            format!("The lane of {name} is blank, because the file has no whole wait or callback of it. A boss notes only its sockets.")
        }));
        Overview {
            length: recording.length,
            headline: recording.headline(&summary.counts),
            remarks,
            counts: count_rows(&summary.counts),
            lists: recording.lists(&summary),
        }
    }

    /// What a thread was doing at a time, if that is known.
    pub fn span_at(&self, lane: usize, at: u64) -> Option<Item> {
        let (recording, spans) = (&self.recording, self.spans.get(lane)?);
        let place = spans.partition_point(|span| span.start <= at).checked_sub(1)?;
        let stall = match lane < recording.lanes.len() {
            true => recording.stall(lane, spans[place]),
            false => recording.stops().nth(place)?,
        };
        (stall.span.end >= at).then(|| recording.item(&stall))
    }

    /// The events nearest to `at` of the connection that then had `descriptor`, and how many it has.
    pub fn history(&self, descriptor: u32, at: u64) -> (Vec<Item>, usize) {
        let events = self.recording.history(descriptor, at);
        let first =
            events.partition_point(|(_, event)| event.at < at).saturating_sub(HISTORY_EVENTS);
        let items = events[first..].iter().take(2 * HISTORY_EVENTS).map(|&(lane, event)| {
            let text = format!("{}: {}", self.recording.lanes[lane].name, event.words());
            Item { at: event.at, length: 0, lane: Some(lane), descriptor: Some(descriptor), text }
        });
        (items.collect(), events.len())
    }

    /// The spans from `start` to `end`. Those narrower than one of its `columns` are summed by kind.
    pub fn window(&self, start: u64, end: u64, columns: u32) -> Window<'_> {
        let column = end.saturating_sub(start).div_ceil(columns.max(1).into()).max(1);
        let mut labels = KINDS.map(|kind| (kind, "")).to_vec();
        let mut lanes = Vec::new();
        let names = self.recording.lanes.iter().map(|lane| &*lane.name).chain(["process"]);
        for (name, all) in names.zip(&self.spans) {
            let shown = &all[all.partition_point(|span| span.end < start)..];
            let shown = &shown[..shown.partition_point(|span| span.start <= end)];
            let is_narrow = |span: &Span| span.end - span.start < column;
            let together = |a: &Span, b: &Span| {
                is_narrow(a) && is_narrow(b) && a.start / column == b.start / column
            };
            let mut spans = Vec::new();
            for group in shown.chunk_by(together) {
                if let [span] = group {
                    let (kind, text) = look(span.state);
                    let label = (KINDS[kind], text);
                    let place = labels.iter().position(|it| *it == label).unwrap_or_else(|| {
                        labels.push(label);
                        labels.len() - 1
                    });
                    spans.extend([
                        span.start,
                        span.end,
                        place as u64,
                        span.descriptor.unwrap_or(0).into(),
                    ]);
                    continue;
                }
                let (mut sums, mut now) = ([0; KINDS.len()], group[0].start);
                group.iter().for_each(|span| sums[look(span.state).0] += span.end - span.start);
                for (kind, sum) in (0..).zip(sums).filter(|it| it.1 > 0) {
                    spans.extend([now, now + sum, kind, 0]);
                    now += sum;
                }
            }
            lanes.push(WindowLane { name, client: None, spans });
        }
        Window { lanes, labels }
    }
}
