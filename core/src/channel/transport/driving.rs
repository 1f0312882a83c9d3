//! A channel's handshake, reads, sends and end, where it has a transport.
//!
//! Invariant: nothing is sent past a transport. A channel that may yet get one sends nothing, and
//! one that has it counts as connecting until the handshake is over. It does so again while it
//! delivers an alert. After that the channel is over, and only its socket lingers.

use core::cell::RefMut;

use super::column::slots;
use crate::channel::api::Channel;
use crate::channel::connection::{Connection, watchdog};
use crate::channel::phases::{Input, Life};
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Direction, Kind, Phase, Reason, Transport, TransportState, Under, is_delay};
use crate::sys::{Errno, Outcome};
use crate::time::{Instant, LATE};

impl Connection<'_> {
    #[inline]
    pub(in crate::channel) fn has_transport(&self) -> bool {
        self.status.has_transport()
    }

    /// Whether it is too new to know if it has a transport.
    pub(in crate::channel) fn may_get_transport(&self) -> bool {
        self.state.flags.any(Flags::NEW) && self.shared.transports.is_some()
    }

    #[inline(never)]
    fn slot(&self) -> Option<RefMut<'_, TransportState<dyn Transport>>> {
        let transports = self.has_transport().then_some(&self.shared.transports)?.as_ref()?;
        Some(transports.get(self.index)?.borrow_mut())
    }

    /// Makes a call that may change the socket's status.
    fn drive<R>(
        &mut self,
        call: impl FnOnce(&mut TransportState<dyn Transport>, Under<'_>) -> Outcome<R>,
    ) -> Outcome<R> {
        let mut status = *self.status;
        let outcome = self.slot().map(|mut own| call(&mut own, (self.fd, &mut status)));
        *self.status = status;
        self.heed_transport();
        outcome.unwrap_or(Err(Errno::new(ErrorKind::Closed)))
    }

    /// Notes whether its transport keeps output, and whether the kernel has taken some.
    pub(in crate::channel) fn heed_transport(&mut self) {
        let Some(mut slot) = self.slot() else { return };
        let keeps_output = slot.has_output && slot.phase >= Phase::Open;
        let has_progressed = core::mem::take(&mut slot.has_progressed);
        drop(slot);
        // Only output that has waited shows the peer's progress. The rest is part of a reply.
        if has_progressed && self.state.has_output() || keeps_output && !self.state.has_output() {
            self.state.flags.insert(Flags::PROGRESSED);
        }
        self.state.flags.set(Flags::TRANSPORT_HAS_OUTPUT, keeps_output);
    }

    /// How far its transport has come, if it has one.
    pub(in crate::channel) fn transport_phase(&self) -> Option<Phase> {
        self.slot().map(|slot| slot.phase)
    }

    /// Whether its transport may have input though the socket has none. A closing channel discards
    /// what the socket gives, without troubling the transport.
    pub(in crate::channel) fn has_transport_input(&self) -> bool {
        self.state.life == Life::Open && self.slot().is_some_and(|slot| slot.has_input)
    }

    pub(in crate::channel) fn can_go_on_with_handshake(&self) -> bool {
        self.slot().is_some_and(|slot| slot.can_go_on(*self.status))
    }

    /// Starts the handshake of a socket that is connected. A connect's deadline still holds.
    pub(in crate::channel) fn begin_handshake(&mut self, now: Instant) {
        let Some(mut slot) = self.slot() else { return };
        let (deadline, watchdog) = (now + slot.transport.handshake_timeout(), watchdog(self.index));
        slot.phase = Phase::Handshake;
        drop(slot);
        let wheel = &mut self.shared.wheel;
        wheel.arm(watchdog, wheel.deadline(watchdog).map_or(deadline, |set| set.min(deadline)));
    }

    pub(in crate::channel) fn go_on_with_handshake(&mut self) {
        if self.state.life.is_over() {
            return self.linger_after_alert();
        }
        match self.drive(TransportState::handshake) {
            Ok(()) => self.shared.wheel.cancel(watchdog(self.index)),
            Err(errno) if is_delay(errno) => {}
            Err(errno) if self.has_alert() => self.deliver_alert(errno),
            Err(errno) => self.fail(errno),
        }
    }

    fn has_alert(&self) -> bool {
        self.slot().is_some_and(|slot| slot.has_alert())
    }

    /// Puts a failure off until the alert is sent, or the handshake's deadline has passed.
    fn deliver_alert(&mut self, failure: Errno) {
        let sent = self.drive(|slot, under| Ok(slot.deliver_alert(under)));
        let (has_ended, sent) = sent.unwrap_or((true, Ok(())));
        if has_ended {
            self.state.set_input(Input::Ended);
        }
        if !sent.is_err_and(is_delay) {
            self.fail(failure);
        }
    }

    /// Whether a channel that is over keeps its socket open, since a reset could destroy the alert that
    /// it has sent. That lasts until the peer's end, or the handshake's deadline.
    pub(in crate::channel) fn lingers_after_alert(&self) -> bool {
        self.slot().is_some_and(|slot| slot.has_alert() && !slot.has_output)
            && self.state.life.is_over()
            && self.shared.wheel.deadline(watchdog(self.index)).is_some()
    }

    fn linger_after_alert(&mut self) {
        if self.status.discard_input(&*self.fd) {
            self.stop_lingering_after_alert();
        }
    }

    pub(in crate::channel) fn stop_lingering_after_alert(&mut self) {
        self.shared.wheel.cancel(watchdog(self.index));
    }

    /// Ends a handshake whose deadline has passed. If the loop is late, the peer may have been
    /// waiting for it, and so gets that time back once.
    pub(in crate::channel) fn judge_handshake(&mut self, now: Instant, deadline: Instant) {
        let Some(mut slot) = self.slot() else { return };
        let grace = (now - deadline).min(slot.transport.handshake_timeout());
        let has_grace = grace > LATE && !core::mem::replace(&mut slot.has_had_grace, true);
        drop(slot);
        match has_grace {
            true => self.shared.wheel.arm(watchdog(self.index), now + grace),
            false => self.fail(Errno::new(ErrorKind::TimedOut)),
        }
    }

    pub(in crate::channel) fn receive_through_transport(
        &mut self,
        buffer: &mut [u8],
    ) -> Outcome<usize> {
        let outcome = self.drive(|slot, under| slot.receive(under, buffer));
        if outcome.is_ok() || !self.has_alert() {
            return outcome;
        }
        // An alert is delivered as a handshake's is, so the channel goes back to before that.
        self.slot().into_iter().for_each(|mut slot| slot.phase = Phase::Waiting);
        self.state.life = Life::Connecting;
        self.shared.wheel.cancel(watchdog(self.index));
        self.status.set_ready(Direction::Write, true);
        Err(Errno::new(ErrorKind::Interrupted))
    }

    /// The caller notes a failure in the status, and then [heeds](Self::heed_transport) the rest.
    pub(in crate::channel) fn send_through_transport(&self, slices: &[&[u8]]) -> Outcome<usize> {
        let mut slot = self.slot().ok_or(Errno::new(ErrorKind::Closed))?;
        slot.send((self.fd, &mut { *self.status }), slices)
    }

    /// Sends the transport's mark of a clean end, if an end for this reason would be clean. Returns
    /// whether the socket's own end can follow now.
    pub(in crate::channel) fn finish_transport(&mut self, reason: Reason) -> bool {
        if self.transport_phase() != Some(Phase::Open) || !{ self.status.output }.conclude(reason) {
            return true;
        }
        let outcome = self.drive(|slot, under| slot.finish(under, None));
        outcome.map_err(|errno| self.send_failed(errno)).is_ok()
    }

    /// The error for the failure of a channel that has a transport.
    pub(in crate::channel) fn describe_transport_failure(&self, errno: Errno) -> Option<Error> {
        let slot = self.slot()?;
        slot.error.or((slot.phase == Phase::Handshake).then(|| errno.during("handshake")))
    }

    /// Drops its transport, as its slot is about to be vacated.
    pub(in crate::channel) fn drop_transport(&mut self) {
        if let (true, Some(transports)) = (self.has_transport(), &mut self.shared.transports) {
            transports.clear(self.index);
        }
    }
}

