//! A loop's datagrams that have been received or written, and wait so that they can share a call.
//!
//! One UDP socket at a time has the use of the buffers, and any other makes a call for each datagram.
//! Invariant: they change hands only while both are empty.

use core::mem::{replace, take};
use core::ops::Range;

use super::kind::Kind;
use super::status::Status;
use crate::address::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{FixedVec, Memory, size_of_array, total};
use crate::net::limit_buffers;
use crate::queue::NIL;
use crate::sys::{AnyFd, Envelope, Errno, Outbox, Outcome, send_datagram};

/// The most datagrams that one call receives, and the default where address space costs nothing.
pub(crate) const MAX_BATCH: u32 = 16;
/// Room for any UDP datagram.
const LARGEST: usize = 64 * 1024;
/// A reply that is longer may be too long for its link, which its writer is to hear at once.
const LONGEST_WAITING: usize = 1472;
/// Behind more than this in the kernel, a full outbox may find no room, which its writers are to hear too.
const MOST_BACKLOG: usize = 16 * 1024;

/// What a server's memory budget allows the datagram sockets of one table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DatagramBudget {
    /// How many more may be open.
    pub(crate) sockets: u32,
    /// The bytes of the kernel's buffers for each. Zero leaves them to the kernel.
    pub(crate) buffers: u32,
}

impl DatagramBudget {
    pub(crate) const UNLIMITED: Self = Self { sockets: crate::queue::MAX_SLOTS, buffers: 0 };

    pub(crate) fn check_room(self) -> Result<()> {
        let text = "the memory budget pays for no more datagram sockets: raise spare_datagrams";
        if self.sockets > 0 { Ok(()) } else { Err(Error::new(ErrorKind::Full, text)) }
    }

    /// Pays for a socket until it is [forgotten](Datagrams::forget). There must be room.
    pub(crate) fn admit(&mut self, fd: AnyFd<'_>) {
        self.sockets -= 1;
        limit_buffers(&*fd, self.buffers);
    }
}

/// What [`Datagrams::redirect`] has put aside.
pub(crate) struct Suspended {
    asker: u32,
    redirected: u32,
    request: Envelope,
}

pub(crate) struct Datagrams {
    pub(crate) budget: DatagramBudget,
    /// The index of the socket that has the buffers.
    owner: u32,
    inbox: FixedVec<u8>,
    received: FixedVec<Envelope>,
    unread: Range<usize>,
    outbox: Option<Outbox>,
    /// The socket whose datagram is being answered, and that datagram. An envelope is large, so it is lent.
    asker: u32,
    request: Envelope,
    is_answered: bool,
    /// How many replies the latest request to be answered has had, and their bytes.
    answer: (usize, usize),
    /// The socket whose writes go to a peer that the user has named. `request` then holds that peer.
    redirected: u32,
    /// A reply for which the kernel has no room is kept. Otherwise it fails.
    keeps_replies: bool,
    error: Option<Errno>,
}

impl Datagrams {
    pub(crate) const fn memory_size(batch: u32) -> usize {
        let (batch, outbox) = (batch as usize, if batch > 0 { Outbox::MEMORY_SIZE } else { 0 });
        total![batch * LARGEST, size_of_array::<Envelope>(batch), outbox]
    }

    pub(crate) fn new(
        memory: &mut Memory,
        batch: u32,
        budget: DatagramBudget,
        keeps_replies: bool,
    ) -> Self {
        Self {
            budget,
            owner: NIL,
            inbox: FixedVec::blank(memory, batch as usize * LARGEST),
            received: FixedVec::new(memory, batch as usize),
            unread: 0..0,
            outbox: (batch > 0).then(|| Outbox::new(memory)),
            asker: NIL,
            request: Envelope::default(),
            is_answered: false,
            answer: (0, 0),
            redirected: NIL,
            keeps_replies,
            error: None,
        }
    }

