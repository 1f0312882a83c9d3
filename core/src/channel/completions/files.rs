//! Sending a range of a file, from its place in the output.
//!
//! While the pool loads a slice, the channel's output counts as starved: no event is awaited, and
//! the wait is not held against the peer.

use super::store::Payload;
use crate::channel::connection::Connection;
use crate::channel::state::Flags;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};

const STARVED: Errno = Errno::new(ErrorKind::OutOfMemory);

impl Connection<'_> {
    /// Whether a file waits in its output. A file holds a descriptor and a completion, however short
    /// its range is, so the handler is to write no more meanwhile.
    pub(in crate::channel) fn has_file(&self) -> bool {
        let completions = &self.shared.completions;
        self.has_completions()
            && (completions.table.walk(completions.lists[self.index as usize].output))
                .any(|index| matches!(completions.table[index].payload, Payload::File { .. }))
    }

    /// The place of the completion that no byte comes before, if that is a file.
    #[inline]
    pub(in crate::channel) fn leading_file(&self) -> Option<u32> {
        let completions = (self.has_completions()).then_some(&self.shared.completions)?;
        let index = completions.lists.get(self.index as usize)?.output.front()?;
        let completion = &completions.table[index];
        (completion.after == 0 && matches!(completion.payload, Payload::File { .. }))
            .then_some(index)
    }

    /// One send from the [leading file](Self::leading_file).
    pub(super) fn transmit_file(&mut self, index: u32) -> Outcome<usize> {
        let Payload::File { channel, is_loading, excerpt } =
            &self.shared.completions.table[index].payload
        else {
            unreachable!()
        };
        let moved = if *is_loading {
            return Err(STARVED);
        } else if self.state.flags.any(Flags::TRANSPORT_HAS_OUTPUT) {
            // It would take nothing new.
            return self.transmit(&[]);
        } else if self.has_transport() || self.is_pipe() {
            excerpt.copy(&mut |bytes| self.transmit(&[bytes]))
        } else {
            excerpt.send_to(self.fd)
        };
        if let Some(sent) = moved? {
            return Ok(sent);
        }
        match excerpt.start_load(&self.shared.ledger.handle, *channel) {
            Ok(()) => self.set_loading(index, true),
            Err(error) => excerpt.note_load(Err(error))?,
        }
        Err(STARVED)
    }

    pub(super) fn set_loading(&mut self, index: u32, on: bool) {
        if let Payload::File { is_loading, .. } = &mut self.shared.completions.table[index].payload
        {
            *is_loading = on;
        }
    }
}
