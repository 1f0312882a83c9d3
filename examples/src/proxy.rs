//! The handler of the `proxy` example. Pairing the two channels is what carries backpressure from one
//! to the other.

use std::sync::Mutex;
use std::time::Duration;

use bareloop::{Channel, ErrorKind, Handler, Result, Splicer};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the other side has to take what is left, once one side has gone.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// The tag of a connection that the proxy has made.
const UPSTREAM: u32 = 1;

/// After a read of this size more input is likely to be waiting, which is cheaper to splice.
const BULK: usize = 32 * 1024;

/// One for each thread. A relay borrows one for the length of a call.
pub static SPLICERS: Mutex<Vec<Splicer>> = Mutex::new(Vec::new());

/// Both sides of a connection have one of these.
#[derive(Debug)]
pub struct Relay {
    /// `HOST:PORT` or `unix:PATH`.
    pub to: &'static str,
}

impl Handler for Relay {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        if channel.tag() != 0 {
            return Ok(());
        }
        let (client, mut context) = (channel.id(), channel.context());
        let mut upstream = context.connect(self.to, CONNECT_TIMEOUT)?;
        upstream.set_tag(UPSTREAM);
        upstream.pair(client)
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        match channel.partner().map(|mut partner| partner.write(bytes)) {
            // The other side is closing, and this one will follow.
            Some(Err(error)) if error.kind() == ErrorKind::Closed => return Ok(()),
            outcome => outcome.unwrap_or(Ok(()))?,
        }
        let spare = if bytes.len() >= BULK { SPLICERS.lock().unwrap().pop() } else { None };
        if let Some(mut splicer) = spare {
            channel.splice_to_partner(&mut splicer);
            SPLICERS.lock().unwrap().push(splicer);
        }
        Ok(())
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        // A channel closes by itself once both of its directions have ended.
        channel.partner().iter_mut().for_each(Channel::shutdown_output);
        Ok(())
    }

    fn closed(&mut self, channel: &mut Channel<'_>) {
        // If this side was cut, the other is reset once it has been sent what this one gave.
        if let Some(mut partner) = channel.partner() {
            partner.set_write_timeout(Some(DRAIN_TIMEOUT));
            partner.close();
        }
    }
}
