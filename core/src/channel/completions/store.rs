//! Where completions wait.
//!
//! One in a channel's output records how many pooled bytes lie between it and the one before, so
//! a channel that has none pays for none.

use core::ops::Range;

use crate::error::Result;
use crate::event_loop::{Context, Handle};
use crate::memory::{FixedVec, Inline, Memory, erasable, size_of_array, total};
use crate::queue::{List, SlotTable};
use crate::sys::{AnyFd, Outcome};

/// A point in a channel's life that you can wait for with [`Channel::when`](crate::Channel::when).
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Milestone {
    /// The connection is made. An accepted channel has reached this from the start.
    Connected,
    /// The kernel has taken everything that was written before now.
    Written,
    /// The channel has closed. The outcome is an error if it failed or was aborted.
    Closed,
}

/// A user's callback, or the promise of a future.
pub(super) trait Complete {
    /// `index` is that of its channel.
    fn complete(
        &mut self,
        context: &mut Context<'_>,
        index: u32,
        outcome: Result<()>,
    ) -> Result<()>;

    fn is_abandoned(&self) -> bool {
        false
    }
}

pub(in crate::channel) trait Bytes: AsRef<[u8]> {}
impl<B: AsRef<[u8]>> Bytes for B {}

/// A range of a file in a channel's output, with its platform erased.
pub(super) trait FileRange {
    fn left(&self) -> u64;
    fn advance(&self, sent: usize);
    /// One send: straight to `socket` if that is given, and otherwise through `write`. Bytes that are
    /// not cached are loaded first, by a job whose result goes to `handle`.
    fn send(
        &self,
        socket: Option<AnyFd<'_>>,
        write: &mut dyn FnMut(&[u8]) -> Outcome<usize>,
        handle: &Handle,
    ) -> Outcome<usize>;
    /// Takes the result of that job.
    fn end_load(&self, result: Result<Outcome<u64>>) -> Outcome<()>;
}

erasable!(FileRange);
erasable!(Complete);
erasable!(Bytes);

pub(super) enum Payload {
    Callback(Milestone, Inline<dyn Complete>),
    /// The range is what is left to send.
    Buffer(Range<usize>, Inline<dyn Bytes>),
    File(Inline<dyn FileRange>),
}

impl Payload {
    /// What it adds to its channel's queued bytes, unless it is a callback. A file can be longer
    /// than a `usize` counts, so what it adds has a ceiling.
    pub(super) fn unsent(&self) -> Option<usize> {
        match self {
            Self::Buffer(unsent, _) => Some(unsent.len()),
            Self::File(file) => Some(file.left().min(usize::MAX as u64 >> 8) as usize),
            Self::Callback(..) => None,
        }
    }

    /// Takes up to `sent` bytes off its front, and returns how many of them lie beyond it.
    pub(super) fn advance(&mut self, sent: usize) -> usize {
        let own = sent.min(self.unsent().unwrap_or(0));
        match self {
            Self::Buffer(unsent, _) => unsent.start += own,
            Self::File(file) => file.advance(own),
            Self::Callback(..) => {}
        }
        sent - own
    }
}

pub(super) struct Completion {
    /// The pooled bytes between the completion before and this one.
    pub(super) after: usize,
    pub(super) outcome: Result<()>,
    pub(super) payload: Payload,
}

/// One channel's completions.
#[derive(Clone, Copy, Default)]
pub(super) struct Lists {
    /// In the order of the output. `Flags::HAS_COMPLETIONS` says that this is not empty.
    pub(super) output: List,
    /// The sum of `after` over `output`.
    pub(super) covered: u32,
    /// How many there are on the three lists.
    pub(super) count: u32,
    /// Waiting for the connection or the close.
    pub(super) parked: List,
    /// To be called or dropped. `Flags::COMPLETION_DUE` says that this is not empty.
    pub(super) due: List,
}

pub(in crate::channel) struct Completions {
    pub(super) table: SlotTable<Completion>,
    pub(super) lists: FixedVec<Lists>,
}

impl Completions {
    pub(in crate::channel) const fn memory_size(channels: u32, capacity: u32) -> usize {
        let lists = size_of_array::<Lists>(channels as usize);
        total![SlotTable::<Completion>::memory_size(capacity), lists]
    }

    pub(in crate::channel) fn new(memory: &mut Memory, channels: u32, capacity: u32) -> Self {
        Self {
            table: SlotTable::new(memory, capacity),
            lists: FixedVec::new(memory, channels as usize),
        }
    }
}
