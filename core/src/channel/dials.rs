//! The [dials](crate::dial) of a loop's channels.
//!
//! Invariant: a channel's descriptor is a stand-in exactly while it has an entry here.

use super::config::{ChannelConfig, or};
pub(super) use crate::dial::explain;
use crate::dial::{Dial, Dials};
use crate::memory::{FixedVec, Memory, size_of_array, total};
use crate::sys::Platform;
use crate::time::Instant;

impl ChannelConfig {
    /// Sets how many connects to a name or to [several addresses](crate::ToAddress) can be under
    /// way. The default is one for each channel.
    pub const fn max_dials(self, dials: u32) -> Self {
        Self { max_dials: Some(dials), ..self }
    }

    /// How many places and how many entries there are.
    const fn dials(&self) -> (u32, usize) {
        let places = or(self.max_dials, self.slots());
        (places, if places > 0 { self.slots() as usize } else { 0 })
    }
}

/// A dial and its deadline.
type Entry<P> = Option<(Dial<P>, Instant)>;

pub(super) struct ChannelDials<P: Platform> {
    pub(super) places: Dials<P>,
    /// By the channel's index. It has no room if there are no places.
    entries: FixedVec<Entry<P>>,
}

impl<P: Platform> ChannelDials<P> {
    pub(super) const fn memory_size(config: &ChannelConfig) -> usize {
        let (places, entries) = config.dials();
        total![Dials::<P>::memory_size(places), size_of_array::<Entry<P>>(entries)]
    }

    pub(super) fn new(memory: &mut Memory, config: &ChannelConfig) -> Self {
        let (places, entries) = config.dials();
        Self { entries: FixedVec::new(memory, entries), places: Dials::new(memory, places) }
    }

    pub(super) fn get(&self, index: u32) -> Option<&(Dial<P>, Instant)> {
        self.entries.get(index as usize)?.as_ref()
    }

    pub(super) fn insert(&mut self, index: u32, dial: Dial<P>, deadline: Instant) {
        *self.entries.reach(index) = Some((dial, deadline));
    }

    pub(super) fn remove(&mut self, index: u32) {
        self.entries.get_mut(index as usize).and_then(Option::take);
    }
}
