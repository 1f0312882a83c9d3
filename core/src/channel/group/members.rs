//! Joining and leaving a group, and what becomes of a member that is behind.

use super::roster::{Branch, Pace, Roster};
use super::tables::{Feed, Member};
use crate::channel::connection::{Connection, SharedState};
use crate::channel::phases::Writes;
use crate::channel::pressure::state::{Hold, LagPolicy};
use crate::channel::state::Flags;
use crate::error::{Error, Result};
use crate::observe::Shortage;
use crate::queue::{List, NIL};

impl Connection<'_> {
    /// A membership is in its channel's list and in its feed's, so the shorter of them ends the search.
    pub(super) fn membership(&self, roster: &Roster) -> Option<u32> {
        let SharedState { groups, ledger, .. } = &*self.shared;
        let feed = roster.with(|all| Some(all.each().find(|it| it.is_of(ledger))?.feed.index))?;
        let pairs =
            groups.memberships(self.index).zip(groups.members.walk(groups.feeds[feed].members));
        pairs.flat_map(<[u32; 2]>::from).find(|member| {
            (groups.members[*member].channel, groups.members[*member].feed) == (self.index, feed)
        })
    }

    /// Returns whether it was not a member already.
    pub(super) fn join(&mut self, roster: &Roster) -> Result<bool> {
        if self.membership(roster).is_some() {
            return Ok(false);
        }
        let SharedState { groups, ledger, .. } = &mut *self.shared;
        if groups.members.is_full() {
            return Err(Error::full(
                "too many channels are in groups: max_memberships",
                groups.members.len(),
            ));
        }
        let (feed, since) = roster.with(|all| {
            let place = all
                .0
                .iter()
                .position(|place| place.as_ref().is_some_and(|it| it.is_of(ledger)))
                .or_else(|| all.0.iter().position(Option::is_none))
                .unwrap_or(all.0.len());
            if place == all.0.capacity() {
                return Err(Error::full(
                    "a group has members on too many loops: its limit",
                    place as u32,
                ));
            }
            let branch = all.0.reach(place as u32).get_or_insert_with(|| {
                // There are no more feeds than members.
                let feed = Feed {
                    roster: roster.clone(),
                    place,
                    members: List::default(),
                    waiting: List::default(),
                    delivered: 0,
                };
                let Ok(feed) = groups.feeds.insert(feed) else { unreachable!() };
                Branch {
                    ledger: ledger.clone(),
                    feed,
                    members: [0; 4],
                    in_transit: 0,
                    latest: 0,
                    has_waiter: false,
                }
            });
            let feed = branch.feed.index;
            all.change(place, |branch| {
                branch.iter_mut().for_each(|it| it.members[Pace::Prompt as usize] += 1)
            });
            Ok((feed, ledger.mailbox.serial()))
        })?;
        let next = groups.seats.reach(self.index).first.unwrap_or(NIL);
        let member = Member {
            channel: self.index,
            feed,
            previous: NIL,
            next,
            cursor: NIL,
            since,
            until: if self.state.writes == Writes::Open { u64::MAX } else { 0 },
            lag: 0,
            pace: Pace::Prompt,
            policy: self.state.policy,
        };
        let Ok(key) = groups.members.insert(member) else { unreachable!() };
        groups.feeds[feed].members.push_back(groups.members.nodes(), key.index);
        if let Some(next) = groups.seats[self.index as usize].first.replace(key.index) {
            groups.members[next].previous = key.index;
        }
        Ok(true)
    }

    pub(super) fn leave(&mut self, member: u32) {
        self.pass_over(member);
        let groups = &mut self.shared.groups;
        let Member { feed, previous, next, pace, .. } = groups.members[member];
        match previous {
            NIL => groups.seats[self.index as usize].first = groups.next_membership(member),
            _ => groups.members[previous].next = next,
        }
        if next != NIL {
            groups.members[next].previous = previous;
        }
        if groups.next_member == Some(member) {
            groups.next_member = groups.members.after(groups.feeds[feed].members, member);
        }
        groups.feeds[feed].members.remove(groups.members.nodes(), member);
        groups.members.remove(groups.members.key(member));
        groups.feeds[feed].change(|branch| branch.members[pace as usize] -= 1);
        if groups.feeds[feed].members.is_empty() {
            groups.feeds.remove(groups.feeds.key(feed));
        }
    }

    pub(in crate::channel) fn leave_groups(&mut self) {
        while let Some(member) = { self.shared.groups.memberships(self.index).next() } {
            self.leave(member);
        }
    }

    /// Gives up every message that a member waits for.
    fn pass_over(&mut self, member: u32) {
        while self.shared.groups.members[member].cursor != NIL {
            self.shared.groups.advance(member);
        }
    }

    /// Whether something has been written for it to one of its groups that it has yet to get.
    pub(in crate::channel) fn lacks_messages(&self) -> bool {
        self.shared.groups.memberships(self.index).any(|it| self.shared.groups.lacks_letter(it))
    }

    /// Has it get nothing that is written to its groups from now on.
    pub(in crate::channel) fn mark_last_messages(&mut self) {
        let groups = &mut self.shared.groups;
        let mut next = groups.memberships(self.index).next();
        while let Some(member) = next {
            next = groups.next_membership(member);
            let Member { until, feed, .. } = &mut groups.members[member];
            *until = groups.feeds[*feed].latest().min(*until);
        }
    }

    /// Whether its handler may be given a message now.
    pub(in crate::channel) fn takes_messages(&self) -> bool {
        !self.state.life.is_connecting()
            && self.state.takes_output()
            && !self.state.flags.any(Flags::NEW)
            && self.state.writability.is_writable()
    }

    /// Has a member that is too far behind skip a message if it has chosen that, and cuts it if not.
    pub(super) fn pay(&mut self, member: u32) {
        if self.state.policy == LagPolicy::Skip {
            self.shared.groups.advance(member);
            self.skip_message();
        } else {
            self.cut(Shortage::PeerOutput);
            self.review_memberships();
        }
    }

    /// Tells senders how a member fares, if that has changed.
    pub(super) fn review(&mut self, member: u32) {
        if !self.state.takes_output() {
            self.pass_over(member);
        }
        let SharedState { groups, config, .. } = &*self.shared;
        // The rest is for what senders write before they are stopped.
        let most = if groups.is_fuller_than(4) { 0 } else { config.far_behind() };
        let (lag, is_behind) =
            (groups.members[member].lag, groups.seats[self.index as usize].lag > most);
        let pace = match self.state.policy {
            _ if self.state.writes == Writes::Ending => Pace::Ignored,
            // One that skips never gets further behind than that.
            LagPolicy::Skip if lag > 0 => Pace::Ignored,
            _ if !is_behind => Pace::Prompt,
            LagPolicy::Wait => Pace::Insisting,
            _ if self.state.hold == Hold::Stalled => Pace::Ignored,
            _ => Pace::Behind,
        };
        if let Pace::Behind | Pace::Insisting = pace {
            self.hold_up(if pace == Pace::Insisting { Hold::Work } else { Hold::Writers });
        }
        let groups = &mut self.shared.groups;
        groups.members[member].policy = self.state.policy;
        let old = core::mem::replace(&mut groups.members[member].pace, pace);
        if old != pace {
            groups.feeds[groups.members[member].feed].change(|Branch { members, .. }| {
                members[old as usize] -= 1;
                members[pace as usize] += 1;
            });
        }
    }

    pub(in crate::channel) fn review_memberships(&mut self) {
        let mut next = self.shared.groups.memberships(self.index).next();
        self.state.has_messages = false;
        while let Some(member) = next {
            self.review(member);
            self.state.has_messages |= self.shared.groups.members[member].cursor != NIL;
            next = self.shared.groups.next_membership(member);
        }
    }
}
