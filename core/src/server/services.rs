//! The workers of a server that has several services.

use alloc::sync::Arc;

use super::builder::Server;
use super::listeners::Sources;
use super::plan::Plan;
use super::workload::Workload;
use crate::channel::{Channels, Factories, ServiceList, Services, Source};
use crate::error::Result;
use crate::event_loop::{EventLoop, Service};
use crate::net::Listener;
use crate::observe::Observer;
use crate::sys::Platform;

/// The part of a [`Services`]' type that names its async service, if it has one.
///
/// You do not implement this trait, and its items are not part of the API. It lets one function make the
/// services for a server and for its tests in the simulator:
///
/// ```
/// use bareloop::task::{AsyncStream, RuntimeConfig};
/// use bareloop::{AsyncPart, Listener, Platform, Server, ServiceList, Services, pipeline::Pipeline};
///
/// fn services<P: Platform>(admin: Listener<P>) -> Services<impl ServiceList, P, impl AsyncPart<P>> {
///     let greet = async |mut stream: AsyncStream<P>| stream.write_all(b"hello").await;
///     Services::new(Pipeline::new).listen_async(admin, RuntimeConfig::new(), move |_| greet)
/// }
///
/// Server::bind("127.0.0.1:0")?.serve_all(services(Listener::bind("127.0.0.1:0")?))?;
/// # Ok::<(), bareloop::Error>(())
/// ```
pub trait AsyncPart<P: Platform> {
    #[doc(hidden)]
    type Around<S: Service<P> + 'static>: Service<P> + 'static;

    /// The bytes and the sockets that it needs on a worker of so many connections.
    #[doc(hidden)]
    fn needs(&self, _: Grant) -> (usize, u32) {
        (0, 0)
    }

    #[doc(hidden)]
    fn add_to<S: Service<P> + 'static, O: Observer>(
        &self,
        event_loop: EventLoop<S, P, O>,
        grant: Grant,
        listener: Option<Listener<P>>,
    ) -> Result<EventLoop<Self::Around<S>, P, O>>;
}

/// What a worker has been granted.
#[derive(Clone, Copy)]
pub struct Grant {
    pub(super) each: crate::channel::ChannelConfig,
    pub(super) is_frugal: bool,
    /// The default `datagram_batch` of its runtime.
    pub(super) batch: Option<u32>,
}

impl<P: Platform> Plan<P> {
    pub(super) fn grant(&self) -> Grant {
        let batch = self.datagram_batch(self.spare_datagrams > 0);
        Grant { each: self.each, is_frugal: self.budget.is_some(), batch }
    }
}

impl<P: Platform> AsyncPart<P> for () {
    type Around<S: Service<P> + 'static> = S;

    fn add_to<S: Service<P> + 'static, O: Observer>(
        &self,
        event_loop: EventLoop<S, P, O>,
        _: Grant,
        _: Option<Listener<P>>,
    ) -> Result<EventLoop<S, P, O>> {
        Ok(event_loop)
    }
}

pub(crate) struct Several<L, T>(Arc<L>, T);

impl<P: Platform, O> Server<P, O> {
    /// Takes the services' sockets, and settles the sizes of each worker.
    pub(crate) fn fit_all<L: ServiceList, T: AsyncPart<P>>(
        &mut self,
        services: Services<L, P, T>,
    ) -> Result<Several<L, T>> {
        let (Services { list, sources, tasks, async_listener }, plan) = (services, &mut self.plan);
        let count = |is: fn(&&Source<P>) -> bool| sources.iter().flatten().filter(is).count();
        plan.listeners +=
            count(|it| matches!(it, Source::Listener(_))) + async_listener.iter().len();
        plan.channels = plan.channels.for_services::<L>();
        plan.datagram_services = count(|it| matches!(it, Source::Datagram(_)));
        plan.has_async_service = async_listener.is_some();
        let grant = plan.grant();
        plan.fit_beside::<L::Handler>(&|each| tasks.needs(Grant { each, ..grant }))?;
        self.async_listener = async_listener.map(|it| plan.limit(it, plan.channels)).transpose()?;
        self.sources = sources;
        Ok(Several(list.into(), tasks))
    }
}

impl<L: ServiceList + 'static, T: AsyncPart<P>, P: Platform> Workload<P> for Several<L, T> {
    type Service = T::Around<Channels<L::Handler, Factories<Arc<L>>, P>>;

    fn build<O: Observer>(
        &self,
        plan: &Plan<P>,
        observer: O,
        sources: Sources<P>,
    ) -> Result<EventLoop<Self::Service, P, O>> {
        let (builder, mut each) = (plan.worker(observer), plan.each);
        // The budget has paid for this worker's datagram services, beside its spare sockets.
        let own = sources.channels.iter().filter(|it| matches!(it.1, Source::Datagram(_)));
        each.datagram_budget.sockets =
            each.datagram_budget.sockets.saturating_add(own.count() as u32);
        let event_loop = builder.serve_list(each, self.0.clone(), sources.channels)?;
        plan.equip(self.1.add_to(event_loop, plan.grant(), sources.tasks)?)
    }
}
