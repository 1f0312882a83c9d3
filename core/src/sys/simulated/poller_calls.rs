//! Raw epoll and raw kqueue, for the crate's own two pollers to run on.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use super::config::Backend;
use super::faults::FaultKind;
use super::ids::Id;
use super::kernel::{INVALID, Kernel, WOULD_BLOCK};
use super::objects::{self, Object, Scope, WRITE_CLOSED, WatchKey};
use super::poll::Report;
use super::{Fd, Simulated};
use crate::error::ErrorKind;
use crate::sys::epoll::{self, Control, Epoll, EpollCalls};
use crate::sys::kqueue::{self, Filter, Kevent, Kqueue, KqueueCalls};
use crate::sys::{Batch, Change, Errno, Event, Interest, Outcome, Poller, Timeout, Trigger, Watch};
use crate::time::Instant;

const NOT_FOUND: Errno = Errno::new(ErrorKind::NotFound);

impl Fd {
    /// A wait. `apply` makes its changes first, and returns how many events that gave.
    #[track_caller]
    fn wait(
        &self,
        name: &'static str,
        capacity: usize,
        timeout: Option<Duration>,
        apply: impl FnOnce(&mut Kernel, Id) -> Outcome<usize>,
        mut each: impl FnMut(Report),
    ) -> Outcome<usize> {
        self.platform.with(|kernel| {
            let (id, process) = (self.id(kernel)?, self.platform.process);
            let resumed = kernel.resume_wait();
            let (name, began) =
                resumed.map_or_else(|| (name, kernel.enter_call(process)), |wait| wait.call);
            let deadline = timeout.map(|timeout| kernel.now() + timeout);
            let deadline = resumed.map_or(deadline, |wait| wait.deadline);
            let may_fail = self.meets_faults() && resumed.is_none();
            let outcome = apply(kernel, id).and_then(|receipts| {
                if receipts > 0 {
                    return Ok(receipts);
                } else if may_fail {
                    kernel.fail_if(FaultKind::Interrupt, ErrorKind::Interrupted)?;
                }
                let mut count = kernel.collect(id, capacity, may_fail, &mut each)?;
                while count == 0 && deadline.is_none_or(|deadline| kernel.now() < deadline) {
                    kernel.await_poller((id, self.number), deadline, (name, began))?;
                    count = kernel.collect(id, capacity, false, &mut each)?;
                }
                Ok(count)
            });
            if outcome != Err(WOULD_BLOCK) {
                kernel.leave_call(process, (name, Some(self.number)), began, outcome);
            }
            outcome
        })
    }

    /// The checks on a new watch that both pollers make.
    fn admit(&self, kernel: &mut Kernel, poller: Id, object: Id) -> Outcome<()> {
        if kernel.contains(object, poller) {
            return Err(INVALID);
        }
        if !self.meets_faults() || kernel.stream(object).is_err() {
            return Ok(());
        }
        kernel
            .fail_if(FaultKind::RefusedRegistration, ErrorKind::OutOfMemory)
            .inspect_err(|_| kernel.mark_sabotaged(object))
    }

    fn apply_kevent(&self, kernel: &mut Kernel, id: Id, change: &Kevent) -> Outcome<()> {
        let (object, scope) = match change.filter {
            Filter::Read => (kernel.resolve(self.platform.process, change.ident)?, Scope::Read),
            Filter::Write => (kernel.resolve(self.platform.process, change.ident)?, Scope::Write),
            Filter::User | Filter::UserTrigger => (id, Scope::User),
        };
        let key = WatchKey { object, number: change.ident, scope };
        if change.flags & kqueue::DELETE != 0 {
            return kernel.remove_watch(id, key).then_some(()).ok_or(NOT_FOUND);
        }
        let is_refused = scope == Scope::Write
            && !kernel.quirks().watches_broken_pipe
            && kernel.is_broken_pipe(object);
        // A filter that is there already keeps the flags that it was first added with.
        let flags = match kernel.watch(id, key) {
            Some(watch) => watch.flags as u16,
            None if change.flags & kqueue::ADD == 0 => return Err(NOT_FOUND),
            None if scope == Scope::User => change.flags,
            None if is_refused => return Err(Errno::new(ErrorKind::BrokenPipe)),
            None => self.admit(kernel, id, object).map(|()| change.flags)?,
        };
        let trigger = match flags {
            _ if flags & (kqueue::ONE_SHOT | kqueue::DISPATCH) != 0 => Trigger::OneShot,
            _ if flags & kqueue::CLEAR != 0 => Trigger::Edge,
            _ => Trigger::Level,
        };
        let interest = Interest::new(scope != Scope::Write, scope == Scope::Write);
        let watch = objects::Watch::new((id, key), interest, trigger, flags.into(), change.token);
        kernel.set_watch(watch)?;
        if change.filter == Filter::UserTrigger {
            kernel.enqueue(id, key);
        }
        Ok(())
    }
}

