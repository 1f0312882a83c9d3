//! How a socket gets an address and a peer: bind, listen, connect and accept.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use core::time::Duration;

use super::config::Backend;
use super::hosts::{Route, concrete};
use super::ids::{Host, Id, Process};
use super::kernel::{INVALID, Kernel, WOULD_BLOCK};
use super::objects::{Arrival, Listening, Object, Segment, Socket, Stream};
use super::poll::Cause;
use super::tcp_state::{SYN_RETRIES, Tcp};
use crate::address::{Address, UnixPath};
use crate::error::ErrorKind;
use crate::sys::{Credentials, Errno, Outcome, Setting};

const ABORTED: Errno = Errno::new(ErrorKind::ConnectionAborted);
const FIRST_FREE_PORT: u16 = 49152;

/// Whether `socket` gets what is sent to `target`.
fn reaches(target: &Address, socket: &Socket) -> bool {
    match (target.ip(), socket.local.ip()) {
        (Some(target), Some(bound)) => {
            let (target_ip, bound_ip) = (target.ip().to_canonical(), bound.ip().to_canonical());
            let has_family = bound_ip.is_ipv6() == target_ip.is_ipv6()
                || bound_ip.is_ipv6() && socket.serves_ipv4;
            let any = bound_ip.is_unspecified() && has_family;
            target.port() == bound.port() && (any || target_ip == bound_ip)
        }
        _ => *target == socket.local,
    }
}

fn port_of(address: &Address) -> u16 {
    address.ip().map_or(0, |ip| ip.port())
}

