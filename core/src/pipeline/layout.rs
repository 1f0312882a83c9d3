//! What a pipeline's stages need of their channel's buffer, worked out at compile time.
//!
//! A *holder* is a stage that takes bytes and may keep some: a decoder, or a stage with `MAX_KEPT`.

use crate::channel::{Division, MAX_SEGMENTS, header_size};

/// The least room that a holder has for new bytes, on top of the most that it keeps.
const LEAST_SLACK: usize = 256;
/// The room for a read is that of the first holder, up to this.
const MOST_READ: usize = 64 * 1024;

/// Names a holder by how many lie between it and the tail. Unlike a number, it leaves values of its
/// byte for the enum around it.
#[derive(Clone, Copy, PartialEq)]
#[rustfmt::skip]
pub enum Depth { D0, D1, D2, D3, D4, D5, D6, D7 }

impl Depth {
    pub(super) const ALL: [Self; MAX_SEGMENTS] =
        [Self::D0, Self::D1, Self::D2, Self::D3, Self::D4, Self::D5, Self::D6, Self::D7];
}

/// The stages from some point to the tail.
#[derive(Clone, Copy)]
pub struct Layout {
    pub(super) holders: usize,
    /// Each holder's room, from the tail. The last has yet to be given its slack.
    rooms: [usize; MAX_SEGMENTS],
    /// The largest `MAX_KEPT` of any stage.
    most_kept: usize,
    /// A stage before the first holder may change the bytes.
    pub(super) has_filter: bool,
    pub(super) has_encoder: bool,
}

const fn max(one: usize, other: usize) -> usize {
    if one > other { one } else { other }
}

impl Layout {
    pub(super) const TAIL: Self = Self {
        holders: 0,
        rooms: [0; MAX_SEGMENTS],
        most_kept: 0,
        has_filter: false,
        has_encoder: false,
    };

    pub(super) const fn behind_encoder(self) -> Self {
        Self { has_encoder: true, ..self }
    }

    /// These stages, behind one that is no holder.
    pub(super) const fn behind_stage(self, max_kept: usize, is_transparent: bool) -> Self {
        let most_kept = max(self.most_kept, max_kept);
        Self { most_kept, has_filter: self.has_filter || !is_transparent, ..self }
    }

    /// These stages, behind a holder.
    pub(super) const fn behind_holder(mut self, max_kept: usize) -> Self {
        assert!(self.holders < MAX_SEGMENTS, "a pipeline can have at most eight decoders");
        if let Some(next) = self.holders.checked_sub(1) {
            // When the channel pauses, the next holder is left with up to one frame of this one's,
            // which a stage between them may have made longer.
            let frame = max_kept.saturating_mul(if self.has_filter { 4 } else { 1 });
            self.rooms[next] = self.rooms[next].saturating_add(max(frame, LEAST_SLACK));
        }
        self.rooms[self.holders] = max_kept;
        let most_kept = max(self.most_kept, max_kept);
        Self { holders: self.holders + 1, most_kept, has_filter: false, ..self }
    }

    /// These stages, as a whole pipeline.
    pub(super) const fn behind_head(mut self) -> Self {
        if self.holders > 1 {
            let first = self.rooms[self.holders - 1];
            let read = max(if first < MOST_READ { first } else { MOST_READ }, LEAST_SLACK);
            self.rooms[self.holders - 1] = first.saturating_add(read);
            let (mut size, mut holder) = (header_size(self.holders) + read, 0);
            while holder < self.holders {
                (size, holder) = (size.saturating_add(self.rooms[holder]), holder + 1);
            }
            self.most_kept = max(self.most_kept, size);
        }
        self
    }

    /// Whether some holder is not given the channel's own bytes, so that the channel cannot simply
    /// keep what is left of them.
    pub(super) const fn is_stacked(&self) -> bool {
        self.holders > 1 || self.holders == 1 && self.has_filter
    }

    pub(super) const fn max_kept(&self) -> usize {
        self.most_kept
    }

    #[inline]
    pub(super) fn division(&self) -> Division<'_> {
        Division { rooms: &self.rooms[..self.holders], size: self.most_kept }
    }
}
