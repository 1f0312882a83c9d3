//! One plain sentence for each thing that happens: what it was from the trace, and why from the
//! state around it. Names of threads and calls are in backticks.

use bareloop::sim::{DescriptorState, FaultKind, Happening, Record, Role, ThreadStatus};
use bareloop::{Activity, Budget, ErrorKind, Observation, Shortage, Trigger};

use super::calls::{Call, wait_name};
use super::history::Descriptor;
use super::moments::Cause;
use super::state::trigger_name;
use super::{Run, Wakeup};
use crate::scenario::{Server, Wait};
use crate::units::{count, grouped, nanos, time};

impl Run {
    pub(super) fn tell(&self, at: u64, cause: &Cause) -> String {
        match *cause {
            Cause::Start => "The server opens its descriptors and starts its threads.".into(),
            Cause::Record(record) => self.tell_record(at, &record),
            Cause::Sleep(thread) => {
                format!("`{}` {}.", self.name(Some(thread)), self.sleep(at, thread))
            }
            Cause::Arrival { descriptor, amount } => self.tell_arrival(at, descriptor, amount),
            Cause::Setback { client, packet } => self.tell_setback(client, &packet),
            Cause::Message { client, number } => {
                format!("Client {client} gets a message, and now has {}.", grouped(number as u64))
            }
            Cause::Intervention { what, took_effect } => self.tell_intervention(what, took_effect),
            Cause::End if self.requests.is_empty() => "The run ends.".into(),
            Cause::End => format!(
                "The run ends, with {} of {} answered{}.",
                grouped(self.metrics.answered),
                count(self.requests.len() as u64, "request"),
                match self.metrics.in_flight {
                    0 => String::new(),
                    open => format!(" and {} in flight", grouped(open)),
                }
            ),
        }
    }

    fn tell_record(&self, at: u64, record: &Record) -> String {
        let thread = record.thread.unwrap_or(0);
        let deed = match record.happening {
            Happening::Client { client, step, bytes, .. } => {
                return format!("Client {client} {}.", self.client_step(at, client, step, bytes));
            }
            Happening::Fault(fault) => {
                return format!("An injected fault: {}.", fault_name(fault.kind));
            }
            Happening::Dispatched { waited, .. } => {
                let delay = (!waited.is_zero())
                    .then(|| format!(", after {} with no core free", time(nanos(waited))));
                let deed = self
                    .wakeup(record)
                    .map_or("is ready to run, and gets a core".into(), |it| self.woken(&it));
                deed + &delay.unwrap_or_default()
            }
            Happening::Work { name, took, .. } => self.work(at, thread, name, &time(nanos(took))),
            Happening::TokenTaken => "takes the token, so it leads: it alone may poll".into(),
            Happening::TokenReturned => {
                "puts the token back, so that a follower can poll while it serves an event".into()
            }
            Happening::Loop(observation) => self.observation(at, observation, thread),
            happening => Call::of(record, &self.machine)
                .map_or_else(|| happening.to_string(), |call| self.syscall(&call, thread)),
        };
        format!("`{}` {deed}.", self.name(record.thread))
    }

    fn kernel(&self, number: i32, at: u64) -> Option<DescriptorState> {
        self.history.descriptor(number, at).map(|descriptor| descriptor.kernel)
    }

    fn queued_tasks(&self, thread: u32, at: u64) -> u64 {
        match self.history.role(thread, at) {
            Role::Loop { tasks, .. } => (*tasks).into(),
            _ => 0,
        }
    }

