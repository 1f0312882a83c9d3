//! Reading a stream: how much may be read, the read, and its callback.

use core::hint::cold_path;

use super::partial_input::{Lender, PartialInput};
use crate::channel::api::Channel;
use crate::channel::channels::Channels;
use crate::channel::connection::Connection;
use crate::channel::factory::Factory;
use crate::channel::handler::Handler;
use crate::channel::output::chunks::ByteQueue;
use crate::channel::output::message::Others;
use crate::channel::output::send::room;
use crate::channel::phases::{Input, TimerUse, Writability};
use crate::channel::pressure::state::Wait;
use crate::channel::state::{Attention, Flags};
use crate::channel::table::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::Core;
use crate::io::{Direction, Entry, FailureClass, Kind};
use crate::observe::{Activity, Observer};
use crate::queue::{Key, NIL};
use crate::sys::{Descriptor, Errno, Event, Outcome, Platform};

/// How a read is to be done.
#[derive(Clone, Copy)]
pub(in crate::channel) struct Reading {
    /// The most to read, so that all of it can be written on.
    pub(in crate::channel) room: usize,
    /// Whether the channel is healthy and has nothing queued, so that writes can be staged.
    pub(in crate::channel) may_stage: bool,
}

/// Input at the front of the read buffer, for a channel whose writes can be staged.
#[derive(Clone, Copy)]
pub(in crate::channel) struct Fresh {
    index: u32,
    len: usize,
}

/// What a read callback left behind.
#[derive(Default)]
pub(in crate::channel) struct Delivery {
    staged: usize,
    pub(in crate::channel) kept: usize,
    /// The handler has asked for what it kept to be divided into so many segments.
    segments: u8,
    pub(in crate::channel) error: Option<Error>,
    /// The callback used only the stage, so it has changed nothing about its channel.
    is_plain: bool,
}

impl Connection<'_> {
    pub(in crate::channel) fn receive(&mut self, buffer: &mut [u8], room: usize) -> Outcome<usize> {
        let limit = room.min(buffer.len());
        let (buffer, is_wrapped) =
            (&mut buffer[..limit], self.has_transport() && self.state.life.is_open());
        let len = match self.status.kind.is_pipe() {
            _ if is_wrapped => self.receive_through_transport(buffer)?,
            true => self.status.read_pipe(&*self.fd, buffer)?,
            false => self.fd.receive(buffer)?,
        };
        if !is_wrapped {
            self.status.note_read(len, limit);
        }
        self.state.probation = self.state.probation.saturating_sub(1);
        self.end_idleness();
        Ok(len)
    }
}

impl<P: Platform> Table<P> {
    /// Decides on a read that is not known to be routine. `None` means that the channel must wait
    /// for its partner.
    pub(in crate::channel) fn plan_read(&mut self, index: u32) -> Option<Reading> {
        let connection = self.connection(index);
        let (may_stage, state) = (connection.may_stage(), connection.state);
        let sink =
            if state.partner == NIL || !state.life.is_open() { index } else { state.partner };
        let mut connection = self.connection(sink);
        // Once nothing more can be written, no room is needed.
        if !connection.state.takes_output() {
            return Some(Reading { room: usize::MAX, may_stage });
        }
        connection.note_congestion();
        let writability = connection.state.writability;
        if writability.is_writable() || sink == index && writability == Writability::BehindForOthers
        {
            // It was admitted, so the pool's headroom has a chunk for it.
            let room = room(connection.state, connection.shared, false)
                .max(connection.shared.config.stage_size().max(1));
            return Some(Reading { room, may_stage });
        }
        self.sockets[index].owner.flags.set(Flags::HELD, sink != index);
        self.list(sink);
        None
    }
}

