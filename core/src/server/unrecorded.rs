//! In place of `recorded`, without the `record` feature.

use super::builder::Server;
use super::plan::Plan;
use super::threads::{RunningServer, Sendable};
use crate::error::Result;
use crate::observe::Observer;
use crate::sys::Native;

impl<O: Observer + 'static> Server<Native, O> {
    pub(super) fn start(self, workload: impl Sendable, runs_first: bool) -> Result<RunningServer> {
        self.launch(workload, runs_first)
    }
}

impl Plan<Native> {
    pub(super) fn note_boss(&self) {}
}
