//! Each connection's story. One thread may accept it and others serve it, so the lanes are merged.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use serde::Serialize;

use super::event::{Event, Kind};
use super::reader::{Lane, Recording};
use super::stops::PULSE_NANOS;
use super::stretches::Stretches;

/// More than this many at once are not followed, which bounds the memory that a file can take.
const MAX_OPEN: usize = 1 << 20;
/// A wait that takes this long has slept, so nothing was ready when it began. After a long time away,
/// it must take longer, since a thread that has been busy or stopped is apt to lose its core.
const SLEEP_NANOS: u64 = 100_000;

/// Why a connection was closed.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Ending {
    /// The peer ended its output, and this side then closed cleanly.
    ByPeer,
    /// This side closed cleanly, with no end from the peer.
    ByUs,
    /// A read or a write failed, as after the peer's reset.
    Broken,
    /// It was cut, because it had stalled while work waited for it.
    Cut,
    /// This side reset it: after an error, a timeout, an abort or a stop.
    Reset,
    /// The events that would give the reason may be missing.
    Unknown,
}

impl Ending {
    /// The words that follow a count of closes.
    pub fn words(self) -> &'static str {
        match self {
            Self::ByPeer => "ended by the peer",
            Self::ByUs => "ended by this side",
            Self::Broken => "reset by the peer, or broken",
            Self::Cut => "cut for stalling",
            Self::Reset => "reset by this side",
            Self::Unknown => "closed, for a reason that is missing",
        }
    }
}

/// One connection, as far as the recording has it. Times are nanoseconds since that began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Connection {
    /// Its descriptor, which others have before and after it.
    pub descriptor: u32,
    /// Its first event.
    pub start: u64,
    /// Its last event.
    pub end: u64,
    /// How it was closed, if it was.
    pub ending: Option<Ending>,
    /// The bytes that were read from it.
    pub read: u64,
    /// The bytes that were written to it.
    pub written: u64,
    /// Some of its events may be missing, so it may have moved more, or be two with one descriptor.
    pub is_partial: bool,
    /// Its longest time from when input may have come to the next write, with no sleep in between.
    pub slowest: u64,
    /// When that began.
    pub slowest_at: u64,
    /// The part of that before the wake-up that found the input, when its thread was not looking.
    pub unseen: u64,
    /// The same, where its thread slept between the read and the write. That may be no answer.
    pub longest_later: u64,
    /// When that began.
    pub longest_later_at: u64,
    /// Its longest time with a full socket.
    pub longest_full: u64,
    /// When that began.
    pub longest_full_at: u64,
    /// All of its time with a full socket.
    pub total_full: u64,
}

impl Connection {
    fn note_delay(&mut self, since: u64, woke: u64, wrote: u64, has_slept: bool) {
        let length = wrote - since;
        if has_slept && length > self.longest_later {
            (self.longest_later, self.longest_later_at) = (length, since);
        } else if !has_slept && length > self.slowest {
            (self.slowest, self.slowest_at, self.unseen) = (length, since, woke - since);
        }
    }
}

/// What one thread knew of its sockets, as of its latest event.
struct Lookout<'a> {
    lane: &'a Lane,
    /// Where events of its connections may be missing. A loop's are all its own, and a port's are not.
    missing: &'a Stretches,
    /// When the wait that it is in began, if that may sleep.
    waits_since: Option<u64>,
    woke: Option<u64>,
    /// When it last had the kernel's answer.
    polled: Option<u64>,
    /// What it found when it last woke became ready after this time.
    looked: Option<u64>,
    /// When its latest sleep began.
    slept: u64,
    /// The place of its next event that has a time, or is a gap.
    next_timed: usize,
}

