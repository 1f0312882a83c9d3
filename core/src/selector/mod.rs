//! Readiness: register descriptors, wait for some to be ready, and wake the waiter.
//!
//! The selector keeps no table of its own. The kernel holds each registration and its token.

mod registry;
mod waker;

use core::fmt;
use core::ops::Deref;
use core::time::Duration;

pub use registry::Registry;
use registry::control;
pub use waker::{Waker, WakerKind};

use crate::error::{Error, ErrorKind, Result};
use crate::sys::{
    Batch, Change, Descriptor, During, Event, Interest, Native, Outcome, Platform, Poller, Source,
    Timeout, Trigger, Watch, impl_source,
};

/// Waits for many descriptors at once, as Java's `Selector` and mio's `Poll` do.
///
/// It needs no memory from its caller, and can be used without an [`EventLoop`](crate::EventLoop).
///
/// ```
/// use bareloop::{Event, Interest, Listener, Selector, Stream, Trigger};
///
/// let listener = Listener::bind("127.0.0.1:0")?;
/// let mut selector = Selector::new()?;
/// selector.register(&listener, 7, Interest::READ, Trigger::Level)?;
///
/// let _client = Stream::connect(listener.local_address()?)?;
/// let mut events = [Event::default(); 64];
/// for event in selector.wait(&mut events, None)? {
///     assert_eq!(event.token(), 7);
///     listener.accept()?;
/// }
/// # Ok::<(), bareloop::Error>(())
/// ```
pub struct Selector<P: Platform = Native> {
    pub(crate) platform: P,
    pub(crate) poller: P::Poller,
    waker: Waker<P>,
    /// The timeout of a simulated thread's wait, which is to be called again.
    parked: Option<Timeout>,
}

impl Selector {
    /// Makes a selector with the native waker. Fails if the kernel has no descriptors to spare.
    pub fn new() -> Result<Self> {
        Self::new_with(Native, WakerKind::Native)
    }
}

impl<P: Platform> Selector<P> {
    /// Works like [`Selector::new`], with a choice of platform and waker.
    ///
    /// ```
    /// # #[cfg(feature = "sim")] {
    /// use bareloop::sim::{SimConfig, Simulated};
    /// use bareloop::{Listener, Pipe, Selector, Server, Signal, Signals, SocketOptions, Splicer, WakerKind};
    ///
    /// // Each `_with` constructor takes the platform, so that the same code runs in the simulator.
    /// let kernel = Simulated::new(SimConfig::new());
    /// let selector = Selector::new_with(kernel.clone(), WakerKind::Pipe)?;
    /// let (pipes, splicer) = (Pipe::pair_with(&kernel)?, Splicer::new_with(&kernel)?);
    /// let signals = Signals::new_with(&kernel, &[Signal::Terminate])?;
    /// let listener = Listener::bind_with(&kernel, "127.0.0.1:0", SocketOptions::new())?;
    /// let server = Server::from_listener_with(&kernel, listener);
    /// # }
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn new_with(platform: P, waker: WakerKind) -> Result<Self> {
        let poller = P::Poller::open(&platform).during("open a selector")?;
        let waker = Waker::open(&platform, &poller, waker).during("open a waker")?;
        Ok(Self { platform, poller, waker, parked: None })
    }

    /// Starts to watch `source`. Its events carry `token`, which may be at most `u64::MAX - 2`.
    ///
    /// With epoll this fails for a regular file, and for a descriptor that is registered already.
    /// kqueue replaces the earlier registration instead.
    pub fn register(
        &self,
        source: &impl Source<P>,
        token: u64,
        interest: Interest,
        trigger: Trigger,
    ) -> Result<()> {
        control::<P>(self.poller.fd(), source, Change::Add(Watch { token, interest, trigger }))
    }

    /// Replaces a registration, and re-arms a one-shot. If `source` is ready, it is reported again.
    ///
    /// With epoll this fails for a descriptor that is not registered. kqueue registers it instead.
    pub fn modify(
        &self,
        source: &impl Source<P>,
        token: u64,
        interest: Interest,
        trigger: Trigger,
    ) -> Result<()> {
        control::<P>(self.poller.fd(), source, Change::Modify(Watch { token, interest, trigger }))
    }

