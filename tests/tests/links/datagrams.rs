//! UDP over a real link, to a server that has several addresses.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use bareloop::*;
use bareloop_tests::client::PATIENCE;

use crate::loads::{LOSSY, Path};
use crate::namespaces::{ADDRESSES, Namespace, Network};

const SECOND_ADDRESS: &str = "10.77.0.4";
const PORT: u16 = 7000;
const PEERS: usize = 6000;
/// So many datagrams at once overflow neither a socket's buffer nor the link's queue.
const BURST: usize = 50;

fn network(path: Path) -> Network {
    let network = Network::new(path);
    network.ends[0].run(&format!("ip address add {SECOND_ADDRESS}/24 dev wire"));
    network
}

/// A socket stays in the namespace in which it was made.
fn inside<T: Send>(namespace: &Namespace, make: impl FnOnce() -> T + Send) -> T {
    let entered = || {
        namespace.enter();
        make()
    };
    std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
}

/// Keeps each request's sender. It answers some of those at each `reply`, and then says how many are left.
struct Hoarder(Vec<Address>);

impl Handler for Hoarder {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        if bytes == b"request" {
            self.0.extend(channel.sender());
            return Ok(());
        } else if bytes == b"reply" {
            let mut some = self.0.drain(..self.0.len().min(BURST));
            some.try_for_each(|sender| channel.send_to(b"late", sender))?;
        }
        channel.write(&self.0.len().to_le_bytes())
    }
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn late_replies_to_6000_peers_on_a_lossy_link_leave_from_the_address_that_was_asked() {
    bareloop_tests::descriptors::raise_limit();
    let network = network(LOSSY);
    let _server = inside(&network.ends[0], || {
        let services = Services::new(|| Hoarder(Vec::new()))
            .datagram(Datagram::bind(("", PORT)).unwrap(), || Hoarder(Vec::new()));
        Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap()
    });
    let bind = |_| UdpSocket::bind((ADDRESSES[1], 0)).unwrap();
    let mut peers = inside(&network.ends[1], || Vec::from_iter((0..=PEERS).map(bind)));
    let control = peers.pop().unwrap();
    control.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    let command = |word: &[u8]| {
        let (start, mut left) = (Instant::now(), [0; _]);
        while control.send_to(word, (ADDRESSES[0], PORT)).and(control.recv(&mut left)).is_err() {
            assert!(start.elapsed() < PATIENCE);
        }
        usize::from_le_bytes(left)
    };
    let asked =
        |at: usize| SocketAddr::new([ADDRESSES[0], SECOND_ADDRESS][at % 2].parse().unwrap(), PORT);
    for (at, peer) in peers.iter().enumerate() {
        peer.send_to(b"request", asked(at)).unwrap();
        _ = (at % BURST == 0).then(|| command(b"count"));
    }
    let arrived = command(b"count");
    while command(b"reply") > 0 {}
    let mut answered = 0;
    for (at, peer) in peers.iter().enumerate() {
        peer.set_nonblocking(true).unwrap();
        if let Ok((_, source)) = peer.recv_from(&mut [0]) {
            assert_eq!(source, asked(at));
            answered += 1;
        }
    }
    println!("of {PEERS} requests, {arrived} arrived and {answered} got their reply");
    assert!(answered > PEERS * 9 / 10);
}

#[test]
#[ignore = "needs root; `just links` runs it"]
fn a_link_local_address_a_broadcast_and_an_address_that_has_gone_get_the_right_source() {
    let network = network(Path { loss_percent: 0, ..LOSSY });
    let [near, far] = &network.ends;
    near.run("ip address add fd77::2/64 dev wire nodad; ip address add fd77::4/64 dev wire nodad");
    near.run("ip address add fe80::2/64 dev wire nodad");
    far.run("ip address add fd77::3/64 dev wire nodad; ip route replace fe80::/64 dev wire");
    let server = inside(near, || Datagram::bind(("", PORT)).unwrap());
    // A socket may be in another namespace than its program, as with systemd's `PrivateNetwork`.
    far.enter();
    let (group, wire) = ("ff02::77".parse().unwrap(), server.interface_index("wire").unwrap());
    server.set_option(DatagramOption::Join(group, wire)).unwrap();
    let mut selector = Selector::new().unwrap();
    selector.register(&server, 0, Interest::READ, Trigger::Level).unwrap();
    let mut ask = |from: &str, at: &str| {
        let client = inside(far, || {
            let client = UdpSocket::bind((from, 0)).unwrap();
            client.set_broadcast(true).and(client.set_read_timeout(Some(PATIENCE))).unwrap();
            client.send_to(b"?", (at, PORT).to_address().unwrap().ip().unwrap()).unwrap();
            client
        });
        selector.wait(&mut [Event::default()], Some(PATIENCE)).unwrap();
        (client, server.receive_from(&mut [0]).unwrap().1)
    };
    let source = |(client, sender): &(UdpSocket, Address)| {
        server.send_to(b"a", sender).unwrap();
        client.recv_from(&mut [0]).unwrap().1.ip().to_string()
    };
    // This peer's own address is global, so it does not say which interface the source is on.
    assert_eq!(source(&ask("fd77::3", "fe80::2%wire")), "fe80::2");
    assert_eq!(source(&ask(ADDRESSES[1], "10.77.0.255")), ADDRESSES[0]);
    assert!(source(&ask("fd77::3", "ff02::77%wire")).starts_with("fd77::"));
    for (from, [stays, goes], prefix) in [
        (ADDRESSES[1], [ADDRESSES[0], SECOND_ADDRESS], 24),
        ("fd77::3", ["fd77::2", "fd77::4"], 64),
    ] {
        let request = ask(from, goes);
        assert_eq!(source(&request), goes);
        near.run(&format!("ip address del {goes}/{prefix} dev wire"));
        // Linux can still send from an IPv6 address.
        match from.contains(':') {
            true => assert_eq!(source(&request), goes),
            false => assert!(server.send_to(b"a", request.1).is_err()),
        }
        let [kept, gone] = [stays, goes].map(|ip| request.1.with_local_ip(ip.parse().unwrap()));
        assert!(server.send_to(b"a", gone).is_err());
        assert_eq!(source(&(request.0, kept)), stays);
    }
}