impl Lookout<'_> {
    fn see(&mut self, event: &Event, stops: &Stretches) {
        match event.kind() {
            Kind::Wait => self.waits_since = Some(event.at).filter(|_| event.subject() > 0),
            Kind::Woke(events) => {
                let began = self.waits_since.take().unwrap_or(event.at);
                let polled = self.polled.unwrap_or(began);
                // After a stop, threads come back one by one.
                let stop = stops.last_within(event.at.saturating_sub(PULSE_NANOS), event.at);
                let stop = stop.filter(|stop| stop.1 > began);
                let until = stop.map_or(event.at, |stop| stop.0);
                let sleep = ((began - polled) / 16).clamp(SLEEP_NANOS, PULSE_NANOS);
                let has_slept = until >= began + sleep;
                let looked = if has_slept { until } else { polled };
                self.slept = if has_slept { began } else { self.slept };
                // A stop interrupts a wait, which then finds nothing, whatever is ready.
                self.polled = Some(if events == 0 && stop.is_some() { looked } else { event.at });
                (self.woke, self.looked) = (Some(event.at), Some(looked));
            }
            Kind::Dropped(_) => {
                (self.waits_since, self.woke, self.polled, self.looked) = (None, None, None, None);
            }
            _ => {}
        }
    }

    /// When the event at `place` had happened. One within a callback may be as late as its return.
    fn latest(&mut self, place: usize) -> u64 {
        let events = &self.lane.events;
        let is_bound = |event: &Event| event.is_timed() || event.code() == Event::DROPPED;
        if self.next_timed <= place {
            let ahead = events[place..].iter().position(is_bound);
            self.next_timed = ahead.map_or(events.len(), |ahead| place + ahead);
        }
        let next = events.get(self.next_timed).filter(|next| next.kind() == Kind::Finished);
        next.unwrap_or(&events[place]).at
    }

    fn has_all(&self, start: u64, end: u64) -> bool {
        self.missing.last_within(start, end).is_none()
    }
}

#[derive(Default)]
struct Open {
    story: Connection,
    /// Since when its events are counted: from its accept, or else from the recording's start.
    since: u64,
    /// For input that no write has followed: when it may have come, and the wake-up that found it.
    asked: Option<(u64, u64)>,
    full_since: Option<u64>,
    /// What has gone before its close, and when.
    omen: Option<(Ending, u64)>,
    /// The lane of its last event.
    lane: usize,
}

impl Open {
    /// The event happened by the time `latest`.
    fn see(&mut self, event: &Event, latest: u64, thread: &Lookout<'_>) {
        let (story, at) = (&mut self.story, event.at);
        let mut note = |omen| self.omen = self.omen.max(Some((omen, at)));
        match event.kind() {
            Kind::Read(len) => {
                story.read += u64::from(len);
                // Input that follows a reply in the same turn came after that reply.
                let since = |time: Option<u64>| time.unwrap_or(at).max(story.end);
                self.asked.get_or_insert((since(thread.looked), since(thread.woke)));
            }
            Kind::Wrote(len) => {
                story.written += u64::from(len);
                if let Some((since, woke)) = self.asked.take()
                    && thread.has_all(since, latest)
                {
                    story.note_delay(since, woke, latest, thread.slept >= woke);
                }
            }
            Kind::Full => _ = self.full_since.get_or_insert(latest),
            Kind::InputEnded => note(Ending::ByPeer),
            Kind::Broken(_) => note(Ending::Broken),
            Kind::Cut(_) => note(Ending::Cut),
            kind @ (Kind::Closed | Kind::Reset) => {
                let is_known = thread.has_all(self.omen.map_or(self.since, |omen| omen.1), at);
                story.ending = Some(match (self.omen.map(|omen| omen.0), kind) {
                    _ if !is_known => Ending::Unknown,
                    (None, Kind::Closed) => Ending::ByUs,
                    (None | Some(Ending::ByPeer), Kind::Reset) => Ending::Reset,
                    (omen, _) => omen.unwrap_or(Ending::Unknown),
                });
            }
            _ => {}
        }
        story.is_partial |= !thread.has_all(story.end, at);
        story.end = at;
        if matches!(event.kind(), Kind::Wrote(_) | Kind::Broken(_) | Kind::Closed | Kind::Reset) {
            // The time since the thread last looked is not the peer's doing.
            self.end_full(thread.looked.unwrap_or(at), at, thread);
        }
    }

    /// Its socket was still full at `until`, as it seems at `now`.
    fn end_full(&mut self, until: u64, now: u64, thread: &Lookout<'_>) {
        let since = self.full_since.take().filter(|at| *at < until && thread.has_all(*at, now));
        let (Some(since), story) = (since, &mut self.story) else { return };
        story.total_full += until - since;
        if until - since > story.longest_full {
            (story.longest_full, story.longest_full_at) = (until - since, since);
        }
    }

