//! The callbacks of a connection.

use super::api::Channel;
use super::transport::column::Needs;
use crate::error::{Error, Result};

/// Your code for one connection. Each channel has its own handler and calls it on one thread, so
/// the handler's fields can hold that connection's state.
///
/// Only [`read`](Self::read) is required. [`open`](Self::open) is called first, unless a connect
/// fails, and [`closed`](Self::closed) last. What a callback writes is sent when it returns. If a
/// callback returns an error, that goes to [`error`](Self::error).
///
/// ```
/// use std::io::{Read, Write};
///
/// use bareloop::{Channel, Handler, Result, Server};
///
/// struct Echo;
///
/// impl Handler for Echo {
///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
///         channel.write(bytes)
///     }
/// }
///
/// let server = Server::bind("127.0.0.1:0")?.serve(|| Echo)?;
///
/// let mut client = std::net::TcpStream::connect(server.handle().local_address().to_string())?;
/// let mut reply = [0; 5];
/// client.write_all(b"hello")?;
/// client.read_exact(&mut reply)?;
/// assert_eq!(&reply, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Handler {
    /// The most input, in bytes, that this handler needs [`Channel::keep`] to hold. The default of
    /// zero means that it keeps none.
    ///
    /// The loop reserves this much for each channel, or one chunk if that is more. Above 16 KiB,
    /// channels may [share](crate::ChannelConfig::shared_inputs) their buffers instead. A buffer's
    /// pages are touched only when it is used.
    const MAX_KEPT: usize = 0;

    /// The memory for transports, which only [`Over`](crate::transport::Over) asks for.
    #[doc(hidden)]
    const TRANSPORTS: Option<Needs> = None;

    /// Comes before anything is sent or received, if the handler has asked for that memory.
    #[doc(hidden)]
    fn prepare(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        Ok(())
    }

    /// Takes the handler out of an `Option`, if this type has room for it.
    #[doc(hidden)]
    fn take_from(given: &mut dyn core::any::Any) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Called when the connection is ready, before any input. The default does nothing.
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        Ok(())
    }

    /// Called when input has arrived. On a stream, `bytes` may be a part of a message, or several.
    /// There is always [room](Channel::room) to write the new bytes back, or on to the channel's
    /// [partner](Channel::pair).
    ///
    /// On a datagram channel `bytes` is one datagram, and each write is one datagram to its sender.
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()>;

    /// Called when the peer will send no more. It may still be reading.
    ///
    /// The default [closes](Channel::close) the channel once nothing is left that could add to its
    /// reply. It waits while the handler has [paused](Channel::pause_reading), or is writing from
    /// [`writability`](Self::writability) or from completions, and for a [partner](Channel::pair). It
    /// also waits for all that the channel's callbacks have started, and for whatever that starts in
    /// turn: posts, timers, watches, jobs, a port's operations, [handles](Channel::handle) and other
    /// channels. Three things are no part of a reply:
    ///
    /// - Work that is [detached](crate::Context::detached).
    /// - What belongs to the whole connection: a [timeout](Channel::set_timer) of over 5 s that `open`
    ///   sets, a pipeline's timeout stages, and the handles from `open` once they have been silent for 2 s.
    /// - A loop's timer of over 5 s, if the channel has no tag, and has never given out its
    ///   [id](Channel::id) or a handle.
    ///
    /// If such work or anything unrelated is going to answer, pause the channel until it has.
    ///
    /// The wait has no time limit, and keep-alive ends it if the peer has left. But a TCP peer whose
    /// reply is silent is reset when its slot is needed: when a client waits for one, or when a loop
    /// that makes connections is seven eighths full. It is then given 5 s if the channel is paused or a
    /// timer is that near, and otherwise 1 s at most. It is given 5 s too if you override this call, and
    /// leave a channel open that has no partner.
    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.close_when_done();
        Ok(())
    }

    /// Called when [`Channel::is_writable`] has changed. Whenever that has been false, a call with
    /// `writable` set to true follows once there is room again. The default does nothing.
    fn writability(&mut self, channel: &mut Channel<'_>, writable: bool) -> Result<()> {
        Ok(())
    }

    /// Called when another channel, a task or another thread has [a
    /// message](Channel::write_message) for this channel's peer. The default writes it as it is,
    /// and a [pipeline](crate::pipeline) passes it through its outbound stages.
    ///
    /// A handler that wraps a pipeline must forward this call. If it does not, and so would skip the
    /// encoders, the default fails. An error goes back to whoever wrote the message, and not to [`error`](Self::error).
    fn write_message(&mut self, channel: &mut Channel<'_>, message: &[u8]) -> Result<()> {
        let skipped =
            Error::invalid("a handler that wraps a pipeline must forward write_message to it");
        let is_encoded = channel.host.peek(channel.index).state.is_encoded;
        if is_encoded { Err(skipped) } else { channel.write(message) }
    }

    /// Called when the time set with [`Channel::set_timer`] has come. The default does nothing.
    ///
    /// A pipeline's timeouts come through this call too. If a handler wraps one and does not forward
    /// the call, that is an [error](Self::error).
    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        Ok(())
    }

    /// Called when a [graceful shutdown](crate::Handle::shutdown) has begun. The default does
    /// nothing, which leaves the loop to close the channel once it is idle.
    fn shutdown(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        Ok(())
    }

    /// Called when another callback has returned an error, or the socket has failed.
    ///
    /// To deal with it, write to the channel or close it, and return `Ok`. If you only return `Ok`
    /// the channel stays open, but the loop will not end it cleanly before your next write. If you
    /// return an error, it goes to the loop's error hook and the peer is reset, unless the channel had been
    /// [closed](Channel::close) or is a datagram channel. If the socket itself failed, the channel
    /// closes whatever you return, after delivering the input that the kernel still held, unless it
    /// is paused.
    ///
    /// The default treats every error as unhandled, but does not report a
    /// [disconnect](Error::is_disconnect) to the hook, since those are routine.
    fn error(&mut self, channel: &mut Channel<'_>, error: Error) -> Result<()> {
        if !error.is_disconnect() {
            return Err(error);
        }
        channel.give_up();
        Ok(())
    }

    /// Called last, when the channel has ended for any reason. It takes no more writes. The default
    /// does nothing.
    ///
    /// A repeating timer or a watch that the channel started ends after two runs that look for this
    /// channel and no other. A timer that runs once and a port's operation go on, so cancel those
    /// here. A connection that a request opened is reset if that request's peer fails, unless it
    /// has been closed or has dealt with another channel.
    fn closed(&mut self, channel: &mut Channel<'_>) {}
}
