//! How an example starts, and how it ends: gracefully on SIGINT or SIGTERM, and at once on a
//! second.

use std::time::Duration;

use bareloop::{Address, ChannelConfig, Context, Handler, Server, Signal, Signals};

use crate::{Failure, Options};

/// How long a connection must be silent before a shutdown closes it.
pub const QUIET_PERIOD: Duration = Duration::from_millis(250);
/// How long a shutdown may take.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// Listens for SIGINT and SIGTERM, and then prints the `listening on` line.
pub fn announce(address: Address) -> Result<Signals, Failure> {
    let signals = Signals::new(&[Signal::Interrupt, Signal::Terminate])?;
    println!("listening on {address}");
    Ok(signals)
}

/// Announces a server of one loop, which signals then end.
pub fn announce_loop(address: Address, context: &mut Context<'_>) -> Result<(), Failure> {
    let mut is_ending = false;
    context.on_signal(announce(address)?, move |context, _| {
        match std::mem::replace(&mut is_ending, true) {
            false => context.handle().shutdown(QUIET_PERIOD, SHUTDOWN_TIMEOUT),
            true => context.stop(),
        }
    })?;
    Ok(())
}

/// A server as the shared flags say, which announces itself and which signals end.
pub fn server(options: &Options) -> Result<Server, Failure> {
    server_with(options, ChannelConfig::new())
}

fn server_with(options: &Options, config: ChannelConfig) -> Result<Server, Failure> {
    let mut server = Server::from_listener(options.listener()?).channel_config(config);
    if options.has_max_connections {
        server = server.max_connections(options.max_connections);
    }
    if let Some(recording) = options.recording()? {
        server = server.record(&recording);
    }
    if let Some(bytes) = options.memory {
        server = server.memory_budget(bytes);
    }
    let address = server.local_address()?;
    Ok(server
        .workers(options.threads)
        .shutdown_on_signals(QUIET_PERIOD, SHUTDOWN_TIMEOUT)
        .on_start(move |worker, _| {
            if worker == 0 {
                println!("listening on {address}");
            }
            Ok(())
        }))
}

/// Runs a [`server`] of channels, and returns once a signal has ended it.
pub fn serve<H: Handler>(
    options: &Options,
    config: ChannelConfig,
    factory: impl Fn() -> H + Send + Sync + 'static,
) -> Result<(), Failure> {
    // A short linger, so that a client that ignores the close does not hold up an exit.
    Ok(server_with(options, config.linger(Duration::from_secs(2)))?.run(factory)?)
}
