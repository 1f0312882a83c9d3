//! Putting a pipeline together, a stage at a time.

use super::chain::{InboundLink, OutboundLink, Tail};
use super::decoder::{Decoder, Decoding};
use super::layout::Depth;
use crate::opaque::opaque_debug;

/// A [`Handler`](crate::Handler) that you build from stages, such as decoders, encoders and
/// timeouts. [The module](super) explains how messages travel through them.
///
/// ```
/// use bareloop::Result;
/// use bareloop::pipeline::{Inbound, LineEncoder, Lines, Next, Pipeline};
///
/// struct Echo;
///
/// impl Inbound<[u8], [u8]> for Echo {
///     type Out = ();
///
///     fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
///         next.write(line)
///     }
/// }
///
/// let handler =
///     || Pipeline::new().decode(Lines::<80>::new()).outbound(LineEncoder::CRLF).inbound(Echo);
///
/// # #[cfg(feature = "sim")] {
/// use bareloop::sim::{Script, SimConfig, Simulation};
///
/// let mut sim = Simulation::new(SimConfig::new());
/// let address = sim.serve(bareloop::ChannelConfig::new(), handler)?;
/// sim.client(Script::connect(address).send("one\ntw").send("o\n").expect("one\r\ntwo\r\n"));
/// sim.run().unwrap();
/// # }
/// # Ok::<(), bareloop::Error>(())
/// ```
#[must_use]
pub struct Pipeline<Stages = Tail> {
    pub(super) stages: Stages,
    pub(super) state: State,
}

/// What a pipeline remembers between callbacks. It is one byte, with values to spare for an
/// `Option`, since every channel pays for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// It has had no input.
    Fresh,
    /// The stages before the first decoder have passed on as many bytes as they were given.
    Even,
    /// They have at times passed on fewer.
    Shrinking,
    /// They have at times passed on more, or nothing can be said of them.
    Growing,
    /// The end of input has come as far as this decoder, and waits for the channel to be reading.
    Ending(Depth),
    /// An error has passed every stage already, and is on its way to `Handler::error`.
    Failed,
}

static_assertions::assert_eq_size!(Option<Option<State>>, u8);

/// A list with `More` in place of its tail.
pub trait Extend<More> {
    type Output;
    fn extend(self, more: More) -> Self::Output;
}

impl<More> Extend<More> for Tail {
    type Output = More;

    fn extend(self, more: More) -> More {
        more
    }
}

impl<More, S, Rest: Extend<More>> Extend<More> for InboundLink<S, Rest> {
    type Output = InboundLink<S, Rest::Output>;

    fn extend(self, more: More) -> Self::Output {
        InboundLink(self.0, self.1.extend(more))
    }
}

impl<More, S, Rest: Extend<More>> Extend<More> for OutboundLink<S, Rest> {
    type Output = OutboundLink<S, Rest::Output>;

    fn extend(self, more: More) -> Self::Output {
        OutboundLink(self.0, self.1.extend(more))
    }
}

type With<Stages, Link> = Pipeline<<Stages as Extend<Link>>::Output>;

impl Pipeline {
    /// Makes a pipeline with no stages. The first stage that you add reads and writes `[u8]`.
    pub const fn new() -> Self {
        Self { stages: Tail, state: State::Fresh }
    }
}

impl Default for Pipeline {
    fn default() -> Self {
        Self::new()
    }
}

impl<Stages> Pipeline<Stages> {
    /// Adds an [`Inbound`](super::Inbound) stage at the tail.
    pub fn inbound<S>(self, stage: S) -> With<Stages, InboundLink<S, Tail>>
    where
        Stages: Extend<InboundLink<S, Tail>>,
    {
        Pipeline { stages: self.stages.extend(InboundLink(stage, Tail)), state: State::Fresh }
    }

    /// Adds an [`Outbound`](super::Outbound) stage at the tail. Later stages write through it.
    pub fn outbound<S>(self, stage: S) -> With<Stages, OutboundLink<S, Tail>>
    where
        Stages: Extend<OutboundLink<S, Tail>>,
    {
        Pipeline { stages: self.stages.extend(OutboundLink(stage, Tail)), state: State::Fresh }
    }

    /// Adds a stage that cuts the input into frames. It takes the messages of the stage before it
    /// as one stream of bytes, so it can follow a stage that changes them, or another decoder. A
    /// pipeline with more than eight decoders does not compile.
    ///
    /// A stage cannot be paused inside a message. If it expands one beyond the decoder's buffer, as
    /// a decompressor can, the decoder delivers frames even while the channel is paused.
    pub fn decode<D: Decoder>(self, decoder: D) -> With<Stages, InboundLink<Decoding<D>, Tail>>
    where
        Stages: Extend<InboundLink<Decoding<D>, Tail>>,
    {
        self.inbound(Decoding(decoder))
    }
}

opaque_debug!([Stages] Pipeline<Stages>);
