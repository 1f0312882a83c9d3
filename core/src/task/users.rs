//! Who uses each of a runtime's sockets, and which sockets each task has used.
//!
//! Invariant: a socket's `user` and `phase` say which list it is on, and only [`Sockets::file`]
//! changes them.

use core::task::Waker;

use super::wakers::WaitReason;
use crate::error::Error;
use crate::io::linger::Linger;
use crate::io::{self, Direction, EndMark, MAX_BACKLOG, TASK_TOKENS};
use crate::memory::{FixedVec, Memory, size_of_array, total};
use crate::observe::Activity;
use crate::queue::{Key, Linked, Links, List, NIL, Wheel};
use crate::sys::{Event, Platform};
use crate::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SocketPhase {
    Open,
    /// Its owner has said that the peer is owed more output.
    Unfinished,
    /// Its output was dropped in the poll that is under way.
    Dropped,
    /// Its output was dropped by a task that may yet fail.
    Undecided,
    /// It has no handle left, and has sent its clean end.
    Lingering(Linger),
}

impl SocketPhase {
    pub(super) fn is_in_use(self) -> bool {
        matches!(self, Self::Open | Self::Unfinished)
    }

    pub(super) fn is_lingering(self) -> bool {
        matches!(self, Self::Lingering(_))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Accepted,
    Adopted,
    /// The runtime made this connection, so its input is a reply that somebody is waiting for.
    Outbound,
}

/// Who uses a socket. Each array has a place for each [`Direction`].
pub(super) struct Users {
    /// The first waiter is a future, which has the place until it leaves. A poll method cannot leave.
    pub(super) is_claimed: [bool; 2],
    /// The signal of the task that waits, if its waker is the runtime's own. Otherwise `NIL`.
    pub(super) signals: [u32; 2],
    /// Any other waker.
    pub(super) wakers: [Option<Waker>; 2],
    /// The other waiters of a shared socket, in the table of [sleeps](super::sleeps).
    pub(super) wait_list: List,
    /// Some of its waiters are on [`Sockets::overflow`].
    pub(super) has_overflow: bool,
    /// It lingers, or may have a waiter that `signals` does not name. This spares the usual event a look at
    /// those.
    pub(super) needs_look: bool,
    /// How many streams, halves or clones there are.
    pub(super) handles: u32,
    pub(super) origin: Origin,
    pub(super) phase: SocketPhase,
    /// Its reset has been reported, and its task has been given time to act on that.
    pub(super) has_had_time: bool,
    /// The task that last wrote to it, or else first read from it, until that task ends. Or `NIL`.
    pub(super) user: u32,
    /// The task that has split it, until that task ends. Or `NIL`.
    pub(super) splitter: u32,
    /// The [number](super::trail) of its user's last write.
    pub(super) last_write: Option<u32>,
    /// How many sockets the runtime had taken in before this one.
    pub(super) born: usize,
}

impl Users {
    pub(super) fn new(origin: Origin, born: usize) -> Self {
        Self {
            is_claimed: [false; 2],
            signals: [NIL; 2],
            wakers: [None, None],
            wait_list: List::default(),
            has_overflow: false,
            needs_look: false,
            handles: 1,
            origin,
            phase: SocketPhase::Open,
            has_had_time: false,
            user: NIL,
            splitter: NIL,
            last_write: None,
            born,
        }
    }

    /// What a shutdown makes of a task that waits in this direction.
    pub(super) fn wait_reason(&self, direction: Direction) -> WaitReason {
        let is_work = direction == Direction::Write || self.origin == Origin::Outbound;
        if is_work { WaitReason::Work } else { WaitReason::Idle }
    }

    /// Gives `wake` the signals that wait for a direction that is ready.
    #[inline(always)]
    pub(super) fn wake_own(
        &mut self,
        is_ready: impl Fn(Direction) -> bool,
        mut wake: impl FnMut(u32),
    ) {
        for (direction, signal) in Direction::BOTH.into_iter().zip(&mut self.signals) {
            if *signal != NIL && is_ready(direction) {
                wake(core::mem::replace(signal, NIL));
            }
        }
    }

