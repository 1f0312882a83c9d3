//! Blocks that one seed of a sweep leaves for the next. Mapping a loop's memory afresh, and faulting
//! its pages in, would be most of a short seed's time.
//!
//! Invariant: a region of a used block is zeroed before it is handed out as a blank one, unless its
//! type allows any bytes, or it is for plain bytes and held nothing else in the block's last life.

use alloc::vec::Vec;
use core::alloc::Layout;
use core::cell::RefCell;

use super::block::Contents;

/// The address and the length of the first few regions of plain bytes in one life of a block.
type ByteRegions = [(usize, usize); 8];

#[derive(Clone, Copy)]
pub(super) struct History {
    /// `None` for a block that is fresh, and so is all zeroes.
    before: Option<ByteRegions>,
    now: ByteRegions,
}

impl History {
    pub(super) const FRESH: Self = Self { before: None, now: [(0, 0); 8] };

    pub(super) fn next_life(self) -> Self {
        Self { before: Some(self.now), ..Self::FRESH }
    }

    /// Notes a blank region, and returns whether it has to be zeroed.
    pub(super) fn note(&mut self, region: (usize, usize), contents: Contents) -> bool {
        if let Some(free) = self.now.iter_mut().find(|it| contents == Contents::Bytes && it.1 == 0)
        {
            *free = region;
        }
        self.before.is_some_and(|before| match contents {
            Contents::Zeroes => true,
            Contents::Bytes => !before.contains(&region),
            Contents::Anything => false,
        })
    }
}

/// The most blocks that are kept.
const MOST: usize = 64;

std::thread_local! {
    /// `None` outside a sweep.
    static SPARES: RefCell<Option<Vec<(*mut u8, Layout)>>> = const { RefCell::new(None) };
}

pub(super) fn take(layout: Layout) -> Option<*mut u8> {
    let take = |spares: &RefCell<Option<Vec<(_, _)>>>| {
        let mut spares = spares.borrow_mut();
        let place = spares.as_ref()?.iter().rposition(|spare| spare.1 == layout)?;
        Some(spares.as_mut()?.swap_remove(place).0)
    };
    SPARES.try_with(take).ok()?
}

/// Returns whether the block is kept.
pub(super) fn keep(block: *mut u8, layout: Layout) -> bool {
    let keep = |spares: &RefCell<Option<Vec<_>>>| {
        spares.borrow_mut().as_mut().filter(|it| it.len() < MOST).map(|it| it.push((block, layout)))
    };
    SPARES.try_with(keep).is_ok_and(|kept| kept.is_some())
}

/// While this lives, blocks that this thread frees are kept for it to use again.
pub(crate) struct Recycling(Option<Vec<(*mut u8, Layout)>>);

impl Recycling {
    pub(crate) fn begin() -> Self {
        Self(SPARES.replace(Some(Vec::new())))
    }
}

impl Drop for Recycling {
    fn drop(&mut self) {
        for (block, layout) in SPARES.replace(self.0.take()).into_iter().flatten() {
            #[expect(unsafe_code, reason = "frees a block")]
            // SAFETY: `Memory::allocate` made it with this layout, and its last lease gave it to `keep`.
            unsafe {
                alloc::alloc::dealloc(block, layout);
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use core::sync::atomic::AtomicU32;

    use super::*;
    use crate::memory::{FixedVec, Memory};

    #[test]
    fn a_used_block_is_zeroed_except_where_it_holds_plain_bytes_again() {
        let _recycling = Recycling::begin();
        let life = |skip: usize| {
            let mut memory = Memory::allocate(256).unwrap();
            let mut numbers = FixedVec::<AtomicU32>::blank(&mut memory, 1 + skip);
            let mut bytes = FixedVec::<u8>::blank(&mut memory, 8);
            (core::mem::replace(numbers[0].get_mut(), 7), core::mem::replace(&mut bytes[4], 7))
        };
        assert_eq!([0, 0, 1, 0].map(life), [(0, 0), (0, 7), (0, 0), (0, 0)]);
    }
}
