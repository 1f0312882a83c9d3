//! One event of a recording, and the words for it.

use crate::units::count;

/// What a thread was given to do, by its number in an event.
const ACTIVITIES: [&str; 14] = [
    "task",
    "timer",
    "hook",
    "accept",
    "open callback",
    "read callback",
    "end_of_input callback",
    "writability callback",
    "timer callback",
    "shutdown callback",
    "completion",
    "error callback",
    "closed callback",
    "watch callback",
];
const SHORTAGES: [&str; 4] =
    ["the output pool", "an input buffer", "a peer to take its output", "room for a connection"];
const BUDGETS: [&str; 3] = ["a channel's steps", "timers", "tasks"];
const FAULTS: [&str; 19] = [
    "interrupt",
    "descriptor-limit",
    "no-buffers",
    "short-read",
    "short-write",
    "spurious-readiness",
    "reset",
    "slow-peer",
    "thread-order",
    "refused-registration",
    "loss",
    "duplication",
    "reordering",
    "partition",
    "heal",
    "kill",
    "power-off",
    "start",
    "freeze",
];

fn name(names: &[&'static str], number: u32, unknown: &'static str) -> &'static str {
    names.get(number as usize).copied().unwrap_or(unknown)
}

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A turn of the loop began.
    Turn,
    /// The thread asked for events, and may have slept.
    Wait,
    /// The wait ended with so many events.
    Woke(u32),
    /// Other threads asked for so many wake-ups.
    Wakes(u64),
    /// A callback, a task or a timer began.
    Started(&'static str),
    /// It returned.
    Finished,
    /// A connection was accepted.
    Accepted,
    /// A connect was started.
    Connected,
    /// So many bytes were read.
    Read(u32),
    /// So many bytes were written.
    Wrote(u32),
    /// The peer ended its output.
    InputEnded,
    /// The socket had no room for a write.
    Full,
    /// A read or a write failed, with the system's number for the error or zero.
    Broken(u32),
    /// The handler paused its reading.
    Paused,
    /// It resumed.
    Resumed,
    /// The connection was closed cleanly.
    Closed,
    /// The connection was closed with a reset.
    Reset,
    /// Work began to wait for this.
    Waited(&'static str),
    /// A stalled peer was cut, because work waited for this.
    Cut(&'static str),
    /// An error of this activity went to the error hook.
    Error(&'static str),
    /// This budget left work for the next turn.
    BudgetSpent(&'static str),
    /// The simulator injected this fault.
    Fault(&'static str),
    /// So many events are missing here, or an unknown number if it is zero.
    Dropped(u32),
    /// A kind from a later release, or one that only tells the time.
    Other,
}

/// One event, in 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// Nanoseconds since the recording's first event. An event that has no time of its own has that
    /// of the one before it.
    pub at: u64,
    pub(super) head: u32,
    pub(super) value: u32,
}

impl Event {
    pub(super) const TIME: u8 = 10;
    /// The watchdog fell asleep, and woke late.
    pub(super) const LONG_SLEEP: [u8; 2] = [11, 12];
    pub(super) const EPOCH: u8 = 64;
    pub(super) const DROPPED: u8 = 65;

    pub(super) fn code(&self) -> u8 {
        self.head as u8
    }

    pub(super) fn subject(&self) -> u64 {
        (self.head >> 8).into()
    }

    /// Whether the file gives its time. Any other event has the time of the one before it.
    pub(super) fn is_timed(&self) -> bool {
        self.code() < Self::EPOCH
    }

    /// What happened.
    pub fn kind(&self) -> Kind {
        let (subject, value) = (self.head >> 8, self.value);
        let activity = |number| name(&ACTIVITIES, number, "callback");
        let shortage = || name(&SHORTAGES, value, "room");
        match self.code() {
            1 => Kind::Wait,
            2 => Kind::Woke(subject),
            3 => Kind::Finished,
            4 => Kind::Accepted,
            5 => Kind::Connected,
            6 => Kind::Closed,
            7 => Kind::Reset,
            8 => Kind::Paused,
            9 => Kind::Resumed,
            30 => Kind::Started("pool job"),
            31 => Kind::Started("port handler"),
            code @ 32..=63 => Kind::Started(activity(u32::from(code) - 32)),
            Self::DROPPED => Kind::Dropped(value),
            66 => Kind::Turn,
            67 => Kind::Read(value),
            68 => Kind::Wrote(value),
            69 => Kind::InputEnded,
            70 => Kind::Full,
            71 => Kind::Broken(value),
            72 => Kind::Wakes(u64::from(subject) + u64::from(value)),
            73 => Kind::Waited(shortage()),
            74 => Kind::Cut(shortage()),
            75 => Kind::Error(activity(value)),
            76 => Kind::BudgetSpent(name(&BUDGETS, value, "work")),
            77 => Kind::Fault(name(&FAULTS, value, "unknown")),
            _ => Kind::Other,
        }
    }

    /// The descriptor of its connection, if it has one.
    pub fn descriptor(&self) -> Option<u32> {
        matches!(self.code(), 4..=9 | 30..Self::EPOCH | 67..=71 | 74)
            .then(|| (self.head >> 8).checked_sub(1))?
    }

    /// What happened, in a few words.
    pub fn words(&self) -> String {
        match self.kind() {
            Kind::Turn => "a turn begins".into(),
            Kind::Wait => "waits for events".into(),
            Kind::Woke(events) => format!("wakes with {}", count(events.into(), "event")),
            Kind::Wakes(wakes) => format!("other threads asked for {}", count(wakes, "wake-up")),
            Kind::Started(what) => format!("{what} begins"),
            Kind::Finished => "returns".into(),
            Kind::Accepted => "accepted".into(),
            Kind::Connected => "connects".into(),
            Kind::Read(len) => format!("reads {}", count(len.into(), "byte")),
            Kind::Wrote(len) => format!("writes {}", count(len.into(), "byte")),
            Kind::InputEnded => "the peer ends its output".into(),
            Kind::Full => "the socket is full".into(),
            Kind::Broken(0) => "the connection fails".into(),
            Kind::Broken(code) => format!("the connection fails with os error {code}"),
            Kind::Paused => "pauses reading".into(),
            Kind::Resumed => "resumes reading".into(),
            Kind::Closed => "closed".into(),
            Kind::Reset => "closed with a reset".into(),
            Kind::Waited(what) => format!("work waits for {what}"),
            Kind::Cut(what) => format!("cut, because work waited for {what}"),
            Kind::Error(what) => format!("error in {what}"),
            Kind::BudgetSpent(what) => format!("the budget for {what} is spent"),
            Kind::Fault(fault) => format!("injected fault: {fault}"),
            Kind::Dropped(0) => "events are missing".into(),
            Kind::Dropped(events) => format!("{} dropped", count(events.into(), "event")),
            Kind::Other => "other".into(),
        }
    }
}