    fn tell_arrival(&self, at: u64, number: i32, amount: u64) -> String {
        let kernel = self.kernel(number, at);
        if kernel.is_some_and(|kernel| kernel.kind == "listener") {
            return format!(
                "The kernel queues {} on the listener.",
                count(amount, "new connection")
            );
        }
        let before = self.kernel(number, at - 1).and_then(|kernel| kernel.watch);
        let was_awaited = before.is_some_and(|watch| watch.waiter.is_some());
        let effect = match kernel.and_then(|kernel| kernel.watch) {
            None if self.settings.server == Server::Spin => "but only a read will find that out",
            None => "whose socket has yet to be registered",
            Some(watch) if !watch.is_pending => {
                "whose socket is not being watched for input just now"
            }
            Some(_) if !was_awaited => "but they must wait, since no thread is polling for it now",
            Some(watch) if watch.trigger == Trigger::Edge => {
                "which is an edge: it is reported once"
            }
            Some(_) => "which is reported for as long as any are unread",
        };
        let peer = self.called(number, at);
        format!("The kernel receives {} from {peer}, {effect}.", count(amount, "byte"))
    }

    fn sleep(&self, at: u64, thread: u32) -> String {
        let wait = wait_name(self.settings.backend);
        let stalled = self.history.open_at(at).filter(|descriptor| {
            descriptor.kernel.watch.map_or(descriptor.home, |watch| watch.waiter) == Some(thread)
                && descriptor.kernel.kind == "stream"
                && self.stall(descriptor).is_some()
        });
        // One that waits for the loop matters more than one that the loop waits for.
        let stalled = stalled.min_by_key(|it| it.channel.is_some_and(|it| !it.is_writable));
        match (stalled, self.history.role(thread, at)) {
            (Some(Descriptor { kernel, channel: Some(channel), .. }), _) if channel.is_writable => {
                format!(
                    "sleeps with bytes from {} unread, because it has no {}",
                    self.called(kernel.number, at),
                    self.needed_room(kernel.client)
                )
            }
            (Some(Descriptor { kernel, channel: Some(channel), .. }), _) => format!(
                "has {} queued for {}, which is behind, and nothing else to do, so it sleeps",
                count(channel.queued as u64, "byte"),
                self.called(kernel.number, at)
            ),
            (Some(stuck), _) => format!(
                "goes to sleep with {} from {}, because their edge has already been reported",
                count(stuck.kernel.unread, "unread byte"),
                self.called(stuck.kernel.number, at)
            ),
            (_, Role::Loop { timers, .. }) if !timers.is_empty() => format!(
                "has nothing to do, so it sleeps in `{wait}` until its next timer, at {}",
                time(nanos(timers[0]))
            ),
            (_, Role::Port { .. }) => format!("holds the token, so it sleeps in `{wait}` for all"),
            _ => format!("has nothing to do, so it sleeps in `{wait}` with no timeout"),
        }
    }

    /// The descriptor whose event ended a wait, unless the deadline did.
    pub(super) fn waking_descriptor(&self, wakeup: &Wakeup) -> Option<DescriptorState> {
        let before = wakeup.ready.saturating_sub(1);
        self.history.open_at(wakeup.ready).map(|descriptor| descriptor.kernel).find(|kernel| {
            let earlier = self.kernel(kernel.number, before).and_then(|kernel| kernel.watch);
            kernel.watch.is_some_and(|watch| watch.is_pending)
                && earlier.is_some_and(|watch| watch.waiter == Some(wakeup.thread))
        })
    }

    fn woken(&self, wakeup: &Wakeup) -> String {
        match (wakeup.by, self.waking_descriptor(wakeup)) {
            (Some(by), _) if wakeup.was_parked => {
                format!("is unparked by `{}`, which has queued work for it", self.name(Some(by)))
            }
            (Some(by), _) => format!("is woken from its wait by `{}`", self.name(Some(by))),
            (None, Some(kernel)) if kernel.kind != "timerfd" => {
                let peer = self.called(kernel.number, wakeup.ready);
                let why = match kernel.unread {
                    1.. if kernel.kind == "listener" => "there is a connection to accept".into(),
                    1.. => format!("there are bytes to read from {peer}"),
                    0 if kernel.is_readable => format!("the input from {peer} has ended"),
                    0 => format!("there is room to write to {peer} again"),
                };
                format!("is woken by the kernel, because {why}")
            }
            _ => "is woken by the kernel, because its deadline has come".into(),
        }
    }

