//! Finding that a client has stalled, or has left.

use std::task::{Context, Poll};
use std::time::Duration;

use bareloop::{Platform, Result};

use super::link::{Link, Output};
use super::patience::{Parting, Patience};
use super::settings::Http;

/// A client that has ended its output may have left, which only a write would show. So a reply that it has
/// begun to get may pause for no longer than this.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// A client's end is looked for behind this much input that hyper has not asked for.
const MAX_AHEAD: usize = 8192;

/// Looks for a client's end, and returns whether it has come. Fails if the client has left.
fn has_ended(link: &mut Link, has_reply_begun: bool, context: &mut Context<'_>) -> Result<bool> {
    let mut has_ended = false;
    while !has_ended
        && link.unread.len() < MAX_AHEAD
        && let Poll::Ready(len) = link.read_ahead(context)?
    {
        has_ended = len == 0;
    }
    if has_ended && !has_reply_begun && link.output == Output::Flushed {
        link.probe(context)?;
    }
    Ok(has_ended)
}

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    /// Gives a client up once it has gone for the whole timeout with no progress.
    pub(super) fn poll_stall(
        &self,
        link: &Link,
        patience: &mut Patience,
        context: &mut Context<'_>,
    ) -> Poll<Result<Parting>> {
        let stalled =
            patience.poll_client(&self.runtime, self.timeout, || link.stream.owed(), context);
        stalled.map_ok(|()| Parting::Abandoned)
    }

    /// Watches an HTTP/1.1 client while its handler works, as hyper does not.
    pub(super) fn poll_departure(
        &self,
        link: &mut Link,
        has_reply_begun: bool,
        patience: &mut Patience,
        context: &mut Context<'_>,
    ) -> Poll<Result<Parting>> {
        match has_ended(link, has_reply_begun, context) {
            Ok(true) if has_reply_begun => {
                let paused = patience.poll(&self.runtime, MAX_PAUSE.min(self.timeout), context);
                paused.map_ok(|()| Parting::Abandoned)
            }
            Ok(_) => Poll::Pending,
            Err(_) => Poll::Ready(Ok(Parting::Abandoned)),
        }
    }
}
