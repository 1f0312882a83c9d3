//! A loop's part of each group: its feed, the members, and the messages that some of those have yet to get.
//!
//! Invariant: a member that waits for a message also waits for every later one of its feed, up to its
//! `until`.

use super::mail::{Letter, Message};
use super::roster::{Branch, Pace, Roster};
use crate::channel::config::ChannelConfig;
use crate::channel::pressure::state::LagPolicy;
use crate::guard::guard;
use crate::memory::{FixedVec, Inline, Memory, size_of_array, total};
use crate::queue::{Key, List, MAX_SLOTS, NIL, SlotTable};

/// In the key that a wait for room has, these stand for a feed, and for a sender that is a prompt member.
pub(super) const FEED: u32 = MAX_SLOTS;
pub(super) const IS_PROMPT: u32 = MAX_SLOTS << 1;

pub(super) struct Feed {
    pub(super) roster: Roster,
    /// That of its loop in the roster.
    pub(super) place: usize,
    pub(super) members: List,
    pub(super) waiting: List,
    /// The serial of the last letter that its loop has delivered.
    pub(super) delivered: u64,
}

impl Feed {
    /// The serial of the last letter that has been written for it.
    pub(super) fn latest(&self) -> u64 {
        self.roster.with(|all| all.0[self.place].as_ref().map_or(0, |branch| branch.latest))
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Branch)) {
        self.roster.with(|all| all.change(self.place, |branch| _ = branch.as_mut().map(change)));
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let close =
            |branch: &mut Option<Branch>| _ = branch.take().map(|mut it| it.recall_senders());
        self.roster.with(|all| all.change(self.place, close));
    }
}

pub(super) struct Member {
    pub(super) channel: u32,
    pub(super) feed: u32,
    /// Its neighbours among its channel's memberships, or `NIL`.
    pub(super) previous: u32,
    pub(super) next: u32,
    /// The first message that it waits for, or `NIL`.
    pub(super) cursor: u32,
    /// The serial of the last letter before it joined, or of a later one that it has had without waiting.
    pub(super) since: u64,
    /// The serial of the last letter that it is to get, once its channel is closed.
    pub(super) until: u64,
    /// The weight of the messages that it waits for.
    pub(super) lag: usize,
    pub(super) pace: Pace,
    pub(super) policy: LagPolicy,
}

pub(super) struct Waiting {
    pub(super) letter: Letter,
    readers: u32,
}

/// A channel's part in all its groups.
#[derive(Default)]
pub(super) struct Seat {
    pub(super) first: Option<u32>,
    /// The sum of its memberships' lags.
    pub(super) lag: usize,
}

pub(in crate::channel) struct Groups {
    pub(super) feeds: SlotTable<Feed>,
    pub(super) members: SlotTable<Member>,
    pub(super) seats: FixedVec<Seat>,
    pub(super) waiting: SlotTable<Waiting>,
    /// The weight of what waits, and the most that may.
    weight: usize,
    max_weight: usize,
    /// What a message weighs beside its bytes, so that one channel cannot fill the table.
    tare: usize,
    /// The member that a delivery comes to next. A handler may make that one leave.
    pub(super) next_member: Option<u32>,
    /// The message that a member's handler is writing, if that is worth lending.
    pub(super) delivering: Option<Inline<dyn Message>>,
}

impl Groups {
    const fn messages(config: &ChannelConfig) -> u32 {
        if config.memberships() == 0 { 0 } else { config.group_messages }
    }

    pub(in crate::channel) const fn memory_size(config: &ChannelConfig) -> usize {
        total![
            SlotTable::<Feed>::memory_size(config.memberships()),
            SlotTable::<Member>::memory_size(config.memberships()),
            size_of_array::<Seat>(config.slots() as usize),
            SlotTable::<Waiting>::memory_size(Self::messages(config)),
        ]
    }

    pub(in crate::channel) fn new(memory: &mut Memory, config: &ChannelConfig) -> Self {
        Self {
            feeds: SlotTable::new(memory, config.memberships()),
            members: SlotTable::new(memory, config.memberships()),
            seats: FixedVec::new(memory, config.slots() as usize),
            waiting: SlotTable::new(memory, Self::messages(config)),
            weight: 0,
            max_weight: config.max_group_weight(),
            tare: config.max_lag().div_ceil(config.group_messages as usize - 2),
            next_member: None,
            delivering: None,
        }
    }

