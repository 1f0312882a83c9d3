//! Each field's meaning and limits. The reader checks by this table, and the page draws its forms
//! from it.

use serde::Serialize;

/// The fields of one kind of object in a scenario.
#[derive(Debug, Serialize)]
pub struct Section {
    /// What the page calls it by.
    pub name: &'static str,
    /// Where such objects are, as dotted paths. The empty path is the scenario itself.
    pub paths: &'static [&'static str],
    /// If the paths lead to lists: how long they may be.
    pub max_items: Option<usize>,
    /// In the order of the form.
    pub fields: &'static [Field],
}

/// One field.
#[derive(Debug, Serialize)]
pub struct Field {
    /// Its name in a file. A unit is the last word.
    pub key: &'static str,
    /// Its name on the page.
    pub label: &'static str,
    /// What it does.
    pub help: &'static str,
    /// What it may hold.
    pub kind: Kind,
    /// The servers that heed it. Empty means all.
    pub servers: &'static [&'static str],
}

/// What a field may hold.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A whole number, from the first to the second.
    Range(u64, u64),
    /// One of these values, each with its label.
    Choice(&'static [(&'static str, &'static str)]),
    /// True or false.
    Flag,
}

const fn field(key: &'static str, label: &'static str, kind: Kind, help: &'static str) -> Field {
    // The page has these words from the catalog, so the wasm module need not carry them too.
    let (label, help) = if cfg!(target_arch = "wasm32") { ("", "") } else { (label, help) };
    Field { key, label, help, kind, servers: &[] }
}

impl Field {
    const fn of(self, servers: &'static [&'static str]) -> Self {
        Self { servers, ..self }
    }
}

use Kind::{Choice, Flag, Range};

const SECOND: u64 = 1_000_000;
const MINUTE: u64 = 60 * SECOND;
const MIB: u64 = 1 << 20;
const LOOP: &[&str] = &["loop"];
const POLLERS: &[&str] = &["loop", "selector"];