impl EpollCalls for Simulated {
    fn epoll_create(&self) -> Outcome<Fd> {
        self.open("epoll_create", Object::Poller(Default::default()))
    }

    #[track_caller]
    fn epoll_ctl(epoll: &Fd, fd: &Fd, control: Control) -> Outcome<()> {
        let name = match control {
            Control::Add { .. } => "epoll_ctl ADD",
            Control::Modify { .. } => "epoll_ctl MOD",
            Control::Delete => "epoll_ctl DEL",
        };
        fd.command(name, |kernel, object| {
            if let Object::File(_) = kernel.peek(object) {
                return Err(Errno::new(ErrorKind::PermissionDenied));
            }
            let (id, key) =
                (epoll.id(kernel)?, WatchKey { object, number: fd.number, scope: Scope::Whole });
            let (flags, token) = match (control, kernel.poller(id)?.keys.contains(&key)) {
                (Control::Add { .. }, true) => return Err(Errno::new(ErrorKind::AlreadyExists)),
                (Control::Add { flags, data }, false) => {
                    epoll.admit(kernel, id, object).map(|()| (flags, data))?
                }
                (Control::Modify { flags, data }, true) => (flags, data),
                (Control::Delete, true) => return Ok(_ = kernel.remove_watch(id, key)),
                (_, false) => return Err(NOT_FOUND),
            };
            let trigger = match flags {
                _ if flags & epoll::ONE_SHOT != 0 => Trigger::OneShot,
                _ if flags & epoll::EDGE != 0 => Trigger::Edge,
                _ => Trigger::Level,
            };
            let interest =
                Interest::new(flags & Event::READABLE != 0, flags & Event::WRITABLE != 0);
            kernel.set_watch(objects::Watch::new((id, key), interest, trigger, flags, token))
        })
    }

    #[track_caller]
    fn epoll_wait(epoll: &Fd, events: &mut [Event], block: bool) -> Outcome<usize> {
        let timeout = (!block).then_some(Duration::ZERO);
        let (capacity, mut places) = (events.len(), events.iter_mut());
        let put =
            |Report { bits, token, .. }| _ = places.next().map(|it| *it = Event { bits, token });
        epoll.wait("epoll_wait", capacity, timeout, |_, _| Ok(0), put)
    }

    fn eventfd(&self) -> Outcome<Fd> {
        self.open("eventfd", Object::EventFd { count: 0 })
    }

    fn timerfd_create(&self) -> Outcome<Fd> {
        self.open("timerfd_create", Object::TimerFd { expired: false, pending: None })
    }

    #[track_caller]
    fn timerfd_settime(timer: &Fd, deadline: Option<Instant>) -> Outcome<()> {
        timer.command("timerfd_settime", |kernel, id| {
            kernel.set_timer(id, deadline);
            Ok(())
        })
    }
}

impl KqueueCalls for Simulated {
    fn kqueue(&self) -> Outcome<Fd> {
        self.open("kqueue", Object::Poller(Default::default()))
    }