    /// Takes a socket's next datagram, which is being answered until [`Self::end_request`].
    pub(crate) fn receive(
        &mut self,
        (index, fd): (u32, AnyFd<'_>),
        buffer: &mut [u8],
    ) -> Outcome<&Envelope> {
        if index == self.owner {
            if self.unread.is_empty() {
                self.received.grow_to(self.received.capacity(), Envelope::default);
                self.unread = 0..fd.receive_datagrams(&mut self.inbox, &mut self.received)?;
            }
            let at = self.unread.next().unwrap_or(0);
            let len = self.received[at].len.min(buffer.len());
            buffer[..len].copy_from_slice(&self.inbox[at * LARGEST..][..len]);
            self.request = self.received[at];
            self.request.len = len;
        } else {
            self.request = fd.receive_datagram(buffer)?;
            let is_free =
                !self.inbox.is_empty() && self.unread.is_empty() && self.waiting_socket().is_none();
            if is_free && self.request.sender().ip().is_some() {
                self.owner = index;
            }
        }
        (self.asker, self.is_answered) = (index, false);
        Ok(&self.request)
    }

    pub(crate) fn has_unread(&self, index: u32) -> bool {
        index == self.owner && !self.unread.is_empty()
    }

    pub(crate) fn request(&self, index: u32) -> Option<&Envelope> {
        (index == self.asker).then_some(&self.request)
    }

    pub(crate) fn end_request(&mut self) {
        self.asker = NIL;
    }

    /// Names the peer of a socket's writes. No request is being answered until [`Self::resume`].
    pub(crate) fn redirect(&mut self, index: u32, peer: Address) -> Suspended {
        Suspended {
            asker: replace(&mut self.asker, NIL),
            redirected: replace(&mut self.redirected, index),
            request: replace(&mut self.request, Envelope { len: 0, peer: Some(peer) }),
        }
    }

    pub(crate) fn resume(&mut self, it: Suspended) {
        (self.asker, self.redirected, self.request) = (it.asker, it.redirected, it.request);
    }

    pub(crate) fn redirection(&self, index: u32) -> Option<Address> {
        self.request.peer.filter(|_| index == self.redirected)
    }

    /// Sends a datagram to `peer`, or on a connected socket.
    pub(crate) fn send(
        &mut self,
        (index, fd): (u32, AnyFd<'_>),
        status: Status,
        bytes: &[u8],
        peer: Option<&Address>,
    ) -> Outcome<()> {
        // The same peer may have asked earlier at another address.
        let local = peer.and_then(Address::local);
        let is_reply =
            |it: &Envelope| it.peer.as_ref() == peer && local.or(it.local()) == it.local();
        if self.request(index).is_some_and(is_reply) {
            return self.reply((index, fd), bytes);
        }
        self.make_way((index, fd))?;
        send_datagram(&*fd, status.is_wildcard(), bytes, peer)
    }

    /// Answers the socket's request. The reply waits for a [flush](Self::flush), unless it seems to be alone
    /// or the link is behind.
    pub(crate) fn reply(&mut self, (index, fd): (u32, AnyFd<'_>), bytes: &[u8]) -> Outcome<()> {
        debug_assert_eq!(index, self.asker);
        let is_first = !replace(&mut self.is_answered, true);
        // The kernel takes one peer's replies as one packet, so they begin where as many as last time would fit.
        let expected = if is_first { take(&mut self.answer) } else { (0, 0) };
        self.answer = (self.answer.0 + 1, self.answer.1 + bytes.len());
        let has_company = !is_first || !self.unread.is_empty() || self.waiting() > 0;
        let may_wait = index == self.owner && has_company && bytes.len() <= LONGEST_WAITING;
        if may_wait && self.waiting() > 0 && self.keep(fd, bytes, expected) {
            return Ok(());
        }
        self.make_way((index, fd))?;
        if may_wait && fd.datagram_backlog() <= MOST_BACKLOG && self.keep(fd, bytes, (0, 0)) {
            return Ok(());
        }
        fd.send_datagrams(bytes, &[Envelope { len: bytes.len(), ..self.request }]).map(drop)
    }

    fn keep(&mut self, fd: AnyFd<'_>, reply: &[u8], expected: (usize, usize)) -> bool {
        self.outbox.as_mut().is_some_and(|outbox| outbox.push(fd, reply, &self.request, expected))
    }

    /// A datagram that is sent at once must overtake no reply that waits.
    pub(crate) fn make_way(&mut self, (index, fd): (u32, AnyFd<'_>)) -> Outcome<()> {
        if self.waiting_socket() == Some(index) { self.flush(fd) } else { Ok(()) }
    }

    /// How many replies are waiting.
    #[inline]
    pub(crate) fn waiting(&self) -> usize {
        self.outbox.as_ref().map_or(0, Outbox::len)
    }

    /// The socket whose replies are waiting.
    #[inline]
    pub(crate) fn waiting_socket(&self) -> Option<u32> {
        (self.waiting() > 0).then_some(self.owner)
    }

    /// Sends the replies that wait. One that fails is left out. This fails only if some are kept.
    pub(crate) fn flush(&mut self, fd: AnyFd<'_>) -> Outcome<()> {
        self.send_waiting(fd, self.keeps_replies)
    }

    fn send_waiting(&mut self, fd: AnyFd<'_>, keeps_replies: bool) -> Outcome<()> {
        let Some(outbox) = &mut self.outbox else { return Ok(()) };
        outbox.flush(fd, |errno| {
            if errno.kind == ErrorKind::WouldBlock && keeps_replies {
                return Err(errno);
            }
            self.error = Some(errno);
            Ok(())
        })
    }

    /// Returns the last failure of a reply that had waited, once.
    #[inline]
    pub(crate) fn take_error(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), |errno| Err(errno.unsent()))
    }

    /// The socket is about to be closed.
    #[inline]
    pub(crate) fn forget(&mut self, (index, fd): (u32, AnyFd<'_>), kind: Kind) {
        self.budget.sockets += u32::from(kind == Kind::Datagram);
        if index == self.owner {
            _ = self.send_waiting(fd, false);
            (self.owner, self.unread) = (NIL, 0..0);
        }
        if index == self.asker {
            self.end_request();
        }
    }
}
