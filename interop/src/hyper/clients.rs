//! Finding that a client has stalled, or has left.
//!
//! The end of a client's output does not say whether it has left, and behind unread input that end may never
//! arrive. Only a write tells: a client that has left answers it with a reset.

use std::future::pending;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bareloop::{ErrorKind, Platform, Result};

use super::link::{Lent, Link, Probe};
use super::patience::{Awaited, Parting, Patience};
use super::settings::Http;

/// The silence before a first probe. It doubles for each further one.
const PAUSE: Duration = Duration::from_secs(1);

/// A client that may have left, and cannot be probed, keeps its slot through this much silence in any case.
const GRACE: Duration = Duration::from_secs(5);

/// How often the kernel is asked what it still holds, before a reset.
const LOOK: Duration = Duration::from_millis(50);

/// A client's end is looked for behind this much input that hyper has not asked for.
const MAX_AHEAD: usize = 8192;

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

    /// Waits while a client takes what the kernel holds for it. A reset would destroy that, and with it
    /// the end of any reply before the one that has failed.
    pub(super) async fn let_arrive(&self, lent: &Lent) {
        let owed = || lent.0.borrow().stream.owed();
        let (mut least, mut since) = (usize::MAX, self.runtime.now());
        while let owed @ 1.. = owed() {
            if owed < least {
                (least, since) = (owed, self.runtime.now());
            }
            let looked = self.runtime.timeout(LOOK, pending::<()>()).await;
            if looked.is_err_and(|error| error.kind() != ErrorKind::TimedOut)
                || self.runtime.now() - since >= self.timeout
            {
                break;
            }
        }
    }

    /// Watches an HTTP/1.1 client while its handler works, as hyper does not. `probe` is what the reply
    /// has room for at this point.
    pub(super) fn poll_departure(
        &self,
        link: &mut Link,
        probe: Option<Probe>,
        patience: &mut Patience,
        context: &mut Context<'_>,
    ) -> Poll<Result<Parting>> {
        // A handler that keeps up with an upload has hyper read on in the next turn, which saves a copy.
        if std::mem::take(&mut link.is_in_bulk) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut has_ended = false;
        while !has_ended && link.unread.len() < MAX_AHEAD {
            match ready!(link.read_ahead(context)) {
                Ok(len) => has_ended = len == 0,
                Err(_) => return Poll::Ready(Ok(Parting::Abandoned)),
            }
        }
        // A client that is still sending can miss a reset, and may then take a bare zero for the last chunk.
        let probe = probe.filter(|probe| has_ended || *probe != Probe::ChunkSize);
        if has_ended && probe.is_none() {
            let asked = patience.poll_idle(&self.runtime, (GRACE, Duration::MAX), context);
            return asked.map_ok(|()| Parting::Abandoned);
        }
        while let Some(probe) = probe
            && link.can_probe()
        {
            ready!(patience.poll(&self.runtime, PAUSE * (1 << link.probes), context))?;
            if ready!(link.probe(probe, context)).is_err() {
                return Poll::Ready(Ok(Parting::Abandoned));
            }
            patience.note(Awaited::Handler, true, || self.runtime.now());
        }
        Poll::Pending
    }
}