#[inline(always)]
pub(in crate::channel) fn deliver<H: Handler, P: Platform, O: Observer>(
    core: &mut Core<P, O>,
    (host, handlers, index): (&mut Table<P>, &mut [Option<H>], u32),
    (stage, lender): (&mut [u8], Lender<'_>),
    bytes: &[u8],
) -> Delivery {
    let Some((handler, others)) = Others::split(handlers, index) else {
        return Delivery::default();
    };
    let (descriptor, mut delivery) = (host.observed::<O>(index), Delivery::default());
    let (has_spare_chunk, may_keep) = (
        host.shared.chunks.has_shared_room(),
        if H::MAX_KEPT == 0 || host.sockets[index].socket.status.kind == Kind::Datagram {
            0
        } else {
            bytes.len()
        },
    );
    let lacks_deadline =
        H::MAX_KEPT > 0 && host.sockets[index].owner.deadline_use == TimerUse::Timeout;
    let result = core.call_for(
        index,
        Activity::Read,
        descriptor,
        #[inline(always)]
        |scheduler| {
            let mut channel = Channel {
                handlers: Some(&others),
                stage,
                has_spare_chunk,
                may_keep,
                lender,
                lacks_deadline,
                ..Channel::new(host, scheduler, index)
            };
            if let Err(error) = handler.read(&mut channel, bytes) {
                cold_path();
                delivery.error = Some(error);
            }
            (delivery.staged, delivery.kept) = (channel.staged, channel.kept);
            if let (1.., Lender::Asked(segments)) = (H::MAX_KEPT, &channel.lender) {
                delivery.segments = *segments;
            }
            delivery.is_plain = !channel.stage.is_empty();
            Ok(())
        },
    );
    if let Err(panic) = result {
        delivery.error = Some(panic);
    }
    delivery
}

impl<H, F, P: Platform> Channels<H, F, P> {
    /// Gives the free shared buffers to the channels that have waited longest.
    pub(in crate::channel) fn share_input_buffers(&mut self) {
        while let Some(index) = self.table.shared.pressure.readers.front()
            && self.partial_input.has_free_shared()
        {
            if self.partial_input.len(index) > 0 {
                self.partial_input.change_buffer(index);
            }
            let mut connection = self.table.connection(index);
            connection.set_wait(Wait::Nothing);
            connection.state.flags.insert(Flags::PROGRESSED);
            self.table.list(index);
        }
        self.partial_input.has_waiters = !self.table.shared.pressure.readers.is_empty();
    }
}

impl<H: Handler, F: Factory<H>, P: Platform> Channels<H, F, P> {
    /// Reads for an event on an idle channel, which is nearly every event and needs no
    /// deliberation. Any other event is left to `notice`.
    #[inline(always)]
    pub(in crate::channel) fn read_routinely<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        event: Event,
    ) -> Option<Fresh> {
        let key @ Key { index, .. } = Key::from_bits(event.token());
        let table = &mut self.table;
        let has_kept = H::MAX_KEPT > 0 && self.partial_input.len(index) > 0;
        let is_plain = event.is_plain_input() && !has_kept && table.shared.admits_everybody();
        let entry = if is_plain { table.sockets.get_mut(key) } else { None };
        let Some(Entry { socket, owner: state }) =
            entry.filter(|entry| entry.owner.attention == Attention::Routine)
        else {
            self.notice(event);
            return None;
        };
        let room = table.shared.chunks.room(&ByteQueue::EMPTY);
        let limit = Self::fresh_limit(&self.partial_input, room).min(self.read_buffer.len());
        let outcome = socket.fd.receive(&mut self.read_buffer[..limit]);
        state.probation = state.probation.saturating_sub(1);
        if let Ok(len) = outcome
            && socket.status.is_drained_by(len, limit)
        {
            return Some(Fresh { index, len });
        }
        cold_path();
        socket.status.set_ready(Direction::Read, true);
        state.attention = Attention::Listed;
        self.make_current(index);
        if let Ok(len @ 1..) = outcome {
            return Some(Fresh { index, len });
        }
        self.read_nothing(core, index, outcome.err());
        self.end_step(core, index);
        None
    }

    /// Delivers fresh input, and ends the step. A routine channel is not current, and is made
    /// current only if the callback or the send changes something about it.
    #[inline(always)]
    pub(in crate::channel) fn answer<O: Observer>(&mut self, core: &mut Core<P, O>, fresh: Fresh) {
        let index = fresh.index;
        if !self.deliver_fresh::<O, true>(core, fresh) && self.current == NIL {
            self.table.sockets[index].owner.attention = Attention::Listed;
            self.make_current(index);
        }
        if self.current != NIL {
            self.end_step(core, index);
        }
    }

    /// Returns whether the channel is as it was before the callback.
    #[inline(always)]
    fn deliver_fresh<O: Observer, const MAY_STAGE: bool>(
        &mut self,
        core: &mut Core<P, O>,
        Fresh { index, len }: Fresh,
    ) -> bool {
        let (bytes, stage) =
            (&self.read_buffer[..len], if MAY_STAGE { &mut *self.stage } else { &mut [] });
        let lent = (stage, Lender::new(&mut self.partial_input, H::MAX_KEPT));
        let delivery =
            deliver(core, (&mut self.table, self.handlers.get_mut(), index), lent, bytes);
        let kept = if H::MAX_KEPT > 0 { delivery.kept } else { 0 };
        if kept > 0 {
            self.partial_input.store(index, &bytes[len - kept..]);
            let state = &mut self.table.sockets[index].owner;
            state.plan_replay();
            if self.partial_input.len_in_shared(index) > 0 {
                state.last_progress = core.now();
            }
        }
        self.conclude(core, index, delivery)
    }

    /// One read. Fresh input whose answer can be staged is returned, and any other is delivered here.
    pub(in crate::channel) fn read<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        reading: Reading,
    ) -> Option<Fresh> {
        let outcome = if H::MAX_KEPT > 0 && self.partial_input.len(index) > 0 {
            let divided = self.read_if_divided(core, index, reading);
            let delivery =
                divided.unwrap_or_else(|| self.read_behind_partial(core, index, reading));
            delivery.map(|delivery| self.conclude(core, index, delivery)).map(|_| None)
        } else {
            self.read_afresh(index, reading)
        };
        let fresh = outcome.inspect_err(|errno| self.read_nothing(core, index, *errno)).ok()??;
        if !reading.may_stage {
            self.deliver_fresh::<O, false>(core, fresh);
        }
        reading.may_stage.then_some(fresh)
    }

    /// Deals with a read callback's error, and sends what it left in the stage. Returns whether the
    /// channel is as it was before the callback.
    #[inline(always)]
    fn conclude<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        delivery: Delivery,
    ) -> bool {
        if let Some(error) = delivery.error {
            self.callback_failed(core, index, Activity::Read, error);
        }
        if delivery.staged > 0 {
            let bytes = &self.stage[..delivery.staged];
            let outcome = self.table.sockets[index].socket.fd.send(bytes);
            if outcome != Ok(bytes.len()) {
                cold_path();
                self.table.connection(index).queue_unsent(bytes, outcome);
                return false;
            }
        }
        delivery.is_plain && delivery.error.is_none()
    }

    /// No more is read than could be kept.
    #[inline(always)]
    fn fresh_limit(partial_input: &PartialInput, room: usize) -> usize {
        if H::MAX_KEPT > 0 { room.min(partial_input.fresh_limit()) } else { room }
    }

    /// Fails with `None` at the end of input.
    fn read_afresh(
        &mut self,
        index: u32,
        reading: Reading,
    ) -> Result<Option<Fresh>, Option<Errno>> {
        let room = Self::fresh_limit(&self.partial_input, reading.room);
        let mut connection = self.table.connection(index);
        // A replay may have been planned for input of which nothing was kept after all.
        if H::MAX_KEPT > 0
            && connection.state.flags.take(Flags::REPLAY)
            && !connection.status.is_ready(Direction::Read)
            && !connection.has_transport_input()
        {
            return Ok(None);
        }
        match connection.receive(&mut self.read_buffer, room).map_err(Some)? {
            0 => Err(None),
            _ if !connection.state.life.is_open() => Ok(None),
            len => Ok(Some(Fresh { index, len })),
        }
    }

    fn read_behind_partial<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        reading: Reading,
    ) -> Result<Delivery, Option<Errno>> {
        let (mut connection, kept) = (self.table.connection(index), self.partial_input.len(index));
        let is_replay = connection.state.flags.take(Flags::REPLAY);
        let can_grow = self.partial_input.is_full(index).filter(|_| !is_replay);
        if !connection.state.life.is_open() || can_grow == Some(false) {
            self.partial_input.retain(index, 0);
            let error =
                Error::too_long("a handler has kept too much input: MAX_KEPT", H::MAX_KEPT as u32);
            return Ok(Delivery {
                error: connection.state.life.is_open().then_some(error),
                ..Delivery::default()
            });
        }
        if can_grow.is_some() {
            if self.partial_input.has_waiters || !self.partial_input.has_free_shared() {
                connection.set_wait(Wait::InputBuffer);
                return Ok(Delivery::default());
            }
            self.partial_input.change_buffer(index);
        }
        let limit = reading.room.min(self.partial_input.further_limit());
        let added = match is_replay {
            true => 0,
            false => connection
                .receive(&mut self.partial_input.compact(index)[kept..], limit)
                .map_err(Some)?,
        };
        if self.partial_input.len_in_shared(index) > 0 {
            connection.state.flags.insert(Flags::PROGRESSED);
        }
        // At the end of input, what is kept is offered once more.
        let (is_end, state) = (added == 0 && !is_replay, connection.state);
        let was_offered = state.flags.any(Flags::LAST_INPUT);
        state.flags.set(Flags::LAST_INPUT, was_offered || is_end);
        if is_end && (was_offered || state.failure.is_some()) {
            self.partial_input.retain(index, 0);
            return Err(None);
        }
        let stage = if reading.may_stage { &mut *self.stage } else { &mut [] };
        let delivery = deliver(
            core,
            (&mut self.table, self.handlers.get_mut(), index),
            (stage, Lender::InUse),
            self.partial_input.extend(index, added),
        );
        self.partial_input.retain(index, delivery.kept);
        if delivery.segments > 0 {
            self.partial_input.divide(index, delivery.segments);
        }
        let state = &mut self.table.sockets[index].owner;
        if delivery.kept > 0 {
            state.plan_replay()
        } else {
            state.flags.remove(Flags::REPLAY)
        }
        Ok(delivery)
    }

    /// A read has found the end of input, or failed with `errno`.
    #[inline(never)]
    fn read_nothing<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        errno: Option<Errno>,
    ) {
        let mut connection = self.table.connection(index);
        if let Some(errno) = errno {
            // A broken socket has nothing more to wait for.
            let is_broken =
                connection.state.failure.is_some() && errno.kind == ErrorKind::WouldBlock;
            if !is_broken
                && connection.status.note_failure(Direction::Read, errno) != FailureClass::Fatal
            {
                return;
            }
            connection.mark_broken(errno);
        }
        connection.state.set_input(Input::Ended);
        // A failed send collects the socket's error, which leaves the read with a false end.
        if connection.state.failure.is_none() && connection.state.life.is_open() {
            connection.note_end_of_input();
            self.tell(core, index, Activity::EndOfInput, &mut |handler, channel| {
                handler.end_of_input(channel)
            });
        }
    }
}
