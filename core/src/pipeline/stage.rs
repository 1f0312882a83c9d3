//! What a stage is, and what it can do.

use super::layout::Depth;
use crate::channel::{Channel, Gathered};
use crate::error::{Error, Result};
use crate::time::Instant;

/// Names a type of message without naming its lifetime, so that messages can borrow from the input.
///
/// `[u8]` stands for `&[u8]`, and `str` for `&str`. For a type of your own:
///
/// ```
/// struct Command<'a> {
///     key: &'a [u8],
/// }
///
/// impl bareloop::pipeline::Message for Command<'static> {
///     type Of<'a> = Command<'a>;
/// }
/// ```
pub trait Message {
    /// The type of the message itself, which may borrow for `'a`.
    type Of<'a>;

    #[doc(hidden)]
    const MESSAGE_FORM: Form = Form::Other;

    /// The bytes of a message whose form is `Bytes`.
    #[doc(hidden)]
    fn bytes_of_message<'a>(_: Self::Of<'a>) -> &'a [u8] {
        &[]
    }

    /// `None` if the bytes are not a message of this type.
    #[doc(hidden)]
    fn message_of_bytes(_: &[u8]) -> Option<Self::Of<'_>> {
        None
    }
}

/// What the pipeline can tell of a type of message.
pub enum Form {
    Bytes,
    Text,
    Other,
}

impl Message for [u8] {
    type Of<'a> = &'a [u8];
    const MESSAGE_FORM: Form = Form::Bytes;

    fn bytes_of_message<'a>(bytes: Self::Of<'a>) -> &'a [u8] {
        bytes
    }

    fn message_of_bytes(bytes: &[u8]) -> Option<&[u8]> {
        Some(bytes)
    }
}

impl Message for str {
    type Of<'a> = &'a str;
    const MESSAGE_FORM: Form = Form::Text;

    fn message_of_bytes(bytes: &[u8]) -> Option<&str> {
        str::from_utf8(bytes).ok()
    }
}

impl Message for () {
    type Of<'a> = ();
}

/// An event that travels through the inbound stages, from head to tail, and is not a message. Most
/// stand for one of a [`Handler`](crate::Handler)'s callbacks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// The connection is ready.
    Open,
    /// The peer will send no more. If this reaches the tail, the channel is closed.
    EndOfInput,
    /// The channel has become writable, or stopped being so.
    Writability(bool),
    /// An [`IdleTimeout`](super::IdleTimeout) has passed. If this reaches the tail, the channel is
    /// closed after any goodbye that a stage has written, or reset if it is in the middle of a reply.
    Idle,
    /// The time that was given to [`Channel::set_timer`] has come.
    Timer,
    /// A graceful shutdown has begun.
    Shutdown,
    /// The channel has ended, and takes no more writes.
    Closed,
}

/// What the pipeline notes in the course of one callback.
#[derive(Default)]
pub struct Notes {
    /// An error has passed every stage already, and is on its way back to the head.
    pub(super) is_unhandled: bool,
    /// There is no room to hold what waits for the next decoder, so it is to give one frame even if
    /// the channel is not reading.
    pub(super) must_decode: bool,
    /// The framing is lost, and what is left of the input is of no use.
    pub(super) is_spoiled: bool,
    /// While this is `Some`, the writes that reach the head are added to it.
    pub(super) gathered: Option<Gathered>,
    // The head and the holders of a stacked pipeline tell each other the rest.
    /// How many holders there are.
    pub(super) holders: usize,
    /// How many bytes have reached the first holder.
    pub(super) arrived: usize,
    /// The address and the length of the datagram that is being read.
    pub(super) datagram: Option<(usize, usize)>,
    /// The holder at which the end of input waits.
    pub(super) ending: Option<Depth>,
}

pub trait Sealed {
    /// Whether the stages that keep input have it in segments of the channel's buffer.
    const IS_STACKED: bool;
    /// Whether no outbound stage lies between this and the channel.
    const IS_HEAD: bool = false;

    fn notes(&mut self) -> &mut Notes;
}

#[inline(always)]
pub(super) fn is_stacked<S: Sealed>(_: &S) -> bool {
    S::IS_STACKED
}

/// Lets an outbound stage write messages of type `W` on towards the socket. This trait is sealed.
pub trait Writer<'c, W: Message + ?Sized>: Sealed {
    /// Writes a message through the outbound stages before this one. Fails if one of them does, or
    /// as [`Channel::write`] does.
    fn write(&mut self, message: W::Of<'_>) -> Result<()>;

    /// Returns the channel. Bytes that you write straight to it skip every stage.
    fn channel(&mut self) -> &mut Channel<'c>;
}

