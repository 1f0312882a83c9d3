//! A recording's summary in words, which `explain` prints and the page shows.

use serde::Serialize;

use super::connections::Connection;
use super::reader::Recording;
use super::summary::{Counts, Stall, Summary};
use crate::units::{count, grouped, time};

/// How many lines of each list are printed, except of the faults.
const PRINTED: usize = 10;

/// A line of a list, which leads to its moment.
#[derive(Debug, Serialize)]
pub struct Item {
    pub(super) at: u64,
    pub(super) length: u64,
    pub(super) lane: Option<usize>,
    pub(super) descriptor: Option<u32>,
    pub(super) text: String,
}

/// One list of findings.
#[derive(Debug, Serialize)]
pub struct List {
    id: &'static str,
    title: String,
    /// What its figures cannot tell.
    remark: Option<&'static str>,
    items: Vec<Item>,
}

fn story(connection: &Connection) -> String {
    format!(
        "It read {} and wrote {}{}; {}",
        count(connection.read, "byte"),
        grouped(connection.written),
        if connection.is_partial { " in the events that are here" } else { "" },
        connection.ending.map_or("no close is recorded", |ending| ending.words()),
    )
}

fn counts(counts: &Counts) -> Vec<String> {
    let line = |label: &str, number: u64| format!("  {label:<9} {:>11}", grouped(number));
    let mut lines = vec![
        line("turns", counts.turns),
        line("wake-ups", counts.wakes),
        line("accepts", counts.accepts),
        line("connects", counts.connects),
        format!("{}  ({})", line("reads", counts.reads), count(counts.bytes_read, "byte")),
        format!("{}  ({})", line("writes", counts.writes), count(counts.bytes_written, "byte")),
        line("tasks", counts.tasks),
        line("timers", counts.timers),
        line("pauses", counts.pauses),
        line("errors", counts.errors),
        line("closes", counts.closes.values().sum()),
    ];
    lines.extend(
        counts.closes.iter().map(|(why, number)| format!("{}  {}", line("", *number), why.words())),
    );
    lines
}

impl Recording {
    /// A moment of the recording in words, with the time of day if that is known.
    pub fn moment(&self, at: u64) -> String {
        let Some(start) = self.unix_start else { return time(at) };
        let millis = start / 1_000_000 + (start % 1_000_000 + at) / 1_000_000;
        let [hour, minute, second] =
            [millis / 3_600_000 % 24, millis / 60_000 % 60, millis / 1000 % 60];
        format!("{} ({hour:02}:{minute:02}:{second:02}.{:03} UTC)", time(at), millis % 1000)
    }

    pub(super) fn headline(&self, counts: &Counts) -> String {
        format!(
            "{}: {} on {}, in {}.",
            if self.is_simulated { "A simulated run" } else { "A recording" },
            count(counts.events, "event"),
            count(self.lanes.len() as u64, "thread"),
            time(self.length),
        )
    }

