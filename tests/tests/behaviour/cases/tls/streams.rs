//! Every byte passes the transport, and the channel's rules hold through it.

use super::*;

#[test]
fn an_echo_is_whole_at_every_size() {
    each_version(|config, client| {
        let mut rig = rig_over(config, as_server, echo);
        let (mut peer, mut sent) = (rig.connect_tls(client), Vec::new());
        for len in [1, 4096, 16_384, 16_385, 700_000] {
            sent.extend(pattern(len, len));
            peer.write(&sent[sent.len() - len..]);
            rig.until(|_| peer.pump() == sent.len());
        }
        rig.assert_idle();
        peer.close_notify();
        rig.assert_ends_whole(&mut peer, &sent);
        assert_eq!(rig.errors.get(), []);
    });
}

// Rule: no way of writing sends plaintext.
#[test]
fn no_way_of_writing_goes_round_the_transport() {
    each_version(|config, client| {
        let mut rig = rig_over(config, as_server, echo);
        let (mut peer, large) = (rig.connect_tls(client), b"secret lent;".repeat(20_000));
        let (id, mut context) = (only_channel(&mut rig), rig.event_loop.context());
        let mut channel = context.channel(id).unwrap();
        channel.write(b"secret write;").unwrap();
        channel.flush();
        channel.write_message(b"secret message;").unwrap();
        channel.write_buffer(large.clone()).unwrap();
        let (handle, again) = (channel.handle(), large.clone());
        handle.write(&b"secret handle;"[..]).unwrap();
        handle.write(again).unwrap();
        handle.write_message(&b"secret end"[..]).unwrap();
        handle.close().unwrap();
        let parts =
            [b"secret write;secret message;", &large[..], b"secret handle;", &large, b"secret end"];
        rig.assert_ends_whole(&mut peer, &parts.concat());
        assert!(!contains(&peer.raw.received, b"secret"));
    });
}

#[test]
fn what_is_written_to_an_adopted_stream_at_once_waits_for_the_handshake() {
    for is_closed_at_once in [false, true] {
        let mut rig = rig_over(ChannelConfig::new(), as_server, echo);
        let ((near, far), secret) = (connection(&rig.platform), b"secret".repeat(10_000));
        rig.outer.register(&far, 1, Interest::READ | Interest::WRITE, Trigger::Edge).unwrap();
        let mut context = rig.event_loop.context();
        let mut channel = context.adopt(near).unwrap();
        channel.write(&secret).unwrap();
        channel.flush();
        if is_closed_at_once {
            channel.close()
        } else {
            channel.shutdown_output()
        }
        let mut peer = TlsPeer::client(Peer::new(far), client_config(&TLS13));
        rig.assert_ends_whole(&mut peer, &secret);
        assert!(!contains(&peer.raw.received, b"secret"));
    }
}

// Rule: input that is already decrypted needs no event.
#[test]
fn input_that_the_transport_holds_is_delivered_after_a_pause_with_no_event() {
    each_version(|config, client| {
        let mut rig = rig_over(config.read_size(100), as_server, |_, call, channel| {
            if let Call::Read(_) = call {
                channel.pause_reading();
            }
            Ok(())
        });
        let (mut peer, sent) = (rig.connect_tls(client), pattern(1, 1000));
        peer.write(&sent);
        peer.close_notify();
        let id = only_channel(&mut rig);
        for read in 1..=10 {
            rig.until(|rig| rig.bytes_read(0).len() == read * 100);
            rig.event_loop.context().channel(id).unwrap().resume_reading();
        }
        rig.until(|rig| rig.count(&Call::End) == 1);
        assert_eq!(rig.bytes_read(0), sent);
    });
}

#[test]
fn a_peer_that_does_not_read_stops_being_read_and_then_gets_everything() {
    each_version(|config, client| {
        let mut rig = rig_over(config, as_server, echo);
        let (mut peer, sent) = (rig.connect_tls(client), pattern(2, 2_000_000));
        peer.write(&sent);
        rig.until(|rig| (peer.push(), rig.count(&Call::Writable(false)) > 0).1);
        rig.assert_idle();
        assert!(rig.bytes_read(0).len() < 600_000);
        rig.until(|_| peer.pump() == sent.len());
        assert!(peer.received == sent);
    });
}

