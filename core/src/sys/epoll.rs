//! The epoll poller, with an eventfd to wake it and a timerfd for its deadline.
//!
//! Both are registered as edges and never read: each write and each expiry is a new edge.

use core::time::Duration;

use super::readiness::TIMER_TOKEN;
use super::{
    Batch, Change, Descriptor, Event, Interest, MAX_EVENTS, Outcome, Poller, System, Timeout,
    Trigger, WAKE_TOKEN, Watch,
};
use crate::time::Instant;

const DISTANT: Duration = Duration::from_millis(100);

pub(super) const ONE_SHOT: u32 = 1 << 30;
pub(super) const EDGE: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub enum Control {
    Add { flags: u32, data: u64 },
    Modify { flags: u32, data: u64 },
    Delete,
}

/// The raw calls, as their man pages describe them.
pub trait EpollCalls: System {
    /// Whether a distant timer may be left to end a wait for nothing. A simulation would run on until then.
    const LEAVES_TIMERS: bool = false;

    fn epoll_create(&self) -> Outcome<Self::Fd>;
    fn epoll_ctl(epoll: &Self::Fd, fd: Self::Borrowed<'_>, control: Control) -> Outcome<()>;
    /// Returns how many of `events` it has filled. The timeout is -1 or 0.
    fn epoll_wait(epoll: &Self::Fd, events: &mut [Event], block: bool) -> Outcome<usize>;
    fn eventfd(&self) -> Outcome<Self::Fd>;
    fn timerfd_create(&self) -> Outcome<Self::Fd>;
    /// Arms the timer for an absolute time, or disarms it.
    fn timerfd_settime(timer: &Self::Fd, deadline: Option<Instant>) -> Outcome<()>;
}

pub struct Epoll<S: System> {
    epoll: S::Fd,
    /// `epoll_wait` counts in milliseconds, so every deadline goes through this.
    timer: S::Fd,
    /// The deadline whose edge is still to come.
    armed: Option<Instant>,
    /// It was distant, and so is not moved for a later one.
    is_left: bool,
}

fn flags(watch: Watch) -> u32 {
    let Watch { interest, trigger, .. } = watch;
    let mut flags = match trigger {
        // A hang-up cannot be masked. As a level it would end every wait.
        _ if interest == Interest::NONE => EDGE,
        Trigger::Level => 0,
        Trigger::Edge => EDGE,
        Trigger::OneShot => ONE_SHOT,
    };
    if interest.has_read() {
        flags |= Event::READABLE | Event::READ_CLOSED;
        // A read stops short at TCP's urgent mark, so an edge reader has to know of one.
        if trigger == Trigger::Edge {
            flags |= Event::URGENT;
        }
    }
    if interest.has_write() {
        flags |= Event::WRITABLE;
    }
    flags
}

fn watch_edges<S: EpollCalls>(epoll: &S::Fd, fd: S::Fd, data: u64) -> Outcome<S::Fd> {
    S::epoll_ctl(epoll, S::borrow(&fd), Control::Add { flags: Event::READABLE | EDGE, data })?;
    Ok(fd)
}

impl<S: EpollCalls> Epoll<S> {
    /// Timeouts come and go with connections, and one early wake-up costs less than following each.
    fn arm(&mut self, system: &S, deadline: Option<Instant>) -> Outcome<()> {
        if !self.is_left || Instant::earliest(self.armed, deadline) != self.armed {
            S::timerfd_settime(&self.timer, deadline)?;
            self.armed = deadline;
            self.is_left =
                S::LEAVES_TIMERS && deadline.is_some_and(|it| it - system.now() >= DISTANT);
        }
        Ok(())
    }
}

impl<S: EpollCalls> Poller<S> for Epoll<S> {
    fn open(system: &S) -> Outcome<Self> {
        let epoll = system.epoll_create()?;
        let timer = watch_edges::<S>(&epoll, system.timerfd_create()?, TIMER_TOKEN)?;
        Ok(Self { epoll, timer, armed: None, is_left: false })
    }

    fn fd(&self) -> &S::Fd {
        &self.epoll
    }

    fn short_read_drains(&self) -> bool {
        true
    }

    fn balances_listeners(_: &S) -> bool {
        true
    }

    fn control(epoll: &S::Fd, fd: S::Borrowed<'_>, change: Change) -> Outcome<()> {
        let control = match change {
            Change::Add(watch) => Control::Add { flags: flags(watch), data: watch.token },
            Change::Modify(watch) => Control::Modify { flags: flags(watch), data: watch.token },
            Change::Remove => Control::Delete,
        };
        S::epoll_ctl(epoll, fd, control)
    }

    fn enqueue(&mut self, fd: S::Borrowed<'_>, was: Option<Interest>, watch: Watch) -> Outcome<()> {
        let change = if was.is_some() { Change::Modify(watch) } else { Change::Add(watch) };
        Self::control(&self.epoll, fd, change)
    }

    fn has_changes(&self) -> bool {
        false
    }

    fn forget(&mut self, fd: S::Borrowed<'_>) {
        // epoll watches the open file, which a duplicate keeps alive after the close. This can
        // fail only if the descriptor was never registered.
        let _ = S::epoll_ctl(&self.epoll, fd, Control::Delete);
    }

    fn open_waker(&self, system: &S) -> Outcome<S::Fd> {
        watch_edges::<S>(&self.epoll, system.eventfd()?, WAKE_TOKEN)
    }

    fn wake(eventfd: &S::Fd) -> Outcome<()> {
        // At a billion wakes a second the unread counter would last for 584 years.
        eventfd.write(&1u64.to_ne_bytes()).map(drop)
    }

    #[inline(always)]
    fn wait(&mut self, system: &S, events: &mut [Event], timeout: Timeout) -> Outcome<Batch> {
        let deadline = match timeout {
            Timeout::Now => self.armed,
            Timeout::Until(deadline) => Some(deadline),
            Timeout::Never => None,
        };
        if deadline != self.armed {
            self.arm(system, deadline)?;
        }
        let capacity = events.len().min(MAX_EVENTS);
        let len = S::epoll_wait(&self.epoll, &mut events[..capacity], timeout != Timeout::Now)?;
        let events = &mut events[..len];
        // Few tokens have the top bit, and looking for that takes no branch.
        if events.iter().map(Event::token).reduce(|all, token| all | token).unwrap_or(0) >> 63 == 0
        {
            return Ok(Batch { len, woken: false });
        }
        let mut batch = Batch::default();
        for index in 0..len {
            match events[index].token {
                ..TIMER_TOKEN => {
                    events[batch.len] = events[index];
                    batch.len += 1;
                }
                TIMER_TOKEN => (self.armed, self.is_left) = (None, false),
                WAKE_TOKEN => batch.woken = true,
            }
        }
        Ok(batch)
    }
}
