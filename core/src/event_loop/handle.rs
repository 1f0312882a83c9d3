//! What any thread can ask of a loop. The methods that need channels are in `server`.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::accounts::{Accounts, Debt, Duty};
use super::job::{self, Applied, Once, Repeated, Runs, TaskResult};
use super::scheduler::{Context, Handle};
use super::timers::{Repeat, TimerId, Timing};
use crate::error::Result;
use crate::memory::atomics::AtomicU32;
use crate::queue::{Key, NIL};
use crate::sync::{Hole, Rejected, current_thread};
use crate::time::Instant;

impl Handle {
    /// Queues `task` to run on the loop, after every task that was posted before it.
    ///
    /// The task is handed back if the queue is full or the loop has stopped. [`Self::room`] waits
    /// until it is worth trying again. Once this has succeeded the task will run, unless the loop
    /// is dropped without being run to its end.
    pub fn post<F, R>(&self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce(&mut Context<'_>) -> R + Send + 'static,
        R: TaskResult,
    {
        let account = self.current_account();
        self.send::<Once, F>(account, task).map_err(|it| self.refuse(account, it))
    }

    /// Posts `task` as owed to `account`, with an argument, which is what comes back on failure.
    pub(crate) fn post_with<T, F>(
        &self,
        account: Key,
        argument: T,
        task: F,
    ) -> Result<(), Rejected<T>>
    where
        T: Send + 'static,
        F: FnOnce(T, &mut Context<'_>) -> Result<()> + Send + 'static,
    {
        self.send::<Applied, _>(account, (argument, task))
            .map_err(|rejected| rejected.map(|parts| parts.0))
    }

    /// Hands back work that `account` would have been owed. That counts as an error in its reply.
    #[cold]
    pub(crate) fn refuse<T>(&self, account: Key, rejected: Rejected<T>) -> Rejected<T> {
        self.accounts().set_error(account, true);
        if account.index == NIL {
            rejected
        } else {
            rejected.leaving(Unstarted(self.clone(), account))
        }
    }

    fn send<How: Runs<F>, F: Send + 'static>(
        &self,
        account: Key,
        task: F,
    ) -> Result<(), Rejected<F>> {
        let debt = self.accounts().owe(account, Duty::Work);
        job::send_task::<How, F>(&self.0.tasks, task, debt)
            .inspect_err(|_| self.accounts().pay(debt))
            .map_err(|(task, refusal)| Rejected::new(task, self.0.task_error(refusal)))?;
        self.0.notify();
        Ok(())
    }

    /// Runs `task` once on the loop, no sooner than `delay` from this call. Fails as
    /// [`Context::schedule`] does.
    pub fn schedule<F, R>(&self, delay: Duration, task: F) -> Result<TimerId, Rejected<F>>
    where
        F: FnOnce(&mut Context<'_>) -> R + Send + 'static,
        R: TaskResult,
    {
        self.arm::<Once, F>(delay, Repeat::Never, task)
    }

    /// Starts a timer that repeats at a fixed rate. It works and fails as
    /// [`Context::schedule_at_fixed_rate`] does.
    pub fn schedule_at_fixed_rate<F, R>(
        &self,
        first: Duration,
        period: Duration,
        task: F,
    ) -> Result<TimerId, Rejected<F>>
    where
        F: FnMut(&mut Context<'_>) -> R + Send + 'static,
        R: TaskResult,
    {
        self.arm::<Repeated, F>(first, Repeat::rate(period), task)
    }

    /// Starts a timer that repeats with a fixed delay between runs. It works and fails as
    /// [`Context::schedule_with_fixed_delay`] does.
    pub fn schedule_with_fixed_delay<F, R>(
        &self,
        first: Duration,
        delay: Duration,
        task: F,
    ) -> Result<TimerId, Rejected<F>>
    where
        F: FnMut(&mut Context<'_>) -> R + Send + 'static,
        R: TaskResult,
    {
        self.arm::<Repeated, F>(first, Repeat::delay(delay), task)
    }

    /// Cancels a timer, unless the loop is already starting to run it. If the timer has ended, this
    /// does nothing.
    ///
    /// Fails if the timer is another loop's, if the loop has stopped, or if 2 × `max_timers` calls about timers are already waiting
    /// for it.
    pub fn cancel(&self, timer: TimerId) -> Result<()> {
        self.change(timer, None)
    }

    /// Moves a timer's next run to `delay` from now. It has the same limits and errors as
    /// [`Self::cancel`].
    pub fn reset(&self, timer: TimerId, delay: Duration) -> Result<()> {
        self.change(timer, Some(self.now() + delay))
    }

    /// Asks the loop to stop at the end of its turn. See [`EventLoop::run`](super::EventLoop::run).
    pub fn stop(&self) {
        self.0.stop_requested.store(true, Relaxed);
        self.0.notify();
    }

    /// Reads the loop's clock.
    pub fn now(&self) -> Instant {
        self.0.link.now()
    }

    /// Whether this is the loop's own thread. Without std there is no way to tell.
    pub(crate) fn is_here(&self) -> Option<bool> {
        current_thread().map(|caller| Some(caller) == self.0.thread)
    }

    #[inline(always)]
    pub(crate) fn accounts(&self) -> &Accounts {
        &self.0.accounts
    }

    /// The account of the channel whose callback is calling, if one is.
    #[inline]
    pub(crate) fn current_account(&self) -> Key {
        // A pool's worker may share the loop's thread, as it does in the simulator.
        if let Some(account) = super::off_loop::account_on(self) {
            return account;
        }
        if self.is_here() == Some(true) { self.accounts().current() } else { Key::NONE }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.0.commands.is_closed()
    }

    pub(crate) fn task_capacity(&self) -> u32 {
        self.0.tasks.capacity()
    }

    /// How many connections a boss has posted that the loop has yet to take.
    pub(crate) fn arrivals(&self) -> &AtomicU32 {
        &self.0.arrivals
    }

    /// Tells a worker whether its boss has a client that waits for a slot.
    pub(crate) fn tell_shortage(&self, is_short: bool) {
        self.0.shortage.store(1 + u32::from(is_short), Relaxed);
        self.notify();
    }

    #[inline]
    pub(crate) fn has_word_of_shortage(&self) -> bool {
        self.0.shortage.load(Relaxed) != 0
    }

    #[inline]
    pub(crate) fn take_shortage(&self) -> Option<bool> {
        self.has_word_of_shortage().then(|| self.0.shortage.swap(0, Relaxed) == 2)
    }

    /// Pays a debt from any thread.
    pub(crate) fn pay(&self, account: Key, duty: Duty) {
        self.accounts().pay(Debt { account, duty });
        self.tell_news();
    }

    /// Wakes the loop if an account has news for it.
    pub(crate) fn tell_news(&self) {
        if self.accounts().has_news() {
            self.notify();
        }
    }

    /// Makes the loop take a turn.
    pub(crate) fn notify(&self) {
        self.0.notify();
    }

    /// Starts a timer at once in a slot of its own. It runs again whenever it resets itself.
    /// Only a loop's first supervisor is taken.
    pub(crate) fn supervise<F: FnMut(&mut Context<'_>) + Send + 'static>(&self, supervisor: F) {
        if !self.0.is_supervised.swap(true, Relaxed) {
            let key = Key { index: self.0.timer_keys.capacity(), generation: 0 };
            let timing = Timing { deadline: Instant::ZERO, repeat: Repeat::FixedDelay(u64::MAX) };
            _ = job::send_timer::<Repeated, F>(
                &self.0.supervisor,
                key,
                timing,
                supervisor,
                Debt::NONE,
            );
            self.notify();
        }
    }

    fn arm<How: Runs<F>, F: Send + 'static>(
        &self,
        delay: Duration,
        repeat: Repeat,
        task: F,
    ) -> Result<TimerId, Rejected<F>> {
        let (remote, account) = (&*self.0, self.current_account());
        let refuse = |task, error| Err(self.refuse(account, Rejected::new(task, error)));
        let key = match remote.take_timer_key() {
            Ok(key) => key,
            Err(error) => return refuse(task, error),
        };
        let timing = Timing { deadline: self.now() + delay, repeat };
        let debt = remote.accounts.owe_timer(Debt::new(account), delay, repeat.is_some());
        if let Err((task, refusal)) =
            job::send_timer::<How, F>(&remote.commands, key, timing, task, debt)
        {
            remote.accounts.pay(debt);
            remote.timer_keys.give(key.index);
            return refuse(task, remote.command_error(refusal));
        }
        remote.notify();
        Ok(TimerId { key, loop_id: remote.loop_id })
    }

    fn change(&self, timer: TimerId, deadline: Option<Instant>) -> Result<()> {
        let remote = &*self.0;
        if timer.loop_id != remote.loop_id {
            return Err(crate::error::Error::invalid("that timer belongs to another loop"));
        }
        job::send_change(&remote.commands, timer.key, deadline)
            .map_err(|refusal| remote.command_error(refusal))?;
        remote.notify();
        Ok(())
    }
}

/// Work for a channel that was refused. Whoever takes it back has dealt with that.
struct Unstarted(Handle, Key);

impl Hole for Unstarted {
    fn mend(&mut self) {
        self.0.accounts().set_error(self.1, false);
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Handle").field(&self.0.loop_id).finish()
    }
}

static_assertions::assert_impl_all!(Handle: Send, Sync);
