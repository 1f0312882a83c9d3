//! A TCP proxy. Its handler is in `src/proxy.rs`.

use std::net::ToSocketAddrs;
use std::process::ExitCode;

use bareloop::{Address, ChannelConfig, Result, Splicer};
use bareloop_examples::proxy::{DRAIN_TIMEOUT, Relay, SPLICERS};
use bareloop_examples::{Options, run, serve};

const HELP: &str = "Relays each connection to another address.

Usage: proxy --to ADDR [FLAGS]
  --to ADDR             HOST:PORT or unix:PATH. A name is looked up for each connection";

fn main() -> ExitCode {
    run("proxy", || {
        let mut to = None::<String>;
        let options = Options::parse_with_threads(HELP, |flag| match flag.name {
            "to" => flag.value().map(|address| to = Some(address)),
            _ => Err(flag.unknown()),
        })?;
        let to = &*to.ok_or("--to ADDR is required; try --help")?.leak();
        // A mistake is better found now than by the first client.
        if to.parse::<Address>().is_err() {
            to.to_socket_addrs().map_err(|error| format!("--to {to:?}: {error}"))?;
        }
        *SPLICERS.lock().unwrap() =
            (0..options.threads).map(|_| Splicer::new()).collect::<Result<_>>()?;
        // Every client needs a second channel, which may outlast it for a while.
        let config = ChannelConfig::new()
            .spare_channels(options.max_connections.saturating_mul(2))
            .stall_timeout(DRAIN_TIMEOUT);
        serve(&options, config, move || Relay { to })
    })
}
