//! Simulated threads, their cores, and their view of the clock.
//!
//! A step runs whole, and begins at the kernel's clock. Within it the thread's own clock runs
//! ahead by what it spends, and what it sends or wakes takes effect from that later time. Steps
//! begin in the order of their times.

use core::cmp::Reverse;
use core::time::Duration;

use super::faults::FaultKind;
use super::ids::{Host, Id, Process};
use super::kernel::{Entry, Kernel, Logged, Running, Thread, WOULD_BLOCK, Wait};
use super::objects::{Arrival, Object};
use super::poll::Cause;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};
use crate::time::Instant;

/// What a thread does after a step, unless a wait has parked it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Pause {
    /// Takes its next step.
    None,
    /// Gives up its core for this long.
    Sleep(Duration),
    /// Ends.
    Done,
}

/// What the kernel is doing with a thread.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ThreadStatus {
    /// It has a core, or is within a step or a sleep whose end is known.
    Running,
    /// It has been waiting for a core since this time.
    Runnable(Duration),
    /// It is blocked on a poller, until this time at the latest.
    Polling(Option<Duration>),
    /// It is an idle thread of a port or a pool.
    Parked,
    /// It has ended.
    Ended,
}

/// What happens next.
pub(crate) enum Turn {
    Step(u32),
    /// No thread can run before this time, or ever if it is `None`.
    Idle(Option<Instant>),
}

impl Kernel {
    /// Moves the clock on to `until`, and lets everything up to then happen.
    #[inline]
    pub(crate) fn advance(&mut self, until: Instant) {
        if self.agenda.next().is_some_and(|next| next <= until) {
            self.deliver_arrivals(until);
        }
        self.clock = self.clock.max(until);
    }

    fn deliver_arrivals(&mut self, until: Instant) {
        while let Some((at, id, arrival)) = self.agenda.pop(until) {
            self.clock = self.clock.max(at);
            match arrival {
                Arrival::Segment(segment) => self.deliver_segment(id, segment),
                Arrival::Knock(attempt) => self.knock(id, attempt),
                Arrival::Packet(packet) => self.deliver_packet(id, *packet),
                Arrival::Datagram(wire, both) => self.land_packet(id, wire, both.0, &both.1),
                Arrival::Frame(frame) => self.deliver_frame(*frame),
                Arrival::Timeout { .. } => self.expire_tcp(id),
                Arrival::Refusal => self.refuse_packet(id),
                Arrival::Expiry => {
                    *self.object(id) = Object::TimerFd { expired: true, pending: None };
                    self.notify(id, Cause::Input);
                }
            }
        }
    }

    #[inline]
    pub(crate) fn spend(&mut self, time: Duration) {
        match &mut self.running {
            Some(running) => running.now += time,
            None => self.advance(self.clock + time),
        }
    }

    /// Lets time pass off the core.
    pub(super) fn block(&mut self, time: Duration) {
        if let Some(running) = &mut self.running {
            running.blocked = running.blocked.saturating_add(time);
        }
        self.spend(time);
    }

    /// Peers are other machines, whose calls cost the server nothing. Nor do the calls that a
    /// simulation's owner makes between steps, which would move the clock past threads' turns.
    #[inline]
    pub(super) fn enter_call(&mut self, process: Process) -> Instant {
        let began = self.now();
        let is_free =
            process == Process::PEERS || self.is_driven && self.current_thread().is_none();
        if !is_free {
            self.spend(self.config.syscall_time);
        } else if self.running.is_none() {
            self.advance(began);
        }
        began
    }

