//! Work that a channel has started, and whose handler runs on another thread.
//!
//! Such work is started without a handle to any loop, so each thread keeps whom it works for.

use core::cell::Cell;
use core::mem::ManuallyDrop;

use super::{Duty, Handle};
use crate::queue::{Key, NIL};
use crate::sync::Rejected;

std::thread_local! {
    /// A loop and an account, or `Key::NONE` on the loop's own thread. It is empty outside of an
    /// [`Entered`], so it needs no destructor, which would allocate.
    static CURRENT: ManuallyDrop<Cell<Option<(Handle, Key)>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

/// While this lives, the thread works for a loop. It holds the one before.
pub(crate) struct Entered(Option<(Handle, Key)>);

impl Entered {
    fn new(handle: &Handle, account: Key) -> Self {
        Self(CURRENT.with(|current| current.replace(Some((handle.clone(), account)))))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.with(|current| current.set(self.0.take()));
    }
}

/// Has this thread count as the loop's own.
pub(crate) fn enter(handle: &Handle) -> Entered {
    Entered::new(handle, Key::NONE)
}

fn with_current<R>(look: impl FnOnce(&Handle, Key) -> Option<R>) -> Option<R> {
    let taken = Entered(CURRENT.with(|current| current.take()));
    taken.0.as_ref().and_then(|(handle, account)| look(handle, *account))
}

/// The account of this loop for which the thread is running a job's handler.
pub(super) fn account_on(own: &Handle) -> Option<Key> {
    let is_own = |handle: &Handle| handle.0.loop_id == own.0.loop_id;
    with_current(|handle, account| (account.index != NIL && is_own(handle)).then_some(account))
}

/// A debt of [`Duty::Work`], which is paid when this is dropped.
pub(crate) struct OwedJob(Handle, Key);

impl OwedJob {
    /// `None` unless the caller works for a channel.
    pub(crate) fn new() -> Option<Self> {
        let handle = with_current(|handle, _| Some(handle.clone()))?;
        let account = handle.current_account();
        (account.index != NIL).then(|| {
            handle.accounts().owe(account, Duty::Work);
            Self(handle, account)
        })
    }

    /// Runs its handler, which returns false after a panic. What that starts is owed too.
    pub(crate) fn run(self, has_failed: bool, handler: impl FnOnce() -> bool) {
        let _entered = Entered::new(&self.0, self.1);
        if has_failed {
            self.0.accounts().set_back(self.1, true);
        }
        if !handler() {
            self.0.accounts().lose(self.1);
        }
    }

    /// Hands back work that could not start, which the caller's channel would have been owed.
    pub(crate) fn refuse<T>(rejected: Rejected<T>) -> Rejected<T> {
        match Self::new() {
            Some(errand) => errand.0.refuse(errand.1, rejected),
            None => rejected,
        }
    }
}

impl Drop for OwedJob {
    fn drop(&mut self) {
        self.0.pay(self.1, Duty::Work);
    }
}
