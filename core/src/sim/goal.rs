//! How a client that is not scripted decides a run.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use core::error::Error;
use core::fmt::Display;
use core::future::poll_fn;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Poll;

use super::failure::{Failure, FailureKind, catch};
use super::simulation::Simulation;
use super::verdict::{Aim, Verdict};
use crate::error::Result;
use crate::sys::simulated::Simulated;
use crate::task::{Runtime, RuntimeConfig};

/// Something that has to happen before [`Simulation::run`] may return. Give one to a handler, a
/// completion or a thread that acts as a client.
///
/// The run fails if the goal is dropped before it is reached, or if nothing more can happen while it is
/// open. A goal whose host is killed no longer counts.
///
/// ```
/// use bareloop::sim::{FailureKind, SimConfig, Simulation};
///
/// let mut sim = Simulation::new(SimConfig::new());
/// let reply = sim.goal("a reply");
/// assert_eq!(sim.run().unwrap_err().kind(), FailureKind::Stall);
/// reply.reach();
/// assert_eq!(sim.run(), Ok(()));
/// ```
#[must_use = "a goal that is dropped fails the run"]
pub struct Goal(Arc<Aim>, Arc<Verdict>);

impl Goal {
    /// Lets the run end. Only the first call to this or to [`Self::fail`] counts.
    pub fn reach(&self) {
        self.0.is_settled.store(true, Relaxed);
    }

    /// Fails the run, for this reason.
    pub fn fail(&self, reason: impl Display) {
        self.fail_as(FailureKind::Client, reason);
    }

    fn fail_as(&self, kind: FailureKind, reason: impl Display) {
        if self.0.is_open() {
            self.1.fail(Failure::of(kind, format!("{} failed: {reason}", self.0.name)));
            self.reach();
        }
    }
}

impl Drop for Goal {
    fn drop(&mut self) {
        self.fail("it was dropped before it was done");
    }
}

crate::opaque::opaque_debug!([] Goal);

impl Simulation {
    /// Returns a [`Goal`] of the current host. A failure calls it `name`.
    pub fn goal(&mut self, name: &str) -> Goal {
        self.aim_at("goal", name)
    }

    fn aim_at(&mut self, kind: &str, name: &str) -> Goal {
        let (name, platform) = (format!("{kind} {:?}", self.qualify(name)), self.live_platform());
        let aim = Arc::new(Aim { name, platform, is_settled: false.into() });
        self.goals.push(aim.clone());
        Goal(aim, self.verdict.clone())
    }

    /// Starts an async client, on a loop and a thread of its own. [`Self::run`] waits for it, and fails
    /// if it returns an error, panics or hangs.
    ///
    /// Fails if the loop cannot be built.
    pub fn task(
        &mut self,
        name: &str,
        client: impl AsyncFnOnce(Runtime<Simulated>) -> Result<(), Box<dyn Error>> + 'static,
    ) -> Result<()> {
        let (event_loop, runtime) = self.builder().build()?.with_runtime(RuntimeConfig::new())?;
        let (goal, mut client) = (self.aim_at("task", name), Box::pin(client(runtime.clone())));
        runtime.spawn(poll_fn(move |context| {
            match catch(|| Ok(client.as_mut().poll(context))) {
                Ok(Poll::Pending) => return Poll::Pending,
                Ok(Poll::Ready(Ok(()))) => goal.reach(),
                Ok(Poll::Ready(Err(error))) => goal.fail(error),
                Err(panic) => goal.fail_as(FailureKind::Panic, panic),
            }
            Poll::Ready(())
        }))?;
        self.spawn_loop(name, event_loop);
        self.threads.last_mut().into_iter().for_each(|thread| thread.has_goal = true);
        Ok(())
    }
}
