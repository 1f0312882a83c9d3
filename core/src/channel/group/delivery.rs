//! Giving a group's messages to its members' handlers.
//!
//! Invariant: a member gets the messages of all its groups in the order in which they came to its loop.

use super::mail::Letter;
use super::tables::Member;
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::pressure::state::LagPolicy;
use crate::error::Result;
use crate::event_loop::{Burst, Context};
use crate::queue::NIL;

/// A member gets up to this many short messages at once, which gather in a stage on the stack. A program
/// that has no heap may have little stack too.
const BURST: usize = if cfg!(feature = "alloc") { 16 } else { 1 };
const STAGE: usize = 256 * (BURST - 1);

/// Delivers the letters that have come to the loop so far. Returns the first error of any handler.
pub(in crate::channel) fn deliver_mail(context: &mut Context<'_>) -> Result<()> {
    let Some(mut any) = Channel::listed(context, NIL) else { return Ok(()) };
    let ledger = any.host.shared().ledger.clone();
    let (last, mut stage, mut outcome) = (ledger.mailbox.serial(), [0; STAGE], Ok(()));
    let room = any.host.shared().config.stage_size().min(stage.len());
    let stage = &mut stage[..room];
    let mut mail = core::iter::from_fn(|| ledger.mailbox.take(last)).fuse();
    while let letters @ [Some(_), ..] = &core::array::from_fn::<_, BURST, _>(|_| mail.next()) {
        let messages = letters.each_ref().map(|it| it.as_ref().map_or(&[][..], Letter::bytes));
        for (place, letter) in letters.iter().enumerate() {
            let Some(letter) = letter else { break };
            let end = place + 1 + followers(letter, &letters[place + 1..], stage.len());
            outcome = outcome.and(any.deliver_to_all(letter, &messages[place..end], stage));
        }
    }
    outcome
}

/// How many of the next letters are messages for the same members as `first`, and fit in `room` with it.
fn followers(first: &Letter, next: &[Option<Letter>], room: usize) -> usize {
    let mut len = first.len;
    let follows = |(letter, serial): &(&Letter, u64)| {
        len += letter.len;
        (letter.feed, letter.except, letter.serial) == (first.feed, first.except, *serial)
            && letter.message.is_some()
            && len <= room
    };
    next.iter().flatten().zip(first.serial + 1..).take_while(follows).count()
}

/// Gives a channel the messages that wait for it, for as long as it is writable.
pub(in crate::channel) fn deliver_waiting(context: &mut Context<'_>, index: u32) -> Result<()> {
    let Some(mut channel) = Channel::listed(context, index) else { return Ok(()) };
    while channel.is_ready_for_message() {
        let groups = &mut channel.host.shared().groups;
        let waiting = |member: &u32| groups.members[*member].cursor != NIL;
        let serial = |member: &u32| groups.waiting[groups.members[*member].cursor].letter.serial;
        let Some(member) = groups.memberships(index).filter(waiting).min_by_key(serial) else {
            break;
        };
        let letter = groups.waiting[groups.members[member].cursor].letter.share();
        groups.advance(member);
        channel.deliver(&letter, &mut Burst { messages: &[letter.bytes()], stage: &mut [] })?;
    }
    // The end of this step is to see that none is left.
    channel.connection().review_memberships();
    Ok(())
}