    fn syscall(&self, call: &Call, thread: u32) -> String {
        let (name, number) = (call.name, call.descriptor.unwrap_or(0));
        let state = self.history.descriptor(number, call.at);
        let unread = state.map_or(0, |state| state.kernel.unread);
        let peer = self.called(number, call.at);
        match (name, call.result) {
            (_, Ok(events)) if call.is_wait() => self.poll(call, thread, events),
            ("recv", Ok(0)) => format!("reads the end of the input from {peer}, which has closed"),
            ("recv", Ok(bytes)) if unread > 0 => format!(
                "reads {} from {peer}, which leaves {} in the kernel",
                count(bytes, "byte"),
                grouped(unread)
            ),
            ("recv", Ok(bytes)) => {
                format!("reads {} from {peer}, which is all there is", count(bytes, "byte"))
            }
            ("recv", Err(ErrorKind::WouldBlock)) => {
                format!("reads from {peer} and gets `EAGAIN`, because nothing is there")
            }
            ("send" | "sendmsg", Ok(bytes)) => {
                let queued = state.and_then(|state| state.channel).map_or(0, |it| it.queued as u64);
                // The state is as of the end of the step, so only its last write can give it.
                let is_last = !self.is_followed_by_a_write(call);
                let rest = (queued > 0 && is_last)
                    .then(|| format!(", and {} stay queued", grouped(queued)));
                format!("writes {} to {peer}{}", count(bytes, "byte"), rest.unwrap_or_default())
            }
            ("send" | "sendmsg", Err(ErrorKind::WouldBlock)) => {
                format!("writes to {peer} and gets `EAGAIN`, because the send buffer is full")
            }
            ("accept", Ok(accepted)) => self.accept(call, accepted as i32, thread),
            ("accept", Err(ErrorKind::WouldBlock)) => {
                "calls `accept` and gets `EAGAIN`, because no connection is waiting".into()
            }
            (_, Err(_)) if self.client_of(number, call.at).is_some() => format!(
                "calls `{name}` on {}, which fails with `{}`",
                self.connection(number, call.at),
                call.outcome()
            ),
            (_, Err(_)) => {
                format!("calls `{}`, which fails with `{}`", call.invocation(), call.outcome())
            }
            ("epoll_ctl ADD" | "epoll_ctl MOD", _) => match state.and_then(|it| it.kernel.watch) {
                Some(watch) => format!(
                    "calls `epoll_ctl` to have {peer} watched, {}-triggered",
                    trigger_name(watch)
                ),
                None => format!("calls `epoll_ctl` to have {peer} watched"),
            },
            ("epoll_ctl DEL", _) => format!("calls `epoll_ctl` to stop watching {peer}"),
            ("kevent ADD" | "kevent DELETE", _) => {
                "calls `kevent` only to change its filters".into()
            }
            ("write" | "kevent TRIGGER", _) => self.wake(call, state.map(|it| it.kernel.kind)),
            ("read", _) => "empties the wake pipe, a syscall that an eventfd does not need".into(),
            ("timerfd_settime", _) => {
                "sets its timerfd, because its nearest deadline has changed".into()
            }
            ("pread", _) => format!(
                "reads a file, and can do nothing else for the {} that the disk takes",
                time(call.end - call.at)
            ),
            ("futex_wait", _) => "finds its queue empty, so it parks".into(),
            ("futex_wake", _) => "has queued work, so it unparks a thread to take it".into(),
            ("setsockopt", _) => format!("sets an option on {}", self.connection(number, call.at)),
            ("close", _) => format!("closes {}", self.connection(number, call.at)),
            ("shutdown", _) => format!("ends its output to {peer}, after all that it has written"),
            _ => format!("calls `{}`", call.invocation()),
        }
    }

    fn connection(&self, number: i32, at: u64) -> String {
        let client = self.client_of(number, at);
        self.called(number, at) + client.map_or("", |_| "'s connection")
    }

