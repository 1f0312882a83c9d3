//! A simulation that is set up from a scenario, and meets its interventions as their times come.
//!
//! Invariant: an intervention changes nothing before its own time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bareloop::sim::{Backend, ClientId, Failure, Faults, Script, SimConfig, Simulation};
use bareloop::{Address, Handle, Listener, Result, SocketOptions};

use super::requests::Client;
use crate::scenario::{self, Action, Intervention, Scenario, Settings};
use crate::servers::application::{Application, encode};
use crate::servers::tasks::{self, Poster};
use crate::servers::{self, Running};
use crate::units::micros;

pub(super) struct World<'a> {
    pub(super) sim: Simulation,
    pub(super) app: Arc<Application>,
    /// For each intervention so far: whether it found a connection to act on.
    pub(super) took_effect: Vec<bool>,
    scenario: &'a Scenario,
    server: Box<dyn Running>,
    side_loop: Option<Handle>,
    address: Address,
    /// Each with the number of its group.
    clients: Vec<(ClientId, usize)>,
}

fn config(scenario: &Scenario, settings: &Settings) -> SimConfig {
    let (machine, nanos) = (&scenario.machine, |time: u32| Duration::from_nanos(time.into()));
    let buffer = machine.socket_buffer_bytes as usize;
    // The lessons show every phase of a turn.
    SimConfig::new()
        .whole_turns()
        .seed(scenario.seed.into())
        .backend(match settings.backend {
            scenario::Backend::Epoll => Backend::Epoll,
            scenario::Backend::Kqueue => Backend::Kqueue,
        })
        .faults(if machine.faults { Faults::all() } else { Faults::none() })
        .cores(settings.cores)
        .time_slice(micros(machine.time_slice_us))
        .latency(micros(machine.latency_us))
        .socket_buffers(buffer, buffer)
        .syscall_time(nanos(machine.syscall_ns))
        .switch_time(nanos(machine.switch_ns))
        .callback_time(nanos(machine.callback_ns))
        .disk_time(micros(machine.disk_us))
}

impl<'a> World<'a> {
    pub(super) fn new(scenario: &'a Scenario, settings: Settings) -> Result<Self> {
        let mut sim = Simulation::new(config(scenario, &settings));
        let options = SocketOptions::new()
            .reuse_port(settings.distribution == scenario::Distribution::ReusePort);
        let address = Address::from(SocketAddr::from(([127, 0, 0, 1], 8888)));
        let listener = Listener::bind_with(&sim.platform(), address, options)?;
        let app = Arc::new(Application::new(&sim, scenario, settings)?);
        let server = servers::start(&mut sim, &app, listener)?;
        let (took_effect, clients) = (Vec::new(), Vec::new());
        let mut world =
            Self { sim, app, took_effect, scenario, server, side_loop: None, address, clients };
        world.start_workload()?;
        Ok(world)
    }

    fn start_workload(&mut self) -> Result<()> {
        let workload = &self.scenario.workload;
        for (number, timer) in workload.timers.iter().enumerate() {
            let handle = self.loop_for(number)?;
            tasks::start_timer(self.app.clone(), &handle, *timer)?;
        }
        for (number, bursts) in workload.tasks.iter().enumerate() {
            let post = self.poster(number)?;
            self.sim.spawn(
                &format!("producer-{number}"),
                tasks::producer(self.app.clone(), *bursts, post),
            );
        }
        for (group, clients) in workload.clients.iter().enumerate() {
            for member in 0..clients.count {
                self.add_client(group, micros(clients.start_us + member * clients.stagger_us));
            }
        }
        Ok(())
    }

    fn loop_for(&mut self, number: usize) -> Result<Handle> {
        Ok(match (self.server.loops(), &self.side_loop) {
            ([], Some(side_loop)) => side_loop.clone(),
            ([], None) => {
                self.side_loop.insert(tasks::spawn_side_loop(&mut self.sim, &self.app)?).clone()
            }
            (loops, _) => loops[number % loops.len()].clone(),
        })
    }

