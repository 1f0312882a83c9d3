//! What a loop remembers about the work that waits.

use core::time::Duration;

use crate::channel::config::ChannelConfig;
use crate::channel::quotas::MAX_SERVICES;
use crate::observe::Shortage;
use crate::queue::{Linked, Links, List};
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
    /// up to 3 KiB if memory is scarce. While half of the output pool is in use, the limit for direct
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
    pub(super) stall_timeout: Option<Duration>,
    pub(super) skipped: u64,
    /// If it is a laggard: the next of those, and its backlog before the running callback.
    pub(super) laggard: Option<(Option<u32>, usize)>,
}

impl Linked for Lag {
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

/// The `probation` of a channel that is new, or has borrowed a little. One read and its reply end that.
pub(in crate::channel) const SHORT_PROBATION: u8 = 2;

/// How one service uses the output pool.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) borrowers: u32,
    /// Its channels that rest until the pool has room, by their own rank.
    pub(super) queues: [List; 3],
}

#[derive(Default)]
pub(in crate::channel) struct Pressure {
    /// How much of the pool must be free for a callback of each [rank](super::admission).
    pub(super) needs: [usize; 4],
    /// How many more resting channels the running pass may take.
    pub(in crate::channel) readmissions: u32,
    /// The oldest and the newest of a queue take turns, since all those between may be slow too.
    pub(super) is_newest_next: bool,
    /// One of the queues is not empty. Every routine read asks this.
    pub(super) has_queue: bool,
    pub(super) services: [Usage; MAX_SERVICES],
    /// A posted task waits for the pool.
    pub(in crate::channel) has_waiting_task: bool,
    /// How much tasks and timers leave free beyond a reply, for what they have borrowed since the pool was last ample.
    pub(super) task_margin: usize,

    /// The channels that wait for a [peer](Wait::Peer), and for an [input buffer](Wait::InputBuffer).
    pub(super) writers: List,
    pub(in crate::channel) readers: List,
    /// The first of the channels that the running callback has written to and left far behind.
    pub(super) first_laggard: Option<u32>,
    /// It has also written to one that is not.
    pub(super) has_prompt_target: bool,
    /// What is being written comes from a handle or a group, which have limits of their own.
    pub(in crate::channel) is_metered: bool,

    /// A wait that the observer has yet to hear of.
    pub(in crate::channel) new_wait: Option<Shortage>,
    /// How many channels have a [`Hold`] that something waits for.
    pub(super) holds: u32,
    /// When to look for stalled peers, if any work is waiting.
    pub(super) look_at: Instant,
    /// The shortest stall timeout that any channel has had.
    pub(super) least_stall_timeout: Duration,
    /// When to give free pages back.
    pub(in crate::channel) release_at: Option<Instant>,
}

impl Pressure {
    pub(in crate::channel) fn new(config: &ChannelConfig) -> Self {
        Self { needs: config.needs(), least_stall_timeout: config.stall_timeout, ..Self::default() }
    }
}
