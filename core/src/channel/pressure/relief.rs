//! Getting room back from a stalled peer, when work waits for it.
//!
//! Invariant: a peer is cut only while work waits for it or for what it holds, and only if it has made no
//! progress for `stall_timeout`.

use core::time::Duration;

use super::progress::LOOKS;
use super::state::Hold;
use crate::channel::api::Channel;
use crate::channel::channels::Channels;
use crate::channel::connection::Connection;
use crate::channel::dials;
use crate::channel::handler::Handler;
use crate::error::{Error, ErrorKind};
use crate::io::{Direction, excerpt};
use crate::observe::Shortage;
use crate::sys::{Errno, Platform};
use crate::time::Instant;

/// A shorter stall timeout counts as this.
const LEAST_PATIENCE: Duration = Duration::from_millis(1);

/// Each reason for a cut, with what its handler is told. A failure's code is a place in this list.
const CUTS: [(Shortage, &str); 3] = [
    (Shortage::OutputPool, "a stalled peer was cut, because work waited for shared_chunks"),
    (Shortage::InputBuffers, "a stalled peer was cut, because work waited for shared_inputs"),
    (
        Shortage::PeerOutput,
        "a peer was cut, because it was too far behind with what others wrote to it",
    ),
];

impl Connection<'_> {
    pub(in crate::channel) fn cut(&mut self, shortage: Shortage) {
        debug_assert_eq!(CUTS[shortage as usize].0, shortage);
        self.fail(Errno { kind: ErrorKind::Full, code: shortage as u16 });
        self.discard_output();
    }

    fn has_stalled(&mut self, now: Instant) -> bool {
        let own = self.shared.lags.get(self.index as usize).and_then(|lag| lag.stall_timeout);
        now - self.probe(now) >= own.unwrap_or(self.shared.config.stall_timeout).max(LEAST_PATIENCE)
    }

    /// The error for the socket's failure, and the shortage that it was cut for, if it was.
    pub(in crate::channel) fn describe(&self, errno: Errno) -> (Error, Option<Shortage>) {
        let call = if self.state.life.is_connecting() { "connect" } else { "connection" };
        let error = dials::explain(errno, call);
        match CUTS.get(usize::from(errno.code)).filter(|_| errno.kind == ErrorKind::Full) {
            Some((shortage, text)) => (Error::new(errno.kind, text), Some(*shortage)),
            None => (excerpt::explain(errno).unwrap_or(error), None),
        }
    }
}

impl<H: Handler, F, P: Platform> Channels<H, F, P> {
    fn shortage(&self) -> Option<Shortage> {
        let shared = &self.table.shared;
        if shared.pressure.has_queue && !shared.can_readmit()
            || shared.pressure.has_waiting_task && !shared.admits_tasks()
        {
            return Some(Shortage::OutputPool);
        }
        (H::MAX_KEPT > 0 && self.partial_input.has_waiters).then_some(Shortage::InputBuffers)
    }

    #[inline]
    pub(in crate::channel) fn relief_at(&self) -> Option<Instant> {
        let pressure = &self.table.shared.pressure;
        let is_any_awaited = pressure.holds > 0 || self.shortage().is_some();
        (is_any_awaited && pressure.look_at != Instant::END).then_some(pressure.look_at)
    }

    /// Judges each peer that work waits for, if it is time to. Of the stalled ones that only hold what is
    /// short, it cuts the one that holds the most.
    pub(in crate::channel) fn relieve(&mut self, now: Instant) {
        if self.relief_at().is_none_or(|at| now < at) {
            return;
        }
        let (shortage, input, mut largest) = (self.shortage(), &self.partial_input, (0, 0));
        self.table.list_where(&mut |mut connection| {
            let Connection { index, state, status, .. } = &connection;
            // Input is the peer's to send only while the loop would read it.
            let is_its_turn = state.wants_input() && status.awaits_event(Direction::Read);
            let held = match shortage.filter(|_| state.failure.is_none()) {
                Some(Shortage::OutputPool) if state.output.holds_shared_chunks() => {
                    state.output.len()
                }
                Some(Shortage::InputBuffers)
                    if H::MAX_KEPT > 0 && (is_its_turn || state.has_output()) =>
                {
                    input.len_in_shared(*index)
                }
                _ => 0,
            };
            let is_awaited = held > 0 || matches!(state.hold, Hold::Writers | Hold::Work);
            // Each is probed, so that all of their times run together.
            if is_awaited && connection.has_stalled(now) {
                match connection.state.hold {
                    Hold::Work => connection.cut(Shortage::PeerOutput),
                    Hold::Writers => connection.set_hold(Hold::Stalling),
                    _ if held > largest.0 => largest = (held, connection.index),
                    _ => {}
                }
            }
            is_awaited
        });
        // The probes may have ended the shortage by themselves.
        if let Some(shortage) = shortage.filter(|it| largest.0 > 0 && self.shortage() == Some(*it))
        {
            self.table.connection(largest.1).cut(shortage);
            self.table.shared.pressure.is_newest_next = true;
        } else {
            let pressure = &mut self.table.shared.pressure;
            pressure.look_at = now + pressure.least_stall_timeout.max(LEAST_PATIENCE) / LOOKS;
        }
    }
}

impl Channel<'_> {
    /// Gives this channel a [stall timeout](crate::ChannelConfig::stall_timeout) of its own.
    ///
    /// ```
    /// /// A phone in a tunnel is worth a longer wait.
    /// fn admit_phone(channel: &mut bareloop::Channel<'_>) {
    ///     channel.set_stall_timeout(std::time::Duration::from_secs(120));
    /// }
    /// ```
    pub fn set_stall_timeout(&mut self, time: Duration) {
        let Connection { shared, index, .. } = self.connection();
        shared.lags.reach(index).stall_timeout = Some(time);
        if time < shared.pressure.least_stall_timeout {
            (shared.pressure.least_stall_timeout, shared.pressure.look_at) = (time, Instant::ZERO);
        }
    }
}
