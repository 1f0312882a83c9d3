//! A runtime's sockets: how they come in, and whom their events wake.
//!
//! Invariant: nothing waits for a direction while it is ready.

use core::cell::{Cell, RefCell};
use core::sync::atomic::Ordering::Relaxed;

use super::budget::Budget;
use super::buffers::Buffers;
use super::config::RuntimeConfig;
use super::entrusted::Entrusted;
use super::executor::Executor;
use super::users::{Origin, SocketPhase, Sockets, Users};
use super::wakers::wake_all;
use crate::dial::Dials;
use crate::error::{Error, Result};
use crate::event_loop::STOPPED;
use crate::io::{self, Datagrams, Direction, Kind, Reason, Socket};
use crate::memory::{Memory, Shared, total};
use crate::net::limit_buffers;
use crate::observe::Activity;
use crate::queue::{Key, NIL};
use crate::selector::Selector;
use crate::sys::{
    AnyFd, Change, Descriptor, During, Event, Interest, Outcome, Platform, Poller, Trigger, Watch,
};
use crate::time::Instant;

pub(super) struct Reactor<P: Platform> {
    pub(super) executor: Shared<Executor>,
    pub(super) platform: P,
    pub(super) poller: P::Fd,
    pub(super) sockets: RefCell<Sockets<P>>,
    pub(super) entrusted: RefCell<Entrusted>,
    pub(super) budget: Budget,
    pub(super) buffers: Buffers,
    pub(super) dials: Dials<P>,
    pub(super) datagrams: RefCell<Datagrams>,
    /// A call for a datagram has spent the last of its poll's budget.
    pub(super) has_yielded: Cell<bool>,
    socket_buffers: u32,
}

impl<P: Platform> Reactor<P> {
    pub(super) const fn memory_size<const SIZE: usize>(config: &RuntimeConfig<SIZE>) -> usize {
        total![
            Shared::<Self>::MEMORY_SIZE,
            Sockets::<P>::memory_size(config.max_sockets, config.max_spawned.saturating_add(1)),
            Dials::<P>::memory_size(config.dials()),
            Datagrams::memory_size(config.batch()),
            Buffers::memory_size(config.buffers(), config.buffer_size),
        ]
    }

    pub(super) fn new<const SIZE: usize>(
        memory: &mut Memory,
        selector: &Selector<P>,
        executor: Shared<Executor>,
        config: &RuntimeConfig<SIZE>,
    ) -> Result<Shared<Self>> {
        let short_read_drains = selector.poller.short_read_drains();
        let sockets =
            Sockets::new(memory, config.max_sockets, config.max_spawned + 1, short_read_drains);
        let reactor = Self {
            executor,
            platform: selector.platform.clone(),
            poller: selector.poller.fd().duplicate().during("open a runtime")?,
            sockets: RefCell::new(sockets),
            entrusted: RefCell::default(),
            socket_buffers: config.socket_buffers,
            budget: Budget::default(),
            has_yielded: Cell::new(false),
            dials: Dials::new(memory, config.dials()),
            datagrams: Datagrams::new(memory, config.batch(), config.datagram_budget, true).into(),
            buffers: Buffers::new(memory, config.buffers(), config.buffer_size),
        };
        Ok(Shared::new(memory, reactor))
    }

    /// Takes in a socket that has one handle, and registers it. If that fails, it is closed.
    pub(super) fn insert(&self, socket: Socket<P::Fd>, origin: Origin) -> Result<Key> {
        self.move_on();
        self.make_room();
        let (table, executor) = (&mut self.sockets.borrow_mut().table, &self.executor);
        if executor.is_stopped() || executor.is_draining() && socket.status.kind.is_listener() {
            return Err(STOPPED);
        }
        if socket.status.kind.is_stream() {
            limit_buffers(&socket.fd, self.socket_buffers);
        }
        let born = executor.opened.load(Relaxed);
        executor.opened.store(born.saturating_add(1), Relaxed);
        let users = Users::new(origin, born);
        let full = Error::full("the runtime's socket table is full: max_sockets", table.len());
        let key = table.insert(socket, users).map_err(|_| full)?;
        let status = &mut table[key.index].socket.status;
        if !status.kind.is_open_for(Direction::Read) {
            // A read is to fail, and no event would come to let it.
            status.set_ready(Direction::Read, true);
        }
        if !status.kind.is_polled() {
            return Ok(key);
        }
        let mut watch = table.watch(key.index, Trigger::Edge);
        // kqueue refuses a filter that makes no sense for a descriptor, and each wait adds its own.
        if table[key.index].socket.status.kind == Kind::Watched {
            watch.interest = Interest::NONE;
        }
        self.control(&table[key.index].socket.fd, Change::Add(watch))
            .during("register a socket")
            .inspect_err(|_| drop(table.remove(key)))?;
        Ok(key)
    }

    fn control(&self, fd: &P::Fd, change: Change) -> Outcome<()> {
        P::Poller::control(&self.poller, P::borrow(fd), change)
    }

    /// Forgets whether a watched descriptor was ready in `direction`, and has the kernel say again.
    pub(super) fn rearm(&self, key: Key, direction: Direction, is_work: bool) -> Result<()> {
        let table = &mut self.sockets.borrow_mut().table;
        let io::Entry { socket, owner } = table.get_mut(key).ok_or(STOPPED)?;
        socket.status.set_ready(direction, false);
        owner.origin = if is_work { Origin::Outbound } else { Origin::Adopted };
        let has_wait_list = |one| {
            self.executor
                .sleeps
                .with(|sleeps| sleeps.members(owner.wait_list).any(|wait| wait.1 == one))
        };
        let [read, write] = Direction::BOTH.map(|one| {
            one == direction
                || owner.is_claimed[one as usize]
                || owner.has_overflow
                || has_wait_list(one)
        });
        let watch =
            Watch { interest: Interest::new(read, write), ..table.watch(key.index, Trigger::Edge) };
        self.control(&table[key.index].socket.fd, Change::Modify(watch))
            .during("watch a descriptor")
    }

