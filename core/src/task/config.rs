//! The sizes of a runtime's tables.

use crate::error::{Error, Result};
use crate::io::{DatagramBudget, MAX_BATCH};
use crate::queue::MAX_SLOTS;

pub(super) const DEFAULT_SIZE: usize = 8192;

/// The most buffers that a runtime has by default, which is 1 GiB of addresses.
const MAX_DEFAULT_BUFFERS: u32 = 1 << 16;

/// The settings of a [`Runtime`](super::Runtime) whose futures take at most `SIZE` bytes each.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RuntimeConfig<const SIZE: usize = DEFAULT_SIZE> {
    pub(super) max_spawned: u32,
    pub(crate) max_sockets: u32,
    /// Whether each of those two is the default, which a server's budget may lower.
    pub(super) are_defaults: (bool, bool),
    /// What a budget allows each stream's buffers. Zero leaves them to the kernel.
    pub(crate) socket_buffers: u32,
    pub(crate) datagram_budget: DatagramBudget,
    /// How many datagrams one call may receive. `None` leaves it to where the memory comes from.
    pub(super) datagram_batch: Option<u32>,
    pub(super) max_sleeps: u32,
    /// A server has one more for each connection's time limit.
    pub(super) reserved_sleeps: u32,
    /// `max_sleeps` is the default, which grows if the library allocates the memory.
    pub(super) are_sleeps_elastic: bool,
    /// `None` is the default, which follows `max_sockets`.
    max_buffers: Option<u32>,
    pub(super) buffer_size: u32,
    /// As `max_buffers`.
    max_dials: Option<u32>,
}

impl RuntimeConfig {
    /// Returns the default settings. Each setter's documentation states its default.
    pub const fn new() -> Self {
        Self {
            max_spawned: 1024,
            max_sockets: 1024,
            are_defaults: (true, true),
            socket_buffers: 0,
            datagram_budget: DatagramBudget::UNLIMITED,
            datagram_batch: None,
            max_sleeps: 1024,
            reserved_sleeps: 0,
            are_sleeps_elastic: true,
            max_buffers: None,
            max_dials: None,
            buffer_size: 16 * 1024,
        }
    }
}

impl<const SIZE: usize> RuntimeConfig<SIZE> {
    /// Sets the size in bytes of the largest future that can be spawned. The default is 8 KiB.
    ///
    /// This much is reserved for each of `max_spawned`, but smaller futures are packed together, so
    /// a task touches little more than its own size.
    pub const fn future_size<const BYTES: usize>(self) -> RuntimeConfig<BYTES> {
        RuntimeConfig {
            max_spawned: self.max_spawned,
            max_sockets: self.max_sockets,
            are_defaults: self.are_defaults,
            socket_buffers: self.socket_buffers,
            datagram_budget: self.datagram_budget,
            datagram_batch: self.datagram_batch,
            max_sleeps: self.max_sleeps,
            reserved_sleeps: self.reserved_sleeps,
            are_sleeps_elastic: self.are_sleeps_elastic,
            max_buffers: self.max_buffers,
            buffer_size: self.buffer_size,
            max_dials: self.max_dials,
        }
    }

    /// Sets how many tasks there can be. A finished task counts for as long as its
    /// [`JoinHandle`](super::JoinHandle) is held. The default is 1024, or one for each connection
    /// under a [budget](crate::Server::memory_budget).
    pub const fn max_spawned(self, tasks: u32) -> Self {
        Self { max_spawned: tasks, are_defaults: (false, self.are_defaults.1), ..self }
    }

    /// Sets how many listeners, streams, datagram sockets and pipes it can have. The default is
    /// 1024, or one for each connection under a budget.
    pub const fn max_sockets(self, sockets: u32) -> Self {
        Self { max_sockets: sockets, are_defaults: (self.are_defaults.0, false), ..self }
    }

    /// Sets how many sleeps, timeouts and intervals can be waiting. The default is 1024 in memory
    /// that you give. When the library allocates the memory, it is 16 for each of `max_spawned`,
    /// if that is more.
    ///
    /// A wait for a shutdown takes one of these slots too. So does a wait on a shared socket that
    /// already has a waiter in that direction. A task that finds no slot for that still waits, but a
    /// future that is polled with another crate's waker fails with `Full`.
    pub const fn max_sleeps(self, sleeps: u32) -> Self {
        Self { max_sleeps: sleeps, are_sleeps_elastic: false, ..self }
    }

    /// Sets how many buffers [`receive`](super::AsyncStream::receive) can have lent out at once.
    /// The default is one for each of `max_sockets`, up to 65,536, so that no stalled peer can make another wait.
    pub const fn max_buffers(self, buffers: u32) -> Self {
        Self { max_buffers: Some(buffers), ..self }
    }

    /// Sets the size in bytes of each of [`Self::max_buffers`]. The default is 16 KiB.
    pub const fn buffer_size(self, bytes: u32) -> Self {
        Self { buffer_size: bytes, ..self }
    }

    /// Sets how many connects to a name or to [several addresses](crate::ToAddress) can be under
    /// way. The default is one for each of `max_sockets`.
    pub const fn max_dials(self, dials: u32) -> Self {
        Self { max_dials: Some(dials), ..self }
    }

    /// Sets how many datagrams one system call may receive, as
    /// [`ChannelConfig::datagram_batch`](crate::ChannelConfig::datagram_batch) does, and with the same default.
    /// A datagram service has no use for a runtime, so in a server only `spare_datagrams` counts.
    ///
    /// ```
    /// // In memory that you give, a runtime has no batches unless you ask for them.
    /// let config = bareloop::task::RuntimeConfig::new().datagram_batch(8);
    /// ```
    pub const fn datagram_batch(self, datagrams: u32) -> Self {
        let batch = if datagrams < MAX_BATCH { datagrams } else { MAX_BATCH };
        Self { datagram_batch: Some(batch), ..self }
    }

    pub(super) const fn batch(&self) -> u32 {
        if let Some(batch) = self.datagram_batch { batch } else { 0 }
    }

    pub(super) const fn sleeps(&self) -> u32 {
        self.max_sleeps.saturating_add(self.reserved_sleeps)
    }

    pub(super) const fn dials(&self) -> u32 {
        if let Some(dials) = self.max_dials { dials } else { self.max_sockets }
    }

    pub(super) const fn buffers(&self) -> u32 {
        match self.max_buffers {
            Some(buffers) => buffers,
            None if self.max_sockets < MAX_DEFAULT_BUFFERS => self.max_sockets,
            None => MAX_DEFAULT_BUFFERS,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.max_spawned.max(self.max_sockets).max(self.sleeps()).max(self.dials()) > MAX_SLOTS {
            return Err(Error::invalid(
                "max_spawned, max_sockets, max_sleeps and max_dials must be at most 2^30",
            ));
        } else if self.buffers() > MAX_SLOTS || self.buffer_size == 0 {
            return Err(Error::invalid(
                "max_buffers must be at most 2^30, and buffer_size at least 1",
            ));
        }
        Ok(())
    }
}

impl Default for RuntimeConfig {
    fn default() -> Self {
        Self::new()
    }
}