    /// Stops watching `source`. With epoll this fails for a descriptor that is not registered.
    ///
    /// Closing a descriptor also stops the watching, except with epoll while a duplicate of it is
    /// still open.
    pub fn deregister(&self, source: &impl Source<P>) -> Result<()> {
        control::<P>(self.poller.fd(), source, Change::Remove)
    }

    /// Returns a [`Registry`], with which another thread can change registrations. It takes one
    /// descriptor, and fails if there is none to spare.
    pub fn registry(&self) -> Result<Registry<P>> {
        self.poller.fd().duplicate().map(|poller| Registry { poller }).during("open a registry")
    }

    /// Returns a [`Waker`], with which another thread can end a wait. It takes one descriptor, or
    /// two for a pipe, and fails if there are none to spare.
    pub fn waker(&self) -> Result<Waker<P>> {
        self.waker.duplicate().during("open a waker")
    }

    /// Waits until a descriptor is ready, a [`Waker`] is used, or `timeout` has passed. A signal
    /// does not end the wait early.
    ///
    /// It fills at most 256 of `events`, one for each descriptor, and the next wait reports the
    /// rest. Fails if `events` is empty.
    pub fn wait<'e>(
        &mut self,
        events: &'e mut [Event],
        timeout: Option<Duration>,
    ) -> Result<Events<'e>> {
        if events.is_empty() {
            return Err(Error::invalid("a wait needs room for at least one event"));
        }
        let fresh = || match timeout {
            Some(Duration::ZERO) => Timeout::Now,
            Some(timeout) => Timeout::Until(self.platform.now() + timeout),
            None => Timeout::Never,
        };
        let timeout = self.parked.take().unwrap_or_else(fresh);
        loop {
            let outcome = self.wait_once(events, timeout);
            self.parked =
                outcome.is_err_and(|errno| errno.kind == ErrorKind::WouldBlock).then_some(timeout);
            let Batch { len, woken } = outcome.during("wait for events")?;
            let expired = || match timeout {
                Timeout::Now => true,
                Timeout::Until(deadline) => self.platform.now() >= deadline,
                Timeout::Never => false,
            };
            if len > 0 || woken || expired() {
                return Ok(Events { events: &events[..len], woken });
            }
        }
    }

    /// One wait syscall. A signal makes it return with nothing.
    #[inline(always)]
    pub(crate) fn wait_once(&mut self, events: &mut [Event], timeout: Timeout) -> Outcome<Batch> {
        match self.poller.wait(&self.platform, events, timeout) {
            Ok(batch) => {
                if batch.woken {
                    self.waker.acknowledge();
                }
                Ok(batch)
            }
            Err(errno) if errno.kind == ErrorKind::Interrupted => Ok(Batch::default()),
            Err(errno) => Err(errno),
        }
    }
}

impl_source!([] Selector<_>, |selector| selector.poller.fd());

impl<P: Platform> fmt::Debug for Selector<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Selector").field(self.poller.fd()).finish()
    }
}

/// What one [`Selector::wait`] found. It derefs to a slice of [`Event`].
#[derive(Clone, Copy, Debug)]
pub struct Events<'e> {
    events: &'e [Event],
    woken: bool,
}

impl Events<'_> {
    /// Returns whether a [`Waker`] was used. Each wake is reported by only one wait.
    pub fn woken(&self) -> bool {
        self.woken
    }
}

impl Deref for Events<'_> {
    type Target = [Event];

    fn deref(&self) -> &[Event] {
        self.events
    }
}

impl<'e> IntoIterator for Events<'e> {
    type Item = &'e Event;
    type IntoIter = core::slice::Iter<'e, Event>;

    fn into_iter(self) -> Self::IntoIter {
        self.events.iter()
    }
}

static_assertions::assert_impl_all!(Selector: Send);
static_assertions::assert_impl_all!(Registry: Send, Sync);
static_assertions::assert_impl_all!(Waker: Send, Sync);
