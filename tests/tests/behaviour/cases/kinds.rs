use super::*;

fn ignore(_: usize, _: &Call, _: &mut Channel<'_>) -> Result<()> {
    Ok(())
}

impl Rig {
    pub(super) fn listener(&self, address: &str, options: SocketOptions) -> (Listener<P>, Address) {
        let listener = Listener::bind_with(&self.platform, address, options).unwrap();
        let address = listener.local_address().unwrap();
        (listener, address)
    }

    pub(super) fn accept_from(&mut self, listener: &Listener<P>) -> Peer {
        self.observe(listener, Interest::READ, Event::is_readable);
        let stream = listener.accept().unwrap();
        self.outer.register(&stream, 1, Interest::READ | Interest::WRITE, Trigger::Edge).unwrap();
        Peer { stream, unsent: Vec::new(), sent: 0, received: Vec::new(), end: None }
    }

    pub(super) fn datagram(&self) -> Datagram<P> {
        let socket =
            Datagram::bind_with(&self.platform, "127.0.0.1:0", SocketOptions::new()).unwrap();
        self.outer.register(&socket, 2, Interest::READ, Trigger::Edge).unwrap();
        socket
    }
}

#[test]
fn a_connect_opens_and_sends_what_was_written_meanwhile() {
    both(|config| {
        let folder = tempfile::tempdir().unwrap();
        for address in ["127.0.0.1:0".into(), format!("unix:{}/socket", folder.path().display())] {
            let mut rig = Rig::serving(config, |number, call, channel| {
                assert_eq!(channel.tag(), 7);
                echo(number, call, channel)
            });
            let (listener, address) = rig.listener(&address, SMALL);
            let mut context = rig.event_loop.context();
            let mut channel = context
                .connect_with(address, SocketOptions::new().keep_alive(true), PATIENCE)
                .unwrap();
            channel.set_tag(7);
            channel.write(b"early").unwrap();
            let connected = channel.future(Milestone::Connected).unwrap();
            let mut peer = rig.accept_from(&listener);
            rig.until(|_| peer.pump() == 5);
            rig.assert_echoes(&mut peer, 100_000);
            rig.assert_idle();
            assert_eq!(
                (connected.outcome(), &rig.calls_of(0)[0], rig.errors.len()),
                (Some(Ok(())), &Call::Open, 0)
            );
        }
    });
}

