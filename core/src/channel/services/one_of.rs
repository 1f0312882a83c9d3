//! The handler of a loop with several services: that of whichever service the channel belongs to.

use core::any::Any;

use crate::channel::api::Channel;
use crate::channel::handler::Handler;
use crate::channel::transport::column::{Needs, Pair};
use crate::error::{Error, Result};

/// The handler of an empty list.
pub enum Never {}

impl Handler for Never {
    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        match *self {}
    }
}

pub enum OneOf<A, B> {
    Earlier(A),
    Last(B),
}

impl<A: Handler, B: Handler> Pair for OneOf<A, B> {
    const NEEDS: [Option<Needs>; 2] = [A::TRANSPORTS, B::TRANSPORTS];
}

impl<A: Handler, B: Handler + 'static> Handler for OneOf<A, B> {
    const MAX_KEPT: usize = if A::MAX_KEPT > B::MAX_KEPT { A::MAX_KEPT } else { B::MAX_KEPT };
    const TRANSPORTS: Option<Needs> = Needs::of_both::<Self>();

    fn take_from(given: &mut dyn Any) -> Option<Self> {
        match given.downcast_mut::<Option<B>>() {
            Some(own) => own.take().map(Self::Last),
            None => A::take_from(given).map(Self::Earlier),
        }
    }

    fn prepare(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.prepare(channel),
            Self::Last(handler) => handler.prepare(channel),
        }
    }

    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.open(channel),
            Self::Last(handler) => handler.open(channel),
        }
    }

    #[inline]
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.read(channel, bytes),
            Self::Last(handler) => handler.read(channel, bytes),
        }
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.end_of_input(channel),
            Self::Last(handler) => handler.end_of_input(channel),
        }
    }

    fn writability(&mut self, channel: &mut Channel<'_>, writable: bool) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.writability(channel, writable),
            Self::Last(handler) => handler.writability(channel, writable),
        }
    }

    fn write_message(&mut self, channel: &mut Channel<'_>, message: &[u8]) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.write_message(channel, message),
            Self::Last(handler) => handler.write_message(channel, message),
        }
    }

    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.timer(channel),
            Self::Last(handler) => handler.timer(channel),
        }
    }

    fn shutdown(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.shutdown(channel),
            Self::Last(handler) => handler.shutdown(channel),
        }
    }

    fn error(&mut self, channel: &mut Channel<'_>, error: Error) -> Result<()> {
        match self {
            Self::Earlier(handler) => handler.error(channel, error),
            Self::Last(handler) => handler.error(channel, error),
        }
    }

    fn closed(&mut self, channel: &mut Channel<'_>) {
        match self {
            Self::Earlier(handler) => handler.closed(channel),
            Self::Last(handler) => handler.closed(channel),
        }
    }
}
