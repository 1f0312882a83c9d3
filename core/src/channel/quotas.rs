//! How the services that listen share `max_connections`.
//!
//! Each has a reserve that no other can take, and the rest goes to whoever comes first. Every
//! channel has a service, so the quotas are there without the feature `services` too.

use crate::error::{Error, Result};

pub(crate) const MAX_SERVICES: usize = if cfg!(feature = "services") { 16 } else { 1 };

#[derive(Clone, Copy)]
pub(crate) struct Quotas {
    pub(crate) most: u32,
    /// A bit for each service that listens.
    listening: u16,
    reserve: u32,
}

impl Quotas {
    pub(crate) fn new(most: u32) -> Self {
        Self { most, listening: 0, reserve: 0 }
    }

    /// The reserves are a quarter of all, in equal parts.
    pub(crate) fn add(&mut self, service: u8) -> Result<()> {
        let listening = self.listening | 1 << service;
        let (count, most) = (listening.count_ones(), self.most);
        if most < count {
            return Err(Error::invalid(
                "max_connections must allow one for each service that listens",
            ));
        }
        (self.listening, self.reserve) =
            (listening, if count > 1 { (most / count).div_ceil(4) } else { 0 });
        Ok(())
    }

    /// With fewer connections than this, every service has room.
    pub(crate) fn unreserved(&self) -> u32 {
        self.most - self.reserve * self.listening.count_ones()
    }

    /// Whether `service` may have one more, if there are `total` in all and `load` gives each one's.
    pub(crate) fn has_room(&self, service: u8, total: u32, load: impl Fn(usize) -> u32) -> bool {
        let others = self.listening & !(1 << service);
        let others = (0..MAX_SERVICES).filter(|other| others >> other & 1 != 0);
        let unused = others.map(|other| self.reserve.saturating_sub(load(other)));
        total < self.unreserved() || total + unused.sum::<u32>() < self.most
    }
}
