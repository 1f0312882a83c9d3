//! The clients' requests, each from its first byte to the last byte of its reply.
//!
//! Invariant: each request that a client has begun is here once, with one fate.

use std::collections::VecDeque;

use bareloop::Observation;
use bareloop::sim::{Happening, Host};

use super::Run;
use super::sorting::sorted;
use crate::scenario::Clients;
use crate::units::nanos;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Answered,
    /// Its connection was reset first.
    Lost,
    /// Its connection ended first, and the client was told of no error.
    LostCleanly,
    /// The run ended first.
    InFlight,
    /// The run ended with its bytes unread, and the server asleep on them.
    Stalled,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) client: u32,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) fate: Outcome,
}

/// What the trace does not say of a client.
pub(super) struct Client {
    /// Its group.
    pub(super) plan: Clients,
    /// Its own host, if it is behind a link.
    pub(super) host: Option<Host>,
    /// When it got each message, as a subscriber.
    pub(super) messages: Vec<u64>,
    /// When the user had it send one more.
    pub(super) extra: Vec<u64>,
    /// Whether its input has ended with no error.
    pub(super) ended_cleanly: bool,
}

/// The starts of one client's requests that have yet to end.
#[derive(Default)]
struct Open {
    is_connected: bool,
    /// When a loop cut it for stalling. Since it is not reading, it may never find that out.
    cut_at: Option<u64>,
    /// The kernel has yet to take their last bytes.
    unsent: Vec<u64>,
    /// In the order in which the server meets them, and so answers them.
    sent: VecDeque<u64>,
}

impl Open {
    fn take(&mut self) -> impl Iterator<Item = u64> {
        self.sent.drain(..).chain(self.unsent.drain(..))
    }
}

/// In the order in which they ended.
pub(super) fn collect(run: &Run) -> Vec<Request> {
    let begun = |client: &Client| Open { unsent: client.extra.clone(), ..Open::default() };
    let (mut requests, mut all) = (Vec::new(), run.clients.iter().map(begun).collect::<Vec<_>>());
    for record in run.trace.records() {
        if let Happening::Loop(Observation::Cut { descriptor, .. }) = record.happening
            && let Some(client) = run.client_of(descriptor, nanos(record.at))
        {
            all[client as usize].cut_at = Some(nanos(record.at)).filter(|at| *at < run.end);
        }
        let Happening::Client { client, step, took, .. } = record.happening else { continue };
        let (facts, open) = (&run.clients[client as usize], &mut all[client as usize]);
        let (began, end) = (nanos(record.at - took), nanos(record.at));
        let ended = |fate| move |start| Request { client, start, end, fate };
        match step {
            "connect" => open.is_connected = true,
            // A script rests before each request.
            "sleep" if open.is_connected => open.unsent.push(end),
            "send" => {
                let place = open.unsent.iter().position(|start| *start == began);
                open.sent.extend(place.map(|place| open.unsent.remove(place)));
            }
            "receive" => requests.extend(open.sent.pop_front().map(ended(Outcome::Answered))),
            "cut_off" | "reset" | "close" => {
                let is_clean = step != "reset" && facts.ended_cleanly;
                let fate = if is_clean { Outcome::LostCleanly } else { Outcome::Lost };
                requests.extend(open.take().map(ended(fate)));
            }
            _ => {}
        }
    }
    for (client, open) in (0..).zip(&mut all) {
        let (fate, end) = match open.cut_at {
            Some(at) => (Outcome::Lost, at),
            None if run.ends_stuck(client) => (Outcome::Stalled, run.end),
            None => (Outcome::InFlight, run.end),
        };
        requests.extend(open.take().map(|start| Request {
            client,
            start,
            end: end.max(start),
            fate,
        }));
    }
    sorted(&requests, |request| request.end.into())
}
