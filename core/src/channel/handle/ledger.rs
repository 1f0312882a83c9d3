//! What other threads share with a loop's channels: how far behind each is, and the messages for groups.
//!
//! Invariant: a write from a handle counts as `posted` until its bytes count as `queued`, so no
//! write is ever missing from the sum.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::channel::config::ChannelConfig;
use crate::channel::group::Mailbox;
use crate::event_loop::Handle;
use crate::memory::atomics::AtomicU32;
use crate::memory::{FixedVec, Memory, Shared, size_of_array, total};

/// No limit is larger, and a charge is at most half of it, so their sum cannot overflow.
const MAX_CHARGE: usize = 1 << 29;

pub(in crate::channel) type SharedLedger = Shared<Ledger>;

pub(in crate::channel) struct Ledger {
    pub(in crate::channel) handle: Handle,
    pub(super) max_output: u32,
    posted: FixedVec<AtomicU32>,
    queued: FixedVec<AtomicU32>,
    pub(in crate::channel) mailbox: Mailbox,
}

impl Ledger {
    pub(in crate::channel) const fn memory_size(config: &ChannelConfig) -> usize {
        let column = size_of_array::<AtomicU32>(config.slots() as usize);
        total![Shared::<Self>::MEMORY_SIZE, column, column, Mailbox::memory_size(config)]
    }

    pub(in crate::channel) fn new(
        memory: &mut Memory,
        handle: Handle,
        config: &ChannelConfig,
    ) -> SharedLedger {
        let [posted, queued] = [(); 2].map(|()| FixedVec::blank(memory, config.slots() as usize));
        let (max_output, mailbox) = (config.max_output, Mailbox::new(memory, config));
        Shared::new(memory, Self { handle, max_output, posted, queued, mailbox })
    }

    pub(in crate::channel) fn posted(&self, index: u32) -> usize {
        self.posted[index as usize].load(Relaxed) as usize
    }

    pub(in crate::channel) fn publish(&self, index: u32, queued: usize) {
        let (word, queued) = (&self.queued[index as usize], queued.min(MAX_CHARGE) as u32);
        // A channel that is never behind leaves its page untouched.
        if word.load(Relaxed) != queued {
            word.store(queued, Relaxed);
        }
    }

    /// Counts a write that is about to be posted, unless the channel has `max_output` already.
    /// Returns what is to be [refunded](Self::refund).
    pub(super) fn charge(&self, index: u32, len: usize) -> Option<u32> {
        let limit = self.max_output.min(MAX_CHARGE as u32);
        // One buffer may have any length, and leaves room for what follows it.
        let charge = len.min(limit.div_ceil(2) as usize) as u32;
        let queued = &self.queued[index as usize];
        let add = |posted: u32| (posted + queued.load(Relaxed) < limit).then(|| posted + charge);
        self.posted[index as usize].fetch_update(Acquire, Acquire, add).ok().map(|_| charge)
    }

    pub(super) fn refund(&self, index: u32, charge: u32) {
        self.posted[index as usize].fetch_sub(charge, Release);
    }
}

#[cfg(all(test, loom, feature = "sim"))]
mod interleavings;