    /// The other wakers of the directions that are ready. They must be called when no table is borrowed.
    pub(super) fn take_wakers(
        &mut self,
        is_ready: impl Fn(Direction) -> bool,
    ) -> [Option<Waker>; 2] {
        Direction::BOTH.map(|one| self.wakers[one as usize].take_if(|_| is_ready(one)))
    }
}

pub(super) type Entry<P> = io::Entry<<P as crate::sys::System>::Fd, Users>;

/// What one task has to do with the sockets.
#[derive(Default)]
pub(super) struct Holdings {
    links: Links,
    /// What it waits for, if it is on [`Sockets::overflow`].
    pub(super) overflow: Option<WaitReason>,
    /// It waits for a client, so the streams that it drops are those of clients that it has served.
    pub(super) is_accepting: bool,
    /// The stream that it was spawned for, if it has split that.
    pub(super) split: Option<Key>,
    /// The number of its last write on a port, and whether the work that made it has been cut short. A port's
    /// streams are out of sight, so one answer stands for all of them.
    pub(super) port_write: Option<(u32, bool)>,
    pub(super) used: List,
    pub(super) undecided: List,
}

impl Linked for Holdings {
    fn links(&mut self) -> &mut Links {
        &mut self.links
    }
}

pub(super) struct Sockets<P: Platform> {
    pub(super) table: io::Table<P::Fd, Users, TASK_TOKENS>,
    /// By the socket's index. Only a stream with a transport has one, once it has been dropped.
    pub(super) end_marks: FixedVec<EndMark>,
    /// By the task's signal.
    pub(super) tasks: FixedVec<Holdings>,
    /// Oldest first, like the other lists.
    pub(super) dropped: List,
    pub(super) lingering: List,
    /// The tasks that wait on a shared socket, and have no place in its wait list. An event on any such
    /// socket wakes them all.
    pub(super) overflow: List,
    /// A timer for each stream, whose meaning depends on its phase.
    pub(super) wheel: Wheel,
    /// How many more clients a shutdown accepts.
    pub(super) accepts_left: u32,
    /// A server accepts for this runtime, from a listener that is not in the table.
    pub(super) has_server_listener: bool,
    /// The end of the last sleep that a shutdown counts as work.
    pub(super) horizon: Instant,
    /// For the error hook, at the next retry.
    pub(super) error: Option<(Activity, Error)>,
}

impl<P: Platform> Sockets<P> {
    pub(super) const fn memory_size(sockets: u32, signals: u32) -> usize {
        total![
            io::Table::<P::Fd, Users>::memory_size(sockets),
            size_of_array::<EndMark>(sockets as usize),
            size_of_array::<Holdings>(signals as usize),
            Wheel::memory_size(sockets),
        ]
    }

    pub(super) fn new(
        memory: &mut Memory,
        sockets: u32,
        signals: u32,
        short_read_drains: bool,
    ) -> Self {
        Self {
            table: io::Table::new(memory, sockets, short_read_drains),
            end_marks: FixedVec::new(memory, sockets as usize),
            tasks: FixedVec::new(memory, signals as usize),
            dropped: List::default(),
            lingering: List::default(),
            overflow: List::default(),
            wheel: Wheel::new(memory, sockets),
            accepts_left: MAX_BACKLOG,
            has_server_listener: false,
            horizon: Instant::END,
            error: None,
        }
    }

    /// Saves what an event says, and gives `wake` the signals that waited for it. Returns its socket, and
    /// whether there may be more to do.
    #[inline(always)]
    pub(super) fn notice(&mut self, event: Event, wake: impl FnMut(u32)) -> Option<(u32, bool)> {
        let (index, io::Entry { socket, owner }) = self.table.notice(event)?;
        let status = socket.status;
        owner.wake_own(|direction| status.is_ready(direction), wake);
        Some((index, owner.needs_look || !event.is_plain()))
    }

    /// Gives a socket its user and its phase, and moves it to the list for those.
    #[inline(never)]
    pub(super) fn file(&mut self, index: u32, user: u32, phase: SocketPhase) {
        let owner = &mut self.table[index].owner;
        let old = (
            core::mem::replace(&mut owner.user, user),
            core::mem::replace(&mut owner.phase, phase),
        );
        owner.needs_look |= phase.is_lingering();
        owner.last_write = owner.last_write.filter(|_| old.0 == user);
        if old.0 == user && old.1.is_in_use() && phase.is_in_use() {
            return;
        }
        for (is_new, (user, phase)) in [(false, old), (true, (user, phase))] {
            let list = match phase {
                SocketPhase::Dropped => &mut self.dropped,
                SocketPhase::Lingering(_) => &mut self.lingering,
                _ if user == NIL => continue,
                SocketPhase::Undecided => &mut self.tasks.reach(user).undecided,
                SocketPhase::Open | SocketPhase::Unfinished => &mut self.tasks.reach(user).used,
            };
            match is_new {
                true => list.push_back(self.table.nodes(), index),
                false => list.remove(self.table.nodes(), index),
            }
        }
    }

    /// An accepted stream that a task is the user of.
    pub(super) fn client_of(&self, task: u32) -> Option<u32> {
        let mut used = self.table.walk(self.tasks.get(task as usize)?.used);
        used.find(|index| self.table[*index].owner.origin == Origin::Accepted)
    }

    pub(super) fn forget_task(&mut self, task: u32, has_failed: bool) {
        let Some(own) = self.tasks.get_mut(task as usize) else { return };
        (own.is_accepting, own.port_write) = (false, None);
        if let Some(entry) = own.split.take().and_then(|key| self.table.get_mut(key)) {
            entry.owner.splitter = NIL;
            has_failed.then(|| entry.socket.status.output.note(io::Output::Failed));
        }
    }

    /// Has `task` woken by the next event on this socket, or on any other with too many waiters.
    pub(super) fn join_overflow(&mut self, index: u32, task: u32, reason: WaitReason) {
        self.table[index].owner.has_overflow = true;
        let place = &mut self.tasks.reach(task).overflow;
        let earlier = *place;
        *place = earlier.max(Some(reason));
        if earlier.is_none() {
            self.overflow.push_back(&mut self.tasks, task);
        }
    }

    pub(super) fn wake_overflow(&mut self, index: u32, mut wake: impl FnMut(u32)) {
        if core::mem::take(&mut self.table[index].owner.has_overflow) {
            while let Some(task) = self.overflow.pop_front(&mut self.tasks) {
                self.tasks[task as usize].overflow = None;
                wake(task);
            }
        }
    }
}
