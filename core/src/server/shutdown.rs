//! Graceful shutdown of one loop: a timer that looks in once every quiet period.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::intake::Intake;
use crate::event_loop::{Context, Handle};
use crate::sys::{OnPlatform, Platform, on_any_platform};
use crate::time::{Instant, nanos};

/// How often the last channels are looked for, once nothing else is being waited for.
const POLL: Duration = Duration::from_millis(5);

impl Handle {
    /// Begins a graceful shutdown, which lets replies finish. Only the first call counts, and it
    /// works even if the task queue is full.
    ///
    /// 1. Each listener gives the clients that the kernel has accepted already, and closes. Each
    ///    handler's [`shutdown`](crate::Handler::shutdown) is called.
    /// 2. Channels and tasks go on being served. A channel is [closed](crate::Channel::close) once
    ///    it has had no event for `quiet_period` and has no work outstanding. It has work while it
    ///    is paused or paired, has output waiting, or its own timer is due within `timeout`. So it
    ///    has while a post, a timer, a watch or a job that its callbacks started is not over.
    /// 3. The loop [stops](crate::EventLoop::run) when every channel has closed, no task has run
    ///    for `quiet_period`, no pool job is awaited, and every async task only waits for input.
    ///
    /// After `timeout` the loop ends whatever is left. Peers that were not idle are reset, and
    /// every completion and future gets an error. If in doubt, use Netty's defaults of 2 s and 15
    /// s.
    ///
    /// No idle channel is closed while more jobs are awaited than channels are paused, since a job
    /// may be for any of them. A pipeline's timeouts, and timers that no channel started, are not
    /// waited for. An unconnected datagram socket is read only until the clients' streams are done.
    ///
    /// A task with a read pending counts as idle, unless it is also writing, awaiting a job, in a
    /// sleep that ends within `timeout`, or has marked its stream as unfinished. Waiting on a
    /// stream that the task connected counts as work.
    pub fn shutdown(&self, quiet_period: Duration, timeout: Duration) {
        Shutdown::begin(self, None, quiet_period, timeout);
    }
}

/// Its times are in nanoseconds, so that it fits in a timer.
pub(super) struct Shutdown {
    quiet_period: u64,
    timeout: u64,
    deadline: Instant,
    /// When the channels and the tasks are next looked at. `None` before the first time.
    next_look: Option<Instant>,
    /// A boss that may yet hand over clients from its backlog.
    boss: Option<Handle>,
    tasks_run: u32,
    /// No task ran between the last two looks, no work is outstanding, and no channel is open.
    is_quiet: bool,
}

impl Shutdown {
    pub(super) fn begin(
        handle: &Handle,
        boss: Option<Handle>,
        quiet_period: Duration,
        timeout: Duration,
    ) {
        // Each look visits every channel, so a long shutdown must not make them without a pause.
        let shortest = (timeout / 16).min(Duration::from_millis(1));
        let mut shutdown = Self {
            quiet_period: nanos(quiet_period.max(shortest)),
            timeout: nanos(timeout),
            deadline: handle.now() + timeout,
            next_look: None,
            boss,
            tasks_run: 0,
            is_quiet: false,
        };
        handle.supervise(move |context| shutdown.step(context));
    }

    fn step(&mut self, context: &mut Context<'_>) {
        let now = context.now();
        if self.next_look.is_none_or(|at| at <= now) {
            self.look(context, now);
        }
        if now >= self.deadline || self.is_quiet && context.channel_count() == 0 {
            return context.stop();
        }
        let next = self.next_look.unwrap_or(now).min(self.deadline);
        if let Some(own) = context.current_timer() {
            context.reset(own, if self.is_quiet { POLL.min(next - now) } else { next - now });
        }
    }

    fn look(&mut self, context: &mut Context<'_>, now: Instant) {
        let is_first =
            self.next_look.replace(now + Duration::from_nanos(self.quiet_period)).is_none();
        let tasks_before = core::mem::replace(&mut self.tasks_run, context.scheduler.tasks_run);
        let is_still = !is_first && tasks_before == self.tasks_run;
        let has_all_clients = on_any_platform(DrainIntake(context)).unwrap_or(true)
            && self.boss.as_ref().is_none_or(Handle::has_stopped)
            && context.scheduler.handle.arrivals().load(Relaxed) == 0;
        // The horizon moves on, so that a handler whose timer keeps coming round stays busy.
        let horizon = now + Duration::from_nanos(self.timeout);
        let are_channels_done = context.close_idle_channels(horizon);
        let are_tasks_done =
            context.service.runtime.is_none_or(|it| it.drain(is_still, !has_all_clients, horizon));
        let are_jobs_done = context.scheduler.awaited_jobs() == 0;
        self.is_quiet =
            is_still && has_all_clients && are_channels_done && are_tasks_done && are_jobs_done;
    }
}

/// Drains a boss, or an async worker that has one. It gives whether no client waits there.
struct DrainIntake<'a, 'c>(&'a mut Context<'c>);

impl OnPlatform for DrainIntake<'_, '_> {
    type Output = bool;

    fn on<P: Platform>(&mut self) -> Option<bool> {
        self.0.service.get::<dyn Intake<P>>().map(Intake::drain)
    }
}
