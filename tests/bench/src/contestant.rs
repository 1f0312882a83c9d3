//! Who is measured, and the command line of each one's server.

use crate::programs::{self, Program, output_of, with};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contestant {
    /// The example or the API that a row is about, with its defaults.
    Bareloop,
    BareloopLevel,
    BareloopAsync,
    Epoll,
    Mio,
    Libuv,
    Tokio,
    Monoio,
    Netty,
    Hyper,
    Redis,
    Mosquitto,
    Nginx,
    Haproxy,
    Jdk,
    Timerfd,
    Pread,
    Std,
    Turmoil,
}

use Contestant::*;

/// Those that `--peers` chooses among.
pub const PEERS: [Contestant; 18] = [
    BareloopLevel,
    BareloopAsync,
    Epoll,
    Mio,
    Libuv,
    Tokio,
    Monoio,
    Netty,
    Hyper,
    Redis,
    Mosquitto,
    Nginx,
    Haproxy,
    Jdk,
    Timerfd,
    Pread,
    Std,
    Turmoil,
];

pub const ECHOES: [Contestant; 9] =
    [Bareloop, BareloopLevel, BareloopAsync, Epoll, Mio, Libuv, Tokio, Monoio, Netty];

/// A shipped server on any free port of loopback.
pub fn example_server(name: &str, max_connections: usize, flags: &[&str]) -> Program {
    let shared = ["--listen", "127.0.0.1:0", "--max-connections", &max_connections.to_string()];
    Ok(with(with(programs::example(name)?, &shared), flags))
}

impl Contestant {
    pub fn name(self) -> &'static str {
        match self {
            Bareloop => "bareloop",
            BareloopLevel => "bareloop-level",
            BareloopAsync => "bareloop-async",
            Epoll => "epoll",
            Mio => "mio",
            Libuv => "libuv",
            Tokio => "tokio",
            Monoio => "monoio",
            Netty => "netty",
            Hyper => "hyper",
            Redis => "redis",
            Mosquitto => "mosquitto",
            Nginx => "nginx",
            Haproxy => "haproxy",
            Jdk => "jdk",
            Timerfd => "timerfd",
            Pread => "pread",
            Std => "std",
            Turmoil => "turmoil",
        }
    }

    pub fn is_on_jvm(self) -> bool {
        matches!(self, Netty | Jdk)
    }

    /// Its echo server on one thread. Only bareloop has to be told `max_connections`.
    pub fn echo(self, max_connections: usize) -> Program {
        match self {
            Bareloop => example_server("echo", max_connections, &[]),
            BareloopLevel => example_server("echo", max_connections, &["--trigger", "level"]),
            BareloopAsync => example_server("echo-async", max_connections, &[]),
            Epoll => programs::c("echo-epoll"),
            Mio => programs::rust("echo-mio"),
            Libuv => programs::libuv("echo-libuv"),
            Tokio => programs::rust("echo-tokio"),
            Monoio => {
                let server = programs::rust("echo-monoio")?;
                output_of(&with(server.clone(), &["--check"]))
                    .map_err(|error| format!("io_uring is not available: {error}"))?;
                Ok(server)
            }
            Netty => programs::netty(),
            Hyper | Redis | Mosquitto | Nginx | Haproxy | Jdk | Timerfd | Pread | Std | Turmoil => {
                unreachable!("{self:?} is in no such row")
            }
        }
    }
}
