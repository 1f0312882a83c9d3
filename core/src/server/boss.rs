//! The boss: a loop that accepts connections and hands each to a worker, as a task.
//!
//! Invariant: a worker's load counts every connection from its accept to its release. The boss
//! accepts only while some worker has room, so a connection that it takes always has a place.
//! Connections take at most half of a worker's task queue. If the worker's own tasks fill the rest,
//! the boss keeps the connection that it has, and accepts no other until that is handed over.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use super::intake::{Intake, lend_intake};
use crate::channel::{MAX_SERVICES, Origin, Quotas};
use crate::error::{Error, Result};
use crate::event_loop::{Builder, Context, Core, EventLoop, Handle, Lent, STOPPED, Serve};
use crate::io::{ACCEPT_BUDGET, Acceptor, Client, Socket};
use crate::memory::atomics::{AtomicBool, AtomicU32};
use crate::memory::{FixedVec, Inline, Memory, Shared, size_of_array, total};
use crate::net::Listener;
use crate::observe::{Activity, Observation, Observer, Shortage};
use crate::queue::Key;
use crate::sys::{Event, Native, Platform};
use crate::time::Instant;

pub(super) const NO_TASKS: Error =
    Error::invalid("a boss hands connections over as tasks, so max_tasks must be at least 1");

/// How a server divides connections among its workers. A *boss* is a loop that only accepts them.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Distribution {
    /// A boss gives connections to each worker in turn, and skips any worker that is full.
    #[default]
    RoundRobin,
    /// A boss gives each connection to the worker that has the fewest.
    LeastLoaded,
    /// There is no boss. Each worker has its own `SO_REUSEPORT` listener, and the kernel divides
    /// them. Only Linux does so, and only for TCP.
    ReusePort,
}

/// What a boss shares with its workers.
struct Loads {
    each: FixedVec<AtomicU32>,
    total: AtomicU32,
    services: [AtomicU32; MAX_SERVICES],
    /// The boss has run out of descriptors, so the next release is to wake it.
    is_starved: AtomicBool,
    max_each: u32,
    quotas: Quotas,
    boss: Handle,
}

impl Loads {
    fn release(&self, worker: u32, service: u8) {
        self.services[usize::from(service)].fetch_sub(1, Relaxed);
        let was_full = self.each[worker as usize].fetch_sub(1, Relaxed) == self.max_each;
        // The wake gate orders these counts before the boss's next look.
        let was_starved = self.is_starved.swap(false, Relaxed);
        if (self.total.fetch_sub(1, Relaxed) >= self.quotas.unreserved()) | was_full | was_starved {
            self.boss.notify();
        }
    }
}

/// How many connections may be on their way to a worker.
fn max_arrivals(worker: &Handle) -> u32 {
    worker.task_capacity().div_ceil(2)
}

/// The [`Service`](crate::Service) of a boss loop. See [`Builder::boss`].
pub struct Boss<P: Platform = Native> {
    acceptor: Acceptor<P>,
    workers: FixedVec<Handle>,
    loads: Shared<Loads>,
    least_loaded: bool,
    next_worker: u32,
    /// A connection that no worker's queue had room for.
    held: Option<Client<P>>,
    /// The workers have been asked for the slot of an idle connection.
    is_short: bool,
}

impl<P: Platform> Boss<P> {
    /// Returns the bytes of [`Memory`] that a boss of this many workers needs, on top of
    /// [`LoopConfig::memory_size`](crate::LoopConfig::memory_size).
    pub const fn memory_size(workers: usize) -> usize {
        total![
            Acceptor::<P>::memory_size(MAX_SERVICES as u32),
            size_of_array::<Handle>(workers),
            size_of_array::<AtomicU32>(workers),
            Shared::<Loads>::MEMORY_SIZE,
        ]
    }

    fn new(
        memory: &mut Memory,
        boss: Handle,
        handles: &[Handle],
        quotas: Quotas,
        least_loaded: bool,
    ) -> Self {
        let (count, mut workers) = (handles.len(), FixedVec::new(memory, handles.len()));
        handles
            .iter()
            .enumerate()
            .for_each(|(index, handle)| workers.grow_to(index + 1, || handle.clone()));
        let each = FixedVec::blank(memory, count);
        let loads = Loads {
            each,
            total: AtomicU32::new(0),
            is_starved: AtomicBool::new(false),
            max_each: quotas.most.div_ceil(count as u32),
            services: Default::default(),
            quotas,
            boss,
        };
        let (acceptor, loads) =
            (Acceptor::new(memory, MAX_SERVICES as u32), Shared::new(memory, loads));
        Self { acceptor, workers, loads, least_loaded, next_worker: 0, held: None, is_short: false }
    }

