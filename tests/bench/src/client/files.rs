//! Requests for one static file, one in flight on each connection.

use std::io::{Read, Write};
use std::net::TcpStream;

use bareloop_tests::client::pattern;

/// The name and the contents of the file of `size` bytes.
pub fn file(size: usize) -> (String, Vec<u8>) {
    (format!("{size}.bin"), pattern(1, size))
}

/// Reads one reply, whose headers a server may choose, and checks its status and its body.
fn expect_reply(mut stream: &TcpStream, buffer: &mut [u8], body: &[u8]) {
    let mut filled = 0;
    let head = loop {
        let len = stream.read(&mut buffer[filled..]).expect("read a reply");
        assert!(len > 0, "the reply ended in its head");
        filled += len;
        if let Some(at) = buffer[..filled].windows(4).position(|end| end == b"\r\n\r\n") {
            break at + 4;
        }
    };
    stream.read_exact(&mut buffer[filled..head + body.len()]).expect("read a body");
    assert!(buffer.starts_with(b"HTTP/1.1 200 OK\r\n"), "the status is not 200");
    assert!(buffer[head..][..body.len()] == *body, "the reply differs from the file");
}

/// Asks once on each new connection, and expects the server to end it.
pub fn visit(streams: impl Iterator<Item = TcpStream>, size: usize) {
    let ((name, body), mut buffer) = (file(size), vec![0; size + 1024]);
    let request = format!("GET /{name} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    let ask =
        |mut stream: &TcpStream| stream.write_all(request.as_bytes()).expect("write a request");
    for mut stream in streams.inspect(ask).collect::<Vec<_>>() {
        expect_reply(&stream, &mut buffer, &body);
        assert_eq!(stream.read(&mut buffer).expect("read the end"), 0);
    }
}

pub fn fetch(streams: &[TcpStream], rounds: usize, size: usize) {
    let ((name, body), mut buffer) = (file(size), vec![0; size + 1024]);
    let request = format!("GET /{name} HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n");
    for round in 0..=rounds {
        for mut stream in streams {
            if round > 0 {
                expect_reply(stream, &mut buffer, &body);
            }
            if round < rounds {
                stream.write_all(request.as_bytes()).expect("write a request");
            }
        }
    }
}
