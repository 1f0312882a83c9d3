//! What a channel makes of its [account](crate::event_loop::Accounts): when its reply is still on
//! its way, and when that has been lost.

use core::time::Duration;

use crate::channel::connection::{Connection, SharedState, timer};
use crate::channel::phases::{Timer, Writes};
use crate::channel::pressure::state::Wait;
use crate::channel::state::Flags;
use crate::channel::table::Table;
use crate::error::ErrorKind;
use crate::event_loop::{Accounts, Balance, Duty, Fingerprint, Handle};
use crate::io::{Output, linger};
use crate::queue::Key;
use crate::sync::Hole;
use crate::sys::{Errno, Platform};
use crate::time::Instant;

/// How long a peer that may have left can keep its slot for nothing, on a crowded loop.
const BRIEFLY: Duration = Duration::from_secs(1);
/// How long a writer that has dropped a refusal may take to ask for room.
const GRACE: Duration = Duration::from_secs(1);

/// The hole of a write that a channel has refused.
pub(in crate::channel) struct Refusal {
    handle: Handle,
    /// `Key::NONE` once it is mended.
    account: Key,
    /// What was refused, if its writer has a [`ChannelHandle`](crate::ChannelHandle) and so may write a copy.
    write: Option<Fingerprint>,
}

impl Refusal {
    pub(in crate::channel) fn new(
        handle: &Handle,
        account: Key,
        write: Option<Fingerprint>,
    ) -> Self {
        handle.accounts().owe(account, Duty::Refusal);
        Self { handle: handle.clone(), account, write }
    }
}

impl Hole for Refusal {
    fn mend(&mut self) {
        self.handle.pay(core::mem::replace(&mut self.account, Key::NONE), Duty::Refusal);
    }
}

impl Drop for Refusal {
    fn drop(&mut self) {
        match self.write {
            Some(write) => {
                self.handle.accounts().await_retry(self.account, write, self.handle.now())
            }
            None => self.handle.accounts().lose(self.account),
        }
        self.handle.tell_news();
    }
}

/// A handle that an async task has dropped. The reply is lost unless that task says otherwise.
pub(in crate::channel) struct DroppedHandle {
    handle: Handle,
    account: Key,
    is_mended: bool,
}

impl DroppedHandle {
    /// `None` if the handle was no longer owed.
    pub(in crate::channel) fn new(handle: &Handle, account: Key) -> Option<Self> {
        let is_owed = handle.accounts().copy_writer(account);
        is_owed.then(|| Self { handle: handle.clone(), account, is_mended: false })
    }
}

impl Hole for DroppedHandle {
    fn mend(&mut self) {
        self.is_mended = true;
    }
}

impl Drop for DroppedHandle {
    fn drop(&mut self) {
        if !self.is_mended {
            self.handle.accounts().lose(self.account);
        }
        self.handle.pay(self.account, Duty::Writer);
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
                self.connection(index).take_notices();
                self.list(index);
            }
        }
    }
}

