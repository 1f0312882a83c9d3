//! One publisher and many subscribers, in Redis's protocol or in MQTT 3.1.1 with no acknowledgements.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use bareloop_tests::client::{connect, expect, pattern};
use serde::{Deserialize, Serialize};

use super::cache::string;

pub const SUBSCRIBERS: usize = 1000;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Protocol {
    Redis,
    Mqtt,
}

fn packet(kind: u8, body: &[u8]) -> Vec<u8> {
    let digits = std::iter::successors(Some(body.len()), |len| (*len > 127).then_some(len >> 7));
    let len = digits.map(|len| len as u8 & 127 | u8::from(len > 127) << 7);
    [kind].into_iter().chain(len).chain(body.iter().copied()).collect()
}

fn open(address: SocketAddr, protocol: Protocol, subscribes: bool) -> TcpStream {
    let stream = connect(address);
    let ask = |request: &[u8], reply: &[u8]| {
        (&stream).write_all(request).expect("write a request");
        expect(&stream, reply);
    };
    match protocol {
        Protocol::Redis if subscribes => {
            ask(b"SUBSCRIBE t\r\n", b"*3\r\n$9\r\nsubscribe\r\n$1\r\nt\r\n:1\r\n")
        }
        Protocol::Redis => {}
        Protocol::Mqtt => {
            ask(&packet(0x10, b"\0\x04MQTT\x04\x02\0\0\0\0"), &packet(0x20, &[0, 0]));
            if subscribes {
                ask(&packet(0x82, b"\0\x01\0\x01t\0"), &packet(0x90, &[0, 1, 0]));
            }
        }
    }
    stream
}

/// In each round, publishes `depth` messages in one write and reads them on every subscriber.
pub fn publish(
    address: SocketAddr,
    streams: &mut Vec<TcpStream>,
    protocol: Protocol,
    [rounds, depth, size]: [usize; 3],
) {
    while streams.len() <= SUBSCRIBERS {
        streams.push(open(address, protocol, !streams.is_empty()));
    }
    let encode = |verb: &[u8]| {
        let message = |number| match protocol {
            Protocol::Redis => {
                [b"*3\r\n", &string(verb)[..], &string(b"t"), &string(&pattern(number, size))]
                    .concat()
            }
            Protocol::Mqtt => packet(0x30, &[b"\0\x01t", &pattern(number, size)[..]].concat()),
        };
        Vec::from_iter((0..depth).flat_map(message))
    };
    let (requests, messages) = (encode(b"PUBLISH"), encode(b"message"));
    for _ in 0..rounds {
        (&streams[0]).write_all(&requests).expect("publish");
        streams[1..].iter().for_each(|stream| expect(stream, &messages));
        if let Protocol::Redis = protocol {
            expect(&streams[0], format!(":{SUBSCRIBERS}\r\n").repeat(depth).as_bytes());
        }
    }
}
