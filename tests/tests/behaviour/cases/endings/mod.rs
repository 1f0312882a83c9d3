//! A stream ends cleanly only if its owner asked for that with everything written, or a shutdown
//! found it idle with nothing outstanding. Any other end is a reset.
//!
//! The port's cases are in `port::endings`, beside the port's rig.

mod channels;
mod deadlines;
mod deferred;
pub(super) mod lingering;
mod outstanding;
mod owed;
mod panics;
mod refusals;
mod streaming;
mod task_errors;
mod task_failures;
mod task_shutdown;
mod task_swallowed;
mod tasks;
mod waiting;
mod writers;

use std::sync::Arc;

use bareloop::file::{Pool, PoolConfig};
use bareloop::pipeline::{Inbound, Next};
use bareloop::task::{AsyncStream, Runtime, RuntimeConfig, Tasks};

use super::failures::{OOPS, boom};
use super::futures::start_on;
use super::*;

/// How a stream has ended, as its peer saw it. `None` means that it is still open.
pub(super) type End = Option<Result<(), ErrorKind>>;

pub(super) const CLEAN: End = Some(Ok(()));
pub(super) const RESET: End = Some(Err(ErrorKind::ConnectionReset));

/// The two parts of a reply, and all of it.
pub(super) const HALF: &[u8] = b"half";
const REST: &[u8] = b" and the rest";
const WHOLE: &[u8] = b"half and the rest";

/// How long an end that is due may take, on a busy machine.
pub(super) const PROMPTLY: Duration = Duration::from_secs(10);
const QUIET_PERIOD: Duration = Duration::from_millis(10);
/// A shutdown's timeout that a test sits out.
const SHORT_TIMEOUT: Duration = Duration::from_millis(100);
/// A shutdown's timeout that no test reaches.
const LONG_TIMEOUT: Duration = Duration::from_secs(30);

impl<S: Service<P>> Rig<S> {
    /// Connects, sends a request, and waits for the first half of the reply.
    fn await_half(&mut self) -> Peer {
        let mut peer = self.request();
        self.until(|_| peer.pump() >= HALF.len());
        peer
    }

    /// Connects and sends a request, without a turn of the loop.
    fn request(&mut self) -> Peer {
        let peer = self.dial();
        peer.stream.write(b"?").unwrap();
        peer
    }

    /// Reads to the end of the stream.
    fn end_of(&mut self, peer: &mut Peer) -> End {
        self.within(PROMPTLY, |_| peer.has_ended());
        peer.end
    }

    /// Drops the loop, and then reads to the end of the stream.
    pub(super) fn end_after_drop(self, peer: &mut Peer) -> End {
        drop(self.event_loop);
        while !peer.has_ended() {
            observe(&self.platform, &peer.stream, Interest::READ, |_| true);
        }
        peer.end
    }

    #[track_caller]
    fn assert_whole(&mut self, peer: &mut Peer) {
        assert_eq!((self.end_of(peer), &peer.received[..]), (CLEAN, WHOLE));
    }

    /// Begins a shutdown, and checks that the stream outlives several quiet periods.
    #[track_caller]
    fn assert_shutdown_waits_for(&mut self, peer: &mut Peer) {
        self.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
        self.within(8 * QUIET_PERIOD, |_| peer.has_ended());
        assert_eq!(peer.end, None, "the shutdown has not waited");
    }

    /// Shuts down, and checks that the stream lasts until the deadline and is then reset.
    #[track_caller]
    fn assert_reset_at_the_deadline(&mut self, peer: &mut Peer) {
        let start = self.now();
        self.event_loop.handle().shutdown(QUIET_PERIOD, SHORT_TIMEOUT);
        assert_eq!(self.end_of(peer), RESET);
        assert!(self.now() - start >= SHORT_TIMEOUT, "the reset came before the deadline");
    }

    /// Shuts down, and checks that the stream ends cleanly and the loop stops long before the
    /// deadline.
    #[track_caller]
    fn assert_shutdown_finds_idle(&mut self, mut peer: Peer) {
        self.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
        assert_eq!(self.end_of(&mut peer), CLEAN);
        drop(peer);
        assert!(self.within(PROMPTLY, Self::has_stopped), "the shutdown is held up");
    }
}

