//! The steps of one channel: each makes at most one callback to its handler.

use super::action::Action;
use crate::channel::channels::Channels;
use crate::channel::completions::{Milestone, complete_next};
use crate::channel::connection::{AnyTable, watchdog};
use crate::channel::factory::Factory;
use crate::channel::group::deliver_waiting;
use crate::channel::handler::Handler;
use crate::channel::input::read::Fresh;
use crate::channel::phases::{Life, Timer, TimerEvent};
use crate::channel::pressure::state::Wait;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind};
use crate::event_loop::{Context, Core, Lent};
use crate::guard::guard;
use crate::io::{Direction, Kind, check_connection};
use crate::net::limit_buffers;
use crate::observe::{Activity, Observation, Observer};
use crate::queue::NIL;
use crate::sys::{During, Platform};

const TIMER_NOT_FORWARDED: Error =
    Error::invalid("a handler that wraps a pipeline must forward timer to it");

impl<H: Handler, F: Factory<H>, P: Platform> Channels<H, F, P> {
    /// Does the channel's next step. If that has read fresh input, the caller finishes it.
    #[inline(never)]
    pub(in crate::channel) fn act<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
    ) -> Option<Fresh> {
        let is_dialing = self.table.dials.get(index).is_some();
        // Tasks and timers cannot be made to wait.
        (&mut self.table as &mut dyn AnyTable).judge_writes(None);
        let mut connection = self.table.connection(index);
        connection.note_congestion();
        let is_admitted = connection.is_admitted();
        let action = connection.next_action(is_admitted).unwrap_or(Action::Send);
        let (life, flags) = (&mut connection.state.life, &mut connection.state.flags);
        flags.remove(Flags::CHAINED);
        match action {
            Action::Register => self.register(core, index),
            Action::Seal => {
                life.advance(Life::Sealed);
                connection.reach(Milestone::Closed);
                self.table.pass_cut_to_partner(index);
            }
            Action::Release => {
                self.release(core, index);
                return None;
            }
            Action::Complete => {
                let descriptor = self.table.observed::<O>(index);
                let service = Lent { handlers: Some(&self.handlers), ..self.table.lend() };
                let result = core.call_for(index, Activity::Listener, descriptor, |scheduler| {
                    complete_next(&mut Context { scheduler, service }, index)
                });
                if let Err(error) = result {
                    self.callback_failed(core, index, Activity::Listener, error);
                }
            }
            Action::Deliver => {
                let descriptor = self.table.observed::<O>(index);
                let service = Lent { handlers: Some(&self.handlers), ..self.table.lend() };
                let deliver =
                    |scheduler: &mut _| deliver_waiting(&mut Context { scheduler, service }, index);
                let outcome = core.call(Activity::Writability, descriptor, deliver);
                core.check(Activity::Writability, outcome);
            }
            Action::CheckConnection if is_dialing => {
                self.table.advance_dial(&mut core.selector, index)
            }
            Action::CheckConnection => {
                match check_connection(&*connection.fd, connection.status.kind) {
                    Ok(Ok(())) if connection.has_transport() => {
                        connection.begin_handshake(core.now())
                    }
                    Ok(Ok(())) => self.establish(core, index),
                    Ok(Err(errno)) => connection.fail(errno),
                    Err(_) => connection.status.set_ready(Direction::Write, false),
                }
            }
            Action::Handshake if H::TRANSPORTS.is_some() => connection.go_on_with_handshake(),
            Action::Open if H::TRANSPORTS.is_some() => self.establish(core, index),
            Action::Shutdown => {
                flags.remove(Flags::SHUTDOWN_DUE);
                self.tell(core, index, Activity::Shutdown, &mut |handler, channel| {
                    handler.shutdown(channel)
                });
            }
            Action::Read => {
                flags.remove(Flags::READ_GOES_NEXT);
                if connection.is_datagram() {
                    self.read_datagram(core, index);
                    if self.steps_left > 1 && self.table.connection(index).is_amid_batch() {
                        self.steps_left -= 1;
                        return None;
                    }
                } else if let Some(reading) = self.table.plan_read(index)
                    && let Some(fresh) = self.read(core, index, reading)
                {
                    return Some(fresh);
                }
            }
            Action::Send | Action::Handshake | Action::Open => {}
            Action::Writability => {
                let (writable, wait) =
                    (connection.state.writability.is_writable(), &mut connection.state.wait);
                *wait = if *wait == Wait::Over { Wait::Nothing } else { *wait };
                flags.remove(Flags::WRITABILITY_CHANGED);
                flags.set(Flags::TOLD_UNWRITABLE, !writable);
                flags.set(Flags::READ_GOES_NEXT, writable || flags.any(Flags::READ_GOES_NEXT));
                self.tell(core, index, Activity::Writability, &mut |handler, channel| {
                    handler.writability(channel, writable)
                });
            }
            Action::Timer if *life == Life::Lingering => connection.linger_on(core.now()),
            Action::Timer => {
                connection.shared.is_stage_timer_unheard =
                    matches!(connection.state.timer, Timer::Stages | Timer::Both);
                connection.state.timer.advance(TimerEvent::Called);
                self.tell(core, index, Activity::ChannelTimer, &mut |handler, channel| {
                    handler.timer(channel)?;
                    let is_lost = channel.host.shared().is_stage_timer_unheard && channel.is_open();
                    if is_lost { Err(TIMER_NOT_FORWARDED) } else { Ok(()) }
                });
            }
            Action::CollectError => {
                if let Err(errno) = connection.status.take_error(&*connection.fd) {
                    connection.mark_broken(errno);
                } else if connection.status.kind == Kind::Unix && connection.state.takes_output() {
                    let gone = Flags::PEER_HAS_GONE | Flags::PEER_HAS_ENDED;
                    connection.state.flags.insert(gone | Flags::PROGRESSED);
                }
            }
            Action::ReportBroken(errno) => {
                let (error, shortage) = connection.describe(errno);
                let error = connection.describe_transport_failure(errno).unwrap_or(error);
                connection.finish();
                connection.tell_opener(true);
                connection.shared.accounts().note_failure(index);
                if let Some((descriptor, shortage)) = self.table.observed::<O>(index).zip(shortage)
                {
                    core.observer.observe(Observation::Cut { descriptor, shortage });
                }
                self.tell_error(core, index, error);
            }
            Action::ReportError => {
                flags.remove(Flags::ERROR_DUE);
                connection.note_error();
                if let Some(error) = self.error.take() {
                    self.tell_error(core, index, error);
                }
            }
        }
        self.end_step(core, index);
        None
    }

    /// Registers a new channel and makes its handler. If either fails, only that channel is lost.
    fn register<O: Observer>(&mut self, core: &mut Core<P, O>, index: u32) {
        self.table.sockets[index].owner.flags.remove(Flags::NEW);
        let registered = self.table.register(&mut core.selector, index);
        let (service, place) =
            (self.table.sockets[index].owner.service, self.handlers.get_mut().reach(index));
        let make = || _ = place.get_or_insert_with(|| self.factory.make(service));
        match registered.during("register a connection").and_then(|()| guard(make)) {
            Ok(()) => {
                if H::TRANSPORTS.is_some() {
                    self.prepare(core, index);
                }
                self.open(core, index);
            }
            Err(error) => {
                self.table.connection(index).abort();
                core.report(Activity::Accept, error);
            }
        }
    }

    /// Lets the handler put a transport under its channel. One that fails to must send nothing.
    fn prepare<O: Observer>(&mut self, core: &mut Core<P, O>, index: u32) {
        let prepared = self.call(core, index, Activity::Open, &mut |handler, channel| {
            // The channel is held back from sending for as long as it counts as new.
            channel.connection().state.flags.insert(Flags::NEW);
            handler.prepare(channel)
        });
        self.table.sockets[index].owner.flags.remove(Flags::NEW);
        if let Err(error) = prepared {
            self.table.connection(index).abort();
            self.callback_failed(core, index, Activity::Open, error);
        }
    }

    /// The connect is made, and any handshake is over.
    fn establish<O: Observer>(&mut self, core: &mut Core<P, O>, index: u32) {
        let mut connection = self.table.connection(index);
        let life = &mut connection.state.life;
        life.advance(if life.is_open() { Life::Open } else { Life::Closing });
        connection.shared.wheel.cancel(watchdog(index));
        connection.reach(Milestone::Connected);
        self.open(core, index);
    }

    fn open<O: Observer>(&mut self, core: &mut Core<P, O>, index: u32) {
        let connection = self.table.connection(index);
        if connection.status.kind.is_stream() {
            limit_buffers(&*connection.fd, connection.shared.config.socket_buffers);
        }
        if connection.state.life == Life::Open {
            self.table.shared.accounts().set_opening(true);
            self.tell(core, index, Activity::Open, &mut |handler, channel| handler.open(channel));
            self.table.shared.accounts().set_opening(false);
        }
    }

    fn release<O: Observer>(&mut self, core: &mut Core<P, O>, index: u32) {
        let closed = self.call(core, index, Activity::Closed, &mut |handler, channel| {
            handler.closed(channel);
            Ok(())
        });
        let handler = self.handlers.get_mut().get_mut(index as usize).and_then(Option::take);
        let closed = match H::TRANSPORTS {
            Some(_) => closed.and(guard(|| self.table.connection(index).drop_transport())),
            None => closed,
        };
        if H::MAX_KEPT > 0 {
            self.partial_input.retain(index, 0);
            self.share_input_buffers();
        }
        let connection = self.table.connection(index);
        self.factory.note_end(connection.state.service, connection.has_shut_down(), || core.now());
        self.table.remove(&mut core.selector, index);
        core.check(Activity::Read, self.table.shared.datagrams.take_error());
        self.current = NIL;
        let resumed = self.table.acceptor.set_accepting(&mut core.selector, true);
        core.check(Activity::Accept, resumed);
        core.check(Activity::Closed, closed.and(guard(|| drop(handler))));
    }

    fn tell_error<O: Observer>(&mut self, core: &mut Core<P, O>, index: u32, error: Error) {
        let Err(error) = self.call(core, index, Activity::Error, &mut |handler, channel| {
            handler.error(channel, error)
        }) else {
            return;
        };
        match error.kind() {
            ErrorKind::Panicked => self.table.connection(index).give_up_after_panic(),
            _ => self.table.connection(index).give_up(),
        }
        core.report(Activity::Error, error);
    }
}