impl Kernel {
    pub(super) fn new_socket(&self, family: &Address, process: Process, host: Host) -> Socket {
        Socket {
            owner: if process == Process::PEERS { 2 } else { 1 },
            host,
            tunes_send_buffer: self.config.tunes_buffers,
            tunes_receive_buffer: self.config.tunes_buffers,
            local: match family.ip() {
                Some(SocketAddr::V4(_)) => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into(),
                Some(SocketAddr::V6(_)) => SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)).into(),
                None => Address::Unix(UnixPath::UNNAMED),
            },
            send_buffer: self.config.send_buffer,
            receive_buffer: self.config.receive_buffer,
            reset_on_close: false,
            keep_alive: 0,
            reuse_address: false,
            reuse_port: false,
            serves_ipv4: self.quirks().ipv6_serves_ipv4,
        }
    }

    pub(super) fn socket(&mut self, id: Id) -> Outcome<&mut Socket> {
        match self.object(id) {
            Object::Unconnected(socket) | Object::Listening(Listening { socket, .. }) => Ok(socket),
            Object::Stream(stream) => Ok(&mut stream.socket),
            Object::Datagram(datagram) => Ok(&mut datagram.socket),
            _ => Err(INVALID),
        }
    }

    fn peek_socket(&self, id: Id) -> Option<&Socket> {
        match self.peek(id) {
            Object::Unconnected(socket) | Object::Listening(Listening { socket, .. }) => {
                Some(socket)
            }
            Object::Stream(stream) => Some(&stream.socket),
            Object::Datagram(datagram) => Some(&datagram.socket),
            _ => None,
        }
    }

    pub(super) fn host_of(&self, socket: Id) -> Host {
        self.peek_socket(socket).map_or(Host::MAIN, |socket| socket.host)
    }

    pub(super) fn set_option(&mut self, id: Id, setting: Setting) -> Outcome<()> {
        let quirks = self.quirks();
        if !quirks.answers_when_ended && self.stream(id).is_ok_and(|it| it.has_ended_both_ways()) {
            return Err(INVALID);
        }
        let socket = self.socket(id)?;
        match setting {
            Setting::SendBuffer(size)
            | Setting::ReceiveBuffer(size)
            | Setting::ReceiveLimit(size)
                if size > quirks.largest_buffer =>
            {
                return Err(Errno::new(ErrorKind::OutOfMemory));
            }
            Setting::SendBuffer(size) => {
                (socket.send_buffer, socket.tunes_send_buffer) = (size.max(1), false)
            }
            Setting::ReceiveBuffer(size) | Setting::ReceiveLimit(size) => {
                (socket.receive_buffer, socket.tunes_receive_buffer) = (size.max(1), false)
            }
            Setting::ResetOnClose(on) => socket.reset_on_close = on,
            Setting::ReusePort(on) => socket.reuse_port = on,
            Setting::ReuseAddress(on) => socket.reuse_address = on,
            Setting::KeepAlive(seconds) => socket.keep_alive = seconds,
            Setting::NoDelay(_) | Setting::MaxSegment(_) => {}
        }
        self.arm_tcp(id);
        Ok(())
    }

    /// The sockets of one protocol that hold a port of a host.
    fn bound_at(
        &self,
        host: Host,
        is_datagram: bool,
        port: u16,
    ) -> impl Iterator<Item = (Id, &Socket)> {
        let bound =
            self.machines[host.0 as usize].bound.range((port, Id(0))..=(port, Id(usize::MAX)));
        bound
            .filter(move |(_, id)| matches!(self.peek(*id), Object::Datagram(_)) == is_datagram)
            .filter_map(|(_, id)| Some((*id, self.peek_socket(*id)?)))
    }

    pub(super) fn bound_to(&self, host: Host, is_datagram: bool, target: &Address) -> Vec<Id> {
        let bound = self.bound_at(host, is_datagram, port_of(target));
        bound.filter(|(_, socket)| reaches(target, socket)).map(|(id, _)| id).collect()
    }

    fn free_port(&mut self, host: Host, is_datagram: bool) -> Outcome<u16> {
        for _ in FIRST_FREE_PORT..=u16::MAX {
            let port = self.machine(host).last_port.wrapping_add(1).max(FIRST_FREE_PORT);
            self.machine(host).last_port = port;
            if self.bound_at(host, is_datagram, port).next().is_none() {
                return Ok(port);
            }
        }
        Err(Errno::new(ErrorKind::AddressInUse))
    }

    pub(super) fn bind(&mut self, id: Id, address: &Address) -> Outcome<()> {
        let (mut own, is_datagram) = (
            Socket { local: *address, ..*self.socket(id)? },
            matches!(self.peek(id), Object::Datagram(_)),
        );
        if self.route(own.host, address) != Route::Local {
            return Err(Errno::new(ErrorKind::AddressNotAvailable));
        } else if let Some(mut ip) = address.ip()
            && ip.port() == 0
        {
            ip.set_port(self.free_port(own.host, is_datagram)?);
            own.local = ip.into();
        }
        let (may_overlap, port) =
            (self.quirks().binds_overlap && own.reuse_address, port_of(&own.local));
        let clashes = |(_, other): (Id, &Socket)| {
            (reaches(&own.local, other) || reaches(&other.local, &own))
                && !(own.reuse_port && other.reuse_port)
                && (!may_overlap || other.local == own.local)
        };
        if self.bound_at(own.host, is_datagram, port).any(clashes) {
            return Err(Errno::new(ErrorKind::AddressInUse));
        }
        if let Address::Unix(path) = address {
            self.claim_path(own.host, path)?;
        }
        self.socket(id)?.local = own.local;
        self.machine(own.host).bound.insert((port, id));
        Ok(())
    }

    pub(super) fn unbind(&mut self, id: Id) {
        if let Some((host, port)) = self.peek_socket(id).map(|it| (it.host, port_of(&it.local))) {
            self.machine(host).bound.remove(&(port, id));
        }
    }

    fn claim_path(&mut self, host: Host, path: &UnixPath) -> Outcome<()> {
        let (bytes, is_linux) = (path.as_bytes(), self.config.backend == Backend::Epoll);
        let machine = self.machine(host);
        if path.is_abstract() {
            is_linux.then_some(()).ok_or(Errno::new(ErrorKind::Unsupported))
        } else if machine.paths.contains_key(bytes) || !machine.socket_files.insert(bytes.into()) {
            Err(Errno::new(ErrorKind::AddressInUse))
        } else {
            Ok(())
        }
    }

    /// Whether `path` is the file of a socket that is gone.
    pub(super) fn is_stale(&mut self, host: Host, path: &UnixPath) -> bool {
        let is_unbound =
            |is_datagram| self.bound_to(host, is_datagram, &Address::Unix(*path)).is_empty();
        is_unbound(false)
            && is_unbound(true)
            && self.machine(host).socket_files.contains(path.as_bytes())
    }

    /// Removes the file of a socket that is gone. Returns whether there was one.
    pub(super) fn remove_stale(&mut self, host: Host, path: &UnixPath) -> bool {
        self.is_stale(host, path) && self.machine(host).socket_files.remove(path.as_bytes())
    }

    /// The error for a Unix address at which no socket answers.
    pub(super) fn nobody_at(&mut self, host: Host, path: &UnixPath) -> Errno {
        let exists =
            path.is_abstract() || self.machine(host).socket_files.contains(path.as_bytes());
        Errno::new(if exists { ErrorKind::ConnectionRefused } else { ErrorKind::NotFound })
    }

    /// The server is process 1, and its peers are process 2. Each has that user and group too.
    pub(super) fn peer_credentials(&mut self, id: Id) -> Outcome<Credentials> {
        let stream = self.stream(id).ok().filter(|stream| stream.is_unix());
        let peer = stream.and_then(|stream| stream.peer).ok_or(INVALID)?;
        let owner = self.socket(peer)?.owner;
        let process = (self.config.backend == Backend::Epoll).then_some(owner);
        Ok(Credentials { user: owner, group: owner, process })
    }

    pub(super) fn listen(&mut self, id: Id, backlog: u32) -> Outcome<()> {
        let backlog = if backlog == 0 { self.quirks().backlog_of_zero } else { backlog as usize };
        match self.object(id) {
            &mut Object::Unconnected(socket) => {
                *self.object(id) =
                    Object::Listening(Listening { socket, backlog, queue: VecDeque::new() });
            }
            Object::Listening(listening) => listening.backlog = backlog,
            _ => return Err(INVALID),
        }
        Ok(())
    }

    /// Takes the next client for `process`.
    pub(super) fn accept(&mut self, id: Id, process: Process) -> Outcome<Id> {
        let (quirks, vacancy) = (self.quirks(), self.vacancy(process));
        if quirks.keeps_client_at_limit {
            vacancy?;
        }
        let Object::Listening(listening) = self.object(id) else { return Err(INVALID) };
        let client = listening.queue.pop_front().ok_or(WOULD_BLOCK)?;
        let stream = self.stream(client)?;
        let is_aborted = !quirks.accepts_after_reset && stream.error.is_some() && !stream.is_unix();
        let refusal = vacancy.err().or(is_aborted.then_some(ABORTED));
        refusal.map_or(Ok(client), Err).inspect_err(|_| self.close_stream(client))
    }

    pub(super) fn connect(&mut self, id: Id, target: &Address) -> Outcome<()> {
        let mut socket = match self.object(id) {
            Object::Unconnected(socket) => *socket,
            Object::Datagram(datagram) => {
                datagram.peer = Some(concrete(*target));
                return Ok(());
            }
            _ => return Err(INVALID),
        };
        if let Some(mut local) = socket.local.ip() {
            local.set_port(self.free_port(socket.host, false)?);
            socket.local = self.source(&Socket { local: local.into(), ..socket }, target)?;
            let mut stream = Stream::connecting(socket, concrete(*target));
            stream.tcp = match self.route(socket.host, target) {
                Route::Local => None,
                Route::To(host) => Some(Tcp::new(Some(self.wire(socket.host, host)), self.now())),
                Route::Nowhere => Some(Tcp::new(None, self.now())),
            };
            let is_local = stream.tcp.is_none();
            *self.object(id) = Object::Stream(stream);
            if is_local {
                let at = self.now() + self.trip();
                self.schedule(at, id, Arrival::Knock(0));
            } else {
                self.send_syn(id);
            }
            return Ok(());
        }
        // A Unix connect is decided at once, and a full backlog refuses it without a retry.
        let Address::Unix(path) = target else { return Err(INVALID) };
        let listener = self
            .listener_for(socket.host, target, 0)
            .ok_or_else(|| self.nobody_at(socket.host, path))?;
        if self.is_backlog_full(listener) {
            return Err(Errno::new(self.quirks().full_unix_backlog));
        }
        *self.object(id) = Object::Stream(Stream::connecting(socket, *target));
        self.admit(id, listener);
        self.deliver_segment(id, Segment::Established);
        Ok(())
    }

    /// A connection attempt arrives.
    pub(super) fn knock(&mut self, id: Id, attempt: u32) {
        let Object::Stream(stream) = self.peek(id) else { return };
        if stream.remote == stream.socket.local {
            // It was given the port that it is calling, so its own SYN answers it.
            _ = self.stream(id).map(|stream| stream.peer = Some(id));
            return self.transmit(id, Segment::Established);
        }
        let answer = match self.listener_on(stream.socket.host, id) {
            Some(listener) if !self.is_backlog_full(listener) => {
                let accepted = self.admit(id, listener);
                return self.transmit(accepted, Segment::Established);
            }
            Some(_) if attempt < SYN_RETRIES => {
                self.schedule(
                    self.now() + Duration::from_secs(1 << attempt),
                    id,
                    Arrival::Knock(attempt + 1),
                );
                return;
            }
            Some(_) => ErrorKind::TimedOut,
            None => ErrorKind::ConnectionRefused,
        };
        self.schedule(
            self.now() + self.config.latency,
            id,
            Arrival::Segment(Segment::Refused(answer)),
        );
    }

    /// The listener on `host` that a stream is connecting to.
    pub(super) fn listener_on(&self, host: Host, client: Id) -> Option<Id> {
        let Object::Stream(stream) = self.peek(client) else { return None };
        self.listener_for(host, &stream.remote, port_of(&stream.socket.local))
    }

    /// Listeners that share a port divide their clients by port, as Linux does by a hash.
    fn listener_for(&self, host: Host, target: &Address, port: u16) -> Option<Id> {
        let mut listeners = self.bound_to(host, false, target);
        listeners.retain(|id| matches!(self.peek(*id), Object::Listening(_)));
        let is_exact =
            |id: &Id| matches!(self.peek(*id), Object::Listening(it) if it.socket.local == *target);
        if listeners.iter().any(is_exact) {
            listeners.retain(is_exact);
        }
        Some(listeners[usize::from(port).checked_rem(listeners.len())?])
    }

    /// Linux lets in one more than the backlog.
    pub(super) fn is_backlog_full(&self, listener: Id) -> bool {
        matches!(self.peek(listener), Object::Listening(listening) if listening.queue.len() > listening.backlog)
    }

    /// Makes the server's end of a connection, and queues it to be accepted.
    pub(super) fn admit(&mut self, client: Id, listener: Id) -> Id {
        let (accepted, quirks) = (self.create(Object::Gone), self.quirks());
        let near = self.stream(client).expect("the client is connecting");
        near.peer = Some(accepted);
        let (local, remote) = (near.remote, near.socket.local);
        if let Object::Listening(listening) = self.object(listener) {
            listening.queue.push_back(accepted);
            let mut socket = Socket { local, ..listening.socket };
            socket.reset_on_close &= quirks.passes_on_zero_linger;
            if socket.keep_alive > 0 && !quirks.passes_on_keep_alive_time {
                socket.keep_alive = 2 * 60 * 60;
            }
            *self.object(accepted) = Object::Stream(Stream::accepted(socket, remote, client));
        }
        self.notify(listener, Cause::Input);
        accepted
    }
}
