//! bareloop's own event loops: one that does everything, or a boss and its workers.

use std::sync::Arc;

use bareloop::file::{Pool, PoolConfig};
use bareloop::sim::{Pause, Simulated, Simulation, Tracer};
use bareloop::{
    ChannelConfig, Channels, Distribution, EventLoop, Handle, Listener, LoopConfig, Result,
    SocketOptions, Wait,
};

use super::Running;
use super::application::Application;
use super::handler::Responder;
use crate::scenario::{self, Events, Files, Settings, Shutdown};
use crate::units::micros;

type ServingLoop<F> = EventLoop<Channels<Responder, F, Simulated>, Simulated, Tracer>;

fn loop_config(settings: &Settings) -> LoopConfig {
    let config = LoopConfig::new()
        .io_ratio(settings.io_ratio as u8)
        .clock_check_interval(settings.clock_check_interval)
        .timer_budget(settings.timer_budget)
        .waker(settings.waker.into())
        .max_tasks(settings.max_tasks)
        .max_timers(8);
    match settings.task_quantum_us {
        0 => config,
        quantum => config.task_quantum(micros(quantum)),
    }
}

fn channel_config(settings: &Settings) -> ChannelConfig {
    ChannelConfig::new()
        .trigger(settings.trigger.into())
        .read_size(settings.read_bytes)
        .turn_budget(settings.turn_budget)
        .watermarks(settings.low_watermark_bytes, settings.high_watermark_bytes)
        .shared_chunks(settings.output_pool_bytes / 4096)
        .stall_timeout(micros(settings.stall_timeout_ms * 1000))
        .max_backlog(settings.max_backlog_bytes)
        .max_connections(settings.max_connections.div_ceil(settings.workers))
}

/// A loop that has no listener yet.
pub fn build(
    sim: &Simulation,
    app: Arc<Application>,
    pool: Option<Arc<Pool<Simulated>>>,
) -> Result<ServingLoop<impl FnMut() -> Responder + use<>>> {
    let settings = app.settings;
    let builder = sim.builder().config(loop_config(&settings));
    let mut event_loop = builder
        .serve(channel_config(&settings), move || Responder::new(app.clone(), pool.clone()))?;
    if settings.wait == scenario::Wait::BusyWait {
        event_loop.set_wait_strategy(|_| Wait::BusyWait);
    }
    Ok(event_loop)
}

pub fn start(
    sim: &mut Simulation,
    app: &Arc<Application>,
    listener: Listener<Simulated>,
) -> Result<Vec<Handle>> {
    let (settings, address) = (&app.settings, listener.local_address()?);
    let distribution = match settings.distribution {
        scenario::Distribution::RoundRobin => Distribution::RoundRobin,
        scenario::Distribution::LeastLoaded => Distribution::LeastLoaded,
        scenario::Distribution::ReusePort => Distribution::ReusePort,
    };
    let has_boss = settings.workers > 1 && distribution != Distribution::ReusePort;
    let needs_pool =
        settings.events == Events::SharedQueue || settings.files == Files::Pool && app.has_file();
    let pool_config = PoolConfig::new().threads(settings.pool_threads);
    let pool = needs_pool.then(|| sim.pool(pool_config).map(Arc::new)).transpose()?;

    let (mut workers, mut listener) = (Vec::new(), Some(listener));
    for number in 0..settings.workers {
        let mut worker = build(sim, app.clone(), pool.clone())?;
        if !has_boss {
            let shared = SocketOptions::new().reuse_port(true);
            let another = || Listener::bind_with(&sim.platform(), address, shared);
            worker.listen(listener.take().map_or_else(another, Ok)?)?;
        }
        let name = if settings.workers == 1 { "loop".into() } else { format!("worker-{number}") };
        workers.push(sim.spawn_loop(&name, worker));
    }
    let boss = listener.map(|listener| {
        let builder = sim.builder().config(loop_config(settings));
        let boss = builder.boss(listener, &workers, settings.max_connections, distribution);
        boss.map(|boss| sim.spawn_loop("boss", boss))
    });
    shut_down_later(sim, app, boss.transpose()?, workers.clone());
    Ok(workers)
}

/// A thread that sleeps until the time to end, as `main` would until a signal.
fn shut_down_later(
    sim: &mut Simulation,
    app: &Arc<Application>,
    boss: Option<Handle>,
    workers: Vec<Handle>,
) {
    let Some(at) = app.shutdown_at else { return };
    let (app, settings) = (app.clone(), app.settings);
    let (quiet, timeout) = (micros(settings.quiet_us), micros(settings.shutdown_timeout_us));
    sim.spawn("main", move || {
        let now = app.elapsed();
        if now < at {
            return Ok(Pause::Sleep(at - now));
        }
        app.kernel.spend_on("shutdown", micros(1));
        boss.iter().for_each(Handle::stop);
        workers.iter().for_each(|worker| match settings.shutdown {
            Shutdown::Graceful => worker.shutdown(quiet, timeout),
            Shutdown::Stop => worker.stop(),
        });
        Ok(Pause::Done)
    });
}

impl Running for Vec<Handle> {
    fn loops(&self) -> &[Handle] {
        self
    }
}
