//! Where a loop's handlers come from.

use crate::error::Result;
use crate::event_loop::Context;
use crate::time::Instant;

/// Makes a loop's handlers: a closure, or several services' closures.
///
/// You do not implement this trait, and its items are not part of the API.
pub trait Factory<H> {
    #[doc(hidden)]
    fn make(&mut self, service: u8) -> H;

    /// One of the service's channels has ended. `is_done` says that a shutdown has had it end cleanly.
    #[doc(hidden)]
    fn note_end(&mut self, _service: u8, _is_done: bool, _now: impl FnOnce() -> Instant) {}

    /// When the next connect is due.
    #[doc(hidden)]
    fn deadline(&self, _is_shutting_down: bool) -> Option<Instant> {
        None
    }

    /// Starts the connect that is due first.
    #[doc(hidden)]
    fn connect(&mut self, _: &mut Context<'_>, _is_shutting_down: bool) -> Result<()> {
        Ok(())
    }
}

impl<H, F: FnMut() -> H> Factory<H> for F {
    #[inline(always)]
    fn make(&mut self, _: u8) -> H {
        self()
    }
}
