//! A scenario: one workload, and two settings to run it under.
//!
//! Invariant: a file means the same in every later release. So a new field's default is the old
//! behaviour, and a default changes only with a new version, for which `migration` keeps the old one.

mod fields;
mod json;
mod migration;
mod reader;
mod settings;

pub use fields::{Field, Kind, SECTIONS, Section};
pub use reader::{MAX_FILE_BYTES, Problem, read};
use serde::{Deserialize, Serialize};
pub use settings::*;

/// The version that this release writes, and the highest that it reads.
pub const VERSION: u32 = 2;

/// What a scenario file holds. [`SECTIONS`] describes each field, and gives its limits.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "SECTIONS describes the fields")]
pub struct Scenario {
    pub version: u32,
    /// The user's own words for it.
    pub title: String,
    /// The lesson that the page shows it in. If there is no such lesson, that is the sandbox.
    pub lesson: String,
    pub seed: u32,
    pub duration_us: u32,
    pub workload: Workload,
    pub machine: Machine,
    pub a: Settings,
    pub b: Settings,
    pub interventions: Vec<Intervention>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            version: VERSION,
            title: String::new(),
            lesson: String::new(),
            seed: 1,
            duration_us: 2000,
            workload: Workload::default(),
            machine: Machine::default(),
            a: Settings::default(),
            b: Settings::default(),
            interventions: Vec::new(),
        }
    }
}

/// What both runs are asked to do.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "SECTIONS describes the fields")]
pub struct Workload {
    pub clients: Vec<Clients>,
    pub tasks: Vec<Tasks>,
    pub timers: Vec<Timer>,
    pub shutdown_at_us: u32,
}

/// A group of like clients. Each sends a request, waits for the reply, thinks, and goes again.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "SECTIONS describes the fields")]
pub struct Clients {
    pub count: u32,
    pub start_us: u32,
    pub stagger_us: u32,
    pub requests: u32,
    pub think_us: u32,
    pub jitter_us: u32,
    pub request_bytes: u32,
    pub reply_bytes: u32,
    pub work_us: u32,
    pub reads_file: bool,
    pub server_closes: bool,
    pub fails_halfway: bool,
    pub sip_bytes: u32,
    pub sip_every_us: u32,
    pub role: Role,
    pub link_kbps: u32,
    pub link_delay_us: u32,
    pub link_loss_percent: u32,
}

/// What a group's requests are for.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Each gets a reply, and that is all.
    Asks,
    /// Each is also a message for every subscriber.
    Publishes,
    /// Its one request subscribes it.
    Subscribes,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            count: 1,
            start_us: 50,
            stagger_us: 0,
            requests: 1,
            think_us: 100,
            jitter_us: 0,
            request_bytes: 64,
            reply_bytes: 64,
            work_us: 10,
            reads_file: false,
            server_closes: false,
            fails_halfway: false,
            sip_bytes: 0,
            sip_every_us: 100,
            role: Role::Asks,
            link_kbps: 0,
            link_delay_us: 10_000,
            link_loss_percent: 0,
        }
    }
}

/// A thread that posts tasks in bursts.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "SECTIONS describes the fields")]
pub struct Tasks {
    pub start_us: u32,
    pub bursts: u32,
    pub rest_us: u32,
    pub count: u32,
    pub post_ns: u32,
    pub work_us: u32,
}

impl Default for Tasks {
    fn default() -> Self {
        Self { start_us: 200, bursts: 1, rest_us: 500, count: 10, post_ns: 200, work_us: 5 }
    }
}

/// A timer at a fixed rate.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "SECTIONS describes the fields")]
pub struct Timer {
    pub every_us: u32,
    pub work_us: u32,
}

impl Default for Timer {
    fn default() -> Self {
        Self { every_us: 500, work_us: 10 }
    }
}

/// The modelled costs, which both runs share.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "SECTIONS describes the fields")]
pub struct Machine {
    pub latency_us: u32,
    pub syscall_ns: u32,
    pub switch_ns: u32,
    pub callback_ns: u32,
    pub time_slice_us: u32,
    pub disk_us: u32,
    pub socket_buffer_bytes: u32,
    pub faults: bool,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            latency_us: 20,
            syscall_ns: 1000,
            switch_ns: 5000,
            callback_ns: 200,
            time_slice_us: 3000,
            disk_us: 500,
            socket_buffer_bytes: 65_536,
            faults: false,
        }
    }
}

/// Something that the user does to both runs, from outside.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "SECTIONS describes the fields")]
pub struct Intervention {
    pub at_ns: u64,
    pub action: Action,
    pub client: u32,
    pub bytes: u32,
    pub work_us: u32,
}

impl Default for Intervention {
    fn default() -> Self {
        Self { at_ns: 0, action: Action::Send, client: 0, bytes: 64, work_us: 50 }
    }
}

impl Intervention {
    pub(crate) fn at(&self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.at_ns)
    }
}

/// What an [`Intervention`] does.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// The client sends one more request, of `bytes`.
    Send,
    /// A new client starts, with the script that the client has.
    Connect,
    /// The client resets its connection.
    Reset,
    /// A task of `work_us` is posted.
    Post,
    /// The client's link loses every packet from now on.
    Cut,
    /// That ends.
    Heal,
}

impl Workload {
    /// The number of each client's group, in the order of the clients' numbers.
    pub(crate) fn groups(&self) -> Vec<usize> {
        let groups = self.clients.iter().enumerate();
        groups.flat_map(|(group, clients)| (0..clients.count).map(move |_| group)).collect()
    }
}
