//! Writes to other channels. Each is taken, and judged when its callback ends.
//!
//! Invariant: a channel that a writer waits for has a [`Hold`], so it catches up, stalls or closes, and
//! each of those ends the wait.

use super::state::{Hold, LagPolicy, Wait};
use crate::channel::api::Channel;
use crate::channel::connection::{AnyTable, Connection};
use crate::channel::state::Flags;
use crate::channel::table::Table;
use crate::error::{Error, Result};
use crate::io::Output;
use crate::observe::Shortage;
use crate::sys::Platform;

/// In `State::awaited`, this says that the other bits stand for every channel whose index leaves that
/// remainder. A writer that is woken by the wrong one only writes once more.
const SEVERAL: u32 = 1 << 31;

fn bits(awaited: u32) -> u32 {
    if awaited & SEVERAL == 0 { SEVERAL | 1 << (awaited % 31) } else { awaited }
}

impl Connection<'_> {
    /// The backlog at which it has to pay. Laggards leave half of the pool to others.
    fn backlog_limit(&self) -> usize {
        let (chunks, config) = (&self.shared.chunks, &self.shared.config);
        if chunks.free < chunks.size / 2 { config.far_behind() } else { config.backlog() }
    }

    /// Makes a write for a task, or for another channel's handler. One that `can_retry` is refused where
    /// another would make the channel pay.
    pub(in crate::channel) fn write_for_other<T, E>(
        &mut self,
        can_retry: bool,
        write: impl FnOnce(&mut Self, Result<()>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (queued, before, most) =
            (self.state.queued(), self.backlog(), self.shared.config.max_output as usize);
        let laggard = self.shared.lags.get(self.index as usize).and_then(|lag| lag.laggard);
        // One callback could otherwise take the whole pool.
        let is_refused = before > self.backlog_limit()
            && (can_retry || laggard.is_some_and(|(_, start)| before > start + most));
        let refusal = Error::full(
            "the peer is too far behind: max_backlog",
            self.shared.config.backlog() as u32,
        );
        let pooled = self.state.output.len();
        let written = write(self, if is_refused { Err(refusal) } else { Ok(()) })?;
        self.note_write_for_other(self.state.output.len().saturating_sub(pooled));
        let writer = self.shared.accounts().worker();
        self.shared.accounts().note_write(writer, self.index);
        // What a channel has started is part of its own reply.
        if writer != self.index {
            let foreign = (self.state.foreign as usize).min(queued)
                + self.state.queued().saturating_sub(queued);
            self.state.foreign = foreign.min(u32::MAX as usize) as u32;
        }
        let (is_behind, pressure) =
            (self.state.queued() > self.shared.config.far_behind(), &mut self.shared.pressure);
        if pressure.is_metered {
        } else if !is_behind {
            pressure.has_prompt_target |= writer != self.index;
        } else if laggard.is_none() {
            let next = pressure.first_laggard.replace(self.index);
            self.shared.lags.reach(self.index).laggard = Some((next, before));
        }
        Ok(written)
    }

    pub(in crate::channel) fn skip_message(&mut self) {
        self.shared.lags.reach(self.index).skipped += 1;
        self.state.flags.insert(Flags::WRITABILITY_CHANGED);
    }

    /// Whether the next message that somebody writes to it is to be skipped.
    pub(in crate::channel) fn must_skip(&self) -> bool {
        self.state.policy == LagPolicy::Skip
            && !self.shared.pressure.is_metered
            && self.backlog() > self.shared.config.far_behind()
    }
}

impl dyn AnyTable + '_ {
    /// Judges what has been written to other channels since this was last called. `writer` is the channel
    /// whose handler has done that, if any.
    pub(in crate::channel) fn judge_writes(&mut self, writer: Option<u32>) {
        let pressure = &mut self.shared().pressure;
        let is_any_prompt = core::mem::take(&mut pressure.has_prompt_target);
        let mut next = pressure.first_laggard.take();
        let writer = writer.filter(|writer| next.is_some() && !self.borrow(*writer).is_datagram());
        // Any one of the first will do, but the writer must wait for the furthest behind that insists.
        let (mut any, mut insisting) = (None, None);
        while let Some(index) = next
            && let Some((following, before)) = self.shared().lags.reach(index).laggard.take()
        {
            next = following;
            // It is listed already, as whatever has been written to is.
            let mut laggard = self.borrow(index);
            let (policy, can_wait) =
                (laggard.state.policy, writer.is_some_and(|writer| writer != index));
            if !laggard.state.takes_output() {
            } else if can_wait && policy == LagPolicy::Wait {
                laggard.hold_up(Hold::Work);
                insisting = insisting.max(Some((laggard.state.queued(), index)));
            } else if can_wait
                && !is_any_prompt
                && policy == LagPolicy::Reset
                && laggard.state.hold != Hold::Stalled
            {
                laggard.hold_up(Hold::Writers);
                any = Some(any.map_or(index, |others| bits(others) | bits(index)));
            } else if before > laggard.backlog_limit() {
                laggard.cut(Shortage::PeerOutput);
            }
        }
        if let Some((writer, awaited)) = writer.zip(insisting.map(|(_, index)| index).or(any))
            && let mut own = self.borrow(writer)
            && own.state.wait == Wait::Nothing
            && own.state.life.is_open()
        {
            own.state.awaited = awaited;
            own.set_wait(Wait::Peer);
        }
    }
}

impl<P: Platform> Table<P> {
    /// Ends the waits for a channel that has caught up, has stalled, or takes no more output.
    pub(in crate::channel) fn release_writers(&mut self, index: u32) {
        let mut connection = self.connection(index);
        let Connection { state, status, shared, .. } = &connection;
        if state.queued() <= shared.config.far_behind() {
            connection.recall_writers();
        }
        connection.set_hold(match state.hold {
            Hold::Stalling => Hold::Stalled,
            _ if state.takes_output() && !state.writability.is_writable() => return,
            // What is left of a relay that was cut is not worth more patience.
            _ if status.output == Output::Torn && state.has_output() => Hold::Work,
            _ => Hold::Nothing,
        });
        let mut next = self.shared.pressure.writers.front();
        while let Some(writer) = next {
            next = self.shared.pressure.writers.after(&self.shared.lags, writer, |lag| &lag.links);
            let awaited = self.sockets[writer].owner.awaited;
            if awaited == index || awaited & bits(index) == bits(index) {
                self.connection(writer).set_wait(Wait::Nothing);
                self.list(writer);
            }
        }
    }
}

impl Channel<'_> {
    /// Chooses what becomes of this channel if it falls too far behind with what others write to it.
    pub fn set_lag_policy(&mut self, policy: LagPolicy) {
        self.connection().state.policy = policy;
    }

    /// Returns how many messages it has [skipped](LagPolicy::Skip) since this was last called.
    pub fn take_skipped(&mut self) -> u64 {
        let lag = self.host.shared().lags.get_mut(self.index as usize);
        lag.map_or(0, |lag| core::mem::take(&mut lag.skipped))
    }
}
