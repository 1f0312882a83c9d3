//! How one of a scenario's two runs serves the workload.
#![expect(missing_docs, reason = "SECTIONS describes the fields and their choices")]

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub server: Server,
    pub backend: Backend,
    pub cores: u32,
    pub workers: u32,
    pub distribution: Distribution,
    pub trigger: Trigger,
    pub drain: bool,
    pub read_bytes: u32,
    pub turn_budget: u32,
    pub io_ratio: u32,
    pub task_quantum_us: u32,
    pub clock_check_interval: u32,
    pub timer_budget: u32,
    pub max_tasks: u32,
    pub max_connections: u32,
    pub wait: Wait,
    pub waker: Waker,
    pub events: Events,
    pub files: Files,
    pub pool_threads: u32,
    pub port_threads: u32,
    pub writes: Writes,
    pub low_watermark_bytes: u32,
    pub high_watermark_bytes: u32,
    pub output_pool_bytes: u32,
    pub stall_timeout_ms: u32,
    pub lag_policy: LagPolicy,
    pub max_backlog_bytes: u32,
    pub close: Close,
    pub on_error: OnError,
    pub shutdown: Shutdown,
    pub quiet_us: u32,
    pub shutdown_timeout_us: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            server: Server::Loop,
            backend: Backend::Epoll,
            cores: 4,
            workers: 1,
            distribution: Distribution::RoundRobin,
            trigger: Trigger::Edge,
            drain: true,
            read_bytes: 65_536,
            turn_budget: 16,
            io_ratio: 50,
            task_quantum_us: 0,
            clock_check_interval: 64,
            timer_budget: 256,
            max_tasks: 4096,
            max_connections: 128,
            wait: Wait::Block,
            waker: Waker::Native,
            events: Events::Inline,
            files: Files::Loop,
            pool_threads: 2,
            port_threads: 2,
            writes: Writes::WhileWritable,
            low_watermark_bytes: 32_768,
            high_watermark_bytes: 65_536,
            output_pool_bytes: 32 << 20,
            stall_timeout_ms: 30_000,
            lag_policy: LagPolicy::Reset,
            max_backlog_bytes: 32 << 20,
            close: Close::Listener,
            on_error: OnError::PassOn,
            shutdown: Shutdown::Graceful,
            quiet_us: 200,
            shutdown_timeout_us: 2000,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Server {
    Loop,
    Selector,
    Port,
    Threads,
    Spin,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    Epoll,
    Kqueue,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distribution {
    RoundRobin,
    LeastLoaded,
    ReusePort,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    Edge,
    Level,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    Block,
    BusyWait,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Waker {
    Native,
    Pipe,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Events {
    Inline,
    OwnLoop,
    SharedQueue,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Files {
    Loop,
    Pool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Writes {
    WhileWritable,
    AllAtOnce,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LagPolicy {
    Reset,
    Skip,
    Wait,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Close {
    Listener,
    Abort,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    PassOn,
    Close,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shutdown {
    Graceful,
    Stop,
}

impl From<Trigger> for bareloop::Trigger {
    fn from(trigger: Trigger) -> Self {
        match trigger {
            Trigger::Edge => Self::Edge,
            Trigger::Level => Self::Level,
        }
    }
}

impl From<LagPolicy> for bareloop::LagPolicy {
    fn from(policy: LagPolicy) -> Self {
        match policy {
            LagPolicy::Reset => Self::Reset,
            LagPolicy::Skip => Self::Skip,
            LagPolicy::Wait => Self::Wait,
        }
    }
}

impl From<Waker> for bareloop::WakerKind {
    fn from(waker: Waker) -> Self {
        match waker {
            Waker::Native => Self::Native,
            Waker::Pipe => Self::Pipe,
        }
    }
}
