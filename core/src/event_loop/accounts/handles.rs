//! What a channel's handles and a port's operations enter on an account, from any thread, and what
//! the channel reads of that.

use core::sync::atomic::Ordering::Relaxed;

use super::{Account, Accounts, Duty, Retries};
use crate::queue::Key;
use crate::sync::current_thread;
use crate::time::Instant;

/// What any thread can tell a channel, with no place in a queue.
#[derive(Clone, Copy)]
pub(crate) enum Notice {
    /// Its wait for room is over.
    Room = 1,
    /// A writer waits for it to catch up.
    Awaited = 2,
}

/// A few bits that a buffer's length and its two ends have chosen.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let ends = bytes.iter().take(256).chain(bytes.iter().rev().take(256));
        let mix =
            |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = ends.fold(bytes.len() as u64, mix);
        Self([58, 52, 46, 40].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)))
    }
}

impl Accounts {
    /// Adds a handle or a port's operation that the account's own work has made.
    pub(crate) fn owe_writer(&self, account: Key, now: Instant, is_handle: bool) {
        self.change(account, |account| {
            account.add_writer(now);
            account.writers.had_handle |= is_handle;
            false
        });
    }

    pub(crate) fn note_subscribed(&self, index: u32) {
        self.look(index, |account| account.balance.is_subscribed = true);
    }

    /// Adds a writer that stems from another, unless its channel has gone. Returns whether it did.
    pub(crate) fn copy_writer(&self, account: Key) -> bool {
        let mut is_owed = false;
        self.change(account, |Account { balance, .. }| {
            is_owed = true;
            balance.debts[Duty::Writer as usize] += 1;
            false
        });
        is_owed
    }

    pub(crate) fn give_notice(&self, account: Key, notice: Notice) {
        self.change(account, |account| {
            account.notices |= notice as u8;
            true
        });
    }

    /// Turns a refusal into a write that is to be made again.
    pub(crate) fn await_retry(&self, account: Key, write: Fingerprint, now: Instant) {
        self.change(account, |Account { balance, retries, .. }| {
            retries.since = if balance.has(Duty::Retry) { retries.since } else { now };
            (retries.fingerprints, retries.thread) =
                (retries.fingerprints | write.0, current_thread());
            balance.debts[Duty::Refusal as usize] -= 1;
            balance.debts[Duty::Retry as usize] += 1;
            self.retries.fetch_add(1, Relaxed);
            true
        });
    }

    /// A writer has been refused a way to wait, and owes its next write. Any bytes will do, unless it owes
    /// certain ones already.
    pub(crate) fn await_next_write(&self, account: Key, now: Instant) {
        self.change(account, |Account { balance, retries, .. }| {
            if !balance.has(Duty::Retry) && !balance.has(Duty::Refusal) {
                retries.fingerprints = u64::MAX;
                balance.debts[Duty::Retry as usize] += 1;
                self.retries.fetch_add(1, Relaxed);
            }
            (retries.since, retries.are_excused) = (now, false);
            true
        });
    }

    /// A writer asks for room, and so is going to try again.
    pub(crate) fn excuse(&self, account: Key) {
        self.change(account, |Account { balance, retries, .. }| {
            retries.are_excused |= balance.has(Duty::Retry) || balance.has(Duty::Refusal);
            false
        });
    }

    /// A writer goes on: with a write that it owes, or else past a hole.
    #[inline]
    pub(crate) fn go_on(&self, account: Key, write: impl FnOnce() -> Fingerprint) {
        if self.retries.load(Relaxed) == 0 {
            return;
        }
        let Fingerprint(write) = write();
        self.change(account, |Account { balance, retries, .. }| {
            if !balance.has(Duty::Retry) {
                return false;
            } else if retries.fingerprints & write == write {
                balance.debts[Duty::Retry as usize] -= 1;
                self.retries.fetch_sub(1, Relaxed);
            } else {
                balance.is_lost |= !retries.are_excused && retries.thread == current_thread();
            }
            if !balance.has(Duty::Retry) {
                *retries = Retries::default();
            }
            true
        });
    }

    /// The bits of the notices that a channel has been given since it last asked.
    pub(crate) fn take_notices(&self, index: u32) -> u8 {
        self.look(index, |account| core::mem::take(&mut account.notices)).unwrap_or(0)
    }

    /// Since when an account has been owed a retry for which nobody has asked for room.
    pub(crate) fn unexcused_since(&self, index: u32) -> Option<Instant> {
        self.look(index, |Account { balance, retries, .. }| {
            (balance.has(Duty::Retry) && !retries.are_excused).then_some(retries.since)
        })?
    }

    /// Since when its handles have been silent. If no silence is under way, one begins `now`.
    pub(crate) fn silent_since(&self, index: u32, now: Instant) -> Option<Instant> {
        self.look(index, |account| *account.writers.silent.get_or_insert(now))
    }

    pub(crate) fn end_silence(&self, index: u32) {
        self.look(index, |account| account.writers.silent = None);
    }

    /// Since when an account that has waited for a handle has been owed nothing at all.
    pub(crate) fn deserted_since(
        &self,
        index: u32,
        now: impl FnOnce() -> Instant,
    ) -> Option<Instant> {
        self.look(index, |account| {
            let (balance, Account { writers, is_awaited, .. }) = (account.balance(), account);
            *is_awaited |= writers.had_handle;
            let is_deserted = writers.had_handle && balance.is_clear();
            writers.deserted = is_deserted.then(|| writers.deserted.unwrap_or_else(now));
            writers.deserted
        })?
    }
}
