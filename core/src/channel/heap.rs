//! Channels in memory that the library allocates: the sizes that a user has not set follow from how
//! much there is, and free pages go back to the system after a burst.
//!
//! The tables come first. What they leave goes to the output pool and to large frames.

use core::time::Duration;

use super::channels::Channels;
use super::config::{ChannelConfig, KIB, MIB};
use super::handler::Handler;
use crate::io::MAX_BATCH;
use crate::queue::MAX_SLOTS;
use crate::sys::Platform;
use crate::time::Instant;

const MAX_BACKLOG: u32 = 32 * MIB;
/// Free memory is given back this long after there has come to be more of it than `SPARE`.
const RELEASE_DELAY: Duration = Duration::from_secs(4);
const SPARE: usize = 1 << 20;

/// The default `max_backlog` of a loop that has only `bytes` to spare.
fn backlog_in(bytes: usize) -> u32 {
    (bytes / 8).clamp(MIB as usize, MAX_BACKLOG as usize) as u32
}

/// How many messages can wait for groups, if about a quarter of `bytes` goes to their tables.
fn messages_in(bytes: usize) -> u32 {
    (bytes / 1024).clamp(1024, MAX_BACKLOG as usize / 64) as u32
}

impl ChannelConfig {
    /// The settings of one of a server's workers.
    pub(crate) fn share(self, workers: u32) -> Self {
        let [max_connections, spare_channels] =
            [self.max_connections, self.spare_channels].map(|total| total.div_ceil(workers.max(1)));
        Self { max_connections, spare_channels, ..self }
    }

    /// For memory that the library allocates, of about `bytes` at most. What is never touched costs nothing.
    pub(crate) fn roomy<H: Handler>(self, bytes: usize) -> Self {
        let for_each = |count: u32| self.slots().saturating_mul(count).clamp(1024, MAX_SLOTS);
        // Without this much, the larger tables would take too much from the pool.
        let is_ample =
            bytes / 4 >= MAX_BACKLOG as usize + self.slots() as usize * 16 * KIB as usize;
        let tables = match is_ample {
            true => self.with_tables(for_each(16), for_each(64), MAX_BACKLOG),
            false => self.with_tables(1024, for_each(2), backlog_in(bytes)),
        };
        let tables = Self { group_messages: messages_in(bytes / 2), ..tables };
        // Each place in a batch takes 64 KiB.
        let batch = (bytes / (512 * KIB as usize)).clamp(1, MAX_BATCH as usize) as u32;
        let tables = tables.datagram_batch(self.datagram_batch.unwrap_or(batch));
        // Three replies are headroom, and one is for a slow peer.
        let all = tables.pooled::<H>(bytes, 4 * self.max_output.min(MIB) as usize);
        let pool = (all.pool_chunks() as usize).saturating_mul(self.chunk_size as usize);
        Self { group_bytes: if self.max_backlog.is_none() { pool / 2 } else { 0 }, ..all }
    }

    fn with_tables(self, marks: u32, memberships: u32, backlog: u32) -> Self {
        Self {
            max_marks: self.max_marks.or(Some(marks)),
            max_memberships: self.max_memberships.or(Some(memberships)),
            max_backlog: self.max_backlog.or((!self.is_max_output_set).then_some(backlog)),
            releases_pages: true,
            ..self
        }
    }

    /// Has the pools take what the tables leave of `bytes`, until every channel could use its most.
    /// They get one large frame, and output of `least_pool` bytes, in any case.
    fn pooled<H: Handler>(self, bytes: usize, least_pool: usize) -> Self {
        let (chunk, slots) = (self.chunk_size as usize, self.slots() as usize);
        let least_chunks = least_pool.max(self.max_output as usize).div_ceil(chunk);
        let with = |chunks: usize, inputs: usize| Self {
            shared_chunks: self.shared_chunks.or(Some(chunks.min(self.largest_pool()) as u32)),
            shared_inputs: self.shared_inputs.or(Some(inputs as u32)),
            ..self
        };
        let left = |config: Self| bytes.saturating_sub(config.memory_size::<H>());
        // Laggards may take half of the pool, and three replies are headroom.
        let replies =
            (slots + 3).saturating_mul(self.max_output as usize + self.high_watermark as usize);
        let most_chunks = (replies.max(self.backlog().saturating_mul(3)) / chunk).max(least_chunks);
        let spare = left(with(least_chunks, 1));
        let for_inputs =
            (spare / 2).max(spare.saturating_sub(most_chunks.saturating_mul(chunk + 4)));
        let inputs = (1 + for_inputs / H::MAX_KEPT.saturating_add(8)).min(slots);
        with(
            (least_chunks + left(with(least_chunks, inputs)) / (chunk + 4)).min(most_chunks),
            inputs,
        )
    }

