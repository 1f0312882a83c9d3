//! When the whole process did not run, from the late wake-ups of the recording's watchdog.
//!
//! Invariant: no thread has an event within a stop.

use super::event::Event;
use super::reader::{Lane, Recording};
use super::spans::{Span, State};
use super::stretches::Stretches;

/// How long the watchdog sleeps. A stop can begin this long before the watchdog is due.
pub(super) const PULSE_NANOS: u64 = 10_000_000;

#[derive(Debug, Default)]
pub(super) struct Stops {
    /// Each from when the watchdog was due, so the process may have stopped earlier.
    pub(super) spans: Vec<Span>,
    /// Those that are certain, each from the earliest time at which it can have begun.
    pub(super) certain: Stretches,
    /// Where a stop may have happened that is not among the certain ones.
    pub(super) possible: Stretches,
}

impl Stops {
    pub(super) fn of(recording: &Recording, watchdog: &Lane) -> Self {
        let is_sleep = |pair: &&[Event]| [pair[0].code(), pair[1].code()] == Event::LONG_SLEEP;
        // A simulation also gives the time of what its network does.
        let signs = recording.merged().filter(|(_, it)| it.is_timed() && it.code() != Event::TIME);
        let mut signs = signs.map(|(_, event)| event.at).peekable();
        let (mut spans, mut certain) = (Vec::new(), Vec::new());
        let mut possible: Vec<_> = watchdog.missing.iter().collect();
        for pair in watchdog.events.windows(2).filter(is_sleep) {
            let (slept, woke, cpu) = (pair[0].at, pair[1].at, pair[1].subject() * 1_000_000);
            let mut last = slept;
            while last < woke {
                let end = signs.next_if(|at| *at < woke).unwrap_or(woke).max(last);
                let start = last.max(slept + PULSE_NANOS);
                if end >= start + PULSE_NANOS {
                    // A thread that spins makes no events either, and can keep the watchdog waiting.
                    let is_idle = 4 * cpu < end - last;
                    // If others ran for long while the watchdog was due, it may be the only late one.
                    let overdue = woke - slept - PULSE_NANOS;
                    let is_certain = is_idle && 3 * (end - start) > 2 * overdue;
                    let state = State::Stopped { is_certain };
                    spans.push(Span { start, end, state, descriptor: None, is_unfinished: false });
                    if is_certain { &mut certain } else { &mut possible }.push((last, end));
                }
                last = end;
            }
        }
        Self { spans, certain: Stretches::of(certain), possible: Stretches::of(possible) }
    }
}
