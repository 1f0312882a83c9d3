//! A 64-bit atomic for a processor that has none, such as 32-bit MIPS or RISC-V. It takes a lock.

use core::sync::atomic::Ordering;

use super::lock::Lock;

/// The lock orders every access at least as strictly as acquire and release do.
pub(crate) struct AtomicU64(Lock<u64>);

impl AtomicU64 {
    pub(crate) fn new(value: u64) -> Self {
        Self(Lock::new(value))
    }

    pub(crate) fn load(&self, _: Ordering) -> u64 {
        self.0.with(|value| *value)
    }

    pub(crate) fn compare_exchange(
        &self,
        old: u64,
        new: u64,
        _: Ordering,
        _: Ordering,
    ) -> Result<u64, u64> {
        self.0.with(
            |value| {
                if *value == old { Ok(core::mem::replace(value, new)) } else { Err(*value) }
            },
        )
    }
}
