//! What each of a loop's channels is still owed.
//!
//! A post, a timer, a watch or a job that a channel's callback starts may be part of that channel's
//! reply, and so may whatever those start in turn. Each is a [`Debt`] on the channel's account until
//! it is over. So is a handle that it gives out, a channel that it opens, and a write that was refused.
//!
//! Invariant: an account's key changes when its channel goes, so no debt reaches the slot's next one.

#[cfg(any(feature = "completion", feature = "port"))]
pub(super) mod handles;
mod timers;
mod writers;

use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use crate::memory::{FixedVec, Memory, size_of_array, total};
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
    /// A later timer of either kind. It counts only for a channel that [can be found](Balance::is_known).
    FarTimer,
    FarTick,
    /// A later timer that `open` has set. It never counts, but its failure is the channel's.
    Timeout,
    /// A handle, another channel or a port's operation, through which a reply may come. Nothing says
    /// that one will.
    Writer,
    /// A write whose error its writer still holds.
    Refusal,
    /// A handle's write whose error has been dropped, and which has yet to be made again.
    Retry,
}

#[derive(Clone, Copy)]
pub(crate) struct Debt {
    pub(crate) account: Key,
    pub(crate) duty: Duty,
}

impl Debt {
    pub(crate) const NONE: Self = Self::new(Key::NONE);

    /// One that has yet to be entered.
    pub(in crate::event_loop) const fn new(account: Key) -> Self {
        Self { account, duty: Duty::Work }
    }

