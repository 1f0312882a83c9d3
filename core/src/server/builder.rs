//! A server's settings.

use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use super::boss::Distribution;
use super::plan::Plan;
use crate::address::{Address, ToAddress};
use crate::channel::{ChannelConfig, MAX_SERVICES, Source};
use crate::error::{Error, Result};
use crate::event_loop::{Context, LoopConfig};
use crate::net::{Listener, SocketOptions};
use crate::observe::{Activity, Observer};
use crate::sys::{Native, Platform};

/// Builds a server: a listener, and the loops that serve it. Most programs start here.
///
/// Each loop is a *worker* with its own thread. A single worker accepts connections itself, and
/// several share them as [`Distribution`] describes. Each connection gets a [`Handler`](crate::Handler), or with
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
        Self {
            listener,
            sources: [const { None }; _],
            async_listener: None,
            plan: Plan::new(platform),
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

    /// Configures each worker's loop. A second call replaces the first.
    pub fn loop_config(mut self, config: LoopConfig) -> Self {
        self.plan.loops = Some(config);
        self
    }

    /// Configures each worker's channels. `max_connections` and `spare_channels` are for
    /// the whole server, and each worker gets its share, rounded up. A second call replaces the first.
    pub fn channel_config(mut self, config: ChannelConfig) -> Self {
        self.plan.channels = config;
        self
    }

    /// How many connections the whole server takes before it pauses. The default is 1024, or as
    /// many as fit in a smaller [budget](Self::memory_budget). It wins over the setting of that name in
    /// [`Self::channel_config`], in either order. It also bounds an async server.
    pub fn max_connections(mut self, connections: u32) -> Self {
        self.plan.max_connections = Some(connections);
        self
    }

    /// Has a [memory budget](Self::memory_budget) pay for so many datagram sockets that each worker
    /// adopts itself. Adopting more at once fails with `Full`. The default is 0. Without a budget
    /// there is no limit, and a [datagram service](crate::Services::datagram) is always paid for.
    ///
    /// With or without a budget, it also reserves the buffers in which datagrams
    /// [share system calls](crate::ChannelConfig::datagram_batch). A server that has no such buffers
    /// makes a call for each datagram.
    ///
    /// A worker that has both channels and an async service gets this many for each of the two.
    ///
    /// A closed channel keeps its place until its handler's `closed` has returned. So to replace a socket
    /// within one callback, allow one more. This pays only for buffers: to have a slot for the channel
    /// while the server is full, set [`spare_channels`](crate::ChannelConfig::spare_channels) too.
    ///
    /// ```
    /// use bareloop::{Datagram, Server, pipeline::Pipeline};
    ///
    /// let server = Server::bind("127.0.0.1:0")?.memory_budget(8 << 20).spare_datagrams(1);
    /// server
    ///     .on_start(|_, context| Ok(context.adopt(Datagram::bind("127.0.0.1:0")?).map(drop)?))
    ///     .serve(Pipeline::new)?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn spare_datagrams(mut self, sockets: u32) -> Self {
        self.plan.spare_datagrams = sockets;
        self
    }

    /// Gives every loop an [error hook](crate::EventLoop::on_error). Several are called in turn.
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
    /// gracefully](crate::ServerHandle::shutdown), and a second [stops](crate::ServerHandle::stop) it
    /// at once. Each worker gets one more timer slot for this.
    pub fn shutdown_on_signals(mut self, quiet_period: Duration, timeout: Duration) -> Self {
        self.plan.grace = Some((quiet_period, timeout));
        self
    }

    /// Returns the address that it listens on.
    pub fn local_address(&self) -> Result<Address> {
        self.listener.local_address()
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
