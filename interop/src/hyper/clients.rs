//! Finding that a client has stalled, or has left.
//!
//! The end of a client's output does not say whether it has left, and behind unread input that end may never
//! arrive. Only a write tells: a client that has left answers it with a reset.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bareloop::{ErrorKind, Platform, Result};

use super::link::{BULK, Lent, Link, Probe};
use super::patience::{Awaited, Parting};
use super::settings::Http;

/// The silence before a first probe. It doubles for each further one.
const PAUSE: Duration = Duration::from_secs(1);

/// A client that may have left, and cannot be probed, keeps its slot through this much silence in any case.
const GRACE: Duration = Duration::from_secs(5);

/// How often the kernel is asked what it still holds, before a reset.
const LOOK: Duration = Duration::from_millis(50);

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    /// Notes what an HTTP/1.1 connection now waits for, and whether bytes have moved.
    pub(super) fn note(&self, link: &mut Link, awaited: Awaited) {
        link.stream.mark_unfinished(awaited != Awaited::Request);
        // A head has to arrive whole within its time.
        let has_read = std::mem::take(&mut link.has_read) && awaited != Awaited::Request;
        let has_progressed = std::mem::take(&mut link.has_written) || has_read;
        link.patience.note(awaited, has_progressed, || self.runtime.now());
    }

    /// Gives a client up once it has gone for the whole timeout with no progress.
    pub(super) fn poll_stall(
        &self,
        link: &mut Link,
        context: &mut Context<'_>,
    ) -> Poll<Result<Parting>> {
        let stalled =
            link.patience.poll_client(&self.runtime, self.timeout, || link.stream.owed(), context);
        stalled.map_ok(|()| Parting::Over)
    }

    /// Waits while a client takes what the kernel holds for it. A reset would destroy that, and with it
    /// the end of any reply before the one that has failed.
    pub(super) async fn let_arrive(&self, lent: &Lent) {
        lent.0.borrow_mut().patience.note(Awaited::Client, true, || self.runtime.now());
        while lent.0.borrow().stream.owed() > 0 {
            let stall = poll_fn(|context| self.poll_stall(&mut lent.0.borrow_mut(), context));
            let looked = self.runtime.timeout(LOOK, stall).await;
            if !looked.is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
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
        context: &mut Context<'_>,
    ) -> Poll<Result<Parting>> {
        // The rest of an upload is left for hyper to read, unless its handler has stopped taking it.
        if link.is_in_bulk {
            ready!(link.patience.poll(&self.runtime, PAUSE, context))?;
            link.is_in_bulk = false;
        }
        let mut has_ended = false;
        while !has_ended && link.unread.len() < BULK {
            match ready!(link.read_ahead(context)) {
                Ok(len) => has_ended = len == 0,
                Err(_) => return Poll::Ready(Ok(Parting::Over)),
            }
        }
        // A client that is still sending can miss a reset, and may then take a bare zero for the last chunk.
        let probe = probe.filter(|probe| has_ended || *probe != Probe::ChunkSize);
        if has_ended && probe.is_none() {
            let asked = link.patience.poll_idle(&self.runtime, (GRACE, Duration::MAX), context);
            return asked.map_ok(|()| Parting::Over);
        }
        while let Some(probe) = probe
            && link.can_probe()
        {
            let pause = PAUSE * (1 << link.patience.probes);
            ready!(link.patience.poll(&self.runtime, pause, context))?;
            if ready!(link.probe(probe, context)).is_err() {
                return Poll::Ready(Ok(Parting::Over));
            }
            link.patience.note(Awaited::Handler, true, || self.runtime.now());
        }
        Poll::Pending
    }
}