// Rule: a write is not complete while its records wait in the transport.
#[test]
fn a_write_is_complete_only_when_the_kernel_has_all_of_its_records() {
    let mut rig = rig_over(ChannelConfig::new(), as_server, echo);
    let (mut peer, completed) = (rig.connect_tls(client_config(&TLS13)), Log::new());
    let (id, mut written) = (only_channel(&mut rig), 0);
    // Each write is small enough for the transport to take at once. The last one does not complete.
    while completed.len() == written {
        let (log, mut context) = (completed.share(), rig.event_loop.context());
        let mut channel = context.channel(id).unwrap();
        channel.write(&[7; 10_000]).unwrap();
        channel.when(Milestone::Written, move |_, outcome| log.push(outcome)).unwrap();
        written += 1;
        rig.within(QUIET, |_| completed.len() == written);
    }
    // With the loop left alone, the kernel alone has to give the peer all that has completed.
    while peer.pump() < (written - 1) * 10_000 {
        rig.observe(&peer.raw.stream, Interest::READ, Event::is_readable);
    }
    rig.until(|_| peer.pump() == written * 10_000 && completed.len() == written);
    assert!(completed.get().iter().all(Result::is_ok));
}

#[test]
fn a_write_timeout_cuts_a_stalled_peer() {
    let mut rig = rig_over(ChannelConfig::new(), as_server, |_, call, channel| {
        if *call == Call::Open {
            channel.set_write_timeout(Some(40 * MILLISECOND));
            channel.write_buffer(vec![0; 2_000_000])?;
            channel.close();
        }
        Ok(())
    });
    let mut peer = rig.connect_tls(client_config(&TLS13));
    rig.until(|rig| rig.count(&Call::Closed) == 1);
    assert_eq!(rig.errors_of(0)[0].kind(), ErrorKind::TimedOut);
    rig.assert_ends_cut(&mut peer);
}

#[test]
fn stalled_peers_that_hold_the_pool_are_cut_and_a_prompt_reader_is_not() {
    let config = ChannelConfig::new().shared_chunks(512).stall_timeout(100 * MILLISECOND);
    let reply = pattern(3, 900_000);
    let expected = reply.clone();
    let mut rig = rig_over(config, as_server, move |_, call, channel| match call {
        Call::Read(_) => channel.write(&reply).map(|()| channel.close()),
        _ => Ok(()),
    });
    let mut peers = [(); 4].map(|()| rig.connect_tls(client_config(&TLS13)));
    for (number, peer) in peers[..2].iter_mut().enumerate() {
        peer.write(b"?");
        rig.until(|rig| !rig.bytes_read(number).is_empty());
    }
    let [first, second, _, prompt] = &mut peers;
    prompt.write(b"?");
    rig.assert_ends_whole(prompt, &expected);
    let cut = (0..2).position(|number| !rig.errors_of(number).is_empty()).unwrap();
    assert_eq!(rig.errors_of(cut)[0].kind(), ErrorKind::Full);
    rig.assert_ends_cut([first, second][cut]);
}

#[test]
fn a_relay_can_join_a_tls_channel_to_a_plain_one() {
    let choose = |channel: &mut Channel<'_>| {
        if channel.is_accepted() { as_server(channel) } else { Ok(None) }
    };
    let mut rig = rig_over(ChannelConfig::new(), choose, |_, call, channel| {
        match (call, channel.partner()) {
            (Call::Read(bytes), Some(mut partner)) => partner.write(bytes)?,
            (Call::End, Some(mut partner)) => partner.shutdown_output(),
            _ => {}
        }
        Ok(())
    });
    let (mut client, (near, far)) =
        (rig.connect_tls(client_config(&TLS13)), connection(&rig.platform));
    rig.outer.register(&far, 1, Interest::READ | Interest::WRITE, Trigger::Edge).unwrap();
    let (id, mut upstream) = (only_channel(&mut rig), Peer::new(far));
    rig.event_loop.context().adopt(near).unwrap().pair(id).unwrap();
    let (request, reply) = (pattern(4, 500_000), pattern(5, 500_000));
    client.write(&request);
    client.close_notify();
    upstream.unsent = reply.clone();
    rig.until(|_| (client.pump(), upstream.has_ended()) == (reply.len(), true));
    upstream.stream.shutdown_output().unwrap();
    assert!(upstream.received == request && upstream.end == Some(Ok(())));
    rig.assert_ends_whole(&mut client, &reply);
}

#[test]
fn a_key_update_from_the_peer_changes_nothing_for_the_handler() {
    let mut rig = rig_over(ChannelConfig::new(), as_server, echo);
    let mut peer = rig.connect_tls(client_config(&TLS13));
    for round in 1..=3 {
        peer.tls.refresh_traffic_keys().unwrap();
        peer.write(b"x");
        rig.until(|_| peer.pump() == round);
    }
    assert_eq!((rig.bytes_read(0), peer.error), (b"xxx".to_vec(), None));
}
