//! Writing a message to another channel through that channel's handler, and so through its stages.
//!
//! Invariant: a message is written whole, or not at all, or its channel is reset.

use core::any::Any;
use core::cell::RefCell;

use super::write::CLOSED;
use crate::channel::api::Channel;
use crate::channel::connection::AnyTable;
use crate::channel::handler::Handler;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{Burst, Handlers, Lent};
use crate::guard::guard;
use crate::memory::FixedVec;

const BUSY: Error = Error::invalid(
    "a message cannot be written to a handler that is running, or from an outbound stage",
);

/// Every handler but the one that is running: those before it in the table, and those after.
pub(in crate::channel) struct Others<'a, H>(RefCell<[&'a mut [Option<H>]; 2]>);

impl<'a, H> Others<'a, H> {
    /// The handler at `index`, if there is one, and the rest.
    #[inline(always)]
    pub(in crate::channel) fn split(
        handlers: &'a mut [Option<H>],
        index: u32,
    ) -> Option<(&'a mut H, Self)> {
        let (before, rest) = handlers.split_at_mut_checked(index as usize)?;
        let (own, after) = rest.split_first_mut()?;
        Some((own.as_mut()?, Self(RefCell::new([before, after]))))
    }
}

impl<H> Others<'_, H> {
    fn with<R>(&self, index: u32, action: impl FnOnce(Option<&mut Option<H>>) -> R) -> R {
        let ([before, after], index) = (&mut *self.0.borrow_mut(), index as usize);
        action(match index.checked_sub(before.len() + 1) {
            Some(later) => after.get_mut(later),
            None => before.get_mut(index),
        })
    }
}

impl<H: Handler> Handlers for Others<'_, H> {
    fn write_messages(
        &self,
        target: (Lent<'_>, &mut dyn Any, u32),
        burst: &mut Burst<'_>,
    ) -> Result<()> {
        self.with(target.2, |handler| call(handler, target, burst))
    }

    fn set(&self, index: u32, handler: &mut dyn Any) -> bool {
        self.with(index, |place| set(place, handler))
    }
}

impl<H: Handler> Handlers for RefCell<FixedVec<Option<H>>> {
    fn write_messages(
        &self,
        target: (Lent<'_>, &mut dyn Any, u32),
        burst: &mut Burst<'_>,
    ) -> Result<()> {
        call(self.borrow_mut().get_mut(target.2 as usize), target, burst)
    }

    fn set(&self, index: u32, handler: &mut dyn Any) -> bool {
        set(self.borrow_mut().get_mut(index as usize), handler)
    }
}

fn set<H: Handler>(place: Option<&mut Option<H>>, given: &mut dyn Any) -> bool {
    place.zip(H::take_from(given)).map(|(place, handler)| *place = Some(handler)).is_some()
}

fn call<H: Handler>(
    handler: Option<&mut Option<H>>,
    (mut service, scheduler, index): (Lent<'_>, &mut dyn Any, u32),
    Burst { messages, stage }: &mut Burst<'_>,
) -> Result<()> {
    match (handler, service.get::<dyn AnyTable>(), scheduler.downcast_mut()) {
        (Some(Some(handler)), Some(host), Some(scheduler)) => {
            let mut channel =
                Channel { is_foreign: true, stage, ..Channel::new(host, scheduler, index) };
            let write = || {
                while let Some(message) = messages.split_off_first() {
                    handler.write_message(&mut channel, message)?;
                    if channel.stage.is_empty() {
                        return Ok(());
                    }
                }
                // This queues what is staged.
                channel.connection();
                Ok(())
            };
            guard(write).flatten()
        }
        _ => Err(BUSY),
    }
}

impl Channel<'_> {
    /// Writes a message to another channel through that channel's
    /// [handler](Handler::write_message). A pipeline passes it through all of its outbound stages,
    /// which [`Self::write`] does not. Use it on a channel that you got from a
    /// [`Context`](crate::Context), or as a [partner](Self::partner).
    ///
    /// # Errors
    /// - Any error from the stages or from [`Self::write`]. If a part of the message had been
    ///   written by then, the channel is also reset.
    /// - `NotConnected` if the channel's handler has not yet seen `open`.
    /// - `InvalidInput` if that handler is the one that is running, since it must write its own
    ///   messages, or if another message is being written.
    pub fn write_message(&mut self, message: &[u8]) -> Result<()> {
        self.write_messages(&mut Burst { messages: &[message], stage: &mut [] })
    }

    pub(in crate::channel) fn write_messages(&mut self, burst: &mut Burst<'_>) -> Result<()> {
        let (handlers, index) = (self.handlers.ok_or(BUSY)?, self.index);
        let mut connection = self.connection();
        if connection.must_skip() && connection.state.takes_output() {
            connection.skip_message();
            return Ok(());
        }
        let state = connection.state;
        if state.writes.are_closed() {
            return Err(CLOSED);
        } else if state.life.is_connecting() || state.flags.any(Flags::NEW) {
            return Err(Error::new(ErrorKind::NotConnected, "the channel has yet to open"));
        }
        let (queued, had_progressed) = (state.queued(), state.flags.take(Flags::PROGRESSED));
        let outcome = handlers.write_messages((self.host.lend(), self.scheduler, index), burst);
        let mut connection = self.connection();
        let state = &mut *connection.state;
        let has_written = state.flags.any(Flags::PROGRESSED) || state.queued() != queued;
        if had_progressed {
            state.flags.insert(Flags::PROGRESSED);
        }
        if outcome.is_err_and(|error| has_written || error.kind() == ErrorKind::Panicked) {
            connection.give_up_after_panic();
        }
        outcome
    }
}
