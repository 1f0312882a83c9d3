//! Ties a ring to the calling thread, so that it hears of that thread's sockets.

use core::cell::RefCell;

use super::clock::read_clock;
use super::format::Event;
use super::ring::Ring;
use crate::memory::Shared;
use crate::sys::{Mark, tap};

std::thread_local! {
    static RING: RefCell<Option<Shared<Ring>>> = const { RefCell::new(None) };
}

/// Dropping this detaches the ring of that lane, if the thread still has it.
pub(super) struct Attachment(u32);

#[cold]
pub(super) fn attach(ring: &Shared<Ring>) -> Attachment {
    _ = RING.try_with(|own| own.replace(Some(ring.clone())));
    tap::set(Some(note));
    Attachment(ring.lane)
}

/// Nearly every mark is a read or a write. Their path is kept short and straight, since a syscall has
/// just pushed it out of the processor's caches.
fn note(mark: &Mark, descriptor: Option<i32>) {
    let event = match (mark, descriptor) {
        (Mark::Read(Ok(1..)), Some(_)) => Event::of_mark(*mark, descriptor),
        (Mark::Wrote(Ok(_)), Some(_)) => Event::of_mark(*mark, descriptor),
        _ => return note_other(mark, descriptor),
    };
    _ = RING.try_with(|own| own.borrow().as_ref().zip(event).map(|(ring, event)| ring.push(event)));
}

#[cold]
#[inline(never)]
fn note_other(mark: &Mark, descriptor: Option<i32>) {
    if let Some(event) = Event::of_mark(*mark, descriptor) {
        _ = RING.try_with(|own| own.borrow().as_ref().map(|ring| ring.record(event, read_clock)));
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let taken = RING.try_with(|own| own.borrow_mut().take_if(|ring| ring.lane == self.0));
        if matches!(taken, Ok(Some(_))) {
            tap::set(None);
        }
    }
}
