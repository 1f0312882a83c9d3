//! The example servers as real processes, against std's sockets.

#[cfg(target_os = "linux")]
mod budgets;
mod cache;
mod command_line;
mod documented;
mod downloads;
mod echoes;
mod files;
mod gateway;
mod guide;
mod http;
#[cfg(feature = "tls")]
mod https;
mod inetd;
mod recordings;
mod relays;
#[cfg(target_os = "linux")]
mod soak;

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::time::Duration;

use bareloop_tests::client::*;
use bareloop_tests::server::{Server, example};

const HAS_BARE: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// Every std example, with the flags that it cannot start without.
const SERVERS: &[&str] = &[
    "echo",
    "echo-selector",
    "echo-port",
    "echo-async",
    "cache",
    "chat",
    "http",
    "inetd --run cat",
    #[cfg(feature = "ecosystem")]
    "http-axum",
    "proxy --to unix:absent.sock",
];

/// The command for `line`, a name and flags, on any free port.
fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let name = words.next().unwrap();
    let mut command = Command::new(example(name));
    command
        .args(if name == "echo-bare" { &["0"][..] } else { &["--listen", "127.0.0.1:0"] })
        .args(words);
    command
}

/// `limit` is the arguments of `ulimit`.
fn with_limit(inner: &Command, limit: &str) -> Command {
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit {limit}; exec \"$@\""), "sh"]);
    limited.arg(inner.get_program()).args(inner.get_args());
    limited
}

fn start(line: &str) -> Server {
    println!("starting {line}");
    Server::start(&mut command(line))
}

fn reset(stream: TcpStream) {
    rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
}

/// On a socket with a timeout, even a signal that is ignored can end a call.
fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Reads at most one byte.
fn read_one(mut stream: impl Read) -> io::Result<usize> {
    retry(|| stream.read(&mut [0]))
}

/// Whether `stream` has nothing to read for a while.
fn is_silent(stream: &TcpStream) -> bool {
    stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let found = retry(|| stream.peek(&mut [0])).map_err(|error| error.kind());
    assert!(matches!(found, Ok(1) | Err(ErrorKind::WouldBlock)), "the stream ended: {found:?}");
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    found.is_err()
}

/// Writes from `bytes` without reading until the server pushes back, and returns how much it took.
fn write_until_refused(mut stream: &TcpStream, bytes: &[u8]) -> usize {
    stream.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
    let mut sent = 0;
    while let Ok(len) = retry(|| stream.write(&bytes[sent..])) {
        sent += len;
        assert!(sent < bytes.len(), "the server never pushed back");
    }
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    sent
}

/// Waits for a stretch in which the server gets no CPU at all. Only Linux shows that.
fn assert_idle(server: &Server) {
    let is_idle = |_| {
        let before = server.cpu_nanos();
        std::thread::park_timeout(Duration::from_millis(100));
        server.cpu_nanos() == before
    };
    assert!(!cfg!(target_os = "linux") || (0..50).any(is_idle), "the server is spinning");
}
