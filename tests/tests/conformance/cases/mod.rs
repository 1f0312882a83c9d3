mod datagrams;
mod descriptors;
mod dialects;
mod differences;
mod files;
mod multicast;
mod names;
mod pipes;
#[cfg(target_os = "linux")]
mod sources;
mod streams;
mod triggers;
mod unix;
mod waiting;

use std::time::Duration;

use bareloop::Trigger::{Edge, Level, OneShot};
use bareloop::*;
use bareloop_tests::client::{PATIENCE, pattern};
use bareloop_tests::rig::{observe, pair_on};

use super::kernel::*;

const READ: Interest = Interest::READ;
const WRITE: Interest = Interest::WRITE;
const NO_OPTIONS: SocketOptions = SocketOptions::new();
const RESET: SocketOptions = SocketOptions::new().reset_on_close(true);

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// A kernel, and the selector that a case is about.
struct Case {
    platform: P,
    selector: Selector<P>,
}

impl Case {
    fn new() -> Self {
        let platform = platform();
        Self {
            selector: Selector::new_with(platform.to_owned(), WakerKind::Native).unwrap(),
            platform,
        }
    }

    fn another_selector(&self) -> Selector<P> {
        Selector::new_with(self.platform.to_owned(), WakerKind::Native).unwrap()
    }

    fn listen(&self, address: &str, options: SocketOptions) -> Listener<P> {
        Listener::bind_with(&self.platform, address, options).unwrap()
    }

    fn connect(&self, listener: &Listener<P>) -> Stream<P> {
        Stream::connect_with(
            &self.platform,
            listener.local_address().unwrap(),
            SocketOptions::new(),
        )
        .unwrap()
    }

    /// The accepted end and the connecting end of a new connection.
    fn pair_on(&self, listener: &Listener<P>) -> (Stream<P>, Stream<P>) {
        pair_on(&self.platform, listener, NO_OPTIONS)
    }

    fn pair(&self) -> (Stream<P>, Stream<P>) {
        self.pair_on(&self.listen("127.0.0.1:0", SocketOptions::new()))
    }

    fn unix_pair(&self) -> (Stream<P>, Stream<P>) {
        let folder = tempfile::tempdir().unwrap();
        self.pair_on(&self.listen(&format!("unix:{}/socket", folder.path().display()), NO_OPTIONS))
    }

    fn datagram(&self, options: SocketOptions) -> Datagram<P> {
        Datagram::bind_with(&self.platform, "127.0.0.1:0", options).unwrap()
    }

    /// A pair whose first end is registered under token 1.
    fn watched_pair(&self, interest: Interest, trigger: Trigger) -> (Stream<P>, Stream<P>) {
        let (near, far) = self.pair();
        self.selector.register(&near, 1, interest, trigger).unwrap();
        (near, far)
    }

    /// Waits for a condition through another selector, which leaves the case's own untouched.
    fn until(&self, source: &impl Source<P>, interest: Interest, holds: fn(&Event) -> bool) {
        observe(&self.platform, source, interest, holds);
    }

    /// Sends `bytes`, and returns once `to` holds `total`.
    fn deliver(&self, from: &Stream<P>, bytes: &[u8], to: &Stream<P>, total: usize) {
        let mut sent = 0;
        while sent < bytes.len() {
            self.until(from, WRITE, Event::is_writable);
            sent += from.write(&bytes[sent..]).unwrap();
        }
        await_unread(&self.platform, to, total);
    }

    fn reset(&self, far: Stream<P>, near: &Stream<P>) {
        far.set_options(RESET).unwrap();
        drop(far);
        self.until(near, WRITE, Event::is_hang_up);
    }

    /// Writes until both ends' buffers are full, and returns how much that took.
    fn fill(&self, stream: &Stream<P>) -> usize {
        let (mut selector, mut events, mut total) =
            (self.another_selector(), [Event::default(); 1], 0);
        selector.register(stream, 0, WRITE, Level).unwrap();
        while !selector.wait(&mut events, Some(Duration::from_millis(100))).unwrap().is_empty() {
            while let Ok(len) = stream.write(&[0; 65536]) {
                total += len;
            }
        }
        total
    }

    /// Reads exactly `len` bytes.
    fn read(&self, stream: &Stream<P>, len: usize) -> Vec<u8> {
        let (mut bytes, mut filled) = (vec![0; len], 0);
        while filled < len {
            self.until(stream, READ, Event::is_readable);
            let count = stream.read(&mut bytes[filled..]).unwrap();
            assert_ne!(count, 0);
            filled += count;
        }
        bytes
    }

    fn wait_for(&mut self, timeout: Duration) -> Vec<Event> {
        self.selector.wait(&mut [Event::default(); 16], Some(timeout)).unwrap().to_vec()
    }

    fn poll(&mut self) -> Vec<Event> {
        self.wait_for(Duration::ZERO)
    }

    fn tokens(&mut self) -> Vec<u64> {
        self.poll().iter().map(Event::token).collect()
    }

    /// How many events each of two polls gives.
    fn two_polls(&mut self) -> [usize; 2] {
        [self.poll().len(), self.poll().len()]
    }
}
