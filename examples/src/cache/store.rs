//! The keys and their values.

use std::collections::HashMap;

use bareloop::Instant;
use smallvec::SmallVec;

use super::meter::{Charge, Full, Meter, OVERHEAD, Reply};

/// A short key lies in the map's own table, which saves each look-up a cache miss.
type Key = SmallVec<[u8; 24]>;

#[derive(Clone)]
pub struct Entry {
    /// The value, encoded as the reply to a `GET`. Its charge covers the key too.
    pub reply: Reply,
    pub expiry: Option<Instant>,
}

impl Entry {
    /// The clock is read only for an entry that can expire.
    fn has_expired(&self, now: impl Fn() -> Instant) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= now())
    }
}

pub struct Store {
    entries: HashMap<Key, Entry>,
    meter: Meter,
    /// For the map's own table, which never shrinks.
    table: Option<Charge>,
    /// No entry expires before this.
    first_expiry: Option<Instant>,
}

impl Store {
    pub fn new(meter: Meter) -> Self {
        Self { entries: HashMap::new(), meter, table: None, first_expiry: None }
    }

    pub fn get(&self, key: &[u8], now: impl Fn() -> Instant) -> Option<&Entry> {
        self.entries.get(key).filter(|entry| !entry.has_expired(now))
    }

    /// Returns whether the key had a value.
    pub fn remove(&mut self, key: &[u8], now: impl Fn() -> Instant) -> bool {
        self.entries.remove(key).is_some_and(|entry| !entry.has_expired(now))
    }

    pub fn set(
        &mut self,
        key: &[u8],
        mut reply: Vec<u8>,
        expiry: Option<Instant>,
        now: impl Fn() -> Instant,
    ) -> Result<(), Full> {
        self.insert(key, &mut reply, expiry).or_else(|Full| {
            self.drop_expired(now());
            self.insert(key, &mut reply, expiry)
        })
    }

    fn insert(
        &mut self,
        key: &[u8],
        reply: &mut Vec<u8>,
        expiry: Option<Instant>,
    ) -> Result<(), Full> {
        let old = self.entries.get_mut(key);
        let freed = old.as_ref().map_or(0, |old| old.reply.own_bytes());
        let charge =
            self.meter.charge_before(key.len() + OVERHEAD + Reply::cost(reply.len()), freed)?;
        let entry = || Entry { reply: Reply::new(std::mem::take(reply), charge), expiry };
        if let Some(old) = old {
            *old = entry();
        } else {
            self.make_place()?;
            self.entries.insert(Key::from_slice(key), entry());
        }
        self.first_expiry = self.first_expiry.into_iter().chain(expiry).min();
        Ok(())
    }

    /// A full map moves to a table of up to twice the places, and holds both meanwhile.
    fn make_place(&mut self) -> Result<(), Full> {
        let bytes = |places: usize| (places + 1) * 8 / 7 * (size_of::<(Key, Entry)>() + 1);
        let len = self.entries.len();
        if len == self.entries.capacity() {
            let most = self.meter.charge(bytes(2 * len + 3))?;
            self.entries.try_reserve(1).map_err(|_| Full)?;
            drop((most, self.table.take()));
            self.table =
                self.meter.charge_before(bytes(self.entries.capacity()), isize::MAX as usize).ok();
        }
        Ok(())
    }

    fn drop_expired(&mut self, now: Instant) {
        if self.first_expiry.is_some_and(|first| first <= now) {
            self.entries.retain(|_, entry| !entry.has_expired(|| now));
            self.first_expiry = self.entries.values().filter_map(|entry| entry.expiry).min();
        }
    }
}
