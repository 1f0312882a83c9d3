//! A completion's way: from being added, through waiting, to being called.

use super::store::{Completion, Completions, Milestone, Payload};
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::output::write::CLOSED;
use crate::channel::phases::Life;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::Context;
use crate::queue::Key;
use crate::sys::MAX_SLICES;

impl Connection<'_> {
    /// Whether its output holds a completion or a lent buffer.
    #[inline]
    pub(in crate::channel) fn has_completions(&self) -> bool {
        self.state.flags.any(Flags::HAS_COMPLETIONS)
    }

    /// What a wait ends with if the channel can no longer do what was asked.
    fn failure(&self) -> Error {
        let closed = Error::new(ErrorKind::Closed, "the channel was closed first");
        self.state.failure.map_or(closed, |errno| self.describe(errno).0)
    }

    /// Whether it has its share of the table. The last quarter of that is for channels with fewer
    /// than `least`, and a table that is small is not divided.
    pub(super) fn has_its_share(&self, least: u32) -> bool {
        let (Completions { table, lists }, capacity) =
            (&self.shared.completions, self.shared.config.marks());
        let count = lists.get(self.index as usize).map_or(0, |lists| lists.count);
        capacity >= 64 && count >= least && count + capacity / 4 >= capacity - table.len()
    }

    pub(in crate::channel) fn check_room_for_completion(&self) -> Result<()> {
        let text = match self.shared.completions.table.is_full() {
            _ if self.state.life == Life::Sealed => return Err(CLOSED),
            true => "too many completions and buffers wait: max_marks",
            false if self.has_its_share(4) => {
                "this channel has its share of completions: max_marks"
            }
            false => return Ok(()),
        };
        Err(Error::full(text, self.shared.config.marks()))
    }

    /// Its output, less the buffer or file that is being sent, since one may have any length.
    pub(in crate::channel) fn backlog(&self) -> usize {
        let Completions { table, lists } = &self.shared.completions;
        let unsent = |index: u32| table[index].payload.unsent();
        let first = || table.walk(lists[self.index as usize].output).find_map(unsent);
        self.state.queued() - (self.state.lent > 0).then(first).flatten().unwrap_or(0)
    }

    /// There must be room for it.
    pub(super) fn add_completion(&mut self, payload: Payload) {
        let (flags, failure) = (self.state.flags, self.failure());
        let completions = &mut self.shared.completions;
        let lists = completions.lists.reach(self.index);
        lists.count += 1;
        let is_lost = flags.any(Flags::DROPPED_WRITE)
            && matches!(payload, Payload::Callback(Milestone::Written, _));
        let has_failed = self.state.has_failed() || is_lost;
        let mut completion = Completion {
            after: 0,
            outcome: if has_failed { Err(failure) } else { Ok(()) },
            payload,
        };
        let list = match &completion.payload {
            Payload::Callback(Milestone::Closed, _) => &mut lists.parked,
            _ if has_failed => &mut lists.due,
            Payload::Callback(Milestone::Connected, _) if self.state.life.is_connecting() => {
                &mut lists.parked
            }
            Payload::Callback(Milestone::Connected, _) => &mut lists.due,
            Payload::Callback(..) if !self.state.has_output() => &mut lists.due,
            payload => {
                completion.after = self.state.output.len() - lists.covered as usize;
                lists.covered += completion.after as u32;
                if let Some(unsent) = payload.unsent() {
                    if !self.state.has_output() {
                        self.state.flags.insert(Flags::PROGRESSED);
                    }
                    self.state.lent += unsent;
                }
                &mut lists.output
            }
        };
        if let Ok(key) = completions.table.insert(completion) {
            list.push_back(completions.table.nodes(), key.index);
        }
        self.sync_completion_flags();
    }

    pub(super) fn sync_completion_flags(&mut self) {
        let lists = self.shared.completions.lists.reach(self.index);
        debug_assert!(lists.covered as usize <= self.state.output.len());
        self.state.flags.set(Flags::HAS_COMPLETIONS, !lists.output.is_empty());
        self.state.flags.set(Flags::COMPLETION_DUE, !lists.due.is_empty());
    }

    /// Makes the completions in the output due, since that is being discarded.
    pub(in crate::channel) fn fail_output_completions(&mut self) {
        let failure = Err(self.failure());
        let Completions { table, lists } = &mut self.shared.completions;
        let lists = &mut lists[self.index as usize];
        while let Some(index) = lists.output.pop_front(table.nodes()) {
            table[index].outcome = failure;
            lists.due.push_back(table.nodes(), index);
        }
        (lists.covered, self.state.lent) = (0, 0);
        self.sync_completion_flags();
    }

    /// Makes the completions that wait for `reached` due. `Closed` ends every other wait too.
    pub(in crate::channel) fn reach(&mut self, reached: Milestone) {
        if self.shared.completions.table.len() == 0 {
            return;
        }
        let (has_failed, failure) = (self.state.has_failed(), Err(self.failure()));
        let Completions { table, lists } = &mut self.shared.completions;
        let lists = lists.reach(self.index);
        let mut parked = core::mem::take(&mut lists.parked);
        while let Some(index) = parked.pop_front(table.nodes()) {
            let is_its_own =
                matches!(table[index].payload, Payload::Callback(one, _) if one == reached);
            table[index].outcome = if is_its_own && !has_failed { Ok(()) } else { failure };
            let is_due = is_its_own || reached == Milestone::Closed;
            if is_due { &mut lists.due } else { &mut lists.parked }.push_back(table.nodes(), index);
        }
        self.sync_completion_flags();
    }

    fn take_due(&mut self) -> Option<Completion> {
        let Completions { table, lists } = &mut self.shared.completions;
        let lists = &mut lists[self.index as usize];
        let due = lists.due.pop_front(table.nodes());
        lists.count -= u32::from(due.is_some());
        let completion = due.and_then(|due| table.remove(table.key(due)));
        self.sync_completion_flags();
        completion
    }
}

