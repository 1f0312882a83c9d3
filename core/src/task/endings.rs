//! How a runtime's streams end.
//!
//! ```text
//!          drop            the poll ends             the task ends, or time is up
//!   Open ───────► Dropped ──────────────► Undecided ─────────────────────────────► Lingering ─► gone
//! ```
//!
//! A task's locals are dropped before the loop learns whether the task has failed, and it may await
//! other things before it returns its error. So the end of a dropped stream waits for its task. A
//! stream that turns out to be cut is reset from any of those states.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::reactor::Reactor;
use super::trail::News;
use super::users::{Entry, Holdings, Origin, SocketPhase, Sockets, Users};
use crate::error::Result;
use crate::event_loop::STOPPED;
use crate::io::linger::{DEPARTURE, LOOK, Linger, owed};
use crate::io::{self, Direction, Kind, Output, Reason, TORN};
use crate::queue::{Key, List, NIL};
use crate::sync::polling;
use crate::sys::{Descriptor, During, Platform};
use crate::time::Instant;

/// How long a dropped stream waits for the task that was spawned for it.
const LONG_WAIT: Duration = Duration::from_secs(30);
/// How long it waits for any other task, and how long a task has to notice a reset by itself.
const SHORT_WAIT: Duration = Duration::from_secs(1);

impl<P: Platform> Sockets<P> {
    fn has_end_mark(&self, index: u32) -> bool {
        self.end_marks.get(index as usize).is_some_and(|mark| !mark.as_slice().is_empty())
    }

    fn owes_nothing(&self, index: u32) -> bool {
        owed(&self.table[index].socket.fd) == 0
    }

    /// Goes on with a clean end: discards input, and sends any mark and then the socket's end, unless
    /// it has done so. Returns whether the socket can be closed.
    fn linger(&mut self, index: u32, is_first: bool) -> bool {
        let must_end = is_first || self.has_end_mark(index);
        let io::Socket { fd, status } = &mut self.table[index].socket;
        let has_input_ended = status.discard_input(fd);
        self.end_marks.get_mut(index as usize).is_none_or(|mark| mark.send(fd, status))
            && (has_input_ended || must_end && fd.shutdown_output().is_err())
    }

    /// Goes on with a stream that lingers. Returns whether it still waits, to send its mark or for the
    /// end of its input.
    pub(super) fn look_at_lingerer(&mut self, index: u32) -> bool {
        let awaits_room = self.has_end_mark(index) && !self.linger(index, false);
        let io::Socket { fd, status } = &self.table[index].socket;
        awaits_room || !status.discard_all_input(fd)
    }
}

impl<P: Platform> Reactor<P> {
    /// Ends a stream's output, and leaves its input. Only closing it can reset the peer.
    pub(super) fn end_output(&self, key: Key, reason: Reason) -> Result<()> {
        let mut sockets = self.sockets.borrow_mut();
        let io::Socket { fd, status } = &mut sockets.table.get_mut(key).ok_or(STOPPED)?.socket;
        if status.conclude(fd, reason) {
            return fd.shutdown_output().during("shut down output");
        }
        drop(sockets);
        self.close(key, Reason::Cut);
        Err(TORN)
    }

    /// Gives up a stream that nobody is going to use again. After a clean end it lingers.
    pub(super) fn release(&self, key: Key, reason: Reason) {
        let mut sockets = self.sockets.borrow_mut();
        let Some(io::Entry { socket, .. }) = sockets.table.get_mut(key) else { return };
        if !socket.status.conclude(&socket.fd, reason) || sockets.linger(key.index, true) {
            drop(sockets);
            return self.close(key, reason);
        }
        sockets.file(key.index, NIL, SocketPhase::Lingering(Linger::default()));
        self.arm(&mut sockets, key.index, LOOK);
    }

    fn arm(&self, sockets: &mut Sockets<P>, index: u32, delay: Duration) {
        sockets.wheel.arm(index, self.platform.now() + delay);
        self.executor.rouse();
    }

