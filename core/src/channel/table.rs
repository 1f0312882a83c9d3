//! A loop's channels, apart from their handlers.
//!
//! Invariant: a channel is [listed](super::state::Attention::Listed) exactly while it is current or on one of the
//! three lists, and it leaves the table only while current. So no list ever names a vacant slot.

use core::any::Any;

use super::completions::store::Completions;
use super::config::ChannelConfig;
use super::connection::{
    AnyTable, Connection, ConnectionView, Idlers, SharedState, TIMERS, reminder, stage_timer,
    timer, watchdog,
};
use super::dials::ChannelDials;
use super::group::Groups;
use super::handle::ledger::Ledger;
use super::output::chunks::Chunks;
use super::phases::TimerEvent;
use super::pressure::state::{Hold, Lag, Pressure};
use super::quotas::{MAX_SERVICES, Quotas};
use super::state::{Flags, Origin, State};
use crate::error::{Error, Result};
use crate::event_loop::{Accounts, Context, Handle, Lent, STOPPED, View};
use crate::guard::is_unwinding;
use crate::io::{self, Acceptor, Datagrams, Direction, Entry, Output, Phase, Socket};
use crate::memory::{FixedVec, Inline, Memory, erasable, size_of_array, total};
use crate::net::Listener;
use crate::observe::Observer;
use crate::queue::{Key, Links, List, NIL, Wheel};
use crate::selector::Selector;
use crate::sys::{AnyFd, Outcome, Platform, Poller, Trigger};
use crate::time::{Instant, LATE};

pub(super) const NO_CHANNELS: Error =
    Error::invalid("this loop has no channels on that platform: build it with `serve`");

/// Tells a boss that a connection that it handed over for this service has ended.
pub(crate) trait Departure: Fn(u8) {}
impl<F: Fn(u8)> Departure for F {}
erasable!(Departure);

pub(crate) struct Table<P: Platform> {
    pub(super) platform: P,
    pub(super) acceptor: Acceptor<P>,
    /// How many channels of each service came from a listener, here or on a boss.
    loads: [u32; MAX_SERVICES],
    quotas: Quotas,
    /// The program makes channels of its own, and so needs slots that are free.
    connects: bool,
    pub(crate) departure: Option<Inline<dyn Departure>>,
    pub(super) sockets: io::Table<P::Fd, State>,
    pub(super) shared: SharedState,
    pub(super) dials: ChannelDials<P>,
    /// For the next pass.
    pub(super) pending: List,
    /// For the pass that is under way.
    pub(super) running: List,
    /// For the next turn, having spent their budget.
    pub(super) deferred: List,
    /// The pass that is under way is to begin with the messages for groups.
    pub(super) is_mail_due: bool,
    pub(super) is_stopped: bool,
}

impl<P: Platform> Table<P> {
    pub(super) const fn memory_size(config: &ChannelConfig) -> usize {
        let slots = config.slots();
        total![
            Acceptor::<P>::memory_size(config.listeners()),
            io::Table::<P::Fd, State>::memory_size(slots),
            Wheel::memory_size(slots.saturating_mul(TIMERS)),
            Completions::memory_size(slots, config.marks()),
            Datagrams::memory_size(config.batch()),
            Ledger::memory_size(config),
            Groups::memory_size(config),
            size_of_array::<Links>(slots as usize),
            size_of_array::<Lag>(slots as usize),
            Accounts::memory_size(slots),
            ChannelDials::<P>::memory_size(config),
            Chunks::memory_size(slots, config.pool_chunks(), config.chunk_size),
        ]
    }

