//! What a descriptor can refer to, and what can be on its way to one.
//!
//! This is the kernel's data. What involves a second object or the clock is a method of the kernel.

use alloc::boxed::Box;
use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::net::IpAddr;

use super::ids::{Due, Host, Id};
use super::tcp_state::{Frame, Tcp};
use crate::address::Address;
use crate::error::ErrorKind;
use crate::sys::{Event, Exit, Interest, Trigger};
use crate::time::Instant;

/// A readiness bit that epoll lacks: no more can be written. Only kqueue reports it.
pub(super) const WRITE_CLOSED: u32 = 1 << 20;

pub(super) enum Object {
    Gone,
    Unconnected(Socket),
    Listening(Listening),
    Stream(Stream),
    Datagram(Datagram),
    /// The reading end, which holds the bytes.
    PipeReader(Pipe),
    PipeWriter {
        reader: Id,
    },
    EventFd {
        count: u64,
    },
    TimerFd {
        expired: bool,
        pending: Option<Due>,
    },
    File(File),
    /// A child, and how it has ended.
    Process(Option<Exit>),
    Poller(Poller),
}

pub(super) enum Arrival {
    Segment(Segment),
    /// A connection attempt reaches the address that it is for, for the nth time.
    Knock(u32),
    Packet(Box<Packet>),
    /// A datagram reaches the end of this wire, on its way to that address.
    Datagram(usize, Box<(Packet, Address)>),
    Frame(Box<Frame>),
    /// A stream's timer. It counts as traffic if the stream is waiting to have something acknowledged.
    Timeout {
        is_traffic: bool,
    },
    /// A datagram's sender learns that nothing was bound there.
    Refusal,
    Expiry,
}

impl Arrival {
    pub(super) fn is_traffic(&self) -> bool {
        !matches!(self, Self::Expiry | Self::Timeout { is_traffic: false })
    }
}

/// The address and options of any socket. An accepted socket inherits its listener's.
#[derive(Clone, Copy)]
pub(super) struct Socket {
    /// Its port is zero, or its path empty, until it is bound.
    pub(super) local: Address,
    pub(super) host: Host,
    pub(super) tunes_send_buffer: bool,
    pub(super) tunes_receive_buffer: bool,
    pub(super) send_buffer: usize,
    pub(super) receive_buffer: usize,
    pub(super) reset_on_close: bool,
    /// The seconds before its first probe. Only a stream between two hosts sends any.
    pub(super) keep_alive: u16,
    pub(super) reuse_address: bool,
    pub(super) reuse_port: bool,
    /// Whether, as an IPv6 socket, it takes IPv4 too.
    pub(super) serves_ipv4: bool,
    /// The id of the process that made it.
    pub(super) owner: u32,
}

pub(super) struct Listening {
    pub(super) socket: Socket,
    pub(super) backlog: usize,
    pub(super) queue: VecDeque<Id>,
}

pub(super) enum Segment {
    Established,
    Refused(ErrorKind),
    Data(VecDeque<u8>),
    Fin,
    Reset,
    /// A Unix socket's peer has closed, with or without input unread.
    Gone {
        unread: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Connecting,
    Open,
    /// Reset, refused, or ended in both directions.
    Over,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    Open,
    /// A FIN waits behind the outbox.
    Ending,
    Ended,
}

pub(super) struct Stream {
    pub(super) socket: Socket,
    pub(super) remote: Address,
    pub(super) peer: Option<Id>,
    pub(super) phase: Phase,
    pub(super) inbox: VecDeque<u8>,
    pub(super) outbox: VecDeque<u8>,
    /// Bytes on their way to the inbox.
    pub(super) incoming: usize,
    pub(super) last_sent_arrives: Instant,
    pub(super) got_fin: bool,
    pub(super) output: Output,
    pub(super) error: Option<ErrorKind>,
    /// Linux raises an edge for room only if the socket has been found to have too little.
    pub(super) awaits_room: bool,
    /// The stream has no descriptor any more, and lives on to send what is left.
    pub(super) orphan: bool,
    pub(super) sabotaged: bool,
    /// The scripted client that it belongs to.
    pub(super) client: Option<u32>,
    pub(super) is_client_woken: bool,
    /// This end has connected, and was not accepted.
    pub(super) is_outbound: bool,
    /// Nothing has arrived since it connected or last sent.
    pub(super) is_unanswered: bool,
    /// What a stream between two hosts has besides.
    pub(super) tcp: Option<Box<Tcp>>,
}

impl Stream {
    pub(super) fn connecting(socket: Socket, remote: Address) -> Self {
        Self {
            socket,
            remote,
            peer: None,
            phase: Phase::Connecting,
            inbox: VecDeque::new(),
            outbox: VecDeque::new(),
            incoming: 0,
            last_sent_arrives: Instant::ZERO,
            got_fin: false,
            output: Output::Open,
            error: None,
            awaits_room: false,
            orphan: false,
            sabotaged: false,
            client: None,
            is_client_woken: false,
            is_outbound: true,
            is_unanswered: true,
            tcp: None,
        }
    }

