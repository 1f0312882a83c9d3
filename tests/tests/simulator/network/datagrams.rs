//! UDP over a link.

use super::*;

/// The numbers that arrive, of 1,000 datagrams of `len` bytes.
fn arrivals(link: Link, len: usize) -> Vec<u16> {
    let (mut sim, options) = (on(Backend::Epoll), SocketOptions::new().receive_buffer(1 << 23));
    let far = sim.host("far", |_| Ok(())).unwrap();
    sim.link(Host::MAIN, far, link);
    let receiver =
        sim.on_host(far, |sim| Datagram::bind_with(&sim.platform(), "0.0.0.0:9", options)).unwrap();
    let sender = Datagram::bind_with(&sim.platform(), "0.0.0.0:10", options).unwrap();
    for number in 0..1000u16 {
        sender.send_to(&number.to_le_bytes().repeat(len / 2), far.address(9)).unwrap();
        sim.run_for(MILLISECOND).unwrap();
    }
    sim.run().unwrap();
    let mut buffer = [0; 2];
    std::iter::from_fn(|| {
        assert_eq!(receiver.receive_from(&mut buffer).ok()?.1, Host::MAIN.address(10));
        Some(u16::from_le_bytes(buffer))
    })
    .collect()
}

#[test]
fn datagrams_are_lost_duplicated_and_reordered_as_their_link_says() {
    assert!(arrivals(Link::LAN.jitter(10 * MILLISECOND), 2).into_iter().eq(0..1000));
    let lossy = arrivals(Link::LAN.loss(0.1), 2);
    assert!((860..940).contains(&lossy.len()) && lossy.is_sorted());
    assert!((1060..1140).contains(&arrivals(Link::LAN.duplication(0.1), 2).len()));
    let shuffled = arrivals(Link::LAN.reordering(0.1), 2);
    assert!(shuffled.len() == 1000 && !shuffled.is_sorted());
}

#[test]
fn a_datagram_is_lost_with_any_of_its_fragments_or_to_a_full_queue() {
    assert!((670..790).contains(&arrivals(Link::LAN.loss(0.1), 4000).len()));
    // Half of them fit the rate, and 50 more the queue.
    assert!((540..560).contains(&arrivals(Link::LAN.bits_per_second(4_000_000), 934).len()));
}

#[test]
fn a_closed_port_refuses_a_connected_sender_unless_its_host_is_off() {
    for (incident, expected) in [
        (Incident::kill as fn(_) -> _, ErrorKind::ConnectionRefused),
        (Incident::power_off, ErrorKind::WouldBlock),
    ] {
        let mut sim = on(Backend::Epoll);
        let far = sim
            .host("far", |sim| Datagram::bind_with(&sim.platform(), ":9", SocketOptions::new()))
            .unwrap();
        let sender =
            Datagram::bind_with(&sim.platform(), "0.0.0.0:0", SocketOptions::new()).unwrap();
        sender.connect(far.address(9)).unwrap();
        sender.send(b"?").unwrap();
        sim.plan(incident(far));
        sim.run().unwrap();
        assert_eq!(kind(sender.receive_from(&mut [0])), Some(expected));
    }
}

#[test]
fn only_on_macos_is_a_socket_that_is_bound_to_a_group_unable_to_send() {
    for backend in [Backend::Epoll, Backend::Kqueue, Backend::Darwin] {
        let sim = on(backend);
        let socket = Datagram::bind_with(&sim.platform(), "239.255.71.1:0", SocketOptions::new());
        let sent = socket.unwrap().send_to(b"?", "127.0.0.1:9");
        assert_eq!(sent.is_err(), backend == Backend::Darwin, "{backend:?}");
    }
}
