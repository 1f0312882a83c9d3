//! A channel that stays open for a reply, though its peer has ended its input and may have left.
//!
//! Invariant: time alone never ends a wait for a debt while the peer may be there. Only a need for its
//! slot does, and that is a reset.

use core::time::Duration;

use crate::channel::connection::{Connection, stage_timer, timer};
use crate::channel::phases::{Timer, TimerUse};
use crate::channel::state::Flags;
use crate::error::ErrorKind;
use crate::event_loop::{Balance, Duty};
use crate::io::{Direction, Kind, linger};
use crate::sys::Errno;
use crate::time::Instant;

/// How long a peer that may have left can keep a client waiting, for something that may never write.
const BRIEFLY: Duration = Duration::from_secs(1);

impl Connection<'_> {
    /// Notes that its handler's timer is about to be set.
    pub(in crate::channel) fn note_timer(&mut self, delay: Duration) {
        let accounts = self.shared.accounts();
        let is_timeout = accounts.sets_timeout(self.index, delay);
        self.state.timer_use = match (self.state.timer, self.state.timer_use) {
            (Timer::Running, TimerUse::Reply) if is_timeout => TimerUse::Timeout,
            (Timer::Running, _) => TimerUse::Series,
            _ if is_timeout => TimerUse::Timeout,
            _ if accounts.is_opening() => TimerUse::Series,
            _ => TimerUse::Reply,
        };
    }

    /// When its handler's timer is due, unless that is its timeout.
    pub(in crate::channel) fn handlers_reply_timer(&self) -> Option<Instant> {
        let deadline = self.shared.wheel.deadline(timer(self.index));
        deadline.filter(|_| self.state.timer_use != TimerUse::Timeout)
    }

    /// The earliest that a stage's deadline can come, if that may be for a reply.
    pub(super) fn stages_reply_timer(&self) -> Option<Instant> {
        (self.state.deadline_use != TimerUse::Timeout)
            .then(|| self.shared.wheel.deadline(stage_timer(self.index)).unwrap_or(Instant::ZERO))
    }

    pub(in crate::channel) fn reply_timer(&self) -> Option<Instant> {
        Instant::earliest(self.handlers_reply_timer(), self.stages_reply_timer())
    }

    /// Its silence counts from the end of this step.
    pub(in crate::channel) fn note_end_of_input(&mut self) {
        self.state.flags.insert(Flags::PROGRESSED);
        if self.status.kind == Kind::Tcp {
            self.state.flags.insert(Flags::PEER_HAS_ENDED);
        }
    }

    /// Whether something that is sure to end is under way for it.
    pub(in crate::channel) fn has_work(&self, balance: Balance) -> bool {
        balance.has(Duty::Work)
            || balance.has(Duty::Refusal)
            || self.shared.ledger.posted(self.index) > 0
            || matches!(self.state.timer, Timer::Handlers | Timer::Both)
    }

    /// Until when a silent channel keeps its slot in any case, though its peer may have left.
    pub(super) fn end_of_grace(&self, balance: Balance) -> Instant {
        let (since, linger) = (self.state.last_progress, self.shared.config.linger);
        let is_reply_near = self.state.is_kept_open()
            || balance.is_known && balance.has(Duty::Timer)
            || self.reply_timer().is_some_and(|due| due <= since + linger);
        match () {
            _ if is_reply_near => since + linger,
            _ if [Duty::Tick, Duty::Writer, Duty::Retry].into_iter().any(|it| balance.has(it)) => {
                since + BRIEFLY.min(linger)
            }
            _ => since,
        }
    }

    /// Whether it goes on waiting for what its callbacks have started.
    pub(super) fn awaits_reply(&mut self, now: impl Fn() -> Instant) -> bool {
        let balance = self.shared.accounts().balance(self.index, true);
        let quiet_at = self.quiet_at(balance);
        if let Some(end) = quiet_at {
            self.remind_by(end);
        }
        if self.has_work(balance) {
            return true;
        } else if !(balance.has_debts() || self.reply_timer().is_some() || quiet_at.is_some())
            || !self.status.kind.is_open_for(Direction::Write)
        {
            return false;
        } else if self.state.flags.any(Flags::PEER_HAS_GONE) {
            let end = self.end_of_grace(balance);
            self.fail_at(end, now());
        } else if self.state.flags.any(Flags::PEER_HAS_ENDED) {
            // Keep-alive finds a peer that has left, but its slot may be wanted before that.
            self.begin_idleness();
        }
        true
    }

    /// Ends a channel whose Unix peer has closed.
    fn fail_at(&mut self, end: Instant, now: Instant) {
        if now < end { self.remind_by(end) } else { self.fail(Errno::new(ErrorKind::BrokenPipe)) }
    }

    /// Ends a channel that is kept open though its Unix peer has closed, once that has been so for long.
    /// One whose peer may have closed stays until its slot is wanted.
    pub(super) fn judge_keeping(&mut self, now: impl Fn() -> Instant) {
        self.judge_desertion(&now);
        if self.state.flags.any(Flags::PEER_HAS_ENDED) {
            self.begin_idleness();
        }
        if self.state.flags.any(Flags::PEER_HAS_GONE) {
            self.fail_at(self.state.last_progress + linger::DEPARTURE, now());
        }
    }
}
