//! What a handshake agrees, and how one fails.

use bareloop_tests::certificates::{Identity, provider, roots};
use rustls::server::WebPkiClientVerifier;

use super::*;

/// A server that speaks two protocols, and requires a certificate.
fn strict_server() -> Arc<ServerConfig> {
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots(), provider()).build().unwrap();
    let (chain, key) = Identity::issue().parts();
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let mut config =
        builder.unwrap().with_client_cert_verifier(verifier).with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"one".to_vec(), b"two".to_vec()];
    Arc::new(config)
}

#[test]
fn a_handler_reads_the_version_the_protocol_the_name_and_the_clients_certificate() {
    for version in [&TLS12, &TLS13] {
        let (server, identity, agreed) = (strict_server(), Identity::issue(), Log::new());
        let (choose, log) =
            (move |_: &mut Channel<'_>| Tls::server(server.clone()).map(Some), agreed.share());
        let mut rig = rig_over(ChannelConfig::new(), choose, move |_, _, channel| {
            let tls = channel.transport::<Tls>().unwrap();
            let connection = tls.connection();
            log.push((
                connection.protocol_version().unwrap(),
                connection.alpn_protocol().unwrap().to_vec(),
                tls.server_name().unwrap().to_owned(),
                connection.peer_certificates().unwrap().to_vec(),
            ));
            Ok(())
        });
        let builder =
            ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[version]);
        let (builder, (chain, key)) =
            (builder.unwrap().with_root_certificates(roots()), identity.parts());
        let mut client = builder.with_client_auth_cert(chain.clone(), key).unwrap();
        client.alpn_protocols = vec![b"two".to_vec()];
        let _peer = rig.connect_tls(client);
        assert_eq!(agreed.get(), [(version.version, b"two".to_vec(), "localhost".into(), chain)]);
    }
}

#[test]
fn a_client_without_the_required_certificate_gets_an_alert_and_the_handler_hears_nothing() {
    each_version(|config, client| {
        let server = strict_server();
        let choose = move |_: &mut Channel<'_>| Tls::server(server.clone()).map(Some);
        let mut rig = rig_over(config, choose, echo);
        let peer = TlsPeer::client(rig.dial(), client);
        rig.assert_refused(peer);
        rig.until(|rig| rig.event_loop.context().channel_count() == 0);
        assert_eq!(rig.calls.get(), []);
        assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::InvalidData)]);
    });
}

// Rule: a silent or garbage peer does not keep its slot.
#[test]
fn silent_dripping_and_garbage_peers_give_their_slot_back() {
    let hello = {
        let mut hello = Vec::new();
        let mut client = ClientConnection::new(client_config(&TLS13).into(), localhost()).unwrap();
        client.write_tls(&mut hello).unwrap();
        hello
    };
    // Records of one handshake message that says it has 64 KiB, a byte in each.
    let endless =
        [&[22, 3, 3, 0, 4, 1, 0, 255, 255][..], &[22, 3, 3, 0, 1, 0].repeat(20_000)].concat();
    let inputs = [
        (&b""[..], false),
        (&hello[..40], false),
        (&hello, false),
        (b"GET / HTTP/1.1\r\n\r\n", true),
        (&endless, true),
    ];
    for (input, is_refused) in inputs {
        let limit = if is_refused { 2 * PATIENCE } else { 50 * MILLISECOND };
        let choose = move |_: &mut Channel<'_>| {
            Ok(Some(Tls::server(SERVER.clone())?.with_handshake_timeout(limit)))
        };
        let mut rig = rig_over(ChannelConfig::new(), choose, echo);
        let mut peer = rig.dial();
        peer.unsent = input.to_vec();
        rig.until(|_| peer.has_ended());
        drop(peer);
        rig.until(|rig| rig.event_loop.context().channel_count() == 0);
        assert_eq!(rig.calls.get(), []);
        assert_eq!(rig.errors.len(), usize::from(is_refused));
    }
}

#[test]
fn a_handshake_is_not_timed_out_by_the_loops_own_lateness() {
    let choose = |_: &mut Channel<'_>| {
        Ok(Some(Tls::server(SERVER.clone())?.with_handshake_timeout(300 * MILLISECOND)))
    };
    let mut rig = rig_over(ChannelConfig::new(), choose, echo);
    let mut peer = TlsPeer::client(rig.dial(), client_config(&TLS12));
    rig.until(|rig| rig.event_loop.context().channel_count() == 1);
    peer.write(b"x");
    spend(&rig.platform, 600 * MILLISECOND);
    rig.until(|_| peer.pump() == 1 || peer.raw.end.is_some());
    assert_eq!(peer.received, b"x");
}

/// Has a client's loop connect, write and close. Returns the rig and the server's raw end.
fn dial_as_client(name: &'static str, timeout: Duration) -> (Rig<impl Service<P>>, Peer) {
    let config = Arc::new(client_config(&TLS13));
    let choose =
        move |_: &mut Channel<'_>| Tls::client(config.clone(), name.try_into().unwrap()).map(Some);
    let mut rig = rig_over(ChannelConfig::new(), choose, |_, _, _| Ok(()));
    let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap();
    let mut context = rig.event_loop.context();
    let mut channel = context.connect(listener.local_address().unwrap(), timeout).unwrap();
    channel.write(b"secret").unwrap();
    channel.close();
    rig.observe(&listener, Interest::READ, Event::is_readable);
    let far = listener.accept().unwrap();
    rig.outer.register(&far, 1, Interest::READ | Interest::WRITE, Trigger::Edge).unwrap();
    (rig, Peer::new(far))
}

