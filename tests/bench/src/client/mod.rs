//! The load, from a process of its own for each server, since one process may not have the
//! descriptors for them all. It shares no code with any contestant, and checks every reply.

mod cache;
mod datagrams;
mod fan_out;
mod files;
mod http;
mod router;

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStdout, Stdio};

use bareloop_tests::client::{connect, echo_rounds};
pub use cache::Verb;
pub use fan_out::Protocol;
pub use files::file;
pub use router::Route;
use serde::{Deserialize, Serialize};

use crate::placement::{Placement, command};
use crate::programs::text;

pub const SMALL: usize = 64;
/// No more connect at once than fit the shortest backlog among the peers.
const CONNECT_BATCH: usize = 64;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Load {
    /// Opens connections, and echoes once on each.
    Open { connections: usize },
    /// Keeps a request in flight on each of the first `connections`.
    Echo { connections: usize, rounds: usize, size: usize },
    /// Keeps `depth` pipelined requests in flight on each connection, which it opens if need be.
    Http { connections: usize, rounds: usize, depth: usize },
    /// The same in Redis's protocol.
    Cache { verb: Verb, connections: usize, rounds: usize, depth: usize },
    /// Publishes `depth` messages at a time to a thousand subscribers. Each delivery counts as a request.
    FanOut { protocol: Protocol, rounds: usize, depth: usize, size: usize },
    /// Has 64 UDP clients each ask for `replies` datagrams at a time. Each reply counts as a request.
    Datagrams { rounds: usize, replies: u8, size: usize },
    /// Keeps a request for the [`file`] of `size` bytes in flight on each connection.
    Files { connections: usize, rounds: usize, size: usize },
    /// Asks for that file on new connections, a batch at a time, and has the server close each.
    Visits { batches: usize, size: usize },
    /// Keeps a request to an axum router in flight on each connection, which it opens if need be.
    Router { route: Route, connections: usize, rounds: usize },
    /// Posts a body of 1 MiB to that router, on each connection in each round.
    Uploads { connections: usize, rounds: usize },
    /// Keeps a message of `size` bytes in flight on each WebSocket, which it opens if need be.
    Messages { connections: usize, rounds: usize, size: usize },
    /// Connects, echoes once and closes, a batch at a time.
    Churn { batches: usize },
}

impl Load {
    /// How many requests it makes.
    pub fn requests(self) -> usize {
        match self {
            Self::Open { connections } => connections,
            Self::Echo { connections, rounds, .. }
            | Self::Files { connections, rounds, .. }
            | Self::Uploads { connections, rounds }
            | Self::Messages { connections, rounds, .. }
            | Self::Router { connections, rounds, .. } => connections * rounds,
            Self::Http { connections, rounds, depth }
            | Self::Cache { connections, rounds, depth, .. } => connections * rounds * depth,
            Self::FanOut { rounds, depth, .. } => fan_out::SUBSCRIBERS * rounds * depth,
            Self::Datagrams { rounds, replies, .. } => {
                datagrams::CLIENTS * rounds * usize::from(replies)
            }
            Self::Churn { batches } | Self::Visits { batches, .. } => batches * CONNECT_BATCH,
        }
    }

    fn apply(self, address: SocketAddr, streams: &mut Vec<TcpStream>) {
        let open = |count: usize| {
            let batch: Vec<_> = (0..count).map(|_| connect(address)).collect();
            echo_rounds(&batch, 1, SMALL);
            batch
        };
        match self {
            Self::Open { connections } => {
                while streams.len() < connections {
                    streams.extend(open(CONNECT_BATCH.min(connections - streams.len())));
                }
            }
            Self::Echo { connections, rounds, size } => {
                echo_rounds(&streams[..connections], rounds, size)
            }
            Self::Http { connections, rounds, depth } => {
                streams.resize_with(connections, || connect(address));
                http::pipeline(streams, rounds, depth);
            }
            Self::Cache { verb, connections, rounds, depth } => {
                streams.resize_with(connections, || connect(address));
                cache::pipeline(streams, verb, rounds, depth);
            }
            Self::FanOut { protocol, rounds, depth, size } => {
                fan_out::publish(address, streams, protocol, [rounds, depth, size])
            }
            Self::Files { connections, rounds, size } => {
                streams.resize_with(connections, || connect(address));
                files::fetch(streams, rounds, size);
            }
            Self::Visits { batches, size } => {
                for _ in 0..batches {
                    files::visit((0..CONNECT_BATCH).map(|_| connect(address)), size);
                }
            }
            Self::Datagrams { rounds, replies, size } => {
                datagrams::ask(address, rounds, replies, size)
            }
            Self::Churn { batches } => (0..batches).for_each(|_| drop(open(CONNECT_BATCH))),
            Self::Router { route, connections, rounds } => {
                while streams.len() < connections {
                    let opened = streams.len();
                    streams
                        .resize_with(connections.min(opened + CONNECT_BATCH), || connect(address));
                    router::fetch(&streams[opened..], route, 1);
                }
                router::fetch(streams, route, rounds);
            }
            Self::Uploads { connections, rounds } => {
                streams.resize_with(connections, || connect(address));
                router::upload(streams, rounds);
            }
            Self::Messages { connections, rounds, size } => {
                let opened = streams.len();
                streams.resize_with(connections, || connect(address));
                router::fetch(&streams[opened..], Route::WebSocket, 1);
                router::echo_messages(streams, rounds, size);
            }
        }
    }
}

/// The client's side: applies each line of standard input, and answers it.
pub fn obey(address: SocketAddr) -> Result<(), Box<dyn Error>> {
    if !address.ip().is_loopback() {
        return Err("load goes only to loopback".into());
    }
    let mut streams = Vec::new();
    for line in std::io::stdin().lines() {
        serde_json::from_str::<Load>(&line?)?.apply(address, &mut streams);
        println!("done");
    }
    Ok(())
}

/// The harness's side. Dropping it ends the process.
pub struct Client {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Client {
    pub fn start(address: SocketAddr, placement: Placement) -> Self {
        let this = text(&std::env::current_exe().unwrap());
        let mut command = command(&placement.client(&[this, format!("--client={address}")]));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn begin(&mut self, load: Load) {
        let line = serde_json::to_string(&load).unwrap() + "\n";
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).expect("a live client");
    }

    /// Waits for the load's end. Returns false if the client found a reply wrong or missing.
    pub fn finish(&mut self) -> bool {
        self.answers.read_line(&mut String::new()).is_ok_and(|len| len > 0)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
