//! A server on real threads.

use core::fmt::Display;
use std::boxed::Box;
use std::format;
use std::string::String;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::vec::Vec;

use super::builder::{Listeners, Plan, Server};
use super::group::ServerHandle;
use super::reception::Reception;
use crate::channel::{Channels, Handler};
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{EventLoop, Handle, Service};
use crate::net::Listener;
use crate::observe::Observer;
use crate::record::{Recorder, Recording};
use crate::sys::Native;
use crate::task::{AsyncStream, Outcome, Runtime, RuntimeConfig, Tasks};

const PANICKED: Error = Error::new(ErrorKind::Panicked, "a loop's thread panicked");

/// A server whose threads are running. Dropping it stops them, and waits for them.
#[derive(Debug)]
#[must_use = "dropping it stops the server"]
pub struct RunningServer {
    handle: ServerHandle,
    threads: Vec<JoinHandle<()>>,
    /// Gets each thread's result as it ends.
    endings: mpsc::Receiver<Result<()>>,
}

/// Builds a worker's loop on that worker's thread, from its observer and its listener.
trait Build<S, O>:
    Fn(&Plan<Native>, O, Option<Listener>) -> Result<EventLoop<S, Native, O>> + Send + Sync + 'static
{
}

impl<S, O, F> Build<S, O> for F where
    F: Fn(&Plan<Native>, O, Option<Listener>) -> Result<EventLoop<S, Native, O>>
        + Send
        + Sync
        + 'static
{
}

fn channels<H: Handler, O: Observer>(
    factory: impl Fn() -> H + Send + Sync + 'static,
) -> impl Build<Channels<H, Box<dyn FnMut() -> H>>, O> {
    let factory = Arc::new(factory);
    move |plan: &Plan<Native>, observer, listener| {
        let factory = factory.clone();
        plan.worker(observer, listener, Box::new(move || factory()) as _)
    }
}

fn tasks<H: AsyncFn(AsyncStream) -> T + 'static, T: Outcome, O: Observer, const SIZE: usize>(
    config: RuntimeConfig<SIZE>,
    factory: impl Fn(Runtime<Native, SIZE>) -> H + Send + Sync + 'static,
) -> impl Build<Tasks<Reception<Native>>, O> {
    move |plan: &Plan<Native>, observer, listener| {
        plan.async_worker(observer, listener, config, &factory)
    }
}

impl<O> Server<Native, O> {
    /// Gives each of its threads a lane in `recording`. The recorder takes the place of any other
    /// [observer](Self::observer). Call it after [`Self::name`], which the lanes are named by.
    pub fn record(mut self, recording: &Recording) -> Server<Native, Recorder> {
        let (recording, name) = (recording.clone(), self.plan.name.clone());
        let lane = move |role: &dyn Display| recording.recorder(&format!("{name}-{role}"));
        let for_boss = lane.clone();
        self.plan.on_boss_start = Some(Arc::new(move || for_boss(&"boss").attach()));
        self.observer(move |number| lane(&number))
    }
}

impl<O: Observer + 'static> Server<Native, O> {
    /// Starts the threads. `factory` makes each connection's handler, on that connection's loop.
    ///
    /// Fails, with no thread left running, if a setting is out of range, or memory, descriptors
    /// or threads are short.
    pub fn serve<H, F>(mut self, factory: F) -> Result<RunningServer>
    where
        H: Handler,
        F: Fn() -> H + Send + Sync + 'static,
    {
        self.plan.fit::<H>()?;
        self.serve_with(channels(factory))
    }

    /// Serves until the server stops. Worker 0 runs on the calling thread, so a server of one worker
    /// starts no thread. Fails as [`Self::serve`] and [`RunningServer::wait`] do.
    ///
    /// Worker 0 is [set up](Self::on_start) last, when everything else has started.
    pub fn run<H, F>(mut self, factory: F) -> Result<()>
    where
        H: Handler,
        F: Fn() -> H + Send + Sync + 'static,
    {
        self.plan.fit::<H>()?;
        self.run_with(channels(factory))
    }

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
        let config = self.plan.fit_async(config)?;
        self.serve_with(tasks(config, factory))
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
        let config = self.plan.fit_async(config)?;
        self.run_with(tasks(config, factory))
    }

    fn serve_with<S: Service>(self, build: impl Build<S, O>) -> Result<RunningServer> {
        let observers = self.observers.clone();
        let (plan, listeners) = self.into_listeners()?;
        RunningServer::launch(&plan, listeners, None, &observers, Arc::new(build))
    }

    fn run_with<S: Service>(self, build: impl Build<S, O>) -> Result<()> {
        let observers = self.observers.clone();
        let (plan, mut listeners) = self.into_listeners()?;
        let mut own = build(&plan, observers(0), listeners.workers[0].take())?;
        let others = RunningServer::launch(
            &plan,
            listeners,
            Some(own.handle()),
            &observers,
            Arc::new(build),
        )?;
        plan.set_up(0, &mut own.context())?;
        own.run()?;
        others.wait_for_workers(1)
    }
}

