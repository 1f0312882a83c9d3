//! Blocking clients on std's sockets, which share no code with the servers that they check.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

/// How long anything may take before it counts as a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A connection whose calls fail after [`PATIENCE`].
pub fn connect(address: SocketAddr) -> TcpStream {
    try_connect(address).expect("connect")
}

/// A connection to a server of this process.
pub fn dial(server: &bareloop::RunningServer) -> TcpStream {
    connect(server.handle().local_address().ip().expect("a TCP server"))
}

/// A new connection, whose far end is std's.
pub fn pair() -> (bareloop::Stream, TcpStream) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("bind");
    let far = connect(listener.local_addr().expect("an address"));
    (listener.accept().expect("accept").0.try_into().expect("a stream"), far)
}

/// As [`connect`], for a server that may reset a client at once.
pub fn try_connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    assert!(address.ip().is_loopback());
    crate::descriptors::raise_limit();
    let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// A connection with a mobile link's segments and a small window. Bare loopback would swallow a whole reply.
pub fn phone(address: SocketAddr) -> TcpStream {
    assert!(address.ip().is_loopback());
    crate::descriptors::raise_limit();
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).expect("a socket");
    let set = socket.set_tcp_mss(1400).and(socket.set_recv_buffer_size(16 * 1024));
    set.and(socket.set_read_timeout(Some(PATIENCE))).expect("set a phone's options");
    socket.connect(&address.into()).expect("connect");
    socket.into()
}

/// Bytes that differ from seed to seed and from place to place, so that a mix-up shows.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Reads as many bytes as `expected` has, and checks them.
pub fn expect(mut stream: impl Read, expected: &[u8]) {
    let mut received = vec![0; expected.len()];
    stream.read_exact(&mut received).expect("read the reply");
    assert!(received == expected, "the reply differs from what was expected");
}

/// The last header of an `http` reply and the end of its head, for [`expect_dated`].
pub const DATE: &str = "Date: ?????????????????????????????\r\n\r\n";

/// As [`expect`], but a `?` stands for any byte.
pub fn expect_dated(mut stream: impl Read, expected: &[u8]) {
    let mut received = vec![0; expected.len()];
    stream.read_exact(&mut received).expect("read the reply");
    let fits = |(got, wanted): (&[u8], &[u8])| {
        got == wanted
            || got.iter().zip(wanted).all(|(got, wanted)| got == wanted || *wanted == b'?')
    };
    let is_same = received.chunks(1024).zip(expected.chunks(1024)).all(fits);
    assert!(is_same, "the reply differs from what was expected");
}

/// Keeps one request of `size` bytes in flight on each stream for `rounds` rounds, and checks
/// every reply.
pub fn echo_rounds(streams: &[TcpStream], rounds: usize, size: usize) {
    let request = |round: usize, index: usize| pattern(round * streams.len() + index, size);
    for round in 0..=rounds {
        for (index, mut stream) in streams.iter().enumerate() {
            if round > 0 {
                expect(stream, &request(round - 1, index));
            }
            if round < rounds {
                stream.write_all(&request(round, index)).expect("write a request");
            }
        }
    }
}
