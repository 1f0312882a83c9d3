//! An event reaches its own socket, and an operation ends once.

use super::*;

/// Gives both streams a byte before the port's one thread polls again.
fn make_ready_together(dock: &mut Dock, peers: &[Peer; 2]) {
    let senders = peers.each_ref().map(|peer| peer.stream.try_clone().unwrap());
    dock.in_handler(move |platform| {
        senders.iter().for_each(|sender| _ = sender.write(b"x").unwrap());
        spend(platform, MILLISECOND);
    });
}

// Rule: the next socket with a closed one's number gets none of that one's events.
#[test]
fn a_socket_that_is_closed_in_a_batch_leaves_nothing_to_its_successor() {
    let mut dock = Dock::new(1);
    let ((a, a_far), (b, b_far)) = (dock.pair(), dock.pair());
    let ((c, c_far), (sender, outcomes)) = (connection(&dock.platform), mpsc::channel());
    let (successor, (started, reading)) = (Arc::new(Mutex::new(Some(c))), mpsc::channel());
    for (own, other) in [(&a, &b), (&b, &a)] {
        let (port, successor) = (dock.threads.port.clone(), successor.clone());
        let captures = Box::new((other.clone(), sender.clone(), started.clone()));
        let handler = move |read: Transfer<_, P>| {
            let (other, sender, started) = *captures;
            sender.send((read.count, kind(read.result))).unwrap();
            if let Some(stream) = successor.lock().unwrap().take() {
                other.close();
                // The duplicate takes the lowest free number.
                let stream = port.adopt(stream.try_clone().unwrap()).unwrap();
                started.send(stream.read([0; 9]).future().unwrap()).unwrap();
            }
        };
        own.read([0; 9]).then(handler).unwrap();
    }
    let peers = [a_far, b_far];
    make_ready_together(&mut dock, &peers);
    let mut reading = dock.until(|| reading.try_recv().ok());
    let both = [(); 2].map(|()| dock.until(|| outcomes.try_recv().ok()));
    assert_eq!(both, [(1, None), (0, Some(ErrorKind::Closed))]);
    dock.assert_idle();
    assert!(reading.try_take().is_none());
    c_far.write(b"own").unwrap();
    assert_eq!(bytes(&dock.until(|| reading.try_take())), (&b"own"[..], None));
}

// Rule: a late or repeated cancel does nothing.
#[test]
fn a_cancel_from_the_same_batch_ends_an_operation_once_and_takes_no_byte() {
    let mut dock = Dock::new(1);
    let ((a, a_far), (b, b_far)) = (dock.pair(), dock.pair());
    let (tickets, (sender, outcomes)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
    for stream in [&a, &b] {
        let (all, sender) = (tickets.clone(), sender.clone());
        let started = stream.read([0; 9]).then(move |read| {
            let cancel = bareloop::port::Ticket::cancel;
            let cancelled = all.lock().unwrap().iter().filter(|ticket| cancel(ticket)).count();
            sender.send((read, cancelled)).unwrap();
        });
        tickets.lock().unwrap().push(started.unwrap());
    }
    let peers = [a_far, b_far];
    make_ready_together(&mut dock, &peers);
    let [first, second] = [(); 2].map(|()| dock.until(|| outcomes.try_recv().ok()));
    assert_eq!((bytes(&first.0), first.1), ((&b"x"[..], None), 1));
    assert_eq!((bytes(&second.0), second.1), ((&b""[..], Some(ErrorKind::Cancelled)), 0));
    assert_eq!(bytes(&dock.finish(second.0.stream.read([0; 9]).future())), (&b"x"[..], None));
}

// Rule: a socket closed with input waiting is not read again.
#[test]
fn a_handler_that_aborts_with_input_queued_reads_no_more_of_it() {
    let mut dock = Dock::new(2);
    let ((near, far), (sender, refusal)) = (connection(&dock.platform), mpsc::channel());
    let (duplicate, near) = (near.try_clone().unwrap(), dock.threads.port.adopt(near).unwrap());
    let handler = move |read: Transfer<_, P>| {
        read.stream.abort();
        sender.send(read.stream.read([0]).then(drop).unwrap_err().error().kind()).unwrap();
    };
    near.read([0]).then(handler).unwrap();
    far.write(b"one of many").unwrap();
    assert_eq!(dock.until(|| refusal.try_recv().ok()), ErrorKind::Closed);
    dock.assert_idle();
    assert_eq!(duplicate.read(&mut [0; 99]), Ok("ne of many".len()));
}

// Rule: a connection made in the same turn as a close works.
#[test]
fn closing_and_connecting_a_thousand_times_reuses_slots_with_no_crossed_events() {
    let mut dock = Dock::with(PortConfig::new().max_sockets(4), 1);
    let listener = Listener::bind_with(&dock.platform, "127.0.0.1:0", SMALL).unwrap();
    let address = listener.local_address().unwrap();
    for round in 0..1000u32 {
        let client = dock.finish(dock.threads.port.connect(address).unwrap().future()).unwrap();
        let (reading, server) =
            (client.read([0; 4]).future(), dock.until(|| listener.accept().ok()));
        // The second half is left unread, so the socket is closed while it is ready.
        server.write(&round.to_le_bytes().repeat(2)).unwrap();
        assert_eq!(bytes(&dock.finish(reading)), (&round.to_le_bytes()[..], None));
    }
}

// Rule: a closed socket does not wake the loop, even if a duplicate of its descriptor is still open.
#[test]
fn a_socket_that_is_closed_while_a_duplicate_lives_leaves_the_port_idle() {
    let mut dock = Dock::new(2);
    let (near, far) = connection(&dock.platform);
    let (duplicate, near) = (near.try_clone().unwrap(), dock.threads.port.adopt(near).unwrap());
    let reading = near.read([0]).future();
    near.abort();
    assert_eq!(kind(dock.finish(reading).result), Some(ErrorKind::Closed));
    far.write(b"x").unwrap();
    await_unread(&dock.platform, &duplicate, 1);
    dock.assert_idle();
    assert_eq!(duplicate.read(&mut [0]), Ok(1));
}