    /// The workers that have room, starting with the one whose turn it is, and their loads.
    fn candidates(&self) -> impl Iterator<Item = (u32, u32)> {
        let (loads, count, first) = (&self.loads, self.workers.len() as u32, self.next_worker);
        let has_room = loads.total.load(Relaxed) < loads.quotas.most;
        (first..first + count).map(move |turn| turn % count).filter_map(move |worker| {
            let (load, handle) =
                (loads.each[worker as usize].load(Relaxed), &self.workers[worker as usize]);
            let is_keeping_up = handle.arrivals().load(Relaxed) < max_arrivals(handle);
            (has_room && load < loads.max_each && is_keeping_up).then_some((worker, load))
        })
    }

    /// Gives a connection to the chosen worker, or to another if that one's queue refuses it. If
    /// none takes it, it is held, unless every worker has stopped.
    fn hand_over(&mut self, (service, mut stream): Client<P>) -> Result<()> {
        let chosen =
            self.candidates().min_by_key(|(_, load)| if self.least_loaded { *load } else { 0 });
        self.next_worker = chosen.map_or(0, |(worker, _)| worker);
        let (mut candidates, mut stopped) = (self.candidates(), 0);
        while let Some((worker, _)) = candidates.next() {
            let handle = &self.workers[worker as usize];
            let Loads { each, total, services, .. } = &*self.loads;
            let counts =
                [&each[worker as usize], total, &services[usize::from(service)], handle.arrivals()];
            _ = counts.map(|count| count.fetch_add(1, Relaxed));
            let Err(rejected) = handle.post_with(
                Key::NONE,
                (stream, self.loads.clone(), worker, service),
                receive::<P>,
            ) else {
                drop(candidates);
                self.next_worker = (worker + 1) % self.workers.len() as u32;
                return Ok(());
            };
            _ = counts.map(|count| count.fetch_sub(1, Relaxed));
            stopped += usize::from(rejected.error() == STOPPED);
            stream = rejected.into_inner().0;
        }
        drop(candidates);
        self.held = Some((service, stream)).filter(|_| stopped < self.workers.len());
        self.held.as_ref().map(drop).ok_or(STOPPED)
    }

    /// Says whether a service can take a client. It borrows nothing but `loads`.
    fn room<'a>(&self, loads: &'a Loads) -> impl Fn(u8) -> bool + use<'a, P> {
        let is_open = self.held.is_none()
            && !loads.is_starved.load(Relaxed)
            && self.candidates().next().is_some();
        let load = |service: usize| loads.services[service].load(Relaxed);
        move |service| is_open && loads.quotas.has_room(service, loads.total.load(Relaxed), load)
    }

    /// Asks the workers for a slot while a client waits for one, and tells them when none does.
    fn tell_shortage(&mut self) {
        let Loads { total, quotas, is_starved, .. } = &*self.loads;
        let is_full = total.load(Relaxed) >= quotas.unreserved() || is_starved.load(Relaxed);
        let is_short = self.acceptor.awaits_room && is_full && !self.has_backlog();
        if core::mem::replace(&mut self.is_short, is_short) || is_short {
            self.workers.iter().for_each(|worker| worker.tell_shortage(is_short));
        }
    }

    /// Hands a connection over, and pauses until the next retry if it has to be held.
    fn pass_on<O: Observer>(&mut self, core: &mut Core<P, O>, client: Client<P>) -> Result<()> {
        // After an error that client is reset, and the listener lives.
        self.hand_over(client)?;
        if self.held.is_none() {
            return Ok(());
        }
        self.acceptor.backoff.plan(core.now());
        core.observer.observe(Observation::Waited(Shortage::Connections));
        self.acceptor.set_accepting(&mut core.selector, false)
    }
}

impl<P: Platform> Intake<P> for Boss<P> {
    fn drain(&mut self) -> bool {
        self.acceptor.is_closing = true;
        self.acceptor.is_empty() && self.held.is_none()
    }
}

/// The worker's side of a hand-over.
fn receive<P: Platform>(
    (stream, loads, worker, service): (Socket<P::Fd>, Shared<Loads>, u32, u8),
    context: &mut Context<'_>,
) -> Result<()> {
    let handle = &context.scheduler.handle;
    if handle.arrivals().fetch_sub(1, Relaxed) == max_arrivals(handle) {
        loads.boss.notify();
    }
    if let Some(intake) = context.service.get::<dyn Intake<P>>() {
        intake.arrive(stream, Inline::new(move |service| loads.release(worker, service)));
        return Ok(());
    }
    let table = context.table::<P>().and_then(|table| table.check_room().map(|()| table));
    let table = table.inspect_err(|_| loads.release(worker, service))?;
    table
        .departure
        .get_or_insert_with(|| Inline::new(move |service| loads.release(worker, service)));
    table.insert(stream, Origin::HandedOver, service);
    Ok(())
}

