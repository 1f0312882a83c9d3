//! From a step to the line that ran it, and to the item of the API docs that explains it.

use bareloop::sim::{Happening, Record};
use bareloop::{Activity, Budget, Observation, Shortage};
use serde::Serialize;

use super::Run;
use super::moments::{Cause, Moment};
use crate::place::{Place, place};
use crate::scenario::Server;

/// The code behind the step at the cursor.
#[derive(Debug, Serialize)]
pub struct Origin {
    /// The line.
    pub place: Place,
    /// False if the step is the kernel's or a client's. The line is then the server's last.
    pub is_current: bool,
    /// A page of the API docs, from the crate's own.
    pub api: Option<&'static str>,
}

/// A port and a pool have no observer, so the simulator records their steps from outside.
const WORKERS: [Place; 3] = [
    place!("core/src/port/worker.rs", "Work::Poll("),
    place!("core/src/port/worker.rs", ".return_token("),
    place!("core/src/file/queue.rs", "entry.deliver(self.queue"),
];

impl Run {
    /// Of the last of `moments`. There is none until a thread has done something.
    pub(super) fn origin(&self, moments: &[Moment]) -> Option<Origin> {
        let mut latest_first = moments.iter().rev().enumerate();
        latest_first.find_map(|(age, moment)| {
            let (place, api) = (self.place(moment)?, self.api(&moment.cause));
            Some(Origin { place, is_current: age == 0, api })
        })
    }

    fn place(&self, moment: &Moment) -> Option<Place> {
        let call = match moment.cause {
            Cause::Sleep(thread) => self.last_call(thread, moment.at + 1),
            Cause::Record(record) => match record.happening {
                Happening::TokenTaken => return Some(WORKERS[0]),
                Happening::TokenReturned => return Some(WORKERS[1]),
                Happening::Work { name: "delivery", .. } => return Some(WORKERS[2]),
                // A thread that is woken goes on from the call that it slept in.
                Happening::Dispatched { .. } => {
                    self.last_call(self.wakeup(&record)?.thread, moment.at)
                }
                _ => return record.location.map(Place::from),
            },
            _ => None,
        };
        call?.location.map(Place::from)
    }

    fn api(&self, cause: &Cause) -> Option<&'static str> {
        let wait = "enum.Wait.html";
        let Cause::Record(Record { happening, .. }) = *cause else {
            return Some(self.of_server([wait, SELECTOR_WAIT, PORT]));
        };
        Some(match happening {
            Happening::Loop(observation) => observed(observation),
            Happening::Fault(_) => "sim/enum.FaultKind.html",
            Happening::TokenTaken | Happening::TokenReturned => PORT,
            Happening::Work { name: "delivery", .. } => "file/struct.Pool.html",
            Happening::Work { name: "timer", .. } => TIMER,
            Happening::Work { name: "shutdown", .. } => SHUTDOWN,
            Happening::Work { name: "publish", .. } => "struct.Channel.html#method.write_to_others",
            Happening::Work { name: "take_skipped", .. } => {
                "struct.Channel.html#method.take_skipped"
            }
            Happening::Work { name: "handler", .. } => self.transfer("recv"),
            Happening::Work { .. } => POST,
            Happening::Syscall { name, .. } if name.starts_with("futex") => "trait.Parker.html",
            Happening::Syscall { name, .. } => match name {
                "recv" | "send" | "sendmsg" | "accept" | "shutdown" | "close" => {
                    self.transfer(name)
                }
                "write" | "read" | "kevent TRIGGER" => "struct.Waker.html",
                "pread" => "sim/struct.RegularFile.html#method.read_at",
                "setsockopt" => "struct.SocketOptions.html",
                "timerfd_settime" => TIMER,
                "epoll_wait" | "kevent" | "kevent +changes" => {
                    self.of_server([wait, SELECTOR_WAIT, PORT])
                }
                _ => "struct.Selector.html",
            },
            Happening::Dispatched { .. } => self.of_server([wait, SELECTOR_WAIT, PORT]),
            _ => return None,
        })
    }

    fn transfer(&self, call: &str) -> &'static str {
        let [of_loop, of_socket] = match call {
            "recv" => ["trait.Handler.html#tymethod.read", "struct.Stream.html#method.read"],
            "accept" => {
                ["struct.EventLoop.html#method.listen", "struct.Listener.html#method.accept"]
            }
            "shutdown" | "close" => ["struct.Channel.html#method.close", "struct.Stream.html"],
            _ => ["struct.Channel.html#method.write", "struct.Stream.html#method.write"],
        };
        self.of_server([of_loop, of_socket, "port/struct.PortStream.html"])
    }

    /// The first for an event loop, the last for a port, and the other for bare sockets.
    fn of_server(&self, [of_loop, of_sockets, of_port]: [&'static str; 3]) -> &'static str {
        match self.settings.server {
            Server::Loop => of_loop,
            Server::Port => of_port,
            Server::Selector | Server::Threads | Server::Spin => of_sockets,
        }
    }
}

const PORT: &str = "port/struct.Port.html";
const POST: &str = "struct.Handle.html#method.post";
const SELECTOR_WAIT: &str = "struct.Selector.html#method.wait";
const SHUTDOWN: &str = "struct.Handle.html#method.shutdown";
const TIMER: &str = "struct.Handle.html#method.schedule_at_fixed_rate";

fn observed(observation: Observation) -> &'static str {
    match observation {
        Observation::BudgetSpent(Budget::Tasks) => "struct.LoopConfig.html#method.io_ratio",
        Observation::BudgetSpent(Budget::Timers) => "struct.LoopConfig.html#method.timer_budget",
        Observation::BudgetSpent(_) => "struct.ChannelConfig.html#method.turn_budget",
        Observation::Waited(Shortage::Connections) => {
            "struct.ChannelConfig.html#method.max_connections"
        }
        Observation::Waited(Shortage::PeerOutput)
        | Observation::Cut { shortage: Shortage::PeerOutput, .. } => "enum.LagPolicy.html",
        Observation::Waited(_) => "struct.ChannelConfig.html#method.shared_chunks",
        Observation::Cut { .. } => "struct.ChannelConfig.html#method.stall_timeout",
        Observation::Started { activity: Activity::Writability, .. } => {
            "trait.Handler.html#method.writability"
        }
        Observation::Started { activity: Activity::Listener, .. } => {
            "struct.Channel.html#method.when"
        }
        Observation::Started { activity: Activity::Shutdown, .. } => SHUTDOWN,
        _ => "trait.Handler.html#method.error",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_workers_lines_are_there() {
        assert!(super::WORKERS.iter().all(|place| place.line > 0), "{:?}", super::WORKERS);
    }
}
