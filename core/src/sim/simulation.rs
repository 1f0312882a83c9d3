//! A simulation, and how a test starts threads and clients on it and looks at them.

use alloc::boxed::Box;
use alloc::collections::{BinaryHeap, VecDeque};
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::cell::Cell;
use core::cmp::Reverse;
use core::fmt;
use core::net::{Ipv4Addr, SocketAddr};
use core::ops::Index;
use core::time::Duration;

use super::body::Body;
use super::client::{Client, ClientId};
use super::failure::Failure;
use super::incident::Change;
use super::script::Script;
use super::snapshot::{Role, Snapshot, ThreadState};
use super::trace::{Record, Trace, Tracer};
use super::verdict::{Aim, Verdict};
use crate::address::{Address, ToAddress};
use crate::channel::{ChannelConfig, Handler, ServiceList, Services};
use crate::error::Result;
use crate::event_loop::{Builder, EventLoop, Handle, Service};
use crate::net::{Listener, SocketOptions};
use crate::observe::Observer;
use crate::server::{AsyncPart, Functions, Handlers, Listeners, Server, ServerHandle, Workload};
use crate::sys::simulated::{Fault, Host, Pause, Random, SimConfig, Simulated};
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig};
use crate::time::Instant;

/// What is due this late, after 570 years, is a `Duration::MAX` that has saturated.
pub(super) const NEVER: Instant = Instant::from_nanos(18_000_000_000_000_000_000);
/// Where a run for ever ends, which leaves time for another.
const LATEST_END: Instant = Instant::from_nanos(17_000_000_000_000_000_000);

pub(super) struct Thread {
    pub(super) name: String,
    /// Dropped when the thread ends, which closes what it owned.
    pub(super) body: Option<Box<dyn Body>>,
    pub(super) platform: Simulated,
    /// It belongs to a [`Server`].
    pub(super) is_worker: bool,
    /// It runs a [task](Simulation::task), which says itself when it is done.
    pub(super) has_goal: bool,
}

impl Thread {
    fn abandon(&mut self) {
        self.body.take().into_iter().for_each(|mut body| body.abandon());
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.abandon();
    }
}

pub(super) type Boot = Rc<dyn Fn(&mut Simulation) -> Result<Box<dyn Any>>>;

/// What a host runs.
#[derive(Default)]
pub(super) struct Program {
    pub(super) boot: Option<Boot>,
    /// What `boot` has returned, for as long as its process lives.
    pub(super) kept: Option<Box<dyn Any>>,
}

/// A simulated machine on which you run servers and scripted clients. See [the module](super).
///
/// ```
/// use bareloop::sim::{Script, SimConfig, Simulation};
/// # use bareloop::*;
/// # struct Echo;
/// # impl Handler for Echo {
/// #     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
/// #         channel.write(bytes)
/// #     }
/// # }
///
/// let mut sim = Simulation::new(SimConfig::new());
/// let address = sim.serve(ChannelConfig::new(), || Echo)?;
/// let client = sim.client(Script::connect(address).send("hi").shutdown_output().await_end());
/// sim.run()?;
/// assert_eq!(sim[client].received(), b"hi");
/// # Ok::<(), bareloop::sim::Failure>(())
/// ```
pub struct Simulation {
    /// That of the host on which calls act.
    pub(super) platform: Simulated,
    workload: Random,
    pub(super) threads: Vec<Thread>,
    /// By host.
    pub(super) programs: Vec<Program>,
    pub(super) clients: Vec<Client>,
    pub(super) unfinished_clients: usize,
    /// When each client next has something to do. One alarm may be there several times.
    pub(super) alarms: BinaryHeap<Reverse<(Instant, u32)>>,
    /// Some may have been settled.
    pub(super) goals: Vec<Arc<Aim>>,
    pub(super) verdict: Arc<Verdict>,
    /// It has had a scripted client or a goal.
    pub(super) has_had_client: bool,
    /// In the order of their times, each with the time at which its incident begins.
    pub(super) planned: VecDeque<(Instant, Change, Instant)>,
    pub(super) steps_left: u64,
    pub(super) may_skip: bool,
    is_traced: bool,
    pub(super) is_trace_wanted: Cell<bool>,
}

impl Simulation {
    /// Makes a machine at time zero, with no threads and no clients.
    pub fn new(config: SimConfig) -> Self {
        Self::on(&Simulated::new(config))
    }

    pub(super) fn with_tracing(config: SimConfig, is_traced: bool) -> Self {
        let mut simulation = Self::new(config);
        simulation.platform.with(|kernel| kernel.is_untraced = !is_traced);
        simulation.is_traced = is_traced;
        simulation
    }