impl<P: Platform> Serve<P> for Boss<P> {
    fn lend(&mut self) -> Lent<'_> {
        lend_intake(self)
    }

    fn has_current(&self) -> bool {
        self.acceptor.has_current()
    }

    fn work<O: Observer>(&mut self, core: &mut Core<P, O>, event: Option<Event>) {
        event.into_iter().for_each(|event| self.acceptor.notice(event, ACCEPT_BUDGET));
        let has_room = self.room(&self.loads);
        let accepted = self.acceptor.step(&mut core.selector, &mut core.observer, has_room);
        if core::mem::take(&mut self.acceptor.has_starved) {
            // The kernel is short of descriptors, which a worker may free before the retry.
            self.loads.is_starved.store(true, Relaxed);
            self.acceptor.awaits_room = true;
        }
        let outcome =
            accepted.and_then(|it| it.map_or(Ok(()), |socket| self.pass_on(core, socket)));
        core.check(Activity::Accept, outcome);
        self.tell_shortage();
    }

    /// A slot that has been freed may be in the reserve of another service than the one that waits.
    fn begin_pass(&mut self) {
        if self.loads.total.load(Relaxed) < self.loads.quotas.most {
            self.tell_shortage();
        }
    }

    fn has_backlog(&self) -> bool {
        self.acceptor.has_backlog(|service| self.room(&self.loads)(service))
    }

    fn take_next(&mut self) -> bool {
        let has_room = self.room(&self.loads);
        self.acceptor.take_next(has_room, ACCEPT_BUDGET)
    }

    fn deadline(&self) -> Option<Instant> {
        self.acceptor.backoff.retry_at
    }

    fn expire<O: Observer>(&mut self, core: &mut Core<P, O>, now: Instant) {
        if self.deadline().is_some_and(|at| at <= now) {
            self.loads.is_starved.store(false, Relaxed);
            let resumed = self.acceptor.expire(&mut core.selector, now);
            let passed_on = self.held.take().map_or(Ok(()), |socket| self.pass_on(core, socket));
            core.check(Activity::Accept, resumed.and(passed_on));
        }
    }

    fn stop<O: Observer>(&mut self, core: &mut Core<P, O>) {
        self.held = None;
        self.acceptor.close(&mut core.selector);
    }
}

impl<P: Platform> fmt::Debug for Boss<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Boss").field("loads", &&*self.loads.each).finish_non_exhaustive()
    }
}

impl<P: Platform, O: Observer> Builder<P, O> {
    /// Builds a loop that accepts from `listener` and hands the connections to `workers`. It pauses
    /// while they have `max_connections` in all. End it with [`Handle::stop`], or with
    /// [`Handle::shutdown`] to hand over the clients in the listener's backlog first.
    ///
    /// `Server` builds one for you. Use this to bring your own threads, or without std. Each worker
    /// must come from [`Self::serve`], have no other boss, and have room for its share of
    /// `max_connections`, rounded up.
    ///
    /// Fails as [`Self::build`] does. It also fails if `workers` is empty, if a worker's
    /// `max_tasks` is 0, or for [`Distribution::ReusePort`].
    pub fn boss(
        self,
        listener: Listener<P>,
        workers: &[Handle],
        max_connections: u32,
        distribution: Distribution,
    ) -> Result<EventLoop<Boss<P>, P, O>> {
        self.boss_of(&mut [Some(listener)], workers, max_connections, distribution)
    }

    /// As [`Self::boss`], with the listener of each service that has one.
    pub(super) fn boss_of(
        self,
        listeners: &mut [Option<Listener<P>>],
        workers: &[Handle],
        max_connections: u32,
        distribution: Distribution,
    ) -> Result<EventLoop<Boss<P>, P, O>> {
        if workers.is_empty() || max_connections == 0 || distribution == Distribution::ReusePort {
            return Err(Error::invalid(
                "a boss needs workers, room for connections, and a distribution of its own",
            ));
        }
        if workers.iter().any(|worker| worker.task_capacity() == 0) {
            return Err(NO_TASKS);
        }
        let least_loaded = distribution == Distribution::LeastLoaded;
        let mut quotas = Quotas::new(max_connections);
        (0..)
            .zip(&*listeners)
            .filter(|it| it.1.is_some())
            .try_for_each(|(service, _)| quotas.add(service))?;
        let mut event_loop = self
            .build_with(Boss::<P>::memory_size(workers.len()), |memory, _, handle| {
                Boss::new(memory, handle.clone(), workers, quotas, least_loaded)
            })?;
        for (service, listener) in (0..).zip(listeners) {
            listener.take().map(|it| event_loop.service.acceptor.add(service, it)).transpose()?;
        }
        Ok(event_loop)
    }
}
