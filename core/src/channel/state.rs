//! What the loop knows about one channel, beyond its descriptor's status.

use core::ops::BitOr;

use super::output::chunks::ByteQueue;
use super::pressure::state::{Hold, LagPolicy, Wait};
use crate::queue::NIL;
use crate::sys::Errno;
use crate::time::Instant;

/// How far a channel has come. It only ever moves to the right, or down.
///
/// ```text
///   Connecting ───── connected ─────► Open
///       │ close                         │ close
///       ▼                               ▼         settle: the output
///   ConnectingToClose ─ connected ─► Closing ─── is sent, then a FIN ──► Lingering
///
///   any of those ─── finish ───► Finished ─── seal ───► Sealed ─── release ───► vacant
/// ```
///
/// An accepted or adopted channel starts as `Open`, unless it has a transport, whose handshake
/// counts as connecting. `finish` follows when both directions have
/// ended, the linger is over, the socket's failure is reported, or the channel is aborted.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Life {
    Connecting,
    Open,
    /// Closed before it connected, with output that is still to be sent.
    ConnectingToClose,
    /// Its output drains, and its input is discarded.
    Closing,
    /// It [waits for the peer's end](crate::io::linger).
    Lingering,
    /// It makes no more syscalls.
    Finished,
    /// Its last completions are being called, and no more are taken.
    Sealed,
}

impl Life {
    pub(super) fn advance(&mut self, next: Self) {
        debug_assert!(next > *self, "a channel cannot go from {self:?} to {next:?}");
        *self = next;
    }

    pub(super) fn is_open(self) -> bool {
        self <= Self::Open
    }

    pub(super) fn is_connecting(self) -> bool {
        matches!(self, Self::Connecting | Self::ConnectingToClose)
    }

    pub(super) fn is_over(self) -> bool {
        self >= Self::Finished
    }
}

/// Whether the loop is going to look at a channel without an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Attention {
    /// No, and it is a healthy stream with nothing queued, so input can take the short path.
    Routine,
    /// No.
    Resting,
    /// Yes: it is in hand, or on the backlog.
    Listed,
}

/// Notes that can hold at any point of a channel's [`Life`], and in any combination.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Flags(u32);

impl Flags {
    // Callbacks that are owed.

    /// It has yet to be registered and given a handler.
    pub(super) const NEW: Self = Self(1 << 0);
    pub(super) const TIMER_DUE: Self = Self(1 << 1);
    pub(super) const WRITABILITY_CHANGED: Self = Self(1 << 2);
    pub(super) const SHUTDOWN_DUE: Self = Self(1 << 3);
    /// A callback of the channel in hand has returned an error.
    pub(super) const ERROR_DUE: Self = Self(1 << 4);
    pub(super) const COMPLETION_DUE: Self = Self(1 << 5);
    /// Its due completions were added by a completion, so whatever else is waiting is older.
    pub(super) const CHAINED: Self = Self(1 << 6);

    // Input.

    pub(super) const PAUSED: Self = Self(1 << 7);
    /// Its partner is not writable.
    pub(super) const HELD: Self = Self(1 << 8);
    /// Partial input is to be offered again, without a read.
    pub(super) const REPLAY: Self = Self(1 << 9);
    /// Nothing follows the input that is being offered.
    pub(super) const LAST_INPUT: Self = Self(1 << 10);
    pub(super) const INPUT_ENDED: Self = Self(1 << 11);
    /// Reading and writability take turns, so that neither can starve the other.
    pub(super) const READ_GOES_NEXT: Self = Self(1 << 12);

    // Output.

    /// It takes no more writes, and ends its output once that has drained.
    pub(super) const OUTPUT_CLOSED: Self = Self(1 << 13);
    /// It closes once its handler has stopped producing output.
    pub(super) const CLOSE_WHEN_DONE: Self = Self(1 << 14);
    pub(super) const UNWRITABLE: Self = Self(1 << 15);
    pub(super) const TOLD_UNWRITABLE: Self = Self(1 << 16);
    /// Its output holds a completion or a lent buffer.
    pub(super) const HAS_COMPLETIONS: Self = Self(1 << 17);
    /// A write has gone straight to the kernel in this step.
    pub(super) const SENT_DIRECTLY: Self = Self(1 << 18);
    /// The kernel has taken bytes in this step, or output has begun to wait.
    pub(super) const PROGRESSED: Self = Self(1 << 19);
    /// A write from a handle came after the close.
    pub(super) const DROPPED_WRITE: Self = Self(1 << 20);
    pub(super) const ABORTED: Self = Self(1 << 21);
    /// It is a datagram socket that is connected.
    pub(super) const HAS_PEER: Self = Self(1 << 22);

    // The loop's own notes.

    /// Under level triggering, the registration differs from the first one: input only.
    pub(super) const READ_UNWATCHED: Self = Self(1 << 23);
    pub(super) const WRITE_WATCHED: Self = Self(1 << 24);
    /// It has had an event or made a send since a graceful shutdown last looked.
    pub(super) const ACTIVE: Self = Self(1 << 25);
    /// Its timer was set by `set_timer`, which may stand for work, and not by a pipeline.
    pub(super) const HANDLERS_TIMER: Self = Self(1 << 26);

    // Pressure.

