//! The loop's side of a transport allocates nothing, and rustls gives back all that it allocates.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::thread::{JoinHandle, spawn};

use bareloop::transport::{Over, Transport, Wire};

use super::*;

/// A loop of handlers on a thread of its own, whose heap can be looked at.
struct Watched {
    address: SocketAddr,
    handle: Handle,
    thread: JoinHandle<()>,
}

impl Watched {
    fn start<H: Handler>(factory: impl Fn() -> H + Send + 'static) -> Self {
        let listener = Listener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_address().unwrap().ip().unwrap();
        let (sender, handle) = std::sync::mpsc::channel();
        let thread = spawn(move || {
            let mut event_loop = EventLoop::builder().serve(ChannelConfig::new(), factory).unwrap();
            event_loop.listen(listener).unwrap();
            sender.send(event_loop.handle()).unwrap();
            event_loop.run().unwrap();
        });
        Self { address, handle: handle.recv().unwrap(), thread }
    }

    /// Waits until the loop has `channels`. Returns its allocations so far, and the bytes it holds.
    fn heap_with(&self, channels: usize) -> (u64, isize) {
        let start = std::time::Instant::now();
        loop {
            let seen = Arc::new(OnceLock::new());
            let place = seen.clone();
            let look = move |context: &mut Context<'_>| {
                let heap = (ALLOCATIONS.get(), HELD.get());
                place.set((context.channel_count(), heap)).unwrap();
            };
            self.handle.post(look).unwrap();
            let (count, heap) = *seen.wait();
            // This thread has to free the cell, or the loop's count would change.
            while Arc::strong_count(&seen) > 1 {
                std::thread::yield_now();
            }
            if count == channels {
                return heap;
            }
            assert!(start.elapsed() < PATIENCE, "the loop still has {count} channels");
        }
    }

    fn stop(self) {
        self.handle.stop();
        self.thread.join().unwrap();
    }
}

struct Plain;

impl Transport for Plain {
    fn receive(&mut self, wire: &mut Wire<'_>, buffer: &mut [u8]) -> Result<usize> {
        wire.receive(buffer)
    }

    fn send(&mut self, wire: &mut Wire<'_>, slices: &[&[u8]]) -> Result<usize> {
        wire.send(slices)
    }
}

#[test]
fn a_transport_that_needs_no_heap_is_driven_with_no_allocation() {
    let server = Watched::start(|| Over::new(|_: &mut Channel<'_>| Ok(Some(Plain)), Echo));
    let before = server.heap_with(0);
    for _ in 0..10 {
        echo_rounds(&[connect(server.address), connect(server.address)], 3, 50_000);
    }
    assert_eq!(server.heap_with(0), before);
    server.stop();
}

/// With `--nocapture`, this prints the figures of docs/ecosystem.md.
#[test]
#[cfg(feature = "tls")]
fn rustls_frees_all_that_it_allocates_for_a_connection() {
    use bareloop_tests::certificates::{client_config, server_config};
    use rustls::version::{TLS12, TLS13};

    const CLIENTS: usize = 20;
    let mut config = server_config();
    config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
    let config = Arc::new(config);
    for version in [&TLS12, &TLS13] {
        let (config, client) = (config.clone(), Arc::new(client_config(version)));
        let server = Watched::start(move || bareloop_interop::tls::server(config.clone(), Echo));
        let echo = |stream: &mut rustls::StreamOwned<_, _>, len| {
            stream.write_all(&pattern(0, len)).unwrap();
            expect(stream, &pattern(0, len));
        };
        let mut last = server.heap_with(0);
        let (start, mut streams) = (last, Vec::new());
        let mut report = |what| {
            let now = server.heap_with(CLIENTS);
            let (count, held) = ((now.0 - last.0) as usize, (now.1 - start.1) as usize);
            let (count, held) = (count / CLIENTS, held / CLIENTS);
            println!("{:?}, {what}: {count} allocations, {held} B held", version.version);
            last = now;
        };
        for _ in 0..CLIENTS {
            let name = "localhost".try_into().unwrap();
            let connection = rustls::ClientConnection::new(client.clone(), name).unwrap();
            streams.push(rustls::StreamOwned::new(connection, connect(server.address)));
            echo(streams.last_mut().unwrap(), 64);
        }
        report("a handshake and an echo of 64 B");
        streams.iter_mut().for_each(|stream| echo(stream, 64));
        report("another echo of 64 B");
        streams.iter_mut().for_each(|stream| echo(stream, 16_384));
        report("an echo of 16 KiB");
        drop(streams);
        assert_eq!(server.heap_with(0).1, start.1);
        server.stop();
    }
}
