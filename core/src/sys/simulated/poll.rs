//! What epoll and kqueue have in common: watches, and a queue of those that may be ready.
//!
//! Both kernels work the same way. Something that happens to an object queues its watches. A wait
//! takes each off the queue, asks the object whether it is still ready, and puts a level back.

use alloc::vec::Vec;

use super::config::Backend;
use super::faults::FaultKind;
use super::ids::Id;
use super::kernel::{INVALID, Kernel};
use super::objects::{Object, Pipe, Poller, Scope, Stream, WRITE_CLOSED, Watch, WatchKey};
use crate::sys::{Event, Interest, Outcome, Trigger, kqueue};

/// How many sockets a spurious report is drawn from, which bounds its cost.
const MOST_CANDIDATES: usize = 2048;

/// What has happened to an object.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Input,
    /// Room was freed. epoll hears of it only if the object had been found full.
    Room {
        awaited: bool,
    },
    InputEnd,
    OutputEnd,
    Change,
}

impl Watch {
    pub(super) fn new(
        (poller, key): (Id, WatchKey),
        interest: Interest,
        trigger: Trigger,
        flags: u32,
        token: u64,
    ) -> Self {
        let (armed, last_reported, queued) = (true, None, false);
        Self { poller, key, interest, trigger, flags, token, armed, last_reported, queued }
    }

    fn hears(&self, scope: Scope, cause: Cause) -> bool {
        match (scope, cause) {
            (_, Cause::Change) | (Scope::Whole, Cause::InputEnd | Cause::OutputEnd) => true,
            (_, Cause::Input | Cause::InputEnd) => self.interest.has_read(),
            (Scope::Whole, Cause::Room { awaited }) => awaited && self.interest.has_write(),
            (_, Cause::Room { .. } | Cause::OutputEnd) => self.interest.has_write(),
        }
    }
}

/// One event: its watch, that watch's flags and token, and its object's readiness.
pub(super) struct Report {
    pub(super) key: WatchKey,
    pub(super) flags: u32,
    pub(super) token: u64,
    pub(super) bits: u32,
}

impl Kernel {
    pub(super) fn poller(&mut self, id: Id) -> Outcome<&mut Poller> {
        match self.object(id) {
            Object::Poller(poller) => Ok(poller),
            _ => Err(INVALID),
        }
    }

    pub(super) fn readiness(&self, id: Id) -> u32 {
        let readable_if = |condition| if condition { Event::READABLE } else { 0 };
        match self.peek(id) {
            Object::Gone => 0,
            Object::Unconnected(_) => Event::WRITABLE | Event::HANG_UP,
            Object::Listening(listening) => readable_if(!listening.queue.is_empty()),
            Object::Stream(stream) => stream.readiness(),
            Object::Datagram(datagram) => datagram.readiness(),
            Object::PipeReader(pipe) => {
                let ended = matches!(self.peek(pipe.writer), Object::Gone);
                readable_if(!pipe.bytes.is_empty()) | if ended { Event::HANG_UP } else { 0 }
            }
            Object::PipeWriter { reader } => match self.peek(*reader) {
                Object::PipeReader(pipe) if pipe.room() < Pipe::ATOMIC => 0,
                Object::PipeReader(_) => Event::WRITABLE,
                _ if self.config.backend == Backend::Epoll => Event::WRITABLE | Event::ERROR,
                // On macOS, each of a pipe's filters reports the end.
                _ => Event::WRITABLE | Event::ERROR | WRITE_CLOSED | Event::READ_CLOSED,
            },
            Object::EventFd { count } => Event::WRITABLE | readable_if(*count > 0),
            Object::TimerFd { expired, .. } => readable_if(*expired),
            Object::Process(exit) => readable_if(exit.is_some()),
            Object::File(file) => Event::WRITABLE | readable_if(!file.contents.is_empty()),
            Object::Poller(poller) => readable_if(
                poller
                    .queue
                    .iter()
                    .any(|key| self.watch(id, *key).is_some_and(|it| self.reportable(it) != 0)),
            ),
        }
    }

