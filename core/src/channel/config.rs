//! The limits of a loop's channels.

use core::time::Duration;

use crate::error::{Error, Result};
use crate::io::DatagramBudget;
use crate::queue::MAX_SLOTS;
use crate::sys::Trigger;

/// The settings of a loop's channels. Building the loop fails if they are out of range.
///
/// ```
/// use bareloop::{ChannelConfig, EventLoop, pipeline::Pipeline};
///
/// let small = ChannelConfig::new().max_connections(16).max_output(128 * 1024).shared_chunks(64);
/// EventLoop::builder().serve(small, Pipeline::new)?;
///
/// // The low watermark cannot be above the high one.
/// assert!(EventLoop::builder().serve(small.watermarks(2000, 1000), Pipeline::new).is_err());
/// # Ok::<(), bareloop::Error>(())
/// ```
///
/// # Output and stalled peers
/// Output that the kernel has no room for waits in *chunks* of the loop's memory. Each connection
/// has one chunk reserved, and takes any more from a shared pool. If the pool runs short, channels with
/// large replies wait. Only then is a peer cut, if it has taken no output for the
/// [stall timeout](Self::stall_timeout).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct ChannelConfig {
    pub(crate) max_connections: u32,
    /// If not, a budget may lower it.
    pub(super) is_max_connections_set: bool,
    pub(crate) spare_channels: u32,
    pub(super) max_listeners: u32,
    /// How many services there are beside the main one. Each may need a listener or a channel.
    pub(crate) services: u32,
    /// `None` leaves it to where the memory comes from.
    pub(crate) datagram_batch: Option<u32>,
    pub(super) max_dials: Option<u32>,
    /// Each of these five follows from the [memory](super::heap) that there is, unless it is set.
    pub(super) max_marks: Option<u32>,
    pub(super) max_memberships: Option<u32>,
    pub(super) max_backlog: Option<u32>,
    pub(super) shared_chunks: Option<u32>,
    pub(super) shared_inputs: Option<u32>,
    /// How many messages can wait for the members of groups.
    pub(super) group_messages: u32,
    /// How many bytes those may have, if that is more than one member may be behind.
    pub(super) group_bytes: usize,
    /// The reserve for a channel's partial input, where whole frames are too large to have one each.
    pub(super) input_reserve: u32,
    /// What a budget allows each socket's buffers. Zero leaves them to the kernel.
    pub(crate) socket_buffers: u32,
    pub(crate) datagram_budget: DatagramBudget,
    /// The library has allocated the memory, so it may give pages back.
    pub(super) releases_pages: bool,
    pub(super) trigger: Trigger,
    pub(super) read_size: u32,
    pub(super) chunk_size: u32,
    pub(super) stall_timeout: Duration,
    pub(super) low_watermark: u32,
    pub(super) high_watermark: u32,
    pub(super) max_output: u32,
    pub(super) is_max_output_set: bool,
    pub(super) turn_budget: u32,
    pub(super) linger: Duration,
}

pub(super) const KIB: u32 = 1024;
pub(super) const MIB: u32 = 1024 * KIB;

impl ChannelConfig {
    /// Returns the default settings. Each setter's documentation states its default.
    pub const fn new() -> Self {
        Self {
            max_connections: 1024,
            is_max_connections_set: false,
            spare_channels: 0,
            max_listeners: 4,
            services: 0,
            datagram_batch: None,
            max_dials: None,
            max_marks: None,
            max_memberships: None,
            max_backlog: None,
            group_messages: 1024,
            group_bytes: 0,
            input_reserve: 16 * KIB,
            socket_buffers: 0,
            datagram_budget: DatagramBudget::UNLIMITED,
            releases_pages: false,
            trigger: Trigger::Edge,
            read_size: 64 * KIB,
            chunk_size: 4 * KIB,
            shared_chunks: None,
            shared_inputs: None,
            stall_timeout: Duration::from_secs(30),
            low_watermark: 32 * KIB,
            high_watermark: 64 * KIB,
            max_output: 1024 * KIB,
            is_max_output_set: false,
            turn_budget: 16,
            linger: Duration::from_secs(5),
        }
    }

    /// Sets how many accepted channels can be open. At that number accepting pauses. The default is
    /// 1024, or as many as fit in a smaller [budget](crate::Server::memory_budget).
    pub const fn max_connections(self, connections: u32) -> Self {
        Self { max_connections: connections, is_max_connections_set: true, ..self }
    }

    /// Sets how many extra slots are kept for [connecting](crate::Context::connect) and
    /// [adopting](crate::Context::adopt), so that those work even when the server is full. They can
    /// also use any other free slot. The default is 0.
    pub const fn spare_channels(self, channels: u32) -> Self {
        Self { spare_channels: channels, ..self }
    }

