//! A chat room across several loops. A member who reads slowly delays nobody else.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use bareloop::pipeline::{Inbound, Lines, Next, Notice, Pipeline, WriteTimeout};
use bareloop::{ChannelConfig, ChannelGroup, Result};
use bareloop_examples::{Options, run, serve};

const HELP: &str = "Sends each line, of up to 4096 bytes, to all the other members.
A member who takes nothing for 30 s, or falls 32 MiB behind the others, is dropped.

Usage: chat [FLAGS]";

struct Member(ChannelGroup);

impl Inbound<[u8], [u8]> for Member {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let line: Arc<[u8]> = line.iter().chain(b"\n").copied().collect();
        next.channel().write_to_others(&self.0, line)?;
        Ok(())
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if notice == Notice::Open {
            next.channel().join(&self.0)?;
        }
        next.notice(notice)
    }
}

fn main() -> ExitCode {
    run("chat", || {
        let options = Options::parse_with_threads(HELP, |flag| Err(flag.unknown()))?;
        let room = ChannelGroup::new(options.threads)?;
        serve(&options, ChannelConfig::new(), move || {
            let stalled = WriteTimeout::new(Duration::from_secs(30));
            Pipeline::new()
                .inbound(stalled)
                .decode(Lines::<4096>::new())
                .inbound(Member(room.clone()))
        })
    })
}
