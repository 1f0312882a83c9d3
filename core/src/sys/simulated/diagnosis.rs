//! Says what the kernel holds that the server is not going to hear of.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::ids::{Host, Id, Process};
use super::kernel::Kernel;
use super::objects::{Object, Phase, Watch};
use crate::sys::{Event, Trigger};
use crate::time::Instant;

/// A time as people write it: `1.2 ms`.
pub(crate) struct Span(pub(crate) Duration);

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos();
        let (size, unit) = match nanos {
            0..1_000_000 => (1000, "µs"),
            1_000_000..1_000_000_000 => (1_000_000, "ms"),
            _ => (1_000_000_000, "s"),
        };
        write!(out, "{}.{} {unit}", nanos / size, nanos % size * 10 / size)
    }
}

/// A number with its digits in groups of three: `57,344`.
fn grouped(number: usize) -> String {
    let mut text = number.to_string();
    for position in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

impl Kernel {
    /// What goes before a sentence about something on `host`.
    pub(crate) fn place(&self, host: Host) -> String {
        if host == Host::MAIN { String::new() } else { format!("on {}, ", self.host_name(host)) }
    }

    /// One sentence for each host that is down, and for each way between two that is cut.
    pub(crate) fn diagnose_network(&self) -> Vec<String> {
        let hosts =
            (0..self.machines.len() as u32).map(Host).filter(|host| !self.is_running(*host));
        let down = hosts.map(|host| {
            let state =
                if self.machines[host.0 as usize].is_off { "is off" } else { "has been killed" };
            format!("{} {state}", self.host_name(host))
        });
        let cut = self.wires.iter().filter(|wire| wire.cuts > 0).map(|wire| {
            let [from, to] = [wire.ends.0, wire.ends.1].map(|host| self.host_name(host));
            format!("nothing gets from {from} to {to}")
        });
        down.chain(cut).collect()
    }

    /// What a descriptor waits for, if it is a connection that this end has made and that can still bring
    /// input. Unless a call is known to be pending, it must have had nothing since it last sent.
    pub(crate) fn awaited_reply(
        &self,
        process: Process,
        number: i32,
        is_pending: bool,
    ) -> Option<String> {
        let Object::Stream(stream) = self.peek(self.resolve(process, number).ok()?) else {
            return None;
        };
        let is_open = stream.phase != Phase::Over && !stream.got_fin;
        let what = match stream.phase {
            Phase::Connecting => "to connect to",
            _ if stream.outbox.is_empty() => "for a reply from",
            _ => "to send to",
        };
        (stream.is_outbound && is_open && (is_pending || stream.is_unanswered))
            .then(|| format!("waits {what} {}, on fd {number}", stream.remote))
    }

    /// Whether a descriptor is a listener, or a connection that one has given.
    pub(crate) fn is_serving(&self, process: Process, number: i32) -> bool {
        self.resolve(process, number).is_ok_and(|id| match self.peek(id) {
            Object::Stream(stream) => !stream.is_outbound,
            object => matches!(object, Object::Listening(_)),
        })
    }

    /// One sentence for each descriptor of any host that has work waiting.
    pub(crate) fn diagnose(&self) -> Vec<String> {
        let of_host = |(host, machine): (u32, &super::kernel::Machine)| {
            let place = self.place(Host(host));
            self.diagnose_process(machine.process).into_iter().map(move |it| format!("{place}{it}"))
        };
        (0..).zip(&self.machines).flat_map(of_host).collect()
    }

    fn diagnose_process(&self, process: Process) -> Vec<String> {
        let mut findings = Vec::new();
        for (number, id) in self.descriptors(process) {
            let waiting = match self.peek(id) {
                Object::Stream(stream) if !stream.inbox.is_empty() => {
                    count(stream.inbox.len(), "unread byte")
                }
                Object::Stream(stream) if stream.readiness() & Event::READ_CLOSED != 0 => {
                    findings.push(format!("fd {number} is still open, though its input has ended"));
                    continue;
                }
                Object::PipeReader(pipe) if !pipe.bytes.is_empty() => {
                    count(pipe.bytes.len(), "unread byte")
                }
                Object::Datagram(datagram) if datagram.unread() > 0 => {
                    count(datagram.unread(), "unread byte")
                }
                Object::Listening(listening) if !listening.queue.is_empty() => {
                    count(listening.queue.len(), "waiting connection")
                }
                _ => continue,
            };
            findings.push(format!("fd {number} has {waiting} and {}", self.why_unheard(id)));
            if let Object::Stream(stream) = self.peek(id)
                && !stream.outbox.is_empty()
            {
                findings.push(format!(
                    "fd {number} has {} that its peer is not reading",
                    count(stream.outbox.len(), "unsent byte")
                ));
            }
        }
        findings
    }

    fn why_unheard(&self, id: Id) -> String {
        match self.watches_of(id).iter().find(|watch| watch.interest.has_read()) {
            None => "is not registered for input".into(),
            Some(Watch { trigger: Trigger::Edge, last_reported: Some(at), .. }) => {
                format!("its edge was consumed at {}", Span(*at - Instant::ZERO))
            }
            Some(Watch { armed: false, last_reported: Some(at), .. }) => {
                format!("its one-shot fired at {} and was not re-armed", Span(*at - Instant::ZERO))
            }
            Some(_) => "is ready, but no thread acts on it".into(),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    #[test]
    fn digits_are_grouped_in_threes() {
        assert_eq!(
            [7, 999, 1000, 57_344, 123_456, 1_234_567].map(super::grouped),
            ["7", "999", "1,000", "57,344", "123,456", "1,234,567"]
        );
    }
}
