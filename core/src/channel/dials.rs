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
}

/// A dial and its deadline.
type Entry<P> = Option<(Dial<P>, Instant)>;

pub(super) struct ChannelDials<P: Platform> {
    pub(super) places: Dials<P>,
    /// By the channel's index. There is none if there are no places.
    entries: Option<FixedVec<Entry<P>>>,
}

impl<P: Platform> ChannelDials<P> {
    pub(super) const fn memory_size(config: &ChannelConfig) -> usize {
        let (dials, channels) = (or(config.max_dials, config.slots()), config.slots());
        let entries = if dials > 0 { size_of_array::<Entry<P>>(channels as usize) } else { 0 };
        total![Dials::<P>::memory_size(dials), entries]
    }

    pub(super) fn new(memory: &mut Memory, config: &ChannelConfig) -> Self {
        let (dials, channels) = (or(config.max_dials, config.slots()), config.slots());
        let entries = (dials > 0).then(|| FixedVec::new(memory, channels as usize));
        Self { places: Dials::new(memory, dials), entries }
    }

    pub(super) fn get(&self, index: u32) -> Option<&(Dial<P>, Instant)> {
        self.entries.as_ref()?.get(index as usize)?.as_ref()
    }

    pub(super) fn insert(&mut self, index: u32, dial: Dial<P>, deadline: Instant) {
        if let Some(entries) = &mut self.entries {
            *entries.reach(index) = Some((dial, deadline));
        }
    }

    pub(super) fn remove(&mut self, index: u32) {
        if let (true, Some(entries)) = (self.get(index).is_some(), &mut self.entries) {
            entries[index as usize] = None;
        }
    }
}
