//! Runs a command for each connection, with the command's pipes as channels.
//!
//! Neither direction buffers without bound. The command's output is paired with the client, so it
//! is read only as fast as the client takes it, and the client is paused while the input is full.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::rc::Rc;

use bareloop::{
    Channel, ChannelConfig, ChannelId, Child, Exit, Handler, Milestone, Pipe, Result, Signal,
};
use bareloop_examples::{Options, run, serve};

const HELP: &str = "Runs a command for each connection, with that as its standard input and output.
A client is reset if its command is killed, and all of a command is killed if its client is cut.

Usage: inetd --run COMMAND [FLAGS]
  --run COMMAND         a line for `sh -c`";

/// A client's channel has one of these, and so has each of its two pipes.
struct Relay {
    command: &'static str,
    /// Only a client has these two.
    input: Option<ChannelId>,
    child: Option<Rc<Child>>,
}

/// Calls `action` on a channel, unless that has gone.
fn with(own: &mut Channel<'_>, id: ChannelId, action: impl FnOnce(&mut Channel<'_>)) {
    if let Some(mut other) = own.context().channel(id) {
        action(&mut other);
    }
}

impl Handler for Relay {
    fn open(&mut self, client: &mut Channel<'_>) -> Result<()> {
        if !client.is_accepted() {
            return Ok(());
        }
        let mut command = Command::new("sh");
        // In a group of its own, the command does not get the Ctrl-C that drains this server.
        command.args(["-c", self.command]).process_group(0);
        let mut spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (stdin, stdout) = (spawned.stdin.take().unwrap(), spawned.stdout.take().unwrap());
        let (child, id) = (Rc::new(Child::try_from(spawned)?), client.id());

        let mut context = client.context();
        let mut input = context.adopt(Pipe::try_from(stdin)?)?;
        // A graceful shutdown leaves a paused channel open.
        input.pause_reading();
        (self.input, self.child) = (Some(input.id()), Some(child.clone()));
        let group = child.clone();
        // A pipe has no reset, so the command has to die before a cut input can look whole to it.
        input.when(Milestone::Closed, move |_, end| {
            if end.is_err_and(|error| !error.is_disconnect()) {
                _ = group.signal_group(Signal::Kill);
            }
        })?;

        let mut output = context.adopt(Pipe::try_from(stdout)?)?;
        output.pair(id)?;
        output.when(Milestone::Closed, move |output, _| {
            // The client gets a clean end only once the command is known not to have been killed.
            let watched = output.context().on_exit(child, move |context, exit| {
                match (context.channel(id), exit) {
                    (Some(mut client), Ok(Exit::Code(_))) => client.close(),
                    (Some(mut client), _) => client.abort(),
                    (None, _) => {}
                }
            });
            if watched.is_err() {
                with(output, id, |client| client.abort());
            }
        })
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        let Some(input) = self.input else {
            return channel.partner().map_or(Ok(()), |mut client| client.write(bytes));
        };
        let (id, mut context) = (channel.id(), channel.context());
        // A command that has closed its input does not want the rest.
        let Some(mut input) = context.channel(input) else { return Ok(()) };
        input.write(bytes)?;
        if !input.is_writable() {
            input.when(Milestone::Written, move |input, _| {
                with(input, id, |client| client.resume_reading())
            })?;
            channel.pause_reading();
        }
        Ok(())
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        match self.input {
            Some(input) => with(channel, input, |input| input.close()),
            None => channel.close(),
        }
        Ok(())
    }

    fn closed(&mut self, channel: &mut Channel<'_>) {
        if let Some((input, child)) = self.input.zip(self.child.take()) {
            _ = child.signal_group(Signal::Kill);
            with(channel, input, |input| input.abort());
            channel.partner().iter_mut().for_each(Channel::abort);
        }
    }
}

fn main() -> ExitCode {
    run("inetd", || {
        let mut command = None::<String>;
        let options = Options::parse_with_threads(HELP, |flag| match flag.name {
            "run" => flag.value().map(|line| command = Some(line)),
            _ => Err(flag.unknown()),
        })?;
        let command = &*command.ok_or("--run COMMAND is required; try --help")?.leak();
        let config = ChannelConfig::new().spare_channels(options.max_connections.saturating_mul(2));
        serve(&options, config, move || Relay { command, input: None, child: None })
    })
}
