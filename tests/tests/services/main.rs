//! Several services in one server, and UDP on a host with several addresses.

mod budgets;
mod datagrams;
mod exits;
mod memory;
mod several;
mod shutdown;
mod simulated;
mod task_shutdown;

use bareloop::{Channel, Handler, Result};

/// Answers every read with its name.
struct Named(&'static str);

impl Handler for Named {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        channel.write(self.0.as_bytes())
    }
}
