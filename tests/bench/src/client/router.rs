//! Requests to the router of `http-axum`, one at a time on each connection.

use std::io::{Read, Write};
use std::net::TcpStream;

use bareloop_tests::client::pattern;
use serde::{Deserialize, Serialize};

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\nAccept: text/plain\r\n\r\n";
const AFTER_DATE: &[u8] = b" GMT\r\n\r\nHello, World!\n";

/// What a connection asks for. Only the first two can be asked again.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Route {
    Plain,
    /// Its handler waits for one of tokio's timers.
    Sleep,
    Events,
    Http2,
    WebSocket,
}

impl Route {
    /// Each message to send, and the bytes by which the answer to it is known to be whole.
    fn steps(self) -> &'static [(&'static [u8], &'static [u8])] {
        match self {
            Self::Plain => &[(REQUEST, AFTER_DATE)],
            Self::Sleep => &[(b"GET /sleep/1 HTTP/1.1\r\nHost: localhost\r\n\r\n", b"Slept for 1 ms\n")],
            Self::Events => &[(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n", b"data: tick\n\n\r\n")],
            // The preface, empty settings, their acknowledgement, and a GET of `/`.
            Self::Http2 => &[(
                b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\0\x04\x01\0\0\0\0\
                  \0\0\x06\x01\x05\0\0\0\x01\x82\x86\x84\x01\x01a",
                b"Hello, World!\n",
            )],
            Self::WebSocket => &[
                (
                    b"GET /echo HTTP/1.1\r\nHost: localhost\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\
                      Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
                    b"\r\n\r\n",
                ),
                (b"\x81\x82\0\0\0\0hi", b"\x81\x02hi"),
            ],
        }
    }
}

pub fn fetch(streams: &[TcpStream], route: Route, rounds: usize) {
    let steps: Vec<_> = route.steps().iter().cycle().take(rounds * route.steps().len()).collect();
    for number in 0..=steps.len() {
        for mut stream in streams {
            if let Some(last) = number.checked_sub(1) {
                read_until(stream, steps[last].1);
            }
            if let Some((request, _)) = steps.get(number) {
                stream.write_all(request).expect("write a request");
            }
        }
    }
}

pub fn upload(streams: &[TcpStream], rounds: usize) {
    let head = b"POST /count HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1048576\r\n\r\n";
    let request = [&head[..], &pattern(1, 1 << 20)].concat();
    exchange(streams, rounds, &request, |stream| read_until(stream, b"\r\n1048576 bytes\n"));
}

/// `size` is under 126 or over 65,535, since the lengths between have a form of their own.
pub fn echo_messages(streams: &[TcpStream], rounds: usize, size: usize) {
    let (short, long) = if size < 126 { (size as u8, 0) } else { (127, 8) };
    let (length, payload) = (&(size as u64).to_be_bytes()[..long], pattern(1, size));
    // A mask of zeros leaves the payload as it is.
    let request = [&[0x82, 0x80 | short], length, &[0; 4], &payload].concat();
    let expected = [&[0x82, short], length, &payload].concat();
    let mut reply = vec![0; expected.len()];
    exchange(streams, rounds, &request, |mut stream| {
        stream.read_exact(&mut reply).expect("read a message");
        assert!(reply == expected, "the echo differs from the message");
    });
}

fn exchange(
    streams: &[TcpStream],
    rounds: usize,
    request: &[u8],
    mut expect: impl FnMut(&TcpStream),
) {
    for _ in 0..rounds {
        streams.iter().for_each(|mut stream| stream.write_all(request).expect("write a request"));
        streams.iter().for_each(&mut expect);
    }
}

fn read_until(mut stream: &TcpStream, end: &[u8]) {
    let (mut reply, mut len) = ([0; 512], 0);
    while !reply[..len].windows(end.len()).rev().any(|bytes| bytes == end) {
        let count = stream.read(&mut reply[len..]).expect("read the reply");
        assert!(count > 0, "{}", String::from_utf8_lossy(&reply[..len]));
        len += count;
    }
}
