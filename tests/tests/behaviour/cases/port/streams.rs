//! No byte is lost, and no operation waits for an event that will not come.

use super::*;

// Rule: bytes that share an event with a FIN or a reset are read first.
#[test]
fn data_and_its_end_that_arrive_before_the_poll_are_all_read() {
    for is_reset in [false, true] {
        let mut dock = Dock::new(1);
        let (near, far) = dock.pair();
        let reading = near.read([0; 32]).future();
        dock.in_handler(move |platform| {
            far.stream.write(b"last words").unwrap();
            spend(platform, MILLISECOND);
            far.stream.set_options(SocketOptions::new().reset_on_close(is_reset)).unwrap();
            drop(far);
            spend(platform, MILLISECOND);
        });
        let (first, end) = (dock.finish(reading), is_reset.then_some(ErrorKind::ConnectionReset));
        // A BSD kernel drops unread input at a reset.
        if IS_EPOLL || bytes(&first) != (&[], Some(ErrorKind::ConnectionReset)) {
            assert_eq!(bytes(&first), (&b"last words"[..], None));
            assert_eq!(bytes(&dock.finish(near.read([0]).future())), (&b""[..], end));
        }
    }
}

// Rule: a half-closed peer does not make the loop spin while it waits for its reply.
#[test]
fn a_half_closed_peer_gets_a_late_reply_and_the_port_is_idle_meanwhile() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    let reading = near.read([0]).future();
    far.stream.shutdown_output().unwrap();
    assert_eq!(bytes(&dock.finish(reading)), (&b""[..], None));
    dock.assert_idle();
    // The end of input is still there to be reported while this waits for room.
    near.write_all(pattern(0, 500_000)).then(drop).unwrap();
    drop(near);
    dock.assert_idle();
    dock.until(|| far.has_ended().then_some(()));
    assert!(far.received == pattern(0, 500_000) && far.end == Some(Ok(())));
}

// Rule: a relay to a stalled receiver is idle, and its memory stays bounded.
#[test]
fn a_fast_sender_relayed_to_a_stalled_receiver_is_idle_and_loses_nothing() {
    fn relay(from: &PortStream<P>, to: PortStream<P>) {
        _ = from.read(vec![0; 8192]).then(move |mut read| {
            read.buffer.truncate(read.count);
            if read.count > 0 {
                _ = to.write_all(read.buffer).then(move |done| relay(&read.stream, done.stream));
            }
        });
    }
    let mut dock = Dock::new(2);
    let ((from, mut sender), (to, mut receiver)) = (dock.pair(), dock.pair());
    relay(&from, to);
    sender.unsent = pattern(1, 2 << 20);
    for _ in 0..3 {
        assert!(!sender.push(), "the sender was never pushed back on");
        dock.assert_idle();
    }
    dock.until(|| (sender.push() & (receiver.pump() == 2 << 20)).then_some(()));
    assert!(receiver.received == sender.unsent);
}

// Rule: work that used up its budget goes on in the next turn, without a new event.
#[test]
fn a_transfer_finishes_wherever_its_budget_of_syscalls_ends() {
    let mut dock = Dock::new(1);
    let (near, mut far) = dock.pair();
    // A syscall takes a power of two of parts, and an attempt makes a power of two of syscalls.
    for len in (4..13).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]) {
        let parts: Vec<_> = pattern(len, len).into_iter().map(|byte| [byte]).collect();
        let written = dock.finish(near.write_vectored(parts).whole().future());
        assert_eq!((written.count, written.result), (len, Ok(())));
        dock.until(|| (far.pump() == len).then_some(()));

        let echo = std::mem::take(&mut far.received);
        assert_eq!(far.stream.write(&echo), Ok(len));
        let read = dock.finish(near.read_vectored(vec![[0]; len]).whole().future());
        assert!(read.result.is_ok() && read.buffer == written.buffer);
    }
}

// Rule: an event for output does not erase what was known of input.
// Rule: kqueue's two events act as epoll's one.
#[test]
fn readable_and_writable_together_finish_both_operations() {
    let mut dock = Dock::new(1);
    let (near, far) = dock.pair();
    // Fills the kernel's buffers, and leaves a write waiting.
    let mut writing = loop {
        let mut writing = near.write(vec![7; 1 << 20]).future().unwrap();
        dock.assert_idle();
        if writing.try_take().is_none() {
            break writing;
        }
    };
    let (reading, (sender, peer)) = (near.read([0; 2]).future(), mpsc::channel());
    dock.in_handler(move |platform| {
        let mut far = far;
        far.stream.write(b"left over").unwrap();
        for _ in 0..3 {
            far.pump();
            spend(platform, MILLISECOND);
        }
        sender.send(far).unwrap();
    });
    assert_eq!(bytes(&dock.finish(reading)), (&b"le"[..], None));
    assert!(dock.until(|| writing.try_take()).count > 0);
    assert_eq!(bytes(&dock.finish(near.read([0; 9]).future())), (&b"ft over"[..], None));
    drop(peer);
}

// Rule: `EAGAIN` from a Unix connect is not "in progress".
#[test]
fn a_unix_connect_to_a_full_backlog_never_reports_success() {
    let (mut dock, folder) = (Dock::new(1), tempfile::tempdir().unwrap());
    let path = format!("unix:{}/full", folder.path().display());
    let listener = Listener::bind_with(&dock.platform, &*path, SocketOptions::new().backlog(1));
    let (listener, mut connected) = (listener.unwrap(), Vec::new());
    while let Ok(connect) = dock.threads.port.connect(&*path) {
        connected.push(dock.finish(connect.future()).unwrap());
        assert!(connected.len() < 10);
    }
    let accepted = std::iter::from_fn(|| listener.accept().ok()).count();
    assert!(accepted > 0 && accepted == connected.len());
}

// Rule: a shutdown that has to cut output fails it and resets the peer.
#[test]
fn with_8_mib_pending_a_shutdown_fails_what_is_left_and_resets_the_peer() {
    let mut dock = Dock::new(2);
    let (near, mut far) = dock.pair();
    let writing = near.write_all(pattern(2, 8 << 20)).future();
    dock.threads.port.shutdown();
    let written = dock.finish(writing);
    assert!(written.count > 0);
    assert_eq!(kind(written.result), Some(ErrorKind::Closed));
    dock.until(|| far.has_ended().then_some(()));
    assert!(written.buffer[..written.count].starts_with(&far.received));
    assert_eq!(far.end, Some(Err(ErrorKind::ConnectionReset)), "a cut stream looks whole");
}
