//! One channel, together with what all channels share, in a form that names no platform.

use super::completions::store::Completions;
use super::config::ChannelConfig;
use super::group::Groups;
use super::handle::ledger::SharedLedger;
use super::output::chunks::Chunks;
use super::phases::{Input, TimerEvent, Writability};
use super::pressure::state::{Lag, Pressure};
use super::state::{Flags, State};
use super::transport::column::Transports;
use crate::event_loop::Lent;
use crate::io::{Direction, Status};
use crate::memory::FixedVec;
use crate::queue::{Key, Links, List, Wheel};
use crate::sys::{AnyFd, Errno, Mark};
use crate::time::Instant;

/// The channels that have [said](super::Channel::set_idle) that they are idle, or whose peers may have left,
/// the longest first.
pub(super) struct Idlers {
    pub(super) links: FixedVec<Links>,
    pub(super) list: List,
    /// A client waits for a slot, and no channel has been closed for it yet.
    pub(super) is_slot_wanted: bool,
    /// How many slots are to be freed for connects, which cannot wait as a client does.
    pub(super) spares_wanted: u32,
    /// One has become idle since, so the loop must not sleep before it has looked again.
    pub(super) has_candidate: bool,
}

/// What all channels share.
pub(super) struct SharedState {
    pub(super) config: ChannelConfig,
    pub(super) chunks: Chunks,
    pub(super) completions: Completions,
    /// Each channel has its own places, so setting one cannot fail.
    pub(super) wheel: Wheel,
    pub(super) pressure: Pressure,
    pub(super) lags: FixedVec<Lag>,
    pub(super) ledger: SharedLedger,
    pub(super) groups: Groups,
    pub(super) idlers: Idlers,
    /// Present if the handler can put transports under its channels.
    pub(super) transports: Option<Transports>,
    /// A graceful shutdown has begun.
    pub(super) is_draining: bool,
    /// The running `timer` callback is for a pipeline, and has yet to reach it.
    pub(super) is_stage_timer_unheard: bool,
    pub(super) datagrams: crate::io::Datagrams,
}

/// One channel, with everything that acting on it needs.
pub(super) struct Connection<'a> {
    pub(super) index: u32,
    pub(super) state: &'a mut State,
    pub(super) status: &'a mut Status,
    pub(super) fd: AnyFd<'a>,
    pub(super) shared: &'a mut SharedState,
}

/// A [`Connection`] that can only be looked at.
pub(super) struct ConnectionView<'a> {
    pub(super) state: &'a State,
    pub(super) status: Status,
    pub(super) fd: AnyFd<'a>,
    pub(super) shared: &'a SharedState,
}

/// How many places each channel has on the wheel.
pub(super) const TIMERS: u32 = 4;

/// A channel's place on the wheel for its handler's timer, and later for its linger.
pub(super) const fn timer(index: u32) -> u32 {
    index * TIMERS
}

/// A channel's place on the wheel for its connect timeout, and later for its write timeout.
pub(super) const fn watchdog(index: u32) -> u32 {
    index * TIMERS + 1
}

/// A channel's place on the wheel for the nearest deadline of its pipeline's stages.
pub(super) const fn stage_timer(index: u32) -> u32 {
    index * TIMERS + 2
}

/// A channel's place on the wheel for the end of any wait of the loop's own.
pub(super) const fn reminder(index: u32) -> u32 {
    index * TIMERS + 3
}

impl Connection<'_> {
    pub(super) fn resume(&mut self) {
        if self.state.flags.take(Flags::PAUSED) {
            self.fd.mark(Mark::Resumed);
        }
    }

    /// Has the loop look at it again at `time`, or sooner.
    pub(super) fn remind_by(&mut self, time: Instant) {
        let (wheel, place) = (&mut self.shared.wheel, reminder(self.index));
        wheel.arm(place, wheel.deadline(place).map_or(time, |set| set.min(time)));
    }

    pub(super) fn cancel_timer(&mut self) {
        self.shared.wheel.cancel(timer(self.index));
        self.state.timer.advance(TimerEvent::Cancelled);
    }

    /// Notes that the socket has failed. What the kernel still holds is read before that is told.
    pub(super) fn mark_broken(&mut self, errno: Errno) {
        self.state.failure.get_or_insert(errno);
        self.status.set_ready(Direction::Read, true);
        self.status.distrust_short_reads();
        self.state.flags.insert(Flags::WRITABILITY_CHANGED);
        self.state.set_writability(Writability::Writable);
    }

    /// Ends the channel with an error, without reading what is left.
    pub(super) fn fail(&mut self, errno: Errno) {
        self.mark_broken(errno);
        self.state.set_input(Input::Ended);
    }
}

/// The table of channels with its platform erased, which is how handlers and tasks see it.
pub(super) trait AnyTable {
    fn borrow(&mut self, index: u32) -> Connection<'_>;
    fn peek(&self, index: u32) -> ConnectionView<'_>;
    fn key(&self, index: u32) -> Key;
    /// Lists the channel, since the caller may change it. Returns false if it is gone.
    fn touch(&mut self, key: Key) -> bool;
    fn next_occupied(&self, index: u32) -> Option<u32>;
    fn len(&self) -> u32;
    fn shared(&mut self) -> &mut SharedState;
    fn lend(&mut self) -> Lent<'_>;
}
