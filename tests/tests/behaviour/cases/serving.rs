use super::*;

#[test]
fn echoes_of_every_size_come_back_whole() {
    both(|config| {
        let mut rig = Rig::serving(config, echo);
        let mut peer = rig.connect();
        for len in [1, 64, 4095, 4096, 4097, 65_536, 65_537, 1_000_000] {
            rig.assert_echoes(&mut peer, len);
        }
        rig.assert_idle();
    });
}

#[test]
fn a_handler_sees_open_input_end_and_close_in_that_order() {
    both(|config| {
        let mut rig = Rig::serving(config, echo);
        let mut peer = rig.dial();
        peer.stream.write(b"hello").unwrap();
        peer.stream.shutdown_output().unwrap();
        rig.let_arrive();
        rig.until(|_| peer.has_ended());
        assert_eq!((&peer.received[..], peer.end), (&b"hello"[..], Some(Ok(()))));
        assert_eq!(rig.calls_of(0), [Call::Open, read("hello"), Call::End, Call::Closed]);
    });
}

#[test]
fn ipv6_and_unix_listeners_share_the_loop() {
    both(|config| {
        let (mut rig, folder) =
            (Rig::serving(config.max_listeners(3), echo), tempfile::tempdir().unwrap());
        for address in ["[::1]:0".into(), format!("unix:{}/socket", folder.path().display())] {
            let listener =
                Listener::bind_with(&rig.platform, address, SocketOptions::new()).unwrap();
            rig.address = listener.local_address().unwrap();
            rig.event_loop.listen(listener).unwrap();
            let mut peer = rig.connect();
            rig.assert_echoes(&mut peer, 300_000);
        }
        let extra =
            Listener::bind_with(&rig.platform, "127.0.0.1:0", SocketOptions::new()).unwrap();
        assert_eq!(
            rig.event_loop.listen(extra).unwrap_err().to_string(),
            "the listener table is full: max_listeners is 3"
        );
    });
}

#[test]
fn writes_of_mixed_sizes_keep_their_order() {
    const SIZES: [usize; 9] = [1, 0, 4000, 200, 20_000, 3, 5000, 100_000, 7];
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            if let Call::Read(_) = call {
                let id = channel.id();
                for (seed, size) in SIZES.into_iter().enumerate() {
                    let before = (channel.queued(), channel.room());
                    match seed {
                        2 => channel.context().channel(id).unwrap().write(&pattern(seed, size))?,
                        _ => channel.write(&pattern(seed, size))?,
                    }
                    assert!(
                        seed > 3
                            || (channel.queued(), channel.room())
                                == (before.0 + size, before.1 - size)
                    );
                }
            }
            Ok(())
        });
        let mut peer = rig.connect();
        peer.unsent.push(b'x');
        rig.until(|_| peer.pump() >= SIZES.iter().sum() || peer.end.is_some());
        assert!(
            peer.received
                == Vec::from_iter(
                    SIZES.into_iter().enumerate().flat_map(|(seed, size)| pattern(seed, size))
                )
        );
    });
}

#[test]
fn input_beyond_the_budget_is_read_in_later_turns_and_others_go_first() {
    both(|config| {
        let mut rig = Rig::serving(config.read_size(10).turn_budget(2), |_, _, _| Ok(()));
        let (heavy, light) = (rig.connect(), rig.connect());
        rig.assert_idle();
        heavy.stream.write(&pattern(0, 1000)).unwrap();
        light.stream.write(b"me too").unwrap();
        rig.let_arrive();
        rig.event_loop.turn().unwrap();
        assert_eq!((rig.bytes_read(0).len(), rig.bytes_read(1).len()), (20, 6));
        rig.assert_idle();
        assert_eq!(rig.bytes_read(0), pattern(0, 1000));
    });
}

