//! A buffer's `as_ref` and `as_mut` are the user's code, so they run with nothing locked.

use std::io::Write;
use std::thread;

use bareloop_tests::client::expect;

use super::sockets::{pair, port};
use super::*;

/// Four bytes that call a hook when they are first lent.
struct Hooked {
    bytes: [u8; 4],
    hook: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Hooked {
    fn new(hook: impl FnOnce() + Send + 'static) -> Self {
        Self { bytes: *b"sent", hook: Mutex::new(Some(Box::new(hook))) }
    }

    fn call_hook(&self) {
        if let Some(hook) = self.hook.lock().unwrap().take() {
            hook();
        }
    }
}

impl AsRef<[u8]> for Hooked {
    fn as_ref(&self) -> &[u8] {
        self.call_hook();
        &self.bytes
    }
}

impl AsMut<[u8]> for Hooked {
    fn as_mut(&mut self) -> &mut [u8] {
        self.call_hook();
        &mut self.bytes
    }
}

/// Runs `test` on a thread of its own, so that a deadlock fails the test instead of hanging it.
#[track_caller]
fn without_deadlock(test: impl FnOnce() + Send + 'static) {
    let (sender, finished) = mpsc::channel();
    thread::spawn(move || {
        test();
        sender.send(())
    });
    finished.recv_timeout(Duration::from_secs(10)).expect("the test has deadlocked or panicked");
}

/// Calls `start` on another thread, with a buffer that blocks when it is lent, and runs `meanwhile`
/// during that time. Returns what `start` does.
fn while_a_buffer_blocks<T: Send>(
    start: impl FnOnce(Hooked) -> T + Send,
    meanwhile: impl FnOnce(),
) -> T {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let buffer = Hooked::new(move || {
        enter.send(()).unwrap();
        released.recv().unwrap_err();
    });
    thread::scope(|scope| {
        let starter = scope.spawn(|| start(buffer));
        entered.recv().unwrap();
        meanwhile();
        drop(release);
        starter.join().unwrap()
    })
}

// Rule: the user's code never runs under a lock.
#[test]
fn a_buffer_may_use_its_own_stream_while_it_is_lent() {
    without_deadlock(|| {
        let (port, (sender, addresses)) = (port(2), mpsc::channel());
        let (near, mut far) = pair(&port);
        let buffer = || {
            let (stream, sender) = (near.clone(), sender.clone());
            Hooked::new(move || sender.send(stream.peer_address()).unwrap())
        };
        far.write_all(b"read").unwrap();
        assert_eq!(&done(near.read_exact(buffer()).future()).buffer.bytes, b"read");
        done(near.write_all(buffer()).future()).result.unwrap();
        expect(&far, b"sent");
        assert_eq!(Vec::from_iter(addresses.try_iter()), [Ok(near.peer_address().unwrap()); 2]);
    });
}

#[test]
fn while_a_reads_buffer_blocks_another_thread_can_get_the_address_and_write() {
    without_deadlock(|| {
        let port = port(2);
        let (near, mut far) = pair(&port);
        far.write_all(b"read").unwrap();
        let write = || {
            near.peer_address().unwrap();
            done(near.write_all("meanwhile").future()).result.unwrap();
            expect(&far, b"meanwhile");
        };
        let read = while_a_buffer_blocks(|buffer| done(near.read_exact(buffer).future()), write);
        assert_eq!((&read.buffer.bytes, read.result), (b"read", Ok(())));
    });
}

#[test]
fn while_a_writes_buffer_blocks_another_thread_can_get_the_address_and_read() {
    without_deadlock(|| {
        let port = port(2);
        let (near, mut far) = pair(&port);
        let read = || {
            near.peer_address().unwrap();
            let reading = near.read_exact([0; 9]).future();
            far.write_all(b"meanwhile").unwrap();
            assert_eq!(&done(reading).buffer, b"meanwhile");
        };
        let written = while_a_buffer_blocks(|buffer| done(near.write_all(buffer).future()), read);
        assert_eq!(written.result, Ok(()));
        expect(&far, b"sent");
    });
}

// Rule: the user's code never runs under a lock.
#[test]
fn while_a_buffer_blocks_another_thread_can_close_the_stream() {
    without_deadlock(|| {
        let port = port(2);
        let (near, _far) = pair(&port);
        let read =
            while_a_buffer_blocks(|buffer| done(near.read(buffer).future()), || near.close());
        assert_eq!(kind(read.result), Some(ErrorKind::Closed));
    });
}