    pub(super) fn accepted(socket: Socket, remote: Address, peer: Id) -> Self {
        Self {
            peer: Some(peer),
            phase: Phase::Open,
            is_outbound: false,
            ..Self::connecting(socket, remote)
        }
    }

    pub(super) fn is_unix(&self) -> bool {
        self.remote.ip().is_none()
    }

    pub(super) fn has_ended_both_ways(&self) -> bool {
        (self.got_fin || self.phase == Phase::Over) && self.output != Output::Open
    }

    /// As on Linux, it takes a third of the buffer to be writable, though any room will do for a
    /// write.
    pub(super) fn has_room(&self) -> bool {
        self.room() > 0 && self.room() >= self.outbox.len() / 2
    }

    pub(super) fn room(&self) -> usize {
        self.socket.send_buffer.saturating_sub(self.outbox.len())
    }

    pub(super) fn readiness(&self) -> u32 {
        let input_ended = self.got_fin || self.phase == Phase::Over;
        let output_ended = self.output != Output::Open;
        [
            (!self.inbox.is_empty(), Event::READABLE),
            (input_ended, Event::READABLE | Event::READ_CLOSED),
            (self.phase == Phase::Open && self.has_room(), Event::WRITABLE),
            (output_ended, Event::WRITABLE | WRITE_CLOSED),
            (self.has_ended_both_ways(), Event::HANG_UP),
            (self.error.is_some(), Event::ERROR),
        ]
        .into_iter()
        .fold(0, |all, (holds, bits)| if holds { all | bits } else { all })
    }
}

#[derive(Clone)]
pub(super) struct Packet {
    pub(super) from: Address,
    /// The address that was asked, unless that stands for many sockets.
    pub(super) to: Option<IpAddr>,
    pub(super) bytes: Vec<u8>,
}

impl Packet {
    /// What a datagram takes of its buffer beyond its bytes, so that empty ones fill it too.
    pub(super) const OVERHEAD: usize = 64;
}

pub(super) struct Datagram {
    pub(super) socket: Socket,
    pub(super) peer: Option<Address>,
    pub(super) error: Option<ErrorKind>,
    pub(super) queue: VecDeque<Packet>,
    pub(super) used: usize,
    pub(super) groups: Vec<IpAddr>,
    pub(super) may_broadcast: bool,
}

impl Datagram {
    pub(super) fn new(socket: Socket) -> Self {
        let (queue, groups) = (VecDeque::new(), Vec::new());
        Self { socket, peer: None, error: None, queue, used: 0, groups, may_broadcast: false }
    }

    pub(super) fn unread(&self) -> usize {
        self.used - self.queue.len() * Packet::OVERHEAD
    }

    pub(super) fn readiness(&self) -> u32 {
        let input = if self.queue.is_empty() { 0 } else { Event::READABLE };
        Event::WRITABLE | input | self.error.map_or(0, |_| Event::ERROR)
    }
}

pub(super) struct Pipe {
    pub(super) bytes: VecDeque<u8>,
    pub(super) writer: Id,
}

impl Pipe {
    /// `PIPE_BUF`: a write up to this size is never split. A pipe with less room is not writable.
    pub(super) const ATOMIC: usize = 4096;
    const CAPACITY: usize = 64 * 1024;

    pub(super) fn room(&self) -> usize {
        Self::CAPACITY - self.bytes.len()
    }
}

pub(super) struct File {
    pub(super) contents: Vec<u8>,
    /// How many bytes at its start are in the page cache, or `None` if its file system refuses
    /// reads that must not block.
    pub(super) cached: Option<usize>,
    /// What has been loaded into the page cache besides, in order of the starts.
    pub(super) loaded: Vec<core::ops::Range<usize>>,
    /// Where `read` goes on.
    pub(super) position: usize,
    /// Its length when it was last synced, or `None` if it never has been.
    pub(super) synced_len: Option<usize>,
    /// What has been overwritten or cut off since, and where. The oldest is first.
    pub(super) replaced: Vec<(usize, Vec<u8>)>,
}

/// What a watch is for. epoll has one for a descriptor, and kqueue one for each filter.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Scope {
    Whole,
    Read,
    Write,
    User,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct WatchKey {
    pub(super) object: Id,
    pub(super) number: i32,
    pub(super) scope: Scope,
}

/// It is kept with the object that it watches.
pub(super) struct Watch {
    pub(super) poller: Id,
    pub(super) key: WatchKey,
    pub(super) interest: Interest,
    pub(super) trigger: Trigger,
    /// The registration's flags as they were given, in the poller's own bits.
    pub(super) flags: u32,
    pub(super) token: u64,
    /// False for a one-shot that has fired.
    pub(super) armed: bool,
    pub(super) last_reported: Option<Instant>,
    pub(super) queued: bool,
}

#[derive(Default)]
pub(super) struct Poller {
    pub(super) keys: BTreeSet<WatchKey>,
    /// The host whose threads have waited on it.
    pub(super) waited_on_by: Option<Host>,
    pub(super) queue: VecDeque<WatchKey>,
    /// What the last wait has reported. It is kept to save an allocation.
    pub(super) reported: Vec<WatchKey>,
    /// When, and by which thread, the queue last stopped being empty.
    pub(super) signalled: Option<(Instant, Option<u32>)>,
}
