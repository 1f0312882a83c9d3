//! Naming several services, and building a loop that has them.

use core::time::Duration;

use super::factory::Factories;
use super::list::{And, ServiceList};
use crate::address::{HostSpec, ToAddress};
use crate::channel::api::Channel;
use crate::channel::channels::Channels;
use crate::channel::config::ChannelConfig;
use crate::channel::handler::Handler;
use crate::channel::quotas::MAX_SERVICES;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{Builder, EventLoop};
use crate::net::{Datagram, Listener};
use crate::observe::Observer;
use crate::opaque::opaque_debug;
use crate::sys::{Native, Platform};

/// Where a service's channels come from.
pub(crate) enum Source<P: Platform> {
    Listener(Listener<P>),
    Datagram(Datagram<P>),
    /// With the timeout of its attempt at a shutdown, if it makes one.
    Upstream(Option<Duration>),
}

/// Up to 16 services, each with its own type of handler. They share their loops, their memory and
/// their shutdown.
///
/// Give them to a server's `run_all` or `serve_all`, or to [`Builder::serve_all`], which needs no heap.
///
/// The services that listen share `max_connections`. A quarter of that is divided among them as
/// reserves, so a service still takes clients while another is full.
///
/// ```
/// use bareloop::{Channel, Datagram, Handler, Listener, Result, Server, Services};
///
/// struct Echo;
///
/// impl Handler for Echo {
///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
///         channel.write(bytes)
///     }
/// }
///
/// struct Status;
///
/// impl Handler for Status {
///     fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
///         channel.write(b"running\n")
///     }
/// }
///
/// let services = Services::new(|| Echo)
///     .datagram(Datagram::bind("127.0.0.1:0")?, || Echo)
///     .listen(Listener::bind("127.0.0.1:0")?, || Status);
/// let server = Server::bind("127.0.0.1:0")?.serve_all(services)?;
/// # Ok::<(), bareloop::Error>(())
/// ```
#[must_use]
pub struct Services<L, P: Platform = Native, T = ()> {
    pub(crate) list: L,
    pub(crate) sources: [Option<Source<P>>; MAX_SERVICES],
    /// The async service, if there is one.
    pub(crate) tasks: T,
    pub(crate) async_listener: Option<Listener<P>>,
}

impl<H: Handler + 'static, F: Fn() -> H, P: Platform> Services<And<(), F>, P> {
    /// Starts with the main service. It gets the clients of the server's own listener, and any other
    /// channel for which no handler is named.
    pub fn new(factory: F) -> Self {
        let list = And { earlier: (), factory: Some(factory), upstream: None };
        Self { list, sources: [const { None }; _], tasks: (), async_listener: None }
    }
}

impl<L: ServiceList, P: Platform, T> Services<L, P, T> {
    fn and<F, A>(
        mut self,
        source: Option<Source<P>>,
        factory: Option<F>,
        upstream: Option<A>,
    ) -> Services<And<L, F, A>, P, T> {
        const { assert!((L::COUNT as usize) < MAX_SERVICES, "there can be 16 services at most") };
        self.sources[usize::from(L::COUNT)] = source;
        let Self { list: earlier, sources, tasks, async_listener } = self;
        Services { list: And { earlier, factory, upstream }, sources, tasks, async_listener }
    }

