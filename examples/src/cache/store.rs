//! The keys and their values, within a limit of memory.

use std::collections::HashMap;
use std::sync::Arc;

use bareloop::Instant;

/// About what an entry costs beyond its bytes.
const OVERHEAD: usize = 96;

#[derive(Clone)]
pub struct Entry {
    /// The value, encoded as the reply to a `GET`.
    pub reply: Arc<[u8]>,
    pub expiry: Option<Instant>,
}

impl Entry {
    fn cost(&self, key: &[u8]) -> usize {
        key.len() + self.reply.len() + OVERHEAD
    }

    /// The clock is read only for an entry that can expire.
    fn has_expired(&self, now: impl Fn() -> Instant) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= now())
    }
}

/// The store has no room for a value, and nothing has changed.
pub struct Full;

pub struct Store {
    entries: HashMap<Box<[u8]>, Entry>,
    room: usize,
    /// No entry expires before this.
    first_expiry: Option<Instant>,
}

impl Store {
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::new(), room: capacity, first_expiry: None }
    }

    pub fn get(&self, key: &[u8], now: impl Fn() -> Instant) -> Option<&Entry> {
        self.entries.get(key).filter(|entry| !entry.has_expired(now))
    }

    /// Returns whether the key had a value.
    pub fn remove(&mut self, key: &[u8], now: impl Fn() -> Instant) -> bool {
        let Some(entry) = self.entries.remove(key) else { return false };
        self.room += entry.cost(key);
        !entry.has_expired(now)
    }

    pub fn set(&mut self, key: &[u8], entry: Entry, now: impl Fn() -> Instant) -> Result<(), Full> {
        let (cost, expiry) = (entry.cost(key), entry.expiry);
        if cost > self.room {
            self.drop_expired(now());
        }
        let old = self.entries.get_mut(key);
        let freed = old.as_ref().map_or(0, |old| old.cost(key));
        self.room = (self.room + freed).checked_sub(cost).ok_or(Full)?;
        match old {
            Some(old) => *old = entry,
            None => _ = self.entries.insert(key.into(), entry),
        }
        self.first_expiry = self.first_expiry.into_iter().chain(expiry).min();
        Ok(())
    }

    fn drop_expired(&mut self, now: Instant) {
        if self.first_expiry.is_some_and(|first| first <= now) {
            let expired = self.entries.extract_if(|_, entry| entry.has_expired(|| now));
            self.room += expired.map(|(key, entry)| entry.cost(&key)).sum::<usize>();
            self.first_expiry = self.entries.values().filter_map(|entry| entry.expiry).min();
        }
    }
}