impl RunningServer {
    /// Starts a thread for each loop. `first` is worker 0, if the caller has built that.
    fn launch<S: Service, O: Observer + 'static>(
        plan: &Plan<Native>,
        Listeners { address, boss, workers }: Listeners<Native>,
        first: Option<Handle>,
        observers: &Arc<dyn Fn(u32) -> O + Send + Sync>,
        build: Arc<impl Build<S, O>>,
    ) -> Result<Self> {
        // A slot for each thread, so that none allocates or blocks as it ends.
        let (sender, endings) = mpsc::sync_channel(workers.len() + 1);
        let handle = ServerHandle { address, boss: None, workers: first.iter().cloned().collect() };
        let mut server = Self { handle, threads: Vec::new(), endings };
        let ended = move |result: Result<()>| {
            // The thread that is to see the error may be running a loop of its own.
            first.iter().filter(|_| result.is_err()).for_each(Handle::stop);
            _ = sender.send(result);
        };
        for (number, listener) in (0..).zip(workers).skip(server.handle.workers.len()) {
            let name = format!("{}-{number}", plan.name);
            let (plan, observers, build) = (plan.clone(), observers.clone(), build.clone());
            let worker = server.start(name, ended.clone(), move || {
                let mut worker = build(&plan, observers(number), listener)?;
                plan.set_up(number, &mut worker.context()).map(|()| worker)
            })?;
            server.handle.workers = server.handle.workers.iter().cloned().chain([worker]).collect();
        }
        if let Some(listener) = boss {
            let (name, workers) = (format!("{}-boss", plan.name), server.handle.workers.clone());
            let plan = plan.clone();
            server.handle.boss = Some(server.start(name, ended, move || {
                plan.on_boss_start.iter().for_each(|hook| hook());
                plan.boss((), listener, &workers)
            })?);
        }
        plan.note_start(&server.handle);
        Ok(server)
    }

    /// Builds a loop on a new thread, since a loop cannot move, and runs it there.
    fn start<S: Service, O: Observer>(
        &mut self,
        name: String,
        ended: impl FnOnce(Result<()>) + Send + 'static,
        build: impl FnOnce() -> Result<EventLoop<S, Native, O>> + Send + 'static,
    ) -> Result<Handle> {
        let (built, outcome) = mpsc::sync_channel(1);
        let body = move || match build() {
            Err(error) => _ = built.send(Err(error)),
            Ok(mut event_loop) => {
                _ = built.send(Ok(event_loop.handle()));
                ended(event_loop.run());
            }
        };
        let thread = thread::Builder::new().name(name).spawn(body);
        self.threads
            .push(thread.map_err(|_| Error::new(ErrorKind::OutOfMemory, "cannot start a thread"))?);
        outcome.recv().unwrap_or(Err(PANICKED))
    }

    /// Returns the handle with which any thread can reach or shut down the server.
    pub fn handle(&self) -> &ServerHandle {
        &self.handle
    }

    /// Blocks until every loop has stopped, and joins the threads.
    ///
    /// If a loop fails, the others are stopped, and its error is returned.
    pub fn wait(self) -> Result<()> {
        self.wait_for_workers(0)
    }

    /// The workers before `first` have no thread here.
    fn wait_for_workers(mut self, first: usize) -> Result<()> {
        for _ in first..self.handle.workers.len() {
            self.endings.recv().unwrap_or(Err(PANICKED))?;
        }
        // One of those may have been the boss's, and a boss has no use without workers.
        self.handle.boss.iter().for_each(Handle::stop);
        let rest = self.endings.iter().fold(Ok(()), Result::and);
        self.threads
            .drain(..)
            .fold(rest, |result, thread| result.and(thread.join().map_err(|_| PANICKED)))
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.handle.stop();
        // A handler may own the server, and a thread cannot join itself.
        let others =
            self.threads.drain(..).filter(|thread| thread.thread().id() != thread::current().id());
        others.for_each(|thread| _ = thread.join());
    }
}
