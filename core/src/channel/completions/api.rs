//! Asking for a completion: a callback, a future, or the release of a lent buffer.

use core::ops::Range;

use super::progress::free_abandoned;
use super::store::{Bytes, Complete, Milestone, Payload};
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::handle::refusal::Refusal;
use crate::channel::output::write::CLOSED;
use crate::error::Result;
use crate::event_loop::{ChannelFuture, Context, Promise, TaskResult};
use crate::io::Output;
use crate::memory::{Inline, check_capture};
use crate::sync::Rejected;

/// Ready-made completions for [`Channel::when`].
pub mod listeners {
    use super::{Channel, Result};

    /// Closes the channel, whatever the outcome.
    pub fn close(channel: &mut Channel<'_>, _: Result<()>) {
        channel.close();
    }

    /// Closes the channel if the outcome is an error.
    pub fn close_on_failure(channel: &mut Channel<'_>, outcome: Result<()>) {
        if outcome.is_err() {
            channel.close();
        }
    }

    /// Passes an error to [`Handler::error`](crate::Handler::error).
    pub fn fire_error_on_failure(_: &mut Channel<'_>, outcome: Result<()>) -> Result<()> {
        outcome
    }
}

impl<F: FnOnce(&mut Channel<'_>, Result<()>) -> R, R: TaskResult> Complete for Option<F> {
    fn complete(
        &mut self,
        context: &mut Context<'_>,
        index: u32,
        outcome: Result<()>,
    ) -> Result<()> {
        let parts = self.take().zip(Channel::listed(context, index));
        parts
            .map_or(Ok(()), |(callback, mut channel)| callback(&mut channel, outcome).into_result())
    }
}

impl Complete for Promise {
    fn complete(&mut self, context: &mut Context<'_>, _: u32, outcome: Result<()>) -> Result<()> {
        Promise::complete(self, context, outcome)
    }

    fn is_abandoned(&self) -> bool {
        Promise::is_abandoned(self)
    }
}

impl Channel<'_> {
    /// Has `promise` completed at `milestone`, or now with the reason why it cannot wait.
    pub(crate) fn promise(&mut self, milestone: Milestone, mut promise: Promise) -> Result<()> {
        if let Err(error) = self.connection().check_room_for_completion() {
            return promise.complete(&mut self.context(), Err(error));
        }
        promise.on_abandon((free_abandoned, self.own_id().key));
        if !promise.is_abandoned() {
            self.connection().add_completion(Payload::Callback(milestone, Inline::new(promise)));
        }
        Ok(())
    }

    /// Calls `listener` exactly once: with `Ok` when the channel reaches `milestone`, or with an
    /// error when it no longer can.
    ///
    /// `listener` always runs later, never inside this call. If it returns an error, that goes to
    /// [`Handler::error`](crate::Handler::error).
    ///
    /// Fails with `Full` if the channel has used its share of
    /// [`max_marks`](crate::ChannelConfig::max_marks). It also fails once the loop is freeing the
    /// channel.
    ///
    /// ```
    /// use bareloop::{Channel, Milestone, Result, listeners};
    ///
    /// fn reply_and_close(channel: &mut Channel<'_>) -> Result<()> {
    ///     channel.write(b"goodbye\n")?;
    ///     channel.when(Milestone::Written, listeners::close)
    /// }
    /// ```
    pub fn when<F, R>(&mut self, milestone: Milestone, listener: F) -> Result<()>
    where
        F: FnOnce(&mut Channel<'_>, Result<()>) -> R + 'static,
        R: TaskResult,
    {
        check_capture::<F>();
        let has_room = self.connection().check_room_for_completion();
        has_room.map_err(|error| self.scheduler.refuse((), error))?;
        self.connection().add_completion(Payload::Callback(milestone, Inline::new(Some(listener))));
        Ok(())
    }

    /// Returns a future, for another thread, that completes when the channel reaches `milestone`.
    ///
    /// Fails as [`Self::when`] does, and with `Full` if `max_futures` are in use.
    pub fn future(&mut self, milestone: Milestone) -> Result<ChannelFuture> {
        let (promise, future) = Promise::of_milestone(&self.scheduler.handle)?;
        self.connection().check_room_for_completion()?;
        self.promise(milestone, promise)?;
        Ok(future)
    }

    /// Writes a buffer of any length without copying it, and drops it once it is sent. Its bytes go
    /// through the channel's transport, but not through a pipeline's stages.
    ///
    /// The buffer can be a `&'static [u8]`, a `Vec`, an `Arc<[u8]>`, or any other `AsRef<[u8]>`
    /// whose type is at most 64 bytes. If the channel has used its share of `max_marks`, the bytes
    /// are copied instead.
    ///
    /// # Errors
    /// The buffer is handed back if the output is closed, or if it has to be copied and there is no room
    /// for that. A task or a timer also gets it back beyond
    /// [`max_backlog`](crate::ChannelConfig::max_backlog). The peer is then reset, unless you [take the
    /// buffer back](Rejected::into_inner).
    pub fn write_buffer<B: AsRef<[u8]> + 'static>(&mut self, buffer: B) -> Result<(), Rejected<B>> {
        check_capture::<B>();
        let (is_in_job, is_foreign, mut connection) =
            (self.scheduler.is_in_job, self.is_foreign, self.connection());
        if connection.state.writes.are_closed() {
            return Err(Rejected::new(buffer, CLOSED));
        }
        let lend = |connection: &mut Connection<'_>, verdict: Result<()>| match verdict {
            Ok(()) => connection.lend(buffer, is_foreign),
            Err(error) => Err(Rejected::new(buffer, error)),
        };
        let outcome = if is_foreign {
            connection.write_for_other(is_in_job, lend)
        } else {
            lend(&mut connection, Ok(()))
        };
        let (handle, index) = (&connection.shared.ledger.handle, connection.index);
        outcome.map_err(|it| it.leaving(Refusal::new(handle, handle.accounts().key(index), None)))
    }
}

impl Connection<'_> {
    /// Takes a buffer into the output, or copies it if there is no place for it.
    pub(in crate::channel) fn lend<B: AsRef<[u8]> + 'static>(
        &mut self,
        buffer: B,
        is_foreign: bool,
    ) -> Result<(), Rejected<B>> {
        self.heed_news();
        let len = buffer.as_ref().len();
        let can_copy = self.state.output.len() + len <= self.shared.config.max_output as usize;
        let must_copy = self.is_datagram() || self.state.writes.are_closed();
        if must_copy
            || can_copy && self.has_its_share(0)
            || self.check_room_for_completion().is_err()
        {
            return self
                .offer(buffer.as_ref(), is_foreign)
                .map_err(|error| Rejected::new(buffer, error));
        }
        self.add_buffer(0..len, Inline::new(buffer));
        Ok(())
    }

    pub(in crate::channel) fn add_buffer(
        &mut self,
        range: Range<usize>,
        buffer: Inline<dyn Bytes>,
    ) {
        self.status.output.note(Output::Whole);
        self.add_completion(Payload::Buffer(range, buffer));
        self.note_congestion();
    }
}