impl Channel<'_> {
    /// Puts a transport under a channel that has neither sent nor received anything.
    pub(super) fn attach<T: Transport>(&mut self, transport: T) -> Result<()> {
        let (now, mut connection) = (self.now(), self.connection());
        let slots = slots::<T>(&mut connection.shared.transports);
        let kind = connection.status.kind;
        let Some(slots) = slots.filter(|_| kind.is_stream() || kind == Kind::StandIn) else {
            return Err(Error::invalid("only a stream socket can have a transport"));
        };
        *slots.reach(connection.index) =
            Some(TransportState::new(transport, Phase::Waiting).into());
        connection.status.note_transport();
        let life = &mut connection.state.life;
        if matches!(life, Life::Open | Life::Closing) {
            *life = if life.is_open() { Life::Connecting } else { Life::ConnectingToClose };
            connection.status.set_ready(Direction::Write, true);
            connection.begin_handshake(now);
        }
        Ok(())
    }

    /// Returns the channel's [transport](crate::transport), or `None` if it has none of type `T`. A
    /// handler uses this to learn what a TLS handshake has agreed.
    pub fn transport<T: Transport>(&mut self) -> Option<&T> {
        let Connection { shared, index, .. } = self.connection();
        let slot = slots::<T>(&mut shared.transports)?.get_mut(index as usize)?.as_mut()?;
        Some(&slot.get_mut().transport)
    }
}
