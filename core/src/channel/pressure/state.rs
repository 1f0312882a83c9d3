//! What a loop remembers about the work that waits.

use crate::channel::config::ChannelConfig;
use crate::memory::{FixedVec, Memory, size_of_array};
use crate::observe::Shortage;
use crate::queue::{Linked, Links, List, NIL};
use crate::time::Instant;

/// What becomes of a channel that falls too far behind with what others write to it. Set it with
/// [`Channel::set_lag_policy`](crate::Channel::set_lag_policy).
///
/// A handler that writes is slowed while every channel that it writes to is behind. A policy matters when
/// one of them is not, or when the writer cannot be slowed, as a timer cannot.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum LagPolicy {
    /// Beyond [`max_backlog`](ChannelConfig::max_backlog), its peer is reset and its handler gets `Full`.
    ///
    /// A group allows twice `max_output` more, and counts each message as about 70 bytes longer, or
    /// 3 KiB if memory is scarce. While half of the output pool is in use, the limit for direct
    /// writes is only half of `max_output`.
    #[default]
    Reset,
    /// Beyond about half of [`max_output`](ChannelConfig::max_output), it misses whole messages, of a group or of
    /// [`write_message`](crate::Channel::write_message). Its handler's `writability` is then called, and
    /// [`take_skipped`](crate::Channel::take_skipped) says how many. No writer waits for it.
    Skip,
    /// Writers wait for it, whoever else keeps up. It is reset if it takes nothing for its stall timeout,
    /// or if a writer that cannot wait takes it beyond `max_backlog`.
    Wait,
}

/// What a channel's input waits for, other than the output pool.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::channel) enum Wait {
    Nothing,
    /// For one of the channels in `State::awaited` to catch up.
    Peer,
    /// For word that some handle or group has room.
    Room,
    /// That wait is over, and the handler has yet to be told.
    Over,
    InputBuffer,
}

/// What waits for a channel to catch up. Until it has, this only moves down the list.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(in crate::channel) enum Hold {
    Nothing,
    /// Writers that stop waiting if it stalls.
    Writers,
    /// It has stalled, and those writers have yet to be told.
    Stalling,
    Stalled,
    /// Work that cannot go on without it, so that it is cut if it stalls.
    Work,
}

/// What few channels need. The others leave theirs untouched.
#[derive(Default)]
pub(in crate::channel) struct Lag {
    /// Its place among the `writers` or the `readers`.
    pub(super) links: Links,
    pub(in crate::channel) stall_millis: Option<u32>,
    pub(in crate::channel) skipped: u64,
    /// If it is a laggard: the next of those, and its backlog before the running callback.
    pub(super) laggard: Option<(u32, usize)>,
}

impl Linked for Lag {
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

pub(in crate::channel) struct Pressure {
    /// How much of the pool must be free for a callback of each [rank](super::admission).
    pub(in crate::channel) needs: [usize; 3],
    /// The channels of each rank that rest until it is, and how many more the running pass may take.
    pub(in crate::channel) queues: [List; 3],
    pub(in crate::channel) readmissions: u32,
    /// A stalled peer has been cut, and its room is not taken yet. Those who have waited longest may have
    /// stalled as well, so the newest go first.
    pub(in crate::channel) prefers_newest: bool,
    /// One of those queues is not empty. Every routine read asks this.
    pub(in crate::channel) has_queue: bool,
    /// The channels that wait for a [peer](Wait::Peer), and for an [input buffer](Wait::InputBuffer).
    pub(super) writers: List,
    pub(in crate::channel) readers: List,
    /// A posted task waits for the pool.
    pub(in crate::channel) has_waiting_task: bool,
    /// Tasks or timers have borrowed from the pool since it was last ample.
    pub(super) have_tasks_borrowed: bool,

    pub(in crate::channel) lags: FixedVec<Lag>,
    /// The first of the channels that the running callback has written to and left far behind.
    pub(super) first_laggard: u32,
    /// It has also written to one that is not.
    pub(super) has_prompt_target: bool,
    /// What is being written comes from a handle or a group, which have limits of their own.
    pub(in crate::channel) is_metered: bool,

    /// A wait that the observer has yet to hear of.
    pub(in crate::channel) new_wait: Option<Shortage>,
    /// When to look for a stalled peer, if work is waiting for a pool.
    pub(super) look_at: Instant,
    /// The shortest stall timeout that any channel has had, or zero for none.
    pub(super) least_stall_millis: u32,
    /// When to give free pages back.
    pub(in crate::channel) release_at: Option<Instant>,
    /// Some channel has kept a large frame since that was last done.
    pub(super) has_had_large_frame: bool,
}

impl Pressure {
    pub(in crate::channel) const fn memory_size(channels: u32) -> usize {
        size_of_array::<Lag>(channels as usize)
    }

    pub(in crate::channel) fn new(memory: &mut Memory, config: &ChannelConfig) -> Self {
        let reply = config.max_output.div_ceil(config.chunk_size);
        // A pool that is smaller than one reply can keep nothing aside.
        let needs = config.pool_chunks().checked_sub(reply).map_or([0; 3], |rest| {
            // If there is room for it, no one reply can take the headroom of the small ones.
            let for_new = if rest >= reply + reply / 4 { reply } else { rest / 3 };
            [reply, reply + for_new, reply + (2 * reply).min(rest - rest / 8)]
        });
        Self {
            needs: needs.map(|chunks| chunks as usize * config.chunk_size as usize),
            queues: Default::default(),
            readmissions: 0,
            prefers_newest: false,
            has_queue: false,
            writers: List::default(),
            readers: List::default(),
            has_waiting_task: false,
            have_tasks_borrowed: false,
            lags: FixedVec::new(memory, config.slots() as usize),
            first_laggard: NIL,
            has_prompt_target: false,
            is_metered: false,
            new_wait: None,
            look_at: Instant::ZERO,
            least_stall_millis: config.stall_millis,
            release_at: None,
            has_had_large_frame: false,
        }
    }

    /// A channel has gone.
    pub(in crate::channel) fn forget(&mut self, index: u32) {
        if let Some(lag) = self.lags.get_mut(index as usize) {
            (lag.stall_millis, lag.skipped) = (None, 0);
        }
    }
}
