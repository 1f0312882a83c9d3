//! How streams end on whole servers and processes, against std's sockets. `behaviour` has the cases
//! that need only one loop.

mod clients;
mod deaths;
mod keep_alive;
mod servers;

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bareloop::port::{Port, PortConfig};
use bareloop::task::{self, AsyncStream, RuntimeConfig};
use bareloop::{Address, Channel, Handler, Listener, Result, Server, Stream};
use bareloop_tests::client::{PATIENCE, connect, expect};

/// A handler that is only a function for `read`.
struct OnRead(fn(&mut Channel<'_>, &[u8]) -> Result<()>);

impl Handler for OnRead {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        self.0(channel, bytes)
    }
}

fn ip(address: Address) -> SocketAddr {
    address.ip().unwrap()
}

/// Reads to the end, and returns how many bytes came if that end was clean.
fn read_to_end(mut stream: impl Read) -> Result<usize, ErrorKind> {
    stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind())
}