    /// The readiness that a watch would report now, or zero.
    pub(super) fn reportable(&self, watch @ Watch { key, .. }: &Watch) -> u32 {
        const TROUBLE: u32 = Event::ERROR | Event::HANG_UP;
        let mask = match key.scope {
            _ if !watch.armed => return 0,
            // A user event is ready by having been queued.
            Scope::User => return Event::READABLE,
            Scope::Whole => watch.flags & !WRITE_CLOSED | TROUBLE,
            // FreeBSD attaches a filter that never fires to a FIFO that is open only for writing.
            Scope::Read
                if !self.quirks().watches_broken_pipe
                    && matches!(self.peek(key.object), Object::PipeWriter { .. }) =>
            {
                return 0;
            }
            Scope::Read => Event::READABLE | Event::READ_CLOSED | TROUBLE,
            Scope::Write => Event::WRITABLE | WRITE_CLOSED | TROUBLE,
        };
        self.readiness(key.object) & mask
    }

    pub(super) fn watch(&self, poller: Id, key: WatchKey) -> Option<&Watch> {
        self.watches_of(key.object).iter().find(|watch| (watch.poller, watch.key) == (poller, key))
    }

    fn watch_mut(&mut self, poller: Id, key: WatchKey) -> Option<&mut Watch> {
        let mut watches = self.slot(key.object).watches.iter_mut();
        watches.find(|watch| (watch.poller, watch.key) == (poller, key))
    }

    /// Adds or replaces a watch, and queues it if its object is ready.
    pub(super) fn set_watch(&mut self, watch @ Watch { poller, key, .. }: Watch) -> Outcome<()> {
        let is_ready = key.scope != Scope::User && self.reportable(&watch) != 0;
        self.poller(poller)?.keys.insert(key);
        let watches = &mut self.slot(key.object).watches;
        match watches.binary_search_by_key(&(poller, key), |it| (it.poller, it.key)) {
            Ok(place) => watches[place] = Watch { queued: watches[place].queued, ..watch },
            Err(place) => {
                watches.reserve_exact(1);
                watches.insert(place, watch);
            }
        }
        if is_ready {
            self.enqueue(poller, key);
        }
        Ok(())
    }

    /// Returns whether there was such a watch.
    pub(super) fn remove_watch(&mut self, id: Id, key: WatchKey) -> bool {
        let Some(was_queued) = self.watch(id, key).map(|watch| watch.queued) else { return false };
        self.slot(key.object).watches.retain(|watch| (watch.poller, watch.key) != (id, key));
        if let Ok(poller) = self.poller(id) {
            was_queued.then(|| poller.queue.retain(|queued| *queued != key));
            poller.keys.remove(&key);
        }
        true
    }

    pub(super) fn enqueue(&mut self, id: Id, key: WatchKey) {
        let signal = (self.now(), self.current_thread());
        let Some(watch) = self.watch_mut(id, key).filter(|watch| watch.armed) else { return };
        let was_queued = core::mem::replace(&mut watch.queued, true);
        let Ok(poller) = self.poller(id) else { return };
        if !was_queued {
            poller.queue.push_back(key);
        }
        if poller.signalled.is_none_or(|earlier| signal.0 < earlier.0) {
            poller.signalled = Some(signal);
        }
        poller.waited_on_by.into_iter().for_each(|host| self.look_at(host));
        // A poller can be watched by another.
        self.tell_watches(id, Cause::Input);
    }

    #[inline]
    pub(super) fn notify(&mut self, object: Id, cause: Cause) {
        if self.watches_of(object).is_empty() {
            self.wake_client(object, cause);
        } else {
            self.tell_watches(object, cause);
        }
    }

    /// A scripted client needs no poller. It hears what an edge-triggered one would tell it.
    fn wake_client(&mut self, object: Id, cause: Cause) {
        let is_kqueue = self.config.backend != Backend::Epoll;
        let Ok(stream @ &mut Stream { client: Some(client), is_client_woken: false, .. }) =
            self.stream(object)
        else {
            return;
        };
        if !matches!(cause, Cause::Room { awaited: false }) || is_kqueue && stream.has_room() {
            stream.is_client_woken = true;
            self.woken_clients.push_back((client, object));
        }
    }

    fn tell_watches(&mut self, object: Id, cause: Cause) {
        for index in 0..self.watches_of(object).len() {
            let watch @ &Watch { poller, key, .. } = &self.watches_of(object)[index];
            // epoll queues a watch unasked, and looks at the object later. kqueue looks first.
            if key.scope != Scope::User
                && watch.hears(key.scope, cause)
                && (key.scope == Scope::Whole || self.reportable(watch) != 0)
            {
                self.enqueue(poller, key);
            }
        }
    }

