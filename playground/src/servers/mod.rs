//! The servers that a scenario can choose. They use bareloop's public API and nothing else, and
//! the lessons show these files.
//!
//! Invariant: a thread that is written here makes one syscall a step, as near as may be, so that
//! the state between any two can be looked at.

pub mod application;
mod files;
mod handler;
mod loops;
mod order;
mod peer;
mod port;
mod replies;
mod selector;
mod spin;
mod subscribers;
pub mod tasks;
mod threads;

use std::sync::Arc;

use application::Application;
use bareloop::sim::{Simulated, Simulation};
use bareloop::{Handle, Listener, Result};
use tasks::Poster;

use crate::scenario::Server;

/// A server that has been started. Each has only some of these.
pub trait Running {
    /// Its loops, for tasks and timers.
    fn loops(&self) -> &[Handle] {
        &[]
    }

    /// Its own way to take a task, if it has one and no loop.
    fn poster(&self) -> Option<Poster> {
        None
    }

    /// How many tasks wait in a queue of its own.
    fn queued_tasks(&self) -> Option<usize> {
        None
    }

    /// Starts the threads that its last step asked for.
    fn spawn_threads(&mut self, _: &mut Simulation) {}
}

pub fn start(
    sim: &mut Simulation,
    app: &Arc<Application>,
    listener: Listener<Simulated>,
) -> Result<Box<dyn Running>> {
    Ok(match app.settings.server {
        Server::Loop => Box::new(loops::start(sim, app, listener)?),
        Server::Selector => Box::new(selector::start(sim, app, listener)?),
        Server::Port => Box::new(port::start(sim, app, listener)?),
        Server::Threads => Box::new(threads::start(sim, app, listener)?),
        Server::Spin => Box::new(spin::start(sim, app, listener)),
    })
}
