//! Every way to write an address.

use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

use bareloop::*;

use crate::kind;

// Rule: an IPv6 address means the same however it is given.
#[test]
fn each_spelling_of_an_ipv6_address_means_the_same_by_every_route() {
    let socket = Datagram::bind("127.0.0.1:0").unwrap();
    let name = ["lo", "lo0"].into_iter().find(|name| socket.interface_index(name).is_ok()).unwrap();
    let link_local = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0xab);
    let mapped = std::net::Ipv4Addr::LOCALHOST.to_ipv6_mapped();
    for (host, ip, zone) in [
        ("::1", Ipv6Addr::LOCALHOST, 0),
        ("0:0:0:0:0:0:0:1", Ipv6Addr::LOCALHOST, 0),
        ("0000::0001", Ipv6Addr::LOCALHOST, 0),
        ("::", Ipv6Addr::UNSPECIFIED, 0),
        ("::ffff:127.0.0.1", mapped, 0),
        ("::FFFF:7f00:1", mapped, 0),
        ("FE80::AB%7", link_local, 7),
        (&format!("fe80::ab%{name}"), link_local, socket.interface_index(name).unwrap()),
    ] {
        let expected = Address::Ip(SocketAddrV6::new(ip, 80, 0, zone).into());
        let (bracketed, text) = (format!("[{host}]"), format!("[{host}]:80"));
        let routes = [
            text.parse(),
            text.to_address(),
            text.as_str().to_address(),
            (host, 80).to_address(),
            (bracketed.as_str(), 80).to_address(),
            expected.to_string().parse(),
        ];
        assert_eq!(routes, [Ok(expected); 6], "{host}");
    }
    assert_eq!(kind("[fe80::1%absent0]:80".to_address()), Some(ErrorKind::NotFound));
}

#[test]
fn what_is_neither_an_address_nor_a_name_is_refused_without_a_look_up() {
    let long = format!("{}:80", "a.".repeat(127) + "a");
    let texts = "|80|localhost|localhost:|localhost:+80|localhost:65536|::1:80|[::1]|[::1:80|[]:80\
        |[localhost]:80|[127.0.0.1]:80|[::1%]:80|127.1:80|127.0.0.256:80|010.0.0.1:80|0x7f000001:80\
        |a b:80|a..b:80|a\0b:80|http://localhost:80";
    for text in texts.split('|').chain([long.as_str()]) {
        let error = Listener::bind(text).expect_err(text);
        assert!(error.to_string().starts_with("an address looks like"), "{text}: {error}");
    }
    assert_eq!(kind(Listener::bind(&[][..] as &[SocketAddr])), Some(ErrorKind::InvalidInput));
}

#[test]
fn a_call_that_cannot_wait_for_a_name_says_so() {
    let error = Stream::connect("localhost:80").unwrap_err();
    assert!(error.to_string().contains("give a numeric address"), "{error}");
}

#[test]
fn an_abstract_name_prints_as_it_parses_and_is_no_path() {
    let address: Address = "unix-abstract:app:1".parse().unwrap();
    assert_eq!(address, Address::Unix(UnixPath::new_abstract(b"app:1").unwrap()));
    assert_eq!(address.to_string(), "unix-abstract:app:1");
    assert_eq!("unix:@app".parse(), UnixPath::new(b"@app").map(Address::Unix));
    assert!(UnixPath::new_abstract(&[1; 102]).is_ok());
    assert_eq!(kind(UnixPath::new_abstract(&[1; 103])), Some(ErrorKind::InvalidInput));
}
