//! Input that a handler has kept for later, such as the start of a frame.
//!
//! A channel holds a buffer only while it keeps something, and there is one in reserve for every
//! channel. If `MAX_KEPT` is large, the reserves are small, and a channel that outgrows its own
//! moves to one of a few shared buffers of the full size. So whoever has one can finish its frame,
//! and partial frames cannot deadlock.
//!
//! New input is read in behind what is kept, so bytes that arrive early are not copied again with
//! each later read.

use core::ops::Range;

use crate::channel::buffers::{Buffers, Extent};
use crate::memory::{FixedVec, Memory, size_of_array, total};

#[derive(Clone, Default)]
pub(in crate::channel) struct Holding {
    pub(in crate::channel) buffer: u32,
    pub(in crate::channel) is_shared: bool,
    /// How many segments the buffer is divided among a pipeline's stages into, or zero.
    pub(in crate::channel) segments: u8,
    /// Within the buffer. It is empty if the channel holds none.
    pub(in crate::channel) range: Range<usize>,
}

pub(in crate::channel) struct PartialInput {
    /// The reserves, and then the shared ones. The link of one that is divided among a pipeline's stages says how
    /// much of it is unseen input.
    pub(in crate::channel) buffers: [Buffers; 2],
    pub(in crate::channel) holdings: FixedVec<Holding>,
    /// The most to read into each kind. It is their size, unless they get divided.
    pub(in crate::channel) read_limits: [usize; 2],
    /// Some channel is waiting for a shared buffer.
    pub(in crate::channel) has_waiters: bool,
}

