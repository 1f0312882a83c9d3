//! A channel's buffer for partial input, lent to a pipeline whose stages need to write to it.
//!
//! A stage that is not given the channel's own bytes cannot have them [kept](Channel::keep), so
//! what it has not used is copied to a segment of the buffer. While the buffer is divided like
//! this, input is read to the loop's read buffer, and not in behind what is kept.
//!
//! ```text
//!   | header | innermost segment | .. | outermost segment | input that no stage has seen |
//! ```
//!
//! The header says where each segment lies. A single segment has none, so it needs no more memory
//! than keeping does.
//!
//! Invariant: between callbacks, a divided buffer holds at least one byte.

use core::ops::Range;

use crate::channel::api::Channel;
use crate::channel::input::partial_input::{Holding, Lender, PartialInput};
use crate::channel::phases::Input;
use crate::channel::state::Flags;

/// The most segments that a buffer can be divided into.
pub(crate) const MAX_SEGMENTS: usize = 8;

const WORD: usize = size_of::<usize>();

/// The bytes of the header for so many segments.
pub(crate) const fn header_size(segments: usize) -> usize {
    if segments > 1 { segments * 2 * WORD } else { 0 }
}

/// How much of so many free bytes to read into. The rest is for what a stage makes of the byte at
/// which the channel pauses.
fn fillable(free: usize) -> usize {
    free - (free / 2).min(64)
}

/// How a pipeline would divide a buffer.
pub(crate) struct Division<'a> {
    /// The room for each segment, from the innermost.
    pub(crate) rooms: &'a [usize],
    /// The size of a buffer that has the header, those rooms, and room for a read.
    pub(crate) size: usize,
}

impl Division<'_> {
    /// The most to read for a buffer of `size` bytes. In one that is too small for the division,
    /// this bounds all that the buffer holds, so that any one segment could take that twice over.
    #[inline(always)]
    fn read_limit(&self, size: usize, is_small: bool) -> usize {
        let (count, header) = (self.rooms.len(), header_size(self.rooms.len()));
        match size.checked_sub(self.size).filter(|_| !is_small) {
            Some(_) if count == 1 => fillable(size),
            Some(extra) => self.size - header - self.rooms.iter().sum::<usize>() + extra / 2,
            None => (size.saturating_sub(header) / (2 * count + 2)).max(1),
        }
    }
}

/// The bytes that one stage holds. Its room reaches from `floor` to the next segment's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Segment {
    pub(crate) floor: usize,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Segment {
    pub(crate) fn len(&self) -> usize {
        self.end - self.start
    }

    pub(crate) fn move_to(&mut self, bytes: &mut [u8], start: usize) {
        if self.start != start && self.len() > 0 {
            bytes.copy_within(self.start..self.end, start);
        }
        (self.start, self.end) = (start, start + self.len());
    }
}

/// Moves the segments together, the first to `start`, and returns where they end.
fn pack(bytes: &mut [u8], segments: &mut [Segment], start: usize) -> usize {
    segments.iter_mut().fold(start, |start, segment| {
        segment.move_to(bytes, start);
        segment.end
    })
}

/// Finds the segments in the part of a buffer that they and their header take.
fn locate(bytes: &[u8], held: Range<usize>, segments: &mut [Segment]) {
    if let [only] = segments {
        (only.start, only.end) = (held.start, held.end);
    } else if !held.is_empty() {
        for (segment, words) in segments.iter_mut().zip(bytes.as_chunks::<WORD>().0.chunks(2)) {
            segment.start = usize::from_ne_bytes(words[0]);
            segment.end = usize::from_ne_bytes(words[1]);
        }
    }
}

/// A channel's buffer, for the length of one callback.
pub(crate) struct Store<'a> {
    /// `None` once it has been given back.
    owner: Option<&'a mut PartialInput>,
    channel: u32,
    segments: [Segment; MAX_SEGMENTS],
    count: usize,
    /// How much unseen input waits at the very end of the buffer, and where that starts.
    parked: usize,
    size: usize,
    pub(crate) is_replay: bool,
}

