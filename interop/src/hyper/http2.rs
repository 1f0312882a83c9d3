//! HTTP/2, with a connection's streams in its own task.

use std::cell::Cell;
use std::error::Error;
use std::future::{poll_fn, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Poll, ready};

use bareloop::{Platform, Result};
use futures_util::stream::{FuturesUnordered, StreamExt};
use futures_util::{FutureExt, TryFutureExt};
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::service::{Service, service_fn};
use hyper::{Method, Request, Response};

use super::frames::Traffic;
use super::link::{Lent, Output};
use super::patience::{Awaited, Parting, WARM_TIME};
use super::settings::Http;

const PANICKED: bareloop::Error =
    bareloop::Error::other("the handler of an HTTP/2 stream has panicked");

/// Whether `request` may stay open and silent for as long as its own protocol likes.
fn is_session(request: &Request<Incoming>) -> bool {
    let kind = request.headers().get(CONTENT_TYPE);
    request.method() == Method::CONNECT
        || kind.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    fn report_panic(&self) {
        _ = self.runtime.handle().post(|_| Err(PANICKED));
    }

    pub(super) async fn serve_http2<S, B>(&self, lent: &Lent, service: &S) -> Result<Parting>
    where
        S: Service<
                Request<Incoming>,
                Response = Response<B>,
                Error: Into<Box<dyn Error + Send + Sync>> + 'static,
                Future: 'static,
            >,
        B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
    {
        // An empty set of streams would still hold memory.
        let (runtime, mut streams) = (&self.runtime, None::<FuturesUnordered<_>>);
        lent.0.borrow_mut().traffic = Some(Box::new(Traffic::new()));
        lent.0.borrow_mut().stream.mark_unfinished(true);
        let has_sessions = Cell::new(false);
        let service = service_fn(|request| {
            has_sessions.update(|has| has || is_session(&request));
            match catch_unwind(AssertUnwindSafe(|| service.call(request))) {
                Ok(reply) => {
                    reply.map_err(Into::<Box<dyn Error + Send + Sync>>::into).left_future()
                }
                Err(_) => {
                    self.report_panic();
                    ready(Err(PANICKED.into())).right_future()
                }
            }
        });
        let mut connection = pin!(self.http2.serve_connection(lent.clone(), service));
        // It is `None` once the client has been told to send no more requests.
        let mut shutdown = Some(runtime.shutting_down());
        poll_fn(|context| {
            loop {
                if let Some(Poll::Ready(begun)) =
                    shutdown.as_mut().map(|it| Pin::new(it).poll(context))
                {
                    begun?;
                    shutdown = None;
                    connection.as_mut().graceful_shutdown();
                }
                let polled = connection.as_mut().poll(context);
                for stream in self.streams.0.borrow_mut().drain(..) {
                    streams.get_or_insert_default().push(AssertUnwindSafe(stream).catch_unwind());
                }
                if let Poll::Ready(outcome) = polled {
                    return Poll::Ready(Parting::after(outcome));
                }
                let mut has_replies = false;
                while let Some(Poll::Ready(Some(ending))) =
                    streams.as_mut().map(|it| it.poll_next_unpin(context))
                {
                    ending.unwrap_or_else(|_| self.report_panic());
                    has_replies = true;
                }
                streams.take_if(|streams| streams.is_empty());
                if has_replies || !self.streams.0.borrow().is_empty() {
                    continue;
                }
                let link = &mut *lent.0.borrow_mut();
                let Some(traffic) = &mut link.traffic else { unreachable!() };
                let awaited = match link.output {
                    Output::Stalled => Awaited::Client,
                    _ if traffic.is_idle() && streams.is_none() => Awaited::Request,
                    // A handler may work on after its reply has ended.
                    _ if traffic.is_idle()
                        || traffic.awaits_a_handler(has_sessions.get()) && streams.is_some() =>
                    {
                        Awaited::Handler
                    }
                    _ => Awaited::Client,
                };
                link.patience.note(awaited, traffic.take_progress(), || runtime.now());
                match (awaited, &shutdown) {
                    (Awaited::Handler, _) => return Poll::Pending,
                    (Awaited::Client, _) => return self.poll_stall(link, context),
                    (Awaited::Request, Some(_)) => ready!(link.patience.poll_idle(
                        runtime,
                        (WARM_TIME, self.timeout),
                        context
                    ))?,
                    (Awaited::Request, None) => {
                        // A client that has been asked to leave only has to acknowledge that.
                        let limit =
                            if runtime.is_shutting_down() { self.timeout } else { WARM_TIME };
                        ready!(link.patience.poll(runtime, limit, context))?;
                        link.stream.mark_unfinished(false);
                        return Poll::Ready(Ok(Parting::Over));
                    }
                }
                shutdown = None;
                link.patience.note(awaited, true, || runtime.now());
                connection.as_mut().graceful_shutdown();
            }
        })
        .await
    }
}
