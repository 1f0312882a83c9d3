//! A clean end has `close_notify`, a cut has none, and a peer's end without one is truncation.

use super::super::failures::{OOPS, panic_as_a_result};
use super::*;

#[test]
fn a_close_sends_close_notify_after_everything_even_to_a_slow_reader() {
    // Some of these sizes leave the kernel with no room for `close_notify` itself.
    for len in (0..8).map(|step| 65_400 + 15 * step).chain([0, 1_000_000]) {
        let mut rig =
            rig_over(ChannelConfig::new(), as_server, move |_, call, channel| match call {
                Call::Read(_) => channel.write(&pattern(1, len)).map(|()| channel.close()),
                _ => Ok(()),
            });
        let mut peer = rig.connect_tls(client_config(&TLS12));
        peer.write(b"?");
        rig.until(|rig| rig.bytes_read(0) == b"?");
        rig.assert_ends_whole(&mut peer, &pattern(1, len));
        drop(peer);
        rig.until(|rig| rig.count(&Call::Closed) == 1);
        assert_eq!(rig.errors_of(0), [], "the end of a peer that was told to go is no error");
    }
}

// Rule: a cut stream has no `close_notify`.
#[test]
fn no_cut_sends_close_notify() {
    let cuts: [fn(&mut Channel<'_>) -> Result<()>; 3] = [
        |channel| {
            channel.abort();
            Ok(())
        },
        |_| Err(OOPS),
        |_| panic_as_a_result(),
    ];
    for cut in cuts {
        each_version(|config, client| {
            let mut rig = rig_over(config, as_server, move |_, call, channel| match call {
                Call::Read(_) => channel.write(b"half").map(|()| channel.flush()).and(cut(channel)),
                Call::Error(error) => Err(*error),
                _ => Ok(()),
            });
            let mut peer = rig.connect_tls(client);
            peer.write(b"?");
            rig.assert_ends_cut(&mut peer);
        });
    }
}

#[test]
fn each_direction_can_end_while_the_other_goes_on() {
    let mut rig = rig_over(ChannelConfig::new(), as_server, |number, call, channel| {
        match (number, call) {
            (0, Call::Open) => channel.shutdown_output(),
            (1, Call::End) => channel.write(b"late").map(|()| channel.close())?,
            _ => {}
        }
        Ok(())
    });
    let mut first = rig.connect_tls(client_config(&TLS13));
    rig.assert_ends_whole(&mut first, b"");
    first.write(b"more");
    first.close_notify();
    rig.until(|rig| rig.count(&Call::Closed) == 1);
    assert_eq!(rig.calls_of(0), [Call::Open, read("more"), Call::End, Call::Closed]);

    let mut second = rig.connect_tls(client_config(&TLS13));
    second.close_notify();
    rig.assert_ends_whole(&mut second, b"late");
}

// Rule: a peer's end without `close_notify` is truncation.
#[test]
fn an_end_without_close_notify_is_truncation_after_the_input_before_it() {
    for stray_bytes in [0, 3] {
        each_version(|config, client| {
            let mut rig = rig_over(config, as_server, |_, _, _| Ok(()));
            let mut peer = rig.connect_tls(client);
            peer.write(b"first");
            peer.raw.stream.write(&[23, 3, 3][..stray_bytes]).unwrap();
            peer.raw.stream.shutdown_output().unwrap();
            rig.until(|rig| rig.count(&Call::Closed) == 1);
            let [error] = rig.errors_of(0)[..] else { panic!("{:?}", rig.calls_of(0)) };
            assert_eq!(
                rig.calls_of(0),
                [Call::Open, read("first"), Call::Error(error), Call::Closed]
            );
            assert_eq!((error.kind(), error.is_disconnect()), (ErrorKind::UnexpectedEnd, true));
            assert_eq!(error.to_string(), "connection: truncated");
            rig.assert_ends_cut(&mut peer);
        });
    }
}

#[test]
fn a_damaged_record_is_an_error_after_the_input_before_it() {
    let mut rig = rig_over(ChannelConfig::new(), as_server, |_, _, _| Ok(()));
    let mut peer = rig.connect_tls(client_config(&TLS13));
    for text in ["good", "forged"] {
        peer.tls.writer().write_all(text.as_bytes()).unwrap();
        peer.tls.write_tls(&mut peer.raw.unsent).unwrap();
    }
    *peer.raw.unsent.last_mut().unwrap() ^= 1;
    rig.assert_refused(peer);
    rig.until(|rig| rig.count(&Call::Closed) == 1);
    assert_eq!(rig.bytes_read(0), b"good");
    assert_eq!(rig.errors_of(0)[0].to_string(), "TLS: a record is damaged or forged");
}

#[test]
fn a_shutdown_ends_an_idle_channel_cleanly_and_cuts_one_that_is_in_mid_reply() {
    for is_graceful in [true, false] {
        let mut rig = rig_over(ChannelConfig::new(), as_server, |_, call, channel| match call {
            Call::Read(_) => channel.write(b"half").map(|()| channel.pause_reading()),
            _ => Ok(()),
        });
        let [mut idle, mut busy] = [(); 2].map(|()| rig.connect_tls(client_config(&TLS13)));
        busy.write(b"?");
        rig.until(|_| busy.pump() == 4);
        match is_graceful {
            true => rig.event_loop.handle().shutdown(10 * MILLISECOND, 100 * MILLISECOND),
            false => rig.event_loop.handle().stop(),
        }
        rig.assert_ends_whole(&mut idle, b"");
        rig.assert_ends_cut(&mut busy);
    }
}

#[test]
fn a_silent_peer_in_its_handshake_does_not_hold_up_a_shutdown() {
    let choose = |_: &mut Channel<'_>| {
        Ok(Some(Tls::server(SERVER.clone())?.with_handshake_timeout(2 * PATIENCE)))
    };
    let mut rig = rig_over(ChannelConfig::new(), choose, echo);
    let _silent = rig.dial();
    rig.until(|rig| rig.event_loop.context().channel_count() == 1);
    rig.event_loop.handle().shutdown(10 * MILLISECOND, 2 * PATIENCE);
    rig.until(Rig::has_stopped);
    assert_eq!(rig.calls.get(), []);
}

