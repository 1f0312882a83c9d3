//! The methods of a loop's [`Handle`] that need channels, which lie above the loop.

use core::time::Duration;

use super::shutdown::Shutdown;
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

    /// Begins a graceful shutdown, which lets replies finish. Only the first call counts, and it
    /// works even if the task queue is full.
    ///
    /// 1. Each listener gives the clients that the kernel has accepted already, and closes. Each
    ///    handler's [`shutdown`](crate::Handler::shutdown) is called.
    /// 2. Channels and tasks go on being served. A channel is [closed](crate::Channel::close) once
    ///    it has had no event for `quiet_period` and has no work outstanding. It has work while it
    ///    is paused or paired, has output waiting, or its own timer is due within `timeout`. So it
    ///    has while a post, a timer, a watch or a job that its callbacks started is not over.
    /// 3. The loop [stops](crate::EventLoop::run) when every channel has closed, no task has run
    ///    for `quiet_period`, no pool job is awaited, and every async task only waits for input.
    ///
    /// After `timeout` the loop ends whatever is left. Peers that were not idle are reset, and
    /// every completion and future gets an error. If in doubt, use Netty's defaults of 2 s and 15
    /// s.
    ///
    /// No idle channel is closed while more jobs are awaited than channels are paused, since a job
    /// may be for any of them. A pipeline's timeouts, and timers that no channel started, are not
    /// waited for. An unconnected datagram socket is read only until the clients' streams are done.
    ///
    /// A task with a read pending counts as idle, unless it is also writing, awaiting a job, in a
    /// sleep that ends within `timeout`, or has marked its stream as unfinished. Waiting on a
    /// stream that the task connected counts as work.
    pub fn shutdown(&self, quiet_period: Duration, timeout: Duration) {
        Shutdown::begin(self, None, quiet_period, timeout);
    }
}
