//! The way from a stage back to the head, which its writes take.
//!
//! It is built from the outbound stages alone, so no inbound stage is ever entered twice.

use core::marker::PhantomData;

use super::stage::{Message, Notes, Outbound, Sealed, Writer};
use crate::channel::{Channel, Gathered, MAX_SEGMENTS};
use crate::error::Result;

/// Names a holder by how many lie between it and the tail. Unlike a number, it leaves values of its
/// byte for the enum around it.
#[derive(Clone, Copy, PartialEq)]
#[rustfmt::skip]
pub enum Depth { D0, D1, D2, D3, D4, D5, D6, D7 }

impl Depth {
    pub(super) const ALL: [Self; MAX_SEGMENTS] =
        [Self::D0, Self::D1, Self::D2, Self::D3, Self::D4, Self::D5, Self::D6, Self::D7];
}

/// What the head and the holders of a stacked pipeline tell each other in one callback.
#[derive(Default)]
pub struct Traffic {
    /// How many holders there are.
    pub(super) holders: usize,
    /// How many bytes have reached the first holder.
    pub(super) arrived: usize,
    /// The address and the length of the datagram that is being read.
    pub(super) datagram: Option<(usize, usize)>,
    /// The holder at which the end of input waits.
    pub(super) ending: Option<Depth>,
}

/// A [`Writer`] that leads to the head.
pub trait Way<'c, W: Message + ?Sized>: Writer<'c, W> {
    fn traffic(&mut self) -> &mut Traffic;

    /// While this is `Some`, what reaches the head is added to it.
    fn datagram(&mut self) -> &mut Option<Gathered>;

    /// Writes a message that does not come from an outbound stage, and so is a whole one.
    fn write_whole(&mut self, message: W::Of<'_>) -> Result<()>;
}

/// Ends a stream to which half a frame has been written, which would make the next frame part of
/// it. A datagram that fails half-way is not sent at all.
pub(super) fn tear(channel: &mut Channel<'_>) {
    if !channel.carries_datagrams() {
        channel.abort();
    }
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

impl<'c, W: Message + ?Sized, S: Outbound<W>, Y: Way<'c, W>> Writer<'c, S::In>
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

impl<'c, W: Message + ?Sized, S: Outbound<W>, Y: Way<'c, W>> Way<'c, S::In>
    for Through<'_, S, Y, W>
{
    #[inline]
    fn traffic(&mut self) -> &mut Traffic {
        self.way.traffic()
    }

    #[inline]
    fn datagram(&mut self) -> &mut Option<Gathered> {
        self.way.datagram()
    }

    #[inline]
    fn write_whole(&mut self, message: <S::In as Message>::Of<'_>) -> Result<()> {
        match self.channel().carries_datagrams() {
            true => self.write_datagram(message),
            false => self.write(message),
        }
    }
}

impl<'c, W: Message + ?Sized, S: Outbound<W>, Y: Way<'c, W>> Through<'_, S, Y, W> {
    #[cold]
    fn write_datagram(&mut self, message: <S::In as Message>::Of<'_>) -> Result<()> {
        *self.datagram() = Some(Gathered::EMPTY);
        let written = self.write(message);
        let datagram = self.datagram().take().unwrap_or(Gathered::EMPTY);
        let sent = written.and_then(|()| self.channel().send_gathered(&datagram));
        self.channel().discard_gathered(datagram);
        sent
    }
}

pub(super) struct Head<'a, 'c, const IS_STACKED: bool> {
    pub(super) channel: &'a mut Channel<'c>,
    pub(super) notes: Notes,
    pub(super) traffic: Traffic,
    datagram: Option<Gathered>,
}

impl<'a, 'c, const IS_STACKED: bool> Head<'a, 'c, IS_STACKED> {
    #[inline]
    pub(super) fn new(channel: &'a mut Channel<'c>) -> Self {
        Self { channel, notes: Notes::default(), traffic: Traffic::default(), datagram: None }
    }
}

/// A datagram is left only if a stage panicked while it was writing that.
impl<const IS_STACKED: bool> Drop for Head<'_, '_, IS_STACKED> {
    #[inline]
    fn drop(&mut self) {
        if let Some(datagram) = self.datagram.take() {
            self.channel.discard_gathered(datagram);
        }
    }
}

impl<const IS_STACKED: bool> Sealed for Head<'_, '_, IS_STACKED> {
    const IS_STACKED: bool = IS_STACKED;

    #[inline]
    fn notes(&mut self) -> &mut Notes {
        &mut self.notes
    }
}

impl<'c, const IS_STACKED: bool> Writer<'c, [u8]> for Head<'_, 'c, IS_STACKED> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.channel.write_or_gather(bytes, &mut self.datagram)
    }

    #[inline]
    fn channel(&mut self) -> &mut Channel<'c> {
        self.channel
    }
}

impl<'c, const IS_STACKED: bool> Way<'c, [u8]> for Head<'_, 'c, IS_STACKED> {
    #[inline]
    fn traffic(&mut self) -> &mut Traffic {
        &mut self.traffic
    }

    #[inline]
    fn datagram(&mut self) -> &mut Option<Gathered> {
        &mut self.datagram
    }

    #[inline(always)]
    fn write_whole(&mut self, bytes: &[u8]) -> Result<()> {
        self.write(bytes)
    }
}
