//! Keep-alive, by which the kernel finds a peer that has vanished.

use std::os::fd::AsFd;

use bareloop::SocketOptions;
use rustix::net::sockopt;

use super::*;

/// How long a silent peer is given before the first probe, if there are probes.
fn idle_time(socket: impl AsFd) -> Option<Duration> {
    sockopt::socket_keepalive(&socket).unwrap().then(|| sockopt::tcp_keepidle(socket).unwrap())
}

/// The idle time of this process's socket at the other end of `peer`.
#[cfg(target_os = "linux")]
fn idle_time_opposite(peer: &TcpStream) -> Option<Duration> {
    use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

    let (own, wanted) =
        (pidfd_open(getpid(), PidfdFlags::empty()).unwrap(), peer.local_addr().ok());
    let all = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let numbers = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut sockets =
        numbers.flat_map(|number| pidfd_getfd(&own, number, PidfdGetfdFlags::empty()));
    let is_opposite = |it: &TcpStream| {
        it.peer_addr().ok() == wanted && it.local_addr().ok() == peer.peer_addr().ok()
    };
    idle_time(sockets.by_ref().map(TcpStream::from).find(is_opposite).unwrap())
}

fn is_soon(idle_time: Option<Duration>) -> bool {
    idle_time.is_some_and(|time| time <= Duration::from_secs(300))
}

// Rule: a peer that has gone frees its slot.
#[test]
#[cfg(target_os = "linux")]
fn every_api_probes_what_it_accepts_even_from_the_backlog_of_an_inherited_listener() {
    for (api, is_inherited) in
        ["channel", "task", "port"].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let foreign = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let own = Listener::bind("127.0.0.1:0").unwrap();
        let address = if is_inherited {
            foreign.local_addr().unwrap()
        } else {
            ip(own.local_address().unwrap())
        };
        let early = connect(address);
        let listener = if is_inherited { foreign.try_into().unwrap() } else { own };
        let (mut server, mut port) = (None, None);
        match api {
            "channel" => {
                server = Server::from_listener(listener).serve(|| bareloop_examples::Echo).ok()
            }
            "task" => {
                server = Server::from_listener(listener)
                    .serve_async(RuntimeConfig::new(), |_| servers::echo)
                    .ok()
            }
            _ => {
                let started = port.insert(Port::new(PortConfig::new()).unwrap());
                bareloop_tests::port_echo::serve(&started.listen(listener).unwrap());
            }
        }
        for client in [Some(early), None] {
            let mut client = client.unwrap_or_else(|| connect(address));
            client.write_all(b"?").unwrap();
            expect(&client, b"?");
            assert!(is_soon(idle_time_opposite(&client)), "{api}, inherited: {is_inherited}");
        }
        drop(server);
    }
}

#[test]
fn a_stream_probes_whether_it_was_connected_accepted_or_converted() {
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_address().unwrap();
    let converted = Stream::try_from(connect(ip(address))).unwrap();
    let accepted = std::iter::repeat_with(|| listener.accept()).flatten().next().unwrap();
    for stream in [converted, accepted, Stream::connect(address).unwrap()] {
        assert!(is_soon(idle_time(&stream)));
    }
}

#[test]
fn the_users_own_choice_stands() {
    let off = SocketOptions::new().keep_alive(false);
    let listener = Listener::bind_with(&bareloop::Native, "127.0.0.1:0", off).unwrap();
    let (client, minute) =
        (connect(ip(listener.local_address().unwrap())), Duration::from_secs(60));
    sockopt::set_socket_keepalive(&client, true).unwrap();
    sockopt::set_tcp_keepidle(&client, minute).unwrap();
    let accepted = std::iter::repeat_with(|| listener.accept()).flatten().next().unwrap();
    assert_eq!([accepted, client.try_into().unwrap()].map(idle_time), [None, Some(minute)]);
}
