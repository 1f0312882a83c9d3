//! Datagram sockets. Within a host, a datagram is dropped only when its receiver's buffer is full.

use core::net::SocketAddr;
use core::time::Duration;

use super::faults::FaultKind;
use super::hosts::{Route, concrete};
use super::ids::Id;
use super::kernel::{INVALID, Kernel, WOULD_BLOCK};
use super::objects::{Arrival, Datagram, Object, Packet, Socket};
use super::poll::Cause;
use crate::address::{Address, Local};
use crate::error::ErrorKind;
use crate::sys::{Envelope, Errno, Outcome};

/// The most that UDP over IPv4 carries.
const MAX_LEN: usize = 65_507;
/// A longer datagram crosses a link in fragments, and is lost if any of them is.
const FRAGMENT: usize = 1472;

impl Socket {
    pub(super) fn is_wildcard(&self) -> bool {
        self.local.ip().is_some_and(|it| it.ip().to_canonical().is_unspecified())
    }

    fn is_ipv6(&self) -> bool {
        self.local.ip().is_some_and(|it| it.is_ipv6())
    }
}

impl Kernel {
    pub(super) fn new_datagram(&self, mut socket: Socket) -> Object {
        if let Some(sizes) = self.quirks().datagram_buffers {
            (socket.send_buffer, socket.receive_buffer) = sizes;
        }
        Object::Datagram(Datagram::new(socket))
    }

    /// The socket, unless it has an error to give up first.
    fn datagram(&mut self, id: Id) -> Outcome<&mut Datagram> {
        let Object::Datagram(datagram) = self.object(id) else { return Err(INVALID) };
        datagram.error.take().map_or(Ok(datagram), |kind| Err(Errno::new(kind)))
    }

    pub(super) fn send_packet(
        &mut self,
        id: Id,
        bytes: &[u8],
        target: Option<Address>,
    ) -> Outcome<usize> {
        let (quirks, datagram) = (self.quirks(), self.datagram(id)?);
        let most = quirks.datagram_buffers.map_or(MAX_LEN, |_| datagram.socket.send_buffer);
        let has_two_targets = target.is_some() && datagram.peer.is_some();
        if bytes.len() > most.min(MAX_LEN) {
            return Err(Errno::TOO_LARGE);
        } else if has_two_targets && !quirks.sends_to_when_connected {
            return Err(INVALID);
        }
        let target = target.or(datagram.peer).ok_or(Errno::new(ErrorKind::NotConnected))?;
        let (mut socket, is_connected) = (datagram.socket, datagram.peer == Some(target));
        if !socket.is_ipv6() && target.ip().is_some_and(|it| it.is_ipv6()) {
            return Err(Errno::new(ErrorKind::Unsupported));
        }
        if let (Some(source), Some(own)) = (target.local(), socket.local.ip()) {
            socket.local = SocketAddr::new(source.ip, own.port()).into();
            if self.route(socket.host, &socket.local) != Route::Local {
                return Err(Errno::new(ErrorKind::AddressNotAvailable));
            }
        }
        let to = target.ip().map(|it| it.ip());
        let packet =
            Packet { from: self.source(&socket, &target)?.unmapped(), to, bytes: bytes.to_vec() };
        let arrives = self.now() + self.config.latency;
        if let Some(audience) = self.audience(id, &target)? {
            let packet = Packet { to: None, ..packet };
            for receiver in audience {
                self.schedule(arrives, receiver, Arrival::Packet(packet.clone().into()));
            }
            return Ok(bytes.len());
        }
        match self.route(socket.host, &target) {
            Route::To(host) => {
                let wire = self.wire(socket.host, host);
                self.launch_packet(id, wire, packet, target);
            }
            Route::Nowhere => {}
            Route::Local => {
                match (self.bound_to(socket.host, true, &concrete(target)).first(), &target) {
                    (Some(receiver), _) => {
                        _ = self.schedule(arrives, *receiver, Arrival::Packet(packet.into()))
                    }
                    (None, Address::Unix(path)) => return Err(self.nobody_at(socket.host, path)),
                    (None, _) if is_connected => {
                        _ = self.schedule(arrives + self.config.latency, id, Arrival::Refusal)
                    }
                    (None, _) => {}
                }
            }
        }
        Ok(bytes.len())
    }

