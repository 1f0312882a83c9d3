//! The last stage: it answers each request once that has arrived whole, and turns errors into
//! replies. So a request gets exactly one reply, and no reply comes without a request.

use bareloop::pipeline::{Inbound, Next, Notice};
use bareloop::{Error, ErrorKind, Result};

use super::files::Files;
use super::request::{BAD_REQUEST, NOT_IMPLEMENTED, Part, TOO_LARGE};
use super::response::{CLOSE, Reply, Response, TEXT};

pub enum Content {
    Greeting,
    Files(&'static Files),
    Pages(super::Pages),
}

pub struct Site {
    content: Content,
    /// The request whose body is arriving.
    unanswered: Option<Box<(String, String, Reply)>>,
    is_shutting_down: bool,
}

impl Site {
    pub fn new(content: Content) -> Self {
        Self { content, unanswered: None, is_shutting_down: false }
    }

    fn answer<'c>(
        &self,
        (method, path, mut reply): (&str, &str, Reply),
        next: &mut impl Next<'c, (), Response<'static>>,
    ) -> Result<()> {
        reply.keep_alive &= !self.is_shutting_down;
        let (is_get, mut page) = (matches!(method, "GET" | "HEAD"), None);
        let found = match &self.content {
            Content::Files(files) if is_get => return files.serve(next.channel(), path, reply),
            Content::Pages(pages) if is_get => pages(path).map(|text| page.insert(text).as_str()),
            _ => (path == "/").then_some("Hello, World!\n"),
        };
        let (status, extra, text) = match (is_get, found) {
            (true, Some(text)) => ("200 OK", "", text),
            (true, None) => ("404 Not Found", "", "Not found\n"),
            _ => ("405 Method Not Allowed", "Allow: GET, HEAD\r\n", "Method not allowed\n"),
        };
        let body = if reply.is_head { &[] } else { text.as_bytes() };
        let headers = [TEXT, extra, reply.connection()];
        next.write(Response { status, headers: &headers, length: text.len() as u64, body })?;
        reply.finish(next.channel());
        Ok(())
    }
}

impl Inbound<Part<'static>, Response<'static>> for Site {
    type Out = ();

    fn read<'c>(
        &mut self,
        part: Part<'_>,
        next: &mut impl Next<'c, (), Response<'static>>,
    ) -> Result<()> {
        let request = match part {
            Part::Head(request) => request,
            Part::Body { is_last, .. } => {
                let Some(request) = self.unanswered.take_if(|_| is_last) else { return Ok(()) };
                return self.answer((&request.0, &request.1, request.2), next);
            }
        };
        let reply = Reply {
            is_head: request.method == "HEAD",
            is_http_1_0: request.is_http_1_0,
            // After an answer that comes before the body, it is unknown whether the body follows.
            keep_alive: request.keep_alive && !(request.has_body && request.expects_answer),
        };
        if !request.has_body || request.expects_answer {
            return self.answer((request.method, request.path, reply), next);
        }
        self.unanswered = Some(Box::new((request.method.into(), request.path.into(), reply)));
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
            _ if error == NOT_IMPLEMENTED => "501 Not Implemented",
            ErrorKind::InvalidData => "400 Bad Request",
            ErrorKind::TimedOut if is_in_request => "408 Request Timeout",
            // A client would take a 408 for the reply to its next request.
            ErrorKind::TimedOut => return Ok(()),
            _ => return next.error(error),
        };
        next.write(Response { status, headers: &[CLOSE], length: 0, body: &[] })
    }
}