/// Connects an inbound stage to the rest of its pipeline. The stage can pass messages of type `Out`
/// to the stages after it, and write messages of type `W` towards the socket. This trait is sealed.
///
/// If passing something on fails, no later stage has handled the error, so return it.
pub trait Next<'c, Out: Message + ?Sized, W: Message + ?Sized>: Sealed {
    /// Passes a message to the next stage.
    fn read(&mut self, message: Out::Of<'_>) -> Result<()>;

    /// Passes a notice on.
    fn notice(&mut self, notice: Notice) -> Result<()>;

    /// Passes an error on.
    fn error(&mut self, error: Error) -> Result<()>;

    /// Writes a message through the outbound stages before this one. Fails as [`Writer::write`]
    /// does.
    fn write(&mut self, message: W::Of<'_>) -> Result<()>;

    /// Returns the channel, as [`Writer::channel`] does. All the stages share its one
    /// [timer](Channel::set_timer), so a stage that needs its own implements [`Inbound::deadline`].
    fn channel(&mut self) -> &mut Channel<'c>;
}

/// A stage that takes messages of type `In`, and can write messages of type `W`.
///
/// For each message it can pass on none, one or several. An error that it returns goes to its own
/// [`error`](Self::error), and from there towards the tail. One that no stage handles resets the
/// peer.
pub trait Inbound<In: Message + ?Sized, W: Message + ?Sized> {
    /// The type of the messages that it passes on. For the last stage this is `()`.
    type Out: Message + ?Sized;

    /// The most input that this stage keeps, as for
    /// [`Handler::MAX_KEPT`](crate::Handler::MAX_KEPT). In a stage that takes `[u8]`,
    /// [`Channel::keep`] keeps the end of that stage's own message, wherever the stage is in the
    /// pipeline.
    const MAX_KEPT: usize = 0;

    /// Set this if the stage passes every message on as it is, and does not mind seeing bytes
    /// twice. A decoder behind it can then work on the channel's input in place, with no copy.
    const IS_TRANSPARENT: bool = false;

    /// Set this if the stage's [deadline](Self::deadline) is only a timeout or a heartbeat. The
    /// channel's end then never waits for it.
    const IS_TIMEOUT: bool = false;

    /// Called with each message from the stage before.
    fn read<'c>(
        &mut self,
        message: In::Of<'_>,
        next: &mut impl Next<'c, Self::Out, W>,
    ) -> Result<()>;

    /// Called with each notice. The default passes it on.
    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, Self::Out, W>) -> Result<()> {
        next.notice(notice)
    }

    /// Called when this stage, an earlier one or the socket has failed. Return `Ok` to say that you
    /// have dealt with the error. The default passes it on.
    fn error<'c>(&mut self, error: Error, next: &mut impl Next<'c, Self::Out, W>) -> Result<()> {
        next.error(error)
    }

    /// Returns when the pipeline should call [`Self::timer`], or `None` for never. The pipeline
    /// asks after every callback, and moving the deadline later costs nothing.
    ///
    /// Its timer may write a reply, so the channel does not [end cleanly](crate::Handler::end_of_input)
    /// by itself before that, unless the stage [is a timeout](Self::IS_TIMEOUT). If it is over
    /// 5 s away when the channel has opened, this stage's deadlines count only while they are nearer.
    #[expect(unused_variables, reason = "the name documents the default")]
    fn deadline(&mut self, channel: &Channel<'_>) -> Option<Instant> {
        None
    }

    /// Called when the deadline has come. It must move or clear the deadline.
    #[expect(unused_variables, reason = "the name documents the default")]
    fn timer<'c>(&mut self, next: &mut impl Next<'c, Self::Out, W>) -> Result<()> {
        Ok(())
    }

    /// Later stages have gone on with input that passed this one before the channel paused.
    #[doc(hidden)]
    fn replayed(&mut self, _: &mut Channel<'_>) {}
}

/// A stage that turns the messages that later stages write into messages of type `W`.
pub trait Outbound<W: Message + ?Sized> {
    /// The type of the messages that later stages write.
    type In: Message + ?Sized;

    /// Writes none, one or several messages for `message`. An error goes back to the writer.
    ///
    /// On a datagram channel, all that comes of one inbound stage's write is one datagram.
    fn write<'c>(
        &mut self,
        message: <Self::In as Message>::Of<'_>,
        next: &mut impl Writer<'c, W>,
    ) -> Result<()>;
}
