use super::*;

#[test]
fn bytes_arrive_in_order_over_ipv4_and_ipv6() {
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let case = Case::new();
        let (near, far) = case.pair_on(&case.listen(address, SocketOptions::new()));
        assert_eq!(
            (near.peer_address(), far.peer_address()),
            (far.local_address(), near.local_address())
        );
        case.deliver(&far, &pattern(1, 20_000), &near, 1);
        assert_eq!(case.read(&near, 20_000), pattern(1, 20_000));
    }
}

#[test]
fn nothing_to_read_or_accept_would_block() {
    let case = Case::new();
    let listener = case.listen("127.0.0.1:0", SocketOptions::new());
    let (near, far) = case.pair_on(&listener);
    for outcome in [kind(near.read(&mut [0])), kind(far.read(&mut [0])), kind(listener.accept())] {
        assert_eq!(outcome, Some(ErrorKind::WouldBlock));
    }
}

#[test]
fn a_write_larger_than_the_buffers_is_partial() {
    let case = Case::new();
    let (near, _far) = case.pair();
    assert!((1..64 << 20).contains(&near.write(&vec![0; 64 << 20]).unwrap()));
}

#[test]
fn writability_returns_after_a_full_buffer_drains() {
    for trigger in [Level, Edge] {
        let mut case = Case::new();
        let (near, far) = case.pair();
        let total = case.fill(&near);
        case.selector.register(&near, 1, WRITE, trigger).unwrap();
        assert_eq!(case.poll(), []);
        case.read(&far, total);
        assert!(matches!(case.wait_for(PATIENCE)[..], [event] if event.is_writable()));
        assert_eq!(near.write(b"x"), Ok(1));
    }
}

// Rule: bytes that share an event with a FIN or a reset are read first.
#[test]
fn a_fin_comes_after_the_data_that_is_unread() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Edge);
    far.write(b"last").unwrap();
    drop(far);
    case.until(&near, READ, Event::is_read_closed);
    assert!(matches!(case.poll()[..], [event] if event.is_read_closed() && !event.is_hang_up()));
    assert_eq!(
        [near.read(&mut [0; 9]), near.read(&mut [0; 9]), near.read(&mut [0; 9])],
        [Ok(4), Ok(0), Ok(0)]
    );
    assert_eq!(case.poll(), [], "data and FIN shared one edge");
}

// Rule: bytes that share an event with a FIN or a reset are read first.
#[test]
fn a_reset_comes_once_after_the_data_that_is_unread() {
    let case = Case::new();
    let (near, far) = case.pair();
    case.deliver(&far, b"last", &near, 4);
    case.reset(far, &near);
    assert_eq!(near.read(&mut [0; 9]), Ok(4));
    assert_eq!(kind(near.read(&mut [0; 9])), Some(ErrorKind::ConnectionReset));
    assert_eq!(near.read(&mut [0; 9]), Ok(0));
    assert_eq!(kind(near.write(b"x")), Some(ErrorKind::BrokenPipe));
}

#[test]
fn the_first_write_to_a_closed_peer_succeeds_and_the_next_fails() {
    let case = Case::new();
    let (near, far) = case.pair();
    drop(far);
    case.until(&near, READ, Event::is_read_closed);
    assert_eq!(near.write(b"x"), Ok(1));
    case.until(&near, WRITE, Event::is_hang_up);
    assert_eq!(kind(near.write(b"x")), Some(ErrorKind::BrokenPipe));
}

#[test]
fn what_the_kernel_took_is_delivered_after_a_close() {
    let case = Case::new();
    let (near, far) = case.pair();
    let total = case.fill(&near);
    drop(near);
    case.read(&far, total);
    case.until(&far, READ, Event::is_read_closed);
    assert_eq!(far.read(&mut [0]), Ok(0));
}

#[test]
fn a_half_closed_stream_still_receives() {
    let case = Case::new();
    let (near, far) = case.pair();
    far.shutdown_output().unwrap();
    assert_eq!(kind(far.write(b"x")), Some(ErrorKind::BrokenPipe));
    case.until(&near, READ, Event::is_read_closed);
    assert_eq!(near.read(&mut [0]), Ok(0));
    near.write(b"reply").unwrap();
    assert_eq!(case.read(&far, 5), b"reply");
}

#[test]
fn the_end_of_input_stays_readable_under_level() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(READ, Level);
    far.shutdown_output().unwrap();
    case.until(&near, READ, Event::is_read_closed);
    assert_eq!(near.read(&mut [0]), Ok(0));
    assert_eq!(case.two_polls(), [1, 1]);
}

#[test]
fn a_hang_up_arrives_unrequested() {
    let mut case = Case::new();
    let (near, far) = case.pair();
    case.fill(&near);
    case.selector.register(&near, 1, WRITE, Edge).unwrap();
    assert_eq!(case.poll(), []);
    case.reset(far, &near);
    assert!(matches!(case.poll()[..], [event] if event.is_hang_up()));
}

