//! Server-sent events in HTTP/1.1. Such a reply is mostly silent, and hyper would keep its buffers all
//! the while. So hyper writes only the head, and the body is chunked here (RFC 9112, 7.1).

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bareloop::{Platform, Result};
use futures_util::stream::{Pending, pending};
use http_body_util::{Either, StreamBody};
use hyper::body::{Body, Buf, Frame, Incoming};
use hyper::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, TRAILER, TRANSFER_ENCODING};
use hyper::{Method, Request, Response, StatusCode, Version};

use super::backlog::Backlog;
use super::link::{Lent, Output, Probe};
use super::patience::{Awaited, FAILED, Parting};
use super::settings::Http;

/// Events that are ready together go out together, up to so many, or so many bytes.
const MAX_EVENTS: usize = 16;
const MAX_BYTES: usize = 64 * 1024;

/// What hyper gets in place of the body.
type Silence<D> = StreamBody<Pending<std::result::Result<Frame<D>, Infallible>>>;

/// Whether a reply to `request` needs nothing of hyper after its head, and the connection is then kept.
pub(super) fn is_plain(request: &Request<Incoming>) -> bool {
    let mut options = request.headers().get_all(CONNECTION).into_iter();
    request.version() == Version::HTTP_11
        && request.method() == Method::GET
        && request.body().is_end_stream()
        && options.all(|option| option.as_bytes().eq_ignore_ascii_case(b"keep-alive"))
}

/// Gives the body of a plain request's `response` to `take`, if it is a stream of events.
pub(super) fn divert<B: Body>(
    response: Response<B>,
    is_plain: bool,
    take: impl FnOnce(B),
) -> Response<Either<B, Silence<B::Data>>> {
    let headers = response.headers();
    let is_diverted = is_plain
        && response.body().size_hint().exact().is_none()
        && (response.status(), response.version()) == (StatusCode::OK, Version::HTTP_11)
        && headers
            .get(CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
        && headers.get_all(CONNECTION).iter().all(|option| option == "keep-alive")
        && ![CONTENT_LENGTH, TRAILER, TRANSFER_ENCODING].iter().any(|it| headers.contains_key(it));
    response.map(|body| match is_diverted {
        true => {
            take(body);
            Either::Right(StreamBody::new(pending()))
        }
        false => Either::Left(body),
    })
}

struct Events<B> {
    /// It is `None` once it has ended.
    body: Option<Pin<Box<B>>>,
    has_failed: bool,
    /// Chunks that wait for the stream.
    chunks: Backlog,
}

impl<B: Body> Events<B> {
    /// Takes what the body has ready, and returns whether it may have more.
    fn gather(&mut self, context: &mut Context<'_>) -> bool {
        for _ in 0..MAX_EVENTS {
            let Some(body) = self.body.as_mut().filter(|_| self.chunks.len() < MAX_BYTES) else {
                break;
            };
            match body.as_mut().poll_frame(context) {
                Poll::Pending => return false,
                Poll::Ready(Some(Ok(frame))) => {
                    frame.into_data().into_iter().for_each(|it| self.add(it))
                }
                Poll::Ready(Some(Err(_))) => (self.body, self.has_failed) = (None, true),
                Poll::Ready(None) => {
                    self.body = None;
                    self.chunks.push(b"0\r\n\r\n");
                }
            }
        }
        self.body.is_some()
    }

    fn add(&mut self, mut data: impl Buf) {
        // An empty chunk would end the reply.
        if let len @ 1.. = data.remaining() {
            self.chunks.push(format!("{len:X}\r\n").as_bytes());
            self.chunks.push(&data.copy_to_bytes(len));
            self.chunks.push(b"\r\n");
        }
    }
}

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    /// Sends the body of a reply whose head has been flushed.
    pub(super) async fn send_events<B: Body>(
        &self,
        body: Pin<Box<B>>,
        lent: &Lent,
    ) -> Result<Parting> {
        let mut events = Events { body: Some(body), has_failed: false, chunks: Backlog::default() };
        poll_fn(|context| {
            let is_stalled = lent.0.borrow().output == Output::Stalled;
            let has_more = is_stalled || events.gather(context);
            let link = &mut *lent.0.borrow_mut();
            let awaited = match link.send(context, &mut events.chunks) {
                _ if events.has_failed => return Poll::Ready(Err(FAILED)),
                Poll::Ready(Err(_)) => return Poll::Ready(Ok(Parting::Over)),
                Poll::Ready(Ok(())) if events.body.is_none() => Awaited::Request,
                Poll::Ready(Ok(())) => Awaited::Handler,
                Poll::Pending => Awaited::Client,
            };
            self.note(link, awaited);
            match awaited {
                Awaited::Request => Poll::Ready(Ok(Parting::Idle)),
                Awaited::Client => self.poll_stall(link, context),
                Awaited::Handler => {
                    has_more.then(|| context.waker().wake_by_ref());
                    self.poll_departure(link, Some(Probe::ChunkSize), context)
                }
            }
        })
        .await
    }
}
