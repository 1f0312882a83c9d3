//! Clients of the `udp` servers, each with one request in flight.

use std::net::{SocketAddr, UdpSocket};

use bareloop_tests::client::{PATIENCE, pattern};

pub const CLIENTS: usize = 64;

pub fn ask(address: SocketAddr, rounds: usize, replies: u8, size: usize) {
    let open = |at| {
        let (socket, mut request) = (UdpSocket::bind("127.0.0.1:0").unwrap(), pattern(at, size));
        socket.connect(address).and(socket.set_read_timeout(Some(PATIENCE))).unwrap();
        request[0] = replies;
        (socket, request)
    };
    let (clients, mut buffer): (Vec<_>, _) = ((0..CLIENTS).map(open).collect(), [0; 2048]);
    for _ in 0..rounds {
        clients.iter().for_each(|(socket, request)| _ = socket.send(request).unwrap());
        for (socket, request) in &clients {
            for _ in 0..replies {
                let len = socket.recv(&mut buffer).unwrap();
                assert!(buffer[..len] == request[..]);
            }
        }
    }
}