    /// Sets how many completions, futures, files and uncopied buffers can be pending on all
    /// channels together. Each takes one *mark*. The default is 1024, or 16 for each channel if the
    /// library allocates the memory and there is no budget.
    ///
    /// If this is 64 or more, one channel can take only a share of the marks: three eighths when no
    /// other channel has any, and fewer as they run out.
    pub const fn max_marks(self, marks: u32) -> Self {
        Self { max_marks: Some(marks), ..self }
    }

    /// Sets how many listening sockets the loop can have. The default is 4.
    pub const fn max_listeners(self, listeners: u32) -> Self {
        Self { max_listeners: listeners, ..self }
    }

    /// Sets how the loop registers its sockets: [`Trigger::Edge`], the default, or
    /// [`Trigger::Level`]. Handlers see no difference.
    pub const fn trigger(self, trigger: Trigger) -> Self {
        Self { trigger, ..self }
    }

    /// Sets the size of the one read buffer that all channels share. The default is 64 KiB. A
    /// longer datagram is truncated.
    pub const fn read_size(self, bytes: u32) -> Self {
        Self { read_size: bytes, ..self }
    }

    /// Sets the size of a chunk of output, and so of each connection's reserve. The default is 4
    /// KiB.
    pub const fn chunk_size(self, bytes: u32) -> Self {
        Self { chunk_size: bytes, ..self }
    }

    /// Sets how many chunks of output the connections share, beyond the one that each has reserved.
    /// By default the pool is whatever memory is left, up to `max_output` for each channel.
    ///
    /// The loop starts a callback only while `max_output` bytes of this pool are free, so that the
    /// callback can finish its reply. A pool smaller than `max_output` cannot promise that.
    ///
    /// With several [`Services`](crate::Services), what a pool has beyond 2.25 times that size is kept
    /// for the services that borrow nothing, up to `max_output` for each.
    pub const fn shared_chunks(self, chunks: u32) -> Self {
        Self { shared_chunks: Some(chunks), ..self }
    }

    /// Sets how many channels can each keep more than 16 KiB of partial input at once. Another
    /// channel that needs to is not read until one of these buffers is free. If the library allocates the
    /// memory, the default is as many as there is room for. Otherwise it is as many as fit in 64 MiB, and
    /// at least 8.
    pub const fn shared_inputs(self, buffers: u32) -> Self {
        Self { shared_inputs: Some(if buffers == 0 { 1 } else { buffers }), ..self }
    }

    /// Sets how long a peer may make no progress while other work waits for memory that it holds.
    /// The peer is then reset, and its handler gets `Full`. The default is 30 s, and `Duration::MAX`
    /// cuts nobody. A channel can [set its own](super::Channel::set_stall_timeout).
    pub const fn stall_timeout(self, time: Duration) -> Self {
        Self { stall_timeout: time, ..self }
    }

    /// Sets how many bytes a channel may fall behind with what others write to it, before its
    /// [policy](super::LagPolicy) applies. The default is 32 MiB, or `max_output` if that is set. If memory is
    /// scarce it is less, and at least 1 MiB. Memory is scarce under a budget, or if a loop's share of it is
    /// under about 200 MiB.
    ///
    /// If you set it, or give a budget, it also bounds the messages that wait for all the groups of a loop.
    /// Otherwise those may be as large as half of the output pool. Senders wait earlier as that bound comes
    /// near. If it is passed all the same, the member that is furthest behind pays.
    pub const fn max_backlog(self, bytes: u32) -> Self {
        Self { max_backlog: Some(bytes), ..self }
    }

    /// Sets how many places in [groups](super::ChannelGroup) the channels can have together. The default is
    /// none in memory that you give. Where the library allocates it, the default is 64 for each channel,
    /// or 2 under a budget.
    pub const fn max_memberships(self, memberships: u32) -> Self {
        Self { max_memberships: Some(memberships), ..self }
    }

    /// Sets the levels of queued output, in bytes, at which a channel pushes back. Above `high` it
    /// stops being writable and stops reading. At `low` it goes on again. The defaults are 32 and
    /// 64 KiB.
    pub const fn watermarks(self, low: u32, high: u32) -> Self {
        Self { low_watermark: low, high_watermark: high, ..self }
    }

    /// Sets the most output of its own that one channel can have queued, in bytes. It must be at least the high
    /// watermark plus one chunk. The default is 1 MiB.
    ///
    /// A reply may always be this long, even if some output was still queued when its request was
    /// delivered. That earlier output is at most the high watermark.
    pub const fn max_output(self, bytes: u32) -> Self {
        Self { max_output: bytes, is_max_output_set: true, ..self }
    }

    /// Sets how many steps a channel or a listener gets before the others have theirs. A step is at
    /// most one read, one callback and one send, or one accept. The default is 16.
    pub const fn turn_budget(self, steps: u32) -> Self {
        Self { turn_budget: steps, ..self }
    }

