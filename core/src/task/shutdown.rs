//! What a graceful shutdown and a stop do to a runtime's sockets.

use super::reactor::Reactor;
use super::users::{Entry, SocketPhase};
use super::wakers::STILL;
use crate::event_loop::Drain;
use crate::io::last_wait::wait_out;
use crate::io::linger::owed;
use crate::io::{self, Direction, Reason};
use crate::queue::{Key, NIL};
use crate::sys::Platform;
use crate::time::Instant;

impl<P: Platform> Drain for Reactor<P> {
    fn drain(&self, is_still: bool, is_awaited: bool, horizon: Instant) -> bool {
        self.sockets.borrow_mut().horizon = horizon;
        let is_awaited = is_awaited || self.sockets.borrow().has_server_listener;
        let is_first = !self.executor.is_draining();
        self.executor.begin_draining();
        let is_busy = self.survey()
            || self.has(|socket| socket.status.kind.is_stream() && owed(&socket.fd) > 0);
        self.for_each(|key| self.drain_listener(key, is_still && !is_busy));
        let has_backlog = self.has(|socket| socket.status.kind.is_listener());
        // The work of a task that has no client of its own may be for any client.
        let is_for_anybody = |task| self.sockets.borrow().client_of(task).is_none();
        if (is_awaited || has_backlog) && !self.executor.has_outstanding_work(is_for_anybody) {
            self.for_each(|key| self.retire_if_quiet(key.index));
        }
        if !is_first {
            self.retire_idlers();
        }
        self.executor.mark_still();
        // Datagrams would keep a shutdown going for ever. But a client's task that is not waiting for its
        // next request may be waiting for one, and such a client may yet come from a server's backlog.
        let is_in_use = |entry: &Entry<P>| {
            entry.socket.status.kind.is_stream()
                && entry.owner.phase.is_in_use()
                && !self.awaits_request(entry)
        };
        let are_needed = self.sockets.borrow().table.values().any(is_in_use);
        if are_needed || !(is_first || is_busy || has_backlog) {
            self.for_each(|key| self.heed_datagrams(key.index, are_needed));
        }
        !(is_busy || has_backlog || is_awaited)
    }

    #[cfg(feature = "sim")]
    fn sockets(&self) -> alloc::vec::Vec<(i32, bool)> {
        let describe = |io::Entry { socket, owner }: &Entry<P>| {
            let has_waiter = |side: usize| {
                owner.is_claimed[side]
                    || owner.wakers[side].is_some()
                    || self.executor.signals.is_polling(owner.signals[side])
            };
            (
                P::number(P::borrow(&socket.fd)),
                (0..2).any(has_waiter) || !owner.wait_list.is_empty(),
            )
        };
        self.sockets.borrow().table.values().map(describe).collect()
    }
}

impl<P: Platform> Reactor<P> {
    fn has(&self, test: impl Fn(&io::Socket<P::Fd>) -> bool) -> bool {
        self.sockets.borrow().table.values().any(|entry| test(&entry.socket))
    }

    /// `visit` may close any socket.
    fn for_each(&self, visit: impl FnMut(Key)) {
        let next = |from| {
            let table = &self.sockets.borrow().table;
            table.next_occupied(from).map(|index| table.key(index))
        };
        let mut from = 0;
        core::iter::from_fn(|| next(from).inspect(|key| from = key.index + 1)).for_each(visit);
    }

    /// Has a listener's waiters try again, since an accept that finds no client now closes it. If
    /// nobody waits, it is closed when it has no client, or when no task is going to come for one.
    fn drain_listener(&self, key: Key, is_quiet: bool) {
        let mut sockets = self.sockets.borrow_mut();
        let io::Entry { socket, owner } = &mut sockets.table[key.index];
        if !socket.status.kind.is_listener() {
            return;
        }
        let read = Direction::Read as usize;
        let has_waiter = owner.signals[read] != NIL
            || owner.wakers[read].is_some()
            || !owner.wait_list.is_empty();
        let is_empty = socket.status.awaits_event(Direction::Read);
        let lacks_room = socket.status.is_starved();
        socket.status.set_ready(Direction::Read, true);
        drop(sockets);
        if has_waiter && (is_empty || lacks_room) {
            _ = self.wake_ready(key.index);
        } else if is_empty || is_quiet {
            self.close(key, Reason::Cut);
        }
    }

    /// Retires a client whose task has not run for a quiet period, and that has acknowledged everything.
    fn retire_if_quiet(&self, index: u32) {
        let is_quiet = |io::Entry { socket, owner }: &Entry<P>| {
            self.executor.signals.has_wait(owner.signals[Direction::Read as usize], STILL)
                && owed(&socket.fd) == 0
        };
        if is_quiet(&self.sockets.borrow().table[index]) {
            self.retire(index);
        }
    }

    /// Ends an idle client's stream and its task.
    fn retire(&self, index: u32) {
        let sockets = &mut *self.sockets.borrow_mut();
        if self.awaits_request(&sockets.table[index]) && self.cancel_task_of(sockets, index) {
            let io::Socket { fd, status } = &mut sockets.table[index].socket;
            status.conclude(fd, Reason::Unneeded);
        }
    }

    /// Retires the clients of tasks that await [`idle`](super::Runtime::idle). Those have said that they
    /// have nothing under way, so no other task's work can be for them.
    fn retire_idlers(&self) {
        let client_of = |task| self.sockets.borrow().client_of(task);
        self.executor.sleeps.with(|sleeps| {
            let tasks = sleeps.idlers().filter_map(|waker| self.executor.signals.find(waker));
            tasks.filter_map(client_of).for_each(|index| self.retire(index));
        });
    }

    /// Closes every socket. While some task has work outstanding, any stream may be part of that,
    /// unless it awaits a request. With `may_wait`, this blocks while a clean end is on its way.
    ///
    /// A clean end needs its transport's mark, which is sent when the stream is dropped. So a stream
    /// that is to have one is left open while `drop_tasks` runs.
    pub(super) fn stop(&self, may_wait: bool, drop_tasks: impl FnOnce()) {
        self.heed_trail(NIL);
        self.entrusted.borrow_mut().end(true, |_, _| true);
        let is_busy = self.survey();
        self.for_each(|key| {
            let mut sockets = self.sockets.borrow_mut();
            let entry = &mut sockets.table[key.index];
            let is_let_go =
                entry.owner.phase == SocketPhase::Undecided && !self.has_own_task(&entry.owner);
            let is_idle = !is_busy || is_let_go || self.awaits_request(entry);
            let reason = if is_idle { Reason::Unneeded } else { Reason::Cut };
            let io::Socket { fd, status } = &mut entry.socket;
            if !(status.kind.is_stream() && status.conclude(fd, reason)) {
                drop(sockets);
                self.close(key, reason);
            }
        });
        drop_tasks();
        self.for_each(|key| self.release(key, Reason::Unneeded));
        if may_wait {
            wait_out(&self.platform, || {
                let mut total = 0;
                self.for_each(|Key { index, .. }| {
                    let sockets = &mut *self.sockets.borrow_mut();
                    if sockets.look_at_lingerer(index) {
                        total += owed(&sockets.table[index].socket.fd);
                    }
                });
                total
            });
        }
        self.for_each(|key| self.stop_lingering(key.index));
    }
}