    pub(super) fn new(
        memory: &mut Memory,
        selector: &Selector<P>,
        handle: &Handle,
        config: ChannelConfig,
    ) -> Self {
        let slots = config.slots();
        // A level-triggered event comes again for whatever a short read has left.
        let short_read_drains =
            config.trigger == Trigger::Level || selector.poller.short_read_drains();
        handle.accounts().open(memory, slots, config.linger);
        Self {
            platform: selector.platform.clone(),
            acceptor: Acceptor::new(memory, config.listeners()),
            loads: [0; _],
            quotas: Quotas::new(config.max_connections),
            connects: false,
            departure: None,
            sockets: io::Table::new(memory, slots, short_read_drains),
            shared: SharedState {
                config,
                wheel: Wheel::new(memory, slots * TIMERS),
                completions: Completions::new(memory, slots, config.marks()),
                chunks: Chunks::new(
                    memory,
                    slots,
                    config.pool_chunks(),
                    config.chunk_size,
                    config.needs()[3],
                ),
                pressure: Pressure::new(&config),
                lags: FixedVec::new(memory, slots as usize),
                ledger: Ledger::new(memory, handle.clone(), &config),
                groups: Groups::new(memory, &config),
                idlers: Idlers {
                    links: FixedVec::new(memory, slots as usize),
                    list: List::default(),
                    is_slot_wanted: false,
                    spares_wanted: 0,
                    has_candidate: false,
                },
                transports: None,
                is_draining: false,
                is_stage_timer_unheard: false,
                datagrams: Datagrams::new(memory, config.batch(), config.datagram_budget, false),
            },
            dials: ChannelDials::new(memory, &config),
            pending: List::default(),
            running: List::default(),
            deferred: List::default(),
            is_mail_due: false,
            is_stopped: false,
        }
    }

    pub(crate) fn check_room(&self) -> Result<()> {
        match self.sockets.is_full() {
            _ if self.is_stopped => Err(STOPPED),
            true => Err(Error::full(
                "the connection table is full: max_connections + spare_channels",
                self.sockets.len(),
            )),
            false => Ok(()),
        }
    }

    pub(super) fn listen(&mut self, service: u8, listener: Listener<P>) -> Result<()> {
        if self.acceptor.is_closing {
            return Err(STOPPED);
        }
        self.quotas.add(service).and_then(|()| self.acceptor.add(service, listener))
    }

    /// Accepts one client from the current listener, if its service has room.
    pub(super) fn accept(
        &mut self,
        selector: &mut Selector<P>,
        observer: &mut impl Observer,
    ) -> Result<()> {
        let Self { sockets, quotas, loads, .. } = self;
        let has_room = |service| {
            !sockets.is_full() && quotas.has_room(service, loads.iter().sum(), |it| loads[it])
        };
        let client = self.acceptor.step(selector, observer, has_room);
        self.shared.idlers.is_slot_wanted = self.acceptor.is_short();
        _ = client?.map(|(service, socket)| self.insert(socket, Origin::Accepted, service));
        Ok(())
    }

    /// Takes in a socket, for which there must be [room](Self::check_room). It is registered, and
    /// gets its handler, when its turn comes.
    pub(crate) fn insert(&mut self, socket: Socket<P::Fd>, origin: Origin, service: u8) -> u32 {
        self.loads[usize::from(service)] += u32::from(origin != Origin::Own);
        let Ok(Key { index, .. }) = self.sockets.insert(socket, State::new(origin, service)) else {
            unreachable!()
        };
        self.connects |= origin == Origin::Own && service == 0;
        let slots = self.shared.config.slots();
        self.shared.idlers.spares_wanted +=
            u32::from(self.connects && self.sockets.len() >= slots - slots / 8);
        if self.shared.is_draining {
            self.connection(index).note_shutdown();
        }
        self.list(index);
        index
    }

    /// How a channel's descriptor is registered, if a poller will watch it at all.
    pub(super) fn trigger(&self, index: u32) -> Option<Trigger> {
        let is_polled = self.sockets[index].socket.status.kind.is_polled();
        // A stand-in is always writable.
        let is_stand_in = self.dials.get(index).is_some();
        is_polled.then_some(if is_stand_in { Trigger::Edge } else { self.shared.config.trigger })
    }

    /// The first registration of a channel's descriptor.
    pub(super) fn register(&self, selector: &mut Selector<P>, index: u32) -> Outcome<()> {
        let Some(trigger) = self.trigger(index) else { return Ok(()) };
        selector.poller.enqueue(self.fd(index), None, self.sockets.watch(index, trigger))
    }

