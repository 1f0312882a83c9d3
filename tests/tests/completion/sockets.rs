use std::io::{Read, Write};
use std::net::TcpStream;

use bareloop_tests::client::{connect, expect};

use super::*;

pub fn port(threads: u32) -> Port {
    Port::new(PortConfig::new().threads(threads)).unwrap()
}

pub fn pair(port: &Port) -> (PortStream, TcpStream) {
    let (near, far) = bareloop_tests::client::pair();
    (port.adopt(near).unwrap(), far)
}

#[test]
fn accept_connect_scatter_and_gather_work_on_the_default_port() {
    let (port, listener) = (Port::global().unwrap(), Listener::bind("[::1]:0").unwrap());
    let address = listener.local_address().unwrap();
    let accepting = port.listen(listener).unwrap().accept().future();
    let (client, server) =
        (done(port.connect(address).unwrap().future()).unwrap(), done(accepting).result.unwrap());
    let parts: Vec<_> = (0..40).map(|seed| pattern(seed, seed * 10_000)).collect();
    let reading =
        server.read_vectored(vec![vec![0; 3], vec![], vec![0; 7_799_997]]).whole().future();
    let (written, read) = (done(client.write_vectored(parts).whole().future()), done(reading));
    assert_eq!(
        (written.count, written.result, read.count, read.result),
        (7_800_000, Ok(()), 7_800_000, Ok(()))
    );
    assert!(read.buffer.concat() == written.buffer.concat());
    drop((client, written.stream));
    let end = done(server.read([0; 9]).future());
    assert_eq!((end.count, end.result), (0, Ok(())));
}

#[test]
fn a_connect_to_a_listener_that_has_closed_is_refused() {
    let address = Listener::bind("[::1]:0").unwrap().local_address().unwrap();
    let refused = port(1).connect(address).and_then(|connect| done(connect.future()));
    assert_eq!(kind(refused), Some(ErrorKind::ConnectionRefused));
}

#[test]
fn a_read_and_a_write_may_be_pending_together_and_both_finish() {
    let port = port(2);
    let (near, mut far) = pair(&port);
    let (reading, writing) =
        (near.read_exact(vec![0; 2]).future(), near.write_all(pattern(0, 32 << 20)).future());
    let refused = near.read(vec![7]).future().unwrap_err();
    assert_eq!((refused.error().kind(), refused.into_inner()), (ErrorKind::AlreadyExists, vec![7]));
    assert_eq!(near.write("second").then(drop).unwrap_err().into_inner(), "second");
    // Input that is left over when output becomes ready.
    far.write_all(b"a").unwrap();
    expect(&far, &pattern(0, 32 << 20));
    far.write_all(b"b").unwrap();
    assert_eq!((done(reading).buffer, done(writing).count), (b"ab".to_vec(), 32 << 20));
}

#[test]
fn after_a_timeout_or_a_cancel_the_count_is_right_and_the_socket_is_usable() {
    let port = port(1);
    let (near, mut far) = pair(&port);
    far.write_all(b"abc").unwrap();
    assert_eq!(done(near.read([0; 1]).future()).count, 1);
    let start = std::time::Instant::now();
    let read = done(near.read_exact([0; 9]).timeout(20 * MILLISECOND).future());
    assert_eq!(
        (&read.buffer[..read.count], kind(read.result)),
        (&b"bc"[..], Some(ErrorKind::TimedOut))
    );
    assert!(start.elapsed() >= 20 * MILLISECOND);

    let (sender, writing) = mpsc::channel();
    let write = near.write_all(pattern(0, 64 << 20)).timeout(Duration::MAX);
    let ticket = write.then(move |written| sender.send(written).unwrap()).unwrap();
    assert_eq!([ticket.cancel(), ticket.cancel()], [true, false]);
    let written = writing.recv().unwrap();
    assert!(kind(written.result) == Some(ErrorKind::Cancelled) && written.count > 0);
    let next = near.write_all("next").future();
    assert!(!ticket.cancel(), "a late cancel reached the next operation");
    expect(&far, &[&written.buffer[..written.count], b"next"].concat());
    assert_eq!(done(next).result, Ok(()));

    far.write_all(b"z").and_then(|()| far.shutdown(std::net::Shutdown::Write)).unwrap();
    let read = done(near.read_exact([0; 9]).future());
    assert_eq!((read.count, kind(read.result)), (1, Some(ErrorKind::UnexpectedEnd)));
}