    /// Adds a service for the clients of `listener`. Every worker of a server takes some of them.
    pub fn listen<H: Handler + 'static, F: Fn() -> H>(
        self,
        listener: Listener<P>,
        factory: F,
    ) -> Services<And<L, F>, P, T> {
        self.and(Some(Source::Listener(listener)), Some(factory), None)
    }

    /// Adds a service of one channel, which is made of `socket`. It runs on one of a server's workers.
    pub fn datagram<H: Handler + 'static, F: Fn() -> H>(
        self,
        socket: Datagram<P>,
        factory: F,
    ) -> Services<And<L, F>, P, T> {
        self.and(Some(Source::Datagram(socket)), Some(factory), None)
    }

    /// Adds a service that keeps one connection to `address`, on one of a server's workers. Whenever
    /// that ends or cannot be made in 10 s, it connects again with a new handler, until a shutdown
    /// begins. A name is looked up each time. A malformed address makes the start fail with `InvalidInput`.
    ///
    /// An [`Error`] cannot hold an address. To log which upstream has failed, do so in [`Handler::error`].
    ///
    /// The time from one attempt to the next doubles from 100 ms to 10 s, and a random part of up to half
    /// is taken off. It starts afresh after a connection that has lasted 20 s.
    pub fn connect<H: Handler + 'static, F: Fn() -> H, A: ToAddress>(
        self,
        address: A,
        factory: F,
    ) -> Services<And<L, F, A>, P, T> {
        self.and(Some(Source::Upstream(None)), Some(factory), Some(address))
    }

    /// Works like [`Self::connect`], for an upstream that is owed something at the end. If it has no
    /// connection when a graceful shutdown begins, or is cut during that, it gets one last attempt at
    /// once. The shutdown waits up to `timeout` for that to connect.
    pub fn connect_to_the_end<H: Handler + 'static, F: Fn() -> H, A: ToAddress>(
        self,
        address: A,
        timeout: Duration,
        factory: F,
    ) -> Services<And<L, F, A>, P, T> {
        self.and(Some(Source::Upstream(Some(timeout))), Some(factory), Some(address))
    }

    /// Makes room for handlers of type `H`, which no service makes. See [`Channel::set_handler`].
    #[expect(clippy::type_complexity, reason = "each call adds to the type")]
    pub fn handler<H: Handler + 'static>(self) -> Services<And<L, fn() -> H>, P, T> {
        self.and(None, None, None)
    }

    /// Works like [`Self::handler`], for a type that cannot be written out, such as a pipeline's.
    /// `example` is not called.
    ///
    /// ```
    /// use bareloop::{Channel, Handler, Result, Services};
    /// # struct Echo;
    /// # impl Handler for Echo {
    /// #     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
    /// #         channel.write(bytes)
    /// #     }
    /// # }
    ///
    /// fn upstream() -> impl Handler {
    ///     Echo
    /// }
    ///
    /// let services = Services::new(|| Echo).handler_like(upstream);
    /// bareloop::Server::bind("127.0.0.1:0")?.serve_all(services)?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn handler_like<H: Handler + 'static, F: Fn() -> H>(
        self,
        example: F,
    ) -> Services<And<L, F>, P, T> {
        self.and(None, Some(example), None)
    }
}

opaque_debug!([L, P: Platform, T] Services<L, P, T>);

impl Channel<'_> {
    /// Gives a channel that has just been connected or adopted its handler, in place of one from the
    /// factory.
    ///
    /// Fails if the channel has a handler already, or the loop's [`Services`] have none of this type. A
    /// channel that has no handler is then reset.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use bareloop::{Channel, Handler, Result, Services};
    ///
    /// /// Passes each request on, over a connection of its own.
    /// struct Front;
    ///
    /// impl Handler for Front {
    ///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
    ///         let back = Back { client: channel.id() };
    ///         let mut context = channel.context();
    ///         let mut upstream = context.connect("127.0.0.1:9000", Duration::from_secs(5))?;
    ///         upstream.set_handler(back)?;
    ///         upstream.write(bytes)
    ///     }
    /// }
    ///
    /// struct Back {
    ///     client: bareloop::ChannelId,
    /// }
    ///
    /// impl Handler for Back {
    ///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
    ///         channel.context().channel(self.client).map_or(Ok(()), |mut client| client.write(bytes))
    ///     }
    /// }
    ///
    /// let services = Services::new(|| Front).handler::<Back>();
    /// let server = bareloop::Server::bind("127.0.0.1:0")?.serve_all(services)?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn set_handler<H: Handler + 'static>(&mut self, handler: H) -> Result<()> {
        if !self.connection().state.flags.any(Flags::NEW) {
            return Err(Error::invalid("the channel has a handler already"));
        } else if self.handlers.is_some_and(|all| all.set(self.index, &mut Some(handler))) {
            return Ok(());
        }
        self.abort();
        Err(Error::invalid("the loop has no room for this type: name it in `Services::handler`"))
    }
}

