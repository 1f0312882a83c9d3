//! What is different on a datagram channel: each read has a sender, and a write is not queued.

use crate::address::{Address, ToAddress};
use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::output::chunks::ByteQueue;
use crate::channel::output::write::CLOSED;
use crate::channel::state::Flags;
use crate::error::{Error, ErrorKind, Result};
use crate::io::Kind;
use crate::sys::{During, Outcome};
use crate::usage::ADOPTIONS;

/// A datagram that is being written in pieces. They wait in chunks, of which a datagram channel
/// has no other need.
pub struct Gathered {
    queue: ByteQueue,
    /// `None` until there is a piece, since an empty datagram is not the same as none.
    outcome: Option<Result<()>>,
}

impl Gathered {
    pub(crate) const EMPTY: Self = Self { queue: ByteQueue::EMPTY, outcome: None };
}

/// More than UDP allows, and than Linux allows a Unix socket by default.
const MAX_GATHERED: usize = 256 * 1024;

impl Connection<'_> {
    /// Sets up a new channel, if it is a datagram channel.
    pub(in crate::channel) fn prepare_for_datagrams(&mut self) {
        if self.is_datagram() {
            self.state.flags.insert(Flags::LAST_INPUT);
            self.state.flags.set(Flags::HAS_PEER, self.fd.has_peer().is_ok());
        }
    }

    pub(super) fn receive_datagram(&mut self, buffer: &mut [u8]) -> Outcome<usize> {
        let (len, sender) = self.fd.receive_from(buffer)?;
        self.commons.sender = Some((self.index, sender));
        Ok(len)
    }

    pub(in crate::channel) fn send_datagram(&mut self, bytes: &[u8]) -> Result<()> {
        let sender = self.commons.sender.filter(|sender| sender.0 == self.index);
        // BSD refuses an address on a connected socket, whose only sender is its peer anyway.
        let sent = match sender.filter(|_| !self.state.flags.any(Flags::HAS_PEER)) {
            Some((_, sender)) => self.fd.send_to(bytes, &sender),
            None => self.fd.send(bytes),
        };
        sent.map(drop).during("send a datagram")
    }

    /// Joins a queue on the stack. Only a datagram that needs a large frame pays for one.
    #[inline(never)]
    fn send_joined<const MAX: usize>(&mut self, queue: &ByteQueue) -> Result<()> {
        let (mut joined, mut len) = ([0; MAX], 0);
        for slice in self.commons.chunks.slices(queue) {
            joined[len..][..slice.len()].copy_from_slice(slice);
            len += slice.len();
        }
        self.send_datagram(&joined[..len])
    }
}

impl Channel<'_> {
    /// False in a program that has no datagram channel, which then does not link their code.
    #[inline(always)]
    pub(crate) fn may_carry_datagrams() -> bool {
        ADOPTIONS.is_noted()
    }

    #[inline(always)]
    pub(crate) fn carries_datagrams(&self) -> bool {
        // Only a stream has a stage.
        ADOPTIONS.is_noted()
            && self.stage.is_empty()
            && self.host.peek(self.index).status.kind == Kind::Datagram
    }

    /// As [`Self::write`], unless there is a datagram to add to. Only a stream has a stage, so the
    /// usual write need not ask.
    #[inline(always)]
    pub(crate) fn write_or_gather(
        &mut self,
        bytes: &[u8],
        datagram: &mut Option<Gathered>,
    ) -> Result<()> {
        match self.stage.get_mut(self.staged..self.staged.wrapping_add(bytes.len())) {
            Some(place) if !bytes.is_empty() => {
                place.copy_from_slice(bytes);
                self.staged += bytes.len();
                Ok(())
            }
            _ => self.write_or_gather_unstaged(bytes, datagram),
        }
    }

    #[inline(never)]
    fn write_or_gather_unstaged(
        &mut self,
        bytes: &[u8],
        datagram: &mut Option<Gathered>,
    ) -> Result<()> {
        match datagram.as_mut().filter(|_| ADOPTIONS.is_noted()) {
            Some(datagram) => self.gather(datagram, bytes),
            None => self.write(bytes)?,
        }
        Ok(())
    }

    /// Adds a piece to a datagram. If there is no room for it, sending the datagram fails.
    fn gather(&mut self, datagram: &mut Gathered, piece: &[u8]) {
        let commons = self.connection().commons;
        let outcome = datagram.outcome.get_or_insert(Ok(()));
        if datagram.queue.len() + piece.len() > MAX_GATHERED {
            *outcome =
                Err(Error::new(ErrorKind::InvalidInput, "a message is too long for a datagram"));
        } else if piece.len() > commons.chunks.utmost_room(&datagram.queue) {
            let limit = commons.config.pool_chunks();
            *outcome = Err(Error::full("the output pool is used up: shared_chunks", limit));
        } else {
            commons.chunks.push(&mut datagram.queue, piece);
        }
    }

    /// Sends a datagram, unless it was given no piece.
    pub(crate) fn send_gathered(&mut self, datagram: &Gathered) -> Result<()> {
        let Some(outcome) = datagram.outcome else { return Ok(()) };
        outcome?;
        let mut connection = self.connection();
        match datagram.queue.len() {
            _ if connection.state.flags.any(Flags::OUTPUT_CLOSED) => Err(CLOSED),
            ..=2048 => connection.send_joined::<2048>(&datagram.queue),
            2049..=0x1_0000 => connection.send_joined::<0x1_0000>(&datagram.queue),
            _ => connection.send_joined::<MAX_GATHERED>(&datagram.queue),
        }
    }

    /// Frees a datagram's chunks.
    pub(crate) fn discard_gathered(&mut self, mut datagram: Gathered) {
        let len = datagram.queue.len();
        self.connection().commons.chunks.consume(&mut datagram.queue, len);
    }

    /// Returns who sent the datagram that [`Handler::read`](crate::Handler::read) is handling.
    /// Returns `None` outside that call, and on a channel that is not a datagram socket.
    pub fn sender(&self) -> Option<Address> {
        let (index, sender) = self.host.peek(self.index).commons.sender?;
        (index == self.index).then_some(sender)
    }

    /// Sends one datagram to `address` at once. Fails with `WouldBlock` if the kernel has no room
    /// for it, `InvalidInput` if this is not a datagram channel, and `Closed` after a close.
    pub fn send_to(&mut self, bytes: &[u8], address: impl ToAddress) -> Result<()> {
        let connection = self.connection();
        if !connection.is_datagram() {
            return Err(Error::invalid("only a datagram channel can send to an address"));
        } else if connection.state.flags.any(Flags::OUTPUT_CLOSED) {
            return Err(CLOSED);
        }
        connection.fd.send_to(bytes, &address.to_address()?).map(drop).during("send a datagram")
    }
}
