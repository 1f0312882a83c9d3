//! Pipelines on a datagram channel.

use super::*;

#[test]
fn each_datagram_is_decoded_by_itself_and_a_bad_one_ends_nothing() {
    let (kernel, log) = (Simulated::new(SimConfig::new()), Log::default());
    let [server, client] = [(); 2]
        .map(|()| Datagram::bind_with(&kernel, "127.0.0.1:0", SocketOptions::new()).unwrap());
    for datagram in ["abcd", "x\ny\nz\n", "too long", "ok"] {
        client.send_to(datagram.as_bytes(), server.local_address().unwrap()).unwrap();
    }
    let (mut sim, shared) = (Simulation::on(&kernel), log.clone());
    let mut event_loop =
        sim.builder().serve(ChannelConfig::new(), move || lines::<4>(shared.clone())).unwrap();
    event_loop.context().adopt(server).unwrap();
    sim.spawn_loop("server", event_loop);
    sim.run().unwrap();
    assert_eq!(log.take(), ["abcd", "x", "y", "z", LINE_TOO_LONG, "ok"]);
}

/// Sends each of `requests` to a handler, and returns the handler's log and the datagrams that came
/// back.
fn exchange<H: Handler + 'static>(
    config: ChannelConfig,
    make: impl Fn(Log) -> H + 'static,
    requests: &[&[u8]],
) -> (Vec<String>, Vec<Vec<u8>>) {
    let (kernel, log) = (Simulated::new(SimConfig::new()), Log::default());
    let [server, client] = [(); 2]
        .map(|()| Datagram::bind_with(&kernel, "127.0.0.1:0", SocketOptions::new()).unwrap());
    for request in requests {
        client.send_to(request, server.local_address().unwrap()).unwrap();
    }
    let (mut sim, shared) = (Simulation::on(&kernel), log.clone());
    let mut event_loop = sim.builder().serve(config, move || make(shared.clone())).unwrap();
    event_loop.context().adopt(server).unwrap();
    sim.spawn_loop("server", event_loop);
    // The simulator stops at a panic in a callback, which the loop itself goes on from.
    while let Err(failure) = sim.run() {
        log.borrow_mut().push(failure.to_string());
        assert!(log.borrow().len() < 20, "{log:?}");
    }
    let mut buffer = vec![0; 1 << 16];
    let replies = std::iter::from_fn(|| {
        client.receive_from(&mut buffer).ok().map(|(len, _)| buffer[..len].to_vec())
    });
    (log.take(), replies.collect())
}

#[test]
fn one_message_is_one_datagram_on_a_real_socket() {
    let server = Datagram::bind("127.0.0.1:0").unwrap();
    let client = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    client.connect(server.local_address().unwrap().ip().unwrap()).unwrap();
    client.set_read_timeout(Some(bareloop_tests::client::PATIENCE)).unwrap();
    let mut event_loop = EventLoop::builder()
        .serve(ChannelConfig::new(), || frames::<60_000>(Log::default()))
        .unwrap();
    event_loop.context().adopt(server).unwrap();
    let handle = event_loop.handle();
    let requests = [0, 2, 3000, 9000]
        .map(|len: u16| [&len.to_be_bytes()[..], &Random::new(1).bytes(len.into())].concat());
    let replies = std::thread::scope(|scope| {
        let asking = scope.spawn(|| {
            let replies = requests.each_ref().map(|request| {
                let mut reply = vec![0; 1 << 16];
                let len = client.send(request).and_then(|_| client.recv(&mut reply));
                len.ok().map(|len| reply[..len].to_vec())
            });
            handle.stop();
            replies
        });
        event_loop.run().unwrap();
        asking.join().unwrap()
    });
    assert!(replies == requests.map(Some));
}

// Rule: one message is one datagram, and its error ends no socket.
#[test]
fn a_message_is_one_datagram_however_many_stages_cut_it_up() {
    let make = |log| {
        let encoders = Pipeline::new().outbound(Prefix("<")).outbound(LengthEncoder::<1>);
        encoders.decode(Lines::<9>::new()).inbound(Record(log))
    };
    let (_, replies) = exchange(ChannelConfig::new(), make, &[b"hi\nyou"]);
    assert_eq!(replies, [&b"<\x02<hi"[..], b"<\x03<you"]);
}

// Rule: one message is one datagram, and its error ends no socket.
#[test]
fn a_message_that_cannot_be_written_sends_nothing_and_the_socket_goes_on() {
    let make = |log| {
        let encoders = Pipeline::new().outbound(LengthEncoder::<1>).outbound(LengthEncoder::<2>);
        encoders.inbound(Record(log))
    };
    // The first is too long for the second encoder, and the next for the pool.
    let small = ChannelConfig::new().chunk_size(64).shared_chunks(1);
    let (log, replies) = exchange(small, make, &[&[b'x'; 256], &[b'y'; 200], b"ok"]);
    assert_eq!(log[1], "error: a message is too long for its length prefix");
    assert_eq!(log[3], "error: the output pool is used up: shared_chunks is 1");
    assert_eq!(replies, [b"\x02\0\x02\x02ok"]);
}

/// Panics half-way through writing `boom`.
struct Fragile;

impl Outbound<[u8]> for Fragile {
    type In = [u8];

    fn write<'c>(&mut self, bytes: &[u8], next: &mut impl Writer<'c, [u8]>) -> Result<()> {
        next.write(bytes)?;
        assert_ne!(bytes, b"boom");
        Ok(())
    }
}

#[test]
fn a_stack_carries_nothing_from_one_datagram_to_the_next() {
    let make = |log| {
        let frames =
            Pipeline::new().outbound(Fragile).inbound(DropDots).decode(LengthPrefixed::<9, 1>);
        frames.decode(Lines::<4>::new()).inbound(Record(log))
    };
    let requests: [&[u8]; _] = [
        b"\x01a.\x03b\nc",
        b"\x03cut\x05x",
        b"\x02\n\n",
        b"\x03too\x05long\n\x02x\n",
        b"\x01b\x06oom\nxx",
        b"\x02ok",
    ];
    // One chunk, so that a leak of it would show.
    let config = ChannelConfig::new().max_connections(1).shared_chunks(0);
    let (log, replies) = exchange(config, make, &requests);
    let panic = "thread \"server\" panicked in a callback: Read";
    let cut = "error: the input ended inside a frame";
    assert_eq!(log, ["ab", "c", cut, "", "", LINE_TOO_LONG, "boom", panic, "ok"]);
    assert_eq!(replies, [&b"ab"[..], b"c", b"", b"", b"ok"]);
}
