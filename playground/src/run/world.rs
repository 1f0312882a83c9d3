//! A simulation that is set up from a scenario, and meets its interventions as their times come.
//!
//! Invariant: an intervention changes nothing before its own time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bareloop::sim::{
    Backend, ClientId, Failure, Faults, Host, Incident, Link, Script, SimConfig, Simulation,
};
use bareloop::{Address, Handle, Listener, Result, SocketOptions};

use super::requests::Client;
use crate::scenario::{self, Action, Clients, Intervention, Role, Scenario, Settings};
use crate::servers::application::{Application, count_messages, encode};
use crate::servers::tasks::{self, Poster};
use crate::servers::{self, Running};
use crate::units::{micros, nanos};

const PORT: u16 = 8888;

pub(super) struct World<'a> {
    pub(super) sim: Simulation,
    pub(super) app: Arc<Application>,
    /// For each intervention so far: whether it found a connection or a link to act on.
    pub(super) took_effect: Vec<bool>,
    scenario: &'a Scenario,
    server: Box<dyn Running>,
    side_loop: Option<Handle>,
    clients: Vec<Member>,
}

/// One client of a group.
struct Member {
    id: ClientId,
    group: usize,
    /// Its own host, if it is behind a link.
    host: Option<Host>,
    is_cut: bool,
    /// How much of its input has been searched for messages, and when each of those came.
    searched: usize,
    messages: Vec<u64>,
}

fn link(plan: &Clients) -> Link {
    Link::new()
        .bits_per_second(u64::from(plan.link_kbps) * 1000)
        .delay(micros(plan.link_delay_us))
        .loss(f64::from(plan.link_loss_percent) / 100.0)
}

fn config(scenario: &Scenario, settings: &Settings) -> SimConfig {
    let (machine, cost) = (&scenario.machine, |time: u32| Duration::from_nanos(time.into()));
    let buffer = machine.socket_buffer_bytes as usize;
    // Tables are sized by the memory, whose default differs in a browser. A group needs large ones.
    let has_group = scenario.workload.clients.iter().any(|it| it.role == Role::Subscribes);
    // The lessons show every phase of a turn.
    SimConfig::new()
        .memory(if has_group { 1 << 30 } else { 256 << 20 })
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
        .syscall_time(cost(machine.syscall_ns))
        .switch_time(cost(machine.switch_ns))
        .callback_time(cost(machine.callback_ns))
        .disk_time(micros(machine.disk_us))
}

impl<'a> World<'a> {
    pub(super) fn new(scenario: &'a Scenario, settings: Settings) -> Result<Self> {
        let mut sim = Simulation::new(config(scenario, &settings));
        let options = SocketOptions::new()
            .reuse_port(settings.distribution == scenario::Distribution::ReusePort);
        let address = Address::from(SocketAddr::from(([0, 0, 0, 0], PORT)));
        let listener = Listener::bind_with(&sim.platform(), address, options)?;
        let app = Arc::new(Application::new(&sim, scenario, settings)?);
        let server = servers::start(&mut sim, &app, listener)?;
        let (took_effect, clients) = (Vec::new(), Vec::new());
        let mut world = Self { sim, app, took_effect, scenario, server, side_loop: None, clients };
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
                self.add_client(group, micros(clients.start_us + member * clients.stagger_us))?;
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
    fn add_client(&mut self, group: usize, start: Duration) -> Result<()> {
        let plan = self.scenario.workload.clients[group];
        let delay = start.saturating_sub(self.sim.elapsed());
        let name = format!("client-{}", self.clients.len());
        let host = (plan.link_kbps > 0).then(|| self.sim.host(&name, |_| Ok(()))).transpose()?;
        let address = match host {
            Some(host) => {
                self.sim.link(host, Host::MAIN, link(&plan));
                Host::MAIN.address(PORT)
            }
            None => SocketAddr::from(([127, 0, 0, 1], PORT)).into(),
        };
        let mut script = Script::connect_after(delay, address).may_be_cut_off();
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
        let script = script.await_end().close();
        let id = self.sim.on_host(host.unwrap_or(Host::MAIN), |sim| sim.client(script));
        self.clients.push(Member {
            id,
            group,
            host,
            is_cut: false,
            searched: 0,
            messages: Vec::new(),
        });
        Ok(())
    }

    /// Notes the messages that subscribers have got in the last step.
    fn note_messages(&mut self) {
        for member in &mut self.clients {
            let received = &self.sim[member.id].received()[member.searched..];
            let count = member.messages.len() + count_messages(received);
            member.messages.resize(count, nanos(self.sim.elapsed()));
            member.searched += received.len();
        }
    }

    /// What the trace does not say of each client.
    pub(super) fn clients(&self) -> Vec<Client> {
        let describe = |member: &Member| Client {
            plan: self.scenario.workload.clients[member.group],
            host: member.host,
            messages: member.messages.clone(),
            extra: Vec::new(),
            ended_cleanly: self.sim[member.id].end() == Some(Ok(())),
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
        if self.app.subscribers.is_some() {
            self.note_messages();
        }
        if let (false, Some(next)) = (goes_on, next) {
            let took_effect = self.intervene(next)?;
            self.took_effect.push(took_effect);
        }
        Ok(next.is_some() || goes_on && self.sim.elapsed() <= end)
    }

    fn intervene(&mut self, intervention: &Intervention) -> Result<bool> {
        let number = intervention.client as usize;
        match intervention.action {
            Action::Send => {
                let Member { id, group, .. } = self.clients[number];
                let Clients { reply_bytes, role, .. } = self.scenario.workload.clients[group];
                // A subscriber could not tell a reply from its messages.
                if role == Role::Subscribes {
                    return Ok(false);
                }
                let request = encode(group, intervention.bytes, false);
                return Ok(self
                    .sim
                    .interject(id, |then| then.send(request).receive(reply_bytes as usize)));
            }
            Action::Reset => return Ok(self.sim.interject(self.clients[number].id, Script::reset)),
            Action::Connect => self.add_client(self.clients[number].group, Duration::ZERO)?,
            Action::Cut | Action::Heal => {
                let (member, cuts) =
                    (&mut self.clients[number], intervention.action == Action::Cut);
                let Some(host) = member.host.filter(|_| member.is_cut != cuts) else {
                    return Ok(false);
                };
                member.is_cut = cuts;
                let incident = if cuts { Incident::outage } else { Incident::heal };
                self.sim.plan(incident(host, Host::MAIN));
            }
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
