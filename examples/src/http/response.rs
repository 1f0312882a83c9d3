//! HTTP/1.1 responses, as messages.

use std::cell::Cell;
use std::time::SystemTime;

use bareloop::pipeline::{Message, Outbound, Writer};
use bareloop::{Channel, Result};

pub const CLOSE: &str = "Connection: close\r\n";
pub const TEXT: &str = "Content-Type: text/plain; charset=utf-8\r\n";

/// What a request has said about its reply.
#[derive(Clone, Copy)]
pub struct Reply {
    pub is_head: bool,
    pub is_http_1_0: bool,
    pub keep_alive: bool,
}

impl Reply {
    /// The reply's `Connection` header, if it needs one.
    pub fn connection(self) -> &'static str {
        match self.keep_alive {
            false => CLOSE,
            true if self.is_http_1_0 => "Connection: keep-alive\r\n",
            true => "",
        }
    }

    /// Follows the reply's last write.
    pub fn finish(self, channel: &mut Channel<'_>) {
        if !self.keep_alive {
            channel.close();
        }
    }
}

/// The time as HTTP spells it, which each thread works out once a second.
fn date() -> [u8; 29] {
    thread_local! {
        static LAST: Cell<(u64, [u8; 29])> = const { Cell::new((0, *b"Thu, 01 Jan 1970 00:00:00 GMT")) };
    }
    let second = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    let (formatted, mut text) = LAST.get();
    if formatted != second {
        let time = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second);
        text.copy_from_slice(httpdate::fmt_http_date(time).as_bytes());
        LAST.set((second, text));
    }
    text
}

pub struct Response<'a> {
    pub status: &'a str,
    /// Header lines, each with its CRLF, in any number of pieces.
    pub headers: &'a [&'a str],
    /// `None` for a status that never has a body.
    pub length: Option<u64>,
    /// Empty for a HEAD request.
    pub body: &'a [u8],
}

impl Message for Response<'static> {
    type Of<'a> = Response<'a>;
}

pub struct Responses;

impl Response<'_> {
    /// The loop gathers these pieces, and those of the requests pipelined behind, into one send.
    pub fn write_to(&self, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        let length =
            self.length.map_or([""; 3], |it| ["Content-Length: ", digits.format(it), "\r\n"]);
        let start = ["HTTP/1.1 ", self.status, "\r\n"];
        start
            .iter()
            .chain(&length)
            .chain(self.headers)
            .try_for_each(|piece| write(piece.as_bytes()))?;
        write(b"Date: ")?;
        write(&date())?;
        write(b"\r\n\r\n")?;
        write(self.body)
    }
}

impl Outbound<[u8]> for Responses {
    type In = Response<'static>;

    fn write<'c>(
        &mut self,
        response: Response<'_>,
        next: &mut impl Writer<'c, [u8]>,
    ) -> Result<()> {
        response.write_to(|piece| next.write(piece))
    }
}
