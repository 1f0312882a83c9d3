//! Sending output that has completions and lent buffers among its pooled bytes.

use super::store::Payload;
use crate::channel::connection::{Connection, SharedState};
use crate::channel::state::Flags;
use crate::error::ErrorKind;
use crate::guard::guard;
use crate::sys::{Errno, MAX_SLICES, Outcome};

impl Connection<'_> {
    pub(in crate::channel) fn send_with_buffers(&mut self) {
        let outcome = match self.find_leading_file() {
            Some((_, file)) => self.transmit_file(file),
            None => self.transmit_with_buffers(),
        };
        match outcome {
            Ok(sent) => self.pass_completions(sent),
            Err(errno) => self.send_failed(errno),
        }
        self.sync_completion_flags();
    }

    /// One vectored send of pooled bytes and buffers, in order, as far as the first file.
    fn transmit_with_buffers(&self) -> Outcome<usize> {
        let SharedState { completions, chunks, .. } = &*self.shared;
        let (mut slices, mut count) = ([&[][..]; MAX_SLICES], 0);
        let (mut pooled, mut piece, mut owed) = (chunks.slices(&self.state.output), &[][..], 0);
        let waiting = completions
            .table
            .walk(completions.lists[self.index as usize].output)
            .map(|index| Some(&completions.table[index]));
        let mut precedes_file = false;
        for completion in waiting.chain([None]) {
            owed += completion.map_or(self.state.output.len(), |completion| completion.after);
            let buffer = match completion.map(|completion| &completion.payload) {
                Some(Payload::Callback(..)) => continue,
                Some(Payload::Buffer(unsent, buffer)) => {
                    guard(|| (**buffer).as_ref().get(unsent.clone())).ok().flatten()
                }
                Some(Payload::File(_)) => {
                    precedes_file = true;
                    Some(&[][..])
                }
                None => Some(&[][..]),
            };
            // The buffer has panicked, or is shorter than it was.
            let Some(buffer) = buffer else { return Err(Errno::new(ErrorKind::InvalidInput)) };
            while owed > 0 && count < MAX_SLICES {
                let Some(next) = (if piece.is_empty() { pooled.next() } else { Some(piece) })
                else {
                    break;
                };
                (slices[count], piece) = next.split_at(next.len().min(owed));
                owed -= slices[count].len();
                count += 1;
            }
            if count == MAX_SLICES || precedes_file {
                break;
            }
            // BSD refuses a send of 2 GiB or more.
            slices[count] = &buffer[..buffer.len().min(1 << 26)];
            count += usize::from(!buffer.is_empty());
            if buffer.len() > 1 << 26 || count == MAX_SLICES {
                break;
            }
        }
        match &slices[..count] {
            [] => Ok(0),
            // A file's header then shares a segment with the start of the file.
            header if precedes_file && !self.has_transport() && !self.status.kind.is_pipe() => {
                self.fd.send_before_more(header)
            }
            slices => self.transmit(slices),
        }
    }

    /// Takes `sent` bytes off the output, and makes the completions that they pass due.
    fn pass_completions(&mut self, mut sent: usize) {
        let SharedState { completions, chunks, .. } = &mut *self.shared;
        let lists = &mut completions.lists[self.index as usize];
        if sent > 0 {
            self.state.flags.insert(Flags::PROGRESSED);
        }
        while let Some(index) = lists.output.front() {
            let completion = &mut completions.table[index];
            let pooled = sent.min(completion.after);
            chunks.consume(&mut self.state.output, pooled);
            (completion.after, lists.covered, sent) =
                (completion.after - pooled, lists.covered - pooled as u32, sent - pooled);
            if let Some(before) = completion.payload.unsent() {
                sent = completion.payload.advance(sent);
                let unsent = completion.payload.unsent().unwrap_or(0);
                self.state.lent -= before - unsent;
                if unsent > 0 {
                    break;
                }
            }
            if completion.after > 0 {
                break;
            }
            lists.output.remove(completions.table.nodes(), index);
            lists.due.push_back(completions.table.nodes(), index);
        }
        chunks.consume(&mut self.state.output, sent);
    }
}
