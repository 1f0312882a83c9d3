//! What each of a loop's channels is still owed.
//!
//! A post, a timer, a watch or a job that a channel's callback starts may be part of that channel's
//! reply, and so may whatever those start in turn. Each is a [`Debt`] on the channel's account until
//! it is over. A write that was refused is a debt too, until its writer takes it back or waits for
//! room to try again.
//!
//! Invariant: an account's key changes when its channel goes, so no debt reaches the slot's next one.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use crate::memory::{FixedVec, Memory, size_of_array};
use crate::queue::{Key, Linked, Links, List, NIL};
use crate::sync::Lock;
use crate::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duty {
    /// A post, a job or a watch.
    Work,
    /// A timer that is due soon.
    Timer,
    /// A repeating timer that is due soon.
    Tick,
    /// Any other timer.
    Distant,
    /// A write whose error its writer still holds.
    Refusal,
    /// A write whose error has been dropped, by a writer that may be about to wait for room.
    Doubt,
}

#[derive(Clone, Copy)]
pub(crate) struct Debt {
    pub(crate) account: Key,
    pub(crate) duty: Duty,
}

impl Debt {
    pub(crate) const NONE: Self = Self { account: Key::NONE, duty: Duty::Work };

    #[inline]
    pub(super) fn is_some(self) -> bool {
        self.account.index != NIL
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Balance {
    debts: [u32; 6],
    /// Something that it was owed has failed, or was refused and thrown away.
    pub(crate) is_lost: bool,
}

impl Balance {
    pub(crate) fn has(self, duty: Duty) -> bool {
        self.debts[duty as usize] > 0
    }

    pub(crate) fn is_clear(self) -> bool {
        self == Self::default()
    }
}

#[derive(Default)]
struct Account {
    links: Links,
    generation: u32,
    balance: Balance,
    /// When its oldest [`Duty::Doubt`] arose, and on which thread its latest did.
    doubt: (Instant, usize),
    /// How many of its refusals have been followed by a wait for room, while they were still held.
    excuses: u32,
    /// Its channel wants to hear of the next payment.
    is_awaited: bool,
    is_news: bool,
}

impl Linked for Account {
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

struct Book {
    /// By the channel's index. One that has never been used is not touched.
    accounts: FixedVec<Account>,
    /// The accounts whose channels have to be looked at.
    news: List,
    soon: Duration,
}

pub(crate) struct Accounts {
    /// The channel that the running callback works for, or `NIL`. Only the loop's thread uses it.
    current: AtomicU32,
    has_news: AtomicBool,
    /// How many doubts all accounts have, so that a write need not take the lock to find none.
    doubts: AtomicU32,
    /// A loop without channels has none.
    book: Lock<Option<Book>>,
}

impl Accounts {
    pub(crate) const fn memory_size(channels: u32) -> usize {
        size_of_array::<Account>(channels as usize)
    }

    pub(super) fn new() -> Self {
        Self {
            current: AtomicU32::new(NIL),
            has_news: false.into(),
            doubts: 0.into(),
            book: Lock::new(None),
        }
    }

    /// A timer is due `soon` if its delay is at most that.
    pub(crate) fn open(&self, memory: &mut Memory, channels: u32, soon: Duration) {
        let accounts = FixedVec::new(memory, channels as usize);
        self.book.with(|book| *book = Some(Book { accounts, news: List::default(), soon }));
    }

    #[inline(always)]
    pub(super) fn work_for(&self, channel: u32) {
        self.current.store(channel, Relaxed);
    }

    /// Makes the channel of `debt` the current one, unless it has gone.
    pub(super) fn work_off(&self, debt: Debt) {
        self.change(debt.account, |_| {
            self.work_for(debt.account.index);
            false
        });
    }

    pub(crate) fn key(&self, index: u32) -> Key {
        let generation = |book: &mut Book| book.accounts.reach(index).generation;
        Key { index, generation: self.book.with(|book| book.as_mut().map_or(0, generation)) }
    }

    /// The index of the current channel, or `NIL`. Only the loop's thread may ask.
    pub(crate) fn worker(&self) -> u32 {
        self.current.load(Relaxed)
    }

    /// The account of the current channel. Only the loop's thread may ask.
    #[inline]
    pub(super) fn current(&self) -> Key {
        match self.current.load(Relaxed) {
            NIL => Key::NONE,
            index => self.key(index),
        }
    }

    /// `change` returns whether the channel has to be looked at.
    fn change(&self, key: Key, change: impl FnOnce(&mut Account) -> bool) {
        self.book.with(|book| {
            let Book { accounts, news, .. } = book.as_mut()?;
            let account = accounts.get_mut(key.index as usize)?;
            let is_news = account.generation == key.generation && change(account);
            (is_news && !core::mem::replace(&mut account.is_news, true)).then(|| {
                news.push_back(accounts, key.index);
                self.has_news.store(true, Relaxed);
            })
        });
    }

    #[inline]
    pub(crate) fn owe(&self, account: Key, duty: Duty) -> Debt {
        let debt = Debt { account, duty };
        if debt.is_some() {
            self.change(account, |account| {
                account.balance.debts[duty as usize] += 1;
                false
            });
        }
        debt
    }

    #[inline]
    pub(super) fn owe_timer(&self, account: Key, delay: Duration, repeats: bool) -> Debt {
        let is_soon = |book: &mut Option<Book>| book.as_ref().is_some_and(|it| delay <= it.soon);
        match account.index != NIL && self.book.with(is_soon) {
            true => self.owe(account, if repeats { Duty::Tick } else { Duty::Timer }),
            false => self.owe(account, Duty::Distant),
        }
    }

    #[inline]
    pub(crate) fn pay(&self, debt: Debt) {
        if debt.is_some() {
            self.change(debt.account, |account| {
                account.balance.debts[debt.duty as usize] -= 1;
                account.excuses =
                    account.excuses.min(account.balance.debts[Duty::Refusal as usize]);
                core::mem::take(&mut account.is_awaited)
            });
        }
    }

    pub(crate) fn lose(&self, account: Key) {
        self.change(account, |account| !core::mem::replace(&mut account.balance.is_lost, true));
    }

    /// Turns a refusal into a doubt, unless its writer has asked for room already.
    pub(crate) fn doubt(&self, account: Key, now: Instant) {
        self.change(account, |Account { balance, doubt, excuses, .. }| {
            balance.debts[Duty::Refusal as usize] -= 1;
            if *excuses > 0 {
                *excuses -= 1;
                return true;
            }
            *doubt = (if balance.has(Duty::Doubt) { doubt.0 } else { now }, current_thread());
            balance.debts[Duty::Doubt as usize] += 1;
            self.doubts.fetch_add(1, Relaxed);
            true
        });
    }

    /// A writer asks for room, and so has dealt with its refusal.
    pub(crate) fn excuse(&self, account: Key) {
        self.change(account, |Account { balance, excuses, .. }| {
            let has_doubt = balance.has(Duty::Doubt);
            balance.debts[Duty::Doubt as usize] -= u32::from(has_doubt);
            self.doubts.fetch_sub(has_doubt.into(), Relaxed);
            *excuses += u32::from(!has_doubt && *excuses < balance.debts[Duty::Refusal as usize]);
            has_doubt
        });
    }

    /// A writer goes on. If it has just dropped a refusal, that is a hole.
    #[inline]
    pub(crate) fn go_on(&self, account: Key) {
        if self.doubts.load(Relaxed) > 0 {
            self.change(account, |Account { balance, doubt, .. }| {
                balance.is_lost |= balance.has(Duty::Doubt) && doubt.1 == current_thread();
                balance.is_lost
            });
        }
    }

    /// When an account's oldest doubt arose.
    pub(crate) fn doubted_since(&self, index: u32) -> Option<Instant> {
        self.book.with(|book| {
            let account = book.as_ref()?.accounts.get(index as usize)?;
            account.balance.has(Duty::Doubt).then_some(account.doubt.0)
        })
    }

    /// With `is_awaited`, the account's next payment is news.
    #[inline(never)]
    pub(crate) fn balance(&self, index: u32, is_awaited: bool) -> Balance {
        let look = |book: &mut Option<Book>| {
            let account = book.as_mut()?.accounts.get_mut(index as usize)?;
            account.is_awaited |= is_awaited;
            Some(account.balance)
        };
        self.book.with(look).unwrap_or_default()
    }

    /// Writes off what a channel that has gone was owed.
    pub(crate) fn close(&self, index: u32) {
        self.book.with(|book| {
            let account = book.as_mut()?.accounts.get_mut(index as usize)?;
            (account.generation, account.excuses) = (account.generation.wrapping_add(1), 0);
            let doubts = core::mem::take(&mut account.balance).debts[Duty::Doubt as usize];
            Some(self.doubts.fetch_sub(doubts, Relaxed))
        });
    }

    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
    }

    /// The index of the next account that is news. Its channel may have gone.
    pub(crate) fn next_news(&self) -> Option<u32> {
        self.book.with(|book| {
            let Book { accounts, news, .. } = book.as_mut()?;
            let next = news.pop_front(accounts);
            self.has_news.store(!news.is_empty(), Relaxed);
            next.inspect(|index| accounts[*index as usize].is_news = false)
        })
    }
}

/// Tells the threads that are alive apart, except without std. `ThreadId` would allocate on a thread
/// that std did not start.
pub(super) fn current_thread() -> usize {
    #[cfg(feature = "std")]
    {
        std::thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| core::ptr::from_ref(mark).addr())
    }
    #[cfg(not(feature = "std"))]
    0
}