    #[track_caller]
    fn kevent(
        kqueue: &Fd,
        changes: &[Kevent],
        capacity: usize,
        timeout: Option<Duration>,
        mut each: impl FnMut(Kevent),
    ) -> Outcome<()> {
        // Apple's kernel refuses a timeout of more than 10^8 seconds.
        if timeout.is_some_and(|timeout| timeout.as_secs() > 100_000_000) {
            return Err(INVALID);
        }
        let name = match changes.last() {
            None => "kevent",
            Some(last) if last.flags & kqueue::RECEIPT == 0 => "kevent +changes",
            Some(last) if last.filter == Filter::UserTrigger => "kevent TRIGGER",
            Some(last) if last.flags & kqueue::DELETE != 0 => "kevent DELETE",
            Some(_) => "kevent ADD",
        };
        let mut reports = Vec::new();
        let apply = |kernel: &mut Kernel, id| {
            let mut receipts = 0;
            for change in changes {
                let error = kqueue.apply_kevent(kernel, id, change).err();
                if error.is_some() || change.flags & kqueue::RECEIPT != 0 {
                    if receipts == capacity {
                        return error.map_or(Ok(receipts), Err);
                    }
                    each(Kevent { flags: kqueue::ERROR, error, ..*change });
                    receipts += 1;
                }
            }
            Ok(receipts)
        };
        kqueue.wait(name, capacity, timeout, apply, |report| reports.push(report))?;
        for Report { key, flags, token, bits } in reports {
            let (filter, ends) = match key.scope {
                Scope::Read => (Filter::Read, Event::READ_CLOSED | Event::HANG_UP),
                Scope::Write => (Filter::Write, WRITE_CLOSED),
                Scope::User | Scope::Whole => (Filter::User, 0),
            };
            if flags as u16 & kqueue::ONE_SHOT != 0 {
                kqueue
                    .platform
                    .with(|kernel| kqueue.id(kernel).map(|id| kernel.remove_watch(id, key)))?;
            }
            let flags = flags as u16 | if bits & ends != 0 { kqueue::EOF } else { 0 };
            each(Kevent { ident: key.number, filter, flags, token, error: None });
        }
        Ok(())
    }
}

/// Whichever of the crate's pollers the simulated kernel's settings call for.
pub enum AnyPoller {
    Epoll(Epoll<Simulated>),
    Kqueue(Box<Kqueue<Simulated>>),
}

macro_rules! either {
    ($any:expr, $poller:ident => $call:expr) => {
        match $any {
            AnyPoller::Epoll($poller) => $call,
            AnyPoller::Kqueue($poller) => $call,
        }
    };
}

fn backend(platform: &Simulated) -> Backend {
    platform.backend
}

impl Poller<Simulated> for AnyPoller {
    fn open(system: &Simulated) -> Outcome<Self> {
        Ok(match backend(system) {
            Backend::Epoll => Self::Epoll(Epoll::open(system)?),
            Backend::Kqueue | Backend::Darwin => Self::Kqueue(Box::new(Kqueue::open(system)?)),
        })
    }

    fn fd(&self) -> &Fd {
        either!(self, poller => poller.fd())
    }

    fn short_read_drains(&self) -> bool {
        either!(self, poller => poller.short_read_drains())
    }

    fn balances_listeners(system: &Simulated) -> bool {
        backend(system) == Backend::Epoll
    }

    fn control(poller: &Fd, fd: &Fd, change: Change) -> Outcome<()> {
        match backend(&poller.platform) {
            _ if !poller.platform.is(&fd.platform) => Err(INVALID),
            Backend::Epoll => Epoll::<Simulated>::control(poller, fd, change),
            Backend::Kqueue | Backend::Darwin => Kqueue::<Simulated>::control(poller, fd, change),
        }
    }

    fn enqueue(&mut self, fd: &Fd, was: Option<Interest>, watch: Watch) -> Outcome<()> {
        if !self.fd().platform.is(&fd.platform) {
            return Err(INVALID);
        }
        either!(self, poller => poller.enqueue(fd, was, watch))
    }

    fn has_changes(&self) -> bool {
        either!(self, poller => poller.has_changes())
    }

    fn forget(&mut self, fd: &Fd) {
        either!(self, poller => poller.forget(fd));
    }

    fn open_waker(&self, system: &Simulated) -> Outcome<Fd> {
        either!(self, poller => poller.open_waker(system))
    }

    fn wake(waker: &Fd) -> Outcome<()> {
        match backend(&waker.platform) {
            Backend::Epoll => Epoll::<Simulated>::wake(waker),
            Backend::Kqueue | Backend::Darwin => Kqueue::<Simulated>::wake(waker),
        }
    }

    #[track_caller]
    fn wait(
        &mut self,
        system: &Simulated,
        events: &mut [Event],
        timeout: Timeout,
    ) -> Outcome<Batch> {
        either!(self, poller => poller.wait(system, events, timeout))
    }
}