#[test]
fn close_and_shutdown_fail_what_is_pending_and_return_the_buffers() {
    for shut_down in [false, true] {
        let port = port(3);
        let (near, _far) = pair(&port);
        let (reading, writing) =
            (near.read(vec![1]).future(), near.write_all(vec![2; 64 << 20]).future());
        if shut_down {
            port.shutdown()
        } else {
            near.close()
        }
        let (read, written) = (done(reading), done(writing));
        assert_eq!(
            (kind(read.result), read.buffer, kind(written.result)),
            (Some(ErrorKind::Closed), vec![1], Some(ErrorKind::Closed))
        );
        assert_eq!(near.read([3]).then(drop).unwrap_err().into_inner(), [3]);
        assert_eq!(port.listen(Listener::bind("127.0.0.1:0").unwrap()).is_err(), shut_down);
    }
}

#[test]
fn a_panicking_handler_costs_no_thread_and_a_handler_cannot_wait_for_its_own_port() {
    let port = port(1);
    let ((near, _far), (sender, outcome)) = (pair(&port), mpsc::channel());
    let handler = move |written: port::Transfer<_>| {
        sender.send(kind(written.stream.read([0]).future().unwrap().wait(None))).unwrap();
        boom();
    };
    near.write("x").then(handler).unwrap();
    assert_eq!(outcome.recv().unwrap(), Some(ErrorKind::Deadlock));
    assert_eq!(done(pair(&port).0.write("y").future()).count, 1);
}

// Rule: a chain of writes that finish at once yields, on a bounded stack.
#[test]
fn results_that_are_ready_at_once_nest_16_deep_and_let_others_through() {
    thread_local!(static DEPTH: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    fn chain(stream: &PortStream, depths: mpsc::Sender<(u32, bool)>) {
        _ = stream.write("").then(move |written| {
            DEPTH.set(DEPTH.get() + 1);
            if depths
                .send((DEPTH.get(), std::thread::current().name() == Some("bareloop-port-0")))
                .is_ok()
            {
                chain(&written.stream, depths);
            }
            DEPTH.set(DEPTH.get() - 1);
        });
    }
    let port = port(1);
    let ((near, _far), (other, mut other_far), (sender, depths)) =
        (pair(&port), pair(&port), mpsc::channel());
    let reading = other.read([0]).future();
    chain(&near, sender);
    other_far.write_all(b"x").unwrap();
    assert_eq!(done(reading).count, 1);
    assert!(depths.iter().take(40).eq((1..=16).cycle().take(40).map(|depth| (depth, true))));
}

// Rule: what is cancelled or times out frees its slots.
#[test]
fn a_thousand_cancelled_or_timed_out_operations_complete_once_and_give_everything_back() {
    let port = Port::new(PortConfig::new().threads(2).max_sockets(3).max_futures(3)).unwrap();
    for round in 0..1000 {
        let ((near, mut far), (sender, outcomes)) = (pair(&port), mpsc::channel());
        let ticket = near
            .read([0])
            .timeout(Duration::from_micros(round % 50))
            .then(move |read| sender.send((read.count, kind(read.result))).unwrap());
        if round % 3 == 0 {
            far.write_all(b"x").unwrap();
        }
        let cancelled = round % 2 == 0 && ticket.unwrap().cancel();
        drop(near);
        let [(count, error)] = Vec::from_iter(outcomes)[..] else {
            panic!("not exactly one completion")
        };
        assert_eq!((count == 1, cancelled), (error.is_none(), error == Some(ErrorKind::Cancelled)));
        assert!(
            !matches!(far.read(&mut [0]), Err(error) if error.kind() == std::io::ErrorKind::WouldBlock),
            "it is still open"
        );
    }
}

// Rule: a client that cannot be taken on does not end its listener.
#[test]
fn a_client_that_the_port_has_no_room_for_waits_until_there_is_some() {
    let port = Port::new(PortConfig::new().max_sockets(2)).unwrap();
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let (address, listener) =
        (listener.local_address().unwrap().ip().unwrap(), port.listen(listener).unwrap());
    let (_first, mut second) = (connect(address), connect(address));
    let kept = done(listener.accept().future()).result.unwrap();
    let waited = done(listener.accept().timeout(MILLISECOND).future());
    assert_eq!(kind(waited.result), Some(ErrorKind::TimedOut));
    let accepting = listener.accept().future();
    drop(kept);
    let stream = done(accepting).result.unwrap();
    assert_eq!(stream.local_address(), listener.local_address());
    done(stream.write_all("x").future()).result.unwrap();
    assert_eq!(second.read(&mut [0]).unwrap(), 1);
}
