//! Serves a router that knows nothing of bareloop.

mod router;

use std::process::ExitCode;

use bareloop_examples::{Options, run, server};

const HELP: &str = "Serves an axum router in HTTP/1.1, and in HTTP/2 with prior knowledge.

  /           answers at once
  /sleep/MS   answers after that many milliseconds
  /count      answers a POST with the length of its body
  /events     sends an event at once, and then one each minute
  /echo       sends each WebSocket message back

Usage: http-axum [FLAGS]";

fn main() -> ExitCode {
    run("http-axum", || {
        let options = Options::parse_with_threads(HELP, |flag| Err(flag.unknown()))?;
        Ok(bareloop_interop::axum::serve(server(&options)?, router::router())?)
    })
}
