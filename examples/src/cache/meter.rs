//! Counting the memory that clients make the cache hold.
//!
//! Invariant: bytes count until they are freed, even if only a slow client's reply still holds them.

use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

/// The most that an allocator adds to a small block.
pub const OVERHEAD: usize = 32;

/// The cache has no room for something, and nothing has changed.
pub struct Full;

/// The bytes that are left.
#[derive(Clone)]
pub struct Meter(Arc<AtomicIsize>);

/// Gives its bytes back when it is dropped.
pub struct Charge(Meter, usize);

impl Meter {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(isize::try_from(capacity).unwrap_or(isize::MAX).into()))
    }

    pub fn charge(&self, bytes: usize) -> Result<Charge, Full> {
        self.charge_before(bytes, 0)
    }

    /// For what replaces `freed` bytes, which lets a full cache still change a value.
    pub fn charge_before(&self, bytes: usize, freed: usize) -> Result<Charge, Full> {
        // The count is below zero until those are freed.
        let take =
            |left: isize| Some(left - bytes as isize).filter(|left| *left >= -(freed as isize));
        self.0.fetch_update(Relaxed, Relaxed, take).map_err(|_| Full)?;
        Ok(Charge(self.clone(), bytes))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_add(self.1 as isize, Relaxed);
    }
}

/// A value or a message, as it is sent. Clones share its bytes.
#[derive(Clone)]
pub struct Reply(Arc<(Box<[u8]>, Charge)>);

impl Reply {
    /// What a reply of this length takes.
    pub fn cost(len: usize) -> usize {
        len + size_of::<(Box<[u8]>, Charge)>() + 2 * OVERHEAD
    }

    pub fn new(bytes: Vec<u8>, charge: Charge) -> Self {
        Self(Arc::new((bytes.into(), charge)))
    }

    /// What dropping it would free.
    pub fn own_bytes(&self) -> usize {
        if Arc::strong_count(&self.0) == 1 { self.0.1.1 } else { 0 }
    }
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        &self.0.0
    }
}
