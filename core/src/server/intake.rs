//! How a boss and a shutdown reach a service that takes connections in.

use crate::channel::Departure;
use crate::event_loop::{Lent, View};
use crate::io::Socket;
use crate::memory::Inline;
use crate::sys::Platform;

/// A service that takes connections in, other than channels.
pub(super) trait Intake<P: Platform> {
    /// Takes a connection from a boss, and calls `departure` when any such has ended.
    fn arrive(&mut self, _: Socket<P::Fd>, _departure: Inline<dyn Departure>) {}
    /// Drains a boss's listeners, and returns whether every client has been passed on.
    fn drain(&mut self) -> bool;
}

/// A service, as its loop's tasks see it.
pub(super) fn lend_intake<S: Intake<P> + 'static, P: Platform>(service: &mut S) -> Lent<'_> {
    let view = &const { (|it| Some(it.downcast_mut::<S>()? as _)) as View<dyn Intake<P>> };
    Lent { value: service, view, runtime: None, handlers: None }
}