    /// Takes out a channel that is current, and closes its descriptor.
    pub(super) fn remove(&mut self, selector: &mut Selector<P>, index: u32) {
        self.connection(index).leave_groups();
        self.connection(index).forget_pressure();
        self.connection(index).end_idleness();
        self.shared.idlers.is_slot_wanted = false;
        if let Some(Entry { owner, .. }) = self.partner(index) {
            owner.partner = NIL;
            owner.flags.remove(Flags::HELD);
            // It may have been waiting only for this one.
            self.list(self.sockets[index].owner.partner);
        }
        _ = [timer, watchdog, stage_timer, reminder]
            .map(|place| self.shared.wheel.cancel(place(index)));
        self.dials.remove(index);
        let Socket { fd, status } = &self.sockets[index].socket;
        self.shared.datagrams.forget((index, AnyFd::of::<P>(fd)), status.kind);
        selector.poller.forget(self.fd(index));
        let State { origin, service, .. } = self.sockets[index].owner;
        let key = self.sockets.key(index);
        self.sockets.remove(key);
        debug_assert!(self.sockets.len() > 0 || self.shared.chunks.free == self.shared.chunks.size);
        self.loads[usize::from(service)] -= u32::from(origin != Origin::Own);
        self.shared.accounts().close(index);
        if let (Origin::HandedOver, Some(departure)) = (origin, &self.departure) {
            departure(service);
        }
    }

    fn partner(&mut self, index: u32) -> Option<&mut Entry<P::Fd, State>> {
        let partner = self.sockets[index].owner.partner;
        self.sockets.at(partner)
    }

    /// Lets a channel's partner read again, if it was waiting for this channel to have room.
    pub(super) fn release_partner(&mut self, index: u32) {
        if self.partner(index).is_some_and(|entry| entry.owner.flags.take(Flags::HELD)) {
            self.list(self.sockets[index].owner.partner);
        }
    }

    /// Ends the output of a channel's partner, since the channel has no more to relay.
    pub(super) fn end_partner(&mut self, index: u32) {
        let partner = self.sockets[index].owner.partner;
        let is_open = |it: &mut Entry<_, State>| {
            it.socket.status.kind.is_open_for(Direction::Write) && !it.owner.writes.are_closed()
        };
        if self.partner(index).is_some_and(is_open) {
            self.connection(partner).close_output();
            self.list(partner);
        }
    }

    /// Gives the peer of a broken channel's partner only `stall_timeout` to take what is left.
    pub(super) fn hurry_partner(&mut self, index: u32) {
        let partner = self.sockets[index].owner.partner;
        if self.partner(index).is_some() {
            self.connection(partner).hold_up(Hold::Work);
        }
    }

    /// If a finished channel was cut, then so is what its partner was relaying from it.
    pub(super) fn pass_cut_to_partner(&mut self, index: u32) {
        if self.sockets[index].owner.has_failed()
            && let Some(Entry { socket, owner }) = self.partner(index)
            && !owner.writes.are_closed()
        {
            socket.status.output.note(Output::Torn);
            self.hurry_partner(index);
        }
    }