fn serve_by_hand(raw: Peer) -> TlsPeer {
    TlsPeer::new(raw, ServerConnection::new(SERVER.clone()).unwrap())
}

#[test]
fn a_client_that_writes_and_closes_before_it_has_connected_sends_it_all_under_tls() {
    let (mut rig, raw) = dial_as_client("localhost", PATIENCE);
    let mut peer = serve_by_hand(raw);
    rig.assert_ends_whole(&mut peer, b"secret");
    assert!(!contains(&peer.raw.received, b"secret"));
}

#[test]
fn a_client_refuses_a_certificate_for_another_name_and_says_so() {
    let (mut rig, raw) = dial_as_client("elsewhere.test", PATIENCE);
    assert_eq!(rig.assert_refused(serve_by_hand(raw)), b"");
    rig.until(|rig| rig.count(&Call::Closed) == 1);
    let [Call::Error(error), Call::Closed] = rig.calls_of(0)[..] else {
        panic!("{:?}", rig.calls.get())
    };
    assert_eq!(error.to_string(), "TLS: the peer's certificate is for another name");
}

#[test]
fn a_connects_timeout_covers_the_handshake() {
    let (mut rig, _silent) = dial_as_client("localhost", 200 * MILLISECOND);
    assert!(rig.within(Duration::from_secs(5), |rig| rig.count(&Call::Closed) == 1));
    assert_eq!(rig.errors_of(0)[0].kind(), ErrorKind::TimedOut);
}

#[test]
fn a_channel_whose_transport_cannot_be_made_sends_nothing() {
    let choose = |channel: &mut Channel<'_>| {
        channel.write(&[0; 10_000])?;
        channel.flush();
        Err(Error::other("no certificate today"))
    };
    let mut rig = rig_over(ChannelConfig::new(), choose, echo);
    let mut peer = rig.dial();
    rig.until(|_| peer.has_ended());
    assert_eq!((peer.end, peer.received.len()), (Some(Err(ErrorKind::ConnectionReset)), 0));
    assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::Other)]);
}

// Rule: no way of writing sends plaintext.
#[test]
fn tls_inside_another_handler_is_refused_and_does_not_serve_plaintext() {
    let factory = || {
        pipeline::Switch::new(
            tls::server(SERVER.clone(), bareloop_examples::Echo),
            bareloop_examples::Echo,
        )
    };
    let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory);
    let mut peer = rig.dial();
    peer.unsent = b"plain".to_vec();
    rig.until(|_| peer.has_ended());
    assert_eq!(peer.received, b"");
    assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::InvalidInput)]);
}

#[test]
fn early_data_is_refused_so_that_none_is_lost() {
    let (mut server, mut client) = (server_config(), client_config(&TLS13));
    (server.max_early_data_size, client.enable_early_data) = (1000, true);
    let server = Arc::new(server);
    let choose = move |_: &mut Channel<'_>| Tls::server(server.clone()).map(Some);
    let mut rig = rig_over(ChannelConfig::new(), choose, echo);
    let mut first = rig.connect_tls(client.clone());
    first.write(b"x");
    rig.until(|_| first.pump() == 1);

    let mut resumed = ClientConnection::new(Arc::new(client), localhost()).unwrap();
    resumed.early_data().unwrap().write_all(b"early").unwrap();
    let raw = rig.dial();
    let peer = rig.shake_hands(TlsPeer::new(raw, resumed));
    assert_eq!(peer.tls.handshake_kind(), Some(rustls::HandshakeKind::Resumed));
    assert!(matches!(&peer.tls, Connection::Client(client) if !client.is_early_data_accepted()));
}

#[test]
fn a_refused_client_that_writes_before_it_reads_still_gets_the_alert() {
    let choose = |_: &mut Channel<'_>| Tls::server(strict_server()).map(Some);
    for trigger in [Trigger::Edge, Trigger::Level] {
        let mut rig = rig_over(ChannelConfig::new().trigger(trigger), choose, echo);
        let peer = TlsPeer::client(rig.dial(), client_config(&TLS13));
        let mut peer = rig.shake_hands(peer);
        peer.write(&pattern(1, 1 << 20));
        rig.assert_refused(peer);
        rig.until(|rig| rig.errors.get() == [(Activity::Error, ErrorKind::InvalidData)]);
    }
    let tls = Tls::server(strict_server()).unwrap();
    let (mut rig, handle, raw) = tasks::serving(tls, async |_, _| Ok(()));
    let mut peer = rig.shake_hands(TlsPeer::client(raw, client_config(&TLS13)));
    peer.write(&pattern(1, 1 << 20));
    rig.assert_refused(peer);
    assert_eq!(tasks::outcome(&mut rig, handle).unwrap_err().kind(), ErrorKind::InvalidData);
}

#[test]
fn a_refused_peer_that_never_closes_gives_its_slot_back() {
    let choose = |_: &mut Channel<'_>| {
        Ok(Some(Tls::server(SERVER.clone())?.with_handshake_timeout(500 * MILLISECOND)))
    };
    let mut rig = rig_over(ChannelConfig::new(), choose, echo);
    let mut peer = rig.connect_tls(client_config(&TLS13));
    peer.forge();
    rig.until(|rig| (peer.pump(), rig.count(&Call::Closed) == 1).1);
    assert_eq!(rig.errors_of(0)[0].to_string(), "TLS: a record is damaged or forged");
}