    /// Makes a simulation on an existing kernel, which has so far been used without one.
    ///
    /// # Panics
    /// If another simulation has started a thread on that kernel.
    pub fn on(platform: &Simulated) -> Self {
        let (workload, steps_left) = platform.with(|kernel| {
            assert!(!kernel.has_threads(), "a kernel belongs to one simulation");
            kernel.is_driven = true;
            (Random::new(kernel.config.seed).branch(0), kernel.config.step_limit)
        });
        Self {
            platform: platform.clone(),
            workload,
            threads: Vec::new(),
            clients: Vec::new(),
            unfinished_clients: 0,
            alarms: BinaryHeap::new(),
            steps_left,
            programs: alloc::vec![Program::default()],
            goals: Vec::new(),
            verdict: Verdict::new(),
            has_had_client: false,
            planned: VecDeque::new(),
            may_skip: !platform.with(|kernel| kernel.config.has_whole_turns),
            is_traced: true,
            is_trace_wanted: Cell::new(false),
        }
    }

    /// Returns the simulated kernel of the current [host](Self::host). Give it to sockets and
    /// selectors, or use it in a callback to [spend](Simulated::spend) time.
    pub fn platform(&self) -> Simulated {
        self.platform.clone()
    }

    /// The platform, for something that is to start on it.
    pub(super) fn live_platform(&self) -> Simulated {
        assert!(!self.platform.is_dead(), "nothing can start on a host that is down");
        self.platform()
    }

    fn tracer(&self) -> Tracer {
        Tracer {
            platform: self.live_platform(),
            is_traced: self.is_traced,
            verdict: self.verdict.clone(),
        }
    }

    /// Returns a random stream for the test's own data. It depends on the seed alone, so the data
    /// stays the same when faults or settings change.
    pub fn random(&mut self) -> &mut Random {
        &mut self.workload
    }

    /// Returns the virtual time since the start.
    pub fn elapsed(&self) -> Duration {
        self.platform.now() - Instant::ZERO
    }

    /// Starts a server of one loop on a thread of its own, and returns its address.
    ///
    /// Fails as [`Builder::serve`] does.
    pub fn serve<H, F>(&mut self, config: ChannelConfig, factory: F) -> Result<Address>
    where
        H: Handler + 'static,
        F: FnMut() -> H + 'static,
    {
        let own = if self.platform.host == Host::MAIN {
            Ipv4Addr::LOCALHOST
        } else {
            self.platform.host.ipv4()
        };
        self.serve_at(SocketAddr::from((own, 0)), config, factory)
    }

    /// As [`Self::serve`], on an address of your choice. Other hosts can reach `":80"`, for example.
    pub fn serve_at<H, F>(
        &mut self,
        address: impl ToAddress,
        config: ChannelConfig,
        factory: F,
    ) -> Result<Address>
    where
        H: Handler + 'static,
        F: FnMut() -> H + 'static,
    {
        let mut event_loop = self.builder().serve(config, factory)?;
        let listener = Listener::bind_with(&self.platform, address, SocketOptions::new())?;
        let address = listener.local_address()?;
        event_loop.listen(listener)?;
        self.spawn_loop("server", event_loop);
        self.threads.last_mut().into_iter().for_each(|thread| thread.is_worker = true);
        Ok(address)
    }

    /// Starts a [`Server`] on simulated threads, as `serve` would on real ones. Bind it
    /// with [`Server::bind_with`] and [`Self::platform`].
    pub fn start<H, F>(
        &mut self,
        mut server: Server<Simulated, impl Observer + 'static>,
        factory: F,
    ) -> Result<ServerHandle>
    where
        H: Handler + 'static,
        F: Fn() -> H + 'static,
    {
        server.plan.fit::<H>()?;
        self.start_with(server, Handlers(factory.into()))
    }

    /// As [`Self::start`], for a server that gives each connection a task, as `serve_async` does.
    pub fn start_async<H, T: Outcome, const SIZE: usize>(
        &mut self,
        mut server: Server<Simulated, impl Observer + 'static>,
        config: RuntimeConfig<SIZE>,
        factory: impl Fn(Runtime<Simulated, SIZE>) -> H,
    ) -> Result<ServerHandle>
    where
        H: AsyncFn(AsyncStream<Simulated>) -> T + 'static,
    {
        server.plan.fit_async(config)?;
        self.start_with(server, Functions(config, factory))
    }

