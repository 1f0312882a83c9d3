//! Replies of a known length, which are put off, refused, fail, time out, are aborted, or meet a
//! shutdown.
//!
//! Invariant: a client that saw a clean end has everything that the server meant to send. A server
//! means to send a reply from the moment that it has read the request.

mod channel;
mod client;
mod port;
mod steps;
mod task;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bareloop::file::{Pool, PoolConfig};
use bareloop::sim::{Failure, Random, Simulated, Simulation};
use bareloop::{Error, Handle, Listener, SocketOptions};
use client::End;
use steps::Step;

use crate::{check_leaks, micros};

const FAILED: Error = Error::other("the reply has failed");

/// The API that a server is written in.
#[derive(Clone, Copy, Debug)]
pub enum Api {
    /// Handlers of channels.
    Channel,
    /// Async functions.
    Task,
    /// Completion handlers on a port.
    Port,
}

/// How many of the replies that a server began have ended in each way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Endings {
    /// Whole, with a clean end.
    pub clean: usize,
    /// Short, with a reset.
    pub cut: usize,
}

/// What happens between the two parts of a reply.
#[derive(Clone, Copy, Debug)]
enum Hitch {
    None,
    Fail,
    /// The second part gets only `delay` to be written.
    TimeOut,
    Abort,
    /// The second part waits for a job that takes `delay`.
    Job,
    /// The second part waits for `delay`.
    Sleep,
    /// The second part is sent in [steps](steps), with no pause of the input.
    Steps,
}

/// One client's request and its reply.
struct Exchange {
    reply: Vec<u8>,
    hitch: Hitch,
    hitch_at: usize,
    delay: Duration,
    steps: Vec<Step>,
    /// After the reply, the server waits for more input instead of closing.
    stays_open: bool,
    is_requested: AtomicBool,
    /// What the client has received, once its stream has ended.
    outcome: OnceLock<(Vec<u8>, End)>,
}

impl Exchange {
    fn new(random: &mut Random) -> Self {
        let hitches =
            [Hitch::None, Hitch::Fail, Hitch::TimeOut, Hitch::Abort, Hitch::Job, Hitch::Sleep];
        let len = 1 << random.range(1..15);
        let hitch_at = random.range(0..len);
        Self {
            reply: random.bytes(len),
            hitch: hitches.get(random.range(0..2 * hitches.len())).copied().unwrap_or(Hitch::Steps),
            hitch_at,
            steps: steps::plan(random, hitch_at..len),
            delay: micros(random, 10_000),
            stays_open: random.one_in(3),
            is_requested: AtomicBool::new(false),
            outcome: OnceLock::new(),
        }
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        self.reply.split_at(self.hitch_at)
    }

    /// Checks the invariant, and counts the ending.
    fn judge(&self, endings: &mut Endings) -> Result<(), String> {
        let (received, end) = self.outcome.get().ok_or("never saw an end")?;
        let meant = if self.is_requested.load(Relaxed) { &self.reply[..] } else { &[] };
        let is_short = received.len() < meant.len();
        match end {
            _ if !meant.starts_with(received) => return Err("has bytes that were not sent".into()),
            End::Clean if is_short => {
                let (got, len) = (received.len(), meant.len());
                return Err(format!("saw a clean end after {got} of {len} bytes"));
            }
            End::Clean => endings.clean += usize::from(!meant.is_empty()),
            End::Error => endings.cut += usize::from(is_short),
        }
        Ok(())
    }
}

/// What a server and its clients share.
struct World {
    kernel: Simulated,
    pool: Pool<Simulated>,
    exchanges: Vec<Arc<Exchange>>,
}

impl World {
    /// Notes that the server has read a request, which is the number of its exchange.
    fn begin_reply(&self, request: u8) -> Arc<Exchange> {
        let exchange = self.exchanges[usize::from(request)].clone();
        exchange.is_requested.store(true, Relaxed);
        exchange
    }

    /// Work for the pool, which takes `time`.
    fn work(&self, time: Duration) -> impl FnOnce() + Send + use<> {
        let kernel = self.kernel.clone();
        move || kernel.spend(time)
    }
}

/// Ends a server.
type Ender = Box<dyn FnOnce()>;

/// Stops a loop, or shuts it down with a timeout that its replies may or may not meet.
fn loop_ender(random: &mut Random, handle: Handle) -> Ender {
    let (stops, quiet, timeout) = (random.one_in(4), micros(random, 3000), micros(random, 40_000));
    Box::new(move || if stops { handle.stop() } else { handle.shutdown(quiet, timeout) })
}

/// Runs [`end_replies`] for the API that the seed picks.
pub fn endings_workload(sim: &mut Simulation) -> Result<(), Failure> {
    let api = [Api::Channel, Api::Task, Api::Port][sim.random().range(0..3)];
    end_replies(sim, api).map(drop)
}

/// Serves a few clients, ends the server at a random time, and checks that every client sees an
/// end, that no cut reply looks whole, and that nothing is left open.
pub fn end_replies(sim: &mut Simulation, api: Api) -> Result<Endings, Failure> {
    let (kernel, random) = (sim.platform(), sim.random());
    let exchanges = (0..random.range(1..6)).map(|_| Arc::new(Exchange::new(random))).collect();
    let pool = sim.pool(PoolConfig::new().threads(2).max_jobs(8).max_files(1))?;
    let world = Arc::new(World { kernel: kernel.clone(), pool, exchanges });
    let listener = Listener::bind_with(&kernel, "127.0.0.1:0", SocketOptions::new())?;
    for (request, exchange) in (0..).zip(&world.exchanges) {
        client::start(sim, listener.local_address()?, request, exchange.clone());
    }
    let end_server = match api {
        Api::Channel => channel::start(sim, listener, world.clone())?,
        Api::Task => task::start(sim, listener, world.clone())?,
        Api::Port => port::start(sim, listener, world.clone())?,
    };
    let lifetime = micros(sim.random(), 30_000);
    run_for(sim, api, lifetime)?;
    end_server();
    run_for(sim, api, Duration::from_secs(2))?;

    let mut endings = Endings::default();
    for (number, exchange) in world.exchanges.iter().enumerate() {
        exchange.judge(&mut endings).map_err(|fault| {
            let Exchange { hitch, hitch_at, .. } = **exchange;
            Failure::new(format!("client {number} {fault} ({api:?}, {hitch:?} at byte {hitch_at})"))
        })?;
    }
    drop(world);
    sim.run()?;
    check_leaks(kernel.open_descriptors()).map(|()| endings)
}

/// A port's handlers panic on purpose, and the run then goes on.
fn run_for(sim: &mut Simulation, api: Api, time: Duration) -> Result<(), Failure> {
    let end = sim.elapsed() + time;
    loop {
        match sim.run_for(end.saturating_sub(sim.elapsed())) {
            Err(failure)
                if failure.kind() == bareloop::sim::FailureKind::Panic
                    && matches!(api, Api::Port) => {}
            outcome => return outcome,
        }
    }
}
