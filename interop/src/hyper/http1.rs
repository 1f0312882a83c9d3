//! HTTP/1.1, for as long as a connection needs hyper's buffers, and what follows an upgrade.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Poll, ready};

use bareloop::{Platform, Result};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_LENGTH;
use hyper::service::{Service, service_fn};
use hyper::{Request, Response, Version};

use super::events;
use super::link::{Lent, Output, Probe};
use super::patience::{Awaited, Parting, Patience, WARM_TIME};
use super::settings::Http;
use super::tunnel::{Carrier, tunnel};

/// Making hyper's buffers anew costs a little, so this many connections keep theirs for a while
/// after a reply that is not their first. All others give them back at once.
const MAX_WARM: u32 = 256;

/// One of [`MAX_WARM`].
struct Warmth<'a>(&'a Cell<u32>);

impl<'a> Warmth<'a> {
    fn take(count: &'a Cell<u32>) -> Option<Self> {
        (count.get() < MAX_WARM).then(|| {
            count.update(|count| count + 1);
            Self(count)
        })
    }
}

impl Drop for Warmth<'_> {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

/// Whether hyper sends the body of `response` in chunks, if it sends that at all.
fn is_chunked(request: Version, response: &Response<impl Body>) -> bool {
    ![request, response.version()].contains(&Version::HTTP_10)
        && response.body().size_hint().exact().is_none()
        && !response.headers().contains_key(CONTENT_LENGTH)
}

/// What is left to do when hyper has let go of a stream.
pub(super) enum Sequel<B> {
    Nothing(Parting),
    Upgrade(Carrier),
    Events(Pin<Box<B>>),
}

impl<B> Sequel<B> {
    pub(super) fn has_failed(&self) -> bool {
        matches!(self, Self::Nothing(Parting::Ended(Err(_))))
    }
}

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    pub(super) async fn serve_http1<S, B>(
        &self,
        lent: &Lent,
        patience: &mut Patience,
        service: &S,
    ) -> Result<Sequel<B>>
    where
        S: Service<
                Request<Incoming>,
                Response = Response<B>,
                Error: Into<Box<dyn Error + Send + Sync>>,
            >,
        B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
    {
        let (runtime, (tunnel, carrier), is_handling) =
            (&self.runtime, tunnel(), &Cell::new(false));
        let (diverted, is_regular) = (&RefCell::new(None), lent.0.borrow().has_replied);
        // A chunked body keeps this alive, and hyper drops a body when no more of it is to be sent.
        let chunks = &RefCell::new(Weak::new());
        let service = service_fn(|request| {
            is_handling.set(true);
            let (is_plain, version) = (events::is_plain(&request), request.version());
            service.call(request).map(move |outcome| {
                is_handling.set(false);
                let take = |body| {
                    lent.0.borrow_mut().doubt_flush();
                    diverted.replace(Some(Box::pin(body)));
                };
                outcome.map(|response| {
                    let token = is_chunked(version, &response).then(|| Rc::new(()));
                    chunks.replace(token.as_ref().map(Rc::downgrade).unwrap_or_default());
                    events::divert(response, is_plain && !runtime.is_shutting_down(), take)
                        .map(|body| body.map_err(move |error| (error, &token).0))
                })
            })
        });
        let mut is_last = runtime.is_shutting_down();
        let connection = match is_last {
            true => self.http1.clone().keep_alive(false).serve_connection(tunnel, service),
            false => self.http1.serve_connection(tunnel, service),
        };
        let (mut connection, mut warmth) = (connection.with_upgrades(), None);
        let parting = poll_fn(|context| {
            if !is_last && runtime.is_shutting_down() {
                // hyper would close at once, though a request may be on its way. The loop closes the
                // stream when it has been quiet, and a request before that is served as the last.
                if patience.awaited == Awaited::Request {
                    return Poll::Ready(Ok(Parting::Idle));
                }
                Pin::new(&mut connection).graceful_shutdown();
                is_last = true;
            }
            self.head_watch.clear();
            lent.0.borrow_mut().doubt_flush();
            lent.0.borrow_mut().awaits_input = false;
            let polled = carrier.lend(lent, || Pin::new(&mut connection).poll(context));
            let link = &mut *lent.0.borrow_mut();
            let awaited = match link.output {
                Output::Stalled => Awaited::Client,
                Output::Flushed if polled.is_pending() && self.head_watch.is_waiting() => {
                    Awaited::Request
                }
                // In the middle of a request, hyper reads only for its body.
                _ if link.awaits_input => Awaited::Client,
                _ => Awaited::Handler,
            };
            link.stream.mark_unfinished(awaited != Awaited::Request);
            // A head has to arrive whole within its time.
            let has_read = std::mem::take(&mut link.has_read) && awaited != Awaited::Request;
            patience
                .note(awaited, std::mem::take(&mut link.has_written) || has_read, || runtime.now());
            let limit = match (polled, awaited) {
                (Poll::Ready(outcome), _) => return Poll::Ready(Ok(Parting::Ended(outcome))),
                _ if link.output == Output::Flushed && diverted.borrow().is_some() => {
                    return Poll::Ready(Ok(Parting::Idle));
                }
                (_, Awaited::Handler) => {
                    let probe = match is_handling.get() {
                        true => Some(Probe::StatusLine),
                        false => (chunks.borrow().strong_count() > 0).then_some(Probe::ChunkSize),
                    };
                    return self.poll_departure(link, probe, patience, context);
                }
                (_, Awaited::Client) => return self.poll_stall(link, patience, context),
                // A head that comes in pieces stays with hyper, so that it is not copied for each.
                (_, Awaited::Request) if link.has_new_input => self.timeout,
                (_, Awaited::Request) => {
                    warmth =
                        warmth.take().or_else(|| is_regular.then(|| Warmth::take(&self.warm))?);
                    if warmth.is_none() {
                        return Poll::Ready(Ok(Parting::Idle));
                    }
                    WARM_TIME.min(self.timeout)
                }
            };
            Poll::Ready(ready!(patience.poll(runtime, limit, context)).map(|()| Parting::Idle))
        });
        let parting = parting.await?;
        drop(warmth);
        let Some(unused) = connection.into_parts().map(|parts| parts.read_buf) else {
            return Ok(Sequel::Upgrade(carrier));
        };
        lent.0.borrow_mut().put_back(&unused);
        Ok(match (parting, diverted.take()) {
            (Parting::Idle, Some(body)) => Sequel::Events(body),
            (parting, _) => Sequel::Nothing(parting),
        })
    }

    /// Serves a connection that has been upgraded. It may be idle for as long as its protocol likes.
    pub(super) async fn carry(
        &self,
        carrier: Carrier,
        lent: &Lent,
        patience: &mut Patience,
    ) -> Result<Parting> {
        poll_fn(|context| {
            let (link, mut has_output) = (&mut *lent.0.borrow_mut(), false);
            if let Poll::Ready(outcome) = carrier.poll(link, context, &mut has_output) {
                return Poll::Ready(Ok(
                    outcome.map_or(Parting::Abandoned, |()| Parting::Ended(Ok(())))
                ));
            }
            let awaited = if has_output { Awaited::Client } else { Awaited::Handler };
            patience.note(awaited, std::mem::take(&mut link.has_written), || self.runtime.now());
            match has_output {
                true => self.poll_stall(link, patience, context),
                false => Poll::Pending,
            }
        })
        .await
    }
}