impl<'a> Store<'a> {
    /// The bytes that the segments lie in, and the segments from the innermost.
    #[inline]
    pub(crate) fn parts(&mut self) -> (&mut [u8], &mut [Segment]) {
        let bytes = match &mut self.owner {
            Some(owner) => &mut owner.buffer(self.channel)[..self.size],
            None => &mut [],
        };
        (bytes, &mut self.segments[..self.count])
    }

    fn held(&self) -> usize {
        self.segments[..self.count].iter().map(Segment::len).sum()
    }

    /// How much unseen input could be kept beside what the segments hold.
    #[inline]
    pub(crate) fn spare(&self) -> usize {
        self.size.saturating_sub(header_size(self.count) + self.held())
    }

    /// Gives each segment its room, or else an equal share of what is free. Bytes move only if they
    /// lie outside that.
    fn arrange(&mut self, division: &Division<'_>) {
        let (header, count, size, spare) =
            (header_size(self.count), self.count, self.size, self.spare());
        let (bytes, segments) = self.parts();
        let extra = size.saturating_sub(division.size) / 2 / count;
        let has_rooms = size >= division.size
            && segments
                .iter()
                .zip(division.rooms)
                .all(|(segment, room)| segment.len() <= room + extra);
        let (mut floor, mut is_in_place) = (header, true);
        for (segment, room) in segments.iter_mut().zip(division.rooms) {
            if segment.len() == 0 {
                (segment.start, segment.end) = (floor, floor);
            }
            is_in_place &= floor <= segment.start;
            segment.floor = floor;
            floor += if has_rooms { room + extra } else { segment.len() + spare / count };
        }
        if !(is_in_place && segments.is_sorted_by(|inner, outer| inner.end <= outer.floor)) {
            pack(bytes, segments, header);
            segments.iter_mut().rev().for_each(|segment| segment.move_to(bytes, segment.floor));
        }
    }

    /// Gives the buffer up, with whatever it holds.
    #[inline]
    fn release(&mut self) -> Option<&'a mut PartialInput> {
        let owner = self.owner.take()?;
        owner.holdings[self.channel as usize].range = 0..0;
        owner.tidy(self.channel);
        Some(owner)
    }

    /// Lays the buffer out as it is between callbacks, with `unseen` behind the segments.
    fn save(&mut self, unseen: &[u8]) {
        let (held, header) = (self.held(), header_size(self.count));
        let Some(owner) = self.owner.as_deref_mut() else { return };
        let is_small = held <= owner.small_holding();
        let (bytes, segments) = (owner.buffer(self.channel), &mut self.segments[..self.count]);
        let mut range = segments[0].start..segments[self.count - 1].end;
        if held == 0 {
            range = 0..0;
        } else if range.end + unseen.len() > self.size || header > 0 && is_small {
            range = 0..pack(bytes, segments, header);
        }
        if held > 0 && header > 0 {
            let words = segments.iter().flat_map(|segment| [segment.start, segment.end]);
            let places = bytes.as_chunks_mut::<WORD>().0.iter_mut();
            places.zip(words).for_each(|(place, word)| *place = word.to_ne_bytes());
            range.start = 0;
        }
        let behind = unseen.len() + self.parked;
        if behind > 0 {
            bytes[range.end..][..unseen.len()].copy_from_slice(unseen);
            bytes.copy_within(self.size.., range.end + unseen.len());
        }
        owner.holdings[self.channel as usize].range = range.start..range.end + behind;
        *owner.unseen(self.channel) = behind as u32;
        owner.tidy(self.channel);
    }
}

/// After a panic. A datagram channel goes on from one, and must find its buffer empty.
impl Drop for Store<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

impl PartialInput {
    /// So little is cheap to move, and leaves room for a read in a reserve.
    fn small_holding(&self) -> usize {
        self.read_limits[0].min(8 * 1024) / 2
    }

    fn has_shared_kind(&self) -> bool {
        self.buffers[1].size > 0
    }

    fn may_take_shared(&self) -> bool {
        self.has_free_shared() && !self.has_waiters
    }

    #[inline]
    fn buffer(&mut self, channel: u32) -> &mut [u8] {
        let Holding { buffer, is_shared, .. } = self.holdings[channel as usize];
        self.buffers[usize::from(is_shared)].get(buffer)
    }