    #[inline]
    pub(in crate::event_loop) fn is_some(self) -> bool {
        self.account.index != NIL
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Balance {
    debts: [u32; 9],
    /// Something that it was owed has failed, or was refused and thrown away.
    pub(crate) is_lost: bool,
    /// Work for it could not start or has failed, and the channel has yet to hear of that.
    pub(crate) has_error: bool,
    /// Its channel has given out its id or has a tag, so a timer can tell it from others.
    pub(crate) is_known: bool,
    /// Its channel's `open` has given out a handle, through which output may come at any time.
    pub(crate) is_subscribed: bool,
}

impl Balance {
    pub(crate) fn has(self, duty: Duty) -> bool {
        self.debts[duty as usize] > 0
    }

    pub(crate) fn has_debts(self) -> bool {
        self.debts != [0; _]
    }

    pub(crate) fn is_clear(self) -> bool {
        !(self.has_debts() || self.is_lost || self.has_error)
    }
}

/// What is known of an account's [`Duty::Retry`]s.
#[derive(Default)]
struct Retries {
    /// The union of their [fingerprints](handles::Fingerprint).
    fingerprints: u64,
    /// When the oldest arose, and on which thread the latest did.
    since: Instant,
    thread: Option<NonZeroUsize>,
    /// A writer has asked for room, and so may take its time.
    are_excused: bool,
}

/// What is known of an account's [`Duty::Writer`]s.
#[derive(Default)]
struct Writers {
    /// When the latest arose.
    since: Instant,
    /// One was a handle.
    had_handle: bool,
    /// When the account was first found to be owed nothing, after it `had_handle`.
    deserted: Option<Instant>,
    /// When its handles from `open` were first found to be silent.
    silent: Option<Instant>,
    /// The channels that this one has opened, and that serve no other.
    opened: List,
    /// The channel that has opened this one.
    opener: Option<Key>,
    is_private: bool,
    /// Its peer has failed, so what it has opened is to end with it.
    has_failed: bool,
}

#[derive(Default)]
struct Account {
    links: Links,
    /// It is even, which leaves a handle one bit of its own.
    generation: u32,
    balance: Balance,
    retries: Retries,
    writers: Writers,
    /// The delay of the timeout that its `open` gave to `set_timer`, in milliseconds. Zero for none.
    timeout: u32,
    /// Its channel wants to hear of the next payment.
    is_awaited: bool,
    /// A bit for each [notice](handles::Notice) that its channel has yet to take.
    notices: u8,
    is_news: bool,
}

impl Account {
    /// The balance, without the timers that cannot be for a reply.
    fn balance(&self) -> Balance {
        let mut balance = self.balance;
        for duty in [Duty::FarTimer, Duty::FarTick] {
            balance.debts[duty as usize] *= u32::from(balance.is_known);
        }
        balance.debts[Duty::Timeout as usize] = 0;
        balance
    }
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
    /// The links of the channels that serve only their opener, and how many those are.
    siblings: FixedVec<Links>,
    private: u32,
    /// A timer is due soon if its delay is at most this.
    soon: Duration,
}

pub(crate) struct Accounts {
    /// The channel that the running callback works for, or `NIL`. Only the loop's thread uses it.
    current: AtomicU32,
    has_news: AtomicBool,
    has_private: AtomicBool,
    is_opening: AtomicBool,
    /// How many retries all accounts are owed, so that a write need not take the lock to find none.
    retries: AtomicU32,
    /// A loop without channels has none.
    book: Lock<Option<Book>>,
}

impl Accounts {
    pub(crate) const fn memory_size(channels: u32) -> usize {
        total![
            size_of_array::<Account>(channels as usize),
            size_of_array::<Links>(channels as usize)
        ]
    }

    pub(in crate::event_loop) fn new() -> Self {
        Self {
            current: AtomicU32::new(NIL),
            has_news: false.into(),
            has_private: false.into(),
            is_opening: false.into(),
            retries: 0.into(),
            book: Lock::new(None),
        }
    }

    pub(crate) fn open(&self, memory: &mut Memory, channels: u32, soon: Duration) {
        let accounts = FixedVec::new(memory, channels as usize);
        let (siblings, news) = (FixedVec::new(memory, channels as usize), List::default());
        self.book.with(|book| *book = Some(Book { accounts, news, siblings, private: 0, soon }));
    }

    /// Brackets a channel's `open`. Its handles and its long timers are for the whole of the channel's life.
    pub(crate) fn set_opening(&self, is_opening: bool) {
        self.is_opening.store(is_opening, Relaxed);
    }

    pub(crate) fn is_opening(&self) -> bool {
        self.is_opening.load(Relaxed)
    }

    #[inline(always)]
    pub(in crate::event_loop) fn work_for(&self, channel: u32) {
        self.current.store(channel, Relaxed);
    }

    /// Makes the channel of `debt` the current one, unless it has gone.
    pub(in crate::event_loop) fn work_off(&self, debt: Debt) {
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
    pub(crate) fn current(&self) -> Key {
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
    pub(crate) fn pay(&self, debt: Debt) {
        if debt.is_some() {
            self.change(debt.account, |account| {
                account.balance.debts[debt.duty as usize] -= 1;
                core::mem::take(&mut account.is_awaited)
            });
        }
    }

    pub(crate) fn lose(&self, account: Key) {
        self.change(account, |account| !core::mem::replace(&mut account.balance.is_lost, true));
    }

    /// Writes off a loss, for a channel that outlives it.
    pub(crate) fn forgive(&self, index: u32) {
        self.look(index, |account| account.balance.is_lost = false);
    }

    /// Notes that work for an account could not start, or takes that back.
    pub(crate) fn set_error(&self, account: Key, has_error: bool) {
        self.change(account, |account| {
            account.balance.has_error = has_error;
            has_error
        });
    }

    /// `None` for an account that has never been used.
    fn look<R>(&self, index: u32, look: impl FnOnce(&mut Account) -> R) -> Option<R> {
        self.book.with(|book| book.as_mut()?.accounts.get_mut(index as usize).map(look))
    }

    /// With `is_awaited`, the account's next payment is news.
    #[inline(never)]
    pub(crate) fn balance(&self, index: u32, is_awaited: bool) -> Balance {
        let look = |account: &mut Account| {
            account.is_awaited |= is_awaited;
            account.balance()
        };
        self.look(index, look).unwrap_or_default()
    }

    /// Writes off what a channel that has gone was owed, and pays what it owed itself.
    pub(crate) fn close(&self, index: u32) {
        self.let_go(index);
        let opener = self.look(index, |account| {
            let Account { links, generation, is_news, .. } = *account;
            let vacant = Account {
                links,
                generation: generation.wrapping_add(2),
                is_news,
                ..Account::default()
            };
            let old = core::mem::replace(account, vacant);
            self.retries.fetch_sub(old.balance.debts[Duty::Retry as usize], Relaxed);
            old.writers.opener
        });
        self.pay(Debt { account: opener.flatten().unwrap_or(Key::NONE), duty: Duty::Writer });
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
