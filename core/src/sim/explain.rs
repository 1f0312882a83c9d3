//! Who is still waiting, and what a failure says of that.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::body::Awaited;
use super::client::Client;
use super::failure::{Failure, FailureKind};
use super::simulation::{Simulation, Thread};
use crate::sys::simulated::Span;

/// The most findings of each kind that a failure gives.
const MAX_FINDINGS: usize = 4;

impl Thread {
    /// The replies that it waits for, on connections that it has made. With `only_as_client`, a thread
    /// that serves has none, since it may keep an idle connection to another server.
    fn awaited_replies(&mut self, only_as_client: bool) -> Vec<String> {
        let Self { body: Some(body), platform, is_worker, .. } = self else {
            return Vec::new();
        };
        if only_as_client && *is_worker {
            return Vec::new();
        }
        let sockets = body.sockets();
        platform.with(|kernel| {
            let is_serving = |(number, _): &(i32, _)| kernel.is_serving(platform.process, *number);
            let counts = !(only_as_client && sockets.iter().any(is_serving));
            let awaited = sockets.iter().filter(|it| counts && it.1 != Awaited::No);
            awaited
                .filter_map(|it| kernel.awaited_reply(platform.process, it.0, it.1 == Awaited::Yes))
                .collect()
        })
    }
}

impl Simulation {
    /// Whether any client has yet to finish: a scripted one, a goal, or a thread that waits for a reply.
    /// Scripts and goals say best what a test is about, so beside those a server's own waits do not count.
    pub(super) fn has_waiting_client(&mut self) -> bool {
        self.has_had_client |= !self.clients.is_empty() || !self.goals.is_empty();
        while self.goals.pop_if(|goal| !goal.is_open()).is_some() {}
        let only_as_client = self.has_had_client;
        self.unfinished_clients > 0
            || !self.goals.is_empty()
            || self
                .threads
                .iter_mut()
                .any(|it| !it.has_goal && !it.awaited_replies(only_as_client).is_empty())
    }

    pub(super) fn explain(&mut self, kind: FailureKind, headline: &str) -> Failure {
        let mut lines = alloc::vec![format!("at {}, {headline}", Span(self.elapsed()))];
        let (mut seen, mut waits) = (alloc::collections::BTreeSet::new(), Vec::new());
        for thread in &mut self.threads {
            // The threads of a port all have the same sockets.
            let own = thread
                .awaited_replies(false)
                .into_iter()
                .filter(|it| seen.insert((thread.platform.host, it.clone())));
            waits.extend(own.map(|wait| format!("thread {:?} {wait}", thread.name)));
        }
        let mut add =
            |findings: &mut dyn Iterator<Item = String>| lines.extend(findings.take(MAX_FINDINGS));
        if matches!(kind, FailureKind::Stall | FailureKind::Runaway) {
            add(&mut self.platform.with(|kernel| kernel.diagnose()).into_iter());
            add(&mut self.clients.iter().filter_map(Client::describe_wait));
            add(&mut self
                .goals
                .iter()
                .filter(|it| it.is_open())
                .map(|it| format!("{} is not done", it.name)));
            add(&mut waits.into_iter());
        }
        add(&mut self.platform.with(|kernel| kernel.diagnose_network()).into_iter());
        lines.extend(self.verdict.last_error().map(|(activity, error)| {
            format!("the last error on a loop, in {activity:?}: {error}")
        }));
        Failure::of(kind, lines.join("\n  "))
    }
}
