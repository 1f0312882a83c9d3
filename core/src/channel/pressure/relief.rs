//! Getting memory back: from a stalled peer when work waits for it, and for the system after a burst.
//!
//! Invariant: a peer is cut only while work waits for what it holds, and only if it has made no
//! progress for `stall_timeout`.

use core::time::Duration;

use super::progress::LOOKS;
use crate::channel::channels::Channels;
use crate::channel::connection::Connection;
use crate::channel::handler::Handler;
use crate::dial;
use crate::error::{Error, ErrorKind};
use crate::io::{Direction, excerpt};
use crate::observe::Shortage;
use crate::sys::{Errno, Platform};
use crate::time::Instant;

/// Free memory is given back this long after there has come to be more of it than either of these.
const RELEASE_DELAY: Duration = Duration::from_secs(4);
const SPARE_OUTPUT: usize = 1 << 20;
const LARGE_FRAME: usize = 64 * 1024;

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

    /// The error for the socket's failure, and the shortage that it was cut for, if it was.
    pub(in crate::channel) fn describe(&self, errno: Errno) -> (Error, Option<Shortage>) {
        let call = if self.state.life.is_connecting() { "connect" } else { "connection" };
        let error = dial::explain(errno, call);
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
        self.shortage().map(|_| self.table.shared.pressure.look_at)
    }

    /// Cuts the stalled peer that holds the most of what is short, if it is time to look for one.
    pub(in crate::channel) fn relieve(&mut self, now: Instant) {
        let is_due = self.table.shared.pressure.look_at <= now;
        let Some(shortage) = self.shortage().filter(|_| is_due) else { return };
        let patience = Duration::from_millis(self.table.shared.pressure.least_stall_millis.into());
        let (mut largest, partial_input) = ((0, 0), &self.partial_input);
        self.table.list_where(&mut |mut connection| {
            let state = &*connection.state;
            // Input is the peer's to send only while the loop would read it.
            let is_its_turn =
                state.wants_input() && connection.status.awaits_event(Direction::Read);
            let held = match shortage {
                _ if state.failure.is_some() => 0,
                Shortage::InputBuffers
                    if H::MAX_KEPT > 0 && (is_its_turn || state.has_output()) =>
                {
                    partial_input.len_in_shared(connection.index)
                }
                Shortage::OutputPool if state.output.holds_shared_chunks() => state.output.len(),
                _ => 0,
            };
            let own = Duration::from_millis(connection.stall_millis().into());
            // Each is probed, so that all of their times run together.
            if held > 0 && !own.is_zero() && now - connection.probe(now) >= own && held > largest.0
            {
                largest = (held, connection.index);
            }
            held > 0
        });
        if largest.0 == 0 || patience.is_zero() {
            self.table.shared.pressure.look_at =
                if patience.is_zero() { Instant::END } else { now + patience / LOOKS };
        } else if self.shortage() == Some(shortage) {
            // The probes may have ended the shortage by themselves.
            self.table.connection(largest.1).cut(shortage);
            self.table.shared.pressure.prefers_newest = true;
        }
    }

    /// Plans to give pages back, if the step of this channel has left many of them free.
    pub(in crate::channel) fn plan_release(&mut self, index: u32, now: impl Fn() -> Instant) {
        let (shared, input) = (&mut self.table.shared, &self.partial_input);
        shared.pressure.has_had_large_frame |= H::MAX_KEPT > 0 && input.len(index) > LARGE_FRAME;
        let has_spare_frame = shared.pressure.has_had_large_frame
            && input.buffers.iter().any(|it| it.spare_bytes() > LARGE_FRAME);
        let spare = shared.chunks.buffers.spare_bytes() + shared.groups.waiting.spare_bytes();
        if (has_spare_frame || spare > SPARE_OUTPUT) && shared.config.releases_pages {
            shared.pressure.release_at.get_or_insert_with(|| now() + RELEASE_DELAY);
        }
    }

    pub(in crate::channel) fn release_pages(&mut self, now: Instant) {
        let table = &mut self.table;
        if table.shared.pressure.release_at.take_if(|at| *at <= now).is_some() {
            let ([reserves, shared], pressure) =
                (&mut self.partial_input.buffers, &mut table.shared.pressure);
            pressure.has_had_large_frame = false;
            for buffers in [&mut table.shared.chunks.buffers, reserves, shared] {
                buffers.release(|bytes| table.platform.release_pages(bytes));
            }
            table.shared.groups.waiting.release(|bytes| table.platform.release_pages(bytes));
        }
    }
}
