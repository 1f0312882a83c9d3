//! Work that a channel has started, and whose handler runs on another thread.
//!
//! Such work is started without a handle to any loop, so each thread keeps whom it works for.

use core::cell::Cell;
use core::mem::ManuallyDrop;

use super::{Duty, Handle};
use crate::queue::{Key, NIL};

std::thread_local! {
    /// A loop and an account, or `Key::NONE` on the loop's own thread. It is empty outside of an
    /// [`Employment`], so it needs no destructor, which would allocate.
    static EMPLOYER: ManuallyDrop<Cell<Option<(Handle, Key)>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

/// While this lives, the thread works for a loop. It holds the one before.
pub(crate) struct Employment(Option<(Handle, Key)>);

impl Employment {
    pub(crate) fn new(handle: &Handle, account: Key) -> Self {
        Self(EMPLOYER.with(|employer| employer.replace(Some((handle.clone(), account)))))
    }
}

impl Drop for Employment {
    fn drop(&mut self) {
        EMPLOYER.with(|employer| employer.set(self.0.take()));
    }
}

fn with_employer<R>(look: impl FnOnce(&Handle, Key) -> Option<R>) -> Option<R> {
    let taken = Employment(EMPLOYER.with(|employer| employer.take()));
    taken.0.as_ref().and_then(|(handle, account)| look(handle, *account))
}

/// The account of this loop whose errand the thread is running.
pub(super) fn account_on(own: &Handle) -> Option<Key> {
    let is_own = |handle: &Handle| handle.0.loop_id == own.0.loop_id;
    with_employer(|handle, account| (account.index != NIL && is_own(handle)).then_some(account))
}

/// A debt of [`Duty::Work`], which is paid when this is dropped.
pub(crate) struct Errand(Handle, Key);

impl Errand {
    /// `None` unless the caller works for a channel.
    pub(crate) fn new() -> Option<Self> {
        let handle = with_employer(|handle, _| Some(handle.clone()))?;
        let account = handle.current_account();
        (account.index != NIL).then(|| {
            handle.accounts().owe(account, Duty::Work);
            Self(handle, account)
        })
    }

    /// Runs its handler, which returns false after a panic. What that starts is owed too.
    pub(crate) fn run(self, has_failed: bool, handler: impl FnOnce() -> bool) {
        let _employment = Employment::new(&self.0, self.1);
        if has_failed {
            self.0.accounts().set_back(self.1, true);
        }
        if !handler() {
            self.0.accounts().lose(self.1);
        }
    }

    pub(crate) fn refuse<T>(self, rejected: crate::Rejected<T>) -> crate::Rejected<T> {
        self.0.refuse(self.1, rejected)
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.0.pay(self.1, Duty::Work);
    }
}
