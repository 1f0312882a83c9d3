//! HTTP/1.1 requests, as frames: a head, and then the pieces of its body.

use bareloop::pipeline::{Decoded, Decoder, Message};
use bareloop::{Error, ErrorKind, Result};

use super::body::Body;
use super::conditions::Conditions;

const MAX_HEAD: usize = 8 * 1024;

pub const BAD_REQUEST: Error = Error::new(ErrorKind::InvalidData, "the request is malformed");
pub const TOO_LARGE: Error = Error::new(ErrorKind::InvalidData, "the request's head is too large");
pub const LONG_TARGET: Error =
    Error::new(ErrorKind::InvalidData, "the request's target is too long");
pub const NOT_IMPLEMENTED: Error =
    Error::new(ErrorKind::InvalidData, "no transfer coding but chunked is supported");

pub enum Part<'a> {
    Head(Request<'a>),
    /// Some of a body, without its framing. It is empty if only framing has arrived.
    Body {
        #[allow(dead_code, reason = "this site has no use for a body, but yours may")]
        data: &'a [u8],
        is_last: bool,
    },
}

impl Message for Part<'static> {
    type Of<'a> = Part<'a>;
}

pub struct Request<'a> {
    pub method: &'a str,
    /// Without its scheme, its host and its query.
    pub path: &'a str,
    /// With its `?`, or empty.
    pub query: &'a str,
    pub conditions: Conditions,
    pub keep_alive: bool,
    pub is_http_1_0: bool,
    pub has_body: bool,
    /// The client may wait for an answer before it sends its body.
    pub expects_answer: bool,
}

#[derive(Default)]
pub struct Requests {
    body: Body,
    /// How much of an incomplete head has been looked at.
    seen: usize,
}

fn content_length(value: &[u8]) -> Option<u64> {
    // `parse` alone would take a sign.
    value.iter().all(u8::is_ascii_digit).then(|| str::from_utf8(value).ok()?.parse().ok())?
}

fn tokens(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii).filter(|token| !token.is_empty())
}

fn has_token(value: &[u8], token: &str) -> bool {
    tokens(value).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

/// Whether these are the characters of a name or an address, with its port.
fn is_host(host: &[u8]) -> bool {
    host.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:-[]_~%!$&'()*+,;=".contains(byte))
}

/// The path of a target, which in absolute form has a scheme and a host before it.
fn path_of(target: &str) -> Option<&str> {
    if target.starts_with('/') {
        return Some(target);
    }
    let Some((scheme, rest)) = target.split_once("://") else { return Some(target) };
    let (host, path) = rest.find('/').map_or((rest, "/"), |at| rest.split_at(at));
    let is_http = ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
    (is_http && !host.is_empty() && is_host(host.as_bytes())).then_some(path)
}

/// What a head asks for, and how its body is framed. Whatever a proxy in front could frame
/// differently is refused.
fn interpret<'a>(head: &httparse::Request<'_, 'a>) -> Result<(Request<'a>, Body)> {
    let is_http_1_0 = head.version == Some(0);
    let (mut must_close, mut may_stay, mut expects_answer) = (false, !is_http_1_0, false);
    let (mut hosts, mut length, mut codings, mut ends_chunked) = (0, None, None, false);
    let mut conditions = Conditions::default();
    for httparse::Header { name, value } in head.headers.iter() {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if is("host") {
            hosts += is_host(value).then_some(1).ok_or(BAD_REQUEST)?;
        } else if is("connection") {
            must_close |= has_token(value, "close");
            may_stay |= has_token(value, "keep-alive");
        } else if is("content-length") {
            length = Some(content_length(value).filter(|_| length.is_none()).ok_or(BAD_REQUEST)?);
        } else if is("transfer-encoding") {
            let count = codings.get_or_insert(0);
            for coding in tokens(value) {
                if ends_chunked {
                    return Err(BAD_REQUEST);
                }
                (*count, ends_chunked) = (*count + 1, coding.eq_ignore_ascii_case(b"chunked"));
            }
        } else if is("expect") {
            expects_answer = true;
        } else {
            conditions.note(name, value);
        }
    }
    let body = match codings {
        _ if hosts > 1 || hosts == 0 && !is_http_1_0 => return Err(BAD_REQUEST),
        None => Body::of_length(length.unwrap_or(0)),
        Some(_) if !ends_chunked || length.is_some() || is_http_1_0 => return Err(BAD_REQUEST),
        Some(1) => Body::chunked(),
        Some(_) => return Err(NOT_IMPLEMENTED),
    };
    let target = head.path.unwrap_or_default();
    let (target, query) =
        target.split_at(target.bytes().position(|byte| byte == b'?').unwrap_or(target.len()));
    let request = Request {
        method: head.method.unwrap_or_default(),
        path: path_of(target).ok_or(BAD_REQUEST)?,
        query,
        conditions,
        keep_alive: may_stay && !must_close,
        is_http_1_0,
        has_body: !body.is_over(),
        expects_answer,
    };
    Ok((request, body))
}

impl Decoder for Requests {
    type Frame = Part<'static>;
    const MAX_INPUT: usize = MAX_HEAD;

    fn decode<'a>(&mut self, bytes: &'a [u8], _: bool) -> Result<Decoded<Part<'a>>> {
        if !self.body.is_over() {
            let (data, used) = self.body.take(bytes).ok_or(BAD_REQUEST)?;
            return Ok(Decoded::Frame(Part::Body { data, is_last: self.body.is_over() }, used));
        } else if let b'\r' | b'\n' = bytes[0] {
            // Some clients end a request with an empty line, which is not the start of another.
            return Ok(Decoded::Skip(1));
        }
        // A head can only end with a line, so a trickle of bytes is not parsed over and over.
        let seen = std::mem::replace(&mut self.seen, bytes.len());
        if seen > 0 && bytes.len() < MAX_HEAD && !bytes[seen..].contains(&b'\n') {
            return Ok(Decoded::Incomplete);
        }
        let mut headers = [const { std::mem::MaybeUninit::uninit() }; 100];
        let mut head = httparse::Request::new(&mut []);
        match head.parse_with_uninit_headers(&bytes[..bytes.len().min(MAX_HEAD)], &mut headers) {
            Ok(httparse::Status::Complete(len)) => {
                let (request, body) = interpret(&head)?;
                *self = Self { body, seen: 0 };
                Ok(Decoded::Frame(Part::Head(request), len))
            }
            Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD => Ok(Decoded::Incomplete),
            Ok(httparse::Status::Partial) if head.method.is_some() && head.version.is_none() => {
                Err(LONG_TARGET)
            }
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => Err(TOO_LARGE),
            Err(_) => Err(BAD_REQUEST),
        }
    }
}
