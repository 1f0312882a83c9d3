//! A port and its settings.

use super::handles::{PortListener, PortStream, Socket};
use super::kinds::Connect;
use super::operation::Operation;
use super::shared::PortCore;
use super::worker::Worker;
use crate::address::ToAddress;
use crate::error::Result;
use crate::guard::is_unwinding;
use crate::io::take_over;
use crate::memory::{Inline, Memory, Shared};
use crate::net::{Listener, SocketOptions, Stream};
use crate::opaque::opaque_debug;
use crate::sync::{Parker, Threads, check_sizes};
use crate::sys::{Native, Platform};

/// The settings of a [`Port`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct PortConfig {
    pub(crate) threads: u32,
    max_sockets: u32,
    max_futures: u32,
}

impl PortConfig {
    /// Returns the default settings. Each setter's documentation states its default.
    pub const fn new() -> Self {
        Self { threads: 2, max_sockets: 1024, max_futures: 1024 }
    }

    /// Sets how many threads it starts, from 1 to 1024. The default is 2.
    pub const fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    /// Sets how many listeners and streams it can have. Each can hold a read and a write. The
    /// default is 1024.
    pub const fn max_sockets(self, sockets: u32) -> Self {
        Self { max_sockets: sockets, ..self }
    }

    /// Sets how many futures can be held or pending. The default is 1024.
    pub const fn max_futures(self, futures: u32) -> Self {
        Self { max_futures: futures, ..self }
    }

    /// Returns the bytes of [`Memory`] that a port with these settings needs on platform `P`.
    pub const fn memory_size<P: Platform>(&self) -> usize {
        PortCore::<P>::memory_size(self.max_sockets, self.max_futures)
    }
}

impl Default for PortConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// A group of threads that run socket operations, and call your handlers with the results. See [the
/// module](super).
///
/// Dropping the port [shuts it down](Self::shutdown).
///
/// ```
/// use bareloop::port::{Port, PortConfig};
///
/// let port = Port::new(PortConfig::new().threads(1))?;
/// let listener = port.listen(bareloop::Listener::bind("127.0.0.1:0")?)?;
/// listener.accept().then(|accepted| {
///     if let Ok(stream) = accepted.result {
///         _ = stream.write_all("hello").then(drop);
///     }
/// })?;
///
/// let client = std::net::TcpStream::connect(listener.local_address()?.to_string())?;
/// assert_eq!(std::io::read_to_string(client)?, "hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Port<P: Platform = Native> {
    core: Shared<PortCore<P>>,
    threads: Threads,
}

#[cfg(feature = "std")]
impl Port {
    /// Starts a port. Fails if a setting is out of range, or memory, descriptors or threads are
    /// short.
    pub fn new(config: PortConfig) -> Result<Self> {
        Self::start(config, || ())
    }

    /// As [`Self::new`], and each of its threads gets a lane in `recording`.
    #[cfg(feature = "record")]
    pub fn recorded(config: PortConfig, recording: &crate::record::Recording) -> Result<Self> {
        Self::start(config, recording.attacher())
    }

    fn start(config: PortConfig, prepare: impl Fn() + Clone + Send + 'static) -> Result<Self> {
        let memory = Memory::allocate(config.memory_size::<Native>())?;
        let port = Self::without_threads(Native, config, memory, Threads::parker())?;
        let core = port.core.clone();
        port.threads.start("bareloop-port", config.threads, 2 << 20, move || {
            prepare();
            Worker::new(core.clone()).run()
        })?;
        Ok(port)
    }

    /// Returns the default port, which starts on first use with a thread for each core. If it
    /// cannot start, this fails as [`Self::new`] does. A forked child gets a new one.
    pub fn global() -> Result<&'static Self> {
        static PORT: crate::sync::Global<Port> = crate::sync::Global::new();
        let cores =
            || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(1024) as u32);
        PORT.get_or_start(|| Self::new(PortConfig::new().threads(cores())))
    }
}

impl<P: Platform> Port<P> {
    /// Makes a port that starts no threads, and so needs no std. Each of your own threads calls
    /// [`Self::work`].
    ///
    /// Fails if a setting is out of range, `memory` is too small, or there is no free descriptor.
    pub fn without_threads(
        platform: P,
        config: PortConfig,
        mut memory: Memory,
        parker: impl Parker + 'static,
    ) -> Result<Self> {
        let (PortConfig { threads, max_sockets, max_futures }, parker) =
            (config, Inline::new(parker));
        check_sizes(threads, [max_sockets, max_futures])?;
        let core = PortCore::new(&mut memory, platform, parker, max_sockets, max_futures)?;
        Ok(Self { core, threads: Threads::default() })
    }

    /// Runs the port's operations and handlers on the calling thread, until the port is shut down.
    pub fn work(&self) {
        self.worker().run();
    }

    pub(crate) fn worker(&self) -> Worker<P> {
        Worker::new(self.core.clone())
    }

    /// Takes over a listener. If the port is full or shut down, this closes the listener and fails.
    pub fn listen(&self, listener: Listener<P>) -> Result<PortListener<P>> {
        self.core.make_room();
        Socket::new(&self.core, take_over(listener)).map(PortListener)
    }

    /// Takes over a connected stream. If the port is full or shut down, this resets the stream and
    /// fails.
    pub fn adopt(&self, stream: Stream<P>) -> Result<PortStream<P>> {
        self.core.make_room();
        Socket::new(&self.core, take_over(stream)).map(PortStream)
    }

    /// Returns an operation that connects to `address`. Its result is a `Result<PortStream>`.
    ///
    /// This call fails at once as [`Stream::connect`] does, and if the port is full or shut down.
    pub fn connect(&self, address: impl ToAddress) -> Result<Operation<Connect, P>> {
        self.connect_with(address, SocketOptions::new())
    }

    /// Works like [`Self::connect`], with socket options.
    pub fn connect_with(
        &self,
        address: impl ToAddress,
        options: SocketOptions,
    ) -> Result<Operation<Connect, P>> {
        let stream = Stream::connect_with(&self.core.platform, address, options)?;
        Ok(Operation::new(self.adopt(stream)?.0, Connect(())))
    }

    /// Closes every socket, runs the handlers of the pending operations, and joins the threads. If
    /// one of the port's own threads calls this, it joins none.
    ///
    /// A stream ends cleanly if it was only waiting to read. Any other that is still open is reset.
    /// This call waits until each peer has acknowledged the streams that ended cleanly, or has taken
    /// nothing for 30 s.
    pub fn shutdown(&self) {
        self.threads
            .stop(self.core.address(), &*self.core.parker, || self.core.shut_down(!is_unwinding()));
    }
}

impl<P: Platform> Drop for Port<P> {
    fn drop(&mut self) {
        self.shutdown();
    }
}

opaque_debug!([P: Platform] Port<P>);

static_assertions::assert_impl_all!(Port: Send, Sync);