    /// Has `max_connections`, unless it is set, lowered until `fits` says so.
    pub(crate) fn thinned(self, fits: impl Fn(Self) -> bool) -> Self {
        let scaled = |count: u32| {
            let spare_channels = (u64::from(self.spare_channels) * u64::from(count))
                .div_ceil(self.max_connections.into());
            Self { max_connections: count, spare_channels: spare_channels as u32, ..self }
        };
        let counts = core::iter::successors(Some(self.max_connections), |count| {
            count.checked_sub(count.div_ceil(16))
        });
        let mut candidates =
            counts.take_while(|count| *count > 0 && !self.is_max_connections_set).map(scaled);
        candidates
            .find(|it| fits(*it))
            .unwrap_or_else(|| if self.is_max_connections_set { self } else { scaled(1) })
    }

    /// What a pool needs beyond one reply, so that large replies never hold up small ones.
    pub(crate) fn headroom(self) -> usize {
        if self.shared_chunks.is_some() { 0 } else { (self.max_output as usize).saturating_mul(2) }
    }

    /// For a budget of `bytes`, apart from the kernel's buffers. With too few, it is as small as can be.
    pub(crate) fn frugal<H: Handler>(self, bytes: usize) -> Self {
        let for_each = |count: u32| self.slots().saturating_mul(count).clamp(64, MAX_SLOTS);
        let small = Self { input_reserve: self.chunk_size.clamp(4 * KIB, 16 * KIB), ..self };
        let tables = |spare: usize| Self {
            group_messages: messages_in(spare + MIB as usize),
            ..small.with_tables(for_each(4), for_each(2), backlog_in(spare))
        };
        // Several services need one reply for a slow peer, one for its own service and one for the others.
        let quarters = if self.services > 0 { 13 } else { 4 };
        let pool = (self.max_output as usize)
            .next_multiple_of(self.chunk_size as usize)
            .div_ceil(4)
            .saturating_mul(quarters);
        // Large frames and groups get more only when the pool has most of its headroom.
        let spare = bytes.saturating_sub(tables(0).pooled::<H>(0, pool).memory_size::<H>());
        let chunk = self.chunk_size as usize;
        let more = (spare / (chunk + 4)).min((self.headroom() / 8 * 5).div_ceil(chunk)) * chunk;
        let spare = spare.saturating_sub(self.headroom() / 4 * 3);
        tables(spare).pooled::<H>(bytes, pool.saturating_add(more))
    }

    /// The limits of a server that has `max_connections`, and workers with these settings and `max_timers`.
    pub(crate) fn limits(&self, max_connections: u32, max_timers: u32) -> Limits {
        Limits {
            max_connections,
            socket_buffers: (self.socket_buffers > 0).then_some(self.socket_buffers),
            max_output: self.max_output,
            max_backlog: self.backlog() as u32,
            shared_chunks: self.pool_chunks(),
            group_messages: self.group_messages,
            max_memberships: self.memberships(),
            max_timers,
        }
    }
}

impl<H: Handler, F, P: Platform> Channels<H, F, P> {
    /// Plans to give pages back, if many of them are free.
    pub(super) fn plan_release(&mut self, now: impl Fn() -> Instant) {
        let (shared, [reserves, large]) = (&mut self.table.shared, &self.partial_input.buffers);
        let input = if H::MAX_KEPT > 0 { reserves.spare_bytes() + large.spare_bytes() } else { 0 };
        let output = shared.chunks.buffers.spare_bytes() + shared.groups.spare_bytes();
        if shared.config.releases_pages && input + output > SPARE {
            shared.pressure.release_at.get_or_insert_with(|| now() + RELEASE_DELAY);
        }
    }

    pub(super) fn release_pages(&mut self, now: Instant) {
        let (table, [reserves, large]) = (&mut self.table, &mut self.partial_input.buffers);
        if table.shared.pressure.release_at.take_if(|at| *at <= now).is_some() {
            for buffers in [&mut table.shared.chunks.buffers, reserves, large] {
                buffers.release(|bytes| table.platform.release_pages(bytes));
            }
            table.shared.groups.release(|bytes| table.platform.release_pages(bytes));
        }
    }
}

/// The limits that a server has settled on, from its settings and its memory. See
/// [`Server::on_limits`](crate::Server::on_limits).
///
/// Only the first two and the last apply to an async server. The others are for each worker.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// How many connections the whole server takes.
    pub max_connections: u32,
    /// The bytes of each connection's two kernel buffers together, or `None` if the kernel tunes them.
    pub socket_buffers: Option<u32>,
    /// See [`ChannelConfig::max_output`].
    pub max_output: u32,
    /// See [`ChannelConfig::max_backlog`].
    pub max_backlog: u32,
    /// See [`ChannelConfig::shared_chunks`].
    pub shared_chunks: u32,
    /// How many messages can wait for the members of groups, however short they are.
    pub group_messages: u32,
    /// See [`ChannelConfig::max_memberships`].
    pub max_memberships: u32,
    /// See [`LoopConfig::max_timers`](crate::LoopConfig::max_timers).
    pub max_timers: u32,
}
