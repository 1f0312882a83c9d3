//! Running a timer or a watch that is due, and putting it back on the wheel.

use core::time::Duration;

use super::scheduler::{Job, WatchPhase, WatchState};
use super::service::Service;
use super::timers::{Firing, Repeat};
use super::turn::{EventLoop, run};
use crate::error::ErrorKind;
use crate::guard::guard;
use crate::observe::{Activity, Observer};
use crate::sys::{During, Platform, Poller};
use crate::time::Instant;

/// How long a timer is put off, when there is no room for what it may write.
const POSTPONEMENT: Duration = Duration::from_millis(10);

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<S, P, O> {
    #[inline]
    pub(super) fn fire(&mut self, mut firing: Firing<Job>) {
        if firing.job.0.watch().is_some() {
            return self.run_watch(firing);
        }
        let (scheduler, key) = (&mut self.core.scheduler, firing.key);
        if firing.job.1.is_some() && !self.service.admits_timer() {
            let later = scheduler.handle.now() + POSTPONEMENT;
            firing.job.1 = scheduler.handle.accounts().note_postponed(firing.job.1);
            scheduler.timers.reset(key, later);
            scheduler.timers.repeat(firing, || later);
            return;
        }
        if let Repeat::Never = firing.timing.repeat {
            // Its slot is free before it runs, so it can schedule a successor in a full table.
            scheduler.change_timer(key, None);
        }
        scheduler.running_timer = Some(key);
        let result = run(&mut self.core, &mut self.service, Activity::Timer, &mut firing.job);
        let scheduler = &mut self.core.scheduler;
        scheduler.running_timer = None;
        if result == Err(ErrorKind::Panicked) {
            scheduler.change_timer(key, None);
        }
        self.put_back(Activity::Timer, firing);
    }

    /// If the timer has ended, this drops what it captured.
    fn put_back(&mut self, activity: Activity, firing: Firing<Job>) {
        let (scheduler, key, debt) = (&mut self.core.scheduler, firing.key, firing.job.1);
        let dropped = guard(|| scheduler.timers.repeat(firing, || scheduler.handle.now()));
        match debt.is_some() && scheduler.timers.contains(key) {
            true => {
                scheduler.renew_debt(key);
                scheduler.end_if_orphaned(key, debt);
            }
            false => scheduler.handle.accounts().pay(debt),
        }
        self.core.check(activity, dropped);
    }

    /// Takes a watch through its next [phase](super::watch), or calls its callback.
    #[inline(never)]
    fn run_watch(&mut self, mut firing: Firing<Job>) {
        let (core, key, job) = (&mut self.core, firing.key, &mut firing.job);
        let Some(watch) = job.0.watch() else { return };
        let WatchState { phase, timeout, .. } = *watch.state();
        let goes_on = match phase {
            WatchPhase::New => {
                watch.state().phase = WatchPhase::Active;
                if timeout != Instant::END {
                    core.scheduler.timers.reset(key, timeout);
                }
                let added = watch.control(core.selector.poller.fd(), Some(key.to_bits()));
                if let Err(error) = added.during("watch a descriptor") {
                    core.scheduler.handle.accounts().lose(job.1.account);
                    core.report(Activity::Watch, error);
                }
                added.is_ok()
            }
            WatchPhase::Active => {
                core.scheduler.running_timer = Some(key);
                let result = run(core, &mut self.service, Activity::Watch, job);
                core.scheduler.running_timer = None;
                result != Err(ErrorKind::Panicked) && core.scheduler.timers.contains(key)
            }
            WatchPhase::Cancelled => false,
        };
        if !goes_on {
            // A descriptor that was refused may be registered for another watch.
            let registered = job.0.watch().filter(|_| phase != WatchPhase::New);
            _ = registered.map(|watch| watch.control(core.selector.poller.fd(), None));
            core.scheduler.change_timer(key, None);
        }
        self.put_back(Activity::Watch, firing);
    }
}
