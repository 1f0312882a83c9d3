//! An echo server on completion I/O: each finished read starts a write, and each write a read.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use bareloop::port::{Port, PortConfig, PortListener, PortStream, Transfer};
use bareloop::{Event, Interest, Result, Selector, Trigger, Waker};
use bareloop_examples::{Options, QUIET_PERIOD, SHUTDOWN_TIMEOUT, announce, run};

const HELP: &str = "Sends back whatever it receives, on threads that share one port.

Usage: echo-port [FLAGS]";

struct Shared {
    /// The listener counts too, until it has closed.
    connections: AtomicU64,
    /// How many writes have begun and ended, so that a shutdown can tell when all is quiet.
    begun: AtomicU64,
    ended: AtomicU64,
    /// Tells the main thread that the last connection has gone.
    waker: Waker,
}

/// A connection's attachment. It is dropped with the last operation, however that ends.
struct Seat(Arc<Shared>);

impl Drop for Seat {
    fn drop(&mut self) {
        if self.0.connections.fetch_sub(1, Relaxed) == 1 {
            _ = self.0.waker.wake();
        }
    }
}

/// A buffer, and how much of it is to be written.
struct Filled(Box<[u8]>, usize);

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

// An operation is refused only once the port is shut down, and dropping the stream is then right.
fn read(stream: &PortStream, buffer: Box<[u8]>, seat: Seat) {
    _ = stream.read(buffer).then(|done| write(done, seat));
}

fn write(read: Transfer<Box<[u8]>>, seat: Seat) {
    if read.count > 0 {
        seat.0.begun.fetch_add(1, Relaxed);
        _ = read.stream.write_all(Filled(read.buffer, read.count)).then(|done| {
            seat.0.ended.fetch_add(1, Relaxed);
            if done.result.is_ok() {
                self::read(&done.stream, done.buffer.0, seat);
            }
        });
    }
}

/// Accepts until a signal closes the listener. An accept waits while the port is full.
fn accept(listener: &PortListener, own: Seat) {
    _ = listener.accept().then(|accepted| {
        if let Ok(stream) = accepted.result {
            own.0.connections.fetch_add(1, Relaxed);
            read(&stream, vec![0; 16 * 1024].into(), Seat(own.0.clone()));
        }
        accept(&accepted.listener, own);
    });
}

/// Returns when no write has been pending for a quiet period, time is up, or at a second signal.
fn drain(shared: &Shared, selector: &mut Selector) -> Result<()> {
    let (deadline, mut events) = (Instant::now() + SHUTDOWN_TIMEOUT, [Event::default()]);
    while Instant::now() < deadline && shared.connections.load(Relaxed) > 0 {
        let ended = shared.ended.load(Relaxed);
        let signals = selector.wait(&mut events, Some(QUIET_PERIOD))?;
        if !signals.is_empty() || !signals.woken() && shared.begun.load(Relaxed) == ended {
            break;
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    run("echo-port", || {
        let options = Options::parse_with_threads(HELP, |flag| Err(flag.unknown()))?;
        let sockets = options.max_connections.saturating_add(1);
        let config = PortConfig::new().threads(options.threads).max_sockets(sockets);
        let (listener, recording) = (options.listener()?, options.recording()?);
        let port = recording
            .map_or_else(|| Port::new(config), |recording| Port::recorded(config, &recording))?;
        let listener = port.listen(listener)?;
        let mut selector = Selector::new()?;
        let [connections, begun, ended] = [1, 0, 0].map(AtomicU64::new);
        let shared = Arc::new(Shared { connections, begun, ended, waker: selector.waker()? });
        accept(&listener, Seat(shared.clone()));
        let signals = announce(listener.local_address()?)?;
        selector.register(&signals, 0, Interest::READ, Trigger::Level)?;
        while signals.take().is_none() {
            selector.wait(&mut [Event::default()], None)?;
        }
        listener.shutdown();
        Ok(drain(&shared, &mut selector)?)
    })
}
