//! Step 4: a long reply, at the pace of its reader.

use bareloop::{Result, Server};
use bareloop_guide::{Counts, address, handler};

fn main() -> Result<()> {
    let (server, counts) = (Server::bind(address())?, Counts::default());
    let timed = counts.clone();
    println!("listening on {}", server.local_address()?);
    server
        .on_start(move |_, context| timed.clear_each_minute(context))
        .run(move || handler(counts.clone()))
}
