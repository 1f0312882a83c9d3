//! How long a channel waits for its handles: for a retry, for those that are silent, and after the last.

use core::time::Duration;

use crate::channel::connection::Connection;
use crate::channel::pressure::state::Wait;
use crate::channel::state::Flags;
use crate::event_loop::Balance;
use crate::time::Instant;

/// How long a writer that has dropped a refusal may take to ask for room.
const GRACE: Duration = Duration::from_secs(1);
/// How long the handles from `open` must be silent to count as done.
const QUIET_PERIOD: Duration = Duration::from_secs(2);

impl Connection<'_> {
    /// Ends it if a retry is overdue.
    pub(in crate::channel) fn judge_retries(&mut self, now: Instant) {
        match self.shared.accounts().unexcused_since(self.index).map(|since| since + GRACE) {
            Some(end) if end <= now => self.cut_short(),
            Some(end) => self.remind_by(end),
            None => {}
        }
    }

    /// When the handles that its `open` has given out will count as done, if it still waits for those.
    pub(in crate::channel) fn quiet_at(&self, balance: Balance) -> Option<Instant> {
        let now = balance.is_subscribed.then(|| self.shared.ledger.handle.now())?;
        let since = self.shared.accounts().silent_since(self.index, now)?;
        Some(since + QUIET_PERIOD.min(self.shared.config.linger)).filter(|end| now < *end)
    }

    /// Starts that wait again, since a handle has been used or its writer may be waiting for the peer.
    pub(in crate::channel) fn break_silence(&self) {
        if self.state.flags.any(Flags::CLOSE_WHEN_DONE) || self.shared.is_draining {
            self.shared.accounts().end_silence(self.index);
        }
    }

    /// Ends a channel that has been paused for long since its last handle was dropped.
    pub(in crate::channel) fn judge_desertion(&mut self, now: impl Fn() -> Instant) {
        let is_busy = !self.state.flags.any(Flags::PAUSED)
            || self.state.has_output()
            || self.state.wait != Wait::Nothing
            || self.reply_timer().is_some();
        if let Some(since) =
            self.shared.accounts().deserted_since(self.index, &now).filter(|_| !is_busy)
        {
            let end = since.max(self.state.last_progress) + self.shared.config.reply_time();
            if now() < end { self.remind_by(end) } else { self.cut_short() }
        }
    }
}
