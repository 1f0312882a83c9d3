//! Step 5: four threads, within a memory budget.

use bareloop::{Result, Server};
use bareloop_guide::{Counts, address, handler};

fn main() -> Result<()> {
    let counts = Counts::default();
    let timed = counts.clone();
    let server = Server::bind(address())?.workers(4).memory_budget(32 << 20);
    println!("listening on {}", server.local_address()?);
    server
        .on_start(move |worker, context| match worker {
            0 => timed.clear_each_minute(context),
            _ => Ok(()),
        })
        .run(move || handler(counts.clone()))
}
