//! What a channel makes of its [account](crate::event_loop::Accounts): when its reply is still on
//! its way, and when that has been lost.

use core::time::Duration;

use crate::channel::connection::{Connection, SharedState, timer};
use crate::channel::phases::{Timer, Writes};
use crate::channel::table::Table;
use crate::event_loop::{Accounts, Balance, Debt, Duty, Handle};
use crate::io::Output;
use crate::queue::Key;
use crate::sync::Hole;
use crate::sys::Platform;
use crate::time::Instant;

/// How long a timer may keep the slot of a peer that has ended its input, on a crowded loop.
const BRIEFLY: Duration = Duration::from_secs(1);

/// How long a writer that has dropped a refusal may take to ask for room.
const GRACE: Duration = Duration::from_secs(1);

/// The hole of a write that a channel has refused.
pub(in crate::channel) struct Refusal {
    handle: Handle,
    debt: Option<Debt>,
    /// Its writer has a [`ChannelHandle`](crate::ChannelHandle), and can wait for room with that.
    may_wait: bool,
}

impl Refusal {
    pub(in crate::channel) fn new(handle: &Handle, account: Key, may_wait: bool) -> Self {
        let debt = Some(handle.accounts().owe(account, Duty::Refusal));
        Self { handle: handle.clone(), debt, may_wait }
    }
}

impl Hole for Refusal {
    fn mend(&mut self) {
        self.debt.take().into_iter().for_each(|debt| self.handle.accounts().pay(debt));
    }
}

impl Drop for Refusal {
    fn drop(&mut self) {
        match self.debt {
            Some(debt) if self.may_wait => {
                self.handle.accounts().doubt(debt.account, self.handle.now())
            }
            Some(debt) => self.handle.accounts().lose(debt.account),
            None => {}
        }
        if self.handle.accounts().has_news() {
            self.handle.notify();
        }
    }
}

impl SharedState {
    #[inline]
    pub(in crate::channel) fn accounts(&self) -> &Accounts {
        self.ledger.handle.accounts()
    }
}

impl<P: Platform> Table<P> {
    pub(in crate::channel) fn take_news(&mut self) {
        while let Some(index) = self.shared.accounts().next_news() {
            if self.sockets.at(index).is_some() {
                let now = self.platform.now();
                self.connection(index).judge_account(now);
                self.list(index);
            }
        }
    }

    pub(in crate::channel) fn end_grace(&mut self, now: Instant) {
        if self.shared.grace_ends.take_if(|at| *at <= now).is_some() {
            self.list_where(&mut |mut connection| connection.judge_account(now));
        }
    }
}

impl Connection<'_> {
    pub(in crate::channel) fn balance(&self) -> Balance {
        self.shared.accounts().balance(self.index, false)
    }

    /// Returns whether a part of its reply is lost.
    fn judge_account(&mut self, now: Instant) -> bool {
        let grace_ends =
            self.shared.accounts().doubted_since(self.index).map(|since| since + GRACE);
        let is_lost = self.balance().is_lost || grace_ends.is_some_and(|at| at <= now);
        if is_lost {
            self.cut_short();
        } else {
            self.shared.grace_ends = Instant::earliest(self.shared.grace_ends, grace_ends);
        }
        is_lost
    }

    /// To be called before a write, which must not follow a hole that the loop has yet to hear of.
    #[inline]
    pub(in crate::channel) fn heed_news(&mut self) {
        if self.shared.accounts().has_news() && self.balance().is_lost {
            self.cut_short();
        }
    }

    /// Takes no more writes. A refusal that is still out then leaves the stream cut.
    pub(in crate::channel) fn close_output(&mut self) {
        let balance = self.balance();
        if balance.is_lost || balance.has(Duty::Refusal) || balance.has(Duty::Doubt) {
            self.cut_short();
        } else if self.state.has_messages {
            self.status.output.note(Output::Torn);
        }
        self.state.writes.advance(Writes::Closed);
    }

    /// Whether it stays open for a reply that is on its way, though its peer has ended its input.
    ///
    /// A timer may just as well be an idle timeout or a heartbeat. So timers are waited for only
    /// while the channel has not been silent for its `linger`.
    pub(super) fn awaits_reply(&mut self, now: impl Fn() -> Instant) -> bool {
        let balance = self.shared.accounts().balance(self.index, true);
        let horizon = self.state.last_progress + self.shared.config.linger;
        let is_timed = |by| {
            let deadline = self.shared.wheel.deadline(timer(self.index));
            matches!(self.state.timer, Timer::Handlers | Timer::Both)
                || deadline.is_some_and(|due| due <= by)
        };
        if [Duty::Work, Duty::Refusal, Duty::Doubt].into_iter().any(|duty| balance.has(duty))
            || self.shared.ledger.posted(self.index) > 0
            || balance.has(Duty::Timer) && now() < horizon
        {
            return true;
        } else if !(is_timed(horizon) || balance.has(Duty::Tick) && now() < horizon) {
            return false;
        }
        // Peers that have left must not keep new ones out, for as long as an idle timeout runs.
        let can_wait =
            !self.shared.is_crowded || self.state.has_output() || is_timed(now() + BRIEFLY);
        if !can_wait {
            self.status.output.note(Output::Torn);
        }
        can_wait
    }
}
