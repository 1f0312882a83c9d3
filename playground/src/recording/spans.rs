//! A thread's time, divided into what it was doing.

use serde::Serialize;

use super::event::Kind;
use super::reader::Lane;

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    /// Waiting for events or for work.
    Waiting,
    /// In a callback, a task or a timer, which this names.
    Running(&'static str),
    /// Awake, between those: in the loop's own syscalls, kept off its core, or outside the loop.
    Between,
    /// The whole process did not run.
    Stopped {
        /// If false, it may be only the recording's watchdog that got no core.
        is_certain: bool,
    },
}

/// A stretch of one thread's time. Spans do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Span {
    /// Nanoseconds since the recording began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// What it was.
    pub state: State,
    /// A callback's connection. For a task, it is the first that the task used.
    pub descriptor: Option<u32>,
    /// The recording ended before it did.
    pub is_unfinished: bool,
}

impl Lane {
    /// Its spans, in order. There are none where events are missing.
    pub fn spans(&self) -> impl Iterator<Item = Span> + '_ {
        let (mut events, mut open, mut depth) = (self.events.iter(), None::<Span>, 0u32);
        // Only a thread that reports its waits is known to be awake outside them.
        let mut has_waited = false;
        std::iter::from_fn(move || {
            for event in events.by_ref() {
                let next = match event.kind() {
                    Kind::Dropped(_) => {
                        (open, depth) = (None, 0);
                        continue;
                    }
                    Kind::Started(what) if depth == 0 => Some(State::Running(what)),
                    Kind::Wait => Some(State::Waiting),
                    Kind::Woke(_) => Some(State::Between),
                    Kind::Finished if depth <= 1 => has_waited.then_some(State::Between),
                    other => {
                        depth = depth + u32::from(matches!(other, Kind::Started(_)))
                            - u32::from(other == Kind::Finished);
                        if let Some(span) = open.as_mut().filter(|_| depth > 0) {
                            span.descriptor = span.descriptor.or(event.descriptor());
                        }
                        continue;
                    }
                };
                depth = matches!(next, Some(State::Running(_))).into();
                has_waited |= next.is_some() && depth == 0;
                let begin = |state| Span {
                    start: event.at,
                    end: event.at,
                    state,
                    descriptor: event.descriptor(),
                    is_unfinished: true,
                };
                if let Some(span) = std::mem::replace(&mut open, next.map(begin)) {
                    return Some(Span { end: event.at, is_unfinished: false, ..span });
                }
            }
            // A loop that has stopped ends between callbacks.
            let last = open.take().filter(|span| span.state != State::Between)?;
            Some(Span { end: self.end?, ..last })
        })
    }
}
