//! The plan of a server, from which real or simulated threads make their loops.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::boss::{Boss, Distribution, NO_TASKS};
use super::server_handle::ServerHandle;
use super::signals::SignalledEnd;
use crate::address::{Address, ToAddress};
use crate::channel::{ChannelConfig, Channels, Handler, MAX_SERVICES, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{Builder, Context, EventLoop, Handle, LoopConfig, Service};
use crate::net::{Listener, SocketOptions, limit_buffers};
use crate::observe::{Activity, Observer};
use crate::sys::{Descriptor, During, Native, Platform, Poller, Setting};

/// A boss has no tasks or timers of its own.
pub(super) const BOSS_CONFIG: LoopConfig =
    LoopConfig::new().max_tasks(0).max_timers(0).max_futures(0);
const MAX_WORKERS: u32 = 1024;

/// Builds a server: a listener, and the loops that serve it. Most programs start here.
///
/// Each loop is a *worker* with its own thread. A single worker accepts connections itself, and
/// several share them as [`Distribution`] describes. Each connection gets a [`Handler`], or with
/// `run_async` a task.
///
/// ```
/// use std::time::Duration;
///
/// use bareloop::{Channel, Handler, Result, Server};
///
/// struct Echo;
///
/// impl Handler for Echo {
///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
///         channel.write(bytes)
///     }
/// }
///
/// fn main() -> Result<()> {
///     // Port 0 takes any free port. This returns after SIGINT or SIGTERM.
///     Server::bind("127.0.0.1:0")?
///         .workers(2)
/// #       .on_start(|_, context| Ok(context.stop()))
///         .shutdown_on_signals(Duration::from_secs(2), Duration::from_secs(15))
///         .run(|| Echo)
/// }
/// ```
#[must_use]
pub struct Server<P: Platform = Native, O = ()> {
    pub(super) listener: Listener<P>,
    /// Those of the other services, by their numbers.
    pub(super) sources: [Option<Source<P>>; MAX_SERVICES],
    pub(super) async_listener: Option<Listener<P>>,
    pub(crate) plan: Plan<P>,
    pub(crate) observers: Arc<dyn Fn(u32) -> O + Send + Sync>,
}

type SetUp = dyn Fn(u32, &mut Context<'_>) -> Result<()> + Send + Sync;

/// Everything but the listener, for each thread to have a copy of.
#[derive(Clone)]
pub(crate) struct Plan<P: Platform> {
    platform: P,
    options: SocketOptions,
    pub(crate) name: String,
    pub(super) workers: u32,
    distribution: Distribution,
    loops: Option<LoopConfig>,
    /// For the whole server, and for each worker once the plan has been fitted to its memory.
    pub(super) channels: ChannelConfig,
    pub(super) each: ChannelConfig,
    pub(super) max_connections: Option<u32>,
    pub(super) budget: Option<usize>,
    pub(super) listeners: usize,
    pub(super) datagram_sockets: usize,
    /// What the process may use. It is asked for once, so that every worker gets the same.
    pub(super) allowance: usize,
    on_error: Vec<Arc<dyn Fn(Activity, Error) + Send + Sync>>,
    on_start: Vec<Arc<SetUp>>,
    #[cfg(all(feature = "record", feature = "std"))]
    pub(super) recording: Option<crate::record::Recording>,
    /// The quiet period and the timeout of a shutdown that a signal begins.
    grace: Option<(Duration, Duration)>,
    signalled_end: Option<Arc<SignalledEnd<P>>>,
}

/// The listeners of a server that is about to start.
pub(crate) struct Listeners<P: Platform> {
    pub(crate) address: Address,
    /// One entry for each service.
    pub(crate) boss: Option<Vec<Option<Listener<P>>>>,
    /// One entry for each worker.
    pub(crate) workers: Vec<Sources<P>>,
}

/// What a worker opens.
pub(crate) struct Sources<P: Platform> {
    /// Each with its service.
    pub(super) channels: Vec<(u8, Source<P>)>,
    pub(super) tasks: Option<Listener<P>>,
}

/// The listener of a worker that has one service, unless that has a boss.
pub(super) fn only_listener<P: Platform>(mut sources: Sources<P>) -> Option<Listener<P>> {
    if let (_, Source::Listener(listener)) = sources.channels.pop()? {
        Some(listener)
    } else {
        None
    }
}

impl Server {
    /// Listens on `address`. Clients can connect from now on, and wait in the kernel's backlog
    /// until the server starts.
    ///
    /// Fails as [`Listener::bind`] does.
    pub fn bind(address: impl ToAddress) -> Result<Self> {
        Self::bind_with(&Native, address, SocketOptions::new())
    }

    /// Serves a listener that is open already, such as an [inherited](Listener::inherited) one.
    pub fn from_listener(listener: Listener) -> Self {
        Self::from_listener_with(&Native, listener)
    }
}

impl<P: Platform> Server<P> {
    /// Works like [`Server::bind`], with a choice of platform and options.
    pub fn bind_with(
        platform: &P,
        address: impl ToAddress,
        options: SocketOptions,
    ) -> Result<Self> {
        let listener = Listener::bind_with(platform, address, options)?;
        let mut server = Self::from_listener_with(platform, listener);
        server.plan.options = options;
        Ok(server)
    }

    /// Works like [`Server::from_listener`], with a choice of platform.
    pub fn from_listener_with(platform: &P, listener: Listener<P>) -> Self {
        let plan = Plan {
            platform: platform.clone(),
            options: SocketOptions::new(),
            name: "bareloop".into(),
            workers: 1,
            distribution: Distribution::RoundRobin,
            loops: None,
            channels: ChannelConfig::new(),
            each: ChannelConfig::new(),
            max_connections: None,
            budget: None,
            listeners: 1,
            datagram_sockets: 0,
            allowance: platform.memory_allowance(),
            on_error: Vec::new(),
            on_start: Vec::new(),
            #[cfg(all(feature = "record", feature = "std"))]
            recording: None,
            grace: None,
            signalled_end: None,
        };
        Self {
            listener,
            sources: [const { None }; _],
            async_listener: None,
            plan,
            observers: Arc::new(|_| ()),
        }
    }

    /// Gives each worker an observer. `make` is called on the worker's thread, with its number. A
    /// server has one observer, which can be a pair.
    pub fn observer<T: Observer>(
        self,
        make: impl Fn(u32) -> T + Send + Sync + 'static,
    ) -> Server<P, T> {
        self.observed_by(make)
    }
}

impl<P: Platform, O> Server<P, O> {
    pub(super) fn observed_by<T>(
        self,
        make: impl Fn(u32) -> T + Send + Sync + 'static,
    ) -> Server<P, T> {
        let Self { listener, sources, async_listener, plan, .. } = self;
        Server { listener, sources, async_listener, plan, observers: Arc::new(make) }
    }

    /// Sets how many loops serve connections, from 1 to 1024. The default is 1.
    pub fn workers(mut self, workers: u32) -> Self {
        self.plan.workers = workers;
        self
    }

    /// Sets how several workers get their connections. The default is [`Distribution::RoundRobin`].
    pub fn distribution(mut self, distribution: Distribution) -> Self {
        self.plan.distribution = distribution;
        self
    }

    /// Sets the name of the threads, which are called `NAME-boss`, `NAME-0`, `NAME-1` and so on.
    /// The default is `bareloop`.
    pub fn name(mut self, name: &str) -> Self {
        self.plan.name = name.replace('\0', "");
        self
    }

    /// Configures each worker's loop.
    pub fn loop_config(mut self, config: LoopConfig) -> Self {
        self.plan.loops = Some(config);
        self
    }

    /// Configures each worker's channels. `max_connections` and `spare_channels` are for
    /// the whole server, and each worker gets its share, rounded up.
    pub fn channel_config(mut self, config: ChannelConfig) -> Self {
        self.plan.channels = config;
        self
    }

    /// How many connections the whole server takes before it pauses. The default is 1024, or as
    /// many as fit in a smaller [budget](Self::memory_budget). This is the setting of that name in [`Self::channel_config`], and takes its place.
    /// It also bounds an async server.
    pub fn max_connections(mut self, connections: u32) -> Self {
        self.plan.max_connections = Some(connections);
        self
    }

    /// Gives every loop an [error hook](EventLoop::on_error). Several are called in turn.
    pub fn on_error(mut self, hook: impl Fn(Activity, Error) + Send + Sync + 'static) -> Self {
        self.plan.on_error.push(Arc::new(hook));
        self
    }

    /// Calls `set_up` on each worker's loop before its first turn, with the worker's number. It can
    /// set timers, add watches and make connections. An error fails the server's start. Several are called
    /// in turn.
    pub fn on_start(
        mut self,
        set_up: impl Fn(u32, &mut Context<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.plan.on_start.push(Arc::new(set_up));
        self
    }

    /// Makes the running server respond to SIGINT and SIGTERM. The first signal [shuts it down
    /// gracefully](ServerHandle::shutdown), and a second [stops](ServerHandle::stop) it at once.
    /// Each worker gets one more timer slot for this.
    pub fn shutdown_on_signals(mut self, quiet_period: Duration, timeout: Duration) -> Self {
        self.plan.grace = Some((quiet_period, timeout));
        self
    }

    /// Returns the address that it listens on.
    pub fn local_address(&self) -> Result<Address> {
        self.listener.local_address()
    }

    /// The plan must have been fitted to its memory.
    pub(crate) fn into_listeners(self) -> Result<(Plan<P>, Listeners<P>)> {
        let Self { listener, mut sources, async_listener, mut plan, .. } = self;
        let end = plan.grace.map(|grace| SignalledEnd::new(&plan.platform, grace));
        plan.signalled_end = end.transpose()?.map(Arc::new);
        let address = listener.local_address()?;
        sources[0] = Some(Source::Listener(listener));
        let mut boss: Option<Vec<_>> =
            plan.has_boss().then(|| sources.iter().map(|_| None).collect());
        let mut workers: Vec<_> = (0..plan.workers).map(|_| Vec::new()).collect();
        for (service, source) in (0..).zip(sources).filter_map(|(at, it)| Some((at, it?))) {
            match (source, &mut boss) {
                (Source::Listener(listener), Some(boss)) => {
                    boss[usize::from(service)] = Some(plan.limit(listener, plan.channels)?)
                }
                (Source::Listener(listener), None) => {
                    for own in &mut workers[1..] {
                        let twin =
                            if service == 0 { plan.twin(&listener) } else { listener.duplicate() };
                        own.push((service, Source::Listener(plan.limit(twin?, plan.each)?)));
                    }
                    workers[0].push((service, Source::Listener(plan.limit(listener, plan.each)?)));
                }
                (one, _) => {
                    workers[usize::from(service) % plan.workers as usize].push((service, one))
                }
            }
        }
        let complete = |channels| {
            Ok(Sources {
                channels,
                tasks: async_listener.as_ref().map(Listener::duplicate).transpose()?,
            })
        };
        let workers = workers.into_iter().map(complete).collect::<Result<_>>()?;
        Ok((plan, Listeners { address, boss, workers }))
    }
}

impl<P: Platform> Plan<P> {
    /// Opens another listener on the same port, with which the kernel divides the clients.
    fn twin(&self, listener: &Listener<P>) -> Result<Listener<P>> {
        if !(listener.is_tcp && P::Poller::balances_listeners(&self.platform)) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "only Linux divides connections by SO_REUSEPORT, and only for TCP",
            ));
        }
        // Linux lets a listening socket start to share its port.
        SocketOptions::new().reuse_port(true).apply(&listener.fd)?;
        Listener::bind_with(
            &self.platform,
            listener.local_address()?,
            self.options.reuse_port(true),
        )
    }

    /// Keeps what the kernel holds for a listener within the budget, if there is one.
    pub(super) fn limit(
        &self,
        listener: Listener<P>,
        serving: ChannelConfig,
    ) -> Result<Listener<P>> {
        if self.budget.is_some() {
            limit_buffers(&listener.fd, self.each.socket_buffers);
            // Unless a send buffer holds several segments, each waits for a delayed acknowledgement. Those of
            // loopback are 64 KiB.
            let segment = (self.each.socket_buffers / 12).clamp(1200, 32_767);
            _ = listener.fd.set(Setting::MaxSegment(segment as u16));
            listener.fd.listen(self.backlog(serving.max_connections)).during("listen")?;
        }
        Ok(listener)
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(1..=MAX_WORKERS).contains(&self.workers) {
            return Err(Error::invalid("workers must be from 1 to 1024"));
        } else if self.has_boss() && self.worker_loop(self.each).max_tasks == 0 {
            return Err(NO_TASKS);
        }
        self.channels.check()
    }

    /// The connections that wait to be accepted have buffers too, so a budget allows only so many.
    pub(super) fn backlog(&self, connections: u32) -> u32 {
        self.options.backlog.unwrap_or(connections / 2 / self.listeners as u32 + 16)
    }

    pub(super) fn has_boss(&self) -> bool {
        self.workers > 1 && self.distribution != Distribution::ReusePort
    }

    /// The loop of a worker that has these channels. A budget allows it two timers for each.
    pub(super) fn worker_loop(&self, each: ChannelConfig) -> LoopConfig {
        let frugal = LoopConfig::new().max_timers(each.slots().saturating_mul(2).max(64));
        let loops = self.loops.or(self.budget.map(|_| frugal)).unwrap_or_default();
        loops.max_timers(loops.max_timers.saturating_add(self.grace.is_some().into()))
    }

    fn with_hook<S: Service<P>, O: Observer>(
        &self,
        mut event_loop: EventLoop<S, P, O>,
    ) -> EventLoop<S, P, O> {
        if let hooks = self.on_error.clone()
            && !hooks.is_empty()
        {
            event_loop.on_error(move |activity, error| {
                hooks.iter().for_each(|hook| hook(activity, error))
            });
        }
        event_loop
    }

    /// Gives a worker what it has whatever it serves: the error hook, and the watch for signals.
    pub(super) fn equip<S: Service<P>, O: Observer>(
        &self,
        event_loop: EventLoop<S, P, O>,
    ) -> Result<EventLoop<S, P, O>> {
        let mut event_loop = self.with_hook(event_loop);
        self.signalled_end.clone().map(|end| end.watch(&mut event_loop.context())).transpose()?;
        Ok(event_loop)
    }

    pub(crate) fn set_up(&self, number: u32, context: &mut Context<'_>) -> Result<()> {
        self.on_start.iter().try_for_each(|set_up| set_up(number, context))
    }

    /// To be called once every loop has been built.
    pub(crate) fn note_start(&self, server: &ServerHandle) {
        self.signalled_end.iter().for_each(|end| end.advance(0, Some(server.clone())));
    }

    pub(crate) fn boss<O: Observer>(
        &self,
        observer: O,
        mut listeners: Vec<Option<Listener<P>>>,
        workers: &[Handle],
    ) -> Result<EventLoop<Boss<P>, P, O>> {
        let builder = self.builder(observer).config(BOSS_CONFIG);
        Ok(self.with_hook(builder.boss_of(
            &mut listeners,
            workers,
            self.channels.max_connections,
            self.distribution,
        )?))
    }

    /// The builder of a worker's loop.
    pub(super) fn worker<O: Observer>(&self, observer: O) -> Builder<P, O> {
        self.builder(observer).config(self.worker_loop(self.each))
    }

    fn builder<O: Observer>(&self, observer: O) -> Builder<P, O> {
        EventLoop::builder().platform(self.platform.clone()).observer(observer)
    }
}

