//! Lets a recorder hear of what its thread does with sockets, whichever API does it.

use core::cell::{Cell, RefCell};

use super::mark::Mark;
use crate::memory::{Inline, erasable};

pub(crate) trait Tap {
    fn note(&self, mark: Mark, descriptor: Option<i32>);
    /// Tells one recorder from another.
    fn id(&self) -> u32;
}

erasable!(Tap);

std::thread_local! {
    static TAP: RefCell<Option<Inline<dyn Tap>>> = const { RefCell::new(None) };
    /// It has no destructor, and so is cheaper to ask than the tap itself.
    static HAS_TAP: Cell<bool> = const { Cell::new(false) };
}

/// Makes the mark only if a recorder will hear it.
#[inline(always)]
pub(crate) fn note_with(make: impl FnOnce() -> (Mark, Option<i32>)) {
    if HAS_TAP.get() {
        let (mark, descriptor) = make();
        pass_on(mark, descriptor);
    }
}

#[cold]
#[inline(never)]
fn pass_on(mark: Mark, descriptor: Option<i32>) {
    _ = TAP.try_with(|tap| tap.borrow().as_ref().map(|tap| tap.note(mark, descriptor)));
}

/// Makes `tap` this thread's, in place of any other.
pub(crate) fn attach(tap: impl Tap + 'static) {
    HAS_TAP.set(true);
    _ = TAP.try_with(|own| own.replace(Some(Inline::new(tap))));
}

/// Drops this thread's tap, if that is the one with this id.
pub(crate) fn detach(id: u32) {
    _ = TAP.try_with(|own| own.borrow_mut().take_if(|tap| tap.id() == id));
}
