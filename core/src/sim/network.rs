//! Hosts, links and incidents, as a test sets them up and a run carries them out.

use alloc::boxed::Box;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::failure::{Failure, catch};
use super::incident::{Change, Incident};
use super::simulation::{Boot, NEVER, Program, Simulation};
use super::trace::Happening;
use crate::error::{Error, Result};
use crate::sys::simulated::{FaultKind, Host, Link, Packet};

impl Simulation {
    /// Adds a host, and calls `boot` to start its program. It is called again each time that the host
    /// [starts](Incident::start).
    ///
    /// Inside `boot`, every call acts on the new host: its servers, tasks, ports and scripted clients
    /// run there, and [`Self::platform`] is its kernel. What `boot` returns is kept until the host goes
    /// down, so return a `Port` or a `Pool` that would otherwise be dropped.
    ///
    /// `name` resolves to the host's addresses. Fails if it is taken or is not a host name. If `boot`
    /// fails, so does this, and the host stays down.
    pub fn host<T: 'static>(
        &mut self,
        name: &str,
        boot: impl Fn(&mut Self) -> Result<T> + 'static,
    ) -> Result<Host> {
        let host = self.platform.with(|kernel| kernel.add_host(name));
        let host = host.ok_or(Error::invalid(
            "a host needs a name of its own, of letters, digits, `-` and `.`",
        ))?;
        let boot: Boot = Rc::new(move |sim| Ok(Box::new(boot(sim)?)));
        self.programs.push(Program { boot: Some(boot), kept: None });
        self.boot(host).inspect_err(|_| _ = self.apply(Change::Kill(host))).map(|()| host)
    }

    /// Calls `action` as if it were in the `boot` of `host`, but only this once. Starting anything on a
    /// host that is down is a panic.
    pub fn on_host<R>(&mut self, host: Host, action: impl FnOnce(&mut Self) -> R) -> R {
        let inner = self.platform.on(host);
        let outer = core::mem::replace(&mut self.platform, inner);
        let output = action(self);
        self.platform = self.platform.on(outer.host);
        output
    }

    fn boot(&mut self, host: Host) -> Result<()> {
        let Some(boot) = self.programs[host.0 as usize].boot.clone() else { return Ok(()) };
        self.programs[host.0 as usize].kept = Some(self.on_host(host, |sim| boot(sim))?);
        Ok(())
    }

    /// A name, with that of the current host before it.
    pub(super) fn qualify(&self, name: &str) -> String {
        match self.platform.host {
            Host::MAIN => name.into(),
            host => self.platform.with(|kernel| format!("{}/{name}", kernel.host_name(host))),
        }
    }

    /// Joins two hosts, with `link` in each direction. It takes effect at once, even in a run.
    ///
    /// Hosts that have no link reach each other with the [latency](super::SimConfig::latency) of the
    /// settings, no limit on the rate and no loss.
    pub fn link(&mut self, one: Host, other: Host, link: Link) {
        self.link_one_way(one, other, link);
        self.link_one_way(other, one, link);
    }

    /// Sets one direction of the link between two hosts.
    ///
    /// # Panics
    /// If they are the same host, whose traffic with itself crosses no link.
    pub fn link_one_way(&mut self, from: Host, to: Host, link: Link) {
        assert_ne!(from, to, "a link joins two hosts");
        self.platform.with(|kernel| kernel.set_link(from, to, link));
    }

    /// Returns every TCP packet that hosts have sent each other so far. One host's own are in the
    /// order in which its steps were taken, which is not always that of their times.
    pub fn packets(&self) -> Vec<Packet> {
        self.require_trace();
        self.platform.with(|kernel| kernel.packets.clone())
    }

    /// Plans an incident. [`Self::run`] goes on until it has happened.
    pub fn plan(&mut self, incident: Incident) {
        let (mut at, span) = (self.platform.now() + incident.when.start, &incident.when);
        if !span.is_empty() {
            let most = (span.end - span.start).as_millis().clamp(1, u32::MAX.into()) as usize;
            let drawn = match incident.is_harm() {
                true => self
                    .platform
                    .with(|kernel| kernel.fault_at(FaultKind::Incident, most, 1_000_000)),
                false => Some(1 + self.random().range(0..most)),
            };
            let Some(millis) = drawn else { return };
            at += Duration::from_millis(millis as u64 - 1);
        }
        for change in incident.changes() {
            let (start, end) =
                (at, incident.length.map(|length| at + length).zip(change.reverse()));
            for (at, change) in [(at, change)].into_iter().chain(end).filter(|it| it.0 < NEVER) {
                self.planned
                    .insert(self.planned.partition_point(|it| it.0 <= at), (at, change, start));
            }
        }
    }

    pub(super) fn apply(&mut self, change: Change) -> Result<(), Failure> {
        let is_running = self.platform.with(|kernel| {
            Happening::Change(change).record(kernel, kernel.now());
            match change {
                Change::Cut(from, to) => kernel.change_cuts(from, to, |cuts| cuts + 1),
                Change::Mend(from, to) => {
                    kernel.change_cuts(from, to, |cuts| cuts.saturating_sub(1))
                }
                Change::Heal(from, to) => kernel.change_cuts(from, to, |_| 0),
                Change::Kill(host) => kernel.kill(host),
                Change::PowerOff(host) => kernel.power_off(host),
                Change::Freeze(host, length) => kernel.freeze(host, length),
                Change::Start(host) => return kernel.is_running(host),
            }
            false
        });
        match change {
            // The process is dead already, so what its values do as they are dropped reaches nobody.
            Change::Kill(host) | Change::PowerOff(host) => {
                self.end_program(host);
                self.programs[host.0 as usize].kept = None;
            }
            // The cuts that have begun need no end of their own now.
            Change::Heal(from, to) => {
                let now = self.platform.now();
                self.planned.retain(|it| it.1 != Change::Mend(from, to) || it.2 > now);
            }
            Change::Start(host) if !is_running => {
                self.platform.with(|kernel| kernel.start_process(host));
                self.platform = self.platform.on(self.platform.host);
                catch(|| Ok(self.boot(host)?)).map_err(|error| {
                    let name = self.platform.with(|kernel| String::from(kernel.host_name(host)));
                    Failure::new(format!("{name} could not start again: {error}"))
                })?;
            }
            _ => {}
        }
        Ok(())
    }
}
