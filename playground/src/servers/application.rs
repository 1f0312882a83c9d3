//! What every server does with a request.
//!
//! A request is any number of zeros and then one byte that names its client's group. So bytes that
//! the user sends in the middle of a request cannot break the framing.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use bareloop::sim::{RegularFile, Simulated, Simulation};
use bareloop::{ChannelGroup, Instant, Result};

use crate::scenario::{Clients, Role, Scenario, Settings};
use crate::units::micros;

const END: u8 = 0x80;
const LAST: u8 = 0x40;

/// What replies are made of.
pub static PIECE: [u8; 8192] = [0; 8192];

#[derive(Clone, Copy)]
pub struct Request {
    pub role: Role,
    /// The size of its group's requests.
    pub bytes: u32,
    pub work_us: u32,
    pub reply_bytes: u32,
    pub reads_file: bool,
    pub then_close: bool,
    /// The close is for an error, and `reply_bytes` is only half of what the client expects.
    pub fails: bool,
}

/// The time from when a task or a timer could have run until it did.
#[derive(Clone, Copy)]
pub struct Waited {
    pub since_ns: u64,
    pub until_ns: Option<u64>,
}

/// What the trace does not say.
#[derive(Default)]
pub struct Tally {
    pub tasks: Vec<Waited>,
    pub tasks_refused: u64,
    pub timer_runs: Vec<Waited>,
    pub messages_published: u64,
    pub messages_skipped: u64,
}

pub struct Application {
    pub kernel: Simulated,
    pub settings: Settings,
    pub shutdown_at: Option<Duration>,
    pub duration: Duration,
    /// `None` if no client subscribes.
    pub subscribers: Option<ChannelGroup>,
    start: Instant,
    groups: Vec<Clients>,
    file: Option<RegularFile>,
    ledger: Mutex<Tally>,
}

pub fn encode(group: usize, bytes: u32, is_last: bool) -> Vec<u8> {
    let mut request = vec![0; bytes as usize - 1];
    request.push(END | group as u8 | if is_last { LAST } else { 0 });
    request
}

/// How many messages end within `bytes`. A message is framed as a request is, and a reply is zeros.
pub fn count_messages(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte & END != 0).count()
}

impl Application {
    pub fn new(sim: &Simulation, scenario: &Scenario, settings: Settings) -> Result<Self> {
        let (kernel, groups) = (sim.platform(), scenario.workload.clients.clone());
        let start = kernel.now();
        let needs_file = groups.iter().any(|group| group.reads_file);
        let file = needs_file.then(|| kernel.open_file([0; 4096])).transpose()?;
        let shutdown_at = Some(micros(scenario.workload.shutdown_at_us)).filter(|at| !at.is_zero());
        let (duration, ledger) = (micros(scenario.duration_us), Mutex::default());
        let has_subscribers = groups.iter().any(|group| group.role == Role::Subscribes);
        let subscribers =
            has_subscribers.then(|| ChannelGroup::new(settings.workers)).transpose()?;
        Ok(Self {
            kernel,
            settings,
            shutdown_at,
            duration,
            subscribers,
            start,
            groups,
            file,
            ledger,
        })
    }

    /// The time since the start of the run, as the calling thread sees it.
    pub fn elapsed(&self) -> Duration {
        self.kernel.now() - self.start
    }

    /// The requests that end within `bytes`.
    pub fn decode(&self, bytes: &[u8]) -> impl Iterator<Item = Request> {
        bytes.iter().filter(|byte| **byte & END != 0).map(|byte| {
            let group = &self.groups[usize::from(byte & !(END | LAST))];
            let is_last = byte & LAST != 0 && group.role != Role::Subscribes;
            let fails = is_last && group.fails_halfway;
            Request {
                role: group.role,
                bytes: group.request_bytes,
                work_us: group.work_us,
                reply_bytes: group.reply_bytes.div_ceil(if fails { 2 } else { 1 }),
                reads_file: group.reads_file,
                then_close: fails || is_last && group.server_closes,
                fails,
            }
        })
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Blocks the calling thread, whichever that is.
    #[track_caller]
    pub fn read_file(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.read_at(&mut [0; 4096], 0).map(drop)
    }

    /// Does all of a request's work on the calling thread.
    #[track_caller]
    pub fn work(&self, request: Request) -> Result<()> {
        self.kernel.spend_on("handler", micros(request.work_us));
        if request.reads_file { self.read_file() } else { Ok(()) }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Tally> {
        self.ledger.lock().expect("a panic ends the run")
    }
}