    #[inline]
    pub(super) fn leave_call(
        &mut self,
        process: Process,
        (name, descriptor): (&'static str, Option<i32>),
        began: Instant,
        result: Outcome<usize>,
    ) {
        let resets = core::mem::take(&mut self.has_reset);
        if !self.is_untraced && process != Process::PEERS && !self.process(process).is_dead {
            let took = self.now() - began;
            self.record(began, || Logged::Syscall { name, descriptor, result, took, resets });
        }
    }

    /// The wait that the calling thread is coming back to, if any.
    pub(super) fn resume_wait(&mut self) -> Option<Wait> {
        let thread = self.current_thread()?;
        self.threads[thread as usize].wait.take()
    }

    /// Waits for `poller`, which has nothing now. `Ok` means that it is worth another look.
    pub(super) fn await_poller(
        &mut self,
        (poller, number): (Id, i32),
        deadline: Option<Instant>,
        call: (&'static str, Instant),
    ) -> Outcome<()> {
        if let Some(thread) = self.current_thread() {
            let (thread, origin) = (&mut self.threads[thread as usize], (number, self.caller));
            (thread.wait, thread.parked) = (Some(Wait { poller, deadline, call, origin }), true);
            let host = thread.host;
            self.poller(poller)?.waited_on_by = Some(host);
            return Err(WOULD_BLOCK);
        }
        let next = Instant::earliest(self.agenda.next(), deadline)
            .ok_or(Errno::new(ErrorKind::TimedOut))?;
        self.advance(next);
        Ok(())
    }

    /// Parks the calling thread until [`Self::futex_wake`].
    pub(crate) fn futex_wait(&mut self, process: Process, futex: u32) {
        let Some(thread) = self.current_thread() else { return };
        let began = self.enter_call(process);
        self.leave_call(process, ("futex_wait", None), began, Ok(0));
        let thread = &mut self.threads[thread as usize];
        (thread.futex, thread.parked) = (Some(futex), true);
    }

    pub(crate) fn futex_wake(&mut self, process: Process, futex: u32) {
        let began = self.enter_call(process);
        self.leave_call(process, ("futex_wake", None), began, Ok(1));
        let (now, waker) = (self.now(), self.current_thread());
        // A futex is named by the first of its threads, and the others follow that.
        let mut threads = self.threads.iter_mut().skip(futex as usize);
        if let Some(thread) = threads.find(|thread| thread.futex == Some(futex)) {
            (thread.futex, thread.parked, thread.woken_by) = (None, false, waker);
            thread.free_at = thread.free_at.max(now);
            let host = thread.host;
            self.look_at(host);
        }
    }

    pub(crate) fn thread_status(&self, thread: usize) -> ThreadStatus {
        match self.threads[thread] {
            Thread { done: true, .. } => ThreadStatus::Ended,
            Thread { parked: true, wait: Some(wait), .. } => {
                ThreadStatus::Polling(wait.deadline.map(|at| at - Instant::ZERO))
            }
            Thread { parked: true, .. } => ThreadStatus::Parked,
            Thread { core: None, free_at, .. } if free_at <= self.clock => {
                ThreadStatus::Runnable(free_at - Instant::ZERO)
            }
            _ => ThreadStatus::Running,
        }
    }

    /// The waits that threads have yet to return from, as if each ended now with no event.
    pub(crate) fn unfinished_waits(&self) -> impl Iterator<Item = Entry> {
        (0..).zip(&self.threads).filter_map(|(number, thread)| {
            let Wait { call: (name, at), origin: (descriptor, caller), .. } = thread.wait?;
            let (descriptor, took) = (Some(descriptor), self.clock.max(at) - at);
            let logged = Logged::Syscall { name, descriptor, result: Ok(0), took, resets: false };
            Some(Entry { at, thread: Some(number), logged, caller })
        })
    }

    /// The first thread that is blocked on `poller`.
    pub(super) fn waiter(&self, poller: Id) -> Option<u32> {
        let waits = |thread: &Thread| {
            thread.parked && thread.wait.is_some_and(|wait| wait.poller == poller)
        };
        self.threads.iter().position(waits).map(|thread| thread as u32)
    }

    pub(crate) fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub(crate) fn add_thread(&mut self, host: Host) {
        let index = self.threads.len();
        self.threads.push(Thread { host, free_at: self.clock, ..Thread::default() });
        self.machine(host).threads.push(index);
        self.look_at(host);
    }

    pub(super) fn end_threads(&mut self, host: Host) {
        for index in core::mem::take(&mut self.machine(host).threads) {
            let cpu = self.threads[index].cpu;
            self.threads[index] = Thread { host, done: true, cpu, ..Thread::default() };
        }
        self.machine(host).cores.clear();
        self.look_at(host);
    }

    /// Keeps a host's threads from taking a step for `length`.
    pub(crate) fn freeze(&mut self, host: Host, length: Duration) {
        for thread in self.threads.iter_mut().filter(|thread| thread.host == host) {
            thread.free_at = thread.free_at.max(self.clock + length);
        }
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        self.threads.iter().fold(Duration::ZERO, |sum, thread| sum.saturating_add(thread.cpu))
    }

    /// Whether only a timer or a client can make anything more happen.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.busy_hosts == 0 && !self.agenda.has_traffic()
    }

    /// Has a host's threads looked at before the clock moves on.
    #[inline]
    pub(super) fn look_at(&mut self, host: Host) {
        let clock = self.clock;
        let due = &mut self.machine(host).due;
        if due.is_none_or(|due| due > clock) {
            *due = Some(clock);
            self.due_hosts.push(Reverse((clock, host)));
        }
    }

    pub(crate) fn next_turn(&mut self) -> Turn {
        while let Some(&Reverse((at, host))) = self.due_hosts.peek() {
            if self.machine(host).due != Some(at) {
                self.due_hosts.pop();
                continue;
            } else if at > self.clock {
                return Turn::Idle(Instant::earliest(Some(at), self.agenda.next()));
            }
            let threads = core::mem::take(&mut self.machine(host).threads);
            let turn = self.turn_on(host, &threads);
            self.machine(host).threads = threads;
            let Turn::Idle(later) = turn else { return turn };
            self.machine(host).due = later;
            match later {
                Some(later) => {
                    self.due_hosts.peek_mut().into_iter().for_each(|mut top| top.0.0 = later)
                }
                None => _ = self.due_hosts.pop(),
            }
        }
        Turn::Idle(self.agenda.next())
    }

    fn turn_on(&mut self, host: Host, threads: &[usize]) -> Turn {
        if threads.iter().any(|index| self.threads[*index].core.is_none()) {
            threads.iter().for_each(|index| self.wake_if_due(*index));
            self.dispatch(host, threads);
        }
        let (clock, mut later, mut is_busy) = (self.clock, None, false);
        let mut note =
            |at: Option<Instant>| later = Instant::earliest(later, at.filter(|at| *at > clock));
        for (index, thread) in threads.iter().map(|index| (*index, &self.threads[*index])) {
            match thread.wait {
                _ if thread.done => continue,
                _ if thread.core.is_some() && thread.free_at <= clock => {
                    return Turn::Step(index as u32);
                }
                Some(wait) if thread.parked => note(wait.deadline),
                _ => note(Some(thread.free_at)),
            }
            is_busy |= !thread.parked;
        }
        let machine = &mut self.machines[host.0 as usize];
        machine.cores.iter().copied().for_each(note);
        self.busy_hosts += usize::from(is_busy);
        self.busy_hosts -= usize::from(core::mem::replace(&mut machine.is_busy, is_busy));
        Turn::Idle(later)
    }

    fn wake_if_due(&mut self, index: usize) {
        let Thread { parked: true, wait: Some(wait), .. } = &self.threads[index] else { return };
        let (at, woken_by) = match self.peek(wait.poller) {
            Object::Poller(poller) if self.readiness(wait.poller) != 0 => {
                poller.signalled.unwrap_or((self.clock, None))
            }
            _ if wait.deadline.is_some_and(|deadline| deadline <= self.clock) => (self.clock, None),
            _ => return,
        };
        let at = wait.deadline.map_or(at, |deadline| at.min(deadline));
        let thread = &mut self.threads[index];
        (thread.parked, thread.woken_by, thread.free_at) =
            (false, woken_by, thread.free_at.max(at));
    }

    /// Which of `threads` has waited longest for a core, as of `now`.
    fn longest_waiting(&self, threads: &[usize], now: Instant) -> Option<usize> {
        let waits = |thread: &Thread| {
            !thread.done && !thread.parked && thread.core.is_none() && thread.free_at <= now
        };
        let waiting = threads.iter().copied().filter(|index| waits(&self.threads[*index]));
        waiting.min_by_key(|index| self.threads[*index].free_at)
    }

    fn dispatch(&mut self, host: Host, threads: &[usize]) {
        while let Some(index) = self.longest_waiting(threads, self.clock) {
            let cores = &mut self.machines[host.0 as usize].cores;
            let free = cores.iter().position(|free_at| free_at.is_some_and(|at| at <= self.clock));
            let Some(core) =
                free.or((cores.len() < self.config.cores as usize).then_some(cores.len()))
            else {
                return;
            };
            cores.resize(cores.len().max(core + 1), None);
            cores[core] = None;
            let thread = &mut self.threads[index];
            let waited = self.clock - thread.free_at;
            (thread.core, thread.on_core_since) = (Some(core), self.clock);
            thread.free_at = self.clock + self.config.switch_time;
            thread.cpu = thread.cpu.saturating_add(self.config.switch_time);
            let woken_by = thread.woken_by.take();
            if !self.is_untraced {
                let logged = Logged::Dispatched { core: core as u32, woken_by, waited };
                self.log.push(Entry {
                    at: self.clock,
                    thread: Some(index as u32),
                    logged,
                    caller: None,
                });
            }
        }
    }

    pub(crate) fn begin_step(&mut self, thread: u32) {
        self.running = Some(Running { thread, now: self.clock, blocked: Duration::ZERO });
    }

    pub(crate) fn end_step(&mut self, pause: Pause) {
        let late =
            (self.threads.len() > 1).then(|| self.fault(FaultKind::ThreadOrder, 200)).flatten();
        let Some(Running { thread: index, now, blocked }) = self.running.take() else {
            return;
        };
        let host = self.threads[index as usize].host.0 as usize;
        let is_slice_over =
            now - self.threads[index as usize].on_core_since >= self.config.time_slice;
        let preempted =
            is_slice_over && self.longest_waiting(&self.machines[host].threads, now).is_some();
        let thread = &mut self.threads[index as usize];
        let cpu = (now - self.clock).saturating_sub(blocked);
        let sleep = if let Pause::Sleep(time) = pause { time } else { Duration::ZERO };
        thread.cpu = thread.cpu.saturating_add(cpu);
        thread.done = pause == Pause::Done;
        thread.free_at = now + sleep + Duration::from_micros(late.unwrap_or(0) as u64);
        if (pause != Pause::None || thread.parked || !blocked.is_zero() || preempted)
            && let Some(core) = thread.core.take()
        {
            self.machines[host].cores[core] = Some(self.clock + cpu);
        }
    }
}
