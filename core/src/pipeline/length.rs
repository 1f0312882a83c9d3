//! Frames that carry their length.

use super::decoder::{Decoded, Decoder, too_long};
use super::stage::{Outbound, Writer};
use super::way::write_rest;
use crate::error::{Error, ErrorKind, Result};

const fn check_width(width: usize) {
    assert!(matches!(width, 1..=8), "a length prefix is 1 to 8 bytes wide");
}

/// The number at the start of `bytes`. Bytes that have yet to arrive count as zero, which gives the
/// least that it can be.
#[inline]
fn least_length<const WIDTH: usize>(bytes: &[u8], is_little_endian: bool) -> u64 {
    const { check_width(WIDTH) };
    (0..WIDTH).fold(0, |length, at| {
        let at = if is_little_endian { WIDTH - 1 - at } else { at };
        length << 8 | u64::from(bytes.get(at).copied().unwrap_or(0))
    })
}

/// Decodes frames that start with their payload's length, in `WIDTH` big-endian bytes, and gives
/// each payload. For any other form of length there is [`LengthField`].
///
/// A length of more than `MAX` is an error as soon as enough of the prefix has arrived to show it.
#[derive(Clone, Copy, Debug, Default)]
pub struct LengthPrefixed<const MAX: usize, const WIDTH: usize = 4>;

impl<const MAX: usize, const WIDTH: usize> Decoder for LengthPrefixed<MAX, WIDTH> {
    type Frame = [u8];
    const MAX_INPUT: usize = MAX + WIDTH;

    #[inline]
    fn decode<'a>(&mut self, bytes: &'a [u8], _: bool) -> Result<Decoded<&'a [u8]>> {
        LengthField::<MAX, WIDTH>::new().strip(WIDTH).decode_up_to(Self::MAX_INPUT, bytes)
    }
}

/// Decodes frames that have a length of `WIDTH` bytes somewhere in their header. It passes each
/// frame on with its header, unless you [strip](Self::strip) that.
///
/// A frame ends `length + adjustment` bytes after the end of its length field. It is an error, as
/// soon as that is certain, if the whole frame would be longer than `MAX` bytes. It is also an
/// error if the frame would end inside its length field, or inside what is to be stripped.
///
/// ```
/// use bareloop::pipeline::{Decoded, Decoder, LengthField};
///
/// // PostgreSQL: a type, and then a length that counts itself.
/// let mut postgres = LengthField::<1024, 4>::new().offset(1).adjustment(-4);
/// assert_eq!(postgres.decode(b"Z\0\0\0\x05I", false)?, Decoded::Frame(&b"Z\0\0\0\x05I"[..], 6));
///
/// // MySQL: a little-endian length, and then a sequence number that it does not count.
/// let mut mysql = LengthField::<1024, 3>::new().little_endian().adjustment(1).strip(4);
/// assert_eq!(mysql.decode(b"\x02\0\0\x07hi", false)?, Decoded::Frame(&b"hi"[..], 6));
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct LengthField<const MAX: usize, const WIDTH: usize = 4> {
    offset: usize,
    adjustment: isize,
    strip: usize,
    is_little_endian: bool,
}

impl<const MAX: usize, const WIDTH: usize> LengthField<MAX, WIDTH> {
    /// Makes a decoder for a big-endian length that comes first, and counts the bytes after it.
    pub const fn new() -> Self {
        Self { offset: 0, adjustment: 0, strip: 0, is_little_endian: false }
    }

    /// Sets how many bytes of a frame come before its length. The default is 0.
    pub const fn offset(self, bytes: usize) -> Self {
        Self { offset: bytes, ..self }
    }

    /// Sets what to add to the length to get the number of bytes after it. It is negative if the
    /// length counts some of the header. The default is 0.
    pub const fn adjustment(self, bytes: isize) -> Self {
        Self { adjustment: bytes, ..self }
    }

    /// Sets how many bytes to leave off the front of each frame. The default is 0.
    pub const fn strip(self, bytes: usize) -> Self {
        Self { strip: bytes, ..self }
    }

    /// Reads the length with its least significant byte first.
    pub const fn little_endian(self) -> Self {
        Self { is_little_endian: true, ..self }
    }

    /// `most` is the longest frame, with its header.
    #[inline]
    fn decode_up_to<'a>(&self, most: usize, bytes: &'a [u8]) -> Result<Decoded<&'a [u8]>> {
        let header = self.offset.saturating_add(WIDTH);
        if header.max(self.strip) > most {
            return Err(Error::invalid("a LengthField's offset or strip lies beyond its MAX"));
        }
        let field = bytes.get(self.offset..).unwrap_or_default();
        let length = least_length::<WIDTH>(field, self.is_little_endian);
        let end = header as i128 + i128::from(length) + self.adjustment as i128;
        if end > most as i128 {
            return Err(too_long(MAX));
        } else if bytes.len() < header {
            return Ok(Decoded::Incomplete);
        } else if end < header.max(self.strip) as i128 {
            return Err(Error::new(ErrorKind::InvalidData, "a frame is shorter than its header"));
        }
        let end = end as usize;
        Ok(bytes
            .get(self.strip..end)
            .map_or(Decoded::Incomplete, |frame| Decoded::Frame(frame, end)))
    }
}

impl<const MAX: usize, const WIDTH: usize> Decoder for LengthField<MAX, WIDTH> {
    type Frame = [u8];
    const MAX_INPUT: usize = MAX;

    #[inline]
    fn decode<'a>(&mut self, bytes: &'a [u8], _: bool) -> Result<Decoded<&'a [u8]>> {
        self.decode_up_to(MAX, bytes)
    }
}

/// Writes each message's length before it, in `WIDTH` bytes. The length is big-endian, unless you
/// call [`little_endian`](Self::little_endian).
#[derive(Clone, Copy, Debug, Default)]
pub struct LengthEncoder<const WIDTH: usize = 4>;

impl<const WIDTH: usize> LengthEncoder<WIDTH> {
    /// Returns an encoder that writes the length's least significant byte first.
    pub const fn little_endian(self) -> impl Outbound<[u8], In = [u8]> + Copy + Send + Sync {
        LittleEndian::<WIDTH>
    }
}

#[derive(Clone, Copy)]
struct LittleEndian<const WIDTH: usize>;

#[inline]
fn write_frame<'c, const WIDTH: usize>(
    payload: &[u8],
    is_little_endian: bool,
    next: &mut impl Writer<'c, [u8]>,
) -> Result<()> {
    const { check_width(WIDTH) };
    let mut length = (payload.len() as u64).to_be_bytes();
    let (excess, prefix) = length.split_at_mut(8 - WIDTH);
    if excess.iter().any(|byte| *byte != 0) {
        return Err(Error::invalid("a message is too long for its length prefix"));
    } else if is_little_endian {
        prefix.reverse();
    }
    next.write(prefix)?;
    write_rest(next, payload)
}

impl<const WIDTH: usize> Outbound<[u8]> for LengthEncoder<WIDTH> {
    type In = [u8];

    #[inline]
    fn write<'c>(&mut self, payload: &[u8], next: &mut impl Writer<'c, [u8]>) -> Result<()> {
        write_frame::<WIDTH>(payload, false, next)
    }
}

impl<const WIDTH: usize> Outbound<[u8]> for LittleEndian<WIDTH> {
    type In = [u8];

    #[inline]
    fn write<'c>(&mut self, payload: &[u8], next: &mut impl Writer<'c, [u8]>) -> Result<()> {
        write_frame::<WIDTH>(payload, true, next)
    }
}
