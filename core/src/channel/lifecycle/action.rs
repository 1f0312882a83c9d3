//! What a channel does next, and what it needs the poller to watch. Both follow from its state.

use crate::channel::connection::Connection;
use crate::channel::phases::{Input, Life, Writability, Writes};
use crate::channel::pressure::state::Wait;
use crate::channel::state::Flags;
use crate::io::{Direction, Output, Phase};
use crate::queue::NIL;
use crate::sys::{Errno, Interest};

#[derive(Clone, Copy)]
pub(super) enum Action {
    Release,
    Seal,
    Complete,
    Register,
    CheckConnection,
    Handshake,
    /// Its handshake is over.
    Open,
    Shutdown,
    ReportError,
    ReportBroken(Errno),
    CollectError,
    Timer,
    Writability,
    Read,
    /// Messages of its groups.
    Deliver,
    Send,
}

impl Connection<'_> {
    /// Unless `is_admitted`, it leaves out the callbacks that may write.
    #[inline(never)]
    pub(super) fn next_action(&self, is_admitted: bool) -> Option<Action> {
        let (state, status, flags) = (&*self.state, *self.status, self.state.flags);
        let has_input = status.is_ready(Direction::Read)
            || flags.any(Flags::REPLAY)
            || self.has_transport_input();
        let would_read = has_input && state.wants_input();
        let (can_read, reads_first) =
            (would_read && is_admitted, would_read && flags.any(Flags::READ_FIRST));
        let must_tell = flags.any(Flags::WRITABILITY_CHANGED)
            && state.writes == Writes::Open
            && (is_admitted || !state.writability.is_writable())
            // A handler that paused for want of room has to resume, or it would never see the
            // error.
            && (state.failure.is_none() || flags.all(Flags::PAUSED | Flags::TOLD_UNWRITABLE))
            && (state.writability.is_writable() || !flags.any(Flags::TOLD_UNWRITABLE));
        let is_completion_due = is_admitted && flags.any(Flags::COMPLETION_DUE);
        let is_timer_due = is_admitted && state.timer.is_due();
        // Nothing may ever resume it, so it cannot wait to be read to its end.
        let is_stuck = flags.any(Flags::PAUSED) && is_admitted && !must_tell;
        Some(match (state.life, state.failure) {
            _ if flags.any(Flags::ERROR_DUE) => Action::ReportError,
            (Life::Finished, _) => Action::Seal,
            (Life::Sealed, _) if is_completion_due => Action::Complete,
            (Life::Sealed, _) if self.lingers_after_alert() => {
                return status.is_ready(Direction::Read).then_some(Action::Handshake);
            }
            (Life::Sealed, _) => Action::Release,
            _ if flags.any(Flags::NEW) => {
                return (is_admitted || state.has_output()).then_some(Action::Register);
            }
            _ if is_completion_due && !flags.any(Flags::CHAINED) => Action::Complete,
            (life, Some(errno)) if state.input.has_ended() || !life.is_open() || is_stuck => {
                Action::ReportBroken(errno)
            }
            (life, _) if life.is_connecting() => match self.transport_phase() {
                None | Some(Phase::Waiting) if status.is_ready(Direction::Write) => {
                    Action::CheckConnection
                }
                Some(Phase::Handshake) if self.can_go_on_with_handshake() => Action::Handshake,
                Some(Phase::Open) if is_admitted => Action::Open,
                _ => return is_completion_due.then_some(Action::Complete),
            },
            (Life::Open, _) if flags.any(Flags::SHUTDOWN_DUE) && !reads_first => Action::Shutdown,
            _ if status.may_have_error()
                && (state.input.has_ended() || flags.any(Flags::HELD | Flags::PAUSED)) =>
            {
                Action::CollectError
            }
            _ if is_timer_due && !reads_first => Action::Timer,
            (Life::Open, _) if is_admitted && state.wait == Wait::Over => Action::Writability,
            _ if must_tell && !(can_read && flags.any(Flags::READ_GOES_NEXT)) => {
                Action::Writability
            }
            _ if can_read => Action::Read,
            _ if state.has_messages && is_admitted && self.takes_messages() => Action::Deliver,
            _ if state.has_output() && status.is_ready(Direction::Write) => Action::Send,
            _ if is_completion_due => Action::Complete,
            _ => return None,
        })
    }

    /// Whether a channel that has nothing to do is so plain that input can take the short path.
    pub(super) fn is_routine(&self) -> bool {
        let harmless = Flags::READ_GOES_NEXT | Flags::ACTIVE | Flags::TIMES_ONLY_ITS_CLOSE;
        // The short path leaves the flags alone, so it must find `ACTIVE` set.
        let flags = self.state.flags;
        flags.only(harmless)
            && (self.state.input, self.state.writability) == (Input::Open, Writability::Writable)
            && !self.state.timer.is_due()
            && self.state.interest == Interest::READ
            && self.state.wait == Wait::Nothing
            && !self.state.has_messages
            && flags.any(Flags::ACTIVE)
            && self.status.is_calm()
            && self.may_stage()
    }

    /// Whether writes may gather in the stage, to be sent with no further check.
    pub(in crate::channel) fn may_stage(&self) -> bool {
        let is_plain =
            self.status.kind.is_stream() && self.state.partner == NIL && !self.has_transport();
        let is_whole = self.status.output == Output::Whole;
        let has_stage = self.shared.config.stage_size() > 0;
        is_plain && is_whole && has_stage && self.state.takes_output() && !self.state.has_output()
    }

    /// The interest that level triggering needs: only what the loop would act on.
    ///
    /// A paused channel stays registered for input until some arrives, which saves two syscalls
    /// for most pauses.
    pub(super) fn level_interest(&self) -> Interest {
        let (state, status) = (&*self.state, *self.status);
        let read = match status.awaits_event(Direction::Read) {
            true => !state.input.has_ended() || self.lingers_after_alert(),
            false => state.wants_input() && self.is_admitted() && status.is_ready(Direction::Read),
        };
        let has_output = state.has_output() || state.life.is_connecting();
        Interest::new(read, has_output && status.awaits_event(Direction::Write))
    }
}
