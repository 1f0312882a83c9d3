//! A cache that speaks Redis's protocol, on default settings.

use std::process::ExitCode;
use std::sync::Arc;

use bareloop::ChannelConfig;
use bareloop_examples::cache::{Cache, handler};
use bareloop_examples::{Options, run, serve_until_signal, start};

const HELP: &str =
    "A cache for Redis clients: PING, GET, SET with EX, DEL, INCR, SUBSCRIBE and PUBLISH.
A request can be 1 MiB long, and the cache holds 128 MiB.

Usage: cache [FLAGS]";

fn main() -> ExitCode {
    run("cache", || {
        let options = Options::parse_with_threads(HELP, |flag| Err(flag.unknown()))?;
        let cache = Arc::new(Cache::new(128 << 20));
        let factory = move || handler(cache.clone());
        serve_until_signal(start(&options, ChannelConfig::new(), factory)?)
    })
}
