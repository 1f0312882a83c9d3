//! Step 8: a recording of what the loop does.

use std::error::Error;
use std::time::Duration;

use bareloop::Server;
use bareloop::record::{Recording, RecordingConfig};
use bareloop_guide::{Counts, address, handler};

fn main() -> Result<(), Box<dyn Error>> {
    let recording = Recording::create("hits.rec", RecordingConfig::new())?;
    let (server, counts) = (Server::bind(address())?, Counts::default());
    let (address, timed) = (server.local_address()?, counts.clone());
    server
        .record(&recording)
        .shutdown_on_signals(Duration::from_millis(250), Duration::from_secs(10))
        .on_start(move |_, context| {
            println!("listening on {address}");
            timed.clear_each_minute(context)
        })
        .run(move || handler(counts.clone()))?;
    println!("stopped");
    Ok(())
}
