//! Ending a server on SIGINT and SIGTERM.
//!
//! Every worker watches the same pipe, and whichever reads a signal acts for all. So a second
//! signal is heard for as long as any worker is left.

use alloc::sync::Arc;
use core::time::Duration;

use super::server_handle::ServerHandle;
use crate::error::Result;
use crate::event_loop::Context;
use crate::process::Signals;
use crate::sync::Lock;
use crate::sys::{Interest, Platform, Signal};

pub(super) struct SignalledEnd<P: Platform> {
    signals: Signals<P>,
    quiet_period: Duration,
    timeout: Duration,
    /// How many signals have come, and the server once all of it has started.
    state: Lock<(u32, Option<ServerHandle>)>,
}

impl<P: Platform> SignalledEnd<P> {
    pub(super) fn new(platform: &P, (quiet_period, timeout): (Duration, Duration)) -> Result<Self> {
        let signals = Signals::new_with(platform, &[Signal::Interrupt, Signal::Terminate])?;
        Ok(Self { signals, quiet_period, timeout, state: Lock::new((0, None)) })
    }

    pub(super) fn watch(self: Arc<Self>, context: &mut Context<'_>) -> Result<()> {
        context.watch_part::<P, _>(
            self,
            |end| P::borrow(&end.signals.fd),
            Interest::READ,
            |_, end, _| {
                end.advance(end.signals.take().is_some().into(), None);
                Ok(())
            },
        )?;
        Ok(())
    }

    /// Counts more signals, or learns of the server, and then does what the count calls for.
    pub(super) fn advance(&self, signals: u32, started: Option<ServerHandle>) {
        let (count, server) = self.state.with(|(count, server)| {
            (*count, *server) = (count.saturating_add(signals), started.or(server.take()));
            (*count, server.clone())
        });
        match (count, server) {
            (1, Some(server)) => server.shutdown(self.quiet_period, self.timeout),
            (2.., Some(server)) => server.stop(),
            _ => {}
        }
    }
}