    fn launch_packet(
        &mut self,
        sender: Id,
        wire: usize,
        packet: Packet,
        target: Address,
    ) -> Option<()> {
        let (len, link) = (packet.bytes.len(), self.wires[wire].link);
        let fragments =
            (0..len.max(1)).step_by(FRAGMENT).map(|at| self.carry(wire, FRAGMENT.min(len - at)));
        let arrives = fragments.reduce(Result::and)?.ok()?;
        let late = self.fault_at(FaultKind::Reordering, 50_000, link.reordering).unwrap_or(0);
        if self.fault_at(FaultKind::Duplication, 1, link.duplication).is_some() {
            self.schedule(
                arrives,
                sender,
                Arrival::Datagram(wire, (packet.clone(), target).into()),
            );
        }
        let arrival = Arrival::Datagram(wire, (packet, target).into());
        self.schedule(arrives + Duration::from_micros(late as u64), sender, arrival);
        Some(())
    }

    /// A datagram reaches another host.
    pub(super) fn land_packet(
        &mut self,
        sender: Id,
        wire: usize,
        packet: Packet,
        target: &Address,
    ) {
        let host = self.wires[wire].ends.1;
        if let Some(receiver) = self.bound_to(host, true, target).first() {
            self.deliver_packet(*receiver, packet);
        } else if matches!(self.peek(sender), Object::Datagram(it) if it.peer == Some(*target))
            && !self.machine(host).is_off
            && let Ok(at) = self.carry(wire ^ 1, 0)
        {
            self.schedule(at, sender, Arrival::Refusal);
        }
    }

    pub(super) fn deliver_packet(&mut self, id: Id, packet: Packet) {
        // Linux takes a datagram of any size while there is any room.
        let needed = self.quirks().datagram_buffers.map_or(0, |_| packet.bytes.len());
        let Object::Datagram(datagram) = self.object(id) else { return };
        if datagram.used + needed < datagram.socket.receive_buffer
            && datagram.peer.is_none_or(|peer| peer.unmapped() == packet.from.unmapped())
        {
            datagram.used += packet.bytes.len() + Packet::OVERHEAD;
            datagram.queue.push_back(packet);
            self.notify(id, Cause::Input);
        }
    }

    pub(super) fn refuse_packet(&mut self, id: Id) {
        if let Object::Datagram(datagram) = self.object(id) {
            datagram.error = Some(ErrorKind::ConnectionRefused);
            self.notify(id, Cause::Change);
        }
    }

    /// Returns how many datagrams it has taken, and their bytes.
    pub(super) fn receive_packets(
        &mut self,
        id: Id,
        buffer: &mut [u8],
        envelopes: &mut [Envelope],
    ) -> Outcome<(usize, usize)> {
        let (datagram, size) = (self.datagram(id)?, buffer.len() / envelopes.len());
        let (is_wildcard, is_ipv6) = (datagram.socket.is_wildcard(), datagram.socket.is_ipv6());
        let (count, mut total) = (datagram.queue.len().min(envelopes.len()), 0);
        for (at, Packet { from, to, bytes }) in datagram.queue.drain(..count).enumerate() {
            datagram.used -= bytes.len() + Packet::OVERHEAD;
            let len = bytes.len().min(size);
            buffer[at * size..][..len].copy_from_slice(&bytes[..len]);
            let local = to.filter(|_| is_wildcard).and_then(|to| Local::asked(to, 0));
            let from = match from.ip() {
                Some(SocketAddr::V4(it)) if is_ipv6 => {
                    Address::Ip((it.ip().to_ipv6_mapped(), it.port()).into())
                }
                _ => from,
            };
            envelopes[at] = Envelope { len, peer: Some(from.with_local(local)) };
            total += len;
        }
        if count == 0 { Err(WOULD_BLOCK) } else { Ok((count, total)) }
    }
}