    /// As [`Self::start`], for a server with several [`Services`], as `serve_all` does.
    pub fn start_all(
        &mut self,
        mut server: Server<Simulated, impl Observer + 'static>,
        services: Services<impl ServiceList + 'static, Simulated, impl AsyncPart<Simulated>>,
    ) -> Result<ServerHandle> {
        let workload = server.fit_all(services)?;
        self.start_with(server, workload)
    }

    fn start_with<O: Observer + 'static>(
        &mut self,
        server: Server<Simulated, O>,
        workload: impl Workload<Simulated, Service: 'static>,
    ) -> Result<ServerHandle> {
        let observers = server.observers.clone();
        let (plan, Listeners { address, boss, workers }) = server.into_listeners()?;
        let mut handles = Vec::new();
        for (number, sources) in (0..).zip(workers) {
            let observer = (self.tracer(), observers(number));
            let mut worker = workload.build(&plan, observer, sources)?;
            plan.set_up(number, &mut worker.context())?;
            handles.push(self.spawn_observed(&format!("{}-{number}", plan.name), worker));
            self.threads.last_mut().into_iter().for_each(|thread| thread.is_worker = true);
        }
        let boss = boss.map(|all| plan.boss(self.tracer(), all, &handles)).transpose()?;
        let boss = boss.map(|boss| self.spawn_loop(&format!("{}-boss", plan.name), boss));
        let server = ServerHandle { address, boss, workers: handles.into() };
        plan.note_start(&server);
        Ok(server)
    }

    /// Returns a builder for a loop on this machine that reports to the trace.
    pub fn builder(&self) -> Builder<Simulated, Tracer> {
        EventLoop::builder().platform(self.platform()).observer(self.tracer())
    }

    /// Runs a loop on a new thread, until it stops.
    ///
    /// Unless it has an error hook, its errors go only to the trace. A panic fails the run.
    pub fn spawn_loop<S>(
        &mut self,
        name: &str,
        event_loop: EventLoop<S, Simulated, Tracer>,
    ) -> Handle
    where
        S: Service<Simulated> + 'static,
    {
        self.spawn_observed(name, event_loop)
    }

    fn spawn_observed(
        &mut self,
        name: &str,
        mut event_loop: EventLoop<
            impl Service<Simulated> + 'static,
            Simulated,
            impl Observer + 'static,
        >,
    ) -> Handle {
        if !event_loop.core.scheduler.has_error_hook() {
            event_loop.on_error(|_, _| ());
        }
        let handle = event_loop.handle();
        self.spawn_body(name, Box::new(event_loop));
        handle
    }

    /// Starts a simulated thread that calls `step` over and over. Threads are numbered from zero.
    ///
    /// No other thread runs during a step. If `step` returns `WouldBlock`, that only ends the step.
    /// So `?` on a [`Selector::wait`](crate::Selector::wait) parks the thread until there is an event, and `?` on a read
    /// makes it spin. Any other error fails the run.
    pub fn spawn(&mut self, name: &str, step: impl FnMut() -> Result<Pause> + 'static) {
        self.spawn_body(name, Box::new(step));
    }

    pub(super) fn spawn_body(&mut self, name: &str, body: Box<dyn Body>) {
        let (name, platform) = (self.qualify(name), self.live_platform());
        platform.with(|kernel| kernel.add_thread(platform.host));
        self.threads.push(Thread {
            name,
            body: Some(body),
            platform,
            is_worker: false,
            has_goal: false,
        });
    }

    /// Drops the threads and the scripted clients of a host that has gone down.
    pub(super) fn end_program(&mut self, host: Host) {
        self.threads.iter_mut().filter(|it| it.platform.host == host).for_each(Thread::abandon);
        let now = self.platform.now();
        for client in &mut self.clients {
            self.unfinished_clients -= usize::from(client.go_down_with(host, now));
        }
    }

    pub(super) fn thread_count(&self) -> u32 {
        self.threads.len() as u32
    }

    /// Adds a client, which starts now.
    pub fn client(&mut self, script: Script) -> ClientId {
        let (number, now) = (self.clients.len() as u32, self.platform.now());
        self.clients.push(Client::new(number, script, &self.tracer()));
        self.alarms.push(Reverse((now, number)));
        self.unfinished_clients += 1;
        ClientId(number)
    }

    /// Interrupts a client with extra steps, which `steps` adds to an empty script. The client
    /// takes them now, and then goes back to the step that it was in, unless they have closed its
    /// connection.
    ///
    /// Returns false, and does nothing, if the client has yet to connect or has closed.
    pub fn interject(&mut self, id: ClientId, steps: impl FnOnce(Script) -> Script) -> bool {
        let (client, now) = (&mut self.clients[id.0 as usize], self.platform.now());
        let was_finished = client.is_finished();
        let is_connected = client.interject(steps(Script::empty()), now);
        self.unfinished_clients += usize::from(was_finished && !client.is_finished());
        self.alarms.push(Reverse((now, id.0)));
        is_connected
    }

    /// Runs until every client has finished, nothing is in flight, and every thread has ended or is
    /// blocked in a wait. It does not wait for later timers: use [`Self::run_for`] to reach those.
    ///
    /// The clients are the scripts, the [tasks](Self::task) and the [goals](Self::goal), and any loop or
    /// port that waits for a reply on a connection that it has made. If there are scripts, tasks or
    /// goals, a loop that also serves is not a client.
    ///
    /// # Errors
    /// The run fails if a client does not get what its script expects, a callback panics, nothing
    /// can make progress, or the step limit is reached. The failure says why.
    pub fn run(&mut self) -> Result<(), Failure> {
        self.drive(None)
    }

    /// Runs for `time` on the virtual clock. It fails as [`Self::run`] does, except that clients
    /// may still be waiting at the end.
    pub fn run_for(&mut self, time: Duration) -> Result<(), Failure> {
        self.drive(Some((self.platform.now() + time).min(LATEST_END)))
    }

    /// Takes one step of one thread, or else moves the clock on to the next thing that happens, and
    /// then lets the clients act. Returns false once [`Self::elapsed`] is `until` and nothing more
    /// is due.
    ///
    /// Repeating it gives the trace that [`Self::run_for`] gives, and it fails as that does.
    pub fn step(&mut self, until: Duration) -> Result<bool, Failure> {
        let goes_on = self.tick(Some((Instant::ZERO + until).min(LATEST_END)), false)?;
        self.serve_clients(self.platform.now()).map(|()| goes_on)
    }

    /// Returns the state of every thread, and of the current host's descriptors. Taking a snapshot does
    /// not change the run.
    pub fn snapshot(&mut self) -> Snapshot {
        let threads = self.threads.iter_mut().enumerate().map(|(number, thread)| ThreadState {
            status: self.platform.with(|kernel| kernel.thread_status(number)),
            role: thread.body.as_mut().map_or(Role::Other, |body| body.role()),
        });
        Snapshot {
            threads: threads.collect(),
            descriptors: self
                .platform
                .with(|kernel| kernel.descriptor_states(self.platform.process)),
        }
    }

    /// Returns the trace of everything that has happened so far.
    pub fn trace(&self) -> Trace {
        self.require_trace();
        let names = self.threads.iter().map(|it| (it.name.clone(), it.platform.host)).unzip();
        self.platform.with(|kernel| Trace::new(names, &kernel.log))
    }

    pub(super) fn require_trace(&self) {
        self.is_trace_wanted.set(true);
        // The sweep runs this seed again, with a trace.
        #[cfg(feature = "std")]
        if !self.is_traced {
            std::panic::resume_unwind(Box::new(()));
        }
    }

    /// Returns the waits that threads are in now, which are added to the trace only when they
    /// return. Each is given as if it ended now, with no event.
    pub fn unfinished_waits(&self) -> Vec<Record> {
        self.platform.with(|kernel| kernel.unfinished_waits().map(|it| Record::of(&it)).collect())
    }

    /// Returns the modelled CPU time of all threads so far.
    ///
    /// A test can show with it that nothing spins.
    ///
    /// ```
    /// use bareloop::sim::{SimConfig, Simulation};
    ///
    /// let mut sim = Simulation::new(SimConfig::new());
    /// let before = sim.cpu_time();
    /// sim.run_for(std::time::Duration::from_secs(60))?;
    /// assert_eq!(sim.cpu_time(), before);
    /// # Ok::<(), bareloop::sim::Failure>(())
    /// ```
    pub fn cpu_time(&self) -> Duration {
        self.platform.with(|kernel| kernel.cpu_time())
    }

    /// Returns the faults injected so far.
    pub fn faults(&self) -> Vec<Fault> {
        self.platform.with(|kernel| kernel.faults.clone())
    }
}

impl Index<ClientId> for Simulation {
    type Output = Client;

    fn index(&self, id: ClientId) -> &Client {
        &self.clients[id.0 as usize]
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Simulation").field("elapsed", &self.elapsed()).finish_non_exhaustive()
    }
}
