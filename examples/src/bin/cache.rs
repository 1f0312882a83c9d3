//! A cache that speaks Redis's protocol.

use std::process::ExitCode;
use std::sync::Arc;

use bareloop_examples::cache::{Cache, config, handler};
use bareloop_examples::{Options, Size, run, serve};

const HELP: &str =
    "A cache for Redis clients: PING, GET, SET with EX, DEL, INCR, SUBSCRIBE and PUBLISH.
A request can be 1 MiB long.

Usage: cache [FLAGS]
  --capacity SIZE       for keys, values, subscriptions and messages on their way
                        (default 128M). It comes on top of --memory";

fn main() -> ExitCode {
    run("cache", || {
        let mut capacity = 128 << 20;
        let options = Options::parse_with_threads(HELP, |flag| match flag.name {
            "capacity" => flag.value().map(|Size(bytes)| capacity = bytes),
            _ => Err(flag.unknown()),
        })?;
        let cache = Arc::new(Cache::new(capacity, options.threads));
        let factory = move || handler(cache.clone());
        serve(&options, config(options.memory.is_some()), factory)
    })
}
