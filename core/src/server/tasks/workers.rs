//! The workers of a server that gives connections async tasks, alone or beside its channels.

use super::service::Spawning;
use crate::channel::{ChannelConfig, Services};
use crate::error::{Error, Result};
use crate::event_loop::{EventLoop, Service};
use crate::io::Acceptor;
use crate::net::Listener;
use crate::observe::Observer;
use crate::server::builder::Server;
use crate::server::listeners::{Sources, only_listener};
use crate::server::plan::Plan;
use crate::server::services::{AsyncPart, Grant};
use crate::server::workload::Workload;
use crate::sys::Platform;
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig};

impl<P: Platform, O> Server<P, O> {
    /// Returns the bytes that an async server with these settings will reserve, as
    /// [`Self::memory_size`] does for one with handlers.
    ///
    /// ```
    /// use bareloop::{Server, task::RuntimeConfig};
    ///
    /// let server = Server::bind("127.0.0.1:0")?.memory_budget(8 << 20);
    /// assert!(server.memory_size_async(RuntimeConfig::new()) < 8 << 20);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn memory_size_async<const SIZE: usize>(&self, config: RuntimeConfig<SIZE>) -> usize {
        let mut plan = self.plan.clone();
        _ = plan.fit_async(config);
        plan.reserved(plan.each, plan.grant().needs::<P, SIZE>(config).0)
    }
}

impl<L, P: Platform> Services<L, P> {
    /// Adds a service that gives each client of `listener` an async task, as a server's `serve_async`
    /// does. There can be one such service, and only in a [`Server`](crate::Server).
    ///
    /// Its clients take nothing from the other services, since each worker's runtime has tasks and
    /// sockets for `max_connections` of its own.
    ///
    /// ```
    /// use bareloop::task::{AsyncStream, RuntimeConfig};
    /// use bareloop::{Listener, Server, Services, pipeline::Pipeline};
    ///
    /// let greet = async |mut stream: AsyncStream| stream.write_all(b"hello").await;
    /// let services = Services::new(Pipeline::new)
    ///     .listen_async(Listener::bind("127.0.0.1:0")?, RuntimeConfig::new(), move |_| greet);
    /// let server = Server::bind("127.0.0.1:0")?.serve_all(services)?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn listen_async<F, H, T: Outcome, const SIZE: usize>(
        self,
        listener: Listener<P>,
        config: RuntimeConfig<SIZE>,
        factory: F,
    ) -> Services<L, P, Functions<F, SIZE>>
    where
        F: Fn(Runtime<P, SIZE>) -> H,
        H: AsyncFn(AsyncStream<P>) -> T + 'static,
    {
        let Self { list, sources, .. } = self;
        Services {
            list,
            sources,
            tasks: Functions(config, factory),
            async_listener: Some(listener),
        }
    }
}

impl Grant {
    /// `config`, with a socket and a task more for each connection.
    fn runtime<const SIZE: usize>(self, config: RuntimeConfig<SIZE>) -> RuntimeConfig<SIZE> {
        let mut config =
            config.with_connections(self.each.max_connections, self.is_frugal, self.batch);
        config.socket_buffers = self.each.socket_buffers;
        config.datagram_budget = self.each.datagram_budget;
        config
    }

    /// The bytes and the sockets of a worker's runtime and its listener.
    fn needs<P: Platform, const SIZE: usize>(self, config: RuntimeConfig<SIZE>) -> (usize, u32) {
        let config = self.runtime(config).for_own_memory();
        (
            config.memory_size::<P>().saturating_add(Acceptor::<P>::memory_size(1)),
            config.max_sockets,
        )
    }
}

impl<P: Platform> Plan<P> {
    /// Settles the sizes of workers that have only a runtime.
    pub(crate) fn fit_async<const SIZE: usize>(
        &mut self,
        config: RuntimeConfig<SIZE>,
    ) -> Result<()> {
        if self.channels.max_connections(1) != ChannelConfig::new().max_connections(1) {
            return Err(Error::invalid(
                "an async server has no channels, so its channel_config can set only max_connections",
            ));
        }
        let grant = self.grant();
        self.divide(&|each| Grant { each, ..grant }.needs::<P, SIZE>(config), 0).map(drop)
    }
}

/// Async functions, which a factory makes for each runtime.
pub struct Functions<F, const SIZE: usize>(pub(crate) RuntimeConfig<SIZE>, pub(crate) F);

/// Beside channels, each worker accepts from its own handle to the listener.
impl<F, H, T: Outcome, P: Platform, const SIZE: usize> AsyncPart<P> for Functions<F, SIZE>
where
    F: Fn(Runtime<P, SIZE>) -> H,
    H: AsyncFn(AsyncStream<P>) -> T + 'static,
{
    type Around<S: Service<P> + 'static> = Spawning<S, H, P, SIZE>;

    fn needs(&self, grant: Grant) -> (usize, u32) {
        grant.needs::<P, SIZE>(self.0)
    }

    fn add_to<S: Service<P> + 'static, O: Observer>(
        &self,
        event_loop: EventLoop<S, P, O>,
        grant: Grant,
        listener: Option<Listener<P>>,
    ) -> Result<EventLoop<Self::Around<S>, P, O>> {
        event_loop.with_spawner(
            grant.runtime(self.0),
            grant.each.max_connections,
            listener,
            &self.1,
        )
    }
}

impl<F, P: Platform, const SIZE: usize> Workload<P> for Functions<F, SIZE>
where
    Self: AsyncPart<P>,
{
    type Service = <Self as AsyncPart<P>>::Around<()>;

    fn build<O: Observer>(
        &self,
        plan: &Plan<P>,
        observer: O,
        sources: Sources<P>,
    ) -> Result<EventLoop<Self::Service, P, O>> {
        let event_loop = plan.equip(plan.worker(observer).build()?)?;
        self.add_to(event_loop, plan.grant(), only_listener(sources))
    }
}
