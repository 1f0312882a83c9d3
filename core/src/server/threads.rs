//! A server on real threads.

use std::format;
use std::string::String;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::vec::Vec;

use super::builder::Server;
use super::listeners::Listeners;
use super::plan::Plan;
use super::server_handle::ServerHandle;
use super::services::AsyncPart;
use super::workload::{Handlers, Workload};
use crate::channel::{Handler, ServiceList, Services};
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{EventLoop, Handle, Service};
use crate::observe::Observer;
use crate::sys::{Native, System};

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
        self.start(Handlers(factory.into()), false)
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
        self.run_with(Handlers(factory.into()))
    }

    /// Works like [`Self::serve`], with several [`Services`].
    pub fn serve_all<L, T>(mut self, services: Services<L, Native, T>) -> Result<RunningServer>
    where
        L: ServiceList + Send + Sync + 'static,
        T: AsyncPart<Native> + Send + Sync + 'static,
    {
        let workload = self.fit_all(services)?;
        self.start(workload, false)
    }

    /// Works like [`Self::run`], with several [`Services`].
    pub fn run_all<L, T>(mut self, services: Services<L, Native, T>) -> Result<()>
    where
        L: ServiceList + Send + Sync + 'static,
        T: AsyncPart<Native> + Send + Sync + 'static,
    {
        let workload = self.fit_all(services)?;
        self.run_with(workload)
    }

    pub(super) fn run_with(self, workload: impl Sendable) -> Result<()> {
        self.start(workload, true)?.wait_for_workers(1)
    }

    /// Starts the loops. With `runs_first`, this thread runs worker 0 until that stops.
    pub(super) fn launch(self, workload: impl Sendable, runs_first: bool) -> Result<RunningServer> {
        let observers = self.observers.clone();
        let (plan, mut listeners) = self.into_listeners()?;
        let build_first = || workload.build(&plan, observers(0), listeners.workers.remove(0));
        let mut first = runs_first.then(build_first).transpose()?;
        let handle = first.as_ref().map(EventLoop::handle);
        let others = RunningServer::new(&plan, listeners, handle, &observers, Arc::new(workload))?;
        if let Some(first) = &mut first {
            plan.set_up(0, &mut first.context())?;
            first.run()?;
        }
        Ok(others)
    }
}

pub(super) trait Sendable: Workload<Native> + Send + Sync + 'static {}

impl<W: Workload<Native> + Send + Sync + 'static> Sendable for W {}

impl RunningServer {
    /// Starts a thread for each loop. `first` is worker 0, if the caller has built that and taken its sources.
    fn new<O: Observer + 'static>(
        plan: &Plan<Native>,
        Listeners { address, boss, workers }: Listeners<Native>,
        first: Option<Handle>,
        observers: &Arc<dyn Fn(u32) -> O + Send + Sync>,
        workload: Arc<impl Sendable>,
    ) -> Result<Self> {
        Native.prepare_for_threads(workers.len() + usize::from(boss.is_some()));
        // A slot for each thread, so that none allocates or blocks as it ends.
        let (sender, endings) = mpsc::sync_channel(workers.len() + 1);
        let handle = ServerHandle { address, boss: None, workers: first.iter().cloned().collect() };
        let mut server = Self { handle, threads: Vec::new(), endings };
        let kept = plan.clone();
        let ended = move |result: Result<()>| {
            // The plan's recording must last for as long as any of the threads.
            let _kept = &kept;
            // The thread that is to see the error may be running a loop of its own.
            first.iter().filter(|_| result.is_err()).for_each(Handle::stop);
            _ = sender.send(result);
        };
        for (number, sources) in (server.handle.workers.len() as u32..).zip(workers) {
            let name = format!("{}-{number}", plan.name);
            let (plan, observers, workload) = (plan.clone(), observers.clone(), workload.clone());
            let worker = server.start(name, ended.clone(), move || {
                let mut worker = workload.build(&plan, observers(number), sources)?;
                plan.set_up(number, &mut worker.context()).map(|()| worker)
            })?;
            server.handle.workers = server.handle.workers.iter().cloned().chain([worker]).collect();
        }
        if let Some(listeners) = boss {
            let (name, workers) = (format!("{}-boss", plan.name), server.handle.workers.clone());
            let plan = plan.clone();
            server.handle.boss = Some(server.start(name, ended, move || {
                plan.note_boss();
                plan.boss((), listeners, &workers)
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
