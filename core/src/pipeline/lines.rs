//! Lines of text.

use super::decoder::{Decoded, Decoder};
use super::stage::{Outbound, Writer};
use super::way::write_rest;
use crate::error::{Error, Result};

/// Decodes lines that end in LF or CRLF, and gives each without its ending.
///
/// A line of more than `MAX` bytes is an error as soon as that is certain. A last line with no
/// ending is given when the input ends.
#[derive(Debug, Default)]
pub struct Lines<const MAX: usize> {
    /// So many bytes are known to hold no LF, which is what keeps decoding linear.
    searched: u32,
    truncates: bool,
    /// It is within the rest of a line that it has cut.
    is_skipping: bool,
}

impl<const MAX: usize> Lines<MAX> {
    /// Makes a decoder that is at the start of a line.
    pub const fn new() -> Self {
        Self { searched: 0, truncates: false, is_skipping: false }
    }

    /// Makes a decoder that gives the first `MAX` bytes of a longer line, drops the rest, and goes on.
    ///
    /// ```
    /// use bareloop::pipeline::{Decoded, Decoder, Lines};
    ///
    /// let mut lines = Lines::<4>::truncating();
    /// assert!(matches!(lines.decode(b"too long\nok\n", false)?, Decoded::Frame(b"too ", 4)));
    /// assert!(matches!(lines.decode(b"long\nok\n", false)?, Decoded::Skip(5)));
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub const fn truncating() -> Self {
        const { assert!(MAX > 0, "a line cannot be cut to nothing") };
        Self { truncates: true, ..Self::new() }
    }
}

/// Skips whole blocks first. The test of a block has no early exit, so it compiles to one vector comparison.
#[inline(always)]
fn find_newline(bytes: &[u8]) -> Option<usize> {
    let is_clear = |block: &&[u8; 16]| block.iter().fold(true, |all, byte| all & (*byte != b'\n'));
    let from = bytes.as_chunks().0.iter().take_while(is_clear).count() * 16;
    bytes[from..].iter().position(|byte| *byte == b'\n').map(|offset| from + offset)
}

impl<const MAX: usize> Decoder for Lines<MAX> {
    type Frame = [u8];
    const MAX_INPUT: usize = MAX + 2;

    #[inline]
    fn decode<'a>(&mut self, bytes: &'a [u8], at_end: bool) -> Result<Decoded<&'a [u8]>> {
        if self.is_skipping && !bytes.is_empty() {
            let newline = find_newline(bytes);
            self.is_skipping = newline.is_none() && !at_end;
            return Ok(Decoded::Skip(newline.map_or(bytes.len(), |at| at + 1)));
        }
        let window = &bytes[..bytes.len().min(Self::MAX_INPUT)];
        let from = (core::mem::take(&mut self.searched) as usize).min(window.len());
        let newline = find_newline(&window[from..]).map(|offset| from + offset);
        let text = &window[..newline.unwrap_or(window.len())];
        // A CR at the very end of the input ends nothing, but elsewhere it may be half an ending.
        let line = if newline.is_none() && at_end {
            text
        } else {
            text.strip_suffix(b"\r").unwrap_or(text)
        };
        match newline {
            _ if line.len() > MAX && self.truncates => {
                self.is_skipping = true;
                Ok(Decoded::Frame(&line[..MAX], MAX))
            }
            _ if line.len() > MAX => {
                Err(Error::too_long("a line is too long: the limit in bytes", MAX as u32))
            }
            Some(newline) => Ok(Decoded::Frame(line, newline + 1)),
            None if at_end => Ok(Decoded::Frame(line, line.len())),
            None => {
                self.searched = window.len() as u32;
                Ok(Decoded::Incomplete)
            }
        }
    }
}

/// Puts a line ending after each message.
#[derive(Clone, Copy, Debug)]
pub struct LineEncoder(&'static [u8]);

impl LineEncoder {
    /// Ends lines with `\n`.
    pub const LF: Self = Self(b"\n");
    /// Ends lines with `\r\n`.
    pub const CRLF: Self = Self(b"\r\n");
}

impl Outbound<[u8]> for LineEncoder {
    type In = [u8];

    #[inline]
    fn write<'c>(&mut self, line: &[u8], next: &mut impl Writer<'c, [u8]>) -> Result<()> {
        next.write(line)?;
        write_rest(next, self.0)
    }
}
