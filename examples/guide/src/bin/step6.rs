//! Step 6: SIGHUP clears the counts, and SIGINT or SIGTERM ends the server gracefully.

use std::time::Duration;

use bareloop::{Result, Server, Signal, Signals};
use bareloop_guide::{Counts, address, handler};

fn main() -> Result<()> {
    let (server, counts) = (Server::bind(address())?, Counts::default());
    let (address, shared) = (server.local_address()?, counts.clone());
    server
        .workers(4)
        .shutdown_on_signals(Duration::from_millis(250), Duration::from_secs(10))
        .on_start(move |worker, context| {
            if worker == 0 {
                let counts = shared.clone();
                counts.clear_each_minute(context)?;
                context.on_signal(Signals::new(&[Signal::HangUp])?, move |_, _| counts.clear())?;
                println!("listening on {address}");
            }
            Ok(())
        })
        .run(move || handler(counts.clone()))?;
    println!("stopped");
    Ok(())
}