    /// Whether `outer` is `inner`, or watches it through any chain of pollers.
    pub(super) fn contains(&self, outer: Id, inner: Id) -> bool {
        let leads_there =
            |it: &Watch| it.key.scope != Scope::User && self.contains(outer, it.poller);
        outer == inner || self.watches_of(inner).iter().any(leads_there)
    }

    /// A descriptor is being closed. kqueue watches its number, and epoll the object behind it.
    pub(super) fn drop_watches(&mut self, object: Id, number: i32, is_last: bool) {
        let by_number = self.config.backend != Backend::Epoll;
        let is_doomed = |Watch { key, .. }: &&Watch| {
            is_last || by_number && key.number == number && key.scope != Scope::User
        };
        while let Some(&Watch { poller, key, .. }) = self.watches_of(object).iter().find(is_doomed)
        {
            self.remove_watch(poller, key);
        }
    }

    /// Takes up to `capacity` events off a poller's queue, and returns how many.
    pub(super) fn collect(
        &mut self,
        id: Id,
        capacity: usize,
        may_lie: bool,
        each: &mut impl FnMut(Report),
    ) -> Outcome<usize> {
        let (now, poller) = (self.now(), self.poller(id)?);
        let mut reported = core::mem::take(&mut poller.reported);
        reported.clear();
        // Levels that are reported go behind those that there is no room for.
        for _ in 0..poller.queue.len() {
            let has_room = reported.len() < capacity;
            let Some(key) = self.poller(id)?.queue.pop_front_if(|_| has_room) else { break };
            let Some(watch) = self.watch(id, key) else { continue };
            let is_trusted = !self.quirks().rechecks_one_shot
                && watch.armed
                && watch.flags as u16 & kqueue::ONE_SHOT != 0;
            let bits = self.reportable(watch) | if is_trusted { Event::READABLE } else { 0 };
            let Some(watch) = self.watch_mut(id, key) else { continue };
            watch.queued = bits != 0 && watch.trigger == Trigger::Level;
            if bits != 0 {
                (watch.armed, watch.last_reported) = (watch.trigger != Trigger::OneShot, Some(now));
                each(Report { key, flags: watch.flags, token: watch.token, bits });
                reported.push(key);
            }
            if watch.queued {
                self.poller(id)?.queue.push_back(key);
            }
        }
        let lie =
            (may_lie && self.may_happen(FaultKind::SpuriousReadiness) && reported.len() < capacity)
                .then(|| self.spurious_report(id, &reported));
        let count = reported.len() + lie.flatten().map(each).iter().len();
        let poller = self.poller(id)?;
        (poller.signalled, poller.reported) = (None, reported);
        Ok(count)
    }

    /// The sockets that a wait could report falsely.
    fn unreported(&self, id: Id, reported: &[WatchKey]) -> impl Iterator<Item = WatchKey> {
        let keys =
            if let Object::Poller(poller) = self.peek(id) { Some(&poller.keys) } else { None };
        keys.into_iter().flatten().copied().filter(move |key| {
            matches!(self.peek(key.object), Object::Stream(_) | Object::Listening(_))
                && self.watch(id, *key).is_some_and(|it| it.armed && it.interest != Interest::NONE)
                && !reported.contains(key)
        })
    }

    fn spurious_report(&mut self, id: Id, reported: &[WatchKey]) -> Option<Report> {
        self.unreported(id, reported).next()?;
        let mut drawn = self.draw_fault(FaultKind::SpuriousReadiness, 0)?;
        let candidates: Vec<_> = self.unreported(id, reported).take(MOST_CANDIDATES).collect();
        let key = candidates
            [self.settle_fault(FaultKind::SpuriousReadiness, &mut drawn, candidates.len()) - 1];
        let watch = self.watch_mut(id, key)?;
        watch.armed = watch.trigger != Trigger::OneShot;
        let read = if watch.interest.has_read() { Event::READABLE } else { 0 };
        let write = if watch.interest.has_write() { Event::WRITABLE } else { 0 };
        Some(Report { key, flags: watch.flags, token: watch.token, bits: read | write })
    }
}
