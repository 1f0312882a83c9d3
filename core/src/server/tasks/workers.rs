//! The workers of a server that gives each connection an async task.

use super::service::TaskSpawner;
use crate::channel::ChannelConfig;
use crate::error::{Error, Result};
use crate::event_loop::EventLoop;
use crate::io::Acceptor;
use crate::observe::Observer;
use crate::server::builder::Server;
use crate::server::listeners::{Sources, only_listener};
use crate::server::plan::Plan;
use crate::server::services::Grant;
use crate::server::workload::Workload;
use crate::sys::Platform;
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig, Tasks};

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
        let fitted = plan.fit_async(config).unwrap_or(config);
        plan.reserved(plan.each, service_size::<P, SIZE>(fitted))
    }
}

fn service_size<P: Platform, const SIZE: usize>(config: RuntimeConfig<SIZE>) -> usize {
    config.for_own_memory().memory_size::<P>().saturating_add(Acceptor::<P>::memory_size(1))
}

impl Grant {
    /// `config`, with a socket and a task more for each connection and for each of `listeners`.
    pub(super) fn runtime<const SIZE: usize>(
        self,
        config: RuntimeConfig<SIZE>,
        listeners: u32,
    ) -> RuntimeConfig<SIZE> {
        let sockets = self.each.max_connections.saturating_add(listeners);
        let mut config = config.with_connections(sockets, self.is_frugal, self.batch);
        config.socket_buffers = self.each.socket_buffers;
        config.datagram_budget = self.each.datagram_budget;
        config
    }
}

impl<P: Platform> Plan<P> {
    /// Returns the settings of each worker's runtime.
    pub(crate) fn fit_async<const SIZE: usize>(
        &mut self,
        config: RuntimeConfig<SIZE>,
    ) -> Result<RuntimeConfig<SIZE>> {
        if self.channels.max_connections(1) != ChannelConfig::new().max_connections(1) {
            return Err(Error::invalid(
                "an async server has no channels, so its channel_config can set only max_connections",
            ));
        }
        let grant = self.grant();
        let sized = |each: ChannelConfig| Grant { each, ..grant }.runtime(config, 0);
        self.divide(&|each| (service_size::<P, SIZE>(sized(each)), sized(each).max_sockets), 0)?;
        Ok(sized(self.each))
    }
}

/// Async functions, which a factory makes for each runtime. The settings must have been [fitted](Plan::fit_async).
pub(crate) struct Functions<F, const SIZE: usize>(pub(crate) RuntimeConfig<SIZE>, pub(crate) F);

impl<F, H, T: Outcome, P: Platform, const SIZE: usize> Workload<P> for Functions<F, SIZE>
where
    F: Fn(Runtime<P, SIZE>) -> H,
    H: AsyncFn(AsyncStream<P>) -> T + 'static,
{
    type Service = Tasks<TaskSpawner<H, P, SIZE>, P>;

    fn build<O: Observer>(
        &self,
        plan: &Plan<P>,
        observer: O,
        sources: Sources<P>,
    ) -> Result<EventLoop<Self::Service, P, O>> {
        let listener = only_listener(sources);
        let (builder, size) = (plan.worker(observer), Acceptor::<P>::memory_size(1));
        let mut event_loop = builder.build_with(size, |memory, _, handle| {
            TaskSpawner::new(memory, handle.clone(), plan.each.max_connections, listener.is_none())
        })?;
        listener.map(|listener| event_loop.service.acceptor.add(0, listener)).transpose()?;
        let (event_loop, runtime) = event_loop.with_runtime(self.0)?;
        let (mut event_loop, handler) = (plan.equip(event_loop)?, self.1(runtime.clone()));
        event_loop.service.inner.serving = Some((runtime, handler.into()));
        Ok(event_loop)
    }
}