    #[inline]
    pub(super) fn is_divided(&self, channel: u32) -> bool {
        self.holdings.get(channel as usize).is_some_and(|holding| holding.segments > 0)
    }

    /// Moves as much of a divided buffer's unseen input as fits to `place`, and returns how much.
    pub(super) fn take_unseen(&mut self, channel: u32, place: &mut [u8]) -> usize {
        let unseen = *self.unseen(channel) as usize;
        let (end, len) = (self.holdings[channel as usize].range.end, unseen.min(place.len()));
        let bytes = &mut self.buffer(channel)[end - unseen..end];
        place[..len].copy_from_slice(&bytes[..len]);
        bytes.copy_within(len.., 0);
        self.holdings[channel as usize].range.end -= len;
        *self.unseen(channel) -= len as u32;
        len
    }

    /// The most to read for a divided buffer. `None` means that it has to wait for a shared one.
    pub(super) fn divided_limit(&self, channel: u32) -> Option<usize> {
        let (holding, len) = (&self.holdings[channel as usize], self.len(channel));
        let kind = usize::from(holding.is_shared || self.may_take_shared());
        if kind == 0 && self.has_shared_kind() {
            return self.read_limits[0].checked_sub(len).filter(|room| *room > 0);
        }
        // While others wait, whatever follows the end of a frame is to fit in a reserve again.
        let most = if self.has_waiters { self.small_holding() } else { self.read_limits[kind] };
        Some(most.min(fillable(self.buffers[kind].size - len)).max(1))
    }

    /// Gives up a divided buffer that is empty, or changes a shared one for a reserve.
    #[inline]
    pub(super) fn tidy(&mut self, channel: u32) {
        let small = self.small_holding();
        let holding = &mut self.holdings[channel as usize];
        if holding.segments == 0 {
        } else if holding.range.is_empty() {
            self.buffers[usize::from(holding.is_shared)].give(holding.buffer);
            holding.segments = 0;
        } else if holding.is_shared
            && holding.range.len() <= small + header_size(holding.segments.into())
        {
            self.change_buffer(channel);
        }
    }

    /// Makes sure that a channel has a buffer in `count` segments, of the largest kind that is free.
    #[inline]
    fn claim(&mut self, channel: u32, count: usize) -> bool {
        let is_shared = self.may_take_shared();
        let holding = self.holdings.reach(channel);
        if holding.segments == 0 && holding.range.is_empty() {
            let buffer = self.buffers[usize::from(is_shared)].fill(&[]);
            *holding = Holding { buffer, is_shared, segments: count as u8, range: 0..0 };
            *self.unseen(channel) = 0;
        } else if usize::from(holding.segments) != count {
            return false;
        } else if is_shared && !holding.is_shared {
            self.change_buffer(channel);
        }
        true
    }
}

