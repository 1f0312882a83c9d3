//! The driver: it interleaves threads' steps, clients and the kernel's own events in time order.

use alloc::boxed::Box;
use alloc::collections::BinaryHeap;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt;
use core::ops::Index;
use core::time::Duration;

use super::body::Body;
use super::client::{Client, ClientId};
use super::failure::{Failure, FailureKind};
use super::script::Script;
use super::snapshot::{Role, Snapshot, ThreadState};
use super::trace::{Happening, Record, Trace, Tracer};
use crate::address::Address;
use crate::channel::{ChannelConfig, Handler};
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{Builder, EventLoop, Handle, Service};
use crate::net::{Listener, SocketOptions};
use crate::observe::{Activity, Observation, Observer};
use crate::selector::{Selector, WakerKind};
use crate::server::{Listeners, Plan, Server, ServerHandle};
use crate::sys::Event;
use crate::sys::simulated::{
    Entry, Fault, Logged, Pause, Random, SimConfig, Simulated, Span, Turn,
};
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig};
use crate::time::Instant;

/// The most descriptors, and the most clients, that a failure describes.
const MAX_FINDINGS: usize = 4;

struct Thread {
    name: String,
    /// Dropped when the thread ends, which closes what it owned.
    body: Option<Box<dyn Body>>,
}

/// Reports to the trace, and then to a server's own observer.
struct Traced<O>(Tracer, O);

impl<O: Observer> Observer for Traced<O> {
    fn observe(&mut self, observation: Observation) {
        self.0.observe(observation);
        self.1.observe(observation);
    }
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
    platform: Simulated,
    workload: Random,
    threads: Vec<Thread>,
    clients: Vec<Client>,
    unfinished_clients: usize,
    client_selector: Selector<Simulated>,
    /// When each client next has something to do. One alarm may be there several times.
    alarms: BinaryHeap<Reverse<(Instant, u32)>>,
    steps_left: u64,
    /// How much of the trace has been searched for loops' errors.
    records_seen: usize,
    last_error: Option<(Activity, Error)>,
}

