//! How a handle's writes count against their channel while they are on their way.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::channel::pressure::ledger::{Ledger, MAX_CHARGE};

impl Ledger {
    /// Counts a write that is about to be posted, unless the channel has `max_output` already.
    /// Returns what is to be [refunded](Self::refund).
    pub(in crate::channel) fn charge(&self, index: u32, len: usize) -> Option<u32> {
        let limit = self.max_output.min(MAX_CHARGE as u32);
        // One buffer may have any length, and leaves room for what follows it.
        let charge = len.min(limit.div_ceil(2) as usize) as u32;
        let queued = &self.queued[index as usize];
        let add = |posted: u32| (posted + queued.load(Relaxed) < limit).then(|| posted + charge);
        self.posted[index as usize].fetch_update(Acquire, Acquire, add).ok().map(|_| charge)
    }

    pub(in crate::channel) fn refund(&self, index: u32, charge: u32) {
        self.posted[index as usize].fetch_sub(charge, Release);
    }
}