#[test]
fn an_alert_waits_its_turn_behind_output_that_the_peer_has_yet_to_read() {
    fn forge_and_write(peer: &mut TlsPeer) {
        peer.forge();
        peer.write(&pattern(1, 1 << 20));
    }
    each_version(|config, client| {
        let mut rig = rig_over(config, as_server, |_, call, channel| match call {
            // Below the high watermark the channel still reads, and the kernel is full.
            Call::Read(_) if channel.is_writable() => channel.write(&[0; 20_000]),
            _ => Ok(()),
        });
        let mut peer = rig.connect_tls(client.clone());
        for round in 1..=4 {
            peer.write(b"?");
            rig.until(|rig| rig.bytes_read(0).len() == round);
        }
        forge_and_write(&mut peer);
        rig.assert_refused(peer);
        rig.until(|rig| rig.count(&Call::Closed) == 1);
        assert_eq!(rig.errors_of(0)[0].to_string(), "TLS: a record is damaged or forged");

        let (mut rig, handle, mut peer) = tasks::connected(client, async |_, stream| {
            let (output, mut input) = (vec![0; 4 << 20], [0]);
            futures_lite::future::try_zip(stream.write_all(&output), stream.read(&mut input)).await
        });
        rig.assert_idle();
        forge_and_write(&mut peer);
        rig.assert_refused(peer);
        assert_eq!(tasks::outcome(&mut rig, handle).unwrap_err().kind(), ErrorKind::InvalidData);
    });
}

#[test]
fn a_peer_that_has_ended_its_output_gets_the_alert_and_no_reset() {
    each_version(|config, client| {
        let mut rig = rig_over(config, as_server, |_, call, _| match call {
            Call::Error(error) => Err(*error),
            _ => Ok(()),
        });
        let mut peer = rig.connect_tls(client);
        peer.forge();
        peer.raw.stream.shutdown_output().unwrap();
        rig.until(|rig| rig.count(&Call::Closed) == 1);
        rig.assert_refused(peer);
    });
}

#[test]
fn a_polled_read_that_fails_waits_for_room_for_its_alert() {
    let (mut rig, handle, mut peer) =
        tasks::connected(client_config(&TLS13), async |own, mut stream| {
            own.timeout(QUIET, stream.write_all(&vec![0; 4 << 20])).await.unwrap_err();
            super::super::async_polls::read(&mut stream, &mut [0]).await
        });
    rig.within(2 * QUIET, |_| false);
    peer.forge();
    peer.write(&pattern(1, 1 << 20));
    rig.assert_refused(peer);
    assert_eq!(tasks::outcome(&mut rig, handle).unwrap_err().kind(), ErrorKind::InvalidData);
}

#[test]
fn a_handler_hears_of_a_refusal_at_once_and_its_abort_spares_the_alert() {
    each_version(|config, client| {
        let choose = |_: &mut Channel<'_>| {
            Ok(Some(Tls::server(SERVER.clone())?.with_handshake_timeout(2 * PATIENCE)))
        };
        let mut rig = rig_over(config, choose, |_, call, channel| {
            if let Call::Error(_) = call {
                channel.abort();
            }
            Ok(())
        });
        let (mut peer, mut silent) = (rig.connect_tls(client.clone()), rig.connect_tls(client));
        peer.forge();
        silent.forge();
        rig.until(|rig| rig.errors_of(0).len() + rig.errors_of(1).len() == 2);
        assert_eq!(rig.count(&Call::Closed), 0);
        peer.write(&pattern(1, 1 << 20));
        rig.assert_refused(peer);
        rig.until(|rig| rig.count(&Call::Closed) == 1);
        rig.event_loop.handle().shutdown(10 * MILLISECOND, 2 * PATIENCE);
        rig.until(Rig::has_stopped);
        assert_eq!((rig.count(&Call::Closed), rig.errors_of(1).len()), (2, 1));
    });
}
