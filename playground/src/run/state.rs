//! The state of a run at one time, as the page shows it.

use bareloop::sim::{DescriptorState, Queued, Role, ThreadState, ThreadStatus, WatchState};
use bareloop::{Interest, Trigger};
use serde::Serialize;

use super::{Origin, Run, Stall};
use crate::scenario;
use crate::units::{count, grouped, nanos, time};

const LOG_LINES: usize = 24;
const MAX_STALLS: usize = 2;

/// One run at the cursor.
#[derive(Debug, Serialize)]
pub struct State {
    /// What has just happened, and why.
    pub sentence: String,
    /// When that was.
    pub since: u64,
    /// The line that did it.
    pub origin: Option<Origin>,
    /// The first few descriptors that are not being served.
    pub stalls: Vec<Stall>,
    descriptors: Vec<DescriptorRow>,
    threads: Vec<ActorRow>,
    /// Those that subscribe or are behind a link.
    clients: Vec<ActorRow>,
    /// The last few syscalls, the latest last.
    log: Vec<LogLine>,
}

#[derive(Debug, Serialize)]
struct DescriptorRow {
    number: i32,
    what: String,
    owner: String,
    is_stream: bool,
    unread: u64,
    unsent: u64,
    interest: &'static str,
    trigger: &'static str,
    ready: &'static str,
    is_pending: bool,
}

/// A thread or a client.
#[derive(Debug, Serialize)]
struct ActorRow {
    name: String,
    doing: String,
    /// Such as its queues, timers and gate, each with its name.
    facts: Vec<(&'static str, String)>,
}

#[derive(Debug, Serialize)]
struct LogLine {
    at: u64,
    thread: String,
    call: String,
    /// Nothing while it blocks.
    result: Option<String>,
}

fn directions(read: bool, write: bool) -> &'static str {
    ["-", "R", "W", "RW"][usize::from(read) + 2 * usize::from(write)]
}

pub(super) fn trigger_name(watch: WatchState) -> &'static str {
    match watch.trigger {
        Trigger::Edge => "edge",
        _ => "level",
    }
}

fn descriptor_row(kernel: &DescriptorState, client: Option<u32>, owner: &str) -> DescriptorRow {
    let interest = |it: Interest| directions(it.has_read(), it.has_write());
    DescriptorRow {
        number: kernel.number,
        what: client.map_or(kernel.kind.into(), |client| format!("client {client}")),
        owner: owner.into(),
        is_stream: kernel.kind == "stream",
        unread: kernel.unread,
        unsent: kernel.unsent,
        interest: kernel.watch.map_or("-", |watch| interest(watch.interest)),
        trigger: kernel.watch.map_or("-", trigger_name),
        ready: directions(kernel.is_readable, kernel.is_writable),
        is_pending: kernel.watch.is_some_and(|watch| watch.is_pending),
    }
}

/// The first few of `items`, or `empty`.
fn listed(items: impl ExactSizeIterator<Item = String>, empty: &str) -> String {
    let more = items.len().saturating_sub(4);
    let mut shown: Vec<_> = items.take(4).collect();
    shown.extend((more > 0).then(|| format!("{more} more")));
    if shown.is_empty() { empty.into() } else { shown.join(", ") }
}

impl Run {
    /// The state after everything that began by `at`.
    pub fn state(&self, at: u64) -> State {
        let past = &self.moments[..self.moments.partition_point(|moment| moment.stop <= at)];
        let moment = &past[past.len() - 1];
        let open = self.history.open_at(at).map(|descriptor| &descriptor.kernel);
        let rows = open.map(|kernel| {
            descriptor_row(kernel, self.client_of(kernel.number, at), self.owner(kernel, at))
        });
        let (mut descriptors, others): (Vec<_>, Vec<_>) = rows.partition(|row| row.is_stream);
        descriptors.extend(others);
        let threads = (0..).zip(&self.history.threads);
        let begun = self.calls.partition_point(|call| call.at <= at);
        let log = self.calls[begun.saturating_sub(LOG_LINES)..begun].iter().map(|call| LogLine {
            at: call.at,
            thread: self.name(call.thread).into(),
            call: call.invocation(),
            result: (call.end <= at || !call.slept && call.name != "pread").then(|| call.outcome()),
        });
        State {
            sentence: self.tell(moment.at, &moment.cause),
            since: moment.at,
            origin: self.origin(past),
            stalls: self.stalls(at).take(MAX_STALLS).collect(),
            descriptors,
            threads: threads
                .filter_map(|(number, track)| Some(self.thread_row(number, track.at(at)?, at)))
                .collect(),
            clients: (0..self.clients.len() as u32)
                .filter_map(|it| self.client_row(it, at))
                .collect(),
            log: log.collect(),
        }
    }

    fn client_row(&self, number: u32, at: u64) -> Option<ActorRow> {
        let (client, mut facts, mut doing) =
            (&self.clients[number as usize], Vec::new(), "no link");
        if let Some(link) = self.link(number) {
            doing = if link.is_cut.at(at) == Some(&true) { "link cut" } else { "link up" };
            let tracks = [
                ("in flight", &link.in_flight),
                ("lost", &link.lost),
                ("sent again", &link.repeated),
            ];
            facts.extend(tracks.map(|(name, track)| (name, grouped(track.level(at)) + " B")));
        }
        if client.plan.role == scenario::Role::Subscribes {
            let count = client.messages.partition_point(|arrival| *arrival <= at);
            facts.push(("messages", grouped(count as u64)));
        }
        (!facts.is_empty()).then(|| ActorRow {
            name: format!("client {number}"),
            doing: doing.into(),
            facts,
        })
    }

    fn thread_row(&self, number: u32, thread: &ThreadState, at: u64) -> ActorRow {
        let spans = &self.lanes[number as usize].spans;
        let span = spans[..spans.partition_point(|span| span.start <= at)].last();
        let doing = match span {
            Some(span) if thread.status != ThreadStatus::Ended || at < span.end => span.label,
            Some(_) => "ended",
            None => "starting",
        };
        let facts = match &thread.role {
            Role::Loop { phase, tasks, timers, is_asleep, notifications, .. } => {
                let gate = match (is_asleep, notifications) {
                    (true, 0) => "asleep".into(),
                    (true, posts) => format!("wake written, {} elided", grouped(posts - 1)),
                    (false, 0) => "awake".into(),
                    (false, posts) => format!("awake, {} elided", count(*posts, "wake")),
                };
                vec![
                    ("phase", (*phase).into()),
                    ("tasks", grouped((*tasks).into())),
                    ("timers", listed(timers.iter().map(|due| time(nanos(*due))), "none")),
                    ("gate", gate),
                ]
            }
            Role::Port { has_token, queue, .. } => {
                let places = queue.iter().map(|place| match place {
                    Queued::Socket(Some(number)) => self.called(*number, at),
                    Queued::Token => "◆ token".into(),
                    _ => "closed socket".into(),
                });
                let role = if *has_token { "leader, holds ◆" } else { "follower" };
                vec![("role", role.into()), ("port queue", listed(places, "empty"))]
            }
            Role::Pool { jobs, .. } => vec![("pool queue", grouped((*jobs).into()))],
            _ => match self.history.inbox.at(at) {
                Some(Some(tasks)) if number == 0 => {
                    vec![("tasks", grouped(*tasks as u64)), ("gate", "none".into())]
                }
                _ => Vec::new(),
            },
        };
        ActorRow { name: self.name(Some(number)).into(), doing: doing.into(), facts }
    }
}
