//! The lessons. `tests/engine/lessons.rs` holds every sentence of a text to its runs.
//!
//! In a text, backticks mark code.

use serde::ser::Error;
use serde::{Serialize, Serializer};

use crate::place::{Place, place};
use crate::scenario;

/// One subject, with the comparisons that show it.
#[derive(Debug, Serialize)]
pub struct Lesson {
    /// Its name in a link, and in a scenario's `lesson`.
    pub id: &'static str,
    /// Its name in the row of lessons.
    pub tab: &'static str,
    /// Its heading.
    pub title: &'static str,
    /// The idea, in one paragraph.
    pub text: &'static str,
    /// The first is the one that it opens with.
    pub experiments: &'static [Experiment],
    /// The fields that it has controls for. `ab.` stands for both `a.` and `b.`, and `*` for each
    /// item of a list.
    pub controls: &'static [&'static str],
    /// The labels of the metrics that head each timeline.
    pub headlines: &'static [&'static str],
    /// The panel of the state that comes first: `threads`, `descriptors`, `clients` or `log`.
    pub panel: &'static str,
}

/// One comparison of a lesson.
#[derive(Debug, Serialize)]
pub struct Experiment {
    /// A scenario file, whose title names the experiment.
    #[serde(rename = "scenario", serialize_with = "in_full")]
    pub file: &'static str,
    /// Where the cursor starts.
    pub cursor_us: u32,
    /// What to look for.
    pub text: &'static str,
    /// The functions that make the difference between its runs.
    pub code: &'static [Place],
}

/// With every field, as the engine gives it back, so that the page can tell when it has changed.
fn in_full<S: Serializer>(file: &str, out: S) -> Result<S::Ok, S::Error> {
    scenario::read(file.as_bytes()).map_err(S::Error::custom)?.serialize(out)
}

// `include_str!` takes only literals, so this cannot be a function.
macro_rules! experiment {
    ($name:literal, $cursor_us:literal, $text:literal $(, $path:literal: $words:literal)*) => {
        Experiment {
            file: include_str!(concat!("../lessons/", $name, ".json")),
            cursor_us: $cursor_us,
            text: $text,
            code: &[$(place!($path, $words)),*],
        }
    };
}