    #[inline(never)]
    pub(super) fn connection(&mut self, index: u32) -> Connection<'_> {
        let Entry { socket: Socket { fd, status }, owner: state } = &mut self.sockets[index];
        Connection { index, state, status, fd: AnyFd::of::<P>(fd), shared: &mut self.shared }
    }

    pub(super) fn fd(&self, index: u32) -> P::Borrowed<'_> {
        P::borrow(&self.sockets[index].socket.fd)
    }

    /// The number of a channel's descriptor, if an observer is going to be told of it.
    #[inline]
    pub(super) fn observed<O: Observer>(&self, index: u32) -> Option<i32> {
        O::ENABLED.then(|| P::number(self.fd(index)))
    }

    /// Makes sure that a channel is looked at.
    pub(super) fn list(&mut self, index: u32) {
        if self.attend(index) {
            self.pending.push_back(self.sockets.nodes(), index);
        }
    }

    /// Lists each channel for which `select` returns true.
    pub(super) fn list_where(&mut self, select: &mut dyn FnMut(Connection<'_>) -> bool) {
        let mut next = 0;
        while let Some(index) = self.sockets.next_occupied(next) {
            if select(self.connection(index)) {
                self.list(index);
            }
            next = index + 1;
        }
    }

    /// Whether there is a paused channel for each of so many pool jobs. If not, any channel may be
    /// the one that waits for a job, and none can be taken for idle.
    pub(super) fn accounts_for(&self, jobs: u32) -> bool {
        let paused = self.sockets.values().filter(|entry| entry.owner.flags.any(Flags::PAUSED));
        paused.count() >= jobs as usize
    }

    /// Ends every channel. `jobs` is how many pool jobs the loop will never hear of.
    pub(super) fn stop(&mut self, jobs: u32) {
        self.is_stopped = true;
        let may_be_idle = self.accounts_for(jobs);
        self.list_where(&mut |mut connection| {
            connection.flush_datagrams();
            connection.stop(may_be_idle);
            true
        });
    }

    /// Lists the channels whose timer or retry is due.
    pub(super) fn expire(&mut self, now: Instant) {
        self.shared.wheel.advance(now);
        while let Some((due, deadline)) = self.shared.wheel.pop_due() {
            let is_dialing = self.dials.get(due / TIMERS).is_some();
            let mut connection = self.connection(due / TIMERS);
            if due == reminder(connection.index) {
                connection.heed_balance();
                connection.judge_retries(now);
                connection.end_wait_for_room();
            } else if due != watchdog(connection.index) {
                let is_handlers = due == timer(connection.index);
                connection.state.timer.advance(if is_handlers {
                    TimerEvent::HandlersIsDue
                } else {
                    TimerEvent::StagesIsDue
                });
                if now - deadline > LATE && connection.state.life.is_open() {
                    // Input may have come in time, and its event be yet to be collected.
                    connection.status.set_ready(Direction::Read, true);
                    connection.state.flags.insert(Flags::READ_FIRST);
                }
            } else if is_dialing {
                connection.status.set_ready(Direction::Write, true);
            } else if connection.transport_phase() == Some(Phase::Handshake) {
                connection.judge_handshake(now, deadline);
            } else {
                connection.judge(now);
            }
            self.list(due / TIMERS);
        }
        if self.sockets.backoff.take_due(now) {
            while let Some(index) = self.sockets.feed_next() {
                self.list(index);
            }
        }
    }
}

/// Dropping a loop that has not stopped ends its streams as stopping it would.
impl<P: Platform> Drop for Table<P> {
    fn drop(&mut self) {
        self.stop(if is_unwinding() { u32::MAX } else { 0 });
    }
}

impl Context<'_> {
    pub(crate) fn table<P: Platform>(&mut self) -> Result<&mut Table<P>> {
        self.service.value.downcast_mut::<Table<P>>().ok_or(NO_CHANNELS)
    }
}

impl<P: Platform> AnyTable for Table<P> {
    #[inline]
    fn borrow(&mut self, index: u32) -> Connection<'_> {
        self.connection(index)
    }

    #[inline]
    fn peek(&self, index: u32) -> ConnectionView<'_> {
        let Entry { socket, owner: state } = &self.sockets[index];
        ConnectionView {
            state,
            status: socket.status,
            fd: AnyFd::of::<P>(&socket.fd),
            shared: &self.shared,
        }
    }

    fn key(&self, index: u32) -> Key {
        self.sockets.key(index)
    }

    fn touch(&mut self, key: Key) -> bool {
        let found = self.sockets.get_mut(key).is_some();
        if found {
            self.list(key.index);
        }
        found
    }

    fn next_occupied(&self, index: u32) -> Option<u32> {
        self.sockets.next_occupied(index)
    }

    fn len(&self) -> u32 {
        self.sockets.len()
    }

    fn shared(&mut self) -> &mut SharedState {
        &mut self.shared
    }

    fn lend(&mut self) -> Lent<'_> {
        fn view<P: Platform>(table: &mut dyn Any) -> Option<&mut (dyn AnyTable + 'static)> {
            Some(table.downcast_mut::<Table<P>>()?)
        }
        Lent {
            value: self,
            view: &const { view::<P> as View<dyn AnyTable> },
            runtime: None,
            handlers: None,
        }
    }
}