    /// What a reader should know of its gaps, a sentence each, and then its writer's note.
    pub(super) fn remarks(&self, counts: &Counts) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.is_cut_short {
            remarks.push(
                "The file is cut short, or lacks blocks. A thread's lane ends where its own events \
                 end, and the rest is missing."
                    .into(),
            );
        }
        match (self.complete_until, self.is_closed) {
            _ if self.is_cut_short => {}
            (None, _) => remarks.push(
                "The file does not say when it ended, so each lane ends at its last event.".into(),
            ),
            (Some(until), Some(false)) => remarks.push(format!(
                "The file was still being written, or its process was killed. Events after {} may be \
                 missing.",
                self.moment(until)
            )),
            _ => {}
        }
        if self.has_wrapped {
            let until = self
                .overwritten_until
                .map(|until| format!(" Those up to {} may be missing.", self.moment(until)));
            let until = until.unwrap_or_default();
            remarks.push(format!("The file was full, so older events were overwritten.{until}"));
        }
        if counts.dropped > 0 {
            remarks.push(format!(
                "{} dropped, because a thread's ring was full. The counts and the lists leave them out.",
                count(counts.dropped, "event")
            ));
        }
        if !self.has_watchdog {
            remarks.push(
                "It had no watchdog, so a stop of the whole process shows as a stall of whatever was \
                 running, or not at all."
                    .into(),
            );
        }
        remarks.extend(self.note.lines().map(String::from));
        remarks
    }

    pub(super) fn item(&self, stall: &Stall) -> Item {
        let (at, length) = (stall.span.start, stall.span.end - stall.span.start);
        let who = stall.lane.map(|lane| format!(", thread {}", self.lanes[lane].name));
        let (figure, who) = (time(stall.length()), who.unwrap_or_default());
        let text = format!("{figure} at {}{who}: {}", self.moment(at), stall.cause());
        Item { at, length, lane: stall.lane, descriptor: stall.span.descriptor, text }
    }

    fn slow_item(&self, it: &Connection) -> Item {
        let before = match it.unseen {
            0 => String::new(),
            unseen => format!("up to {} while its thread was not looking, and ", time(unseen)),
        };
        let text = format!(
            "{} at {}, fd {}: {before}up to {} from the wake-up. {}",
            time(it.slowest),
            self.moment(it.slowest_at),
            it.descriptor,
            time(it.slowest - it.unseen),
            story(it),
        );
        Item {
            at: it.slowest_at,
            length: it.slowest,
            lane: None,
            descriptor: Some(it.descriptor),
            text,
        }
    }

    fn later_item(&self, it: &Connection) -> Item {
        let (at, length) = (it.longest_later_at, it.longest_later);
        let (figure, moment) = (time(length), self.moment(at));
        let text = format!("{figure} at {moment}, fd {}. {}", it.descriptor, story(it));
        Item { at, length, lane: None, descriptor: Some(it.descriptor), text }
    }

    fn full_item(&self, it: &Connection) -> Item {
        let (at, length) = (it.longest_full_at, it.longest_full);
        let text = format!(
            "{} in all, fd {}: the longest was {} at {}. {}",
            time(it.total_full),
            it.descriptor,
            time(length),
            self.moment(at),
            story(it),
        );
        Item { at, length, lane: None, descriptor: Some(it.descriptor), text }
    }

    /// The lists that apply to it.
    pub(super) fn lists(&self, summary: &Summary) -> Vec<List> {
        let list = |id, title: &str, remark, items| List { id, title: title.into(), remark, items };
        let faults = summary.faults.iter().map(|&(at, lane, fault)| {
            let text = format!("{fault} at {}, on {}", time(at), self.lanes[lane].name);
            Item { at, length: 0, lane: Some(lane), descriptor: None, text }
        });
        let injected = format!("Injected faults: {}", grouped(summary.counts.faults));
        let mut lists = vec![
            list("injected", &injected, None, faults.collect()),
            list(
                "stalls",
                "Longest stalls, of 1 ms or more",
                None,
                summary.stalls.iter().map(|it| self.item(it)).collect(),
            ),
            list(
                "jobs",
                "Longest jobs of pools, of 1 ms or more",
                Some("A job waits for the disk, or does other blocking work. It holds up no loop."),
                summary.jobs.iter().map(|it| self.item(it)).collect(),
            ),
            list(
                "fullest",
                "Full sockets, by their time until the next write",
                Some(
                    "A peer that reads slowly looks the same as a link that is slow or loses packets.",
                ),
                summary.fullest.iter().map(|it| self.full_item(it)).collect(),
            ),
            list(
                "slowest",
                "Slowest connections, from when input may have come to the next write",
                Some(
                    "This leaves out the network, pauses in reading, and waits to be accepted or to be woken.",
                ),
                summary.slowest.iter().map(|it| self.slow_item(it)).collect(),
            ),
            list(
                "later",
                "The same, where the thread slept before that write",
                Some(
                    "Such a write may be a late answer, or no answer at all, as for a subscriber or an upstream.",
                ),
                summary.latest.iter().map(|it| self.later_item(it)).collect(),
            ),
        ];
        lists.retain(|list| !list.items.is_empty() || matches!(list.id, "stalls" | "slowest"));
        lists
    }

    /// What `bareloop-playground explain` prints.
    pub fn report(&self) -> String {
        let summary = self.summary();
        let mut lines = vec![self.headline(&summary.counts)];
        lines.extend(self.remarks(&summary.counts));
        lines.extend([String::new(), "Counts".into()]);
        lines.extend(counts(&summary.counts));
        for List { id, title, remark, items } in self.lists(&summary) {
            lines.extend([String::new(), title]);
            let most = if id == "injected" { items.len() } else { PRINTED };
            lines.extend(items.iter().take(most).map(|item| format!("  {}", item.text)));
            match items.is_empty() {
                true => lines.push("  none found".into()),
                false => lines.extend(remark.map(|remark| format!("  ({remark})"))),
            }
        }
        lines.join("\n") + "\n"
    }
}