impl Simulation {
    /// Makes a machine at time zero, with no threads and no clients.
    pub fn new(config: SimConfig) -> Self {
        Self::on(&Simulated::new(config))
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
            client_selector: Selector::new_with(platform.peers(), WakerKind::Native)
                .expect("peers have no limit"),
            platform: platform.clone(),
            workload,
            threads: Vec::new(),
            clients: Vec::new(),
            unfinished_clients: 0,
            alarms: BinaryHeap::new(),
            steps_left,
            records_seen: 0,
            last_error: None,
        }
    }

    /// Returns the simulated kernel. Give it to sockets and selectors, or use it in a callback to
    /// [spend](Simulated::spend) time.
    pub fn platform(&self) -> Simulated {
        self.platform.clone()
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
        let mut event_loop = self.builder().serve(config, factory)?;
        let listener = Listener::bind_with(&self.platform, "127.0.0.1:0", SocketOptions::new())?;
        let address = listener.local_address()?;
        event_loop.listen(listener)?;
        self.spawn_loop("server", event_loop);
        Ok(address)
    }

    /// Starts a [`Server`] on simulated threads, as `serve` would on real ones. Bind it
    /// with [`Server::bind_with`] and [`Self::platform`].
    pub fn start<H, F>(
        &mut self,
        server: Server<Simulated, impl Observer + 'static>,
        factory: F,
    ) -> Result<ServerHandle>
    where
        H: Handler + 'static,
        F: Fn() -> H + 'static,
    {
        let factory = Rc::new(factory);
        self.start_with(server, |plan, observer, listener| {
            let factory = factory.clone();
            plan.worker(observer, listener, move || factory())
        })
    }

    /// As [`Self::start`], for a server that gives each connection a task, as `serve_async` does.
    pub fn start_async<H, T: Outcome, const SIZE: usize>(
        &mut self,
        server: Server<Simulated, impl Observer + 'static>,
        config: RuntimeConfig<SIZE>,
        factory: impl Fn(Runtime<Simulated, SIZE>) -> H,
    ) -> Result<ServerHandle>
    where
        H: AsyncFn(AsyncStream<Simulated>) -> T + 'static,
    {
        self.start_with(server, |plan, observer, listener| {
            plan.async_worker(observer, listener, config, &factory)
        })
    }

    fn start_with<S: Service<Simulated> + 'static, O: Observer + 'static>(
        &mut self,
        server: Server<Simulated, O>,
        build: impl Fn(
            &Plan<Simulated>,
            Traced<O>,
            Option<Listener<Simulated>>,
        ) -> Result<EventLoop<S, Simulated, Traced<O>>>,
    ) -> Result<ServerHandle> {
        let observers = server.observers.clone();
        let (plan, Listeners { address, boss, workers }) = server.into_listeners()?;
        let mut handles = Vec::new();
        for (number, listener) in (0..).zip(workers) {
            let observer = Traced(Tracer(self.platform()), observers(number));
            let mut worker = build(&plan, observer, listener)?;
            plan.set_up(number, &mut worker.context())?;
            handles.push(self.spawn_observed(&format!("{}-{number}", plan.name), worker));
        }
        let boss = boss
            .map(|listener| plan.boss(Tracer(self.platform()), listener, &handles))
            .transpose()?;
        let boss = boss.map(|boss| self.spawn_loop(&format!("{}-boss", plan.name), boss));
        let server = ServerHandle { address, boss, workers: handles.into() };
        plan.note_start(&server);
        Ok(server)
    }

    /// Returns a builder for a loop on this machine that reports to the trace.
    pub fn builder(&self) -> Builder<Simulated, Tracer> {
        EventLoop::builder().platform(self.platform()).observer(Tracer(self.platform()))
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
    /// So `?` on a [`Selector::wait`] parks the thread until there is an event, and `?` on a read
    /// makes it spin. Any other error fails the run.
    pub fn spawn(&mut self, name: &str, step: impl FnMut() -> Result<Pause> + 'static) {
        self.spawn_body(name, Box::new(step));
    }

    pub(super) fn spawn_body(&mut self, name: &str, body: Box<dyn Body>) {
        self.platform.with(|kernel| kernel.add_thread());
        self.threads.push(Thread { name: name.into(), body: Some(body) });
    }

    pub(super) fn thread_count(&self) -> u32 {
        self.threads.len() as u32
    }

    /// Adds a client, which starts now.
    pub fn client(&mut self, script: Script) -> ClientId {
        let (number, now) = (self.clients.len() as u32, self.platform.now());
        self.clients.push(Client::new(number, script, now));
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
    /// # Errors
    /// The run fails if a client does not get what its script expects, a callback panics, nothing
    /// can make progress, or the step limit is reached. The failure says why.
    pub fn run(&mut self) -> Result<(), Failure> {
        self.drive(None)
    }

    /// Runs for `time` on the virtual clock. It fails as [`Self::run`] does, except that clients
    /// may still be waiting at the end.
    pub fn run_for(&mut self, time: Duration) -> Result<(), Failure> {
        self.drive(Some(self.platform.now() + time))
    }

    /// Takes one step of one thread, or else moves the clock on to the next thing that happens, and
    /// then lets the clients act. Returns false once [`Self::elapsed`] is `until` and nothing more
    /// is due.
    ///
    /// Repeating it gives the trace that [`Self::run_for`] gives, and it fails as that does.
    pub fn step(&mut self, until: Duration) -> Result<bool, Failure> {
        let goes_on = self.tick(Some(Instant::ZERO + until))?;
        self.serve_clients().map(|()| goes_on)
    }

    /// Returns the state of every descriptor and thread. Taking a snapshot does not change the run.
    pub fn snapshot(&mut self) -> Snapshot {
        let threads = self.threads.iter_mut().enumerate().map(|(number, thread)| ThreadState {
            status: self.platform.with(|kernel| kernel.thread_status(number)),
            role: thread.body.as_mut().map_or(Role::Other, |body| body.role()),
        });
        Snapshot {
            threads: threads.collect(),
            descriptors: self.platform.with(|kernel| kernel.descriptor_states()),
        }
    }

    /// Returns the trace of everything that has happened so far.
    pub fn trace(&self) -> Trace {
        let names = self.threads.iter().map(|thread| thread.name.clone()).collect();
        self.platform.with(|kernel| Trace::new(names, &kernel.log))
    }

    /// Returns the waits that threads are in now, which are added to the trace only when they
    /// return. Each is given as if it ended now, with no event.
    pub fn unfinished_waits(&self) -> Vec<Record> {
        self.platform.with(|kernel| kernel.unfinished_waits().map(|it| Record::of(&it)).collect())
    }

    /// Returns the modelled CPU time of all threads so far.
    pub fn cpu_time(&self) -> Duration {
        self.platform.with(|kernel| kernel.cpu_time())
    }

    /// Returns the faults injected so far.
    pub fn faults(&self) -> Vec<Fault> {
        let fault = |entry: &Entry| match entry.logged {
            Logged::Fault(fault) => Some(fault),
            _ => None,
        };
        self.platform.with(|kernel| kernel.log.iter().filter_map(fault).collect())
    }

    fn drive(&mut self, until: Option<Instant>) -> Result<(), Failure> {
        while self.tick(until)? {}
        Ok(())
    }

    /// Returns false if the run is over.
    fn tick(&mut self, until: Option<Instant>) -> Result<bool, Failure> {
        self.serve_clients()?;
        let (turn, now) = self.platform.with(|kernel| (kernel.next_turn(), kernel.now()));
        let next = match turn {
            Turn::Step(thread) => {
                self.count_step()?;
                return self.step_thread(thread).map(|()| true);
            }
            Turn::Idle(until) => until,
        };
        let alarm = self.alarms.peek().map(|Reverse((at, _))| *at);
        let is_over = match until {
            Some(until) => now >= until,
            None => {
                self.unfinished_clients == 0 && self.platform.with(|kernel| kernel.is_at_rest())
            }
        };
        match Instant::earliest(Instant::earliest(next, alarm), until) {
            _ if is_over => return Ok(false),
            Some(next) => self.platform.with(|kernel| kernel.advance(next)),
            None => return Err(self.explain(FailureKind::Stall, "nothing can make progress")),
        }
        self.count_step().map(|()| true)
    }

    fn count_step(&mut self) -> Result<(), Failure> {
        let Some(left) = self.steps_left.checked_sub(1) else {
            let limit = self.platform.with(|kernel| kernel.config.step_limit);
            return Err(self.explain(
                FailureKind::Runaway,
                &format!("the limit of {limit} steps was reached"),
            ));
        };
        self.steps_left = left;
        Ok(())
    }

    fn step_thread(&mut self, number: u32) -> Result<(), Failure> {
        let Thread { name, body } = &mut self.threads[number as usize];
        self.platform.with(|kernel| kernel.begin_step(number));
        let result = match body.as_mut().map_or(Ok(Pause::Done), |body| body.take_step()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Pause::None),
            result => result,
        };
        let pause = result.unwrap_or(Pause::Done);
        if pause == Pause::Done {
            *body = None;
        }
        let mut panicked = None;
        self.platform.with(|kernel| {
            kernel.end_step(pause);
            let seen = core::mem::replace(&mut self.records_seen, kernel.log.len());
            for record in kernel.log[seen..].iter().map(Record::of) {
                if let Happening::Loop(Observation::Failed(activity, error)) = record.happening {
                    self.last_error = Some((activity, error));
                    panicked =
                        panicked.or((error.kind() == ErrorKind::Panicked).then_some(activity));
                }
            }
        });
        match (result, panicked) {
            (Err(error), _) => Err(Failure::new(format!("thread {name:?} failed: {error}"))),
            (_, Some(activity)) => Err(Failure::of(
                FailureKind::Panic,
                format!("thread {name:?} panicked in a callback: {activity:?}"),
            )),
            _ => Ok(()),
        }
    }

    /// Lets every client whose socket or alarm calls for it do what it can.
    fn serve_clients(&mut self) -> Result<(), Failure> {
        let now = self.platform.now();
        let mut events = [Event::default(); 8];
        loop {
            while let Some(&alarm @ Reverse((at, number))) = self.alarms.peek()
                && at <= now
            {
                while self.alarms.peek() == Some(&alarm) {
                    self.alarms.pop();
                }
                self.advance_client(number, now)?;
            }
            let ready = self.client_selector.wait(&mut events, Some(Duration::ZERO))?;
            if ready.is_empty() {
                return Ok(());
            }
            for event in ready {
                self.advance_client(event.token() as u32, now)?;
            }
        }
    }

    fn advance_client(&mut self, number: u32, now: Instant) -> Result<(), Failure> {
        let client = &mut self.clients[number as usize];
        let was_finished = client.is_finished();
        let result = client.advance(&self.client_selector);
        self.unfinished_clients -= usize::from(client.is_finished() && !was_finished);
        self.alarms.extend(client.alarm(now).map(|at| Reverse((at, number))));
        result.map_err(|reason| self.explain(FailureKind::Client, &reason))
    }

    fn explain(&self, kind: FailureKind, headline: &str) -> Failure {
        let mut lines = alloc::vec![format!("at {}, {headline}", Span(self.elapsed()))];
        if kind != FailureKind::Client {
            lines.extend(
                self.platform.with(|kernel| kernel.diagnose()).into_iter().take(MAX_FINDINGS),
            );
            lines.extend(self.clients.iter().filter_map(Client::describe_wait).take(MAX_FINDINGS));
        }
        lines.extend(self.last_error.map(|(activity, error)| {
            format!("the last error on a loop, in {activity:?}: {error}")
        }));
        Failure::of(kind, lines.join("\n  "))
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
