//! A connection's life: idle, with hyper, idle again, and its end.
//!
//! Invariant: the stream is unfinished unless it waits for a request with every reply flushed. So
//! only then, or by hyper's own shutdown, can it end cleanly.

use std::error::Error;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::task::{Context, Poll};
use std::time::Duration;

use bareloop::task::{PollRead, PollWrite};
use bareloop::{Platform, Result};
use futures_util::FutureExt;
use hyper::body::{Body, Incoming};
use hyper::service::Service;
use hyper::{Request, Response};

use super::frames::PREFACE;
use super::http1::Sequel;
use super::link::Lent;
use super::patience::{Parting, WARM_TIME};
use super::settings::Http;

/// A new client keeps its slot for this long in any case. It would not send its first request again.
const FIRST_GRACE: Duration = Duration::from_secs(5);

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    /// Serves `stream`, plain or over TLS, until it ends. Wrap a tower service, such as an axum
    /// router, in hyper-util's `TowerToHyperService`.
    ///
    /// After an [upgrade](hyper::upgrade) the stream can be used from any thread, and this call goes on
    /// until that is dropped.
    ///
    /// It fails if `service` or the body of an HTTP/1.1 reply does. A client that leaves, stalls or
    /// breaks the protocol is routine, and is no error.
    pub fn serve<T, S, B>(&self, stream: T, service: &S) -> impl Future<Output = Result<()>>
    where
        T: PollRead + PollWrite + 'static,
        S: Service<
                Request<Incoming>,
                Response = Response<B>,
                Error: Into<Box<dyn Error + Send + Sync>> + 'static,
                Future: 'static,
            >,
        B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
    {
        let lent = Lent::new(stream, self.runtime.now());
        async move {
            let requests = async {
                let mut is_pipelined = false;
                while is_pipelined || poll_fn(|context| self.poll_request(&lent, context)).await? {
                    // hyper's state is on the heap, so that the task of an idle connection is small.
                    let is_http2 = !lent.0.borrow().has_replied
                        && lent.0.borrow().unread.front().starts_with(PREFACE);
                    let sequel = match is_http2 {
                        true => Sequel::Nothing(Box::pin(self.serve_http2(&lent, service)).await?),
                        false => Box::pin(self.serve_http1(&lent, service)).await?,
                    };
                    // hyper has not looked at what comes behind a request for events.
                    is_pipelined = matches!(sequel, Sequel::Events(_));
                    let parting = match sequel {
                        Sequel::Nothing(parting) => parting,
                        Sequel::Upgrade(carrier) => Box::pin(self.carry(carrier, &lent)).await?,
                        Sequel::Events(body) => Box::pin(self.send_events(body, &lent)).await?,
                    };
                    let link = lent.0.borrow();
                    is_pipelined &= !link.unread.is_empty();
                    let is_late = || link.patience.has_lasted(self.timeout, self.runtime.now());
                    if parting != Parting::Idle || is_late() {
                        return Ok(parting);
                    }
                }
                Ok(Parting::Over)
            };
            let outcome = AssertUnwindSafe(requests).catch_unwind().await;
            Box::pin(self.end(&lent, outcome)).await
        }
    }

    /// A failure or a panic takes effect only when the output before it has arrived.
    async fn end(&self, lent: &Lent, outcome: std::thread::Result<Result<Parting>>) -> Result<()> {
        if !matches!(outcome, Ok(Ok(Parting::Idle | Parting::Over))) {
            self.let_arrive(lent).await;
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic)).map(drop)
    }

    /// Waits for the start of a request, and returns false if the connection is to end instead. Of a first
    /// request it reads enough to tell the version.
    fn poll_request(&self, lent: &Lent, context: &mut Context<'_>) -> Poll<Result<bool>> {
        let link = &mut *lent.0.borrow_mut();
        // A connection that has been asked for its slot has to give that up, whatever has just come.
        if link.patience.is_idle()
            && link.patience.poll(&self.runtime, self.timeout, context)?.is_ready()
        {
            return Poll::Ready(Ok(false));
        }
        let polled = loop {
            if link.has_replied {
                break link.stream.poll_readable(context);
            } else if link.unread.len() >= PREFACE.len()
                || !PREFACE.starts_with(link.unread.front())
            {
                break Poll::Ready(Ok(()));
            }
            match link.read_ahead(context) {
                Poll::Ready(Ok(1..)) => {}
                other => break other.map_ok(drop),
            }
        };
        if let Poll::Ready(outcome) = polled {
            link.patience.end_idleness();
            return Poll::Ready(Ok(outcome.is_ok()));
        }
        let grace = if link.has_replied { WARM_TIME } else { FIRST_GRACE };
        link.patience.poll_idle(&self.runtime, (grace, self.timeout), context).map_ok(|()| false)
    }
}