impl<P: Platform, O> fmt::Debug for Server<P, O> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Server")
            .field("listener", &self.listener)
            .field("workers", &self.plan.workers)
            .finish_non_exhaustive()
    }
}

/// What a server's workers serve.
pub(crate) trait Workload<P: Platform> {
    type Service: Service<P>;

    /// Builds a worker's loop, on that worker's thread.
    fn build<O: Observer>(
        &self,
        plan: &Plan<P>,
        observer: O,
        sources: Sources<P>,
    ) -> Result<EventLoop<Self::Service, P, O>>;
}

/// Channels, whose handlers come from this factory.
pub(crate) struct Handlers<F>(pub(crate) Arc<F>);

impl<H: Handler, F: Fn() -> H + 'static, P: Platform> Workload<P> for Handlers<F> {
    type Service = Channels<H, Box<dyn FnMut() -> H>, P>;

    fn build<O: Observer>(
        &self,
        plan: &Plan<P>,
        observer: O,
        sources: Sources<P>,
    ) -> Result<EventLoop<Self::Service, P, O>> {
        let (builder, factory) = (plan.worker(observer), self.0.clone());
        let mut event_loop = builder.serve(plan.each, Box::new(move || factory()) as _)?;
        only_listener(sources).map(|listener| event_loop.listen(listener)).transpose()?;
        plan.equip(event_loop)
    }
}

/// A way to start a server on real threads, whatever its observer.
#[cfg(feature = "std")]
pub(super) trait Start {
    type Output;

    fn start<O: Observer + 'static>(self, server: Server<Native, O>) -> Result<Self::Output>;
}