    fn accept(&self, call: &Call, number: i32, thread: u32) -> String {
        let client = self.client_of(number, call.at);
        let who = client.map_or("a connection".into(), |client| format!("client {client}"));
        match self.recipient(number, call.at).filter(|recipient| *recipient != thread) {
            None => format!("accepts {who} as fd {number}"),
            taker => {
                format!("accepts {who} as fd {number}, and gives it to `{}`", self.name(taker))
            }
        }
    }

    fn is_followed_by_a_write(&self, call: &Call) -> bool {
        let later = &self.calls[self.calls.partition_point(|it| it.at < call.end)..];
        let mut next = later.iter().take_while(|it| it.at == call.end);
        next.any(|it| {
            it.descriptor == call.descriptor && it.name.starts_with("send") && it.result.is_ok()
        })
    }

    /// A wait that did not sleep.
    fn poll(&self, call: &Call, thread: u32, events: u64) -> String {
        let (wait, tasks) = (wait_name(self.settings.backend), self.queued_tasks(thread, call.at));
        let again = self.history.open_at(call.at).map(|it| it.kernel).find(|kernel| {
            let reported_now = |at| nanos(at) == call.end;
            kernel.kind == "stream"
                && kernel.unread > 0
                && kernel.watch.is_some_and(|watch| {
                    watch.trigger == Trigger::Level && watch.last_reported.is_some_and(reported_now)
                })
        });
        let found = if events == 0 { "nothing".into() } else { count(events, "event") };
        let changes = if call.name.ends_with("changes") { ", with its changes," } else { "" };
        match again {
            Some(kernel) => format!(
                "gets {} from `{wait}` at once, because it is level-triggered and has {}",
                self.called(kernel.number, call.at),
                count(kernel.unread, "unread byte")
            ),
            None if tasks > 0 => format!(
                "has {} queued, so it polls{changes} without sleeping, and finds {found}",
                count(tasks, "task")
            ),
            None if self.settings.wait == Wait::BusyWait
                && self.settings.server == Server::Loop =>
            {
                format!("busy-waits, so it polls{changes} without sleeping, and finds {found}")
            }
            None => format!("calls `{wait}`{changes} and gets {found} at once"),
        }
    }

    fn wake(&self, call: &Call, target: Option<&str>) -> String {
        let how = match (call.name, target) {
            ("write", Some("pipe")) => "writes a byte to the wake pipe",
            ("write", _) => "writes to the eventfd",
            _ => "triggers `EVFILT_USER`",
        };
        let sleeps =
            matches!(self.history.status_before(0, call.at), Some(ThreadStatus::Polling(_)));
        let why = match self.settings.server {
            Server::Selector if sleeps => "because it does so for every post",
            Server::Selector => "though the selector is awake already: there is no gate to say so",
            Server::Port => "so that the leader looks at the queue",
            _ => "because the gate says that the loop is asleep",
        };
        format!("{how}, {why}")
    }

    fn work(&self, at: u64, thread: u32, name: &str, took: &str) -> String {
        match name {
            "handler" => format!("has a whole request, so its handler runs, for {took}"),
            "task" => {
                let inbox = self.history.inbox.at(at).copied().flatten();
                let left = inbox.map_or(self.queued_tasks(thread, at), |tasks| tasks as u64);
                match left {
                    0 => format!("runs the last task in its queue, for {took}"),
                    _ => {
                        format!("runs a task for {took}, with {} more in its queue", grouped(left))
                    }
                }
            }
            "post" if self.has_just_woken(thread, at) => {
                "has posted a task, at the price of a syscall".into()
            }
            "refused post" => {
                "posts a task to a queue that is full or closed, so it is handed back".into()
            }
            "post" => {
                "posts a task with no syscall, because the gate says that none is needed".into()
            }
            "timer" => format!("finds a timer due, and runs it for {took}"),
            "completion" => {
                "makes a socket's pending call, and runs its handler if it finished".into()
            }
            "job" => "runs a job from the pool's queue".into(),
            "delivery" => "has finished its job, so it posts the result to the loop".into(),
            "publish" => "has a publisher's message, and writes it once for all subscribers".into(),
            "take_skipped" => "learns that a subscriber has skipped messages, and how many".into(),
            "shutdown" => "tells the loops to end".into(),
            event => format!("takes {event} from its queue, and works on it for {took}"),
        }
    }