    /// It has a callback due, and has waited for the output pool.
    pub(super) const WAITS_FOR_POOL: Self = Self(1 << 27);
    /// If it is not writable, that is only because of what others have written.
    pub(super) const BEHIND_FOR_OTHERS: Self = Self(1 << 28);
    /// Input that came before its late timer, or before a shutdown, is delivered first.
    pub(super) const READ_FIRST: Self = Self(1 << 29);
    /// Its write timeout only ends it once it is closing.
    pub(super) const TIMES_ONLY_ITS_CLOSE: Self = Self(1 << 30);

    /// Its transport keeps output that the kernel has yet to take.
    pub(super) const TRANSPORT_HAS_OUTPUT: Self = Self(1 << 31);

    #[inline]
    pub(super) fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    pub(super) fn all(self, of: Self) -> bool {
        self.0 & of.0 == of.0
    }

    pub(super) fn only(self, of: Self) -> bool {
        self.0 & !of.0 == 0
    }

    #[inline]
    pub(super) fn insert(&mut self, flags: Self) {
        self.0 |= flags.0;
    }

    #[inline]
    pub(super) fn remove(&mut self, flags: Self) {
        self.0 &= !flags.0;
    }

    /// Removes `flags`, and returns whether any was set.
    pub(super) fn take(&mut self, flags: Self) -> bool {
        core::mem::replace(self, Self(self.0 & !flags.0)).any(flags)
    }

    pub(super) fn set(&mut self, flags: Self, on: bool) {
        if on { self.insert(flags) } else { self.remove(flags) }
    }
}

impl BitOr for Flags {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Accepted,
    /// Accepted by a boss.
    HandedOver,
    /// Connected or adopted.
    Own,
}

pub(super) struct State {
    pub(super) life: Life,
    pub(super) attention: Attention,
    pub(super) flags: Flags,
    pub(super) origin: Origin,
    /// The socket's first failure. It is reported after the input that the kernel still holds.
    pub(super) failure: Option<Errno>,
    pub(super) output: ByteQueue,
    /// The unsent bytes of buffers and files, which are not in the pool.
    pub(super) lent: usize,
    /// When its peer last took output that had waited, or added to a large frame.
    pub(super) last_progress: Instant,
    /// Zero for none.
    pub(super) write_timeout_millis: u32,
    pub(super) partner: u32,
    pub(super) wait: Wait,
    pub(super) hold: Hold,
    pub(super) policy: LagPolicy,
    /// How many more reads it must answer within its reserve, to count as one with small replies.
    pub(super) probation: u8,
    /// Messages of its groups wait for it.
    pub(super) has_messages: bool,
    /// How much of its queued output others have written. Its own is taken to leave first.
    pub(super) foreign: u32,
    /// The channels that it waits for, or the [`Linger`](crate::io::linger::Linger) of one that lingers.
    pub(super) awaited: u32,
    pub(super) tag: u32,
}

impl State {
    pub(super) fn new(origin: Origin) -> Self {
        Self {
            life: Life::Open,
            attention: Attention::Resting,
            flags: Flags::NEW | Flags::ACTIVE,
            origin,
            failure: None,
            output: ByteQueue::EMPTY,
            lent: 0,
            last_progress: Instant::ZERO,
            write_timeout_millis: 0,
            partner: NIL,
            wait: Wait::Nothing,
            hold: Hold::Nothing,
            policy: LagPolicy::Reset,
            probation: 1,
            has_messages: false,
            foreign: 0,
            awaited: NIL,
            tag: 0,
        }
    }

    #[inline]
    pub(super) fn has_output(&self) -> bool {
        !self.output.is_empty()
            || self.flags.any(Flags::HAS_COMPLETIONS | Flags::TRANSPORT_HAS_OUTPUT)
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        self.output.len() + self.lent
    }

    /// The bytes in the pool that others have not written.
    #[inline]
    pub(super) fn own_output(&self) -> usize {
        self.output.len().min(self.queued().saturating_sub(self.foreign as usize))
    }

    /// Whether what is written from now on can reach the peer.
    pub(super) fn takes_output(&self) -> bool {
        !self.flags.any(Flags::OUTPUT_CLOSED) && self.failure.is_none()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some() || self.flags.any(Flags::ABORTED)
    }

    /// Whether the handler has paused, or is due a callback, and so may write more.
    pub(super) fn may_produce(&self) -> bool {
        let waits = Flags::PAUSED | Flags::UNWRITABLE | Flags::WRITABILITY_CHANGED;
        self.flags.any(waits | Flags::HAS_COMPLETIONS | Flags::COMPLETION_DUE | Flags::ERROR_DUE)
            || self.wait != Wait::Nothing
            || self.has_messages
    }

    /// Whether input would be read if there were some.
    pub(super) fn wants_input(&self) -> bool {
        let is_congested = self.flags.any(Flags::UNWRITABLE)
            && !self.flags.any(Flags::BEHIND_FOR_OTHERS)
            && self.partner == NIL;
        let is_held_back = is_congested
            || self.flags.any(Flags::PAUSED | Flags::HELD)
            || self.wait != Wait::Nothing;
        let has_no_input = self.flags.any(Flags::INPUT_ENDED) || self.life.is_connecting();
        !(has_no_input || self.life.is_open() && is_held_back)
    }

    /// Has partial input offered again once reading goes on, since no event will ask for that.
    pub(super) fn plan_replay(&mut self) {
        if !self.wants_input() {
            self.flags.insert(Flags::REPLAY);
        }
    }
}
