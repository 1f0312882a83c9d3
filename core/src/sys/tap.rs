//! Lets a recorder hear of what its thread does with sockets, whichever API does it.

use core::cell::Cell;

use super::mark::Mark;

/// Takes a mark, and the number of its descriptor.
type Tap = fn(&Mark, Option<i32>);

std::thread_local! {
    static TAP: Cell<Option<Tap>> = const { Cell::new(None) };
}

/// Makes the mark only if a recorder will hear it.
#[inline(always)]
pub(crate) fn note_with(make: impl FnOnce() -> (Mark, Option<i32>)) {
    if TAP.get().is_some() {
        let (mark, descriptor) = make();
        pass_on(&mark, descriptor);
    }
}

#[cold]
#[inline(never)]
fn pass_on(mark: &Mark, descriptor: Option<i32>) {
    if let Some(tap) = TAP.get() {
        tap(mark, descriptor);
    }
}

/// Makes `tap` this thread's, in place of any other.
pub(crate) fn set(tap: Option<Tap>) {
    TAP.set(tap);
}
