//! UDP on a host whose addresses come from routes, or go away. Each test has a network of its own.
#![cfg(target_os = "linux")]

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::process::Command;
use std::sync::mpsc;

use bareloop::*;
use bareloop_tests::client::PATIENCE;

use crate::hosts::is_run_by;
use crate::kind;

/// Runs the calling test again with only a loopback interface, and returns true in that run. It
/// does nothing on a host that allows no such namespace.
fn has_own_network(commands: &[&str]) -> bool {
    let unshare = "unshare --map-root-user --net";
    let probe = Command::new("sh").args(["-c", &format!("{unshare} ip link set lo up")]).output();
    if !probe.is_ok_and(|it| it.status.success()) {
        eprintln!("skipped: this needs iproute2 and a network namespace");
        return false;
    }
    let is_inside = is_run_by(&format!(r#"exec {unshare} "$@""#));
    if is_inside {
        ["link set lo up"].iter().chain(commands).for_each(|command| ip(command));
    }
    is_inside
}

fn ip(command: &str) {
    assert!(Command::new("ip").args(command.split(' ')).status().unwrap().success(), "{command}");
}

/// Sends `count` requests to `server` at `ip`, from a new client on loopback.
fn ask(server: &Datagram, ip: &str, count: usize) -> UdpSocket {
    let port = server.local_address().unwrap().ip().unwrap().port();
    let asked = SocketAddr::new(ip.parse().unwrap(), port);
    let client = UdpSocket::bind(if asked.is_ipv6() { "[::1]:0" } else { "127.0.0.1:0" }).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    (0..count).for_each(|_| _ = client.send_to(b"?", asked).unwrap());
    client
}

fn next_sender(socket: &Datagram) -> Address {
    let mut selector = Selector::new().unwrap();
    selector.register(socket, 0, Interest::READ, Trigger::Level).unwrap();
    selector.wait(&mut [Event::default()], Some(PATIENCE)).unwrap();
    socket.receive_from(&mut [0]).unwrap().1
}

fn next_source(client: &UdpSocket) -> String {
    client.recv_from(&mut [0]).unwrap().1.ip().to_string()
}

/// Answers each request twice.
struct Twice;

impl Handler for Twice {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        channel.write(b"a").and(channel.write(b"b"))
    }
}

fn serve(server: Server, socket: Datagram) -> RunningServer {
    server.serve_all(Services::new(|| Twice).datagram(socket, || Twice)).unwrap()
}

const LOCAL_ROUTES: [&str; 2] =
    ["-6 route add local 2001:db8::/64 dev lo", "route add local 198.51.100.0/24 dev lo"];

// Rule: a reply comes from the address that was asked.
#[test]
fn an_address_that_only_a_local_route_covers_is_the_source_of_its_replies() {
    fn check<T>(answer_four: impl Fn(Datagram) -> T) {
        for (wildcard, asked) in [
            ("[::]:0", "2001:db8::7"),
            (":0", "2001:db8::8"),
            (":0", "198.51.100.7"),
            ("0.0.0.0:0", "198.51.100.8"),
        ] {
            let socket = Datagram::bind(wildcard).unwrap();
            let client = ask(&socket, asked, 4);
            let _server = answer_four(socket);
            assert_eq!([(); 8].map(|()| next_source(&client)), [asked; 8]);
        }
    }
    if !has_own_network(&LOCAL_ROUTES) {
        return;
    }
    check(|socket| {
        for sender in [(); 4].map(|()| next_sender(&socket)) {
            socket.send_to(b"a", sender).and(socket.send_to(b"b", sender)).unwrap();
        }
    });
    check(|socket| serve(Server::bind("127.0.0.1:0").unwrap(), socket));
    check(|socket| {
        let served = task::block_on(async |runtime| {
            let socket = runtime.adopt_datagram(socket)?;
            for _ in 0..4 {
                let (_, sender) = socket.receive_from(&mut [0]).await?;
                socket.send_to(b"a", sender).await?;
                socket.send_to(b"b", sender).await?;
            }
            Ok(())
        });
        served.unwrap()
    });
}

#[test]
fn a_reply_from_a_local_route_allows_no_foreign_source_and_no_foreign_bind() {
    if !has_own_network(&LOCAL_ROUTES) {
        return;
    }
    let socket = Datagram::bind(":0").unwrap();
    for (asked, own, foreign) in
        [("2001:db8::7", "::1", "2001:db8:1::1"), ("198.51.100.7", "127.0.0.2", "192.0.2.1")]
    {
        let (client, sender) = (ask(&socket, asked, 1), next_sender(&socket));
        let send_from = |ip: &str| socket.send_to(b"a", sender.with_local_ip(ip.parse().unwrap()));
        socket.send_to(b"a", sender).unwrap();
        assert_eq!(kind(send_from(foreign)), Some(ErrorKind::AddressNotAvailable));
        send_from(own).unwrap();
        socket.send_to(b"a", sender).unwrap();
        assert_eq!([(); 3].map(|()| next_source(&client)), [asked, own, asked]);

        let too_large = socket.send_to(&[0; 70_000], sender).unwrap_err();
        assert!(too_large.to_string().contains("too large"), "{too_large}");
        let bound = Datagram::bind((foreign.parse::<IpAddr>().unwrap(), 0));
        assert_eq!(kind(bound), Some(ErrorKind::AddressNotAvailable));
    }
}

#[test]
fn a_reply_that_cannot_leave_from_the_address_that_was_asked_is_an_error() {
    // Linux looks for an IPv4 source only in the table `local`.
    let other_table = ["route add local 198.51.100.0/24 dev lo table 7", "rule add lookup 7"];
    if !has_own_network(&other_table) {
        return;
    }
    ip("address add 192.0.2.1/32 dev lo");
    let socket = Datagram::bind("0.0.0.0:0").unwrap();
    let requests =
        ["198.51.100.7", "192.0.2.1"].map(|ip| (ask(&socket, ip, 1), next_sender(&socket)));
    let (waiting, (report, errors)) = (ask(&socket, "192.0.2.1", 4), mpsc::channel());
    ip("address del 192.0.2.1/32 dev lo");
    for (_, sender) in &requests {
        assert_eq!(kind(socket.send_to(b"a", sender)), Some(ErrorKind::AddressNotAvailable));
    }

    let neighbour = ask(&socket, "127.0.0.2", 1);
    let server = Server::bind("127.0.0.1:0").unwrap();
    let _server = serve(server.on_error(move |_, error| _ = report.send(error.kind())), socket);
    assert_eq!(errors.recv_timeout(PATIENCE), Ok(ErrorKind::AddressNotAvailable));
    assert_eq!(next_source(&neighbour), "127.0.0.2");
    for client in requests.iter().map(|it| &it.0).chain([&waiting]) {
        client.set_nonblocking(true).unwrap();
        assert!(client.recv(&mut [0]).is_err());
    }
}

/// For such a request the kernel gives only the broadcast address, which cannot be a source.
#[test]
fn a_broadcast_that_came_before_the_socket_was_taken_over_is_answered() {
    if !has_own_network(&[]) {
        return;
    }
    let (socket, client) =
        ["0.0.0.0:0", "127.0.0.1:0"].map(|it| UdpSocket::bind(it).unwrap()).into();
    client.set_broadcast(true).and(client.set_read_timeout(Some(PATIENCE))).unwrap();
    client.send_to(b"?", ("127.255.255.255", socket.local_addr().unwrap().port())).unwrap();
    let socket = Datagram::try_from(socket).unwrap();
    socket.send_to(b"a", next_sender(&socket)).unwrap();
    assert_eq!(next_source(&client), "127.0.0.1");
}

#[test]
fn every_reply_that_was_taken_reaches_a_link_that_is_behind() {
    /// Answers with 16 datagrams, and says how many of them were taken.
    struct Bursts(mpsc::Sender<usize>);
    impl Handler for Bursts {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            self.0.send((0..16).filter(|_| channel.write(&[0; 1200]).is_ok()).count()).unwrap();
            Ok(())
        }
    }
    if !has_own_network(&["link set lo mtu 1500"]) {
        return;
    }
    let (socket, (sender, counts)) = (Datagram::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let client = ask(&socket, "127.0.0.1", 40);
    let shaper = "qdisc add dev lo root tbf rate 4mbit burst 4k limit 4m".split(' ');
    if !Command::new("tc").args(shaper).status().is_ok_and(|it| it.success()) {
        return eprintln!("skipped: this needs tc and its tbf");
    }
    let services = Services::new(|| Twice).datagram(socket, move || Bursts(sender.clone()));
    let _server = Server::bind("127.0.0.1:0").unwrap().serve_all(services).unwrap();
    let taken: usize = counts.iter().take(40).sum();
    assert!(taken < 640, "the link was never behind");
    (0..taken).for_each(|_| _ = next_source(&client));
}
