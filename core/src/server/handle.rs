//! The methods of a loop's [`Handle`] that need channels and give a future.

use core::time::Duration;

use crate::address::ToAddress;
use crate::channel::Milestone;
use crate::error::{Error, Result};
use crate::event_loop::{ChannelFuture, Handle, Promise};
use crate::net::Listener;
use crate::sys::Platform;

impl Handle {
    /// Gives `listener` to the loop from any thread. The future has the outcome of
    /// [`Context::listen`](crate::Context::listen).
    ///
    /// Fails if `max_futures` are in use, the task queue is full, or the loop has stopped.
    pub fn listen<P: Platform>(&self, listener: Listener<P>) -> Result<ChannelFuture> {
        let (mut promise, future) = Promise::new(self)?;
        self.post(move |context| {
            let outcome = context.listen(listener);
            promise.complete(context, outcome)
        })?;
        Ok(future)
    }

    /// Starts a connection to an IP address from any thread, as
    /// [`Context::connect`](crate::Context::connect) does. The new channel gets `tag`, and the
    /// future says whether it connected.
    ///
    /// Fails if `max_futures` are in use, the task queue is full, or the loop has stopped.
    pub fn connect(
        &self,
        address: impl ToAddress,
        timeout: Duration,
        tag: u32,
    ) -> Result<ChannelFuture> {
        // A path would not fit in a task.
        let address = address
            .to_address()?
            .ip()
            .ok_or(Error::invalid("connect to a Unix socket from a task"))?;
        let ((mut promise, future), timeout) = (Promise::new(self)?, crate::time::nanos(timeout));
        self.post(move |context| match context.connect(address, Duration::from_nanos(timeout)) {
            Ok(mut channel) => {
                channel.set_tag(tag);
                channel.promise(Milestone::Connected, promise)
            }
            Err(error) => promise.complete(context, Err(error)),
        })?;
        Ok(future)
    }
}
