//! What the loop knows about one channel, beyond its descriptor's status.

use core::ops::BitOr;

use super::output::chunks::ByteQueue;
use super::phases::{Input, Life, Timer, TimerUse, Writability, Writes};
use super::pressure::state::{Hold, LagPolicy, SHORT_PROBATION, Wait};
use crate::queue::NIL;
use crate::sys::{Errno, Interest};
use crate::time::Instant;

/// Whether the loop is going to look at a channel without an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Attention {
    /// When the output pool has room. It is in its service's queue with this number.
    First,
    Second,
    Third,
    /// No, and it is a healthy stream with nothing queued, so input can take the short path.
    Routine,
    /// No.
    Resting,
    /// Yes: it is current, or on the backlog.
    Listed,
}

impl Attention {
    pub(super) const QUEUES: [Self; 3] = [Self::First, Self::Second, Self::Third];
}

/// Notes that can hold at any point of a channel's [`Life`], and in any combination.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Flags(u32);

impl Flags {
    // Callbacks that are owed.

    /// It has yet to be registered and given a handler.
    pub(super) const NEW: Self = Self(1 << 0);
    pub(super) const WRITABILITY_CHANGED: Self = Self(1 << 1);
    pub(super) const SHUTDOWN_DUE: Self = Self(1 << 2);
    /// A callback of the current channel has returned an error.
    pub(super) const ERROR_DUE: Self = Self(1 << 3);
    pub(super) const COMPLETION_DUE: Self = Self(1 << 4);
    /// Its due completions were added by a completion, so whatever else is waiting is older.
    pub(super) const CHAINED: Self = Self(1 << 5);

    // Input.

    pub(super) const PAUSED: Self = Self(1 << 6);
    /// Its partner is not writable.
    pub(super) const HELD: Self = Self(1 << 7);
    /// Partial input is to be offered again, without a read.
    pub(super) const REPLAY: Self = Self(1 << 8);
    /// Nothing follows the input that is being offered.
    pub(super) const LAST_INPUT: Self = Self(1 << 9);
    /// Reading and writability take turns, so that neither can starve the other.
    pub(super) const READ_GOES_NEXT: Self = Self(1 << 10);

    // Output.

    /// It closes once its handler has stopped producing output.
    pub(super) const CLOSE_WHEN_DONE: Self = Self(1 << 11);
    pub(super) const TOLD_UNWRITABLE: Self = Self(1 << 12);
    /// Its output holds a completion or a lent buffer.
    pub(super) const HAS_COMPLETIONS: Self = Self(1 << 13);
    /// A write has gone straight to the kernel in this step.
    pub(super) const SENT_DIRECTLY: Self = Self(1 << 14);
    /// The kernel has taken bytes in this step, or a wait for the peer has begun.
    pub(super) const PROGRESSED: Self = Self(1 << 15);
    /// A write from a handle came after the close.
    pub(super) const DROPPED_WRITE: Self = Self(1 << 16);
    /// It is a datagram socket that is connected.
    pub(super) const HAS_PEER: Self = Self(1 << 17);

    // The loop's own notes.

    /// It has had an event or made a send since a graceful shutdown last looked.
    pub(super) const ACTIVE: Self = Self(1 << 18);

    // Pressure.

    /// It has a callback due, and has waited for the output pool.
    pub(super) const WAITS_FOR_POOL: Self = Self(1 << 19);
    /// It counts among its service's borrowers from the output pool.
    pub(super) const BORROWS: Self = Self(1 << 31);
    /// Input that came before its late timer, or before a shutdown, is delivered first.
    pub(super) const READ_FIRST: Self = Self(1 << 20);
    /// Its write timeout only ends it once it is closing.
    pub(super) const TIMES_ONLY_ITS_CLOSE: Self = Self(1 << 21);

    /// Its transport keeps output that the kernel has yet to take.
    pub(super) const TRANSPORT_HAS_OUTPUT: Self = Self(1 << 22);

