//! Which address a datagram leaves from. Only Linux answers at every address of 127.0.0.0/8.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv6Addr};

use super::*;

fn bind(case: &Case, address: impl ToAddress) -> Datagram<P> {
    Datagram::bind_with(&case.platform, address, NO_OPTIONS).unwrap()
}

fn loopback(last: u8) -> IpAddr {
    [127, 0, 0, last].into()
}

fn next_sender(case: &Case, socket: &Datagram<P>) -> Address {
    case.until(socket, READ, Event::is_readable);
    socket.receive_from(&mut [0]).unwrap().1
}

/// Has `client` ask `server` at `ip`, and returns the sender that the server is given.
fn ask(case: &Case, client: &Datagram<P>, server: &Datagram<P>, ip: IpAddr) -> Address {
    client.send_to(b"?", (ip, server.local_address().unwrap().ip().unwrap().port())).unwrap();
    next_sender(case, server)
}

/// Sends to `sender`, which is `client`, and returns where that hears it from.
fn source(case: &Case, server: &Datagram<P>, sender: Address, client: &Datagram<P>) -> IpAddr {
    server.send_to(b"a", sender).unwrap();
    next_sender(case, client).ip().unwrap().ip()
}

// Rule: a reply comes from the address that was asked.
#[test]
fn a_sender_carries_the_address_that_it_asked_and_is_otherwise_the_same() {
    let case = Case::new();
    for wildcard in ["0.0.0.0:0", ":0", "[::ffff:0.0.0.0]:0"] {
        let (client, server) = (case.datagram(NO_OPTIONS), bind(&case, wildcard));
        let asked = [2, 3].map(loopback);
        let senders = asked.map(|ip| ask(&case, &client, &server, ip));
        assert_eq!(senders.map(|it| it.local_ip()), asked.map(Some));
        assert_eq!(senders.map(|it| source(&case, &server, it, &client)), asked);

        let plain = Address::from(senders[0].ip().unwrap());
        assert_eq!(HashSet::from([plain, senders[0], senders[1]]).len(), 1);
        assert_eq!((plain.to_string(), plain.local_ip()), (senders[1].to_string(), None));
        assert_eq!(source(&case, &server, plain, &client), loopback(1));
    }
}

#[test]
fn only_a_send_from_a_wildcard_heeds_the_address_that_was_asked() {
    let case = Case::new();
    let (client, server) = (case.datagram(NO_OPTIONS), bind(&case, "0.0.0.0:0"));
    let sender = ask(&case, &client, &server, loopback(2));
    let [wildcard, single] = ["0.0.0.0:0", "127.0.0.3:0"].map(|address| bind(&case, address));
    assert_eq!(source(&case, &wildcard, sender, &client), loopback(2));
    assert_eq!(source(&case, &single, sender, &client), loopback(3));
    assert_eq!(ask(&case, &client, &single, loopback(3)).local_ip(), None);

    wildcard.connect(sender).unwrap();
    wildcard.send(b"a").unwrap();
    assert_eq!(next_sender(&case, &client).ip().unwrap().ip(), loopback(1));
    drop(client);
    assert_eq!(bind(&case, sender).local_address().unwrap().local_ip(), None);
}

#[test]
fn a_source_that_is_chosen_is_used_or_refused() {
    let case = Case::new();
    let (client, server) = (case.datagram(NO_OPTIONS), bind(&case, ":0"));
    let sender = ask(&case, &client, &server, loopback(2));
    assert_eq!(source(&case, &server, sender.with_local_ip(loopback(3)), &client), loopback(3));
    let refusals = [
        server.send_to(b"a", sender.with_local_ip(Ipv6Addr::LOCALHOST.into())),
        client.send_to(b"a", client.local_address().unwrap().with_local_ip(loopback(3))),
    ];
    assert_eq!(refusals.map(kind), [Some(ErrorKind::InvalidInput); 2]);
    for (refusal, cause) in refusals.into_iter().zip(["IPv4", "bound to another"]) {
        assert!(refusal.unwrap_err().to_string().contains(cause), "{refusal:?}");
    }
    let single = bind(&case, "127.0.0.3:0");
    assert_eq!(source(&case, &single, sender.with_local_ip(loopback(3)), &client), loopback(3));
}

#[test]
fn an_ipv4_socket_can_answer_a_sender_that_a_socket_of_both_families_heard() {
    let case = Case::new();
    let (client, server) = (case.datagram(NO_OPTIONS), bind(&case, ":0"));
    let sender = ask(&case, &client, &server, loopback(2));
    assert_eq!(sender.ip().unwrap().ip().to_string(), "::ffff:127.0.0.1");
    for (address, last) in [("0.0.0.0:0", 2), ("127.0.0.3:0", 3)] {
        assert_eq!(source(&case, &bind(&case, address), sender, &client), loopback(last));
    }
    let ipv6 = bind(&case, "0.0.0.0:0").send_to(b"a", "[::1]:9");
    assert_eq!(kind(ipv6), Some(ErrorKind::Unsupported));
}

#[test]
fn a_broadcast_and_a_multicast_are_answered_from_an_address_of_the_host() {
    use DatagramOption::*;

    let (case, group) = (Case::new(), IpAddr::from([239, 255, 71, 3]));
    let (client, server) = (case.datagram(NO_OPTIONS), bind(&case, "0.0.0.0:0"));
    let interface = client.interface_index("lo").unwrap();
    for option in [Broadcast(true), MulticastInterface(interface), MulticastHops(0)] {
        client.set_option(option).unwrap();
    }
    server.set_option(Join(group, interface)).unwrap();
    for many in [[127, 255, 255, 255].into(), group] {
        let sender = ask(&case, &client, &server, many);
        assert_eq!(source(&case, &server, sender, &client), loopback(1), "{many}");
    }
}