// Rule: a half-closed peer does not make the loop spin while it waits for its reply.
#[test]
fn a_half_closed_peer_gets_a_late_reply_and_the_loop_is_idle_meanwhile() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            match call {
                Call::End => channel.set_timer(500 * MILLISECOND),
                Call::Timer => channel.write(b"late").map(|()| channel.close())?,
                _ => {}
            }
            Ok(())
        });
        let mut peer = rig.connect();
        let (start, turns) = (rig.now(), rig.counters().turns);
        peer.stream.shutdown_output().unwrap();
        rig.until(|_| peer.has_ended());
        assert!(rig.now() - start >= 500 * MILLISECOND && rig.counters().turns - turns < 12);
        assert_eq!(peer.received, b"late");
        assert_eq!(rig.calls_of(0), [Call::Open, Call::End, Call::Timer, Call::Closed]);
    });
}

#[test]
fn a_channels_timer_can_be_moved_and_cancelled() {
    let mut rig = Rig::serving(ChannelConfig::new(), |number, call, channel| {
        if *call == Call::Open {
            channel.set_timer([Duration::MAX, Duration::ZERO][number]);
            if number == 0 { channel.set_timer(MILLISECOND) } else { channel.cancel_timer() }
        }
        Ok(())
    });
    let _peers = [rig.connect(), rig.connect()];
    rig.assert_idle();
    assert_eq!(
        (rig.calls_of(0), rig.calls_of(1)),
        (vec![Call::Open, Call::Timer], vec![Call::Open])
    );
}

#[test]
fn a_task_writes_to_channels_and_the_bytes_leave_in_the_same_turn() {
    both(|config| {
        let ids = Log::new();
        let opened = ids.share();
        let mut rig = Rig::serving(config, move |_, _, channel| {
            opened.push((channel.id(), channel.peer_address()?));
            Ok(())
        });
        let mut peers = [rig.connect(), rig.connect()];
        let (first, address) = ids.get()[0];
        assert_eq!(Ok(address), peers[0].stream.local_address());
        let task = move |context: &mut Context<'_>| {
            context.for_each_channel(|channel| channel.write(b"all").unwrap());
            context.channel(first).unwrap().write(b" and one")
        };
        rig.event_loop.handle().post(task).unwrap();
        rig.event_loop.turn().unwrap();
        for (peer, expected) in peers.iter_mut().zip([&b"all and one"[..], b"all"]) {
            await_unread(&rig.platform, &peer.stream, expected.len());
            peer.pump();
            assert_eq!(peer.received, expected);
        }
        assert!(Rig::new(LoopConfig::new()).event_loop.context().channel(first).is_none());
    });
}

// Rule: the next socket with a closed one's number gets none of that one's events.
#[test]
fn a_channel_that_is_closed_in_a_batch_leaves_nothing_to_its_successor() {
    both(|config| {
        let ids = Log::new();
        let opened = ids.share();
        let mut rig = Rig::serving(config.max_connections(2), move |number, call, channel| {
            match call {
                Call::Open => opened.push(channel.id()),
                Call::Read(_) if number < 2 => {
                    channel.context().channel(opened.get()[1 - number]).unwrap().abort()
                }
                _ => {}
            }
            Ok(())
        });
        let peers = [rig.connect(), rig.connect()];
        rig.assert_idle();
        peers.iter().for_each(|peer| _ = peer.stream.write(b"old").unwrap());
        let _successor = rig.dial();
        rig.let_arrive();
        rig.assert_idle();
        let closed = usize::from(rig.calls_of(1).contains(&Call::Closed));
        assert_eq!(rig.calls_of(1 - closed), [Call::Open, read("old")]);
        assert_eq!(
            (rig.calls_of(closed), rig.calls_of(2)),
            (vec![Call::Open, Call::Closed], vec![Call::Open])
        );
        assert!(rig.event_loop.context().channel(ids.get()[closed]).is_none());
    });
}

// Rule: kqueue's two events act as epoll's one.
#[test]
fn readable_and_writable_together_give_the_same_callbacks_everywhere() {
    both(|config| {
        let mut rig = Rig::serving(config.watermarks(0, 0), |_, call, channel| match call {
            Call::Open => channel.write(&[0; 200_000]),
            _ => Ok(()),
        });
        let mut peer = rig.connect();
        rig.assert_idle();
        peer.unsent.extend(b"input");
        rig.until(|rig| peer.pump() == 200_000 && rig.count(&read("input")) == 1);
        assert_eq!(
            rig.calls_of(0),
            [Call::Open, Call::Writable(false), Call::Writable(true), read("input")]
        );
    });
}
