//! Requests in Redis's protocol. Each connection has its own keys, and each key its own value.

use std::io::Write;
use std::net::TcpStream;

use bareloop_tests::client::{expect, pattern};
use serde::{Deserialize, Serialize};

use super::SMALL;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Verb {
    Set,
    /// Of what a `Set` on as many connections, and as deep, has stored.
    Get,
}

pub fn string(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

/// A request, and its reply.
fn exchange(verb: Verb, number: usize) -> (Vec<u8>, Vec<u8>) {
    let (key, value) =
        (string(format!("key:{number:012}").as_bytes()), string(&pattern(number, SMALL)));
    match verb {
        Verb::Set => ([b"*3\r\n$3\r\nSET\r\n", &key[..], &value].concat(), b"+OK\r\n".into()),
        Verb::Get => ([b"*2\r\n$3\r\nGET\r\n", &key[..]].concat(), value),
    }
}

pub fn pipeline(streams: &[TcpStream], verb: Verb, rounds: usize, depth: usize) {
    let batch = |index: usize| {
        let exchanges = (index * depth..(index + 1) * depth).map(|number| exchange(verb, number));
        let (requests, replies): (Vec<_>, Vec<_>) = exchanges.unzip();
        (requests.concat(), replies.concat())
    };
    let batches: Vec<_> = (0..streams.len()).map(batch).collect();
    for round in 0..=rounds {
        for (mut stream, (requests, replies)) in streams.iter().zip(&batches) {
            if round > 0 {
                expect(stream, replies);
            }
            if round < rounds {
                stream.write_all(requests).expect("write the requests");
            }
        }
    }
}