impl ChannelConfig {
    /// Has room for the listener or the channel of each service, beside what the user has asked for.
    pub(crate) const fn for_services<L: ServiceList>(self) -> Self {
        Self { services: L::COUNT as u32 - 1, ..self }
    }

    /// Works like [`Self::memory_size_for`], for the [`Services`] that `services` returns. It is not called.
    pub const fn memory_size_for_all<L: ServiceList, P: Platform>(
        &self,
        services: &impl FnOnce() -> Result<Services<L, P>>,
    ) -> usize {
        let _ = services;
        self.for_services::<L>().memory_size::<L::Handler>()
    }
}

/// Fails if no attempt could ever connect. A name, or the interface of a zone, may yet appear.
fn check_upstream(address: &dyn ToAddress) -> Result<()> {
    let is_name = matches!(address.host(), Some(HostSpec::Name(..)));
    match address.to_address() {
        Err(error) if error.kind() == ErrorKind::InvalidInput && !is_name => Err(error),
        _ => Ok(()),
    }
}

type LoopOf<L, P, O> = EventLoop<Channels<<L as ServiceList>::Handler, Factories<L>, P>, P, O>;

impl<P: Platform, O: Observer> Builder<P, O> {
    /// Builds a loop that serves several [`Services`]. The clients of [`EventLoop::listen`] go to the
    /// main one. Fails as [`Self::build`] does.
    ///
    /// ```
    /// use bareloop::pipeline::{Lines, Pipeline};
    /// use bareloop::*;
    ///
    /// fn services() -> Result<Services<impl ServiceList>> {
    ///     let lines = || Pipeline::new().decode(Lines::<80>::new());
    ///     Ok(Services::new(Pipeline::new).listen(Listener::bind("127.0.0.1:0")?, lines))
    /// }
    ///
    /// const CHANNELS: ChannelConfig = ChannelConfig::new().max_connections(8).shared_chunks(8);
    /// const SIZE: usize = LoopConfig::new().memory_size() + CHANNELS.memory_size_for_all(&services);
    /// static MEMORY: StaticMemory<SIZE> = StaticMemory::new();
    ///
    /// let mut event_loop = EventLoop::builder().memory(MEMORY.take()?).serve_all(CHANNELS, services()?)?;
    /// event_loop.listen(Listener::bind("127.0.0.1:0")?)?;
    /// # event_loop.context().stop();
    /// event_loop.run()?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn serve_all<L: ServiceList>(
        self,
        config: ChannelConfig,
        services: Services<L, P>,
    ) -> Result<LoopOf<L, P, O>> {
        let sources = (0..).zip(services.sources).filter_map(|(at, it)| Some((at, it?)));
        self.serve_list(config, services.list, sources)
    }

    pub(crate) fn serve_list<L: ServiceList>(
        self,
        config: ChannelConfig,
        list: L,
        sources: impl IntoIterator<Item = (u8, Source<P>)>,
    ) -> Result<LoopOf<L, P, O>> {
        (0..L::COUNT).filter_map(|service| list.upstream(service)).try_for_each(check_upstream)?;
        let config = config.for_services::<L>();
        let mut event_loop = self.serve_from(config, Factories::new(list))?;
        // A handler is given while another is borrowed, when the column cannot grow.
        event_loop.service.handlers.get_mut().grow_to(config.slots() as usize, || None);
        for (service, source) in sources {
            match source {
                Source::Listener(listener) => event_loop.listen_for(service, listener)?,
                Source::Datagram(socket) => {
                    event_loop.context().adopt(socket)?.connection().state.service = service;
                }
                Source::Upstream(last_chance) => event_loop.service.factory.keep_connected(
                    service,
                    last_chance,
                    event_loop.core.now(),
                ),
            }
        }
        Ok(event_loop)
    }
}
