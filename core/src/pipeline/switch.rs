//! Changing protocol part-way through a connection.

use crate::channel::{Channel, Handler};
use crate::error::{Error, Result};

/// Changes a connection's protocol. It acts as handler `A` until that calls
/// [`Channel::switch_protocol`], and as handler `B` from then on.
///
/// `B` gets `open`, and then all the input that `A` had not used. `A` is not called again, and its
/// timer is cancelled. For a third protocol, make `B` another `Switch`.
///
/// If `A` is a pipeline with several decoders, `B` first gets the bytes that the later decoders had
/// not used. Stages before `A`'s first decoder are given one byte at a time, so that they cannot
/// change bytes that are meant for `B`. [Transparent](super::Inbound::IS_TRANSPARENT) stages avoid
/// that cost.
#[derive(Debug)]
pub struct Switch<A, B> {
    first: Option<A>,
    second: B,
}

impl<A: Handler, B: Handler> Switch<A, B> {
    /// Makes a handler that starts as `first`, and can switch to `second`.
    pub const fn new(first: A, second: B) -> Self {
        Self { first: Some(first), second }
    }

    fn follow(&mut self, channel: &mut Channel<'_>, result: Result<()>) -> Result<()> {
        if result.is_err() || self.first.is_none() || !core::mem::take(&mut channel.is_switching) {
            return result;
        }
        self.first = None;
        channel.forget_handler();
        if Self::MAX_KEPT > 0 {
            channel.undivide_kept();
            channel.replay_kept();
        }
        channel.open_again(|channel| self.second.open(channel))
    }
}

/// Makes a callback in which the protocol can be switched.
#[inline]
fn as_first(
    channel: &mut Channel<'_>,
    callback: impl FnOnce(&mut Channel<'_>) -> Result<()>,
) -> Result<()> {
    let outer = core::mem::replace(&mut channel.may_switch, true);
    let result = callback(channel);
    channel.may_switch = outer;
    result
}

/// Makes a callback to whichever handler has the channel.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $name(&mut self, channel: &mut Channel<'_>, $($argument: $type),*) -> Result<()> {
            let Some(first) = &mut self.first else { return self.second.$name(channel, $($argument),*) };
            let result = as_first(channel, |channel| first.$name(channel, $($argument),*));
            self.follow(channel, result)
        }
    )*};
}

impl<A: Handler, B: Handler> Handler for Switch<A, B> {
    const MAX_KEPT: usize = if A::MAX_KEPT > B::MAX_KEPT { A::MAX_KEPT } else { B::MAX_KEPT };

    forward! {
        open();
        read(bytes: &[u8]);
        writability(writable: bool);
        timer();
        shutdown();
        error(error: Error);
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        if let Some(first) = &mut self.first {
            let result = as_first(channel, |channel| first.end_of_input(channel));
            self.follow(channel, result)?;
            // If it took over just now, no other end will come, unless a pipeline has put it off.
            if self.first.is_some() || !channel.has_input_ended() {
                return Ok(());
            }
        }
        self.second.end_of_input(channel)
    }

    fn write_message(&mut self, channel: &mut Channel<'_>, message: &[u8]) -> Result<()> {
        match &mut self.first {
            Some(first) => first.write_message(channel, message),
            None => self.second.write_message(channel, message),
        }
    }

    fn closed(&mut self, channel: &mut Channel<'_>) {
        match &mut self.first {
            Some(first) => first.closed(channel),
            None => self.second.closed(channel),
        }
    }
}