    fn poster(&mut self, number: usize) -> Result<Poster> {
        match self.server.poster() {
            Some(post) => Ok(post),
            None => Ok(tasks::poster(self.app.clone(), self.loop_for(number)?)),
        }
    }

    /// The client stays until the server closes, so that the user can still act on it.
    fn add_client(&mut self, group: usize, start: Duration) {
        let plan = self.scenario.workload.clients[group];
        let delay = start.saturating_sub(self.sim.elapsed());
        let mut script = Script::connect_after(delay, self.address).may_be_cut_off();
        if plan.sip_bytes > 0 {
            script = script.read_slowly(plan.sip_bytes as usize, micros(plan.sip_every_us));
        }
        for request in 1..=plan.requests {
            let jitter = self.sim.random().range(0..plan.jitter_us as usize + 1) as u32;
            script = script
                .sleep(micros(jitter + if request == 1 { 0 } else { plan.think_us }))
                .send(encode(group, plan.request_bytes, request == plan.requests))
                .receive(plan.reply_bytes as usize);
        }
        self.clients.push((self.sim.client(script.await_end().close()), group));
    }

    /// What the trace does not say of each client.
    pub(super) fn clients(&self) -> Vec<Client> {
        let describe = |&(id, group): &(ClientId, usize)| Client {
            scripted: self.scenario.workload.clients[group].requests,
            extra: Vec::new(),
            ended_cleanly: self.sim[id].end() == Some(Ok(())),
        };
        let mut clients: Vec<_> = self.clients.iter().map(describe).collect();
        for (what, took_effect) in self.scenario.interventions.iter().zip(&self.took_effect) {
            if *took_effect && what.action == Action::Send {
                clients[what.client as usize].extra.push(what.at_ns);
            }
        }
        clients
    }

    /// How many tasks wait in the server's own queue, if it has one that is no loop's.
    pub(super) fn queued_tasks(&self) -> Option<usize> {
        self.server.queued_tasks()
    }

    /// Takes one step. Returns false at the end of the scenario.
    pub(super) fn step(&mut self) -> Result<bool, Failure> {
        let (end, done) = (micros(self.scenario.duration_us), self.took_effect.len());
        let next = self.scenario.interventions.get(done).filter(|next| next.at() < end);
        let goes_on = self.sim.step(next.map_or(end, Intervention::at))?;
        self.server.spawn_threads(&mut self.sim);
        if let (false, Some(next)) = (goes_on, next) {
            let took_effect = self.intervene(next)?;
            self.took_effect.push(took_effect);
        }
        Ok(next.is_some() || goes_on && self.sim.elapsed() <= end)
    }

    fn intervene(&mut self, intervention: &Intervention) -> Result<bool> {
        let client = || self.clients[intervention.client as usize];
        match intervention.action {
            Action::Send => {
                let (id, group) = client();
                let reply_bytes = self.scenario.workload.clients[group].reply_bytes as usize;
                let request = encode(group, intervention.bytes, false);
                return Ok(self.sim.interject(id, |then| then.send(request).receive(reply_bytes)));
            }
            Action::Reset => return Ok(self.sim.interject(client().0, Script::reset)),
            Action::Connect => self.add_client(client().1, Duration::ZERO),
            Action::Post => {
                // One thread makes all the user's posts, and starts with the first.
                let all = self.scenario.interventions.iter();
                let posts: Vec<_> = all.filter(|each| each.action == Action::Post).collect();
                if std::ptr::eq(posts[0], intervention) {
                    let post = self.poster(0)?;
                    let times = posts.iter().map(|each| (each.at(), each.work_us)).collect();
                    self.sim.spawn("your-thread", tasks::user(self.app.clone(), times, post));
                }
            }
        }
        Ok(true)
    }
}
