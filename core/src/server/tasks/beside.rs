//! An async service beside a server's channels. Each worker accepts from its own handle to the listener.

use super::service::accept_in_task;
use crate::channel::Services;
use crate::error::Result;
use crate::event_loop::{EventLoop, STOPPED, Service};
use crate::net::Listener;
use crate::observe::Observer;
use crate::server::services::{AsyncPart, Grant};
use crate::sys::Platform;
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig, Tasks};

pub struct AsyncService<F, const SIZE: usize>(RuntimeConfig<SIZE>, F);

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
    ) -> Services<L, P, AsyncService<F, SIZE>>
    where
        F: Fn(Runtime<P, SIZE>) -> H,
        H: AsyncFn(AsyncStream<P>) -> T + 'static,
    {
        let Self { list, sources, .. } = self;
        Services {
            list,
            sources,
            tasks: AsyncService(config, factory),
            async_listener: Some(listener),
        }
    }
}

impl<F, H, T: Outcome, P: Platform, const SIZE: usize> AsyncPart<P> for AsyncService<F, SIZE>
where
    F: Fn(Runtime<P, SIZE>) -> H,
    H: AsyncFn(AsyncStream<P>) -> T + 'static,
{
    type Around<S: Service<P> + 'static> = Tasks<S, P>;

    fn needs(&self, grant: Grant) -> (usize, u32) {
        let config = grant.runtime(self.0, 1);
        (config.for_own_memory().memory_size::<P>(), config.max_sockets)
    }

    fn add_to<S: Service<P> + 'static, O: Observer>(
        &self,
        event_loop: EventLoop<S, P, O>,
        grant: Grant,
        listener: Option<Listener<P>>,
    ) -> Result<EventLoop<Tasks<S, P>, P, O>> {
        let (event_loop, runtime) = event_loop.with_runtime(grant.runtime(self.0, 1))?;
        let (listener, handler) = (listener.ok_or(STOPPED)?, self.1(runtime.clone()));
        accept_in_task(&runtime, listener, grant.each.max_connections, handler)?;
        Ok(event_loop)
    }
}