    /// Ends the output of a stream that was dropped.
    pub(super) fn decide(&self, index: u32, reason: Reason) {
        let mut sockets = self.sockets.borrow_mut();
        sockets.file(index, NIL, SocketPhase::Open);
        sockets.wheel.cancel(index);
        let (key, handles) = (sockets.table.key(index), sockets.table[index].owner.handles);
        drop(sockets);
        if handles == 0 { self.release(key, reason) } else { _ = self.end_output(key, reason) }
    }

    /// Whether a stream's user was spawned after it came in, and so most likely for its sake.
    pub(super) fn has_own_task(&self, owner: &Users) -> bool {
        self.is_spawned_for(owner.user, owner)
    }

    fn is_spawned_for(&self, task: u32, owner: &Users) -> bool {
        self.is_spawned_after(task, owner.born)
    }

    pub(super) fn is_spawned_after(&self, task: u32, born: usize) -> bool {
        self.executor.signals.record(task).is_some_and(|task| born < task.born.load(Relaxed))
    }

    /// A task that splits its own stream still answers for it, whichever tasks get the halves.
    pub(super) fn note_split(&self, key: Key) {
        let Sockets { table, tasks, .. } = &mut *self.sockets.borrow_mut();
        let task = self.executor.trail.task();
        if let Some(io::Entry { owner, .. }) = table.get_mut(key)
            && self.is_spawned_for(task, owner)
            && tasks.reach(task).split.is_none()
        {
            (owner.splitter, tasks[task as usize].split) = (task, Some(key));
        }
    }

    /// How long the end of a stream that has just been dropped waits for its task.
    fn patience(&self, sockets: &Sockets<P>, index: u32) -> Option<Duration> {
        let io::Entry { socket, owner } = &sockets.table[index];
        let can_fail = self.executor.can_fail(owner.user);
        let is_accepting = sockets.tasks.get(owner.user as usize).is_some_and(|it| it.is_accepting);
        // The peer may answer only when it has seen the end.
        let awaits_answer = owner.signals[Direction::Read as usize] == owner.user;
        let is_own = owner.handles == 0 && self.has_own_task(owner);
        (can_fail && !is_accepting && !awaits_answer && socket.status.output == Output::Whole)
            .then_some(if is_own { LONG_WAIT } else { SHORT_WAIT })
    }

    /// Acts on what `task` has dropped and cancelled since this was last called.
    #[inline(never)]
    pub(super) fn heed_trail(&self, task: u32) {
        let News { mut cut, cancelled, failure, port_write, .. } = self.executor.trail.take_news();
        self.flush_datagrams();
        if !cancelled.is_empty() {
            self.interrupt(task, 0, |owner| {
                owner.last_write.is_some_and(|it| cancelled.contains(it))
            });
        }
        let failure = failure.filter(|failure| failure.task == task);
        if let Some(failure) = failure {
            self.interrupt(task, failure.dropped, |owner| {
                let is_in_doubt =
                    owner.phase != SocketPhase::Undecided && Some(owner.origin) != failure.spared;
                is_in_doubt && !owner.last_write.is_some_and(|write| failure.precedes(write))
            });
        }
        let next_dropped = || self.sockets.borrow().dropped.front();
        while let Some(index) = next_dropped() {
            let mut sockets = self.sockets.borrow_mut();
            if let Some(time) = self.patience(&sockets, index).filter(|_| cut == 0) {
                let user = sockets.table[index].owner.user;
                sockets.file(index, user, SocketPhase::Undecided);
                self.arm(&mut sockets, index, time);
                continue;
            }
            drop(sockets);
            self.decide(index, if cut > 0 { Reason::Cut } else { Reason::Unneeded });
            cut = cut.saturating_sub(1);
        }
        if task != NIL {
            let tasks = &mut self.sockets.borrow_mut().tasks;
            let write = port_write
                .map(|number| (number, false))
                .or(tasks.get(task as usize).and_then(|it| it.port_write));
            if let Some((number, was_cut)) = write {
                let is_cut = was_cut
                    || cancelled.contains(number)
                    || failure.is_some_and(|it| !it.precedes(number));
                tasks.reach(task).port_write = Some((number, is_cut));
            }
        }
        core::iter::from_fn(polling::take_dropped).for_each(|stream| self.entrust(task, stream));
    }

