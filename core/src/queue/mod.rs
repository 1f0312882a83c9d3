//! The data structures that everything above is made of.
//!
//! All are intrusive: a slot carries its own links, and a link is a `u32` index. None allocates,
//! and each reports "full" to its caller.

mod list;
mod slots;
mod wheel;

pub(crate) use list::{Linked, Links, List};
#[cfg(feature = "task")]
pub(crate) use slots::Slot;
pub(crate) use slots::{Key, SlotTable};
pub(crate) use wheel::Wheel;

/// The index that points at nothing.
pub(crate) const NIL: u32 = u32::MAX;

/// The most slots in any table. The indices above are free for markers.
pub(crate) const MAX_SLOTS: u32 = 1 << 30;

/// Seeded, so that every run checks the same cases.
#[cfg(all(test, not(loom)))]
pub(crate) fn property_config() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: if cfg!(miri) { 2 } else { 256 },
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