#[test]
fn a_refused_connect_gives_an_error_and_never_opens() {
    both(|config| {
        let mut rig = Rig::serving(config, ignore);
        let (listener, address) = rig.listener("127.0.0.1:0", SMALL);
        // A connection keeps the port from being given to another test.
        let _held =
            (Stream::connect_with(&rig.platform, address, SMALL), rig.accept_from(&listener));
        drop(listener);
        let future = rig.event_loop.handle().connect(address, PATIENCE, 0).unwrap();
        rig.assert_idle();
        assert_eq!(future.outcome().unwrap().unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert!(matches!(rig.calls_of(0)[..], [] | [Call::Error(_), Call::Closed]));
    });
}

// Rule: what is cancelled or times out frees its slots.
#[test]
fn connects_that_time_out_give_everything_back() {
    both(|config| {
        let mut rig =
            Rig::serving(config.max_connections(1).spare_channels(19).max_marks(20), ignore);
        let (_listener, address) = rig.listener("127.0.0.1:0", SocketOptions::new().backlog(1));
        let _backlog: Vec<_> =
            (0..4).map(|_| Stream::connect_with(&rig.platform, address, SMALL)).collect();
        rig.let_arrive();
        for round in 1..=50 {
            let (start, mut context) = (rig.now(), rig.event_loop.context());
            let connect = |_| {
                context.connect(address, MILLISECOND).unwrap().future(Milestone::Connected).unwrap()
            };
            let futures: Vec<_> = (0..20).map(connect).collect();
            assert_eq!(context.connect(address, MILLISECOND).unwrap_err().kind(), ErrorKind::Full);
            rig.until(|rig| rig.count(&Call::Closed) == 20 * round);
            // macOS answers a full backlog with a reset, where Linux is silent.
            let timed_out = |future: &ChannelFuture| {
                future.outcome().unwrap().is_err_and(|error| error.kind() == ErrorKind::TimedOut)
            };
            assert!(
                cfg!(not(target_os = "linux"))
                    || rig.now() - start >= MILLISECOND && futures.iter().all(timed_out)
            );
        }
        assert_eq!(rig.event_loop.context().channel_count(), 0);
        rig.assert_idle();
    });
}

// Rule: `EAGAIN` from a Unix connect is not "in progress".
#[test]
fn a_unix_connect_to_a_full_backlog_never_reports_success() {
    let (mut rig, folder) =
        (Rig::serving(ChannelConfig::new(), ignore), tempfile::tempdir().unwrap());
    let (listener, address) = rig.listener(
        &format!("unix:{}/socket", folder.path().display()),
        SocketOptions::new().backlog(1),
    );
    let refused =
        (0..8).filter(|_| rig.event_loop.context().connect(address, PATIENCE).is_err()).count();
    rig.assert_idle();
    let accepted: Vec<_> = std::iter::from_fn(|| listener.accept().ok()).collect();
    assert!(refused > 0 && rig.count(&Call::Open) == accepted.len());
}

#[test]
fn partners_relay_both_ways_with_no_shared_pool_and_rest_while_a_receiver_stalls() {
    both(|config| {
        let mut rig = Rig::serving(config.shared_chunks(0), |_, call, channel| {
            match (call, channel.partner()) {
                (Call::Read(bytes), Some(mut partner)) => partner.write(bytes)?,
                (Call::End, Some(mut partner)) => partner.shutdown_output(),
                _ => {}
            }
            Ok(())
        });
        let (mut left, mut right, mut ids) = (rig.connect(), rig.connect(), Vec::new());
        let mut context = rig.event_loop.context();
        context.for_each_channel(|channel| ids.push(channel.id()));
        let mut first = context.channel(ids[0]).unwrap();
        assert!(
            first.pair(ids[0]).is_err()
                && first.pair(ids[1]).is_ok()
                && first.pair(ids[1]).is_err()
        );

        left.unsent = pattern(1, 1_000_000);
        rig.stall(std::slice::from_mut(&mut left));
        // That the right side is behind must not stop what it sends.
        right.unsent = pattern(2, 300_000);
        rig.until(|_| right.push() & (left.pump() == 300_000));
        right.stream.shutdown_output().unwrap();
        rig.until(|_| left.has_ended() & (right.pump() == 1_000_000));
        left.stream.shutdown_output().unwrap();
        rig.until(|rig| right.has_ended() && rig.count(&Call::Closed) == 2);
        assert!(
            left.received == right.unsent && right.received == left.unsent && rig.errors.len() == 0
        );
    });
}

// Rule: an empty datagram is not the end of input.
#[test]
fn three_empty_datagrams_and_a_full_one_are_four_deliveries_each_answered() {
    both(|config| {
        let senders = Log::new();
        let log = senders.share();
        let mut rig = Rig::serving(config, move |number, call, channel| {
            channel.sender().into_iter().for_each(|sender| log.push(sender));
            echo(number, call, channel)
        });
        let (server, client) = (rig.datagram(), rig.datagram());
        for bytes in ["", "", "", "full"] {
            client.send_to(bytes.as_bytes(), server.local_address().unwrap()).unwrap();
        }
        rig.event_loop.context().adopt(server).unwrap();
        let mut replies = Vec::new();
        rig.until(|_| {
            replies.extend(
                std::iter::from_fn(|| client.receive_from(&mut [0; 9]).ok()).map(|reply| reply.0),
            );
            replies.len() == 4
        });
        assert_eq!(rig.calls_of(0), [Call::Open, read(""), read(""), read(""), read("full")]);
        assert_eq!(
            (replies, senders.get()),
            (vec![0, 0, 0, 4], vec![client.local_address().unwrap(); 4])
        );
        rig.event_loop.context().for_each_channel(|channel| channel.close());
        rig.assert_idle();
        assert_eq!(rig.count(&Call::Closed), 1);
    });
}

// Rule: a refused datagram gives the reader one error, and the socket stays usable.
#[test]
fn a_refused_datagram_is_an_error_that_leaves_the_channel_usable() {
    both(|config| {
        let mut rig =
            Rig::serving(
                config,
                |_, call, _| if let Call::Error(error) = call { Err(*error) } else { Ok(()) },
            );
        let (socket, absent) = (rig.datagram(), rig.datagram().local_address().unwrap());
        socket.connect(absent).unwrap();
        let mut context = rig.event_loop.context();
        let mut channel = context.adopt(socket).unwrap();
        let (id, own) = (channel.id(), channel.local_address().unwrap());
        channel.write(b"anyone?").unwrap();
        rig.until(|rig| rig.errors.get() == [(Activity::Error, ErrorKind::ConnectionRefused)]);
        rig.assert_idle();
        let peer = Datagram::bind_with(&rig.platform, absent, SocketOptions::new()).unwrap();
        peer.send_to(b"here", own).unwrap();
        rig.until(|rig| rig.count(&read("here")) == 1);
        rig.event_loop.context().channel(id).unwrap().write(b"good").unwrap();
        rig.observe(&peer, Interest::READ, Event::is_readable);
        assert_eq!(peer.receive_from(&mut [0; 9]), Ok((4, own)));
    });
}

// Rule: when kqueue refuses to watch a broken pipe for writing, that is reported as a hang-up.
#[test]
fn a_pipe_that_has_no_reader_when_it_is_adopted_is_closed() {
    let mut rig = Rig::new(LoopConfig::new());
    let (_, writer) = Pipe::pair_with(&rig.platform).unwrap();
    rig.event_loop.context().adopt(writer).unwrap();
    rig.until(|rig| rig.count(&Call::Closed) == 1);
}

// Rule: when kqueue refuses to watch a broken pipe for writing, that is reported as a hang-up.
#[test]
fn a_pipe_that_has_no_writer_when_it_is_adopted_gives_its_input() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, _, _| Ok(()));
        let (reader, writer) = Pipe::pair_with(&rig.platform).unwrap();
        writer.write(b"left").unwrap();
        drop(writer);
        rig.event_loop.context().adopt(reader).unwrap();
        rig.until(|rig| rig.count(&Call::End) == 1);
        assert_eq!(rig.bytes_read(0), b"left");
    });
}

