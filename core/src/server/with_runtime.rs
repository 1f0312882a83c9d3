//! The methods of a loop that has both channels and a runtime, neither of which knows the other.

use crate::channel::{Channels, Factory, Handler};
use crate::error::Result;
use crate::event_loop::EventLoop;
use crate::net::Listener;
use crate::observe::Observer;
use crate::sys::Platform;
use crate::task::Tasks;

impl<H, F, P, O> EventLoop<Tasks<Channels<H, F, P>, P>, P, O>
where
    H: Handler,
    F: Factory<H>,
    P: Platform,
    O: Observer,
{
    /// Accepts connections from `listener` as channels, as the loop did before it had a runtime.
    ///
    /// Fails if the loop has `max_listeners` already, or has stopped.
    pub fn listen(&mut self, listener: Listener<P>) -> Result<()> {
        self.context().listen(listener)
    }
}