impl Connection<'_> {
    pub(in crate::channel) fn balance(&self) -> Balance {
        self.shared.accounts().balance(self.index, false)
    }

    /// When its latest writer arose, if nothing has been written since. That one then holds the reply.
    #[inline(never)]
    pub(in crate::channel) fn awaited_writer(&self, answered: Instant) -> Option<Instant> {
        self.shared
            .accounts()
            .writer_since(self.index, answered)
            .filter(|_| !self.state.has_answered)
    }

    /// Acts on the news of its account, and on a retry that is overdue.
    pub(in crate::channel) fn judge_account(&mut self, now: Instant) {
        self.heed_balance();
        match self.shared.accounts().unexcused_since(self.index).map(|since| since + GRACE) {
            Some(end) if end <= now => self.cut_short(),
            Some(end) => self.remind_by(end),
            None => {}
        }
    }

    /// To be called before a write or a close, which must not pass over what the loop has yet to hear of.
    #[inline]
    pub(in crate::channel) fn heed_news(&mut self) {
        if self.shared.accounts().has_news() {
            self.heed_balance();
        }
    }

    fn heed_balance(&mut self) {
        let (balance, accounts) = (self.balance(), self.shared.accounts());
        if balance.is_lost {
            self.cut_short();
        } else if balance.has_setback {
            accounts.set_back(accounts.key(self.index), false);
            self.note_error();
        }
    }

    /// Tells the channel that has opened this one of its failure, and whether its handler has dealt with that.
    pub(in crate::channel) fn tell_opener(&self, is_handled: bool) {
        let accounts = self.shared.accounts();
        match accounts.opener(self.index) {
            Some(opener) if is_handled => accounts.set_back(opener, true),
            Some(opener) => accounts.lose(opener),
            None => {}
        }
    }

    /// Notes that its handler's timer is about to be set. One that replaces another is an idle timeout.
    pub(in crate::channel) fn note_timer(&mut self, now: Instant, due: Instant) {
        let is_new = self.shared.wheel.deadline(timer(self.index)).is_none();
        self.state.flags.set(Flags::TIMES_A_REPLY, is_new);
        if is_new && self.state.timer == Timer::Idle && due - now > self.shared.config.reply_time()
        {
            self.shared.accounts().note_timer(self.shared.accounts().key(self.index), now, due);
        }
    }

    /// Takes no more writes. A refusal that is still out then leaves the stream cut.
    pub(in crate::channel) fn close_output(&mut self) {
        let balance = self.balance();
        if balance.is_lost || balance.has(Duty::Refusal) || balance.has(Duty::Retry) {
            self.cut_short();
        } else if self.state.has_messages {
            self.status.output.note(Output::Torn);
        }
        self.state.writes.advance(Writes::Closed);
    }

    /// Has it closed once its reply is complete. Its silence counts from now. If nothing has been written
    /// since a distant timer was set, or since a writer arose, the reply has yet to begin and is not silent.
    pub(in crate::channel) fn begin_to_await_reply(&mut self, now: Instant) {
        let (has_distant, own) =
            (self.balance().has(Duty::Distant), self.shared.wheel.deadline(timer(self.index)));
        let answered =
            if self.state.flags.any(Flags::PROGRESSED) { now } else { self.state.last_progress };
        let due = self.shared.accounts().timer_since(self.index, answered);
        if self.awaited_writer(answered).is_some() {
            // It has to stay later than `last_progress`, which becomes `now`.
            self.shared.accounts().renew_writers(self.index, now + Duration::from_nanos(1));
        }
        self.state.last_progress =
            due.filter(|due| has_distant || own == Some(*due)).map_or(now, |due| due.max(now));
        self.state.flags.insert(Flags::CLOSE_WHEN_DONE);
    }

    /// Whether it stays open for a reply that is on its way, though its peer has ended its input.
    ///
    /// A timer may just as well be an idle timeout or a heartbeat, and a writer may never write. So those are
    /// waited for only until the channel has been silent for some time, once its request has had some answer.
    pub(super) fn awaits_reply(&mut self, now: impl Fn() -> Instant) -> bool {
        let balance = self.shared.accounts().balance(self.index, true);
        let (silent_since, linger) = (self.state.last_progress, self.shared.config.linger);
        let [horizon, far_horizon] =
            [linger, self.shared.config.reply_time()].map(|time| silent_since + time);
        let is_timed = |by| {
            let deadline = self.shared.wheel.deadline(timer(self.index));
            matches!(self.state.timer, Timer::Handlers | Timer::Both)
                || deadline.is_some_and(|due| due <= by)
        };
        if balance.has(Duty::Work)
            || balance.has(Duty::Refusal)
            || self.shared.ledger.posted(self.index) > 0
        {
            return true;
        } else if balance.has(Duty::Timer) && now() < horizon {
            self.remind_by(horizon);
            return true;
        }
        // Peers that have left must not keep new ones out, for as long as an idle timeout runs.
        let can_wait = !self.shared.is_crowded || self.state.has_output();
        let times_a_reply = self.state.flags.any(Flags::TIMES_A_REPLY);
        let has_loop_timer = balance.has(Duty::Timer) || balance.has(Duty::Tick);
        let has_own_timer = is_timed(if times_a_reply { far_horizon } else { horizon });
        let is_waiting = if has_own_timer && (can_wait || is_timed(now() + BRIEFLY)) {
            true
        } else if has_loop_timer || balance.has(Duty::Writer) || balance.has(Duty::Retry) {
            let is_unanswered = self.awaited_writer(silent_since).is_some();
            let end = match () {
                _ if !can_wait => horizon.min(silent_since + BRIEFLY),
                // Keep-alive finds a peer that has left. This looks again, in case slots have run short.
                _ if is_unanswered && !self.status.is_hung_up() => now() + linger,
                _ if has_loop_timer => far_horizon,
                _ => horizon,
            };
            (now() < end).then(|| self.remind_by(end)).is_some() || self.state.has_output()
        } else if has_own_timer || balance.has(Duty::Distant) && now() < silent_since {
            can_wait
        } else {
            return false;
        };
        if !is_waiting {
            self.status.output.note(Output::Torn);
        }
        is_waiting
    }

    /// Ends a paused channel whose Unix peer has closed, or whose last handle has been dropped, once
    /// that has been so for long. One whose TCP peer may have closed stays until its slot is wanted.
    pub(super) fn judge_pause(&mut self, now: impl Fn() -> Instant) {
        let is_busy = self.state.has_output()
            || self.state.wait != Wait::Nothing
            || self.shared.wheel.deadline(timer(self.index)).is_some();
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
            let is_needed = self.shared.is_crowded && !self.balance().has(Duty::Work);
            let end =
                self.state.last_progress + if is_needed { BRIEFLY } else { linger::DEPARTURE };
            if now() < end {
                self.remind_by(end)
            } else {
                self.fail(Errno::new(ErrorKind::BrokenPipe))
            }
        }
    }
}
