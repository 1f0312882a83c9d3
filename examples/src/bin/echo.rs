//! An echo server.

use std::process::ExitCode;

use bareloop::{Channel, ChannelConfig, Handler, Milestone, Result, Trigger};
use bareloop_examples::{Echo, Options, run, serve};

const HELP: &str = "Sends back whatever it receives.

Usage: echo [FLAGS]
  --trigger edge|level  how sockets are registered (default edge)
  --once                reply to one read, print its byte count, and close";

struct EchoOnce;

impl Handler for EchoOnce {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        let count = bytes.len();
        channel.pause_reading();
        channel.write(bytes)?;
        channel.when(Milestone::Written, move |channel, outcome| {
            if outcome.is_ok() {
                println!("wrote {count} bytes");
            }
            channel.close();
        })
    }
}

fn main() -> ExitCode {
    run("echo", || {
        let (mut config, mut once) = (ChannelConfig::new(), false);
        let options = Options::parse_with_threads(HELP, |flag| {
            match flag.name {
                "trigger" => match flag.value::<String>()?.as_str() {
                    "edge" => config = config.trigger(Trigger::Edge),
                    "level" => config = config.trigger(Trigger::Level),
                    other => return Err(format!("--trigger {other:?}: use edge or level").into()),
                },
                "once" => once = true,
                _ => return Err(flag.unknown()),
            }
            Ok(())
        })?;
        match once {
            true => serve(&options, config, || EchoOnce),
            false => serve(&options, config, || Echo),
        }
    })
}
