use super::*;

// Rule: bytes that share an event with a FIN or a reset are read first.
#[test]
fn data_and_a_reset_before_the_poll_give_every_byte_and_then_one_error() {
    both(|config| {
        // The reads are small, so the echo's send fails while input is still to come.
        let mut rig = Rig::serving(config.read_size(100), echo);
        let peer = rig.connect();
        peer.stream.write(&pattern(1, 950)).unwrap();
        rig.let_arrive();
        peer.reset();
        rig.let_arrive();
        rig.assert_idle();
        assert_eq!(rig.bytes_read(0), pattern(1, 950));
        assert!(
            matches!(rig.calls_of(0)[10..], [Call::Read(_), Call::Error(error), Call::Closed] if error.is_disconnect())
        );
    });
}

// Rule: bytes that share an event with a FIN or a reset are read first.
#[test]
fn a_short_read_does_not_hide_the_end_that_shared_its_edge() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, _, _| Ok(()));
        let peer = rig.connect();
        rig.assert_idle();
        peer.stream.write(b"last").unwrap();
        drop(peer);
        rig.let_arrive();
        rig.assert_idle();
        assert_eq!(rig.calls_of(0), [Call::Open, read("last"), Call::End]);
    });
}

// Rule: a socket closed with input waiting is not read again.
#[test]
fn a_handler_that_closes_with_input_queued_hears_no_more_of_it() {
    for abort in [false, true] {
        both(|config| {
            let mut rig = Rig::serving(config.read_size(3), move |_, call, channel| {
                if let Call::Read(_) = call {
                    channel.set_timer(Duration::ZERO);
                    if abort { channel.abort() } else { channel.close() }
                }
                if *call != Call::Open {
                    assert_eq!(channel.write(b"x").unwrap_err().kind(), ErrorKind::Closed);
                    assert!(!channel.is_open() && !channel.is_writable());
                }
                Ok(())
            });
            let mut peer = rig.connect();
            peer.stream.write(b"onetwo").unwrap();
            rig.until(|_| peer.has_ended());
            assert_eq!(
                peer.end,
                Some(if abort { Err(ErrorKind::ConnectionReset) } else { Ok(()) })
            );
            drop(peer);
            rig.assert_idle();
            assert_eq!(
                (rig.calls_of(0), rig.errors.len()),
                (vec![Call::Open, read("one"), Call::Closed], 0)
            );
        });
    }
}

#[test]
fn a_close_delivers_its_output_to_a_peer_that_is_still_sending() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            if *call == Call::Open {
                channel.write(&pattern(5, 900_000))?;
                channel.close();
            }
            Ok(())
        });
        let mut peer = rig.connect();
        peer.unsent = vec![0; 1_000_000];
        rig.until(|_| peer.push());
        rig.until(|_| peer.has_ended());
        assert!(peer.received == pattern(5, 900_000) && peer.end == Some(Ok(())));
    });
}

#[test]
fn a_peer_that_never_ends_holds_a_closing_channel_only_for_the_linger() {
    both(|config| {
        let mut rig = Rig::serving(config.linger(20 * MILLISECOND), |_, _, channel| {
            channel.close();
            channel.cancel_timer();
            Ok(())
        });
        let (start, _peer) = (rig.now(), rig.connect());
        rig.until(|rig| rig.count(&Call::Closed) == 1);
        assert!(rig.now() - start >= 20 * MILLISECOND);
        assert_eq!(rig.calls_of(0), [Call::Open, Call::Closed]);
    });
}

#[test]
fn after_shutting_down_its_output_a_channel_reads_until_the_peer_ends() {
    both(|config| {
        let mut rig = Rig::serving(config, |_, call, channel| {
            if *call == Call::Open {
                channel.write(b"bye")?;
                channel.shutdown_output();
            }
            Ok(())
        });
        let mut peer = rig.connect();
        rig.until(|_| peer.has_ended());
        rig.assert_idle();
        assert_eq!((peer.stream.write(b"still here"), &peer.received[..]), (Ok(10), &b"bye"[..]));
        drop(peer);
        rig.assert_idle();
        assert_eq!(rig.calls_of(0), [Call::Open, read("still here"), Call::End, Call::Closed]);
    });
}

#[test]
fn a_reset_frees_a_channel_whose_output_is_backed_up() {
    for closing in [false, true] {
        both(|config| {
            let mut rig = Rig::serving(config, move |_, call, channel| {
                if *call == Call::Open {
                    channel.write(&[0; 900_000])?;
                    closing.then(|| channel.close());
                }
                Ok(())
            });
            let peer = rig.connect();
            rig.assert_idle();
            peer.reset();
            rig.assert_idle();
            assert!(
                matches!(rig.calls_of(0)[..], [.., Call::Error(error), Call::Closed] if error.is_disconnect())
            );
        });
    }
}

#[test]
fn stopping_closes_every_channel_and_the_listener_and_resets_only_a_cut_stream() {
    both(|config| {
        let mut rig = Rig::serving(config, |number, call, channel| match call {
            Call::Open => channel.write(&vec![0; [10, 900_000][number]]),
            _ => Ok(()),
        });
        let (mut served, mut behind) = (rig.connect(), rig.connect());
        rig.event_loop.handle().stop();
        rig.event_loop.run().unwrap();
        assert_eq!(rig.count(&Call::Closed), 2);
        for peer in [&mut served, &mut behind] {
            while !peer.has_ended() {
                rig.observe(&peer.stream, Interest::READ, Event::is_readable);
            }
        }
        assert_eq!((served.end, behind.end), (Some(Ok(())), Some(Err(ErrorKind::ConnectionReset))));
        assert!(Listener::bind_with(&rig.platform, rig.address, SocketOptions::new()).is_ok());
    });
}