    /// Sets how long a closing channel waits for its peer's end, once the kernel has all its
    /// output. The default is 5 s. It waits longer while the peer is still owed bytes, unless that
    /// takes none for 30 s.
    ///
    /// This is also the 5 s by which a [timeout is told from a reply](super::Handler::end_of_input).
    pub const fn linger(self, time: Duration) -> Self {
        Self { linger: time, ..self }
    }

    pub(crate) const fn slots(&self) -> u32 {
        self.max_connections.saturating_add(self.spare_channels).saturating_add(self.services)
    }

    pub(super) const fn listeners(&self) -> u32 {
        self.max_listeners.saturating_add(self.services)
    }

    pub(super) const fn marks(&self) -> u32 {
        or(self.max_marks, 1024)
    }

    pub(super) const fn memberships(&self) -> u32 {
        or(self.max_memberships, 0)
    }

    pub(super) const fn backlog(&self) -> usize {
        or(self.max_backlog, self.max_output) as usize
    }

    /// How far behind its groups one channel may be. Senders are stopped only after they have written.
    pub(super) const fn max_lag(&self) -> usize {
        self.backlog().saturating_add((self.max_output as usize).saturating_mul(2))
    }

    /// How much may wait for all the groups of a loop.
    pub(super) fn max_group_weight(&self) -> usize {
        self.group_bytes.max(self.max_lag())
    }

    pub(super) const fn pool_chunks(&self) -> u32 {
        or(self.shared_chunks, 1024)
    }

    /// In chunks. A queue's length has to fit 32 bits.
    pub(super) fn largest_pool(&self) -> usize {
        (i32::MAX as usize / self.chunk_size as usize).min(MAX_SLOTS as usize)
    }

    /// The longest that a handle is expected to take over a reply.
    pub(super) const fn reply_time(&self) -> Duration {
        self.linger.saturating_mul(6)
    }

    /// The output above which others who write to a channel wait for it.
    pub(super) const fn far_behind(&self) -> usize {
        self.max_output.midpoint(self.high_watermark) as usize
    }

    /// The number and size of the reserved buffers for partial input, and of the shared ones.
    pub(super) const fn partial_input(&self, max_kept: usize) -> [(u32, usize); 2] {
        // One byte more, to read into while the most is kept. No read is larger than a buffer, so
        // that is at least a chunk.
        let chunk = self.chunk_size as usize;
        let size = if max_kept >= chunk { max_kept.saturating_add(1) } else { chunk };
        let shared =
            match (self.shared_inputs, (64 * MIB as usize).div_ceil(size.saturating_add(1))) {
                (None, ..8) => 8,
                (None, fitting) => fitting as u32,
                (Some(set), _) => set,
            };
        let reserve = self.input_reserve as usize;
        let saved = size.saturating_sub(reserve).saturating_mul(self.slots() as usize);
        match max_kept {
            0 => [(0, 0); 2],
            _ if saved > size.saturating_add(4).saturating_mul(shared as usize) => {
                [(self.slots(), reserve), (shared, size)]
            }
            _ => [(self.slots(), size), (0, 0)],
        }
    }

    /// No read is larger than `max_output`, so that it can be written back.
    pub(super) const fn read_buffer_size(&self) -> usize {
        (if self.read_size < self.max_output { self.read_size } else { self.max_output }) as usize
    }

    /// The size of the stage, where a callback's writes gather. Output of this size is within both
    /// the channel's reserve and its high watermark, so it needs no check.
    pub(super) const fn stage_size(&self) -> usize {
        (if self.chunk_size < self.high_watermark { self.chunk_size } else { self.high_watermark })
            as usize
    }

    pub(crate) fn check(&self) -> Result<()> {
        let problem = if self.max_connections == 0 {
            "max_connections must be at least 1"
        } else if self
            .slots()
            .max(self.max_listeners)
            .max(or(self.max_dials, 0))
            .max(self.marks())
            .max(self.memberships())
            .max(self.pool_chunks())
            > MAX_SLOTS
        {
            "max_connections and the other table sizes must be at most 2^30"
        } else if self.trigger == Trigger::OneShot {
            "a channel's trigger must be edge or level"
        } else if self.read_size == 0 || self.chunk_size == 0 || self.turn_budget == 0 {
            "read_size, chunk_size and turn_budget must be at least 1"
        } else if self.low_watermark > self.high_watermark {
            "the low watermark must not be above the high one"
        } else if self.max_output.checked_sub(self.chunk_size) < Some(self.high_watermark) {
            "max_output must be at least the high watermark plus chunk_size"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}

pub(super) const fn or(setting: Option<u32>, default: u32) -> u32 {
    if let Some(set) = setting { set } else { default }
}

impl Default for ChannelConfig {
    fn default() -> Self {
        Self::new()
    }
}
