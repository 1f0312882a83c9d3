//! The sentences for what is done from outside the server: by a client, or by the user.

use bareloop::sim::{Happening, Record};

use super::Run;
use super::requests::Outcome;
use crate::scenario::{Action, Intervention, Role};
use crate::units::{count, time};

impl Run {
    pub(super) fn client_step(&self, at: u64, client: u32, step: &str, bytes: u64) -> String {
        let later = &self.requests[self.requests.partition_point(|request| request.end < at)..];
        let answered = later.iter().take_while(|request| request.end == at);
        let mut own = answered.filter(|it| it.client == client && it.fate == Outcome::Answered);
        let is_clean = self.clients[client as usize].ended_cleanly;
        let taken = |wanted: &str| {
            let is_wanted = |record: &&Record| {
                matches!(record.happening, Happening::Client { client: whose, step, .. }
                    if whose == client && step == wanted)
            };
            self.trace.records().iter().filter(is_wanted).count()
        };
        match (step, own.next()) {
            ("send", _) => format!("sends a request of {}", count(bytes, "byte")),
            ("receive", Some(request)) => {
                format!("has its whole reply, {} after it asked", time(at - request.start))
            }
            ("receive", None) => "has its whole reply".into(),
            ("cut_off", _) if taken("connect") == 0 => {
                "is refused, because nothing listens any more".into()
            }
            ("cut_off", _) if taken("send") == taken("receive") => {
                "finds that its connection has ended, before it could send its request".into()
            }
            ("cut_off", _) if is_clean => {
                "sees a clean end before its whole reply, and no error says that it was cut".into()
            }
            ("cut_off", _) => "sees a reset, so it knows that its reply is not whole".into(),
            _ if is_clean => "sees the server close, and closes too".into(),
            _ => "sees a reset, with no reply outstanding".into(),
        }
    }

    pub(super) fn tell_intervention(&self, what: Intervention, took_effect: bool) -> String {
        let client = what.client;
        match what.action {
            Action::Cut if took_effect => {
                format!("You cut client {client}'s link, so every packet is lost from now on.")
            }
            Action::Heal if took_effect => {
                format!("You heal client {client}'s link. Neither end knows until it sends again.")
            }
            Action::Cut => {
                format!("Client {client} has no working link to cut, so nothing happens.")
            }
            Action::Heal => format!("Client {client} has no cut link to heal, so nothing happens."),
            Action::Send if self.clients[client as usize].plan.role == Role::Subscribes => {
                format!("Client {client} only listens, so nothing happens.")
            }
            _ if !took_effect => {
                format!("Client {client} has no connection now, so nothing happens.")
            }
            Action::Send => {
                format!("You have client {client} send {}.", count(what.bytes.into(), "byte"))
            }
            Action::Connect => {
                format!("You start a new client, which does as client {client} does.")
            }
            Action::Reset => format!("You have client {client} reset its connection."),
            Action::Post => format!("You post a task of {}.", time(u64::from(what.work_us) * 1000)),
        }
    }
}
