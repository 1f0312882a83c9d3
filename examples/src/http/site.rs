//! The last stage: it answers each request once that has arrived whole, and turns errors into
//! replies. So a request gets exactly one reply, and no reply comes without a request.

use std::time::Duration;

use bareloop::pipeline::{Inbound, Next, Notice};
use bareloop::{Channel, Error, ErrorKind, Instant, Result};

use super::files::{Asked, Files};
use super::request::{BAD_REQUEST, LONG_TARGET, NOT_IMPLEMENTED, Part, TOO_LARGE};
use super::response::{CLOSE, Reply, Response, TEXT};

/// This long after a request, a connection may have to give its slot to a new client.
const IDLE_AFTER: Duration = Duration::from_secs(1);

/// The other methods that HTTP defines.
const METHODS: [&str; 7] = ["POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];

pub enum Content {
    Greeting,
    Files(&'static Files),
    Pages(super::Pages),
}

pub struct Site {
    content: Content,
    /// The request whose body is arriving.
    unanswered: Option<Box<Asked<'static>>>,
    /// A request has ended since `idle_at` was set.
    has_had_request: bool,
    idle_at: Option<Instant>,
    is_shutting_down: bool,
}

impl Site {
    pub fn new(content: Content) -> Self {
        Self {
            content,
            unanswered: None,
            has_had_request: false,
            idle_at: None,
            is_shutting_down: false,
        }
    }

    fn answer<'c>(
        &mut self,
        mut asked: Asked<'_>,
        next: &mut impl Next<'c, (), Response<'static>>,
    ) -> Result<()> {
        self.has_had_request = true;
        asked.reply.keep_alive &= !self.is_shutting_down;
        let (method, path, reply) = (&*asked.method, &*asked.path, asked.reply);
        let (is_get, mut page) = (matches!(method, "GET" | "HEAD"), None);
        let found = match &self.content {
            Content::Files(files) if is_get => return files.serve(next.channel(), asked),
            Content::Pages(pages) if is_get => pages(path).map(|text| page.insert(text).as_str()),
            _ => (path == "/").then_some("Hello, World!\n"),
        };
        let (status, extra, text) = match (is_get, found) {
            (true, Some(text)) => ("200 OK", "", text),
            (true, None) => ("404 Not Found", "", "Not found\n"),
            _ if METHODS.contains(&method) => {
                ("405 Method Not Allowed", "Allow: GET, HEAD\r\n", "Method not allowed\n")
            }
            _ => ("501 Not Implemented", "", "Not implemented\n"),
        };
        let body = if reply.is_head { &[] } else { text.as_bytes() };
        let headers = [TEXT, extra, reply.connection()];
        next.write(Response { status, headers: &headers, length: Some(text.len() as u64), body })?;
        reply.finish(next.channel());
        Ok(())
    }
}

impl Inbound<Part<'static>, Response<'static>> for Site {
    type Out = ();
    const IS_TIMEOUT: bool = true;

    fn read<'c>(
        &mut self,
        part: Part<'_>,
        next: &mut impl Next<'c, (), Response<'static>>,
    ) -> Result<()> {
        let request = match part {
            Part::Head(request) => request,
            Part::Body { is_last, .. } => {
                let Some(request) = self.unanswered.take_if(|_| is_last) else { return Ok(()) };
                return self.answer(*request, next);
            }
        };
        let reply = Reply {
            is_head: request.method == "HEAD",
            is_http_1_0: request.is_http_1_0,
            // After an answer that comes before the body, it is unknown whether the body follows.
            keep_alive: request.keep_alive && !(request.has_body && request.expects_answer),
        };
        let [method, path, query] = [request.method, request.path, request.query].map(Into::into);
        let asked = Asked { method, path, query, conditions: request.conditions, reply };
        if !request.has_body || request.expects_answer {
            return self.answer(asked, next);
        }
        self.unanswered = Some(Box::new(asked.into_owned()));
        Ok(())
    }

    fn notice<'c>(
        &mut self,
        notice: Notice,
        next: &mut impl Next<'c, (), Response<'static>>,
    ) -> Result<()> {
        self.is_shutting_down |= notice == Notice::Shutdown;
        if notice == Notice::EndOfInput && self.unanswered.is_some() {
            self.error(BAD_REQUEST, next)?;
        }
        next.notice(notice)
    }

    fn deadline(&mut self, channel: &Channel<'_>) -> Option<Instant> {
        if std::mem::take(&mut self.has_had_request) {
            self.idle_at = Some(channel.now() + IDLE_AFTER);
        }
        self.idle_at
    }

    /// A client sends a request again if a kept connection closes under it, but not a first one.
    fn timer<'c>(&mut self, next: &mut impl Next<'c, (), Response<'static>>) -> Result<()> {
        self.idle_at = None;
        if self.unanswered.is_none() && !next.channel().has_kept_input() {
            next.channel().set_idle();
        }
        Ok(())
    }

    /// The decoder and the read timeout close the channel after this.
    fn error<'c>(
        &mut self,
        error: Error,
        next: &mut impl Next<'c, (), Response<'static>>,
    ) -> Result<()> {
        let is_in_request = self.unanswered.take().is_some() || next.channel().has_kept_input();
        let status = match error.kind() {
            _ if error.is_disconnect() => return next.error(error),
            _ if error == TOO_LARGE => "431 Request Header Fields Too Large",
            _ if error == LONG_TARGET => "414 URI Too Long",
            _ if error == NOT_IMPLEMENTED => "501 Not Implemented",
            ErrorKind::InvalidData => "400 Bad Request",
            ErrorKind::TimedOut if is_in_request => "408 Request Timeout",
            // A client would take a 408 for the reply to its next request.
            ErrorKind::TimedOut => return Ok(()),
            _ => return next.error(error),
        };
        next.write(Response { status, headers: &[CLOSE], length: Some(0), body: &[] })
    }
}
