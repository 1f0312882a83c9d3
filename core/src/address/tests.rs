use std::vec::Vec;

use super::*;

/// A port under 100 stands for an IPv4 address, and any other for an IPv6 one.
fn of(ports: &[u16]) -> Addresses {
    Addresses::of(ports.iter().map(|port| match port {
        ..100 => SocketAddr::from((Ipv4Addr::LOCALHOST, *port)),
        _ => SocketAddr::from((Ipv6Addr::LOCALHOST, *port)),
    }))
}

fn ports(addresses: Addresses) -> Vec<u16> {
    addresses.as_slice().iter().map(SocketAddr::port).collect()
}

#[test]
fn a_peer_and_the_address_that_it_asked_each_keep_their_own_zone() {
    for (peer, asked, zone) in [
        ("[fe80::1%3]:9", "fe80::2", 3),
        ("[fe80::1%3]:9", "fd00::2", 0),
        ("[fd00::1]:9", "fe80::2", 3),
        ("[fd00::1]:9", "fd00::2", 0),
        ("10.0.0.1:9", "10.0.0.2", 0),
    ] {
        let (peer, ip): (SocketAddr, _) = (peer.parse().unwrap(), asked.parse().unwrap());
        let sender = Address::from(peer).with_local(Local::asked(ip, 3));
        assert!(sender.local() == Some(Local { ip, zone, is_chosen: false }));
        for address in [sender, sender.with_local(None), sender.with_local_ip(ip)] {
            assert_eq!((address, address.ip()), (peer.into(), Some(peer)));
        }
    }
}

#[test]
fn families_alternate_and_a_long_list_keeps_both() {
    assert_eq!(ports(of(&[101, 102, 103, 1, 1, 2])), [101, 1, 102, 2, 103]);
    assert_eq!(ports(of(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 101])), [1, 101, 2, 3, 4, 5, 6, 7]);
    assert_eq!(ports(of(&[101, 102, 1]).ipv4_first()), [1, 101, 102]);
    assert_eq!(ports(of(&[])), []);
}
