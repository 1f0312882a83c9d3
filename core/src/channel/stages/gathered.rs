//! One datagram, from the pieces that a pipeline's encoders write.

use crate::channel::api::Channel;
use crate::channel::connection::Connection;
use crate::channel::output::chunks::ByteQueue;
use crate::channel::output::write::CLOSED;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::join;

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
    /// Joins a queue on the stack. Only a datagram that needs a large frame pays for one.
    #[inline(never)]
    fn send_joined<const MAX: usize>(&mut self, queue: &ByteQueue) -> Result<()> {
        let mut room = [0; MAX];
        let joined = join(self.shared.chunks.slices(queue), &mut room);
        self.send_datagram(joined)
    }
}

impl Channel<'_> {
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
        match datagram.as_mut() {
            Some(datagram) => self.gather(datagram, bytes),
            None => self.write(bytes)?,
        }
        Ok(())
    }

    /// Adds a piece to a datagram. If there is no room for it, sending the datagram fails.
    fn gather(&mut self, datagram: &mut Gathered, piece: &[u8]) {
        let shared = self.connection().shared;
        let outcome = datagram.outcome.get_or_insert(Ok(()));
        if datagram.queue.len() + piece.len() > MAX_GATHERED {
            *outcome =
                Err(Error::new(ErrorKind::InvalidInput, "a message is too long for a datagram"));
        } else if piece.len() > shared.chunks.utmost_room(&datagram.queue) {
            let limit = shared.config.pool_chunks();
            *outcome = Err(Error::full("the output pool is used up: shared_chunks", limit));
        } else {
            shared.chunks.push(&mut datagram.queue, piece);
        }
    }

    /// Sends a datagram, unless it was given no piece.
    pub(crate) fn send_gathered(&mut self, datagram: &Gathered) -> Result<()> {
        let Some(outcome) = datagram.outcome else { return Ok(()) };
        outcome?;
        let mut connection = self.connection();
        match datagram.queue.len() {
            _ if connection.state.writes.are_closed() => Err(CLOSED),
            ..=2048 => connection.send_joined::<2048>(&datagram.queue),
            2049..=0x1_0000 => connection.send_joined::<0x1_0000>(&datagram.queue),
            _ => connection.send_joined::<MAX_GATHERED>(&datagram.queue),
        }
    }

    /// Frees a datagram's chunks.
    pub(crate) fn discard_gathered(&mut self, mut datagram: Gathered) {
        let len = datagram.queue.len();
        self.connection().shared.chunks.consume(&mut datagram.queue, len);
    }
}
