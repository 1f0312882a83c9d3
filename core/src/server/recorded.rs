//! A server whose threads are recorded. Its loops have a type of their own, so that other servers pay nothing.

use std::format;

use super::builder::Server;
use super::plan::Plan;
use super::threads::{RunningServer, Sendable};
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

impl<O: Observer + 'static> Server<Native, O> {
    /// [Launches](Self::launch) it, with a recorder beside each observer if it has a recording.
    #[cfg_attr(not(unix), expect(unreachable_code, reason = "there is no native server"))]
    pub(super) fn start(self, workload: impl Sendable, runs_first: bool) -> Result<RunningServer> {
        let Some(recording) = self.plan.recording.clone() else {
            return self.launch(workload, runs_first);
        };
        let (name, observers) = (self.plan.name.clone(), self.observers.clone());
        let both =
            move |number| (observers(number), recording.recorder(&format!("{name}-{number}")));
        self.observed_by(both).launch(workload, runs_first)
    }
}

impl Plan<Native> {
    /// To be called on the boss's thread, as that starts.
    pub(super) fn note_boss(&self) {
        self.recording.iter().for_each(|it| it.recorder(&format!("{}-boss", self.name)).attach());
    }
}
