//! Ports and pools on simulated threads.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::body::{Awaited, Body};
use super::simulation::Simulation;
use super::snapshot::Role;
use super::trace::Happening;
use super::verdict::Verdict;
use crate::error::{PANICKED, Result};
use crate::file::{self, Pool, PoolConfig};
use crate::guard::take_caught;
use crate::memory::Memory;
use crate::observe::Activity;
use crate::port::{self, Port, PortConfig};
use crate::sync::{Parker, Progress};
use crate::sys::simulated::{Pause, Simulated};
use crate::time::Instant;

/// Parks and wakes the threads of one port or pool, which is named by its first thread.
#[derive(Clone)]
struct Futex(Simulated, u32, Arc<Verdict>);

impl Parker for Futex {
    fn park(&self) {
        // No other thread runs between a step's last look at its queue and this.
        self.0.with(|kernel| kernel.futex_wait(self.0.process, self.1));
    }

    fn unpark(&self) {
        self.0.with(|kernel| kernel.futex_wake(self.0.process, self.1));
    }
}

impl Futex {
    /// Takes a step. A port and a pool have no error hook, so this is where a panic is seen.
    fn watch(&self, step: impl FnOnce() -> Progress) -> Progress {
        take_caught();
        let progress = step();
        if take_caught() {
            self.2.note_error(Activity::Listener, PANICKED);
        }
        progress
    }

    fn record_work(&self, name: &'static str, began: Instant) {
        let work = Happening::Work { name, took: self.0.now() - began };
        self.0.with(|kernel| work.record(kernel, began));
    }

    fn pause_after(&self, progress: Progress) -> Pause {
        if progress == Progress::Idle {
            self.park();
        }
        if progress == Progress::Stopped { Pause::Done } else { Pause::None }
    }
}

/// One thread of a port or a pool. These have no observer, so their steps are traced from here.
struct Member<W>(W, Futex);

impl Body for Member<port::Worker<Simulated>> {
    fn take_step(&mut self, _: bool) -> Result<Pause> {
        let Self(worker, futex) = self;
        let (had_token, began) = (worker.has_token(), futex.0.now());
        let progress = futex.watch(|| worker.step());
        let note = |happening: Happening| futex.0.with(|kernel| happening.record(kernel, began));
        match (had_token, worker.has_token()) {
            (false, true) => note(Happening::TokenTaken),
            (true, false) => note(Happening::TokenReturned),
            (false, false) if progress == Progress::Worked => {
                futex.record_work("completion", began)
            }
            _ => {}
        }
        Ok(futex.pause_after(progress))
    }

    fn role(&mut self) -> Role {
        Role::Port { has_token: self.0.has_token(), queue: self.0.queued() }
    }

    fn sockets(&mut self) -> Vec<(i32, Awaited)> {
        self.0.sockets().into_iter().map(Awaited::exactly).collect()
    }

    fn abandon(&mut self) {
        self.0.abandon();
    }
}

impl Body for Member<file::Worker<Simulated>> {
    fn take_step(&mut self, _: bool) -> Result<Pause> {
        let Self(worker, futex) = self;
        let (name, began) = (if worker.has_result() { "delivery" } else { "job" }, futex.0.now());
        let progress = futex.watch(|| worker.step());
        if progress == Progress::Worked {
            futex.record_work(name, began);
        }
        Ok(futex.pause_after(progress))
    }

    fn role(&mut self) -> Role {
        Role::Pool { jobs: self.0.queued() }
    }

    fn abandon(&mut self) {
        self.0.abandon();
    }
}

impl Simulation {
    /// Starts a [`Port`] on simulated threads. Fails as `Port::new` does.
    pub fn port(&mut self, config: PortConfig) -> Result<Port<Simulated>> {
        let (futex, memory) = (self.futex(), Memory::allocate(config.memory_size::<Simulated>())?);
        let port = Port::without_threads(self.platform(), config, memory, futex.clone())?;
        for number in 0..config.threads {
            let member = Member(port.worker(), futex.clone());
            self.spawn_body(&format!("port-{number}"), Box::new(member));
        }
        Ok(port)
    }

    /// Starts a [`Pool`] on simulated threads. Fails as `Pool::new` does.
    pub fn pool(&mut self, config: PoolConfig) -> Result<Pool<Simulated>> {
        let (futex, memory) = (self.futex(), Memory::allocate(config.memory_size::<Simulated>())?);
        let pool = Pool::without_threads(self.platform(), config, memory, futex.clone())?;
        for number in 0..config.threads {
            let member = Member(pool.worker(), futex.clone());
            self.spawn_body(&format!("pool-{number}"), Box::new(member));
        }
        Ok(pool)
    }

    fn futex(&self) -> Futex {
        Futex(self.platform(), self.thread_count(), self.verdict.clone())
    }
}