    /// Its story, when the recording ends before it does.
    fn unfinished(mut self, thread: &Lookout<'_>) -> Connection {
        let until = thread.lane.end.filter(|_| thread.waits_since.is_some()).or(thread.looked);
        until.into_iter().for_each(|until| self.end_full(until, until, thread));
        let is_whole = thread.lane.end.is_some_and(|end| thread.has_all(self.story.end, end));
        Connection { is_partial: self.story.is_partial || !is_whole, ..self.story }
    }
}

impl Recording {
    /// Every event in order of time, as the number of its lane and its place there.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let head = |lane: usize, place: usize| {
            Some(Reverse((self.lanes[lane].events.get(place)?.at, lane, place)))
        };
        let mut heads: BinaryHeap<_> =
            (0..self.lanes.len()).filter_map(|lane| head(lane, 0)).collect();
        std::iter::from_fn(move || {
            let Reverse((_, lane, place)) = heads.pop()?;
            heads.extend(head(lane, place + 1));
            Some((lane, place))
        })
    }

    /// Every event in order of time, each with the number of its lane.
    pub fn merged(&self) -> impl Iterator<Item = (usize, &Event)> {
        self.places().map(|(lane, place)| (lane, &self.lanes[lane].events[place]))
    }

    /// The events of the connection that had `descriptor` at the time `at`, each with its lane. They
    /// include the gaps in the lane that was serving it.
    pub fn history(&self, descriptor: u32, at: u64) -> Vec<(usize, Event)> {
        let (mut history, mut serving) = (Vec::new(), None);
        for (lane, event) in self.merged() {
            let is_gap = event.code() == Event::DROPPED && serving == Some(lane);
            if event.descriptor() != Some(descriptor) && !is_gap {
                continue;
            } else if matches!(event.kind(), Kind::Accepted | Kind::Connected) {
                if event.at > at && !history.is_empty() {
                    break;
                }
                history.clear();
            }
            serving = (!matches!(event.kind(), Kind::Closed | Kind::Reset)).then_some(lane);
            history.push((lane, *event));
        }
        history
    }

    fn lookout<'a>(&'a self, lane: &'a Lane) -> Lookout<'a> {
        let is_loop = lane.events.iter().any(|event| event.kind() == Kind::Turn);
        let missing = if is_loop { &lane.missing } else { &self.missing };
        Lookout {
            lane,
            missing,
            waits_since: None,
            woke: None,
            polled: None,
            looked: None,
            slept: 0,
            next_timed: 0,
        }
    }

    /// Calls `visit` with each connection, once its story is complete.
    pub fn for_each_connection(&self, mut visit: impl FnMut(Connection)) {
        let mut threads: Vec<_> = self.lanes.iter().map(|lane| self.lookout(lane)).collect();
        let mut open = BTreeMap::<u32, Open>::new();
        for (lane, place) in self.places() {
            let (event, thread) = (&self.lanes[lane].events[place], &mut threads[lane]);
            thread.see(event, &self.stops.certain);
            let Some(descriptor) = event.descriptor() else { continue };
            let is_first = matches!(event.kind(), Kind::Accepted | Kind::Connected);
            if let Some(old) = is_first.then(|| open.remove(&descriptor)).flatten() {
                visit(Connection { is_partial: true, ..old.story });
            }
            if open.len() == MAX_OPEN && !open.contains_key(&descriptor) {
                continue;
            }
            let since = if is_first { event.at } else { 0 };
            let story =
                Connection { descriptor, start: event.at, end: since, ..Connection::default() };
            let own = open.entry(descriptor).or_insert(Open { story, since, ..Open::default() });
            // A simulation gives every event its time.
            let latest = if self.is_simulated { event.at } else { thread.latest(place) };
            own.lane = lane;
            own.see(event, latest, thread);
            if own.story.ending.is_some() {
                open.remove(&descriptor).into_iter().for_each(|closed| visit(closed.story));
            }
        }
        for rest in open.into_values() {
            let thread = &threads[rest.lane];
            visit(rest.unfinished(thread));
        }
    }
}