/// Calls the next completion that is due on the channel with this index. It first drops the buffers before
/// that, up to as many as one send takes.
pub(in crate::channel) fn complete_next(context: &mut Context<'_>, index: u32) -> Result<()> {
    let Some(mut channel) = Channel::listed(context, index) else { return Ok(()) };
    let mut connection = channel.connection();
    let mut due = core::iter::from_fn(|| connection.take_due()).take(MAX_SLICES);
    let completion = due.find(|it| matches!(it.payload, Payload::Callback(..)));
    let was_last = !connection.state.flags.any(Flags::COMPLETION_DUE);
    let Some(Completion { payload: Payload::Callback(_, mut callback), outcome, .. }) = completion
    else {
        return Ok(());
    };
    let result = callback.complete(context, index, outcome);
    if let Some(mut channel) = Channel::listed(context, index) {
        let flags = &mut channel.connection().state.flags;
        flags.set(
            Flags::CHAINED,
            was_last && flags.any(Flags::COMPLETION_DUE | Flags::HAS_COMPLETIONS),
        );
    }
    result
}

/// Removes a channel's completions whose futures have been dropped.
pub(super) fn free_abandoned(context: &mut Context<'_>, key: Key) {
    let Some(mut channel) = context.channel_by_key(key) else { return };
    let mut connection = channel.connection();
    let Completions { table, lists } = &mut connection.shared.completions;
    let lists = lists.reach(key.index);
    for list in [&mut lists.parked, &mut lists.output] {
        // The bytes before a completion that goes are counted by the next.
        let (mut old, mut carried) = (core::mem::take(list), 0);
        while let Some(index) = old.pop_front(table.nodes()) {
            carried += table[index].after;
            if matches!(&table[index].payload, Payload::Callback(_, one) if one.is_abandoned()) {
                table.remove(table.key(index));
                lists.count -= 1;
            } else {
                table[index].after = core::mem::take(&mut carried);
                list.push_back(table.nodes(), index);
            }
        }
        lists.covered -= carried as u32;
    }
    connection.sync_completion_flags();
}
