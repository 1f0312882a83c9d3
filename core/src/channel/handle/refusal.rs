//! The holes that a writer can leave in a channel's reply: a refused write, and a dropped handle.

use crate::event_loop::{Duty, Fingerprint, Handle};
use crate::queue::Key;
use crate::sync::Hole;

/// The hole of a write that a channel has refused.
pub(in crate::channel) struct Refusal {
    handle: Handle,
    /// `Key::NONE` once it is mended.
    account: Key,
    /// What was refused, if its writer has a [`ChannelHandle`](crate::ChannelHandle) and so may write a copy.
    write: Option<Fingerprint>,
}

impl Refusal {
    pub(in crate::channel) fn new(
        handle: &Handle,
        account: Key,
        write: Option<Fingerprint>,
    ) -> Self {
        handle.accounts().owe(account, Duty::Refusal);
        Self { handle: handle.clone(), account, write }
    }
}

impl Hole for Refusal {
    fn mend(&mut self) {
        self.handle.pay(core::mem::replace(&mut self.account, Key::NONE), Duty::Refusal);
    }
}

impl Drop for Refusal {
    fn drop(&mut self) {
        match self.write {
            Some(write) => {
                self.handle.accounts().await_retry(self.account, write, self.handle.now())
            }
            None => self.handle.accounts().lose(self.account),
        }
        self.handle.tell_news();
    }
}

/// A handle that an async task has dropped. The reply is lost unless that task says otherwise.
pub(super) struct DroppedHandle {
    handle: Handle,
    account: Key,
    is_mended: bool,
}

impl DroppedHandle {
    /// `None` if its channel has gone.
    pub(super) fn new(handle: &Handle, account: Key) -> Option<Self> {
        let is_owed = handle.accounts().copy_writer(account);
        is_owed.then(|| Self { handle: handle.clone(), account, is_mended: false })
    }
}

impl Hole for DroppedHandle {
    fn mend(&mut self) {
        self.is_mended = true;
    }
}

impl Drop for DroppedHandle {
    fn drop(&mut self) {
        if !self.is_mended {
            self.handle.accounts().lose(self.account);
        }
        self.handle.pay(self.account, Duty::Writer);
    }
}
