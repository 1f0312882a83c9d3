//! Which of a channel's timers may be for its reply.
//!
//! No request has come before `open`, so a long timer that it sets is the connection's timeout.

use core::time::Duration;

use super::{Accounts, Book, Debt, Duty};
use crate::queue::NIL;
use crate::time::millis;

impl Accounts {
    /// The rule for every kind of timer: one is a timeout if it is further off than `soon`, and either
    /// is set by `open` or puts off a timeout.
    #[inline]
    pub(crate) fn is_timeout(
        &self,
        was_timeout: bool,
        delay: impl FnOnce() -> Duration,
        soon: Duration,
    ) -> bool {
        (was_timeout || self.is_opening()) && delay() > soon
    }

    /// The debt of a loop's timer that is set for `delay`. `old` names the account, and what the timer
    /// was until now.
    #[inline]
    pub(in crate::event_loop) fn owe_timer(
        &self,
        old: Debt,
        delay: Duration,
        repeats: bool,
    ) -> Debt {
        if old.account.index == NIL {
            return old;
        }
        let soon = self.book.with(|book| book.as_ref().map_or(Duration::ZERO, |book| book.soon));
        let duty = match (delay <= soon, repeats) {
            _ if self.is_timeout(old.duty == Duty::Timeout, || delay, soon) => Duty::Timeout,
            (true, false) => Duty::Timer,
            (true, true) => Duty::Tick,
            (false, false) => Duty::FarTimer,
            (false, true) => Duty::FarTick,
        };
        self.owe(old.account, duty)
    }

    /// The debt of a timer that is due, and that only the loop holds back. Unless it is a timeout, its
    /// channel waits for it as for any work that is under way.
    pub(in crate::event_loop) fn note_postponed(&self, old: Debt) -> Debt {
        let new =
            self.owe(old.account, if old.duty == Duty::Timeout { old.duty } else { Duty::Work });
        self.pay(old);
        new
    }

    /// Whether a channel that sets its own timer for `delay` thereby begins its timeout, or puts that off.
    pub(crate) fn sets_timeout(&self, index: u32, delay: Duration) -> bool {
        self.book.with(|book| {
            let Some(Book { accounts, soon, .. }) = book else { return false };
            let is_same =
                accounts.get(index as usize).is_some_and(|it| it.timeout == millis(delay));
            // The `open` of another channel begins no timeout for this one.
            let is_timeout =
                (is_same || self.worker() == index) && self.is_timeout(is_same, || delay, *soon);
            is_timeout.then(|| accounts.reach(index).timeout = millis(delay)).is_some()
        })
    }

    /// Notes that a channel has given out its id, or has a tag.
    pub(crate) fn note_known(&self, index: u32) {
        let note = |book: &mut Book| book.accounts.reach(index).balance.is_known = true;
        self.book.with(|book| book.as_mut().map(note));
    }
}