#[rustfmt::skip]
const SETTINGS: &[Field] = &[
    field("server", "Server", Choice(&[("loop", "event loop"), ("selector", "selector"), ("port", "port"), ("threads", "thread each"), ("spin", "spinning")]), "bareloop's event loop, a loop on the bare selector, the completion port, a thread for each connection, or a thread that spins on EAGAIN."),
    field("backend", "Poller", Choice(&[("epoll", "epoll"), ("kqueue", "kqueue")]), "The simulated kernel's poller."),
    field("cores", "Cores", Range(1, 16), "How many threads can run at once."),
    field("workers", "Workers", Range(1, 8), "Loops that serve. With more than one, a boss accepts.").of(LOOP),
    field("distribution", "Distribution", Choice(&[("round-robin", "round robin"), ("least-loaded", "least loaded"), ("reuse-port", "reuse port")]), "How several workers get their connections.").of(LOOP),
    field("trigger", "Trigger", Choice(&[("edge", "edge"), ("level", "level")]), "When a ready socket is reported.").of(POLLERS),
    field("drain", "Read until EAGAIN", Flag, "Off, it reads once for each event.").of(&["selector"]),
    field("read_bytes", "Read size", Range(512, 65_536), "The most that one read takes."),
    field("turn_budget", "Turn budget", Range(1, 1024), "The steps that one channel gets in a turn.").of(LOOP),
    field("io_ratio", "io_ratio", Range(1, 100), "The share of a busy turn for I/O. At 100, tasks have no time limit.").of(LOOP),
    field("task_quantum_us", "Task quantum", Range(0, SECOND), "A fixed time for tasks, in place of io_ratio. 0 is off.").of(LOOP),
    field("clock_check_interval", "Tasks per clock check", Range(1, 1024), "How many tasks run between two looks at the clock.").of(LOOP),
    field("timer_budget", "Timer budget", Range(1, 1024), "The timers that run in a turn.").of(LOOP),
    field("max_tasks", "Task queue", Range(16, 32_768), "How many tasks can wait. A post beyond that is refused.").of(LOOP),
    field("max_connections", "Connection table", Range(1, 128), "With this many open, accepting pauses.").of(LOOP),
    field("wait", "Wait", Choice(&[("block", "block"), ("busy-wait", "busy-wait")]), "What a loop does with nothing to do.").of(LOOP),
    field("waker", "Waker", Choice(&[("native", "eventfd"), ("pipe", "pipe")]), "How a wait is ended. Under kqueue the native way is EVFILT_USER.").of(POLLERS),
    field("events", "Events run in", Choice(&[("inline", "the handler"), ("own-loop", "own loop"), ("shared-queue", "shared pool")]), "Where a request's decode, handle, write and close run.").of(LOOP),
    field("files", "File reads", Choice(&[("loop", "on the loop"), ("pool", "on the pool")]), "Where a handler reads its file.").of(LOOP),
    field("pool_threads", "Pool threads", Range(1, 8), "The threads for files and for the shared queue.").of(LOOP),
    field("port_threads", "Port threads", Range(1, 8), "The leader and its followers.").of(&["port"]),
    field("writes", "Writes", Choice(&[("while-writable", "watermarks"), ("all-at-once", "all at once")]), "Whether a reply heeds the watermarks.").of(LOOP),
    field("low_watermark_bytes", "Low watermark", Range(0, MIB / 2), "With this little queued, a channel is writable again.").of(LOOP),
    field("high_watermark_bytes", "High watermark", Range(1024, MIB / 2), "With more queued, a channel is not writable.").of(LOOP),
    field("output_pool_bytes", "Output pool", Range(2 * MIB, 32 * MIB), "The output that a loop's channels can queue in all. With less than 1 MiB of it free, work waits.").of(LOOP),
    field("stall_timeout_ms", "Stall timeout", Range(1, 60_000), "How long a peer may take nothing while work waits for what it holds.").of(LOOP),
    field("lag_policy", "Lag policy", Choice(&[("reset", "reset"), ("skip", "skip"), ("wait", "wait")]), "What becomes of a subscriber that falls behind: it is reset, it misses messages, or publishers wait.").of(LOOP),
    field("max_backlog_bytes", "Max backlog", Range(MIB, 32 * MIB), "How far a subscriber may fall behind before it is reset.").of(LOOP),
    field("close", "Close", Choice(&[("listener", "by listener"), ("abort", "at once")]), "When the server closes after its last reply.").of(LOOP),
    field("on_error", "On an error", Choice(&[("pass-on", "pass it on"), ("close", "close")]), "What a handler does with an error in the middle of a reply.").of(LOOP),
    field("shutdown", "Shutdown", Choice(&[("graceful", "graceful"), ("stop", "at once")]), "How the server ends.").of(LOOP),
    field("quiet_us", "Quiet period", Range(0, SECOND), "The silence after which a shutdown closes a channel.").of(LOOP),
    field("shutdown_timeout_us", "Shutdown timeout", Range(0, SECOND), "When a graceful shutdown stops waiting.").of(LOOP),
];

#[rustfmt::skip]
const CLIENTS: &[Field] = &[
    field("count", "Clients", Range(1, 64), "How many there are."),
    field("start_us", "Start", Range(0, MINUTE), "When the first connects."),
    field("stagger_us", "Stagger", Range(0, SECOND), "The time between two clients' starts."),
    field("requests", "Requests", Range(0, 5000), "How many each sends, one after the other."),
    field("think_us", "Think time", Range(0, MINUTE), "The rest between a reply and the next request."),
    field("jitter_us", "Jitter", Range(0, SECOND), "The most that the seed adds to each rest."),
    field("request_bytes", "Request size", Range(1, MIB), "The size of a request."),
    field("reply_bytes", "Reply size", Range(1, MIB), "The size of a reply."),
    field("work_us", "Handler time", Range(0, SECOND), "The CPU time of a request."),
    field("reads_file", "Reads a file", Flag, "Each request waits for the disk."),
    field("server_closes", "Server closes", Flag, "The server closes after its last reply."),
    field("fails_halfway", "Last reply fails", Flag, "The server meets an error when half of its last reply is written."),
    field("sip_bytes", "Slow read size", Range(0, MIB), "The most that a client reads at a time. 0 is no limit."),
    field("sip_every_us", "Slow read rest", Range(1, MINUTE), "A slow reader's rest after each read."),
    field("role", "Role", Choice(&[("asks", "asks"), ("publishes", "publishes"), ("subscribes", "subscribes")]), "Each request of a publisher is also a message for every subscriber. A subscriber makes one plain request, and then only listens."),
    field("link_kbps", "Link rate", Range(0, 10_000_000), "Each client has a link of its own, of this rate in each direction. 0 is no link: it is on the server's network."),
    field("link_delay_us", "Link delay", Range(0, SECOND), "How long a packet takes to cross the link, in each direction."),
    field("link_loss_percent", "Link loss", Range(0, 100), "The share of packets that the link loses, as the seed has them."),
];

