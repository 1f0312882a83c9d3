//! An async server on real threads.

use super::workers::Functions;
use crate::error::Result;
use crate::observe::Observer;
use crate::server::builder::Server;
use crate::server::threads::RunningServer;
use crate::sys::Native;
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig};

impl<O: Observer + 'static> Server<Native, O> {
    /// Starts the threads, and gives each connection an async task. Fails as [`Self::serve`] does.
    ///
    /// `factory` is called once on each worker's thread, with that worker's runtime. It returns the
    /// async function that serves a connection, which need not be `Send`. A connection counts
    /// against [`Self::max_connections`] until that function has returned. If it returns an
    /// [error](Outcome), the peer is reset.
    ///
    /// Each runtime has `config`, and a task and a socket more for each of its connections. So the
    /// limits in `config` are for what those tasks spawn and open. Accepting pauses while either
    /// table is full.
    pub fn serve_async<H, T: Outcome, const SIZE: usize>(
        mut self,
        config: RuntimeConfig<SIZE>,
        factory: impl Fn(Runtime<Native, SIZE>) -> H + Send + Sync + 'static,
    ) -> Result<RunningServer>
    where
        H: AsyncFn(AsyncStream) -> T + 'static,
    {
        self.plan.fit_async(config)?;
        self.start(Functions(config, factory), false)
    }

    /// Works like [`Self::serve_async`], but runs worker 0 on the calling thread as [`Self::run`]
    /// does, and returns when the server stops.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use bareloop::task::{AsyncStream, RuntimeConfig};
    /// use bareloop::{Result, Server};
    ///
    /// async fn echo(mut stream: AsyncStream) -> Result<()> {
    ///     while let Some(bytes) = stream.receive().await? {
    ///         stream.write_all(&bytes).await?;
    ///     }
    ///     Ok(())
    /// }
    ///
    /// fn main() -> Result<()> {
    ///     Server::bind("127.0.0.1:0")?
    ///         .workers(4)
    /// #       .on_start(|_, context| Ok(context.stop()))
    ///         .shutdown_on_signals(Duration::from_secs(2), Duration::from_secs(15))
    ///         .run_async(RuntimeConfig::new(), |_| echo)
    /// }
    /// ```
    pub fn run_async<H, T: Outcome, const SIZE: usize>(
        mut self,
        config: RuntimeConfig<SIZE>,
        factory: impl Fn(Runtime<Native, SIZE>) -> H + Send + Sync + 'static,
    ) -> Result<()>
    where
        H: AsyncFn(AsyncStream) -> T + 'static,
    {
        self.plan.fit_async(config)?;
        self.run_with(Functions(config, factory))
    }
}