    /// Takes over the end of a port's stream that a task has dropped.
    fn entrust(&self, task: u32, mut stream: polling::Dropped) {
        let take_write = |own: &mut Holdings| own.port_write.take();
        let write = self.sockets.borrow_mut().tasks.get_mut(task as usize).and_then(take_write);
        match write {
            Some((_, true)) => drop(stream),
            _ if self.executor.can_fail(task) => {
                self.entrusted.borrow_mut().add(task, self.platform.now() + SHORT_WAIT, stream)
            }
            _ => stream.mend(),
        }
    }

    fn first_of(&self, task: u32, list: fn(&Holdings) -> List) -> Option<u32> {
        list(self.sockets.borrow().tasks.get(task as usize)?).front()
    }

    /// Notes that the output of some of a task's streams is not going to be finished. It passes over the first
    /// `spared` that this poll has dropped.
    fn interrupt(&self, task: u32, spared: u32, is_unfinished: impl Fn(&Users) -> bool) {
        let Sockets { table, tasks, dropped, .. } = &mut *self.sockets.borrow_mut();
        let own = tasks.get(task as usize).map(|own| [own.used, own.undecided]).unwrap_or_default();
        for (list, skip) in own.into_iter().map(|list| (list, 0)).chain([(*dropped, spared)]) {
            let mut next = table.walk(list).nth(skip as usize);
            while let Some(index) = next {
                let io::Entry { socket, owner } = &mut table[index];
                if is_unfinished(owner) {
                    socket.status.output.note(Output::Behind);
                }
                next = table.after(list, index);
            }
        }
    }

    /// Ends the streams that a task has dropped, and lets go of those that outlive it.
    #[inline(never)]
    pub(super) fn end_task(&self, task: u32, has_failed: bool) {
        self.executor.signals.record(task).inspect(|it| it.can_fail.store(false, Relaxed));
        if self.executor.trail.has_news() {
            self.heed_trail(task);
        }
        if has_failed {
            self.interrupt(task, 0, |owner| owner.last_write.is_some());
        }
        self.entrusted.borrow_mut().end(!has_failed, |its, _| its == task);
        while let Some(index) = self.first_of(task, |own| own.undecided) {
            self.decide(index, if has_failed { Reason::Cut } else { Reason::Unneeded });
        }
        while let Some(index) = self.first_of(task, |own| own.used) {
            let sockets = &mut *self.sockets.borrow_mut();
            sockets.file(index, NIL, sockets.table[index].owner.phase);
        }
        self.sockets.borrow_mut().forget_task(task, has_failed);
        if self.executor.is_draining() {
            self.feed_starved();
        }
    }

    /// A task that goes on to accept or open a socket has dropped its earlier ones on purpose. That
    /// says nothing of the stream that it was spawned for, unless it needs that one's slot.
    pub(super) fn move_on(&self) {
        let task = self.executor.trail.task();
        if self.executor.trail.has_news() {
            self.heed_trail(task);
        }
        let next = || {
            let Sockets { table, tasks, .. } = &*self.sockets.borrow();
            let is_over = |index: &u32| table.is_full() || !self.has_own_task(&table[*index].owner);
            table.walk(tasks.get(task as usize)?.undecided).find(is_over)
        };
        core::iter::from_fn(next).for_each(|index| self.decide(index, Reason::Unneeded));
    }

    /// Closes a stream that lingers, if the table is full. It prefers one that owes nothing.
    pub(super) fn make_room(&self) {
        let sockets = self.sockets.borrow();
        let (table, oldest) = (&sockets.table, sockets.lingering.front());
        let Some(oldest) = oldest.filter(|_| table.is_full()) else { return };
        let done = table.walk(sockets.lingering).take(16).find(|it| sockets.owes_nothing(*it));
        drop(sockets);
        self.stop_lingering(done.unwrap_or(oldest));
    }

