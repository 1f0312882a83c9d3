//! A channel that stays open for a reply, though its peer has ended its input and may have left.
//!
//! Invariant: time alone never ends such a wait while the peer may be there, and no wait that is given
//! up ends in a clean close.

use core::time::Duration;

use crate::channel::connection::{Connection, timer};
use crate::channel::phases::Timer;
use crate::channel::pressure::state::Wait;
use crate::channel::state::Flags;
use crate::error::ErrorKind;
use crate::event_loop::Duty;
use crate::io::{Direction, Output, linger};
use crate::sys::Errno;
use crate::time::Instant;

/// How long a peer that may have left can keep its slot for nothing, on a crowded loop.
const BRIEFLY: Duration = Duration::from_secs(1);

impl Connection<'_> {
    /// Notes that its handler's timer is about to be set. One that is set again when it has come is a
    /// series, and no timeout.
    pub(in crate::channel) fn note_timer(&mut self, delay: Duration) {
        let is_timeout = self.state.timer != Timer::Running
            && self.shared.accounts().is_timeout(self.index, delay);
        self.state.flags.set(Flags::TIMES_A_REPLY, !is_timeout);
    }

    /// When its handler's timer is due, unless that is its timeout.
    pub(in crate::channel) fn reply_timer(&self) -> Option<Instant> {
        let deadline = self.shared.wheel.deadline(timer(self.index));
        deadline.filter(|_| self.state.flags.any(Flags::TIMES_A_REPLY))
    }

    /// Whether it goes on waiting for what its callbacks have started. If it gives that up, its stream is torn.
    pub(super) fn awaits_reply(&mut self, now: impl Fn() -> Instant) -> bool {
        let balance = self.shared.accounts().balance(self.index, true);
        if balance.has(Duty::Work)
            || balance.has(Duty::Refusal)
            || self.shared.ledger.posted(self.index) > 0
            || matches!(self.state.timer, Timer::Handlers | Timer::Both)
        {
            return true;
        }
        let own_timer = self.reply_timer();
        if !balance.has_debts() && own_timer.is_none()
            || !self.status.kind.is_open_for(Direction::Write)
        {
            return false;
        }
        // Nothing says that a timer or a writer will ever write, so those must not keep new clients out.
        let (now, silent_since) = (now(), self.state.last_progress);
        let may_write_soon = own_timer.is_some_and(|due| due <= now + BRIEFLY)
            || [Duty::Tick, Duty::Writer, Duty::Retry].into_iter().any(|duty| balance.has(duty));
        let end = match () {
            _ if balance.has(Duty::Timer) => silent_since + self.shared.config.linger,
            _ if may_write_soon => silent_since + BRIEFLY.min(self.shared.config.linger),
            _ => silent_since,
        };
        let is_pressed = self.shared.is_crowded
            || self.shared.idlers.is_slot_wanted
            || self.state.flags.any(Flags::PEER_HAS_GONE);
        if is_pressed && now >= end && !self.state.has_output() && linger::owed(&*self.fd) == 0 {
            self.status.output.note(Output::Torn);
            return false;
        }
        // Keep-alive finds a peer that has left. This looks again, in case slots have run short.
        self.remind_by(if now < end { end } else { now + linger::LOOK });
        true
    }

    /// Ends a paused channel whose Unix peer has closed, or whose last handle has been dropped, once
    /// that has been so for long. One whose peer may have closed stays until its slot is wanted.
    pub(super) fn judge_pause(&mut self, now: impl Fn() -> Instant) {
        let is_busy = self.state.has_output()
            || self.state.wait != Wait::Nothing
            || self.reply_timer().is_some();
        if let Some(since) =
            self.shared.accounts().deserted_since(self.index, &now).filter(|_| !is_busy)
        {
            let end = since.max(self.state.last_progress) + self.shared.config.reply_time();
            if now() < end { self.remind_by(end) } else { self.cut_short() }
        }
        if self.state.flags.any(Flags::PEER_HAS_ENDED) {
            self.begin_idleness();
        }
        if self.state.flags.any(Flags::PEER_HAS_GONE) {
            let end = self.state.last_progress + linger::DEPARTURE;
            if now() < end {
                self.remind_by(end)
            } else {
                self.fail(Errno::new(ErrorKind::BrokenPipe))
            }
        }
    }
}
