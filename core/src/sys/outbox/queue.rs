//! The datagrams of an outbox, which any thread may send.

use core::ops::Range;

use crate::error::ErrorKind;
use crate::memory::{FixedVec, Memory, Shared, size_of_array, total};
use crate::sync::Lock;
use crate::sys::{AnyFd, Envelope, Errno, MAX_DATAGRAMS, Outcome};

/// How many bytes can wait.
const SIZE: usize = 64 * 1024;

pub(super) type SharedQueue = Shared<Lock<Queue>>;

#[allow(dead_code, reason = "only std has an exit")]
pub(super) struct Queue {
    bytes: FixedVec<u8>,
    envelopes: FixedVec<Envelope>,
    /// The envelopes that are yet to be sent, and their bytes.
    unsent: (Range<usize>, Range<usize>),
    /// For the exit of the process: the number of their socket, and the next queue on its list.
    pub(super) socket: i32,
    pub(super) next: Option<SharedQueue>,
}

impl Queue {
    pub(super) const MEMORY_SIZE: usize =
        total![SIZE, size_of_array::<Envelope>(MAX_DATAGRAMS), SharedQueue::MEMORY_SIZE];

    pub(super) fn new(memory: &mut Memory) -> SharedQueue {
        let (bytes, envelopes) =
            (FixedVec::blank(memory, SIZE), FixedVec::new(memory, MAX_DATAGRAMS));
        let queue = Self { bytes, envelopes, unsent: (0..0, 0..0), socket: -1, next: None };
        Shared::new(memory, Lock::new(queue))
    }

    pub(super) fn len(&self) -> usize {
        self.unsent.0.len()
    }

    pub(super) fn has_room(&self, (count, bytes): (usize, usize)) -> bool {
        self.unsent.0.end + count <= MAX_DATAGRAMS && self.unsent.1.end + bytes <= SIZE
    }

    pub(super) fn push(&mut self, bytes: &[u8], request: &Envelope) {
        let ((envelopes, span), len) = (&mut self.unsent, bytes.len());
        self.bytes[span.end..][..len].copy_from_slice(bytes);
        let envelope = self.envelopes.reach(envelopes.end as u32);
        *envelope = *request;
        envelope.len = len;
        (envelopes.end, span.end) = (envelopes.end + 1, span.end + len);
    }

    pub(super) fn flush(
        &mut self,
        fd: AnyFd<'_>,
        mut judge: impl FnMut(Errno) -> Outcome<()>,
    ) -> Outcome<()> {
        let (envelopes, span) = &mut self.unsent;
        while let waiting @ [_, ..] = &self.envelopes[envelopes.clone()] {
            let count = match fd.send_datagrams(&self.bytes[span.clone()], waiting) {
                Ok(count) => count,
                Err(errno) if errno.kind == ErrorKind::Interrupted => 0,
                Err(errno) => judge(errno).map(|()| 1)?,
            };
            envelopes.start += count;
            span.start += waiting[..count].iter().map(|it| it.len).sum::<usize>();
        }
        self.unsent = (0..0, 0..0);
        Ok(())
    }
}