    fn observation(&self, at: u64, observation: Observation, thread: u32) -> String {
        match observation {
            Observation::BudgetSpent(Budget::Tasks) => format!(
                "leaves {} queued and goes back to I/O, because their share of the turn is used up",
                count(self.queued_tasks(thread, at), "task")
            ),
            Observation::BudgetSpent(Budget::Timers) => {
                "leaves the other due timers for the next turn, because their budget is used up"
                    .into()
            }
            Observation::BudgetSpent(_) => {
                "puts a socket back for the next turn, because its budget is used up".into()
            }
            Observation::Waited(Shortage::Connections) => {
                "stops accepting, because it has no room for another connection".into()
            }
            Observation::Waited(shortage) => {
                format!("holds work back, because it waits for {}", awaited(shortage))
            }
            Observation::Cut { descriptor, shortage: Shortage::PeerOutput, .. } => format!(
                "resets {}, because it is too far behind with what others write to it",
                self.called(descriptor, at)
            ),
            Observation::Cut { descriptor, shortage, .. } => format!(
                "resets {}, because it has stalled while work waits for {}",
                self.called(descriptor, at),
                awaited(shortage)
            ),
            Observation::Failed(_, error) => format!("reports an error: {error}"),
            Observation::Started { activity, descriptor, .. } => {
                let why = match activity {
                    Activity::Task => return "takes a task from its queue".into(),
                    Activity::Timer => return "finds a timer due".into(),
                    Activity::Open => "it has been accepted",
                    Activity::Read => "bytes have been read",
                    Activity::EndOfInput => "its input has ended",
                    Activity::Writability if self.metrics.messages_published > 0 => {
                        "its room to write has changed, or it has skipped messages"
                    }
                    Activity::Writability => "its queued output has crossed a watermark",
                    Activity::Listener if descriptor.is_none() => {
                        return "runs a callback, because a wait for room or for a write is over"
                            .into();
                    }
                    Activity::Listener => {
                        "the output that a listener waited for is written or lost"
                    }
                    Activity::Shutdown => "a graceful shutdown has begun",
                    Activity::Error => "it has failed",
                    Activity::Closed => "it has closed",
                    _ => return "runs a callback".into(),
                };
                let whose = descriptor.map_or("a channel".into(), |number| self.called(number, at));
                format!("runs a callback for {whose}, because {why}")
            }
            observation => format!("reports {observation:?}"),
        }
    }
}

pub(super) fn fault_name(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::Interrupt => "a signal interrupts a call",
        FaultKind::DescriptorLimit => "an accept meets the descriptor limit",
        FaultKind::NoBuffers => "a write finds the kernel short of buffers",
        FaultKind::ShortRead => "a read gets only some of the bytes",
        FaultKind::ShortWrite => "a write takes only some of the bytes",
        FaultKind::SpuriousReadiness => "a wait reports a socket that is not ready",
        FaultKind::Reset => "a connection is reset",
        FaultKind::SlowPeer => "a segment is late",
        FaultKind::ThreadOrder => "a thread is late for its next step",
        FaultKind::RefusedRegistration => "the poller has no memory for a connection",
        _ => "the kernel refuses a call",
    }
}

fn awaited(shortage: Shortage) -> &'static str {
    match shortage {
        Shortage::OutputPool => "room in the output pool for a reply of up to 1 MiB",
        Shortage::InputBuffers => "a buffer for a large frame",
        Shortage::PeerOutput => "a channel that is far behind",
        _ => "room",
    }
}