#[rustfmt::skip]
const TASKS: &[Field] = &[
    field("start_us", "Start", Range(0, MINUTE), "When the first burst begins."),
    field("bursts", "Bursts", Range(1, 1000), "How many bursts there are."),
    field("rest_us", "Rest", Range(0, SECOND), "The time between two bursts."),
    field("count", "Tasks in a burst", Range(1, 30_000), "How many tasks a burst posts."),
    field("post_ns", "Time per post", Range(100, SECOND), "The producer's CPU time for each task."),
    field("work_us", "Task time", Range(0, SECOND), "The CPU time of a task."),
];

#[rustfmt::skip]
const MACHINE: &[Field] = &[
    field("latency_us", "Network delay", Range(1, SECOND), "The delay in each direction, for clients with no link."),
    field("syscall_ns", "Syscall", Range(100, 100_000), "The CPU time of a syscall."),
    field("switch_ns", "Context switch", Range(100, SECOND), "The CPU time of putting a thread on a core."),
    field("callback_ns", "Callback", Range(100, SECOND), "The CPU time of any callback."),
    field("time_slice_us", "Time slice", Range(10, SECOND), "How long a thread keeps a core that another wants."),
    field("disk_us", "Disk read", Range(1, SECOND), "How long a read of a file blocks."),
    field("socket_buffer_bytes", "Socket buffers", Range(1024, MIB), "The size of each send and receive buffer."),
    field("faults", "Inject faults", Flag, "Short reads, resets, late segments and the like, as the seed has them."),
];

/// Every field of a scenario but `version`, `title` and `lesson`. The first section is its root.
#[rustfmt::skip]
pub const SECTIONS: &[Section] = &[
    Section { name: "scenario", paths: &[""], max_items: None, fields: &[
        field("duration_us", "Duration", Range(100, MINUTE), "How long each run lasts."),
        field("seed", "Seed", Range(0, u32::MAX as u64), "The seed of the jitter, the faults and the lost packets."),
    ] },
    Section { name: "settings", paths: &["a", "b"], max_items: None, fields: SETTINGS },
    Section { name: "workload", paths: &["workload"], max_items: None, fields: &[
        field("shutdown_at_us", "Shut down at", Range(0, MINUTE), "When the server is told to end. 0 is never."),
    ] },
    Section { name: "clients", paths: &["workload.clients"], max_items: Some(8), fields: CLIENTS },
    Section { name: "tasks", paths: &["workload.tasks"], max_items: Some(4), fields: TASKS },
    Section { name: "timers", paths: &["workload.timers"], max_items: Some(8), fields: &[
        field("every_us", "Timer period", Range(10, SECOND), "The time between two runs."),
        field("work_us", "Timer time", Range(0, SECOND), "The CPU time of a run."),
    ] },
    Section { name: "machine", paths: &["machine"], max_items: None, fields: MACHINE },
    Section { name: "interventions", paths: &["interventions"], max_items: Some(32), fields: &[
        field("at_ns", "At", Range(0, 1000 * MINUTE), "When it happens."),
        field("action", "Action", Choice(&[("send", "Send bytes"), ("connect", "Connect"), ("reset", "Reset"), ("post", "Post a task"), ("cut", "Cut link"), ("heal", "Heal link")]), "What happens."),
        field("client", "Client", Range(0, 95), "The client that acts, or that a new one copies."),
        field("bytes", "Size", Range(1, MIB), "The size of the request that is sent."),
        field("work_us", "Task time", Range(0, SECOND), "The CPU time of the task that is posted."),
    ] },
];
