//! Step 5: four threads.

use bareloop::{ChannelConfig, Result, Server};
use bareloop_guide::{Counts, address, handler};

fn main() -> Result<()> {
    let counts = Counts::default();
    let timed = counts.clone();
    let server = Server::bind(address())?
        .workers(4)
        .channel_config(ChannelConfig::new().max_connections(10_000))
        .on_start(move |worker, context| match worker {
            0 => timed.clear_each_minute(context),
            _ => Ok(()),
        });
    println!("listening on {}", server.local_address()?);
    server.run(move || handler(counts.clone()))
}
