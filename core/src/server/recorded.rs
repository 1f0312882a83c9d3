//! A server whose threads are recorded. Its loops have a type of their own, so that other servers pay nothing.

use std::format;

use super::builder::Server;
use super::plan::Plan;
use super::workload::Start;
use crate::error::Result;
use crate::observe::Observer;
use crate::record::Recording;
use crate::sys::Native;

impl<O> Server<Native, O> {
    /// Gives each of its threads a lane in `recording`, under that thread's [name](Self::name).
    pub fn record(mut self, recording: &Recording) -> Self {
        self.plan.recording = Some(recording.clone());
        self
    }
}

#[cfg_attr(not(unix), expect(unreachable_code, reason = "there is no native server"))]
pub(super) fn with_observers<S: Start, O: Observer + 'static>(
    server: Server<Native, O>,
    way: S,
) -> Result<S::Output> {
    let Some(recording) = server.plan.recording.clone() else { return way.start(server) };
    let (name, observers) = (server.plan.name.clone(), server.observers.clone());
    let both = move |number| (observers(number), recording.recorder(&format!("{name}-{number}")));
    way.start(server.observed_by(both))
}

/// To be called on the boss's thread, as that starts.
pub(super) fn note_boss(plan: &Plan<Native>) {
    plan.recording.iter().for_each(|it| it.recorder(&format!("{}-boss", plan.name)).attach());
}
