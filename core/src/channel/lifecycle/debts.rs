//! What a channel makes of its [account](crate::event_loop::Accounts): when a part of its
//! reply has been lost.

use crate::channel::connection::{Connection, SharedState};
use crate::channel::phases::Writes;
use crate::channel::table::Table;
use crate::event_loop::{Accounts, Balance, Duty};
use crate::io::Direction;
use crate::sys::Platform;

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
                let mut connection = self.connection(index);
                connection.heed_balance();
                connection.judge_retries(now);
                connection.take_notices();
                self.list(index);
            }
        }
    }
}

impl Connection<'_> {
    pub(in crate::channel) fn balance(&self) -> Balance {
        self.shared.accounts().balance(self.index, false)
    }

    /// To be called before a write or a close, which must not pass over what the loop has yet to hear of.
    #[inline]
    pub(in crate::channel) fn heed_news(&mut self) {
        if self.shared.accounts().has_news() {
            self.heed_balance();
        }
    }

    pub(in crate::channel) fn heed_balance(&mut self) {
        let (balance, accounts) = (self.balance(), self.shared.accounts());
        if balance.is_lost {
            self.cut_short();
        } else if balance.has_error {
            accounts.set_error(accounts.key(self.index), false);
            self.note_error();
        }
    }

    /// Tells the channel that has opened this one of its failure, and whether its handler has dealt with that.
    /// No reply comes through one that is only written to, such as a child's input.
    pub(in crate::channel) fn tell_opener(&self, is_handled: bool) {
        let accounts = self.shared.accounts();
        match accounts.opener(self.index).filter(|_| self.status.kind.is_open_for(Direction::Read))
        {
            Some(opener) if is_handled => accounts.set_error(opener, true),
            Some(opener) => accounts.lose(opener),
            None => {}
        }
    }

    /// Takes no more writes, once it has had what has been written to its groups so far. A refusal that is
    /// still out leaves the stream cut.
    pub(in crate::channel) fn close_output(&mut self) {
        let balance = self.balance();
        if balance.is_lost || balance.has(Duty::Refusal) || balance.has(Duty::Retry) {
            self.cut_short();
        }
        self.mark_last_messages();
        if self.state.takes_output() && self.lacks_messages() {
            return self.state.writes.advance(Writes::Ending);
        }
        self.leave_groups();
        self.state.writes.advance(Writes::Closed);
    }
}
