//! HTTP/1.1, for as long as a connection needs hyper's buffers, and what follows an upgrade.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::Poll;

use bareloop::{Platform, Result};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_LENGTH;
use hyper::service::{Service, service_fn};
use hyper::{Request, Response, Version};

use super::backlog::Backlog;
use super::events;
use super::link::{Lent, Output, Probe};
use super::patience::{Awaited, Parting, WARM_TIME};
use super::settings::Http;
use super::tunnel::{Carrier, tunnel};

/// Making hyper's buffers anew costs a little, so this many connections keep theirs for a while
/// after a reply that is not their first. All others give them back at once.
const MAX_WARM: usize = 256;

/// hyper hands a handler one chunk of an upload in each poll. A turn of the loop for each would cost
/// several times what a short chunk does, so a turn has up to this many polls.
const CHUNKS_A_TURN: u8 = 16;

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

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    pub(super) async fn serve_http1<S, B>(&self, lent: &Lent, service: &S) -> Result<Sequel<B>>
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
        // A chunked body keeps `chunks` alive, and hyper drops a body when no more of it is to be sent.
        let (chunks, polls) = (&RefCell::new(Weak::new()), &Cell::new(1));
        let service = service_fn(|request: Request<Incoming>| {
            is_handling.set(true);
            polls.set(request.body().size_hint().exact().map_or(CHUNKS_A_TURN, |_| 1));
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
                if lent.0.borrow().patience.awaited == Awaited::Request {
                    return Poll::Ready(Ok(Parting::Idle));
                }
                Pin::new(&mut connection).graceful_shutdown();
                is_last = true;
            }
            let mut polls_made = 0;
            let (polled, awaited) = loop {
                lent.0.borrow_mut().doubt_flush();
                lent.0.borrow_mut().reads_for = Awaited::Handler;
                let polled = carrier.lend(lent, || Pin::new(&mut connection).poll(context));
                let link = lent.0.borrow();
                let awaited = match (link.output, link.reads_for) {
                    _ if polled.is_ready() => break (polled, Awaited::Handler),
                    (Output::Stalled, _) | (Output::Unflushed, Awaited::Request) => Awaited::Client,
                    (_, awaited) => awaited,
                };
                polls_made += 1;
                if awaited != Awaited::Handler || polls_made >= polls.get() {
                    break (polled, awaited);
                }
            };
            let link = &mut *lent.0.borrow_mut();
            self.note(link, awaited);
            let limit = match (polled, awaited) {
                (Poll::Ready(outcome), _) => return Poll::Ready(Parting::after(outcome)),
                _ if link.output == Output::Flushed && diverted.borrow().is_some() => {
                    return Poll::Ready(Ok(Parting::Idle));
                }
                (_, Awaited::Handler) => {
                    let probe = match is_handling.get() {
                        true => Some(Probe::StatusLine),
                        false => (chunks.borrow().strong_count() > 0).then_some(Probe::ChunkSize),
                    };
                    return self.poll_departure(link, probe, context);
                }
                (_, Awaited::Client) => return self.poll_stall(link, context),
                // A head that comes in pieces stays with hyper, so that it is not copied for each.
                (_, Awaited::Request) if link.has_new_input => self.timeout,
                (_, Awaited::Request) => {
                    if warmth.is_none() && (!is_regular || Rc::strong_count(&self.warm) > MAX_WARM)
                    {
                        return Poll::Ready(Ok(Parting::Idle));
                    }
                    warmth.get_or_insert_with(|| self.warm.clone());
                    WARM_TIME.min(self.timeout)
                }
            };
            link.patience.poll(runtime, limit, context).map_ok(|()| Parting::Idle)
        });
        let parting = parting.await?;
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
    pub(super) async fn carry(&self, carrier: Carrier, lent: &Lent) -> Result<Parting> {
        let mut sending = Backlog::default();
        poll_fn(|context| {
            let link = &mut *lent.0.borrow_mut();
            if carrier.poll(link, &mut sending, context).is_ready() {
                return Poll::Ready(Ok(Parting::Over));
            }
            // Only the protocol knows where it may end, so it never counts as waiting for a request.
            let is_stalled = link.output == Output::Stalled;
            self.note(link, if is_stalled { Awaited::Client } else { Awaited::Handler });
            if is_stalled { self.poll_stall(link, context) } else { Poll::Pending }
        })
        .await
    }
}
