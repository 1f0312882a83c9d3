//! RESP2: requests as arrays of strings or as lines of words, and the parts of replies.

use bareloop::pipeline::{Decoded, Decoder, Message};
use bareloop::{Error, ErrorKind, Result};

/// The longest line that holds a length: a marker, a sign, 19 digits and CRLF.
const MAX_HEADER: usize = 23;
/// The longest request that is a line of words.
const MAX_LINE: usize = 64 * 1024;

const fn malformed(text: &'static str) -> Error {
    Error::new(ErrorKind::InvalidData, text)
}

/// The arguments of a request, with the command's name first.
#[derive(Clone)]
pub enum Arguments<'a> {
    /// Strings with their lengths, which have been checked.
    Strings(&'a [u8]),
    Words(&'a [u8]),
}

impl Message for Arguments<'static> {
    type Of<'a> = Arguments<'a>;
}

impl<'a> Iterator for Arguments<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        match self {
            Self::Strings(rest) => {
                let digits = rest.get(1..)?.iter().take_while(|byte| **byte != b'\r');
                let (len, start) = digits.fold((0, "$\r\n".len()), |(len, start), digit| {
                    (len * 10 + usize::from(digit - b'0'), start + 1)
                });
                let string = &rest[start..start + len];
                *rest = &rest[start + len + 2..];
                Some(string)
            }
            Self::Words(rest) => {
                let text = rest.trim_ascii_start();
                let len = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
                *rest = &text[len..];
                Some(&text[..len]).filter(|word| !word.is_empty())
            }
        }
    }
}

/// Reads a line such as `$5`. Gives its number and its length, or `None` if it is incomplete.
#[inline]
fn header(marker: u8, bytes: &[u8]) -> Result<Option<(usize, usize)>> {
    let Some((first, rest)) = bytes.split_first() else { return Ok(None) };
    let mut number = 0;
    for (at, byte) in rest.iter().enumerate() {
        match (*byte, rest.get(at + 1)) {
            _ if *first != marker || at == MAX_HEADER => break,
            (digit @ b'0'..=b'9', _) => number = number * 10 + usize::from(digit - b'0'),
            (b'\r', Some(b'\n')) if at > 0 => return Ok(Some((number, at + 3))),
            (b'\r', None) => return Ok(None),
            _ => break,
        }
        if number > Requests::MAX_INPUT {
            return Err(malformed("a request can be 1 MiB long at most"));
        } else if at + 1 == rest.len() {
            return Ok(None);
        }
    }
    if rest.is_empty() { Ok(None) } else { Err(malformed("a length was expected")) }
}

/// Cuts the input into requests. It remembers how far it has looked, so it reads each byte once.
#[derive(Default)]
pub struct Requests {
    checked: usize,
    strings: usize,
}

impl Decoder for Requests {
    type Frame = Arguments<'static>;
    const MAX_INPUT: usize = 1 << 20;

    fn decode<'a>(&mut self, bytes: &'a [u8], _: bool) -> Result<Decoded<Arguments<'a>>> {
        let bytes = &bytes[..bytes.len().min(Self::MAX_INPUT)];
        let decoded = if bytes[0] == b'*' { self.array(bytes)? } else { self.line(bytes)? };
        Ok(decoded.map_or(Decoded::Incomplete, |arguments| {
            Decoded::Frame(arguments, std::mem::take(self).checked)
        }))
    }
}

impl Requests {
    fn array<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<Arguments<'a>>> {
        let Some((count, start)) = header(b'*', bytes)? else { return Ok(None) };
        self.checked = self.checked.max(start);
        while self.strings < count {
            let rest = &bytes[self.checked..];
            let Some((len, skip)) = header(b'$', rest)? else { return Ok(None) };
            match rest.get(skip + len..skip + len + 2) {
                None => return Ok(None),
                Some(b"\r\n") => self.checked += skip + len + 2,
                Some(_) => return Err(malformed("a string is longer than its length says")),
            }
            self.strings += 1;
        }
        Ok(Some(Arguments::Strings(&bytes[start..self.checked])))
    }

    fn line<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<Arguments<'a>>> {
        let newline = bytes[self.checked..].iter().position(|byte| *byte == b'\n');
        self.checked = newline.map_or(bytes.len(), |offset| self.checked + offset + 1);
        if self.checked > MAX_LINE {
            return Err(malformed("a request on one line can be 64 KiB long at most"));
        }
        Ok(newline.map(|_| Arguments::Words(&bytes[..self.checked])))
    }
}

/// A number as Redis spells it, with no plus sign and no leading zero.
pub fn number(text: &[u8]) -> Option<i64> {
    let number: i64 = str::from_utf8(text).ok()?.parse().ok()?;
    (itoa::Buffer::new().format(number).as_bytes() == text).then_some(number)
}

/// Encodes an integer.
pub fn integer(number: impl itoa::Integer) -> Vec<u8> {
    [b":", itoa::Buffer::new().format(number).as_bytes(), b"\r\n"].concat()
}

/// Encodes a string, which may hold any bytes.
pub fn string(bytes: &[u8]) -> Vec<u8> {
    [b"$", itoa::Buffer::new().format(bytes.len()).as_bytes(), b"\r\n", bytes, b"\r\n"].concat()
}

/// Encodes what a subscriber is sent: a kind, a topic, and one more part that is encoded already.
pub fn event(kind: &str, topic: &[u8], last: &[u8]) -> Vec<u8> {
    [b"*3\r\n", &string(kind.as_bytes())[..], &string(topic), last].concat()
}