    /// The other end of its Unix socket has been closed.
    pub(super) const PEER_HAS_GONE: Self = Self(1 << 23);
    /// It may be closed when slots are short.
    pub(super) const IDLE: Self = Self(1 << 24);
    /// Its input has ended, and it has no more to relay to its partner.
    pub(super) const ENDS_PARTNER: Self = Self(1 << 25);
    /// Its TCP peer has ended its output, which the channel may be yet to read, or its Unix peer has closed.
    pub(super) const PEER_HAS_ENDED: Self = Self(1 << 26);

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
    pub(super) input: Input,
    pub(super) writes: Writes,
    pub(super) writability: Writability,
    pub(super) timer: Timer,
    pub(super) timer_use: TimerUse,
    /// The same for its stages' deadlines.
    pub(super) deadline_use: TimerUse,
    /// A bit for each stage whose deadline was a timeout when it opened.
    pub(super) timeout_stages: u8,
    /// What the poller watches, under level triggering.
    pub(super) interest: Interest,
    pub(super) attention: Attention,
    pub(super) flags: Flags,
    pub(super) origin: Origin,
    pub(super) service: u8,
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
    /// It counts down with each read, until the channel counts as one with small replies.
    pub(super) probation: u8,
    /// Its handler is a pipeline with outbound stages, or wraps one.
    pub(super) is_encoded: bool,
    /// Messages of its groups wait for it.
    pub(super) has_messages: bool,
    /// How much of its queued output others have written. Its own is taken to leave first.
    pub(super) foreign: u32,
    /// The channels that it waits for, or the [`Linger`](crate::io::linger::Linger) of one that lingers.
    pub(super) awaited: u32,
    pub(super) tag: u32,
}

impl State {
    pub(super) fn new(origin: Origin, service: u8) -> Self {
        Self {
            life: Life::Open,
            input: Input::Open,
            writes: Writes::Open,
            writability: Writability::Writable,
            timer: Timer::Idle,
            timer_use: TimerUse::Timeout,
            deadline_use: TimerUse::Timeout,
            timeout_stages: 0,
            interest: Interest::READ,
            attention: Attention::Resting,
            flags: Flags::NEW | Flags::ACTIVE,
            origin,
            service,
            failure: None,
            output: ByteQueue::EMPTY,
            lent: 0,
            last_progress: Instant::ZERO,
            write_timeout_millis: 0,
            partner: NIL,
            wait: Wait::Nothing,
            hold: Hold::Nothing,
            policy: LagPolicy::Reset,
            probation: SHORT_PROBATION,
            is_encoded: false,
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

    pub(super) fn set_writability(&mut self, next: Writability) {
        if self.writability.advance(next) {
            self.flags.insert(Flags::WRITABILITY_CHANGED);
        }
    }

    pub(super) fn set_input(&mut self, next: Input) {
        self.input.advance(next, self.failure.is_some());
    }

    /// Whether what is written from now on can reach the peer.
    pub(super) fn takes_output(&self) -> bool {
        !self.writes.are_closed() && self.failure.is_none()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some() || self.writes == Writes::Aborted
    }

    /// Whether the handler has paused, or is due a callback, and so may write more.
    pub(super) fn may_produce(&self) -> bool {
        let waits = Flags::PAUSED | Flags::WRITABILITY_CHANGED;
        self.flags.any(waits | Flags::HAS_COMPLETIONS | Flags::COMPLETION_DUE | Flags::ERROR_DUE)
            || !self.writability.is_writable()
            || self.wait != Wait::Nothing
            || self.has_messages
            || self.writes == Writes::Ending
    }

    /// Whether only its handler can end it: it is paused, or has been left open at the end of its input.
    /// A relay ends with its partner.
    pub(super) fn is_kept_open(&self) -> bool {
        let is_left_open = self.input.has_ended()
            && self.writes == Writes::Open
            && self.partner == NIL
            && !self.flags.any(Flags::CLOSE_WHEN_DONE);
        self.flags.any(Flags::PAUSED) || is_left_open
    }

    /// Whether input would be read if there were some.
    pub(super) fn wants_input(&self) -> bool {
        let is_congested = self.writability == Writability::Unwritable && self.partner == NIL;
        let is_held_back = is_congested
            || self.flags.any(Flags::PAUSED | Flags::HELD)
            || self.wait != Wait::Nothing;
        let has_no_input = self.input.has_ended() || self.life.is_connecting();
        !(has_no_input || self.life.is_open() && is_held_back)
    }

    /// Has partial input offered again once reading goes on, since no event will ask for that.
    pub(super) fn plan_replay(&mut self) {
        if !self.wants_input() {
            self.flags.insert(Flags::REPLAY);
        }
    }
}