impl Channel<'_> {
    fn is_ready_for_message(&mut self) -> bool {
        let mut connection = self.connection();
        connection.note_congestion();
        connection.takes_messages() && connection.is_admitted()
    }

    /// This channel only stands for its loop, and is pointed at each member in turn. `messages` are those of
    /// the letter and its followers, which a member that is ready may take at the same time.
    fn deliver_to_all(
        &mut self,
        letter: &Letter,
        messages: &[&[u8]],
        stage: &mut [u8],
    ) -> Result<()> {
        let groups = &mut self.host.shared().groups;
        let Some(feed) = groups.feeds.get_mut(letter.feed) else { return Ok(()) };
        feed.change(|branch| branch.in_transit -= letter.postage());
        groups.next_member = feed.members.front();
        let (mut stored, mut outcome) = (None, Ok(()));
        while let groups = &mut self.host.shared().groups
            && let Some(member) = groups.next_member
        {
            groups.next_member =
                groups.members.after(groups.feeds[letter.feed.index].members, member);
            let Member { channel, since, until, .. } = &mut groups.members[member];
            if !(*since + 1..=*until).contains(&letter.serial) {
                continue;
            } else if letter.message.is_none() {
                *until = letter.serial;
            }
            self.index = *channel;
            self.host.touch(self.host.key(self.index));
            let state = self.host.peek(self.index).state;
            if letter.message.is_none() {
                self.connection().close();
            } else if !state.takes_output() && !state.has_messages {
            } else if !state.has_messages && self.is_ready_for_message() {
                outcome =
                    outcome.and(self.deliver_burst(member, letter, Burst { messages, stage }));
            } else {
                self.queue(member, letter, &mut stored);
            }
        }
        if let Some(feed) = self.host.shared().groups.feeds.get_mut(letter.feed) {
            feed.delivered = letter.serial;
        }
        let backlog = self.host.shared().config.backlog();
        while let groups = &self.host.shared().groups
            && let Some((member, channel)) = groups
                .furthest_behind(backlog, letter.serial)
                .map(|it| (it, groups.members[it].channel))
        {
            self.host.touch(self.host.key(channel));
            self.host.borrow(channel).pay(member);
        }
        outcome
    }

    /// Gives a member a letter, and notes how many of its followers the member has taken too.
    fn deliver_burst(&mut self, member: u32, letter: &Letter, mut burst: Burst<'_>) -> Result<()> {
        let count = burst.messages.len();
        if BURST == 1 || count == 1 || !self.host.peek(self.index).status.kind.is_stream() {
            return self.deliver(letter, &mut Burst { stage: &mut [], ..burst });
        }
        let key = self.host.shared().groups.members.key(member);
        let outcome = self.deliver(letter, &mut burst);
        // Its handler may have had it leave.
        if let Some(member) = self.host.shared().groups.members.get_mut(key) {
            member.since = letter.serial + (count - burst.messages.len()) as u64 - 1;
        }
        outcome
    }

    /// Has a member wait for a letter, which the first to do so has `stored`.
    fn queue(&mut self, member: u32, letter: &Letter, stored: &mut Option<crate::queue::Key>) {
        let mut connection = self.connection();
        let (most, groups) = (connection.shared.config.far_behind(), &mut connection.shared.groups);
        // An earlier member may have left, and so have freed it.
        let index = match stored.filter(|key| groups.waiting.get_mut(*key).is_some()) {
            Some(key) => key.index,
            None => groups.store(letter.share()),
        };
        *stored = Some(groups.waiting.key(index));
        groups.add_reader(index, member);
        connection.state.has_messages = true;
        while connection.state.policy == LagPolicy::Skip
            && connection.shared.groups.members[member].lag > most
            && connection.shared.groups.members[member].cursor != index
        {
            connection.pay(member);
        }
        let (index, shared) = (connection.index as usize, &connection.shared);
        if shared.groups.seats[index].lag > shared.config.max_lag() {
            connection.pay(member);
        }
        connection.review(member);
    }

    /// A member whose handler fails to write a message is reset, since it would have a hole.
    fn deliver(&mut self, letter: &Letter, burst: &mut Burst<'_>) -> Result<()> {
        let is_left_out = letter.except.is_some_and(|id| id == self.own_id());
        let Some(message) = letter.message.as_ref().filter(|_| !is_left_out) else { return Ok(()) };
        let shared = self.host.shared();
        shared.pressure.is_metered = true;
        shared.groups.delivering =
            (letter.len > shared.chunks.chunk_size()).then(|| message.share());
        let outcome = self.write_messages(burst);
        let mut connection = self.connection();
        (connection.shared.pressure.is_metered, connection.shared.groups.delivering) =
            (false, None);
        outcome.inspect_err(|_| connection.cut_short())
    }
}

impl Connection<'_> {
    /// As `offer`, but a large part of the message that a group is delivering is lent and not copied.
    pub(in crate::channel) fn offer_or_share(&mut self, bytes: &[u8]) -> Result<()> {
        let is_worth_it =
            bytes.len() > self.shared.chunks.chunk_size() && self.state.takes_output();
        let message = self.shared.groups.delivering.as_ref().filter(|_| is_worth_it);
        let part = message.and_then(|message| {
            let whole = (**message).as_ref().as_ptr_range();
            let start = bytes.as_ptr().addr().checked_sub(whole.start.addr())?;
            (bytes.as_ptr_range().end <= whole.end)
                .then(|| (start..start + bytes.len(), message.lend()))
        });
        match part.filter(|_| !self.is_datagram() && self.check_room_for_completion().is_ok()) {
            Some((range, buffer)) => self.add_buffer(range, buffer),
            None => self.offer(bytes, true)?,
        }
        Ok(())
    }
}
