//! Where macOS or FreeBSD answers differently, and `sys` evens that out.

use super::*;

// Rule: a small default buffer does not limit a datagram.
#[test]
fn the_largest_datagram_arrives_whole_on_default_settings() {
    let case = Case::new();
    let (sender, receiver) = (case.datagram(NO_OPTIONS), case.datagram(NO_OPTIONS));
    for len in [10_000, 65_507] {
        sender.send_to(&vec![1; len], receiver.local_address().unwrap()).unwrap();
        case.until(&receiver, READ, Event::is_readable);
        assert_eq!(receiver.receive_from(&mut vec![0; 70_000]).unwrap().0, len);
    }
}

// Rule: a connected datagram socket can answer its sender.
#[test]
fn a_connected_socket_can_name_its_peer_with_a_datagram() {
    let case = Case::new();
    let (sender, receiver) = (case.datagram(NO_OPTIONS), case.datagram(NO_OPTIONS));
    sender.connect(receiver.local_address().unwrap()).unwrap();
    sender.send_to(b"hi", receiver.local_address().unwrap()).unwrap();
    case.until(&receiver, READ, Event::is_readable);
    assert_eq!(receiver.receive_from(&mut [0; 9]).unwrap().0, 2);
}

// Rule: a buffer size is clamped, not refused.
#[test]
fn a_buffer_that_is_too_large_or_too_small_is_clamped() {
    let case = Case::new();
    for size in [0, 64 << 20] {
        let options = SocketOptions::new().receive_buffer(size).send_buffer(size);
        let (near, far) = case.pair_on(&case.listen("127.0.0.1:0", options));
        case.deliver(&far, b"x", &near, 1);
        assert_eq!(case.read(&near, 1), b"x");
    }
}

// Rule: no option is set in `accept`, since that fails for a client that has left.
#[test]
fn a_client_that_left_before_it_was_accepted_keeps_its_bytes() {
    let (case, folder) = (Case::new(), tempfile::tempdir().unwrap());
    let listener = case.listen(&format!("unix:{}/socket", folder.path().display()), NO_OPTIONS);
    assert_eq!(case.connect(&listener).write(b"bye"), Ok(3));
    let accepted = listener.accept().unwrap();
    assert_eq!(case.read(&accepted, 3), b"bye");
    assert_eq!(kind(accepted.write(b"x")), Some(ErrorKind::BrokenPipe));
}

// Rule: no option is set in `accept`, since that fails for a client that has left.
#[test]
fn a_connection_that_is_gone_takes_options_and_has_no_peer() {
    let case = Case::new();
    let (near, far) = case.pair();
    case.reset(far, &near);
    assert_eq!(near.set_options(SocketOptions::new().no_delay(false).keep_alive(true)), Ok(()));
    assert_eq!(kind(near.peer_address()), Some(ErrorKind::NotConnected));
    assert_eq!(kind(near.shutdown_output()), Some(ErrorKind::NotConnected));
}

#[test]
fn a_listener_that_resets_on_close_passes_that_on() {
    let case = Case::new();
    let listener = case.listen("127.0.0.1:0", RESET);
    let client = case.connect(&listener);
    case.until(&listener, READ, Event::is_readable);
    drop(listener.accept().unwrap());
    case.until(&client, READ, Event::is_read_closed);
    assert_eq!(kind(client.read(&mut [0])), Some(ErrorKind::ConnectionReset));
}

// Rule: `ENOTCONN` is not a failure while connecting, or when the peer has left.
#[test]
fn a_write_while_connecting_would_block() {
    let case = Case::new();
    let listener = case.listen("127.0.0.1:0", SocketOptions::new().backlog(1));
    let clients = [(); 8].map(|()| case.connect(&listener));
    assert_eq!(kind(clients[7].write(b"x")), Some(ErrorKind::WouldBlock));
}

// Rule: `ENOTCONN` is not a failure while connecting, or when the peer has left.
#[test]
fn shutting_down_succeeds_twice_and_after_a_unix_peer_has_left() {
    let case = Case::new();
    let (near, _far) = case.pair();
    assert_eq!([near.shutdown_output(), near.shutdown_output()], [Ok(()); 2]);
    let (near, far) = case.unix_pair();
    drop(far);
    case.until(&near, READ, Event::is_read_closed);
    assert_eq!(near.shutdown_output(), Ok(()));
}

// Rule: a full backlog gives `WouldBlock`, so it is not mistaken for a server that is down.
#[test]
fn a_backlog_of_zero_is_the_smallest_and_a_full_one_would_block() {
    let (case, folder) = (Case::new(), tempfile::tempdir().unwrap());
    let address = format!("unix:{}/socket", folder.path().display());
    let _listener = case.listen(&address, SocketOptions::new().backlog(0));
    let attempts = [(); 4].map(|()| Stream::connect_with(&case.platform, &address, NO_OPTIONS));
    let [first, .., last] = attempts.map(kind);
    assert_eq!([first, last], [None, Some(ErrorKind::WouldBlock)]);
}

// Rule: a listener on one address cannot take the clients of a wildcard listener on the same port.
#[test]
fn loopback_and_the_wildcard_cannot_both_listen_on_a_port() {
    let case = Case::new();
    let hosts = [["0.0.0.0", "127.0.0.1"], ["[::]", "[::1]"]];
    for [first, second] in hosts.into_iter().flat_map(|[any, one]| [[any, one], [one, any]]) {
        let listener = case.listen(&format!("{first}:0"), NO_OPTIONS);
        let port = listener.local_address().unwrap().ip().unwrap().port();
        let rival = Listener::bind_with(&case.platform, format!("{second}:{port}"), NO_OPTIONS);
        assert_eq!(kind(rival), Some(ErrorKind::AddressInUse), "{second} over {first}");
    }
}

#[test]
fn an_unnamed_unix_address_reads_as_empty() {
    let (near, far) = Case::new().unix_pair();
    for address in [near.peer_address(), far.local_address()] {
        assert!(matches!(address, Ok(Address::Unix(path)) if path.as_bytes().is_empty()));
    }
}

// Rule: when kqueue refuses to watch a broken pipe for writing, that is reported as a hang-up.
#[test]
fn a_pipe_whose_writer_has_left_can_be_registered_for_both_directions_and_read() {
    let mut case = Case::new();
    let (reader, writer) = Pipe::pair_with(&case.platform).unwrap();
    writer.write(b"x").unwrap();
    drop(writer);
    case.selector.register(&reader, 1, READ | WRITE, Edge).unwrap();
    assert!(matches!(case.poll()[..], [event] if event.is_read_closed()));
    assert_eq!(reader.read(&mut [0; 9]), Ok(1));
}
