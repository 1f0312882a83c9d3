//! Work that a channel has started, and whose handler runs on another thread.
//!
//! Such work is started without a handle to any loop, so each thread keeps whom it works for.

use core::cell::Cell;
use core::mem::ManuallyDrop;

use super::accounts::Debt;
use super::{Duty, Handle};
use crate::guard::is_unwinding;
use crate::queue::Key;
use crate::sync::{Rejected, failure};

std::thread_local! {
    /// A loop and the debt that is being worked off, or `Debt::NONE` on the loop's own thread. It is
    /// empty outside of an [`Entered`], so it needs no destructor, which would allocate.
    static CURRENT: ManuallyDrop<Cell<Option<(Handle, Debt)>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

/// While this lives, the thread works for a loop. It holds the one before.
pub(crate) struct Entered(Option<(Handle, Debt)>);

impl Entered {
    fn new(handle: &Handle, debt: Debt) -> Self {
        Self(CURRENT.with(|current| current.replace(Some((handle.clone(), debt)))))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.with(|current| current.set(self.0.take()));
    }
}

/// Has this thread count as the loop's own.
pub(crate) fn enter(handle: &Handle) -> Entered {
    Entered::new(handle, Debt::NONE)
}

#[inline(always)]
fn with_current<R>(look: impl FnOnce(&Handle, Debt) -> Option<R>) -> Option<R> {
    let taken = Entered(Some(CURRENT.with(|current| current.take())?));
    taken.0.as_ref().and_then(|(handle, debt)| look(handle, *debt))
}

/// The account of this loop for which the thread is running a job's handler.
pub(super) fn account_on(own: &Handle) -> Option<Key> {
    let is_own = |handle: &Handle| handle.0.loop_id == own.0.loop_id;
    with_current(|handle, debt| (debt.is_some() && is_own(handle)).then_some(debt.account))
}

/// The loop of the channel that the caller works for, and what the caller is working off.
#[inline(always)]
fn current() -> Option<(Handle, Debt)> {
    let (handle, duty) = with_current(|handle, debt| Some((handle.clone(), debt.duty)))?;
    let debt = Debt { account: handle.current_account(), duty };
    debt.is_some().then_some((handle, debt))
}

/// A pool's job or a port's operation that a channel is owed, until this is dropped.
pub(crate) struct OwedJob(Handle, Debt);

/// While this lives, what the thread starts is owed too.
pub(crate) struct Working {
    _entered: Entered,
    job: OwedJob,
}

impl OwedJob {
    /// `None` unless the caller works for a channel.
    pub(crate) fn for_job() -> Option<Self> {
        let (handle, Debt { account, .. }) = current()?;
        let debt = handle.accounts().owe(account, Duty::Work);
        Some(Self(handle, debt))
    }

    /// An operation may wait for ever, and its handler may start the next, so it counts as a handle does.
    #[inline(always)]
    pub(crate) fn for_operation() -> Option<Self> {
        let (handle, Debt { account, duty }) = current()?;
        if duty != Duty::Writer {
            handle.accounts().owe_writer(account, handle.now(), false);
        } else if !handle.accounts().copy_writer(account) {
            return None;
        }
        Some(Self(handle, Debt { account, duty: Duty::Writer }))
    }

    /// To be called as its handler begins. If that panics, the reply is lost.
    pub(crate) fn work_off(self) -> Working {
        if failure().is_some() {
            self.0.accounts().set_error(self.1.account, true);
        }
        Working { _entered: Entered::new(&self.0, self.1), job: self }
    }

    /// Hands back work that could not start, which the caller's channel would have been owed.
    pub(crate) fn refuse<T>(rejected: Rejected<T>) -> Rejected<T> {
        match current() {
            Some((handle, debt)) => handle.refuse(debt.account, rejected),
            None => rejected,
        }
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        if is_unwinding() {
            self.job.0.accounts().lose(self.job.1.account);
        }
    }
}

impl Drop for OwedJob {
    fn drop(&mut self) {
        self.0.pay(self.1.account, self.1.duty);
    }
}