/// The lessons in order, and then the sandbox.
#[rustfmt::skip]
pub static LESSONS: &[Lesson] = &[
    Lesson {
        id: "threads",
        tab: "One loop",
        title: "Threads, spinning, or one loop",
        text: "A socket is idle nearly all the time, so a server has to wait on many at once. It \
            can block a thread on each, ask each in turn without blocking, or give the whole list \
            to the kernel and sleep until any is ready. The last is an event loop.",
        experiments: &[
            experiment!("threads", 140, "On one core, every request in A needs a context switch to \
                its own thread. B wakes once and serves all that is ready. (A blocking read is \
                modelled as a wait and a read, which costs A some extra syscalls.)",
                "playground/src/servers/threads.rs": "fn serve(",
                "core/src/event_loop/turn.rs": "fn step("),
            experiment!("threads-spin", 140, "A never sleeps, so it never has to be woken. But \
                nearly every call returns `EAGAIN`, and it burns the whole core whether or not \
                there is work.",
                "playground/src/servers/spin.rs": "fn start(",
                "core/src/event_loop/turn.rs": "fn step("),
        ],
        controls: &["ab.server", "ab.cores", "workload.clients.*.count", "machine.switch_ns"],
        headlines: &["Latency p99", "Syscalls", "Wakeups", "CPU"],
        panel: "threads",
    },
    Lesson {
        id: "edge",
        tab: "Edge",
        title: "Edge and level triggering",
        text: "A level-triggered socket is reported for as long as it has bytes to read. An \
            edge-triggered one is reported once, when they arrive. Here 64 KiB arrive together, and \
            the handler reads 8 KiB for each report.",
        experiments: &[
            experiment!("edge", 60, "A reads once, and goes back to sleep on 56 KiB that nobody \
                will mention again. B is told eight times, and answers. Press Send bytes: a new \
                arrival is a new edge, and buys A one more read.",
                "playground/src/servers/selector.rs": "fn serve("),
            experiment!("edge-drain", 60, "Both are edge-triggered, but B drains: it reads until \
                the kernel says `EAGAIN`. That is the rule of edge triggering, and it needs only \
                one report.",
                "playground/src/servers/selector.rs": "fn serve("),
        ],
        controls: &["ab.trigger", "ab.drain", "ab.read_bytes", "workload.clients.*.request_bytes"],
        headlines: &["Answered", "Latency p99", "Syscalls"],
        panel: "descriptors",
    },
    Lesson {
        id: "ratio",
        tab: "io_ratio",
        title: "io_ratio: tasks against I/O",
        text: "One thread serves sockets and runs posted tasks, so a flood of tasks can starve the \
            sockets. `io_ratio` is I/O's share of a busy turn. At 50, tasks get as long as the I/O \
            took, and then the loop polls again. A higher ratio polls sooner, but never before the \
            loop next reads the clock. Here it does so every four tasks, so 60 to 99 give one and \
            the same run.",
        experiments: &[
            experiment!("ratio", 700, "200 tasks arrive. A gives them nine times as long as its I/O \
                took, so its clients wait. B gives I/O more of the turn: its slowest requests are \
                far quicker, and the tasks finish later. The median is better in A, and worst near \
                25: tasks that are spread over more turns get in the way of more requests.",
                "core/src/event_loop/turn.rs": "fn begin_tasks(",
                "core/src/event_loop/config.rs": "fn allowance("),
            experiment!("ratio-unlimited", 700, "100 is not the far end of that scale, but turns the \
                limit off. A runs its whole queue while the clients wait, and the slowest \
                request takes twice as long as at 10.",
                "core/src/event_loop/turn.rs": "fn begin_tasks(",
                "core/src/event_loop/config.rs": "fn allowance("),
            experiment!("ratio-clock", 500, "Both are at 50, but the limit is noticed only when \
                the loop reads the clock. A does so every 64 tasks, as Netty does, so it runs 64 \
                however short the I/O was.",
                "core/src/event_loop/turn.rs": "fn run_task("),
        ],
        controls: &["ab.io_ratio", "ab.clock_check_interval", "workload.tasks.*.count", "workload.tasks.*.work_us"],
        headlines: &["Latency p90", "Latency p99", "Task wait p99"],
        panel: "threads",
    },
    Lesson {
        id: "timers",
        tab: "Timers",
        title: "Wait strategies and timers",
        text: "With nothing to do, a loop can block in the kernel or poll without a pause. Timers \
            need no thread either way: a loop that blocks makes its nearest deadline the end of \
            its wait, with a timerfd under epoll and as the timeout of `kevent`.",
        experiments: &[
            experiment!("timers", 150, "A sleeps until a socket or its deadline wakes it, and is \
                late by a context switch each time. B is always awake, so it is quicker, and pays \
                with a whole core.",
                "core/src/event_loop/turn.rs": "fn choose_wait(",
                "core/src/event_loop/turn.rs": "fn before_sleep_then_announce("),
        ],
        controls: &["ab.wait", "ab.backend", "workload.timers.*.every_us", "machine.switch_ns"],
        headlines: &["Latency p99", "Timer delay p99", "CPU"],
        panel: "threads",
    },
    Lesson {
        id: "wakeups",
        tab: "Wakeups",
        title: "Wakeups and the gate",
        text: "A thread that posts a task has to end the loop's wait, and that takes a syscall. \
            The wake gate is one atomic word that says whether the loop is asleep. Only the first \
            post of a sleep needs to write.",
        experiments: &[
            experiment!("wakeups", 51, "A has no gate, and writes a wake for all 24 posts. B \
                writes one for each of the three bursts. Watch the gate under Threads as you step.",
                "playground/src/servers/selector.rs": "fn poster(",
                "core/src/sync/gate.rs": "fn notify("),
            experiment!("wakeups-pipe", 52, "A wakes through a pipe, as the JDK's selector does, \
                and has to read it empty each time. B's eventfd is edge-triggered and is never \
                read.",
                "core/src/selector/waker.rs": "fn acknowledge("),
        ],
        controls: &["ab.server", "ab.waker", "workload.tasks.*.count", "workload.tasks.*.post_ns"],
        headlines: &["Tasks run", "Wake syscalls", "Syscalls", "CPU"],
        panel: "threads",
    },
    Lesson {
        id: "order",
        tab: "Order",
        title: "The order of a channel's events",
        text: "A request is four events: E1 decode, E2 handle, E3 write and E4 close. A queue \
            hands them out in order, but only a single thread finishes them in order. That is why \
            a channel lives on one loop, and each loop has its own queue.",
        experiments: &[
            experiment!("order", 140, "In A, three threads share a queue. The short close finishes \
                while the long write is still at work, and the client loses its reply. B runs them \
                one after the other.",
                "playground/src/servers/order.rs": "fn dispatch("),
        ],
        controls: &["ab.events", "ab.pool_threads", "workload.clients.*.work_us"],
        headlines: &["Answered", "Lost"],
        panel: "threads",
    },
    Lesson {
        id: "workers",
        tab: "Workers",
        title: "Boss, workers and shutdown",
        text: "A boss loop accepts, and deals each connection to a worker loop for good. A slow \
            handler holds up every channel of its own loop, and no other. Client 0 has the slow one \
            here.",
        experiments: &[
            experiment!("workers", 300, "In A all the clients queue behind client 0. In B only \
                client 3 does, since it shares worker 0.",
                "playground/src/servers/loops.rs": "fn start("),
            experiment!("workers-shutdown", 420, "At 400 µs the server is told to end. A stops at \
                once, and cuts its clients off. B stops accepting, serves on, and closes each channel \
                once it has been quiet.",
                "playground/src/servers/loops.rs": "fn shut_down_later(",
                "core/src/server/shutdown.rs": "fn look("),
        ],
        controls: &["ab.workers", "ab.distribution", "ab.shutdown", "workload.clients.*.work_us", "workload.shutdown_at_us"],
        headlines: &["Answered", "Lost", "Latency p50", "CPU"],
        panel: "threads",
    },
    Lesson {
        id: "leader",
        tab: "Leader",
        title: "Leader and followers",
        text: "Readiness tells you that you may read. Completion tells you that the bytes are in \
            your buffer. A port builds the second on the first: the thread with the token ◆ polls, \
            and when an event comes it passes the token on and serves that event itself.",
        experiments: &[
            experiment!("leader", 135, "Follow ◆ from thread to thread in A. Handlers run side by \
                side, so long ones finish sooner than on B's one loop. The price is more wakeups, \
                as the threads hand the token on.",
                "playground/src/servers/port.rs": "fn read(",
                "core/src/port/worker.rs": "fn step("),
        ],
        controls: &["ab.server", "ab.port_threads", "workload.clients.*.count", "workload.clients.*.work_us"],
        headlines: &["Latency p99", "Syscalls", "Wakeups"],
        panel: "threads",
    },
    Lesson {
        id: "files",
        tab: "Files",
        title: "A file read, on the loop or the pool",
        text: "A regular file is always \"ready\": `O_NONBLOCK` does nothing to it, and epoll \
            refuses to watch it. A read just blocks until the disk answers. Client 0 asks for a \
            file here, and the others do not.",
        experiments: &[
            experiment!("files", 340, "A reads on the loop, and every client waits for the disk. B \
                gives the read to a pool thread, which posts the result back, so only client 0 \
                waits.",
                "playground/src/servers/files.rs": "fn serve("),
        ],
        controls: &["ab.files", "ab.pool_threads", "machine.disk_us", "workload.clients.*.count"],
        headlines: &["Answered", "Latency p90", "CPU"],
        panel: "threads",
    },
    Lesson {
        id: "backpressure",
        tab: "Backpressure",
        title: "Backpressure and closing",
        text: "`write` only queues. When the peer reads slowly, the kernel's buffers fill, and the \
            rest stays in the server's memory. Above the high watermark a channel says that it is \
            not writable, and back at the low one that it is. Here a slow reader asks for 400 kB.",
        experiments: &[
            experiment!("backpressure", 350, "A writes it all at once, and holds most of it. B \
                writes only while the channel is writable. The reply takes as long, and the queue \
                stays near the high watermark.",
                "playground/src/servers/replies.rs": "fn write_what_is_owed("),
            experiment!("backpressure-close", 817, "A aborts as soon as its last `write` returns, \
                with bytes still queued, and the reply is cut. B closes from a write listener, once \
                the kernel has the last byte.",
                "playground/src/servers/replies.rs": "fn close("),
        ],
        controls: &["ab.writes", "ab.close", "ab.low_watermark_bytes", "ab.high_watermark_bytes", "workload.clients.*.sip_every_us"],
        headlines: &["Answered", "Lost", "Latency p99", "Peak queued"],
        panel: "descriptors",
    },
    Lesson {
        id: "stalled",
        tab: "Stalled peer",
        title: "A stalled peer, and who pays",
        text: "A loop's channels queue their output in one pool. So that no write fails, a callback \
            starts only while the largest reply, 1 MiB, would still fit. This pool has just 2 MiB, \
            so work waits when it is about half full. A peer is cut only while work waits for what \
            it holds, and only if it has taken nothing for `stall_timeout`. Clients 0 and 1 ask for \
            large replies here, and stop reading.",
        experiments: &[
            experiment!("stalled", 1000, "A has the default timeout of 30 s, so clients 2 and 3 wait \
                for room that they never held. After 1 ms B cuts client 0, which holds the most, and \
                only then are they answered. \
                Client 1 has stalled too, but by then nobody waits for it, so it stays.",
                "core/src/channel/pressure/relief.rs": "fn relieve("),
            experiment!("stalled-watermarks", 1000, "Both have a timeout of 1 ms. B writes only while \
                a channel is writable, so its pool never runs short. Nobody else waits, and nobody is \
                cut.",
                "playground/src/servers/replies.rs": "fn write_what_is_owed(",
                "core/src/channel/pressure/relief.rs": "fn relieve("),
        ],
        controls: &["ab.stall_timeout_ms", "ab.output_pool_bytes", "ab.writes", "workload.clients.*.reply_bytes"],
        headlines: &["Answered", "In flight at the end", "Peers cut", "Peak queued"],
        panel: "descriptors",
    },
    Lesson {
        id: "outage",
        tab: "Bad link",
        title: "A bad link is not a dead peer",
        text: "Client 0 fetches 1 MB over a link that loses 1% of its packets, and the kernel sends \
            what is lost again. From 0.3 s to 1.8 s the link is cut. To the server that looks just \
            like a peer that has stopped reading. The pool is small, so client 1 has to wait for the \
            room that client 0 holds.",
        experiments: &[
            experiment!("outage", 1_500_000, "A resets client 0 after 1 s with no progress, so client 1 is \
                answered sooner and the download is lost. B has the default of 30 s, and both get \
                their whole reply. B stays silent for a while after the link heals, because the \
                kernel waits longer before each new try.",
                "core/src/channel/pressure/relief.rs": "fn relieve("),
        ],
        controls: &["ab.stall_timeout_ms", "ab.output_pool_bytes", "workload.clients.0.link_kbps", "workload.clients.0.link_delay_us", "workload.clients.0.link_loss_percent"],
        headlines: &["Answered", "Lost", "Peers cut", "Sent again"],
        panel: "clients",
    },
    Lesson {
        id: "subscriber",
        tab: "Subscriber",
        title: "One slow subscriber",
        text: "Client 0 publishes 160 messages to a group. Client 1 keeps up, but client 2 is behind a \
            link that carries a third of that rate. Memory is bounded, so somebody has to pay, and \
            the subscriber's `LagPolicy` says who.",
        experiments: &[
            experiment!("subscriber", 1_700_000, "In A the publisher waits, so nothing is lost, but \
                client 1 is held to the pace of client 2. B resets client 2 once it is well past \
                `max_backlog`, and the others never wait. That is the default.",
                "playground/src/servers/subscribers.rs": "fn subscribe(",
                "playground/src/servers/subscribers.rs": "fn publish("),
            experiment!("subscriber-skip", 1_700_000, "In B client 2 stays connected, but misses whole \
                messages, and its handler is told how many. Nobody waits for it.",
                "playground/src/servers/subscribers.rs": "fn subscribe(",
                "playground/src/servers/subscribers.rs": "fn count_skipped("),
        ],
        controls: &["ab.lag_policy", "ab.max_backlog_bytes", "workload.clients.0.think_us", "workload.clients.2.link_kbps"],
        headlines: &["Messages received", "Messages skipped", "Peers cut", "Latency p90"],
        panel: "clients",
    },
    Lesson {
        id: "endings",
        tab: "Endings",
        title: "A cut stream and a whole one",
        text: "A TCP stream ends cleanly, or with a reset. A client that reads to the end has only \
            that to tell it whether it has everything. So a channel ends cleanly only if its handler \
            closed it, or a shutdown found it idle. Any other end is a reset.",
        experiments: &[
            experiment!("endings", 430, "The server is told to end in the middle of a long reply. A \
                stops at once, and its client sees a reset. B finishes the reply first, and its \
                client sees a clean end.",
                "core/src/channel/lifecycle/ending.rs": "fn stop(",
                "playground/src/servers/loops.rs": "fn shut_down_later("),
            experiment!("endings-error", 135, "The handler meets an error halfway through its reply. \
                A calls `close`, which says that all is written, so half a reply ends like a whole \
                one. B passes the error on, and its client sees a reset.",
                "playground/src/servers/replies.rs": "fn fail(",
                "core/src/channel/lifecycle/ending.rs": "fn give_up("),
        ],
        controls: &["ab.shutdown", "ab.on_error", "workload.shutdown_at_us", "workload.clients.*.fails_halfway"],
        headlines: &["Answered", "Lost", "Lost with a clean end"],
        panel: "log",
    },
    Lesson {
        id: "pollers",
        tab: "kqueue",
        title: "epoll and kqueue",
        text: "The same loop serves a client, a task and a timer on both pollers. epoll needs a \
            call for each change, an eventfd to be woken, and a timerfd for a fine deadline. kqueue \
            does all of that with `kevent`.",
        experiments: &[
            experiment!("pollers", 290, "Read the two syscall logs. The `recv` and `send` calls are \
                the same. B has no `epoll_ctl`, since its changes ride on the next wait, and no \
                timerfd. But it sets a new connection's options again, so the totals are close.",
                "core/src/sys/epoll.rs": "fn wait(",
                "core/src/sys/kqueue.rs": "fn wait("),
        ],
        controls: &["ab.backend", "ab.trigger", "workload.clients.*.count"],
        headlines: &["Latency p99", "Syscalls"],
        panel: "log",
    },
    Lesson {
        id: "sandbox",
        tab: "Sandbox",
        title: "Sandbox",
        text: "Every setting, and a workload of your own. Both runs get the same clients, tasks \
            and timers. Costs are those under Machine, so trust the comparison more than the times.",
        experiments: &[experiment!("sandbox", 420, "")],
        controls: &[],
        headlines: &["Answered", "Latency p99", "Syscalls", "CPU"],
        panel: "threads",
    },
];
