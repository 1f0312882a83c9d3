//! Step 1: an echo server.

use bareloop::{Channel, Handler, Result, Server};

struct Echo;

impl Handler for Echo {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        channel.write(bytes)
    }
}

fn main() -> Result<()> {
    let server = Server::bind(bareloop_guide::address())?;
    println!("listening on {}", server.local_address()?);
    server.run(|| Echo)
}