    /// The most that [`Self::release`] could give back.
    #[inline]
    pub(in crate::channel) fn spare_bytes(&self) -> usize {
        self.waiting.spare_bytes()
    }

    /// Calls `release` with the memory that waiting messages have used and no longer need.
    pub(in crate::channel) fn release(&mut self, release: impl FnOnce(&mut [u8])) {
        self.waiting.release(release);
    }

    pub(super) fn memberships(&self, channel: u32) -> impl Iterator<Item = u32> {
        core::iter::successors(
            self.seats.get(channel as usize).and_then(|seat| seat.first),
            |member| self.next_membership(*member),
        )
    }

    pub(super) fn next_membership(&self, member: u32) -> Option<u32> {
        Some(self.members[member].next).filter(|next| *next != NIL)
    }

    /// Whether a member has yet to get a letter that has been written for it.
    pub(super) fn lacks_letter(&self, member: u32) -> bool {
        let Member { feed, cursor, since, until, .. } = self.members[member];
        let feed = &self.feeds[feed];
        cursor != NIL || until.min(feed.latest()) > since.max(feed.delivered)
    }

    /// Whether what waits is more than this part of what may.
    pub(super) fn is_fuller_than(&self, part: u32) -> bool {
        self.weight > self.max_weight / part as usize
            || self.waiting.len() > (self.waiting.capacity() - 2) / part
    }

    /// Adds a message that has no reader yet, for which there is always room.
    pub(super) fn store(&mut self, letter: Letter) -> u32 {
        let feed = &mut self.feeds[letter.feed.index];
        self.weight += letter.len + self.tare;
        let Ok(Key { index, .. }) = self.waiting.insert(Waiting { letter, readers: 0 }) else {
            unreachable!()
        };
        feed.waiting.push_back(self.waiting.nodes(), index);
        index
    }

    /// Has a member wait for the last message of its feed too.
    pub(super) fn add_reader(&mut self, index: u32, member: u32) {
        let Member { channel, cursor, lag, .. } = &mut self.members[member];
        let weight = self.waiting[index].letter.len + self.tare;
        self.waiting[index].readers += 1;
        *cursor = if *cursor == NIL { index } else { *cursor };
        *lag += weight;
        self.seats[*channel as usize].lag += weight;
    }

    /// Moves a member past the message that it waits for.
    pub(super) fn advance(&mut self, member: u32) {
        let Member { channel, feed, cursor, until, lag, .. } = &mut self.members[member];
        let list = &mut self.feeds[*feed].waiting;
        let next = self.waiting.after(*list, *cursor);
        let next = next.filter(|next| self.waiting[*next].letter.serial <= *until);
        let index = core::mem::replace(cursor, next.unwrap_or(NIL));
        let weight = self.waiting[index].letter.len + self.tare;
        *lag -= weight;
        self.seats[*channel as usize].lag -= weight;
        self.waiting[index].readers -= 1;
        if self.waiting[index].readers == 0 {
            list.remove(self.waiting.nodes(), index);
            self.weight -= weight;
            _ = guard(|| self.waiting.remove(self.waiting.key(index)).map(drop));
        }
    }

    /// If too much waits, the member that is to pay: one that is beyond `backlog`, else one that may skip,
    /// and last of all one that senders wait for. Of several it is the furthest behind, in bytes times the
    /// letters up to `serial`. So a burst to one group does not count against its members as a stall does.
    pub(super) fn furthest_behind(&self, backlog: usize, serial: u64) -> Option<u32> {
        self.is_fuller_than(1).then_some(())?;
        let members = self.feeds.values().flat_map(|feed| self.members.walk(feed.members));
        members.filter(|member| self.members[*member].cursor != NIL).max_by_key(|member| {
            let Member { policy, cursor, lag, .. } = self.members[*member];
            let age = serial + 1 - self.waiting[cursor].letter.serial;
            let distance = age.saturating_mul(lag as u64);
            (lag > backlog, policy == LagPolicy::Skip, policy != LagPolicy::Wait, distance)
        })
    }

    /// Whether a sender's wait for room is over. If not, the sender is recalled when it may be.
    pub(in crate::channel) fn has_room(&mut self, key: Key) -> bool {
        let Some(feed) = self.feeds.get_mut(Key { index: key.index % FEED, ..key }) else {
            return true;
        };
        feed.roster.with(|all| {
            let has_room = all.has_room(key.index & IS_PROMPT != 0);
            all.0[feed.place].iter_mut().for_each(|branch| branch.has_waiter |= !has_room);
            has_room
        })
    }
}
