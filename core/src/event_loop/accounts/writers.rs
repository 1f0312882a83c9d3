//! The handles and the other channels through which a channel's reply may come.
//!
//! Invariant: an account is in its opener's list of `opened` exactly while it `is_private`.

use core::sync::atomic::Ordering::Relaxed;

use super::{Account, Accounts, Book, Debt, Duty};
use crate::queue::Key;
use crate::time::Instant;

impl Account {
    pub(super) fn add_writer(&mut self, now: Instant) {
        self.balance.debts[Duty::Writer as usize] += 1;
        (self.writers.since, self.writers.deserted) = (now, None);
    }
}

impl Book {
    /// Lets a channel live on after the one that opened it. `None` if it would have anyway.
    fn emancipate(&mut self, index: u32) -> Option<()> {
        let writers = &mut self.accounts.get_mut(index as usize)?.writers;
        let opener = writers.opener.filter(|_| core::mem::take(&mut writers.is_private))?;
        self.accounts[opener.index as usize].writers.opened.remove(&mut self.siblings, index);
        self.private -= 1;
        Some(())
    }

    /// Returns the channel's key, and whether its opener has failed.
    fn emancipate_next(&mut self, opener: u32) -> Option<(Key, bool)> {
        let writers = &self.accounts.get(opener as usize)?.writers;
        let (index, has_failed) = (writers.opened.front()?, writers.has_failed);
        self.emancipate(index);
        Some((Key { index, generation: self.accounts[index as usize].generation }, has_failed))
    }
}

impl Accounts {
    fn with_book<R>(&self, action: impl FnOnce(&mut Book) -> Option<R>) -> Option<R> {
        self.book.with(|book| {
            let book = book.as_mut()?;
            let result = action(book);
            self.has_private.store(book.private > 0, Relaxed);
            result
        })
    }

    /// Makes the new channel with this index a [`Duty::Writer`] of the current one, until it closes.
    pub(crate) fn note_opened(&self, index: u32, now: Instant) {
        let opener = self.current();
        self.with_book(|book| {
            let parent = book.accounts.get_mut(opener.index as usize)?;
            parent.add_writer(now);
            // What it opens after its failure is for telling of that.
            let is_private = !parent.writers.has_failed;
            if is_private {
                book.siblings.reach(index);
                parent.writers.opened.push_back(&mut book.siblings, index);
                book.private += 1;
            }
            let writers = &mut book.accounts.reach(index).writers;
            (writers.opener, writers.is_private) = (Some(opener), is_private);
            Some(())
        });
    }

    /// The channel that has opened this one.
    pub(crate) fn opener(&self, index: u32) -> Option<Key> {
        self.look(index, |account| account.writers.opener)?
    }

    /// Notes a write to `target`. A channel that deals with any but its opener is shared.
    #[inline]
    pub(crate) fn note_write(&self, writer: u32, target: u32) {
        if self.has_private.load(Relaxed) && writer != target {
            self.note_dealings([(writer, target), (target, writer)]);
        }
    }

    fn note_dealings(&self, pairs: [(u32, u32); 2]) {
        self.with_book(|book| {
            for (one, other) in pairs {
                let opener = book.accounts.get_mut(one as usize).and_then(|it| it.writers.opener);
                if opener.is_some_and(|opener| opener.index != other) {
                    book.emancipate(one);
                }
            }
            Some(())
        });
    }

    pub(crate) fn note_failure(&self, index: u32) {
        self.look(index, |account| account.writers.has_failed = true);
    }

    /// Parts a channel from its opener, and from those that it has opened, which are cut if it has failed.
    pub(super) fn let_go(&self, index: u32) {
        while self.has_private.load(Relaxed)
            && let Some((opened, is_cut)) = self.with_book(|book| book.emancipate_next(index))
        {
            if is_cut {
                self.lose(opened);
            }
        }
        if self.has_private.load(Relaxed) {
            self.with_book(|book| book.emancipate(index));
        }
    }

    /// Makes a channel owe nothing to `partner`, if that has opened it. A pair has its own rule for ending.
    pub(crate) fn note_pair(&self, index: u32, partner: u32) {
        let account = self.key(partner);
        let opener = self.with_book(|book| {
            book.accounts.get(index as usize)?.writers.opener.filter(|it| *it == account)?;
            book.emancipate(index);
            book.accounts[index as usize].writers.opener.take()
        });
        self.pay(Debt { account: opener.unwrap_or(Key::NONE), duty: Duty::Writer });
    }

    /// When the latest of an account's writers arose, if it has any.
    pub(crate) fn writer_since(&self, index: u32) -> Option<Instant> {
        self.look(index, |it| it.balance.has(Duty::Writer).then_some(it.writers.since))?
    }

    /// Forgets the handles that have been dropped already, when a channel pauses.
    pub(crate) fn note_pause(&self, index: u32) {
        self.look(index, |it| it.writers.had_handle &= it.balance.has(Duty::Writer));
    }
}
