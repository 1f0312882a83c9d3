//! An HTTP/1.1 server with keep-alive and pipelining. Its handler is [`bareloop_examples::http`].

use std::process::ExitCode;

use bareloop::ChannelConfig;
use bareloop_examples::http::{self, Settings};
use bareloop_examples::{Options, run, serve};

const HELP: &str = "Serves a short text at / over HTTP/1.1. A request's head may be 8 KiB.

Usage: http [FLAGS]";

fn main() -> ExitCode {
    run("http", || {
        let (help, mut settings) = (format!("{HELP}\n{}", http::FLAGS), Settings::default());
        let options = Options::parse_with_threads(&help, |flag| settings.take(flag))?;
        let service = settings.open(&options)?;
        serve(&options, ChannelConfig::new(), move || service.handler())
    })
}
