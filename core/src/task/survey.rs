//! Finding out which of a runtime's tasks are at work, and which only wait for a request.

use super::reactor::Reactor;
use super::sleeps::Cause;
use super::users::{Entry, Origin, SocketPhase, Sockets, Users};
use super::wakers::WaitReason;
use crate::io::{self, Direction, Output};
use crate::queue::NIL;
use crate::sys::Platform;

impl<P: Platform> Reactor<P> {
    /// Notes what each task is waiting for, and returns whether any has work outstanding. A task
    /// has none if it only waits for a peer's next request, for another task, or for input that is no part
    /// of a reply.
    pub(super) fn survey(&self) -> bool {
        let (signals, sockets) = (&self.executor.signals, self.sockets.borrow());
        self.executor.begin_survey();
        let [oldest_reply, oldest_accepted] = [false, true].map(|must_be_accepted| {
            let replies = sockets.table.values().filter(|entry| {
                self.may_be_amid_reply(entry)
                    && (entry.owner.origin == Origin::Accepted || !must_be_accepted)
            });
            replies.map(|entry| entry.owner.born).min().unwrap_or(usize::MAX)
        });
        let mut is_any_unfinished = false;
        for entry @ io::Entry { socket, owner } in sockets.table.values() {
            is_any_unfinished |= is_unfinished::<P>(entry);
            let is_for_reply = |task| match socket.status.kind {
                kind if kind.is_listener() || owner.origin == Origin::Accepted => false,
                // An adopted stream may be a client's, whose input is its next request.
                kind if kind.is_stream() => self.is_spawned_after(task, oldest_accepted),
                _ => self.may_make_reply(task, oldest_reply),
            };
            let note = |signal, direction, is_future: bool| {
                if is_future || signals.is_polling(signal) {
                    let is_work = is_for_reply(signal);
                    signals.note_reason(signal, owner.wait_reason(direction).or_work(is_work));
                }
            };
            for one in Direction::BOTH {
                note(owner.signals[one as usize], one, owner.is_claimed[one as usize]);
            }
            self.executor.sleeps.with(|sleeps| {
                for (waker, one, cause) in sleeps.members(owner.wait_list) {
                    note(signals.find(waker).unwrap_or(NIL), one, cause == Cause::Call(one));
                }
            });
        }
        for (signal, task) in (0..).zip(&*sockets.tasks) {
            if let Some(reason) = task.overflow.filter(|_| signals.is_polling(signal)) {
                signals
                    .note_reason(signal, reason.or_work(self.may_make_reply(signal, oldest_reply)));
            }
        }
        self.executor.sleeps.with(|sleeps| {
            let sleepers = sleeps.sleepers(sockets.horizon).filter_map(|it| signals.find(it));
            sleepers.for_each(|signal| signals.note_reason(signal, WaitReason::Work));
        });
        is_any_unfinished || self.executor.has_outstanding_work(|_| true)
    }

    /// Whether a task is younger than the oldest stream that may be amid a reply, or is the user of such a one.
    fn may_make_reply(&self, task: u32, oldest_reply: usize) -> bool {
        let Sockets { table, tasks, .. } = &*self.sockets.borrow();
        let used = tasks.get(task as usize).map(|it| it.used).unwrap_or_default();
        self.is_spawned_after(task, oldest_reply)
            || table.walk(used).any(|index| self.may_be_amid_reply(&table[index]))
    }

    /// Whether a client's stream can be written to through a handle that is not waiting for a request.
    fn may_be_amid_reply(&self, io::Entry { socket, owner }: &Entry<P>) -> bool {
        socket.status.kind.is_stream()
            && socket.status.output != Output::Ended
            && owner.origin != Origin::Outbound
            && owner.phase.is_in_use()
            && !(owner.handles == 1 && self.is_being_read(owner))
    }

    fn is_being_read(&self, owner: &Users) -> bool {
        let read = Direction::Read as usize;
        owner.is_claimed[read] || self.executor.signals.is_polling(owner.signals[read])
    }

    /// Whether the survey has found that a stream's only handle waits for the peer's next request.
    pub(super) fn awaits_request(&self, entry @ io::Entry { socket, owner }: &Entry<P>) -> bool {
        let (signals, reader) = (&self.executor.signals, owner.signals[Direction::Read as usize]);
        self.is_being_read(owner)
            && socket.status.awaits_event(Direction::Read)
            && signals.reason(reader) != WaitReason::Work
            && !is_unfinished::<P>(entry)
            && owner.handles == 1
            && owner.origin != Origin::Outbound
    }
}

fn is_unfinished<P: Platform>(entry: &Entry<P>) -> bool {
    entry.owner.phase == SocketPhase::Unfinished && entry.socket.status.output != Output::Ended
}
