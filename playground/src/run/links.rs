//! What each client's link carried, lost and carried again, and when it was cut.
//!
//! Invariant: a byte is in flight from when it is sent until it arrives. One that is lost never is.

use bareloop::sim::{Delivery, Host, Packet};
use serde::Serialize;

use super::Run;
use super::history::Track;
use super::sorting::sorted;
use crate::scenario::{Action, Intervention};
use crate::units::{count, nanos};

/// One client's link, with both directions together. The amounts are of the stream's own bytes.
#[derive(Default)]
pub(super) struct Link {
    pub(super) client: u32,
    pub(super) is_cut: Track<bool>,
    pub(super) in_flight: Track<u64>,
    /// These two are totals so far.
    pub(super) lost: Track<u64>,
    pub(super) repeated: Track<u64>,
    /// Each packet that was lost or was a repeat.
    pub(super) setbacks: Vec<Packet>,
}

/// A link as the page draws it. Each list has two numbers for a change: its time, and the new level.
#[derive(Serialize)]
pub(super) struct Drawing {
    client: u32,
    is_cut: Vec<u64>,
    in_flight: Vec<u64>,
    lost: Vec<u64>,
    repeated: Vec<u64>,
}

pub(super) fn collect(
    run: &Run,
    packets: &[Packet],
    interventions: &[Intervention],
    took_effect: &[bool],
) -> Vec<Link> {
    let mut links = Vec::new();
    for (client, host) in (0..).zip(&run.clients).filter_map(|it| Some((it.0, it.1.host?))) {
        let mut link = Link { client, ..Link::default() };
        for (what, _) in interventions.iter().zip(took_effect).filter(|it| *it.1) {
            if what.client == client && matches!(what.action, Action::Cut | Action::Heal) {
                link.is_cut.note(what.at_ns, what.action == Action::Cut);
            }
        }
        let is_own = |it: &&Packet| (it.from == host || it.to == host) && nanos(it.at) < run.end;
        let own: Vec<_> = packets.iter().filter(is_own).copied().collect();
        link.carry(&sorted(&own, |packet| nanos(packet.at).into()), run.end);
        links.push(link);
    }
    links
}

impl Link {
    fn carry(&mut self, packets: &[Packet], end: u64) {
        let mut changes = Vec::new();
        for packet in packets {
            let (at, bytes) = (nanos(packet.at), i64::from(packet.bytes));
            match packet.delivery {
                Delivery::Arrives(then) => changes.extend([(at, bytes), (nanos(then), -bytes)]),
                _ => self.lost.add(at, bytes),
            }
            if packet.is_repeat {
                self.repeated.add(at, bytes);
            }
            if packet.is_repeat || !matches!(packet.delivery, Delivery::Arrives(_)) {
                self.setbacks.push(*packet);
            }
        }
        changes.retain(|change| change.0 <= end);
        for (at, bytes) in sorted(&changes, |change| change.0.into()) {
            self.in_flight.add(at, bytes);
        }
    }

    pub(super) fn drawing(&self) -> Drawing {
        Drawing {
            client: self.client,
            is_cut: self.is_cut.points(),
            in_flight: self.in_flight.points(),
            lost: self.lost.points(),
            repeated: self.repeated.points(),
        }
    }
}

impl Run {
    pub(super) fn link(&self, client: u32) -> Option<&Link> {
        self.links.iter().find(|link| link.client == client)
    }

    pub(super) fn tell_setback(&self, client: u32, packet: &Packet) -> String {
        let is_cut = self.link(client).and_then(|link| link.is_cut.at(nanos(packet.at)));
        let deed = match (packet.bytes, packet.is_repeat) {
            (0, _) => "a packet with no data".into(),
            (bytes, true) => count(bytes.into(), "byte") + " again",
            (bytes, false) => count(bytes.into(), "byte"),
        };
        let outcome = match packet.delivery {
            Delivery::Arrives(_) => "since they were never acknowledged",
            Delivery::Overflows => "but the link's queue is full, so the packet is dropped",
            _ if is_cut == Some(&true) => "but the link is cut, so the packet is lost",
            _ => "and the link loses the packet",
        };
        match packet.from {
            Host::MAIN => format!("The kernel sends client {client} {deed}, {outcome}."),
            _ => format!("Client {client}'s kernel sends {deed}, {outcome}."),
        }
    }
}
