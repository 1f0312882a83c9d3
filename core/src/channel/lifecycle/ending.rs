//! The ways for a channel to end. Whether its peer sees a reset is decided in `io`.

use crate::channel::connection::{Connection, stage_timer, timer};
use crate::channel::phases::{Life, TimerEvent, Writability, Writes};
use crate::channel::pressure::state::Wait;
use crate::channel::state::{Flags, Origin};
use crate::io::linger::{LOOK, Linger};
use crate::io::{Direction, Output, Reason};
use crate::queue::NIL;
use crate::time::Instant;

impl Connection<'_> {
    /// The handler has asked for an end, once what it has written is sent.
    pub(in crate::channel) fn close(&mut self) {
        self.close_output();
        let life = &mut self.state.life;
        if life.is_open() {
            life.advance(if life.is_connecting() {
                Life::ConnectingToClose
            } else {
                Life::Closing
            });
            self.cancel_timer();
            self.shared.wheel.cancel(stage_timer(self.index));
            self.state.timer.advance(TimerEvent::Over);
        }
    }

    /// Notes an error that may have interrupted a reply. The handler's next write makes up for it.
    pub(in crate::channel) fn note_error(&mut self) {
        if !self.is_datagram() {
            self.status.output.note(Output::Behind);
        }
    }

    /// Closes a channel though its handler has not asked for that. If the handler has written nothing
    /// since an error, it has not dealt with that, and the stream is cut.
    pub(in crate::channel) fn close_unasked(&mut self) {
        self.heed_news();
        if self.status.output == Output::Behind && !self.state.writes.are_closed() {
            self.status.output.note(Output::Torn);
        }
        self.close();
    }

    /// Closes a channel that has nothing under way. A timer that is too far off to wait for may have been
    /// for the rest of a reply.
    pub(in crate::channel) fn close_as_idle(&mut self) {
        if self.reply_timer().is_some() && !self.state.writes.are_closed() && !self.is_datagram() {
            self.status.output.note(Output::Torn);
        }
        self.close_unasked();
    }

    /// Closes a channel that is to close when done, if nothing more is going to be written to it. One that
    /// has a partner passes the end on, and is written to until that one's input has ended too.
    pub(in crate::channel) fn close_if_done(&mut self, now: impl Fn() -> Instant) {
        if !self.state.flags.any(Flags::CLOSE_WHEN_DONE) || !self.state.life.is_open() {
            return;
        }
        let takes_writes = !self.state.writes.are_closed();
        if takes_writes && (self.state.may_produce() || self.awaits_reply(now)) {
            return;
        }
        // After an error, what it has relayed may have a hole.
        let is_whole = matches!(self.status.output, Output::Whole | Output::Ended);
        let is_relay = is_whole && self.state.partner != NIL;
        self.state.flags.set(Flags::ENDS_PARTNER, is_relay);
        if !(is_relay && takes_writes && self.status.kind.is_open_for(Direction::Write)) {
            self.close_unasked();
        }
    }

    /// Ends the channel because a part of its reply is lost, unless that reply had been completed.
    pub(in crate::channel) fn cut_short(&mut self) {
        if self.is_datagram() {
            self.serve_next_peer();
        } else if !self.state.writes.are_closed() {
            self.flush();
            self.abort();
        }
    }

    /// Ends the channel at once with a reset, even if its output has ended.
    pub(in crate::channel) fn abort(&mut self) {
        self.status.output.conclude(Reason::Aborted);
        if !self.state.life.is_over() {
            self.state.writes.advance(Writes::Aborted);
        }
        self.finish();
    }

    /// Ends the channel after an error that nothing has handled. A last message gets out if it
    /// can, but a stalled peer must not hold the slot.
    pub(in crate::channel) fn give_up(&mut self) {
        if self.is_datagram() {
            return self.serve_next_peer();
        }
        self.tell_opener(false);
        if self.flush() && self.state.writes.are_closed() {
            self.close();
        } else {
            self.abort();
        }
    }

    /// Ends the channel after a panic. The handler's state is unknown, so nothing more is sent.
    pub(in crate::channel) fn give_up_after_panic(&mut self) {
        if self.is_datagram() {
            return self.serve_next_peer();
        }
        self.tell_opener(false);
        self.abort();
    }

    /// A failure belongs to one datagram, and its socket serves other peers too. Nothing is left to end
    /// a pause for that datagram's reply.
    fn serve_next_peer(&mut self) {
        self.shared.accounts().forgive(self.index);
        self.resume();
    }

    /// Ends the channel without waiting for anything. Unless its output has been concluded, the
    /// peer is reset.
    pub(in crate::channel) fn finish(&mut self) {
        self.discard_output();
        self.state.writes.advance(Writes::Closed);
        if !self.state.life.is_over() {
            self.state.life.advance(Life::Finished);
        }
    }

    /// Whether more output may be on its way, from the handler or through it. A handler's timer
    /// counts if it is due by `horizon`.
    pub(in crate::channel) fn has_outstanding_work(&self, horizon: Instant) -> bool {
        let (state, flags) = (&*self.state, self.state.flags);
        let timers = [self.shared.wheel.deadline(timer(self.index)), self.stages_reply_timer()];
        let is_timed = timers.into_iter().flatten().any(|due| due <= horizon);
        // Input that has ended, or that waits to be offered again, has yet to be answered.
        let owes_reply = state.input.has_ended() && !self.is_datagram()
            || flags.any(Flags::NEW | Flags::REPLAY | Flags::WAITS_FOR_POOL);
        let may_write = state.may_produce()
            || !self.balance().is_clear()
            || self.shared.ledger.posted(self.index) > 0;
        // A relay cannot tell a pause in a reply from its end.
        let is_relay = state.partner != NIL;
        state.has_output()
            || state.life.is_connecting() && state.origin == Origin::Own
            || is_relay
            || !self.state.writes.are_closed()
                && (owes_reply || may_write || is_timed || self.state.timer.is_due())
    }

    /// Ends the channel because its loop stops. With `may_be_idle`, a channel that has no work
    /// outstanding ends cleanly though nobody has asked.
    pub(in crate::channel) fn stop(&mut self, may_be_idle: bool) {
        if self.state.life.is_over() {
            return self.stop_lingering_after_alert();
        }
        let is_busy =
            self.shared.is_draining && self.state.flags.any(Flags::ACTIVE) || self.lacks_messages();
        let reason = match self.flush() && self.state.failure.is_none() {
            true if self.state.writes.are_closed() => Reason::Asked,
            true if may_be_idle && !is_busy && !self.has_outstanding_work(Instant::END) => {
                Reason::Unneeded
            }
            _ => Reason::Cut,
        };
        if !(self.finish_transport(reason) && self.status.conclude(&*self.fd, reason)) {
            return self.abort();
        } else if reason == Reason::Asked && self.status.kind.is_stream() {
            self.status.discard_all_input(&*self.fd);
        }
        self.finish();
    }

    /// What follows from a step's send: writability, the end of output, and the end of a close.
    pub(super) fn settle(&mut self, now: impl Fn() -> Instant) {
        self.state.flags.remove(Flags::SENT_DIRECTLY);
        if self.state.failure.is_some() || self.state.life.is_over() {
            return self.discard_output();
        }
        if !self.state.life.is_connecting() {
            self.watch_progress(&now);
            if self.state.is_kept_open() {
                self.judge_keeping(&now);
            }
            self.weigh_foreign_output();
            if self.is_congested() {
                self.note_congestion();
            } else if self.state.queued() <= self.shared.config.low_watermark as usize
                && !self.has_file()
            {
                self.state.set_writability(Writability::Writable);
            }
        }
        if self.state.has_output() || self.state.may_produce() {
            self.break_silence();
        }
        self.close_if_done(&now);
        if self.state.writes == Writes::Ending {
            self.close_output();
        }
        let life = self.state.life;
        if !self.state.writes.are_closed() || self.state.has_output() || life == Life::Connecting {
            return;
        } else if !self.finish_transport(Reason::Asked) {
            return self.watch_progress(&now);
        }
        let has_sent_fin = self.status.output == Output::Ended;
        // Only a stream socket can end one direction, or lose output by closing.
        let has_input = !self.state.input.has_ended() && !life.is_connecting();
        if !self.status.conclude(&*self.fd, Reason::Asked) {
            return self.abort();
        } else if !has_input || !self.status.kind.is_stream() {
            return self.finish();
        } else if !has_sent_fin && let Err(errno) = self.fd.shutdown_output() {
            self.mark_broken(errno);
        }
        if life == Life::Closing {
            self.state.life.advance(Life::Lingering);
            self.set_wait(Wait::Nothing);
            self.state.awaited = Linger::default().0;
            self.shared.wheel.arm(timer(self.index), now() + self.shared.config.linger);
        }
    }

    /// Takes a look at a channel that lingers.
    pub(super) fn linger_on(&mut self, now: Instant) {
        let mut linger = Linger(self.state.awaited);
        if !linger.goes_on(&*self.fd) {
            return self.finish();
        }
        self.state.timer.advance(TimerEvent::Over);
        self.state.awaited = linger.0;
        self.shared.wheel.arm(timer(self.index), now + LOOK);
    }
}
