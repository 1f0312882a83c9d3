//! The plan of a server, from which real or simulated threads make their loops.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use super::boss::{Boss, Distribution, NO_TASKS};
use super::server_handle::ServerHandle;
use super::signals::SignalledEnd;
use crate::channel::{ChannelConfig, Limits};
use crate::error::{Error, Result};
use crate::event_loop::{Builder, Context, EventLoop, Handle, LoopConfig, Service};
use crate::net::{Listener, SocketOptions};
use crate::observe::{Activity, Observer};
use crate::sys::Platform;

/// A boss has no tasks or timers of its own.
pub(super) const BOSS_CONFIG: LoopConfig =
    LoopConfig::new().max_tasks(0).max_timers(0).max_futures(0);
const MAX_WORKERS: u32 = 1024;
/// A worker has a timer for so many bytes that it may use, which gives timers about a 64th of those.
const MEMORY_PER_TIMER: usize = 32 * 1024;

type SetUp = dyn Fn(u32, &mut Context<'_>) -> Result<()> + Send + Sync;

/// Everything but the listener, for each thread to have a copy of.
#[derive(Clone)]
pub(crate) struct Plan<P: Platform> {
    pub(super) platform: P,
    pub(super) options: SocketOptions,
    pub(crate) name: String,
    pub(super) workers: u32,
    pub(super) distribution: Distribution,
    pub(super) loops: Option<LoopConfig>,
    /// For the whole server, and for each worker once the plan has been fitted to its memory.
    pub(super) channels: ChannelConfig,
    pub(super) each: ChannelConfig,
    pub(super) max_connections: Option<u32>,
    pub(super) budget: Option<usize>,
    pub(super) listeners: usize,
    pub(super) datagram_services: usize,
    pub(super) spare_datagrams: u32,
    /// Each worker has a runtime beside its channels.
    pub(super) has_async_service: bool,
    /// What the process may use. It is asked for once, so that every worker gets the same.
    pub(super) allowance: usize,
    pub(super) on_error: Vec<Arc<dyn Fn(Activity, Error) + Send + Sync>>,
    pub(super) on_start: Vec<Arc<SetUp>>,
    pub(super) on_limits: Vec<Arc<dyn Fn(Limits) + Send + Sync>>,
    #[cfg(all(feature = "record", feature = "std"))]
    pub(super) recording: Option<crate::record::Recording>,
    /// The quiet period and the timeout of a shutdown that a signal begins.
    pub(super) grace: Option<(Duration, Duration)>,
    pub(super) signalled_end: Option<Arc<SignalledEnd<P>>>,
}

impl<P: Platform> Plan<P> {
    pub(super) fn new(platform: &P) -> Self {
        Self {
            platform: platform.clone(),
            options: SocketOptions::new(),
            name: "bareloop".into(),
            workers: 1,
            distribution: Distribution::RoundRobin,
            loops: None,
            channels: ChannelConfig::new(),
            each: ChannelConfig::new(),
            max_connections: None,
            budget: None,
            listeners: 1,
            datagram_services: 0,
            spare_datagrams: 0,
            has_async_service: false,
            allowance: platform.memory_allowance(),
            on_error: Vec::new(),
            on_start: Vec::new(),
            on_limits: Vec::new(),
            #[cfg(all(feature = "record", feature = "std"))]
            recording: None,
            grace: None,
            signalled_end: None,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(1..=MAX_WORKERS).contains(&self.workers) {
            return Err(Error::invalid("workers must be from 1 to 1024"));
        } else if self.has_boss() && self.worker_loop(self.each).max_tasks == 0 {
            return Err(NO_TASKS);
        }
        self.channels.check()
    }

    /// The connections that wait to be accepted have buffers too, so a budget allows only so many.
    pub(super) fn backlog(&self, connections: u32) -> u32 {
        self.options.backlog.unwrap_or(connections / 2 / self.listeners as u32 + 16)
    }

    /// How many datagram sockets a budget pays for.
    pub(super) fn datagram_sockets(&self) -> usize {
        let tables = self.workers as usize * (1 + usize::from(self.has_async_service));
        tables.saturating_mul(self.spare_datagrams as usize).saturating_add(self.datagram_services)
    }

    pub(super) fn has_boss(&self) -> bool {
        self.workers > 1 && self.distribution != Distribution::ReusePort
    }

    /// The loop of a worker that has these channels.
    pub(super) fn worker_loop(&self, each: ChannelConfig) -> LoopConfig {
        // A timer that a client's request has set may well outlast that client.
        let timers = match self.budget {
            Some(_) if self.datagram_sockets() > 0 => each.slots().saturating_mul(4).max(512),
            Some(_) => each.slots().saturating_mul(4).max(64),
            None => {
                let affordable = self.allowance / self.workers.max(1) as usize / MEMORY_PER_TIMER;
                (each.slots() as usize).saturating_mul(16).min(affordable).clamp(1024, 1 << 24)
                    as u32
            }
        };
        let loops = self.loops.unwrap_or_default();
        let timers = if loops.is_max_timers_set { loops.max_timers } else { timers };
        // Each channel may have a writer that waits for room.
        let futures = if loops.is_max_futures_set {
            loops.max_futures
        } else {
            each.slots().saturating_add(128)
        };
        loops.max_timers(timers.saturating_add(self.grace.is_some().into())).max_futures(futures)
    }

    fn with_hook<S: Service<P>, O: Observer>(
        &self,
        mut event_loop: EventLoop<S, P, O>,
    ) -> EventLoop<S, P, O> {
        if let hooks = self.on_error.clone()
            && !hooks.is_empty()
        {
            event_loop.on_error(move |activity, error| {
                hooks.iter().for_each(|hook| hook(activity, error))
            });
        }
        event_loop
    }

    /// Gives a worker what it has whatever it serves: the error hook, and the watch for signals.
    pub(super) fn equip<S: Service<P>, O: Observer>(
        &self,
        event_loop: EventLoop<S, P, O>,
    ) -> Result<EventLoop<S, P, O>> {
        let mut event_loop = self.with_hook(event_loop);
        self.signalled_end.clone().map(|end| end.watch(&mut event_loop.context())).transpose()?;
        Ok(event_loop)
    }

    pub(crate) fn set_up(&self, number: u32, context: &mut Context<'_>) -> Result<()> {
        self.on_start.iter().try_for_each(|set_up| set_up(number, context))
    }

    /// To be called once every loop has been built.
    pub(crate) fn note_start(&self, server: &ServerHandle) {
        self.signalled_end.iter().for_each(|end| end.advance(0, Some(server.clone())));
    }

    pub(crate) fn boss<O: Observer>(
        &self,
        observer: O,
        mut listeners: Vec<Option<Listener<P>>>,
        workers: &[Handle],
    ) -> Result<EventLoop<Boss<P>, P, O>> {
        let builder = self.builder(observer).config(BOSS_CONFIG);
        Ok(self.with_hook(builder.boss_of(
            &mut listeners,
            workers,
            self.channels.max_connections,
            self.distribution,
        )?))
    }

    /// The builder of a worker's loop.
    pub(super) fn worker<O: Observer>(&self, observer: O) -> Builder<P, O> {
        self.builder(observer).config(self.worker_loop(self.each))
    }

    fn builder<O: Observer>(&self, observer: O) -> Builder<P, O> {
        EventLoop::builder().platform(self.platform.clone()).observer(observer)
    }
}
