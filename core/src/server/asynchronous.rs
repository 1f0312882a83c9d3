//! The workers of a server that gives each connection an async task.

use super::builder::{Plan, Server};
use super::reception::Reception;
use crate::channel::ChannelConfig;
use crate::error::Result;
use crate::event_loop::{Context, EventLoop};
use crate::net::Listener;
use crate::observe::Observer;
use crate::sys::Platform;
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig, Tasks};

pub(crate) type AsyncWorker<P, O> = EventLoop<Tasks<Reception<P>, P>, P, O>;

impl<P: Platform, O> Server<P, O> {
    /// Returns the bytes that an async server with these settings will reserve, as
    /// [`Self::memory_size`] does for one with handlers.
    pub fn memory_size_async<const SIZE: usize>(&self, config: RuntimeConfig<SIZE>) -> usize {
        let mut plan = self.plan.clone();
        let fitted = plan.fit_async(config).unwrap_or(config);
        plan.reserved(plan.each, service_size::<P, SIZE>(fitted))
    }
}

fn service_size<P: Platform, const SIZE: usize>(config: RuntimeConfig<SIZE>) -> usize {
    config.for_own_memory().memory_size::<P>().saturating_add(Reception::<P>::MEMORY_SIZE)
}

impl<P: Platform> Plan<P> {
    /// Returns the settings of each worker's runtime.
    pub(crate) fn fit_async<const SIZE: usize>(
        &mut self,
        config: RuntimeConfig<SIZE>,
    ) -> Result<RuntimeConfig<SIZE>> {
        let is_frugal = self.budget.is_some();
        let sized = |each: ChannelConfig| config.with_connections(each.max_connections, is_frugal);
        self.divide(&|each| (service_size::<P, SIZE>(sized(each)), sized(each).max_sockets))?;
        let mut config = sized(self.each);
        config.socket_buffers = self.each.socket_buffers;
        Ok(config)
    }

    /// `config` must be what [`Self::fit_async`] has returned.
    pub(crate) fn async_worker<H, T: Outcome, O: Observer, const SIZE: usize>(
        &self,
        observer: O,
        listener: Option<Listener<P>>,
        config: RuntimeConfig<SIZE>,
        factory: impl FnOnce(Runtime<P, SIZE>) -> H,
    ) -> Result<AsyncWorker<P, O>>
    where
        H: AsyncFn(AsyncStream<P>) -> T + 'static,
    {
        let (builder, seats) =
            (self.builder(observer).config(self.worker_loop(self.each)), self.each.max_connections);
        let mut event_loop = builder.build_with(Reception::<P>::MEMORY_SIZE, |memory, _, _| {
            Reception::new(memory, seats, listener.is_none())
        })?;
        listener.map(|listener| event_loop.service.acceptor.add(listener)).transpose()?;
        let (event_loop, runtime) = event_loop.with_runtime(config)?;
        let (mut event_loop, handler) = (self.equip(event_loop)?, factory(runtime.clone()));
        let Context { service, .. } = event_loop.context();
        let reception = service.value.downcast_mut::<Reception<P>>();
        reception.expect("a runtime lends the service that it wraps").open(runtime, handler);
        Ok(event_loop)
    }
}