// Rule: a half-closed peer does not make the loop spin while it waits for its reply.
#[test]
fn a_fin_alone_is_not_reported_to_a_writer() {
    let mut case = Case::new();
    let (near, far) = case.watched_pair(WRITE, Level);
    far.shutdown_output().unwrap();
    case.until(&near, READ, Event::is_read_closed);
    assert!(matches!(case.poll()[..], [event] if !event.is_readable() && !event.is_hang_up()));
}

#[test]
fn a_connect_to_a_closed_port_is_refused() {
    let case = Case::new();
    // The connection keeps the port from being given to another test.
    let listener = case.listen("127.0.0.1:0", SocketOptions::new());
    let (_held, address) = (case.pair_on(&listener), listener.local_address().unwrap());
    drop(listener);
    let outcome =
        Stream::connect_with(&case.platform, address, SocketOptions::new()).and_then(|stream| {
            case.until(&stream, WRITE, Event::is_hang_up);
            stream.is_connected()
        });
    assert_eq!(kind(outcome), Some(ErrorKind::ConnectionRefused));
}

#[test]
fn connections_are_accepted_in_order_and_keep_early_data() {
    let mut case = Case::new();
    let listener = case.listen("127.0.0.1:0", SocketOptions::new());
    case.selector.register(&listener, 1, READ, Level).unwrap();
    let clients = [b"a", b"b"].map(|greeting| {
        let client = case.connect(&listener);
        case.until(&client, WRITE, Event::is_writable);
        assert_eq!((client.is_connected(), client.write(greeting)), (Ok(true), Ok(1)));
        client
    });
    for (client, greeting) in clients.iter().zip([b"a", b"b"]) {
        assert_eq!(case.wait_for(PATIENCE).len(), 1);
        let accepted = listener.accept().unwrap();
        assert_eq!(
            (accepted.peer_address(), case.read(&accepted, 1)),
            (client.local_address(), greeting.to_vec())
        );
    }
    assert_eq!(case.poll(), []);
}

#[test]
fn a_full_backlog_holds_a_connect_back() {
    let case = Case::new();
    let listener = case.listen("127.0.0.1:0", SocketOptions::new().backlog(1));
    let mut clients = Vec::new();
    let connects = |client: &Stream<P>| {
        let mut selector = case.another_selector();
        selector.register(client, 0, WRITE, Level).unwrap();
        selector.wait(&mut [Event::default()], Some(Duration::from_millis(200))).unwrap();
        client.is_connected() == Ok(true)
    };
    while clients.last().is_none_or(connects) {
        assert!(clients.len() < 4);
        clients.push(case.connect(&listener));
    }
    assert!(clients.len() > 1);
}

#[test]
fn closing_a_listener_resets_the_connections_that_wait() {
    let case = Case::new();
    let listener = case.listen("127.0.0.1:0", SocketOptions::new());
    let client = case.connect(&listener);
    case.until(&listener, READ, Event::is_readable);
    drop(listener);
    case.until(&client, WRITE, Event::is_hang_up);
    assert_eq!(kind(client.read(&mut [0])), Some(ErrorKind::ConnectionReset));
}

#[test]
fn a_port_in_use_is_refused_unless_both_share_it() {
    let case = Case::new();
    for (shared, expected) in [(false, Some(ErrorKind::AddressInUse)), (true, None)] {
        let options = SocketOptions::new().reuse_port(shared);
        let first = case.listen("127.0.0.1:0", options);
        assert_eq!(
            kind(Listener::bind_with(&case.platform, first.local_address().unwrap(), options)),
            expected
        );
    }
}

#[test]
fn a_unix_stream_learns_of_a_close_at_once() {
    let (case, folder) = (Case::new(), tempfile::tempdir().unwrap());
    let listener =
        case.listen(&format!("unix:{}/socket", folder.path().display()), SocketOptions::new());
    let (near, far) = case.pair_on(&listener);
    assert_eq!(far.peer_address(), listener.local_address());
    far.write(b"bye").unwrap();
    drop(far);
    case.until(&near, WRITE, Event::is_hang_up);
    assert_eq!(kind(near.write(b"x")), Some(ErrorKind::BrokenPipe));
    assert_eq!([near.read(&mut [0; 9]), near.read(&mut [0; 9])], [Ok(3), Ok(0)]);
}

// Rule: `EAGAIN` from a Unix connect is not "in progress".
#[test]
fn a_unix_connect_that_meets_a_full_backlog_fails() {
    let (case, folder) = (Case::new(), tempfile::tempdir().unwrap());
    let listener = case.listen(
        &format!("unix:{}/socket", folder.path().display()),
        SocketOptions::new().backlog(1),
    );
    let connect = |_| {
        Stream::connect_with(
            &case.platform,
            listener.local_address().unwrap(),
            SocketOptions::new(),
        )
    };
    let attempts: Vec<_> = (0..8).map(connect).collect();
    let accepted = std::iter::from_fn(|| listener.accept().ok()).count();
    assert!(accepted < 8);
    assert_eq!(attempts.iter().flatten().count(), accepted, "each success is a real connection");
}
