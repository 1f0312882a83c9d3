//! TLS under channels and async streams. The peer is rustls itself, driven by the test.

mod endings;
mod files;
mod handshakes;
mod streams;
mod tasks;

use std::io::{Read, Write};
use std::sync::{Arc, LazyLock};

use bareloop::transport::Over;
use bareloop_interop::tls::{self, Tls};
use bareloop_tests::certificates::{client_config, server_config};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};

use super::*;

static SERVER: LazyLock<Arc<ServerConfig>> = LazyLock::new(|| Arc::new(server_config()));

fn localhost() -> rustls::pki_types::ServerName<'static> {
    "localhost".try_into().unwrap()
}

/// Runs a test with a client of each version, one under each trigger.
fn each_version(test: impl Fn(ChannelConfig, ClientConfig)) {
    for (version, trigger) in [(&TLS13, Trigger::Edge), (&TLS12, Trigger::Level)] {
        println!("with {version:?} under {trigger:?}");
        test(ChannelConfig::new().trigger(trigger), client_config(version));
    }
}

/// The far end of a TLS connection.
struct TlsPeer {
    raw: Peer,
    tls: Connection,
    /// How much of the raw input rustls has been given.
    fed: usize,
    received: Vec<u8>,
    has_close_notify: bool,
    error: Option<rustls::Error>,
}

impl TlsPeer {
    fn new(raw: Peer, tls: impl Into<Connection>) -> Self {
        let mut tls = tls.into();
        tls.set_buffer_limit(None);
        Self { raw, tls, fed: 0, received: Vec::new(), has_close_notify: false, error: None }
    }

    fn client(raw: Peer, config: ClientConfig) -> Self {
        Self::new(raw, ClientConnection::new(Arc::new(config), localhost()).unwrap())
    }

    fn write(&mut self, bytes: &[u8]) {
        self.tls.writer().write_all(bytes).unwrap();
        self.push();
    }

    /// Sends what the kernel takes, without reading.
    fn push(&mut self) {
        while self.tls.wants_write() {
            self.tls.write_tls(&mut self.raw.unsent).unwrap();
        }
        self.raw.push();
    }

    /// Sends and receives what it can. Returns how much plaintext it has received in all.
    fn pump(&mut self) -> usize {
        self.raw.pump();
        while self.fed < self.raw.received.len() && self.error.is_none() {
            assert!(!self.has_close_notify, "bytes have followed close_notify");
            self.fed += self.tls.read_tls(&mut &self.raw.received[self.fed..]).unwrap();
            self.error = self.tls.process_new_packets().err();
            self.has_close_notify = self.tls.reader().read_to_end(&mut self.received).is_ok();
        }
        self.push();
        self.received.len()
    }

    /// Sends a damaged record.
    fn forge(&mut self) {
        self.tls.writer().write_all(b"forged").unwrap();
        self.tls.write_tls(&mut self.raw.unsent).unwrap();
        *self.raw.unsent.last_mut().unwrap() ^= 1;
        self.push();
    }

    fn close_notify(&mut self) {
        self.tls.send_close_notify();
        self.push();
    }
}

impl<S: Service<P>> Rig<S> {
    /// Waits for the peer's side of the handshake.
    fn shake_hands(&mut self, mut peer: TlsPeer) -> TlsPeer {
        peer.push();
        self.until(|_| (peer.pump(), !peer.tls.is_handshaking() || peer.raw.end.is_some()).1);
        peer
    }

    /// Connects, and waits for the handler's `open`.
    fn connect_tls(&mut self, config: ClientConfig) -> TlsPeer {
        let (opened, mut peer) = (self.count(&Call::Open), TlsPeer::client(self.dial(), config));
        self.until(|rig| (peer.pump(), rig.count(&Call::Open) > opened).1);
        self.shake_hands(peer)
    }

    #[track_caller]
    fn assert_ends_whole(&mut self, peer: &mut TlsPeer, expected: &[u8]) {
        self.until(|_| (peer.pump(), peer.raw.end.is_some()).1);
        assert_eq!((peer.raw.end, peer.has_close_notify, &peer.error), (Some(Ok(())), true, &None));
        assert!(peer.received == expected, "{} of {} bytes", peer.received.len(), expected.len());
    }

    #[track_caller]
    fn assert_ends_cut(&mut self, peer: &mut TlsPeer) {
        self.until(|_| (peer.pump(), peer.raw.end.is_some()).1);
        assert!(!peer.has_close_notify, "a cut stream has had close_notify");
        // A send of the peer's can collect the reset, which leaves its read with a plain end.
        assert!(matches!(peer.raw.end, Some(Err(_))) || peer.raw.stream.peer_address().is_err());
    }

    /// The peer can finish its writes, and then reads an alert and an end. It then closes. Returns
    /// the plaintext that it has received.
    #[track_caller]
    fn assert_refused(&mut self, mut peer: TlsPeer) -> Vec<u8> {
        peer.push();
        self.until(|_| peer.raw.push() || peer.raw.stream.peer_address().is_err());
        assert!(peer.raw.push(), "the peer was reset while it wrote");
        self.until(|_| (peer.pump(), peer.raw.end.is_some()).1);
        assert!(matches!(peer.error, Some(rustls::Error::AlertReceived(_))), "{:?}", peer.error);
        assert_eq!((peer.raw.end, peer.has_close_notify), (Some(Ok(())), false));
        peer.received
    }

    /// The errors that a connection's handler has been given.
    fn errors_of(&self, connection: usize) -> Vec<Error> {
        let error = |call| if let Call::Error(error) = call { Some(error) } else { None };
        self.calls_of(connection).into_iter().filter_map(error).collect()
    }
}

/// A rig whose handlers are logged, and have the transport that `choose` gives them.
fn rig_over<B, C>(
    config: ChannelConfig,
    choose: C,
    behaviour: B,
) -> Rig<impl Service<P> + use<B, C>>
where
    B: FnMut(usize, &Call, &mut Channel<'_>) -> Result<()> + 'static,
    C: Fn(&mut Channel<'_>) -> Result<Option<Tls>> + Clone,
{
    let calls = Log::new();
    let (log, behaviour, mut numbers) = (calls.share(), Rc::new(RefCell::new(behaviour)), 0..);
    let factory = move || {
        Over::new(choose.clone(), Probe(numbers.next().unwrap(), log.share(), behaviour.clone()))
    };
    Rig { calls, ..Rig::of_handlers(LoopConfig::new(), config, factory) }
}

fn as_server(_: &mut Channel<'_>) -> Result<Option<Tls>> {
    Tls::server(SERVER.clone()).map(Some)
}

/// The id of a rig's only open channel.
fn only_channel<S: Service<P>>(rig: &mut Rig<S>) -> ChannelId {
    let mut ids = Vec::new();
    rig.event_loop.context().for_each_channel(|channel| ids.push(channel.id()));
    assert_eq!(ids.len(), 1);
    ids[0]
}

fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    haystack.windows(needle.len()).any(|window| window == needle)
}