#[test]
fn both_ends_of_a_pipe_are_channels() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            if *call == Call::End {
                channel.close();
            }
            Ok(())
        });
        let (reader, writer) = Pipe::pair_with(&rig.platform).unwrap();
        let mut context = rig.event_loop.context();
        context.adopt(reader).unwrap();
        let mut channel = context.adopt(writer).unwrap();
        channel.write(&pattern(6, 300_000)).unwrap();
        channel.shutdown_output();
        rig.until(|rig| rig.count(&Call::Closed) == 2);
        assert!(
            rig.bytes_read(0) == pattern(6, 300_000)
                && rig.count(&Call::End) == 1
                && rig.errors.len() == 0
        );
    });
}

// Rule: a closed socket does not wake the loop, even if a duplicate of its descriptor is still open.
#[test]
fn a_channel_that_closes_while_a_duplicate_lives_leaves_the_loop_idle() {
    both(|config| {
        let mut rig = Rig::serving(config.max_connections(1), ignore);
        let (listener, address) = rig.listener("127.0.0.1:0", SMALL);
        let stream = Stream::connect_with(&rig.platform, address, SMALL).unwrap();
        let (duplicate, peer) = (stream.try_clone().unwrap(), rig.accept_from(&listener));
        rig.event_loop.context().adopt(stream).unwrap();
        let duplicate = rig.event_loop.context().adopt(duplicate).unwrap_err().into_inner();
        rig.assert_idle();
        rig.event_loop.context().for_each_channel(|channel| channel.abort());
        rig.assert_idle();
        peer.stream.write(b"x").unwrap();
        rig.observe(&duplicate, Interest::READ, Event::is_readable);
        let turns = rig.counters().turns;
        rig.assert_idle();
        assert_eq!(rig.counters().turns, turns + 1);
    });
}
