//! The calls on a channel that only a pipeline and its stages make.

use core::time::Duration;

use crate::channel::api::Channel;
use crate::channel::connection::{Connection, ConnectionView, stage_timer};
use crate::channel::phases::{Timer, TimerEvent, TimerUse};
use crate::channel::pressure::state::Wait;
use crate::channel::state::Flags;
use crate::error::Result;
use crate::event_loop::Duty;
use crate::guard::guard;
use crate::io::Kind;
use crate::time::Instant;

impl Channel<'_> {
    /// Has what is kept offered again without waiting for more. The handler must have `MAX_KEPT`.
    pub(crate) fn replay_kept(&mut self) {
        let connection = self.connection();
        connection.state.flags.set(Flags::REPLAY, !connection.is_datagram());
    }

    /// Closes a stream, which cannot find its next frame after an error as datagrams can.
    pub(crate) fn close_unless_datagram(&mut self) {
        if self.host.peek(self.index).status.kind != Kind::Datagram {
            self.close_unasked();
        }
    }

    /// Closes the channel though its handler has not asked, which after an error may be a reset.
    pub(crate) fn close_unasked(&mut self) {
        self.connection().close_unasked();
    }

    /// Notes an error that may have interrupted a reply.
    pub(crate) fn note_error(&mut self) {
        self.connection().note_error();
    }

    /// Hands the channel to the second handler of its [`Switch`](crate::pipeline::Switch) when this
    /// callback returns. Decoding stops here, and the rest of the input goes to that handler.
    ///
    /// # Panics
    /// Unless you call this from one of the callbacks of a `Switch`'s first handler.
    pub fn switch_protocol(&mut self) {
        assert!(self.may_switch, "switch_protocol is only for the first handler of a Switch");
        // The stage would otherwise vouch that the channel is still reading.
        self.connection();
        self.is_switching = true;
    }

    /// Closes a channel whose peer has done nothing for too long. One that still owes that peer
    /// output is reset, unless that is a goodbye which the kernel takes.
    pub(crate) fn close_as_idle(&mut self) {
        let mut connection = self.connection();
        connection.flush();
        if connection.has_outstanding_work(Instant::ZERO) {
            connection.abort()
        } else {
            connection.close_as_idle()
        }
    }

    /// Sets the stages' timer for `deadline`, unless it is set for sooner.
    pub(crate) fn set_timer_by(&mut self, deadline: Instant) {
        let ConnectionView { state, shared, .. } = self.host.peek(self.index);
        let is_sooner =
            shared.wheel.deadline(stage_timer(self.index)).is_none_or(|set| deadline < set);
        if is_sooner && state.life.is_open() && !state.timer.is_due() {
            let connection = self.connection();
            connection.shared.wheel.arm(stage_timer(connection.index), deadline);
        }
    }

    /// Whether the deadline of the stage at `place` is the distant one that it has had since it opened.
    pub(crate) fn is_timeout_of_stage(&mut self, place: u32, deadline: Instant) -> bool {
        let Connection { state, shared, .. } = self.host.borrow(self.index);
        let bit = 1u8.rotate_left(place);
        let (was_timeout, delay) =
            (state.timeout_stages & bit != 0, || deadline - shared.ledger.handle.now());
        let is_timeout = shared.accounts().is_timeout(was_timeout, delay, shared.config.linger);
        state.timeout_stages |= if is_timeout { bit } else { 0 };
        is_timeout
    }

    /// Notes after a callback whether some stage has a deadline that may be for a reply.
    #[inline]
    pub(crate) fn note_deadline(&mut self, is_for_reply: bool) {
        if self.lacks_deadline && !is_for_reply {
            return;
        }
        self.lacks_deadline = false;
        let Connection { state, shared, .. } = self.host.borrow(self.index);
        state.deadline_use = match state.deadline_use {
            _ if !is_for_reply => TimerUse::Timeout,
            TimerUse::Timeout if shared.accounts().is_opening() => TimerUse::Series,
            TimerUse::Timeout => TimerUse::Reply,
            unchanged => unchanged,
        };
    }

    /// A deadline that follows this one may be a heartbeat.
    pub(crate) fn note_deadline_has_come(&mut self) {
        self.lacks_deadline = false;
        self.connection().state.deadline_use = TimerUse::Series;
    }

    /// Whether it is the server that keeps the peer waiting, which no timeout holds against the peer.
    pub(crate) fn keeps_peer_waiting(&mut self) -> bool {
        let connection = self.connection();
        let (state, balance) = (&*connection.state, connection.balance());
        let is_held = state.flags.any(Flags::PAUSED | Flags::HELD | Flags::WAITS_FOR_POOL);
        // A writer may never write, and a timer that repeats may be a heartbeat.
        let (shared, now) = (&*connection.shared, connection.shared.ledger.handle.now());
        let writer = shared.accounts().writer_since(connection.index);
        is_held
            || writer.is_some_and(|since| now - since <= shared.config.reply_time())
            || state.timer_use == TimerUse::Reply && connection.handlers_reply_timer().is_some()
            || state.deadline_use == TimerUse::Reply
            || state.flags.any(Flags::CLOSE_WHEN_DONE) && connection.quiet_at(balance).is_some()
            || state.wait != Wait::Nothing
            || connection.has_work(balance)
            || balance.has(Duty::Timer)
            || balance.has(Duty::FarTimer)
    }

    /// Keeps track of the peer's progress, and gives it `time` once the channel is closing. A write
    /// timeout does both already.
    pub(crate) fn watch_output(&mut self, time: Duration) {
        let mut connection = self.connection();
        if connection.state.write_timeout_millis == 0 {
            connection.set_write_timeout(Some(time), true);
        }
    }

    /// When the peer last took output other than the direct answer to a read, and how much the
    /// kernel still holds for it, if it says.
    pub(crate) fn progress(&mut self) -> (Instant, usize) {
        let (now, mut connection) = (self.now(), self.connection());
        (connection.probe(now), connection.fd.unsent().unwrap_or(0))
    }

    /// Notes that the running `timer` callback has reached the pipeline. Returns whether it is also
    /// for the time that was given to [`Self::set_timer`].
    pub(crate) fn hear_timer(&mut self) -> bool {
        self.host.shared().is_stage_timer_unheard = false;
        self.host.peek(self.index).state.timer == Timer::Running
    }

    /// Notes that a message for this channel has to go through a pipeline's outbound stages.
    pub(crate) fn note_encoder(&mut self) {
        self.host.borrow(self.index).state.is_encoded = true;
    }

    /// Makes the `open` call of a handler that takes the channel over.
    pub(crate) fn open_again(&mut self, open: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let was_opening = self.scheduler.handle.accounts().is_opening();
        self.scheduler.handle.accounts().set_opening(true);
        let opened = guard(|| open(self)).flatten();
        self.scheduler.handle.accounts().set_opening(was_opening);
        opened
    }

    /// Cancels the timers of a handler that is being replaced, and forgets its encoders.
    pub(crate) fn forget_handler(&mut self) {
        self.cancel_timer();
        let Connection { state, shared, index, .. } = self.connection();
        shared.wheel.cancel(stage_timer(index));
        state.timer.advance(TimerEvent::Over);
        (state.deadline_use, state.timeout_stages) = (TimerUse::Timeout, 0);
        (state.is_encoded, shared.is_stage_timer_unheard) = (false, false);
    }
}
