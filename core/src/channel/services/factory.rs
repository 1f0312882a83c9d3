//! Where several services' handlers come from, and how a service keeps its upstream connected.

use core::time::Duration;

use super::list::ServiceList;
use crate::channel::factory::Factory;
use crate::channel::quotas::MAX_SERVICES;
use crate::error::Result;
use crate::event_loop::Context;
use crate::opaque::opaque_debug;
use crate::time::Instant;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LAST_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Upstream {
    /// `None` while it has a channel.
    due: Option<Instant>,
    last_attempt: Instant,
    delay: Duration,
    /// The timeout of the attempt that it may still make in a shutdown.
    last_chance: Option<Duration>,
}

impl Upstream {
    /// The delay counts from the start of the last attempt, so a slow failure has served it already.
    fn plan(&mut self, now: Instant) {
        // Only a connection that was made can outlast its timeout.
        if now - self.last_attempt > 2 * CONNECT_TIMEOUT {
            (self.last_attempt, self.delay) = (now, FIRST_DELAY);
        }
        // Hosts that lose an upstream together differ in their clocks' last digits.
        let chance =
            crate::time::nanos(now - Instant::ZERO).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        self.due = Some(now.max(self.last_attempt + self.delay * (256 + chance as u32) / 512));
        self.delay = LAST_DELAY.min(self.delay * 2);
    }
}

/// The [`Factory`] of a loop that was built from [`Services`](super::Services).
pub struct Factories<L> {
    list: L,
    upstreams: [Option<Upstream>; MAX_SERVICES],
    /// The upstream that is due first.
    next: Option<(Instant, u8)>,
}

impl<L> Factories<L> {
    pub(super) fn new(list: L) -> Self {
        Self { list, upstreams: [None; _], next: None }
    }

    /// Has this loop keep the service connected from now on.
    pub(super) fn keep_connected(
        &mut self,
        service: u8,
        last_chance: Option<Duration>,
        now: Instant,
    ) {
        self.upstreams[usize::from(service)] =
            Some(Upstream { due: Some(now), last_attempt: now, delay: FIRST_DELAY, last_chance });
        self.find_next();
    }

    fn find_next(&mut self) {
        let all = self.upstreams.iter().zip(0..);
        self.next = all.filter_map(|(it, service)| Some((it.as_ref()?.due?, service))).min();
    }

    /// An upstream that has no channel, and has not had its last attempt.
    #[cold]
    fn find_last_chance(&self) -> Option<u8> {
        let is_due = |it: &Upstream| it.due.is_some() && it.last_chance.is_some();
        self.upstreams.iter().position(|it| it.as_ref().is_some_and(is_due)).map(|at| at as u8)
    }

    fn next(&self, is_shutting_down: bool) -> Option<(Instant, u8)> {
        match is_shutting_down {
            true => self.find_last_chance().map(|service| (Instant::ZERO, service)),
            false => self.next,
        }
    }

    fn change(&mut self, service: u8, change: impl FnOnce(&mut Upstream)) {
        if let Some(upstream) = &mut self.upstreams[usize::from(service)] {
            change(upstream);
            self.find_next();
        }
    }
}

impl<L: ServiceList> Factory<L::Handler> for Factories<L> {
    fn make(&mut self, service: u8) -> L::Handler {
        self.list.make(service).expect("a service with a source has a factory")
    }

    fn note_end(&mut self, service: u8, is_done: bool, now: impl FnOnce() -> Instant) {
        if !is_done {
            self.change(service, |upstream| upstream.plan(now()));
        }
    }

    fn deadline(&self, is_shutting_down: bool) -> Option<Instant> {
        self.next(is_shutting_down).map(|(due, _)| due)
    }

    fn connect(&mut self, context: &mut Context<'_>, is_shutting_down: bool) -> Result<()> {
        let Some((_, service)) = self.next(is_shutting_down) else { return Ok(()) };
        let (now, mut timeout) = (context.now(), CONNECT_TIMEOUT);
        self.change(service, |upstream| {
            (upstream.due, upstream.last_attempt) = (None, now);
            timeout = upstream.last_chance.take_if(|_| is_shutting_down).unwrap_or(timeout);
        });
        let address = self.list.upstream(service).expect("an upstream has an address");
        let started = context.connect(address, timeout);
        let started = started.map(|mut channel| channel.connection().state.service = service);
        started.inspect_err(|_| self.note_end(service, false, || now))
    }
}

opaque_debug!([L] Factories<L>);
