//! The server's descriptors as the kernel has them. Looking costs no time and leaves no record.

use alloc::vec::Vec;
use core::time::Duration;

use super::ids::{Id, Process};
use super::kernel::Kernel;
use super::objects::{Object, Scope, Watch};
use crate::sys::{Event, Interest, Trigger};
use crate::time::Instant;

/// One of the server's descriptors, as the kernel has it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct DescriptorState {
    /// Its number.
    pub number: i32,
    /// `listener`, `stream`, `datagram`, `socket`, `pipe`, `eventfd`, `timerfd`, `file`,
    /// `process` or `poller`.
    pub kind: &'static str,
    /// The number of the scripted client at its other end.
    pub client: Option<u32>,
    /// The bytes that wait to be read. For a listener it is connections, and for an eventfd its
    /// count.
    pub unread: u64,
    /// The bytes in a stream's send buffer, for which its peer has no room yet. Between hosts, it is
    /// those that the peer has yet to acknowledge.
    pub unsent: u64,
    /// Whether a read would not block.
    pub is_readable: bool,
    /// Whether a write would not block.
    pub is_writable: bool,
    /// Its registration with a poller. Of several pollers, the first one's.
    pub watch: Option<WatchState>,
}

/// A descriptor's registration. kqueue's two filters are given as one.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct WatchState {
    /// What it is watched for.
    pub interest: Interest,
    /// When it is reported.
    pub trigger: Trigger,
    /// False for a one-shot that has fired.
    pub is_armed: bool,
    /// Whether the next wait will report it.
    pub is_pending: bool,
    /// When a wait last reported it.
    pub last_reported: Option<Duration>,
    /// The number of its poller's descriptor.
    pub poller: Option<i32>,
    /// The thread that is blocked on its poller.
    pub waiter: Option<u32>,
}

impl Kernel {
    /// In the order of their numbers.
    pub(crate) fn descriptor_states(&self, process: Process) -> Vec<DescriptorState> {
        let is_poller = |(_, id): &(i32, Id)| matches!(self.peek(*id), Object::Poller(_));
        let pollers: Vec<_> = self.descriptors(process).filter(is_poller).collect();
        let describe = |(number, id)| {
            let is_own =
                |watch: &&Watch| watch.key.scope != Scope::User && watch.key.number == number;
            let watches = self.watches_of(id).iter().filter(is_own);
            let first = watches.clone().next().map(|watch| watch.poller);
            let states = watches.filter(|it| Some(it.poller) == first).map(|watch| WatchState {
                interest: watch.interest,
                trigger: watch.trigger,
                is_armed: watch.armed,
                is_pending: watch.queued && self.reportable(watch) != 0,
                last_reported: watch.last_reported.map(|at| at - Instant::ZERO),
                poller: pollers.iter().find(|it| it.1 == watch.poller).map(|it| it.0),
                waiter: self.waiter(watch.poller),
            });
            let watch = states.reduce(|twin, state| WatchState {
                interest: state.interest | twin.interest,
                is_armed: state.is_armed || twin.is_armed,
                is_pending: state.is_pending || twin.is_pending,
                last_reported: state.last_reported.max(twin.last_reported),
                ..state
            });
            DescriptorState { watch, ..self.describe(number, id) }
        };
        self.descriptors(process).map(describe).collect()
    }

    fn describe(&self, number: i32, id: Id) -> DescriptorState {
        let (mut client, mut unsent) = (None, 0);
        let (kind, unread) = match self.peek(id) {
            Object::Stream(stream) => {
                if let Some(Object::Stream(peer)) = stream.peer.map(|peer| self.peek(peer)) {
                    client = peer.client;
                }
                unsent = stream.outbox.len() as u64;
                ("stream", stream.inbox.len() as u64)
            }
            Object::Listening(listening) => ("listener", listening.queue.len() as u64),
            Object::Datagram(datagram) => ("datagram", datagram.unread() as u64),
            Object::PipeReader(pipe) => ("pipe", pipe.bytes.len() as u64),
            Object::PipeWriter { .. } => ("pipe", 0),
            Object::EventFd { count } => ("eventfd", *count),
            Object::TimerFd { .. } => ("timerfd", 0),
            Object::File(_) => ("file", 0),
            Object::Process(_) => ("process", 0),
            Object::Poller(_) => ("poller", 0),
            Object::Unconnected(_) | Object::Gone => ("socket", 0),
        };
        let readiness = self.readiness(id);
        DescriptorState {
            number,
            kind,
            client,
            unread,
            unsent,
            is_readable: readiness & Event::READABLE != 0,
            is_writable: readiness & Event::WRITABLE != 0,
            watch: None,
        }
    }
}
