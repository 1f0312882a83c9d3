//! What users do with a group.

use super::mail::{Letter, Message};
use super::roster::{Branch, Branches, Pace, Roster};
use super::tables::{FEED, IS_PROMPT};
use crate::channel::api::Channel;
use crate::channel::handle::ChannelHandle;
use crate::channel::id::ChannelId;
use crate::channel::pressure::state::Wait;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::ChannelFuture;
use crate::memory::{FixedVec, Memory, check_capture, size_of_array, total};
use crate::queue::Key;
use crate::sync::{Lock, Rejected};

const BUSY: Error = Error::new(
    ErrorKind::Full,
    "a loop has too many of its groups' messages to deliver: wait for room",
);

/// Channels that each get every message that is written to the group. They can be on any loops, and any
/// thread can use the group. Clones are the same group.
///
/// A message is a buffer whose clones share its bytes, such as an `Arc<[u8]>` or a `&'static [u8]`. It
/// crosses to each loop once, and goes through each member's [handler](crate::Handler::write_message), and
/// so through its encoders and its transport. Members that are behind share one copy. Each member gets
/// one sender's messages in their order, but they are not ordered with that sender's direct writes.
///
/// Messages that are written one after another, as under a lock, reach every member in that order too.
///
/// A channel that is closed first gets what has been written to its groups so far, and then leaves them.
/// What becomes of a member that cannot keep up is its own [choice](crate::LagPolicy). Until it has caught up,
/// each of its messages costs a look at all the groups that it is in.
///
/// ```
/// use std::sync::Arc;
///
/// use bareloop::{Channel, ChannelGroup, Handler, Result, Server};
///
/// struct Member(ChannelGroup);
///
/// impl Handler for Member {
///     fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
///         channel.join(&self.0).map(drop)
///     }
///
///     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
///         channel.write_to_others(&self.0, Arc::<[u8]>::from(bytes))?;
///         Ok(())
///     }
/// }
///
/// let room = ChannelGroup::new(2)?;
/// let server = Server::bind("127.0.0.1:0")?.workers(2).serve(move || Member(room.clone()))?;
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Clone)]
pub struct ChannelGroup(Roster);

impl ChannelGroup {
    /// Makes an empty group, whose members can be on so many `loops`. Fails if there is no memory.
    #[cfg(feature = "alloc")]
    pub fn new(loops: u32) -> Result<Self> {
        Self::new_in(loops, &mut Memory::allocate(Self::memory_size(loops))?)
    }

    /// As `new`, in memory that you give. Fails if less than [`Self::memory_size`] of that is left.
    ///
    /// In memory that you give, a loop also needs [`max_memberships`](crate::ChannelConfig::max_memberships).
    pub fn new_in(loops: u32, memory: &mut Memory) -> Result<Self> {
        memory.require(Self::memory_size(loops))?;
        let branches = Branches(FixedVec::new(memory, loops as usize));
        Ok(Self(Roster::new(memory, Lock::new(branches))))
    }

    /// Returns the bytes that a group takes.
    pub const fn memory_size(loops: u32) -> usize {
        total![Roster::MEMORY_SIZE, size_of_array::<Option<Branch>>(loops as usize)]
    }

    /// Returns how many members it has.
    pub fn len(&self) -> usize {
        self.0.with(|all| {
            all.each().flat_map(|branch| branch.members).map(|count| count as usize).sum()
        })
    }