impl<'a> Channel<'a> {
    /// Borrows the channel's buffer. If that is not to be had, the store has no room.
    #[inline(always)]
    pub(crate) fn borrow_store(&mut self, division: &Division<'_>) -> Store<'a> {
        let (channel, count) = (self.index, division.rooms.len());
        let (segments, is_replay) =
            (Default::default(), matches!(self.lender, Lender::Replaying(_)));
        let mut store =
            Store { owner: None, channel, segments, count, parked: 0, size: 0, is_replay };
        let (Lender::Free(owner) | Lender::Replaying(owner)) = &mut self.lender else {
            return store;
        };
        let had_input = owner.len(channel) > 0;
        // What this callback has kept is yet to be put in the buffer.
        if self.kept > 0 || !owner.claim(channel, count) {
            return store;
        }
        let (Lender::Free(owner) | Lender::Replaying(owner)) =
            core::mem::replace(&mut self.lender, Lender::Lent(had_input))
        else {
            unreachable!()
        };
        // All of a loop's channels have the same type of handler, so one limit serves them all.
        for (kind, is_small) in [(0, owner.has_shared_kind()), (1, false)] {
            let limit = division.read_limit(owner.buffers[kind].size, is_small);
            owner.read_limits[kind] = owner.read_limits[kind].min(limit);
        }
        let (range, parked) =
            (owner.holdings[channel as usize].range.clone(), *owner.unseen(channel) as usize);
        let bytes = owner.buffer(channel);
        (store.parked, store.size) = (parked, bytes.len() - parked);
        locate(bytes, range.start..range.end - parked, &mut store.segments[..count]);
        if parked > 0 {
            bytes.copy_within(range.end - parked..range.end, store.size);
        }
        store.owner = Some(owner);
        if count > 1 {
            store.arrange(division);
        }
        store
    }

    /// Gives the buffer back, with input for which the store has [room](Store::spare).
    #[inline]
    pub(crate) fn return_store(&mut self, store: &mut Store<'a>, unseen: &[u8]) {
        if store.held() + store.parked + unseen.len() == 0 {
            if let Some(owner) = store.release() {
                self.lender = Lender::Free(owner);
            }
            return;
        }
        store.save(unseen);
        let Some(owner) = store.owner.take() else { return };
        let is_shared = owner.len_in_shared(self.index) > 0;
        self.lender = Lender::Free(owner);
        if !self.host.peek(self.index).state.wants_input() || unseen.len() + store.parked > 0 {
            self.replay_kept();
        }
        if core::mem::take(&mut self.may_keep) > 0 && is_shared {
            self.connection().state.flags.insert(Flags::PROGRESSED);
        }
    }

    /// If the `len` bytes of input lie in the buffer, so that it cannot be lent, has them come again
    /// in a read in which it can. Returns whether they will.
    #[inline]
    pub(crate) fn ask_for_store(&mut self, segments: usize, len: usize) -> bool {
        let is_asking = matches!(self.lender, Lender::InUse) && self.keep(len).is_ok();
        if is_asking {
            self.lender = Lender::Asked(segments as u8);
            self.replay_kept();
        }
        is_asking
    }

    /// Joins the segments and the unseen input, as input that is kept for another handler.
    pub(crate) fn undivide_kept(&mut self) {
        let channel = self.index;
        let (Lender::Free(owner) | Lender::Replaying(owner)) = &mut self.lender else { return };
        if !owner.is_divided(channel) {
            return;
        }
        let unseen = *owner.unseen(channel) as usize;
        let Holding { segments: count, range, .. } = owner.holdings[channel as usize].clone();
        let (mut segments, count) = ([Segment::default(); MAX_SEGMENTS + 1], usize::from(count));
        let (bytes, start) = (owner.buffer(channel), range.end - unseen);
        locate(bytes, range.start..start, &mut segments[..count]);
        segments[count] = Segment { floor: 0, start, end: range.end };
        let len = pack(bytes, &mut segments[..=count], 0);
        owner.holdings[channel as usize].range = 0..len;
        owner.tidy(channel);
        owner.holdings[channel as usize].segments = 0;
    }

    /// Makes the last `len` bytes of a stage's message what [`Self::keep`] refers to. Returns what
    /// [`Self::end_offer`] needs to undo that.
    #[inline]
    pub(crate) fn begin_offer(&mut self, len: usize) -> (usize, usize) {
        (core::mem::replace(&mut self.may_keep, len), core::mem::take(&mut self.kept))
    }

    /// Returns how much the stage has kept.
    #[inline]
    pub(crate) fn end_offer(&mut self, (may_keep, kept): (usize, usize)) -> usize {
        self.may_keep = may_keep;
        core::mem::replace(&mut self.kept, kept)
    }

    /// Sets what [`Self::is_input_ending`] says, and returns what it said before.
    #[inline]
    pub(crate) fn set_input_ending(&mut self, is_ending: bool) -> bool {
        let was_ending = self.is_input_ending();
        if was_ending != is_ending {
            self.connection().state.flags.set(Flags::LAST_INPUT, is_ending);
        }
        was_ending
    }

    /// Whether the handler has been told of the end of input.
    pub(crate) fn has_input_ended(&self) -> bool {
        self.host.peek(self.index).state.input.has_ended()
    }

    /// With false, has the end of input read again, and told again, once the channel is reading.
    pub(crate) fn set_input_ended(&mut self, has_ended: bool) {
        let state = self.connection().state;
        if state.failure.is_none() {
            state.set_input(if has_ended { Input::Ended } else { Input::Open });
        }
    }
}