    /// Gives `wake_own` the signals of the tasks that wait. The error is a panic in a waker.
    pub(super) fn notice(&self, event: Event, wake_own: impl FnMut(u32)) -> Result<()> {
        let noticed = self.sockets.borrow_mut().notice(event, wake_own);
        match noticed {
            Some((index, true)) if self.heed_peer(index) => self.wake_ready(index),
            _ => Ok(()),
        }
    }

    /// Wakes whatever waits for a direction that is ready. The error is a panic in a waker.
    #[inline(never)]
    pub(super) fn wake_ready(&self, index: u32) -> Result<()> {
        let mut sockets = self.sockets.borrow_mut();
        sockets.wake_overflow(index, |signal| self.executor.signals.wake(signal));
        let io::Entry { socket, owner } = &mut sockets.table[index];
        let is_ready = |direction| socket.status.is_ready(direction);
        owner.wake_own(is_ready, |signal| self.executor.signals.wake(signal));
        let (wakers, wait_list) = (owner.take_wakers(is_ready), owner.wait_list);
        owner.needs_look = owner.wakers.iter().any(Option::is_some)
            || !wait_list.is_empty()
            || owner.phase.is_lingering();
        let key = sockets.table.key(index);
        drop(sockets);
        let woken = wake_all(wakers.into_iter().flatten());
        woken.and(if wait_list.is_empty() { Ok(()) } else { self.wake_wait_list(key) })
    }

    /// Wakes one at a time, since a waker may do anything to the socket or its wait list.
    #[cold]
    fn wake_wait_list(&self, key: Key) -> Result<()> {
        let sleeps = &self.executor.sleeps;
        let wait_list =
            self.sockets.borrow_mut().table.get_mut(key).map(|entry| entry.owner.wait_list);
        let count = sleeps.with(|sleeps| sleeps.members(wait_list.unwrap_or_default()).count());
        wake_all((0..count).filter_map(|_| {
            let table = &mut self.sockets.borrow_mut().table;
            let io::Entry { socket, owner } = table.get_mut(key)?;
            sleeps.with(|all| all.rotate(&mut owner.wait_list, |one| socket.status.is_ready(one)))
        }))
    }

    #[cold]
    pub(super) fn is_ending(&self) -> bool {
        self.executor.is_draining() || self.executor.is_stopped()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let sockets = self.sockets.borrow();
        let verdict =
            Instant::earliest(sockets.wheel.next_deadline(), self.entrusted.borrow().deadline());
        Instant::earliest(sockets.table.backoff.retry_at, verdict)
    }

    /// Lets the starved try again if it is time, and returns what the error hook has yet to hear.
    pub(super) fn retry(&self, now: Instant) -> Option<(Activity, Error)> {
        self.sockets.borrow_mut().table.backoff.take_due(now).then_some(())?;
        self.flush_datagrams();
        self.feed_starved();
        self.sockets.borrow_mut().error.take()
    }

    #[inline(never)]
    pub(super) fn feed_starved(&self) {
        let next = || self.sockets.borrow_mut().table.feed_next();
        core::iter::from_fn(next).for_each(|index| _ = self.wake_ready(index));
    }

    /// Has a shortage reported at the next retry, unless the error hook has heard of it already.
    #[cold]
    pub(super) fn report_shortage(&self, activity: Activity, error: Error) {
        let sockets = &mut *self.sockets.borrow_mut();
        sockets.table.backoff.plan(self.platform.now());
        if sockets.table.backoff.should_report() {
            sockets.error = Some((activity, error));
        }
        self.executor.rouse();
    }

    /// Closes a socket now, if it is still there. Whatever waits for it fails with `Closed`.
    pub(super) fn close(&self, key: Key, reason: Reason) {
        let mut sockets = self.sockets.borrow_mut();
        let Sockets { table, end_marks, .. } = &mut *sockets;
        let Some(io::Entry { socket, owner }) = table.get_mut(key) else { return };
        let mark = end_marks.get_mut(key.index as usize).map(core::mem::take);
        if let (true, Some(mut mark)) = (socket.status.conclude(&socket.fd, reason), mark) {
            mark.send(&socket.fd, &mut socket.status);
        }
        self.datagrams
            .borrow_mut()
            .forget((key.index, AnyFd::of::<P>(&socket.fd)), socket.status.kind);
        // epoll would go on watching it through a duplicate.
        _ = self.control(&socket.fd, Change::Remove);
        let wake_own = |signal| self.executor.signals.wake(signal);
        owner.wake_own(|_| true, wake_own);
        let (wakers, mut wait_list) = (owner.take_wakers(|_| true), owner.wait_list);
        sockets.wake_overflow(key.index, wake_own);
        sockets.file(key.index, NIL, SocketPhase::Open);
        sockets.wheel.cancel(key.index);
        sockets.table.remove(key);
        drop(sockets);
        _ = wake_all(wakers.into_iter().flatten());
        while !wait_list.is_empty() {
            _ = wake_all(self.executor.sleeps.with(|all| all.rotate(&mut wait_list, |_| true)));
        }
        self.feed_starved();
    }
}