    /// Returns whether it has no member.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Writes a message to every member, and returns how many there are. In a handler, use
    /// [`Channel::write_to_all`], which also slows the sender when it should be.
    ///
    /// A sender that can wait should do so for [`Self::room`] after each message. If one goes on until a
    /// loop has no place for more, the message is handed back with `Full`, and no member gets it.
    pub fn write<B: AsRef<[u8]> + Clone + Send + 'static>(
        &self,
        message: B,
    ) -> Result<usize, Rejected<B>> {
        self.write_except(None, message)
    }

    fn write_except<B: AsRef<[u8]> + Clone + Send + 'static>(
        &self,
        except: Option<ChannelId>,
        message: B,
    ) -> Result<usize, Rejected<B>> {
        check_capture::<B>();
        self.post(Some(&message), except).map_err(|error| Rejected::new(message, error))
    }

    /// Closes each member, after the messages that have been written so far. Fails as [`Self::write`] does.
    pub fn close(&self) -> Result<()> {
        self.post(None, None).map(drop)
    }

    fn post(&self, message: Option<&dyn Message>, except: Option<ChannelId>) -> Result<usize> {
        let len = message.map_or(0, |message| message.as_ref().len());
        self.0.with(|all| {
            let reserved = all.each().take_while(|branch| branch.ledger.mailbox.reserve()).count();
            let (has_room, mut members) = (reserved == all.each().count(), 0);
            for branch in all.each().take(reserved) {
                let letter = has_room.then(|| Letter {
                    message: message.map(Message::share),
                    len,
                    except,
                    feed: branch.feed,
                    serial: 0,
                });
                branch.in_transit += letter.as_ref().map_or(0, Letter::postage);
                members += branch.members.iter().sum::<u32>() as usize;
                let serial = branch.ledger.mailbox.post(letter);
                branch.latest = if has_room { serial } else { branch.latest };
                branch.ledger.handle.notify();
            }
            has_room.then_some(members).ok_or(BUSY)
        })
    }

    /// Returns `None` if a sender may go on, and otherwise a future that completes when it may. It should
    /// wait while every member is behind, while one is that has chosen [`Wait`](crate::LagPolicy::Wait), or
    /// while a loop has many of the group's messages still to deliver.
    ///
    /// Fails as [`Handle::room`](crate::Handle::room) does.
    ///
    /// ```
    /// fn publish(group: &bareloop::ChannelGroup, news: &'static [u8]) -> bareloop::Result<()> {
    ///     group.write(news)?;
    ///     group.room()?.map_or(Ok(()), |mut room| room.wait(None))
    /// }
    /// ```
    pub fn room(&self) -> Result<Option<ChannelFuture>> {
        self.room_for(false).transpose()
    }

    fn room_for(&self, is_prompt: bool) -> Option<Result<ChannelFuture>> {
        let (ledger, feed) = self.0.with(|all| {
            (!all.has_room(is_prompt)).then_some(())?;
            all.each().next().map(|branch| (branch.ledger.clone(), branch.feed))
        })?;
        Some(ledger.handle.room_on(Key {
            index: feed.index | FEED | if is_prompt { IS_PROMPT } else { 0 },
            ..feed
        }))
    }
}

impl Channel<'_> {
    /// Joins a group, and gets what is written to it from now on. Returns whether it was not a member already.
    ///
    /// Fails with `Full` at [`max_memberships`](crate::ChannelConfig::max_memberships), or if the group has
    /// members on as many other loops as it was made for.
    pub fn join(&mut self, group: &ChannelGroup) -> Result<bool> {
        self.connection().join(&group.0)
    }

    /// Leaves a group, and gives up the messages that it has yet to get. Returns whether it was a member.
    pub fn leave(&mut self, group: &ChannelGroup) -> bool {
        let mut connection = self.connection();
        let was_member =
            connection.membership(&group.0).map(|member| connection.leave(member)).is_some();
        if connection.state.has_messages {
            connection.review_memberships();
        }
        was_member
    }

    /// Writes a message to every member of a group, as [`ChannelGroup::write`] does. If the group then has
    /// no [room](ChannelGroup::room), this channel is not read from until it has.
    pub fn write_to_all<B: AsRef<[u8]> + Clone + Send + 'static>(
        &mut self,
        group: &ChannelGroup,
        message: B,
    ) -> Result<usize, Rejected<B>> {
        group.write(message).inspect(|_| self.heed(group, false))
    }

    /// As [`Self::write_to_all`], but this channel itself is left out.
    pub fn write_to_others<B: AsRef<[u8]> + Clone + Send + 'static>(
        &mut self,
        group: &ChannelGroup,
        message: B,
    ) -> Result<usize, Rejected<B>> {
        let (id, connection) = (self.own_id(), self.connection());
        let pace = connection
            .membership(&group.0)
            .map(|member| connection.shared.groups.members[member].pace);
        let members = group.write_except(Some(id), message)?;
        self.heed(group, pace == Some(Pace::Prompt));
        Ok(members - usize::from(pace.is_some()))
    }

    fn heed(&mut self, group: &ChannelGroup, is_prompt: bool) {
        // A datagram socket serves other peers too, and one wait at a time is enough.
        let can_wait =
            !self.carries_datagrams() && self.host.peek(self.index).state.wait == Wait::Nothing;
        if let Some(room) = can_wait.then(|| group.room_for(is_prompt)).flatten() {
            self.wait_for(room);
        }
    }
}

impl ChannelHandle {
    /// Has the channel [join](Channel::join) a group. Fails as [`Self::post`] does. If the join itself fails,
    /// the peer is reset.
    pub fn join(&self, group: &ChannelGroup) -> Result<()> {
        let group = group.clone();
        Ok(self.post(move |channel| channel.join(&group).map(drop))?)
    }

    /// Has the channel [leave](Channel::leave) a group. Fails as [`Self::post`] does.
    pub fn leave(&self, group: &ChannelGroup) -> Result<()> {
        let group = group.clone();
        Ok(self.post(move |channel| _ = channel.leave(&group))?)
    }
}

impl core::fmt::Debug for ChannelGroup {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        out.debug_struct("ChannelGroup").field("len", &self.len()).finish()
    }
}

static_assertions::assert_impl_all!(ChannelGroup: Send, Sync);
