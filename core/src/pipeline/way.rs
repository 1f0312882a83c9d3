//! The way from a stage back to the head, which its writes take.
//!
//! It is built from the outbound stages alone, so no inbound stage is ever entered twice.

use core::marker::PhantomData;

use super::stage::{Message, Notes, Outbound, Sealed, Writer};
use crate::channel::{Channel, Gathered};
use crate::error::Result;

/// Writes a message that does not come from an outbound stage, and so is a whole one.
#[inline(always)]
pub(super) fn write_whole<'c, W: Message + ?Sized, Y: Writer<'c, W>>(
    way: &mut Y,
    message: W::Of<'_>,
) -> Result<()> {
    match !Y::IS_HEAD && way.channel().carries_datagrams() {
        true => write_datagram(way, message),
        false => way.write(message),
    }
}

/// Sends all that the outbound stages make of a message as one datagram.
#[cold]
fn write_datagram<'c, W: Message + ?Sized>(
    way: &mut impl Writer<'c, W>,
    message: W::Of<'_>,
) -> Result<()> {
    way.notes().gathered = Some(Gathered::EMPTY);
    let written = way.write(message);
    let datagram = way.notes().gathered.take().unwrap_or(Gathered::EMPTY);
    let sent = written.and_then(|()| way.channel().send_gathered(&datagram));
    way.channel().discard_gathered(datagram);
    sent
}

/// Writes the rest of a frame. If that fails it ends a stream, since the next frame would become part of
/// this one. A datagram that fails half-way is not sent at all.
#[inline]
pub(super) fn write_rest<'c>(way: &mut impl Writer<'c, [u8]>, rest: &[u8]) -> Result<()> {
    let Err(error) = way.write(rest) else { return Ok(()) };
    if !way.channel().carries_datagrams() {
        way.channel().abort();
    }
    Err(error)
}

/// The way to the head through one more outbound stage.
pub(super) struct Through<'a, S, Y, W: ?Sized> {
    stage: &'a mut S,
    way: &'a mut Y,
    takes: PhantomData<W>,
}

impl<'a, S, Y, W: ?Sized> Through<'a, S, Y, W> {
    #[inline]
    pub(super) fn new(stage: &'a mut S, way: &'a mut Y) -> Self {
        Self { stage, way, takes: PhantomData }
    }
}

impl<S, Y: Sealed, W: ?Sized> Sealed for Through<'_, S, Y, W> {
    const IS_STACKED: bool = Y::IS_STACKED;

    #[inline]
    fn notes(&mut self) -> &mut Notes {
        self.way.notes()
    }
}

impl<'c, W: Message + ?Sized, S: Outbound<W>, Y: Writer<'c, W>> Writer<'c, S::In>
    for Through<'_, S, Y, W>
{
    #[inline]
    fn write(&mut self, message: <S::In as Message>::Of<'_>) -> Result<()> {
        self.stage.write(message, self.way)
    }

    #[inline]
    fn channel(&mut self) -> &mut Channel<'c> {
        self.way.channel()
    }
}

pub(super) struct Head<'a, 'c, const IS_STACKED: bool> {
    pub(super) channel: &'a mut Channel<'c>,
    pub(super) notes: Notes,
}

impl<'a, 'c, const IS_STACKED: bool> Head<'a, 'c, IS_STACKED> {
    #[inline]
    pub(super) fn new(channel: &'a mut Channel<'c>) -> Self {
        Self { channel, notes: Notes::default() }
    }
}

/// A datagram is left only if a stage panicked while it was writing that.
impl<const IS_STACKED: bool> Drop for Head<'_, '_, IS_STACKED> {
    #[inline]
    fn drop(&mut self) {
        if let Some(datagram) = self.notes.gathered.take() {
            self.channel.discard_gathered(datagram);
        }
    }
}

impl<const IS_STACKED: bool> Sealed for Head<'_, '_, IS_STACKED> {
    const IS_STACKED: bool = IS_STACKED;
    const IS_HEAD: bool = true;

    #[inline]
    fn notes(&mut self) -> &mut Notes {
        &mut self.notes
    }
}

impl<'c, const IS_STACKED: bool> Writer<'c, [u8]> for Head<'_, 'c, IS_STACKED> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.channel.write_or_gather(bytes, &mut self.notes.gathered)
    }

    #[inline]
    fn channel(&mut self) -> &mut Channel<'c> {
        self.channel
    }
}
