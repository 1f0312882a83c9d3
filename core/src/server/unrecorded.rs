//! In place of `recorded`, without the `record` feature.

use super::builder::Server;
use super::plan::Plan;
use super::workload::Start;
use crate::error::Result;
use crate::observe::Observer;
use crate::sys::Native;

pub(super) fn with_observers<S: Start, O: Observer + 'static>(
    server: Server<Native, O>,
    way: S,
) -> Result<S::Output> {
    way.start(server)
}

pub(super) fn note_boss(_: &Plan<Native>) {}
