//! Step 2: one command on each line.

use bareloop::pipeline::{Inbound, LineEncoder, Lines, Next, Pipeline};
use bareloop::{Handler, Result, Server};

struct Session {
    hits: u64,
}

impl Inbound<[u8], [u8]> for Session {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if !line.starts_with(b"hit ") {
            return next.write(b"error: unknown command");
        }
        self.hits += 1;
        next.write(self.hits.to_string().as_bytes())
    }
}

fn handler() -> impl Handler {
    Pipeline::new()
        .decode(Lines::<256>::new())
        .outbound(LineEncoder::LF)
        .inbound(Session { hits: 0 })
}

fn main() -> Result<()> {
    let server = Server::bind(bareloop_guide::address())?;
    println!("listening on {}", server.local_address()?);
    server.run(handler)
}
