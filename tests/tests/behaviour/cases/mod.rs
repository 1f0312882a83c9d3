mod accepting;
mod async_hazards;
mod async_polls;
mod async_sharing;
mod async_sockets;
mod backpressure;
mod closing;
mod completions;
mod departures;
mod endings;
mod failures;
mod files;
mod futures;
mod kinds;
mod marks;
mod port;
mod pressure;
mod serving;
mod shutdown;
mod splices;
mod tasks;
mod timers;
#[cfg(feature = "tls")]
mod tls;
mod transports;
mod turns;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bareloop::*;
use bareloop_tests::client::{PATIENCE, pattern};
use bareloop_tests::rig::*;

use super::kernel::*;

const MILLISECOND: Duration = Duration::from_millis(1);
/// How long a loop must go without a turn to count as idle.
const QUIET: Duration = Duration::from_millis(30);
/// Small kernel buffers, so that a little data is enough to fill them.
const SMALL: SocketOptions = SocketOptions::new().send_buffer(32 * 1024).receive_buffer(32 * 1024);

/// A callback, as a test's handler sees it.
#[derive(Clone, Debug, PartialEq)]
enum Call {
    Open,
    Read(Vec<u8>),
    End,
    Writable(bool),
    Timer,
    Shutdown,
    Error(Error),
    Closed,
}

type Behaviour = Rc<RefCell<dyn FnMut(usize, &Call, &mut Channel<'_>) -> Result<()>>>;

/// Logs each callback with its connection's number, and passes it to the test's closure.
struct Probe(usize, Log<(usize, Call)>, Behaviour);

impl Probe {
    fn pass(&self, channel: &mut Channel<'_>, call: Call) -> Result<()> {
        self.1.push((self.0, call.clone()));
        self.2.borrow_mut()(self.0, &call, channel)
    }
}

impl Handler for Probe {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.pass(channel, Call::Open)
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        self.pass(channel, Call::Read(bytes.to_vec()))
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.pass(channel, Call::End)
    }

    fn writability(&mut self, channel: &mut Channel<'_>, writable: bool) -> Result<()> {
        self.pass(channel, Call::Writable(writable))
    }

    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.pass(channel, Call::Timer)
    }

    fn shutdown(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.pass(channel, Call::Shutdown)
    }

    fn error(&mut self, channel: &mut Channel<'_>, error: Error) -> Result<()> {
        self.pass(channel, Call::Error(error))
    }

    fn closed(&mut self, channel: &mut Channel<'_>) {
        self.pass(channel, Call::Closed).unwrap();
    }
}

fn echo(_: usize, call: &Call, channel: &mut Channel<'_>) -> Result<()> {
    match call {
        Call::Read(bytes) => channel.write(bytes)?,
        Call::End => channel.close(),
        Call::Error(error) if !error.is_disconnect() => return Err(*error),
        _ => {}
    }
    Ok(())
}

/// Runs a test under each trigger.
fn both(test: impl Fn(ChannelConfig)) {
    for trigger in [Trigger::Edge, Trigger::Level] {
        println!("under {trigger:?}");
        test(ChannelConfig::new().trigger(trigger));
    }
}

/// A client's socket, with what it has yet to send and what it has received.
struct Peer {
    stream: Stream<P>,
    unsent: Vec<u8>,
    sent: usize,
    received: Vec<u8>,
    end: Option<Result<(), ErrorKind>>,
}

impl Peer {
    fn new(stream: Stream<P>) -> Self {
        Self { stream, unsent: Vec::new(), sent: 0, received: Vec::new(), end: None }
    }

    /// Sends what the kernel takes. Returns whether that was the last.
    fn push(&mut self) -> bool {
        while self.sent < self.unsent.len()
            && let Ok(len) = self.stream.write(&self.unsent[self.sent..])
        {
            self.sent += len;
        }
        self.sent == self.unsent.len()
    }

    /// Sends and receives what it can. Returns how much it has received in all.
    fn pump(&mut self) -> usize {
        self.push();
        let mut buffer = [0; 65536];
        while self.end.is_none() {
            match self.stream.read(&mut buffer).map_err(|error| error.kind()) {
                Ok(0) => self.end = Some(Ok(())),
                Ok(len) => self.received.extend(&buffer[..len]),
                Err(ErrorKind::WouldBlock) => break,
                Err(kind) => self.end = Some(Err(kind)),
            }
        }
        self.received.len()
    }

