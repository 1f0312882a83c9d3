//! Sending a range of a file, from its place in the output.

use super::store::{Completion, FileRange, Payload};
use crate::channel::connection::Connection;
use crate::channel::state::Flags;
use crate::sys::Outcome;

impl Connection<'_> {
    /// Whether a file waits in its output. A file holds a descriptor and a completion, however short
    /// its range is, so the handler is to write no more meanwhile.
    pub(in crate::channel) fn has_file(&self) -> bool {
        let completions = &self.shared.completions;
        self.has_completions()
            && (completions.table.walk(completions.lists[self.index as usize].output))
                .any(|index| matches!(completions.table[index].payload, Payload::File(_)))
    }

    /// The place of the file that no byte of its output comes before.
    #[inline]
    pub(in crate::channel) fn leading_file(&self) -> Option<u32> {
        self.find_leading_file().map(|(index, _)| index)
    }

    #[inline]
    pub(super) fn find_leading_file(&self) -> Option<(u32, &dyn FileRange)> {
        let completions = (self.has_completions()).then_some(&self.shared.completions)?;
        let index = completions.lists.get(self.index as usize)?.output.front()?;
        match &completions.table[index] {
            Completion { after: 0, payload: Payload::File(file), .. } => Some((index, &**file)),
            _ => None,
        }
    }

    pub(super) fn transmit_file(&self, file: &dyn FileRange) -> Outcome<usize> {
        if self.state.flags.any(Flags::TRANSPORT_HAS_OUTPUT) {
            // It would take nothing new.
            return self.transmit(&[]);
        }
        let socket = (!self.has_transport() && !self.status.kind.is_pipe()).then_some(self.fd);
        file.send(socket, &mut |bytes| self.transmit(&[bytes]), &self.shared.ledger.handle)
    }
}