/// Whether a callback can borrow its channel's buffer.
pub(in crate::channel) enum Lender<'a> {
    /// The handler keeps nothing.
    Absent,
    /// A pipeline has borrowed it. The flag says whether it held any input then.
    Lent(bool),
    Free(&'a mut PartialInput),
    /// As `Free`, in a read that is made because the channel is reading again.
    Replaying(&'a mut PartialInput),
    /// The input that is being delivered lies in the buffer.
    InUse,
    /// As `InUse`, and the input is to come again with the buffer in so many segments.
    Asked(u8),
}

impl<'a> Lender<'a> {
    #[inline(always)]
    pub(in crate::channel) fn new(partial_input: &'a mut PartialInput, max_kept: usize) -> Self {
        if max_kept > 0 { Self::Free(partial_input) } else { Self::Absent }
    }
}

impl PartialInput {
    /// There is a reserve for each channel, unless its handler keeps nothing.
    pub(in crate::channel) const fn memory_size([reserves, shared]: [Extent; 2]) -> usize {
        let holdings = size_of_array::<Holding>(reserves.0 as usize);
        total![Buffers::memory_size(reserves), Buffers::memory_size(shared), holdings]
    }

    #[inline(always)]
    pub(in crate::channel) fn new(memory: &mut Memory, [reserves, shared]: [Extent; 2]) -> Self {
        let buffers = [Buffers::new(memory, reserves), Buffers::new(memory, shared)];
        let holdings = FixedVec::new(memory, reserves.0 as usize);
        let read_limits = [reserves.1, shared.1];
        Self { buffers, holdings, read_limits, has_waiters: false }
    }

    #[inline]
    pub(in crate::channel) fn len(&self, channel: u32) -> usize {
        self.holdings.get(channel as usize).map_or(0, |holding| holding.range.len())
    }

    /// How much a channel keeps in a shared buffer.
    pub(in crate::channel) fn len_in_shared(&self, channel: u32) -> usize {
        let holding = self.holdings.get(channel as usize).filter(|holding| holding.is_shared);
        holding.map_or(0, |holding| holding.range.len())
    }

    pub(in crate::channel) fn has_free_shared(&self) -> bool {
        self.buffers[1].has_free()
    }

    /// The most that a channel which keeps nothing may read, so that it could keep all of that.
    #[inline]
    pub(in crate::channel) fn fresh_limit(&self) -> usize {
        self.read_limits[usize::from(self.has_free_shared() && !self.has_waiters)]
    }

    /// The most to read behind what is kept. While others wait, that is so little that whatever
    /// follows the end of a frame fits in a reserve again.
    pub(in crate::channel) fn further_limit(&self) -> usize {
        if self.has_waiters { self.buffers[0].size / 2 } else { usize::MAX }
    }

    /// Whether a channel's buffer is full, and then whether there is a larger kind.
    pub(in crate::channel) fn is_full(&self, channel: u32) -> Option<bool> {
        let Holding { is_shared, range, .. } = &self.holdings[channel as usize];
        let size = self.buffers[usize::from(*is_shared)].size;
        (range.len() == size).then_some(size < self.buffers[1].size)
    }

    /// Moves what a channel keeps to a buffer of the other kind, of which one must be free.
    pub(in crate::channel) fn change_buffer(&mut self, channel: u32) {
        let (Holding { buffer, is_shared, range, .. }, [reserves, shared]) =
            (&mut self.holdings[channel as usize], &mut self.buffers);
        let (from, to) = if *is_shared { (shared, reserves) } else { (reserves, shared) };
        let moved = to.fill(&from.get(*buffer)[range.clone()]);
        to.links[moved as usize] = from.links[*buffer as usize];
        from.give(core::mem::replace(buffer, moved));
        (*is_shared, *range) = (!*is_shared, 0..range.len());
    }

    /// The buffer of a channel that keeps something, with the kept bytes moved to its front.
    pub(in crate::channel) fn compact(&mut self, channel: u32) -> &mut [u8] {
        let holding = &mut self.holdings[channel as usize];
        let buffer = self.buffers[usize::from(holding.is_shared)].get(holding.buffer);
        if holding.range.start > 0 {
            buffer.copy_within(holding.range.clone(), 0);
            holding.range = 0..holding.range.len();
        }
        buffer
    }

    /// What is kept, together with `added` bytes that were read in behind it.
    pub(in crate::channel) fn extend(&mut self, channel: u32, added: usize) -> &[u8] {
        let holding = &mut self.holdings[channel as usize];
        holding.range.end += added;
        &self.buffers[usize::from(holding.is_shared)].get(holding.buffer)[holding.range.clone()]
    }

    /// How much of a divided buffer is unseen input.
    pub(in crate::channel) fn unseen(&mut self, channel: u32) -> &mut u32 {
        let Holding { buffer, is_shared, .. } = self.holdings[channel as usize];
        &mut self.buffers[usize::from(is_shared)].links[buffer as usize]
    }

    /// Divides what a channel keeps, all of which counts as unseen.
    pub(in crate::channel) fn divide(&mut self, channel: u32, segments: u8) {
        let len = self.len(channel);
        if len > 0 {
            self.holdings[channel as usize].segments = segments;
            *self.unseen(channel) = len as u32;
        }
    }

    /// Keeps only the last `len` bytes of what is kept.
    pub(in crate::channel) fn retain(&mut self, channel: u32, len: usize) {
        let holding = self.holdings.get_mut(channel as usize);
        let Some(holding) = holding.filter(|holding| !holding.range.is_empty()) else { return };
        holding.range.start = holding.range.end - len;
        if len == 0 {
            holding.segments = 0;
            self.buffers[usize::from(holding.is_shared)].give(holding.buffer);
        } else if holding.is_shared && len <= self.buffers[0].size / 2 {
            self.change_buffer(channel);
        }
    }

    /// Starts to keep `bytes`, which are not empty, for a channel that keeps nothing.
    pub(in crate::channel) fn store(&mut self, channel: u32, bytes: &[u8]) {
        debug_assert!(self.len(channel) == 0 && !bytes.is_empty());
        let is_shared = bytes.len() > self.buffers[0].size;
        let buffer = self.buffers[usize::from(is_shared)].fill(bytes);
        *self.holdings.reach(channel) =
            Holding { buffer, is_shared, segments: 0, range: 0..bytes.len() };
    }
}
