//! What the loops of one group share: which of them have members, and how those fare.

use crate::channel::handle::ledger::SharedLedger;
use crate::memory::{FixedVec, Shared};
use crate::queue::Key;
use crate::sync::Lock;

/// What a member means for a sender.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    /// The sender need not wait, whoever else is behind.
    Prompt,
    /// It waits, if all members are like this.
    Behind,
    /// It waits.
    Insisting,
    /// It is ending, or is behind but has stalled or skips messages. So the others alone decide.
    Ignored,
}

/// One loop that has members.
pub(super) struct Branch {
    pub(super) ledger: SharedLedger,
    pub(super) feed: Key,
    /// How many have each pace.
    pub(super) members: [u32; 4],
    /// The postage of the letters that it has yet to deliver.
    pub(super) in_transit: usize,
    /// The serial of its latest letter.
    pub(super) latest: u64,
    /// A sender waits for room in this loop's line.
    pub(super) has_waiter: bool,
}

impl Branch {
    pub(super) fn is_of(&self, ledger: &SharedLedger) -> bool {
        self.ledger.as_raw() == ledger.as_raw()
    }

    pub(super) fn recall_senders(&mut self) {
        if core::mem::take(&mut self.has_waiter) {
            self.ledger.handle.recall(self.feed);
            self.ledger.handle.notify();
        }
    }
}

pub(super) struct Branches(pub(super) FixedVec<Option<Branch>>);

pub(super) type Roster = Shared<Lock<Branches>>;

impl Branches {
    pub(super) fn each(&mut self) -> impl Iterator<Item = &mut Branch> {
        self.0.iter_mut().flatten()
    }

    pub(super) fn count(&mut self, pace: Pace) -> usize {
        self.each().map(|branch| branch.members[pace as usize] as usize).sum()
    }

    /// Whether a sender may go on. With `is_prompt`, it is itself a prompt member that it does not write to.
    pub(super) fn has_room(&mut self, is_prompt: bool) -> bool {
        self.each().all(|branch| {
            let mailbox = &branch.ledger.mailbox;
            branch.in_transit == 0 || branch.in_transit < mailbox.window && !mailbox.is_busy()
        }) && self.count(Pace::Insisting) == 0
            && (self.count(Pace::Prompt) > usize::from(is_prompt) || self.count(Pace::Behind) == 0)
    }

    /// Changes a branch, or takes it out, and has senders look again if that may have made room.
    pub(super) fn change(&mut self, place: usize, change: impl FnOnce(&mut Option<Branch>)) {
        change(&mut self.0[place]);
        if self.each().any(|branch| branch.has_waiter) && self.has_room(false) {
            self.each().for_each(Branch::recall_senders);
        }
    }
}