    fn has_ended(&mut self) -> bool {
        self.pump();
        self.end.is_some()
    }

    fn reset(self) {
        self.stream.set_options(SocketOptions::new().reset_on_close(true)).unwrap();
    }
}

/// Both ends of a new TCP connection, with small buffers.
fn connection(platform: &P) -> (Stream<P>, Stream<P>) {
    let listener = Listener::bind_with(platform, "127.0.0.1:0", SMALL).unwrap();
    pair_on(platform, &listener, SMALL)
}

type Probes = Channels<Probe, Box<dyn FnMut() -> Probe>, P>;
type Loop<S = Probes> = EventLoop<S, P, Log<Observation>>;

/// A loop and its clients on one thread. The rig is the foreign loop that drives it.
struct Rig<S = Probes> {
    platform: P,
    event_loop: Loop<S>,
    address: Address,
    /// Watches the loop and the clients.
    outer: Selector<P>,
    calls: Log<(usize, Call)>,
    errors: Log<(Activity, ErrorKind)>,
}

impl Rig {
    fn new(config: LoopConfig) -> Self {
        Self::with(config, ChannelConfig::new(), echo)
    }

    fn serving(
        config: ChannelConfig,
        behaviour: impl FnMut(usize, &Call, &mut Channel<'_>) -> Result<()> + 'static,
    ) -> Self {
        Self::with(LoopConfig::new(), config, behaviour)
    }

    fn with(
        config: LoopConfig,
        channels: ChannelConfig,
        behaviour: impl FnMut(usize, &Call, &mut Channel<'_>) -> Result<()> + 'static,
    ) -> Self {
        let calls = Log::new();
        let (log, behaviour, mut numbers) = (calls.share(), Rc::new(RefCell::new(behaviour)), 0..);
        let factory: Box<dyn FnMut() -> Probe> =
            Box::new(move || Probe(numbers.next().unwrap(), log.share(), behaviour.clone()));
        Self { calls, ..Self::of_handlers(config, channels, factory) }
    }
}

impl<H: Handler, F: FnMut() -> H> Rig<Channels<H, F, P>> {
    /// A rig for handlers of the test's own, whose calls are not logged.
    fn of_handlers(config: LoopConfig, channels: ChannelConfig, factory: F) -> Self {
        Self::of_loop(|builder, listener| {
            let mut event_loop = builder.config(config).serve(channels, factory).unwrap();
            event_loop.listen(listener).unwrap();
            event_loop
        })
    }
}

impl<S: Service<P>> Driver for Rig<S> {
    fn now(&self) -> Duration {
        now(&self.platform)
    }

    fn turn(&mut self) -> Resume {
        self.event_loop.drive().unwrap()
    }

    fn wait(&mut self, timeout: Duration) {
        self.outer.wait(&mut [Event::default(); 64], Some(timeout)).unwrap();
    }
}

impl<S: Service<P>> Rig<S> {
    /// A rig for any loop. Its clients connect to the listener that `build` is given.
    fn of_loop(build: impl FnOnce(Builder<P, Log<Observation>>, Listener<P>) -> Loop<S>) -> Self {
        let (platform, errors) = (platform(), Log::new());
        let listener = Listener::bind_with(&platform, "127.0.0.1:0", SMALL).unwrap();
        let address = listener.local_address().unwrap();
        let builder = EventLoop::builder().platform(platform.to_owned()).observer(Log::new());
        let (mut event_loop, log) = (build(builder, listener), errors.share());
        event_loop.on_error(move |activity, error| log.push((activity, error.kind())));
        let outer = watcher(&platform, &event_loop, Interest::READ, Trigger::Level);
        Self { platform, event_loop, address, outer, calls: Log::new(), errors }
    }

    fn has_stopped(&mut self) -> bool {
        self.event_loop.drive() == Ok(Resume::Never)
    }

    /// Drives the loop until it has no use for a turn, and returns what it then waits for.
    #[track_caller]
    fn settle(&mut self) -> Resume {
        let mut watcher = watcher(&self.platform, &self.event_loop, Interest::READ, Trigger::Level);
        for _ in 0..300 {
            let resume = self.event_loop.drive().unwrap();
            let timeout = if let Resume::Within(time) = resume { time.min(QUIET) } else { QUIET };
            if watcher.wait(&mut [Event::default()], Some(timeout)).unwrap().is_empty()
                && timeout == QUIET
            {
                return resume;
            }
        }
        panic!("the loop is spinning");
    }

    #[track_caller]
    fn assert_idle(&mut self) {
        assert_eq!(self.settle(), Resume::WhenReadable);
    }

    /// A loop that has had a burst first gives its pages back.
    #[track_caller]
    fn assert_idle_after_a_burst(&mut self) {
        if let Resume::Within(time) = self.settle() {
            assert!(time < Duration::from_secs(5));
            self.within(time + MILLISECOND, |_| false);
        }
        self.assert_idle();
    }

    /// Connects, without a turn of the loop.
    fn dial(&mut self) -> Peer {
        let stream = Stream::connect_with(&self.platform, self.address, SMALL).unwrap();
        self.observe(&stream, Interest::WRITE, Event::is_writable);
        self.outer.register(&stream, 1, Interest::READ | Interest::WRITE, Trigger::Edge).unwrap();
        Peer::new(stream)
    }

    /// Connects, and waits for the handler's `open`.
    fn connect(&mut self) -> Peer {
        let (opened, peer) = (self.count(&Call::Open), self.dial());
        self.until(|rig| rig.count(&Call::Open) > opened);
        peer
    }

    /// Waits for an event of `source`, without a turn of the loop.
    fn observe(&self, source: &impl Source<P>, interest: Interest, holds: fn(&Event) -> bool) {
        observe(&self.platform, source, interest, holds);
    }

    /// Lets what clients have sent reach the server's kernel, without a turn of the loop.
    fn let_arrive(&self) {
        // Loopback keeps the order, so the rest is there when one more byte is.
        let listener =
            Listener::bind_with(&self.platform, "127.0.0.1:0", SocketOptions::new()).unwrap();
        let _marker =
            Stream::connect_with(&self.platform, listener.local_address().unwrap(), SMALL).unwrap();
        self.observe(&listener, Interest::READ, Event::is_readable);
    }

    #[track_caller]
    fn assert_echoes(&mut self, peer: &mut Peer, len: usize) {
        let before = peer.received.len();
        peer.unsent.extend(pattern(len, len));
        self.until(|_| peer.pump() >= before + len || peer.end.is_some());
        assert!(
            peer.received[before..] == pattern(len, len),
            "got {} of {len} bytes",
            peer.received.len() - before
        );
    }

    /// The open channels, oldest first.
    fn channel_ids(&mut self) -> Vec<ChannelId> {
        let mut ids = Vec::new();
        self.event_loop.context().for_each_channel(|channel| ids.push(channel.id()));
        ids
    }

    fn count(&self, call: &Call) -> usize {
        self.calls.0.borrow().iter().filter(|entry| entry.1 == *call).count()
    }

    fn calls_of(&self, connection: usize) -> Vec<Call> {
        self.calls
            .get()
            .into_iter()
            .filter(|entry| entry.0 == connection)
            .map(|entry| entry.1)
            .collect()
    }

    fn bytes_read(&self, connection: usize) -> Vec<u8> {
        let bytes = |call| if let Call::Read(bytes) = call { bytes } else { Vec::new() };
        self.calls_of(connection).into_iter().flat_map(bytes).collect()
    }

    fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.event_loop
            .observer()
            .get()
            .into_iter()
            .for_each(|observation| counters.observe(observation));
        counters
    }
}

/// A task that counts its runs, and posts itself for as long as the loop takes it.
fn flood(context: &mut Context<'_>, runs: Rc<Cell<u32>>) {
    _ = context.post(move |context| {
        runs.set(runs.get() + 1);
        flood(context, runs);
    });
}

fn read(bytes: &str) -> Call {
    Call::Read(bytes.into())
}
