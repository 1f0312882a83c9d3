//! Cutting a stream of bytes into frames.

use super::stage::{Inbound, Message, Next, is_stacked};
use crate::error::{Error, ErrorKind, Result};

/// What a [`Decoder`] found at the start of its input.
#[derive(Debug, Eq, PartialEq)]
pub enum Decoded<T> {
    /// A frame, and how many bytes of input it used. That must be at least one.
    Frame(T, usize),
    /// This many bytes are to be dropped without making a frame. It must be at least one.
    Skip(usize),
    /// More bytes are needed.
    Incomplete,
}

/// Finds frames in a stream of bytes. Add one to a pipeline with
/// [`Pipeline::decode`](super::Pipeline::decode).
///
/// The pipeline keeps an incomplete frame until more arrives, and stops decoding while the channel
/// is paused or not writable. After an error nobody knows where the next frame starts, so later
/// stages get the error and the channel is then closed. On a datagram channel each datagram is
/// decoded by itself.
pub trait Decoder {
    /// The type of the frames that it finds.
    type Frame: Message + ?Sized;

    /// The most bytes that the decoder needs to see in order to return a frame or an error.
    const MAX_INPUT: usize;

    /// Looks for a frame at the start of `bytes`, which is never empty. `at_end` is true if no more
    /// bytes will come. Return an error if the bytes break the protocol.
    ///
    /// After `Incomplete` the decoder gets the same bytes again with more behind them, so it can
    /// remember how far it has looked.
    fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        at_end: bool,
    ) -> Result<Decoded<<Self::Frame as Message>::Of<'a>>>;
}

pub(super) const fn too_long(max: usize) -> Error {
    Error::too_long("a frame is too long: the limit in bytes", max as u32)
}

pub struct Decoding<D>(pub(super) D);

impl<D: Decoder, W: Message + ?Sized> Inbound<[u8], W> for Decoding<D> {
    type Out = D::Frame;
    const MAX_KEPT: usize = D::MAX_INPUT;

    #[inline]
    fn read<'c>(&mut self, mut bytes: &[u8], next: &mut impl Next<'c, D::Frame, W>) -> Result<()> {
        let at_end = next.channel().is_input_ending();
        let is_stacked = is_stacked(next);
        if is_stacked && next.notes().is_spoiled {
            // It may remember how far it has looked, and the next datagram starts afresh.
            let _ = self.0.decode(bytes, at_end);
            return Ok(());
        }
        let mut must_decode = is_stacked && core::mem::take(&mut next.notes().must_decode);
        while !(bytes.is_empty() || is_stacked && next.notes().is_spoiled) {
            if !next.channel().is_reading() && !core::mem::take(&mut must_decode) {
                next.channel().keep(bytes.len())?;
                next.channel().replay_kept();
                break;
            }
            let error = match self.0.decode(bytes, at_end) {
                Ok(Decoded::Frame(frame, used)) if (1..=bytes.len()).contains(&used) => {
                    bytes = &bytes[used..];
                    next.read(frame)?;
                    continue;
                }
                Ok(Decoded::Skip(used)) if (1..=bytes.len()).contains(&used) => {
                    bytes = &bytes[used..];
                    continue;
                }
                Ok(Decoded::Incomplete) if at_end => {
                    Error::new(ErrorKind::InvalidData, "the input ended inside a frame")
                }
                Ok(Decoded::Incomplete) if bytes.len() < D::MAX_INPUT => {
                    return next.channel().keep(bytes.len());
                }
                Ok(Decoded::Incomplete) => too_long(D::MAX_INPUT),
                Ok(_) => Error::invalid("a decoder used no bytes, or more than it was given"),
                Err(error) => error,
            };
            next.notes().is_spoiled = true;
            // Unhandled, it ends the channel by itself.
            next.error(error)?;
            next.channel().close_unless_datagram();
            break;
        }
        Ok(())
    }
}
