//! What a channel's handles and a port's operations enter on an account, from any thread.

use core::sync::atomic::Ordering::Relaxed;

use super::{Account, Accounts, Duty, Notice, Retries, current_thread};
use crate::queue::Key;
use crate::time::Instant;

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
}
