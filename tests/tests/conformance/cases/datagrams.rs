use super::*;

fn receive(case: &Case, socket: &Datagram<P>, room: usize) -> Result<(usize, Address)> {
    case.until(socket, READ, Event::is_readable);
    socket.receive_from(&mut vec![0; room])
}

// Rule: an empty datagram is not the end of input.
#[test]
fn three_empty_datagrams_and_a_full_one_are_four() {
    let case = Case::new();
    let (sender, receiver) = (case.datagram(NO_OPTIONS), case.datagram(NO_OPTIONS));
    for len in [0, 0, 0, 100] {
        sender.send_to(&vec![1; len], receiver.local_address().unwrap()).unwrap();
    }
    for len in [0, 0, 0, 100] {
        assert_eq!(receive(&case, &receiver, 200), Ok((len, sender.local_address().unwrap())));
    }
    assert_eq!(kind(receiver.receive_from(&mut [0])), Some(ErrorKind::WouldBlock));
}

#[test]
fn what_does_not_fit_of_a_datagram_is_dropped() {
    let case = Case::new();
    let (sender, receiver) = (case.datagram(NO_OPTIONS), case.datagram(NO_OPTIONS));
    sender.connect(receiver.local_address().unwrap()).unwrap();
    sender.send(&[1; 100]).unwrap();
    assert_eq!(receive(&case, &receiver, 10).unwrap().0, 10);
    assert_eq!(kind(receiver.receive_from(&mut [0; 100])), Some(ErrorKind::WouldBlock));
}

// Rule: a refused datagram gives the reader one error, and the socket stays usable.
#[test]
fn a_refused_datagram_is_one_error_and_the_socket_stays_usable() {
    let case = Case::new();
    let (sender, receiver) = (case.datagram(NO_OPTIONS), case.datagram(NO_OPTIONS));
    let address = receiver.local_address().unwrap();
    sender.connect(address).unwrap();
    drop(receiver);
    sender.send(b"anyone?").unwrap();
    assert_eq!(kind(receive(&case, &sender, 9)), Some(ErrorKind::ConnectionRefused));
    let receiver = Datagram::bind_with(&case.platform, address, SocketOptions::new()).unwrap();
    sender.send(b"now").unwrap();
    assert_eq!(receive(&case, &receiver, 9).unwrap().0, 3);
}

#[test]
fn an_oversized_datagram_is_refused() {
    let case = Case::new();
    let socket = case.datagram(NO_OPTIONS);
    let (address, bytes) = (socket.local_address().unwrap(), [0; 70_000]);
    let unconnected = socket.send_to(&bytes, address);
    socket.connect(address).unwrap();
    for error in [unconnected, socket.send(&bytes)].map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("too large"), "{error}");
    }
}
