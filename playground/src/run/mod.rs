//! Runs a scenario under each of its two settings, and answers questions about any time in them.
//!
//! Invariant: all that is said of a run comes from the simulator's trace and snapshots. Nothing
//! here schedules. Times are nanoseconds from the start.

mod calls;
mod delays;
mod history;
mod lanes;
mod links;
mod metrics;
mod moments;
mod narrator;
mod origin;
mod outsiders;
mod owners;
mod requests;
mod sorting;
mod stalls;
mod state;
mod timeline;
mod world;

use bareloop::sim::{Failure, Happening, Record, ThreadStatus, Trace};
pub use delays::Delays;
pub use metrics::{Metrics, Row};
pub use origin::Origin;
pub use stalls::Stall;
pub use state::State;
pub use timeline::{Detail, Faults, Timeline};

use self::history::{History, Track};
use self::world::World;
use crate::scenario::{Machine, Problem, Scenario, Settings};
use crate::units::{grouped, nanos, time};

/// The most steps that one run may take.
pub const MAX_STEPS: usize = 500_000;
/// The state is noted after every step, so a step counts once more for each so many descriptors.
const DESCRIPTORS_PER_STEP: usize = 32;

/// One workload under two settings.
pub struct Comparison {
    /// Under `a`, and under `b`.
    pub runs: [Run; 2],
}

impl Comparison {
    /// Runs a scenario that [`read`](crate::scenario::read) has given.
    ///
    /// Fails if a run needs more than [`MAX_STEPS`].
    pub fn of(scenario: &Scenario) -> Result<Self, Problem> {
        Ok(Self {
            runs: [Run::of(scenario, "a", scenario.a)?, Run::of(scenario, "b", scenario.b)?],
        })
    }

    /// When the runs first differ, once their workload has begun.
    pub fn first_difference(&self) -> Option<u64> {
        moments::first_difference(&self.runs[0].moments, &self.runs[1].moments)
    }
}

/// One finished run.
pub struct Run {
    /// Its totals.
    pub metrics: Metrics,
    /// The simulator's record of it.
    pub trace: Trace,
    settings: Settings,
    machine: Machine,
    end: u64,
    clients: Vec<requests::Client>,
    history: History,
    /// By descriptor: the thread that last used it.
    users: Vec<Track<Option<u32>>>,
    calls: Vec<calls::Call>,
    requests: Vec<requests::Request>,
    moments: Vec<moments::Moment>,
    lanes: Vec<lanes::Lane>,
    links: Vec<links::Link>,
}

/// A blocked thread's return to a core.
struct Wakeup {
    thread: u32,
    /// When its wait ended. It may then have waited for a core.
    ready: u64,
    by: Option<u32>,
    was_parked: bool,
}

impl Run {
    fn of(scenario: &Scenario, name: &str, settings: Settings) -> Result<Self, Problem> {
        let failed = |failure: Failure| Problem::new(name, format!("the run failed: {failure}"));
        let mut world = World::new(scenario, settings).map_err(|error| failed(error.into()))?;
        let (mut history, mut steps, mut goes_on) = (History::default(), 0, true);
        loop {
            let (now, snapshot) = (nanos(world.sim.elapsed()), world.sim.snapshot());
            steps += 1 + snapshot.descriptors.len() / DESCRIPTORS_PER_STEP;
            history.note(now, snapshot, world.queued_tasks());
            if steps > MAX_STEPS {
                let (most, now) = (grouped(MAX_STEPS as u64), time(now));
                let name = name.to_ascii_uppercase();
                let reason = format!(
                    "run {name} reaches the limit of {most} steps at {now}: make it shorter or lighter"
                );
                return Err(Problem::new("duration_us", reason));
            } else if !goes_on {
                break;
            }
            goes_on = world.step().map_err(failed)?;
        }
        let (trace, end) = (world.sim.trace(), u64::from(scenario.duration_us) * 1000);
        let calls = calls::collect(&trace, &world.sim.unfinished_waits(), &scenario.machine, end);
        let mut run = Self {
            metrics: Metrics::default(),
            users: owners::collect(&calls),
            requests: Vec::new(),
            moments: Vec::new(),
            lanes: Vec::new(),
            links: Vec::new(),
            machine: scenario.machine,
            clients: world.clients(),
            calls,
            trace,
            settings,
            end,
            history,
        };
        run.requests = requests::collect(&run);
        let packets = world.sim.packets();
        run.links = links::collect(&run, &packets, &scenario.interventions, &world.took_effect);
        run.moments = moments::collect(&run, &scenario.interventions, &world.took_effect);
        run.lanes = lanes::collect(&run);
        run.metrics = Metrics::of(&run, &world.app.ledger());
        // The simulator charges a step whole, so it agrees unless the end cuts one.
        let (drawn, charged) = (run.metrics.cpu_ns, nanos(world.sim.cpu_time()));
        let is_late = |record: &Record| record.thread.is_some() && nanos(record.at) >= end;
        let is_cut = || {
            run.lanes.iter().any(|lane| lane.ends_busy(end))
                || run.trace.records().iter().any(is_late)
        };
        debug_assert!(drawn == charged || drawn < charged && is_cut(), "{drawn} ns of {charged}");
        Ok(run)
    }

    /// The trace's hash, in hexadecimal.
    pub fn hash(&self) -> String {
        format!("{:016x}", self.trace.hash())
    }

    /// Each place where the cursor stops, with its sentence.
    pub fn story(&self) -> impl Iterator<Item = (u64, String)> {
        self.moments.iter().map(|moment| (moment.stop, self.tell(moment.at, &moment.cause)))
    }

    fn name(&self, thread: Option<u32>) -> &str {
        thread.map_or("set-up", |thread| &self.trace.threads()[thread as usize])
    }

    fn wakeup(&self, record: &Record) -> Option<Wakeup> {
        let Happening::Dispatched { woken_by, waited, .. } = record.happening else { return None };
        let (thread, ready) = (record.thread?, nanos(record.at - waited));
        // A waker's step runs whole, so the status may change before the time of its call.
        let blocked_at = |time| self.history.status_before(thread, time);
        let was_parked = match (blocked_at(ready), woken_by) {
            (Some(ThreadStatus::Polling(_)), _) => false,
            (Some(ThreadStatus::Parked), _) => true,
            (_, Some(_)) => self.last_call(thread, ready).is_some_and(|call| !call.is_wait()),
            _ => return None,
        };
        Some(Wakeup { thread, ready, by: woken_by, was_parked })
    }

    /// Whether a thread's call to wake another ends at `time`.
    fn has_just_woken(&self, thread: u32, time: u64) -> bool {
        let earlier = &self.calls[..self.calls.partition_point(|call| call.at < time)];
        let mut recent = earlier
            .iter()
            .rev()
            .take_while(|call| time - call.at <= u64::from(self.machine.syscall_ns));
        recent.any(|call| call.thread == Some(thread) && call.is_wake())
    }

    /// The last call that a thread began before `time`.
    fn last_call(&self, thread: u32, time: u64) -> Option<&calls::Call> {
        let earlier = &self.calls[..self.calls.partition_point(|call| call.at < time)];
        earlier.iter().rev().find(|call| call.thread == Some(thread))
    }
}
