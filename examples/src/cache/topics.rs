//! The topics that have subscribers, each of which is a group.

use std::collections::BTreeMap;

use bareloop::{Channel, ChannelGroup};

use super::meter::{Charge, Full, Meter};

/// What a subscription takes at most beside its topic's name and group, in the two maps that hold it.
const OVERHEAD: usize = 512;

pub struct Topics {
    groups: BTreeMap<Box<[u8]>, ChannelGroup>,
    meter: Meter,
    loops: u32,
}

impl Topics {
    pub fn new(meter: Meter, loops: u32) -> Self {
        Self { groups: BTreeMap::new(), meter, loops }
    }

    pub fn get(&self, topic: &[u8]) -> Option<ChannelGroup> {
        self.groups.get(topic).cloned()
    }

    pub fn join(&mut self, topic: &[u8], channel: &mut Channel<'_>) -> Result<Charge, Full> {
        let charge = self
            .meter
            .charge(2 * topic.len() + ChannelGroup::memory_size(self.loops) + OVERHEAD)?;
        let group = self.get(topic).or_else(|| ChannelGroup::new(self.loops).ok()).ok_or(Full)?;
        channel.join(&group).map_err(|_| Full)?;
        self.groups.insert(topic.into(), group);
        Ok(charge)
    }

    pub fn leave(&mut self, topic: &[u8], channel: &mut Channel<'_>) {
        if self.groups.get(topic).is_some_and(|group| channel.leave(group) && group.is_empty()) {
            self.groups.remove(topic);
        }
    }
}