impl Rig {
    /// A rig whose handlers answer a request with half a reply, and then call `behaviour`.
    fn replying_half(
        config: ChannelConfig,
        mut behaviour: impl FnMut(&Call, &mut Channel<'_>) -> Result<()> + 'static,
    ) -> Self {
        Self::serving(config, move |_, call, channel| {
            if let Call::Read(_) = call {
                channel.write(HALF)?;
            }
            behaviour(call, channel)
        })
    }

    /// A rig that relays between two peers, as a proxy does. Returns the client, which has half a
    /// reply, and the upstream that sent it.
    fn relaying_half(config: ChannelConfig) -> (Self, Peer, Peer) {
        let mut rig = Self::serving(config, |_, call, channel| {
            match (call, channel.partner()) {
                (Call::Read(bytes), _) if bytes == b"panic" => boom(),
                (Call::Read(bytes), Some(mut partner)) => partner.write(bytes)?,
                (Call::End, Some(mut partner)) => partner.shutdown_output(),
                (Call::Closed, Some(mut partner)) => partner.close(),
                _ => {}
            }
            Ok(())
        });
        let (mut client, upstream, ids) = (rig.connect(), rig.connect(), rig.channel_ids());
        rig.event_loop.context().channel(ids[0]).unwrap().pair(ids[1]).unwrap();
        upstream.stream.write(HALF).unwrap();
        rig.until(|_| client.pump() == HALF.len());
        (rig, client, upstream)
    }
}

type AsyncRig = Rig<Tasks<(), P>>;

/// A rig whose loop has a runtime, and a connection whose near end is on that runtime.
fn async_connection() -> (AsyncRig, Runtime<P>, AsyncStream<P>, Peer) {
    let mut parts = None;
    let mut rig = Rig::of_loop(|builder, listener| {
        let (event_loop, runtime) =
            builder.build().unwrap().with_runtime(RuntimeConfig::new()).unwrap();
        parts = Some((runtime, listener));
        event_loop
    });
    let ((runtime, listener), peer) = (parts.unwrap(), rig.dial());
    rig.observe(&listener, Interest::READ, Event::is_readable);
    let stream = runtime.adopt(listener.accept().unwrap()).unwrap();
    (rig, runtime, stream, peer)
}

/// A handler, or a pipeline's last stage, that has the default for every callback but `read`.
#[derive(Clone)]
struct OnRead<F: FnMut(&mut Channel<'_>) -> Result<()>>(F);

impl<F: FnMut(&mut Channel<'_>) -> Result<()>> Handler for OnRead<F> {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        self.0(channel)
    }
}

impl<F: FnMut(&mut Channel<'_>) -> Result<()>> Inbound<[u8], [u8]> for OnRead<F> {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0(next.channel())
    }
}

/// A rig with the default settings, for handlers that keep the defaults of [`Handler`].
fn rig_of<H: Handler, F: FnMut() -> H>(factory: F) -> Rig<Channels<H, F, P>> {
    Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory)
}

/// The error that a call on some other, broken connection gives.
fn disconnect() -> Error {
    let (near, _far) = connection(&platform());
    near.shutdown_output().unwrap();
    let error = near.write(b"x").unwrap_err();
    assert!(error.is_disconnect());
    error
}

/// A pool for one job, which takes until the test calls `finish`. It has no threads, so it is the
/// same on every kernel.
#[derive(Clone)]
struct SlowPool(Arc<Pool<P>>);

struct NeverParks;

impl Parker for NeverParks {
    fn park(&self) {
        panic!("the pool was given no job");
    }

    fn unpark(&self) {}
}

impl SlowPool {
    fn new(platform: &P) -> Self {
        let config = PoolConfig::new().threads(1);
        let memory = Memory::allocate(config.memory_size::<P>()).unwrap();
        let pool = Pool::without_threads(platform.to_owned(), config, memory, NeverParks);
        Self(Arc::new(pool.unwrap()))
    }

    /// The job's work is to shut the pool down, which is what lets `finish` return.
    fn work(&self) -> impl FnOnce() + Send + use<> {
        let pool = Arc::downgrade(&self.0);
        move || pool.upgrade().unwrap().shutdown()
    }

    /// Starts the job, and has `handler` called on the loop of `handle` when it has finished.
    fn start(&self, handle: &Handle, handler: impl FnOnce(&mut Context<'_>) + Send + 'static) {
        let job = self.0.run(self.work());
        job.on_loop(handle, |context, outcome| outcome.map(|()| handler(context))).unwrap();
    }

    fn finish(&self) {
        self.0.work();
    }
}