    /// Notes whether a client waits for a slot or a descriptor. A stream that lingers for nothing gives up its
    /// descriptor, and an idle one both.
    pub(super) fn want_slot(&self, is_wanted: bool) {
        if self.executor.sleeps.with(|sleeps| sleeps.want_slot(is_wanted)) {
            self.executor.note_new_deadline();
        }
        let oldest = self.sockets.borrow().lingering.front().filter(|_| is_wanted);
        if let Some(index) = oldest.filter(|index| self.sockets.borrow().owes_nothing(*index)) {
            self.stop_lingering(index);
        }
    }

    pub(super) fn stop_lingering(&self, index: u32) {
        let sockets = self.sockets.borrow();
        let (key, socket) = (sockets.table.key(index), &sockets.table[index].socket);
        socket.status.discard_all_input(&socket.fd);
        drop(sockets);
        self.close(key, Reason::Unneeded);
    }

    /// Deals with an event that may be the peer's last. Returns whether the socket is still there.
    #[inline(never)]
    pub(super) fn heed_peer(&self, index: u32) -> bool {
        let mut sockets = self.sockets.borrow_mut();
        if sockets.table[index].owner.phase.is_lingering() && sockets.linger(index, false) {
            let key = sockets.table.key(index);
            drop(sockets);
            self.close(key, Reason::Unneeded);
            return false;
        } else if is_reset::<P>(&sockets.table[index]) && sockets.wheel.deadline(index).is_none() {
            self.arm(&mut sockets, index, SHORT_WAIT);
        }
        true
    }

    /// Cancels the tasks that were spawned for an accepted stream, unless they serve other clients too.
    /// Returns whether there were any.
    pub(super) fn cancel_task_of(&self, sockets: &Sockets<P>, index: u32) -> bool {
        let (table, owner) = (&sockets.table, &sockets.table[index].owner);
        let is_another = |other| other != index && table[other].owner.origin == Origin::Accepted;
        let is_its_own = |task: &u32| {
            owner.origin == Origin::Accepted
                && self.is_spawned_for(*task, owner)
                && !table.walk(sockets.tasks[*task as usize].used).any(is_another)
        };
        let own = [owner.user, owner.splitter].into_iter().filter(is_its_own);
        own.map(|task| self.executor.abort_chain(task)).count() > 0
    }

    /// Acts on the streams whose timer is due.
    pub(super) fn expire(&self, now: Instant) {
        self.entrusted.borrow_mut().end(true, |_, until| until <= now);
        self.sockets.borrow_mut().wheel.advance(now);
        loop {
            let mut sockets = self.sockets.borrow_mut();
            let Some((index, _)) = sockets.wheel.pop_due() else { return };
            let is_waiting =
                sockets.table[index].owner.phase.is_lingering() && sockets.look_at_lingerer(index);
            let (key, entry) = (sockets.table.key(index), &mut sockets.table[index]);
            let is_reset = is_reset::<P>(entry);
            let io::Socket { fd, status } = &mut entry.socket;
            match &mut entry.owner.phase {
                SocketPhase::Undecided => {
                    drop(sockets);
                    self.decide(index, Reason::Unneeded);
                }
                SocketPhase::Lingering(linger) => {
                    if is_waiting && linger.goes_on(fd) {
                        sockets.wheel.arm(index, now + LOOK);
                        continue;
                    }
                    drop(sockets);
                    self.close(key, Reason::Unneeded);
                }
                _ if !is_reset => {}
                // A call that finds the stream broken leaves its output `Failed`. A Unix peer's close may
                // well follow a whole request. Either way, the task may have work to finish.
                _ if (status.output == Output::Failed || status.kind == Kind::Unix)
                    && !core::mem::replace(&mut entry.owner.has_had_time, true) =>
                {
                    sockets.wheel.arm(index, now + DEPARTURE);
                }
                _ => _ = self.cancel_task_of(&sockets, index),
            }
        }
    }
}

fn is_reset<P: Platform>(io::Entry { socket, owner }: &Entry<P>) -> bool {
    let is_open = socket.status.output != Output::Ended && owner.phase.is_in_use();
    is_open && socket.status.is_hung_up() && socket.status.kind.is_stream()
}
