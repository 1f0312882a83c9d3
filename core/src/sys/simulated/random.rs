//! Random numbers that are the same on every target and in every release.

use core::ops::Range;

/// A seeded stream of random numbers (SplitMix64). It is not for secrets.
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    /// Makes the stream for `seed`.
    pub const fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A stream that is independent of this one, and of those with other labels.
    pub(crate) fn branch(mut self, label: u64) -> Self {
        Self(self.next_u64() ^ Self(label).next_u64().rotate_left(1))
    }

    /// Returns the next 64 bits.
    ///
    /// They can seed a handler's own stream, which then repeats with the run.
    ///
    /// ```
    /// use bareloop::sim::{Random, SimConfig, Simulation};
    ///
    /// let mut sim = Simulation::new(SimConfig::new());
    /// let mut own = Random::new(sim.random().next_u64());
    /// assert!(own.range(0..10) < 10);
    /// ```
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Returns a number in `range`, or its start if it is empty.
    pub fn range(&mut self, range: Range<usize>) -> usize {
        range.start + (self.next_u64() % range.len().max(1) as u64) as usize
    }

    /// Returns true about once in `count` calls, and never if `count` is zero.
    pub fn one_in(&mut self, count: u32) -> bool {
        self.next_u64().checked_rem(count.into()) == Some(0)
    }

    /// Returns `len` random bytes.
    pub fn bytes(&mut self, len: usize) -> alloc::vec::Vec<u8> {
        let mut bytes = alloc::vec![0; len];
        for word in bytes.chunks_mut(8) {
            word.copy_from_slice(&self.next_u64().to_le_bytes()[..word.len()]);
        }
        bytes
    }
}
