//! The calls on a datagram socket. rustix has none for the local address, or for several datagrams at once.
#![expect(unsafe_code, reason = "the calls take raw pointers")]

use core::mem::{MaybeUninit, zeroed};
use core::net::{IpAddr, SocketAddr, SocketAddrV6};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};
use rustix::net::addr::SocketAddrStorage;
use rustix::net::{
    AddressFamily, RecvFlags, SocketAddrAny, SocketType, bind, connect, recvfrom, sendto,
};

use super::address::{from_raw, to_raw};
use super::calls::{self, BATCH, iovec, mmsghdr, msghdr, set_number};
use super::control::{Control, SEGMENT, V4_ADDRESS, V6_OPTION};
use super::creation::{self, SEND_FLAGS};
use super::descriptor::{datagram_failure, noted};
use super::os::DIALECT;
use crate::address::Local;
use crate::sys::{
    DatagramCalls, DatagramOption, Descriptor, Envelope, MAX_DATAGRAMS, Mark, Outcome,
};

/// The most that one send carries, for the kernel to cut into datagrams.
const MAX_RUN: usize = 65_000;

/// A kernel that lacks `UDP_SEGMENT` would ignore the message, and send one large datagram.
static CAN_SEGMENT: AtomicBool = AtomicBool::new(false);

/// Linux's `IP_FREEBIND`, with which an IPv6 socket sends from any address.
const FREE_BIND: (i32, i32) = (0, 15);

/// Some socket has been given [`FREE_BIND`], and has to lose it for a chosen source to be checked.
static HAS_FREE_SOCKET: AtomicBool = AtomicBool::new(false);

/// What a header points to, apart from the datagram's bytes.
struct Parts<Name> {
    name: Name,
    vector: iovec,
    control: Control,
}

impl<Name> Parts<Name> {
    fn new(name: Name, bytes: *mut u8, len: usize) -> Self {
        let vector = iovec { iov_base: bytes.cast(), iov_len: len as _ };
        Self { name, vector, control: Control([0; _]) }
    }

    /// A header with no name yet, which is valid while the parts stay where they are.
    fn header(&mut self, control_len: usize) -> mmsghdr {
        // SAFETY: a header is numbers and raw pointers.
        let mut header: msghdr = unsafe { zeroed() };
        (header.msg_iov, header.msg_iovlen) = ((&raw mut self.vector).cast(), 1);
        // The BSDs refuse a control buffer that is too short for a message.
        if control_len > 0 {
            header.msg_control = (&raw mut self.control).cast();
            header.msg_controllen = control_len as _;
        }
        mmsghdr { msg_hdr: header, msg_len: 0 }
    }
}

/// Room for one call's headers or parts. Most calls need few, so only those are written.
const fn room<T>() -> [MaybeUninit<T>; BATCH] {
    [const { MaybeUninit::uninit() }; BATCH]
}

impl DatagramCalls for OwnedFd {
    fn report_targets(&self) -> bool {
        let Some(local) = self.local_address().ok().and_then(|it| it.ip()) else { return false };
        let is_wildcard = local.ip().to_canonical().is_unspecified();
        // Without these options the socket still works, and the kernel chooses each reply's source.
        if is_wildcard {
            _ = set_number(self, V4_ADDRESS, 1);
            _ = local.is_ipv6().then(|| set_number(self, V6_OPTION, 1));
        }
        if !DIALECT.is_bsd() && !CAN_SEGMENT.load(Relaxed) {
            CAN_SEGMENT.store(set_number(self, SEGMENT, 0).is_ok(), Relaxed);
        }
        is_wildcard
    }

    fn set_for_datagrams(&self, option: DatagramOption) -> Outcome<()> {
        Ok(super::multicast::set(self, option)?)
    }

    fn receive_datagrams(&self, buffer: &mut [u8], envelopes: &mut [Envelope]) -> Outcome<usize> {
        let count = match receive(self, buffer, envelopes) {
            Err(Errno::PERM | Errno::NOSYS) => {
                let size = buffer.len() / envelopes.len();
                let (len, _, sender) = recvfrom(self, &mut buffer[..size], RecvFlags::empty())?;
                envelopes[0] = Envelope { len, peer: Some(from_raw(sender)) };
                1
            }
            count => count?,
        };
        // An empty datagram would read as the end of input.
        if let len @ 1.. = envelopes[..count].iter().map(|it| it.len).sum() {
            self.mark(Mark::Read(Ok(len)));
        }
        Ok(count)
    }

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn datagram_backlog(&self) -> usize {
        super::os::queued(self).unwrap_or(0)
    }

    fn send_datagrams(&self, bytes: &[u8], envelopes: &[Envelope]) -> Outcome<usize> {
        let Envelope { len, peer } = envelopes[0];
        let sent = match (send(self, bytes, envelopes), peer) {
            (Some(sent), _) => sent.map_err(datagram_failure),
            (None, None) => return self.send(&bytes[..len]).map(|_| 1),
            (None, Some(peer)) => {
                let sent = sendto(self, &bytes[..len], SEND_FLAGS, &to_raw(&peer)?);
                DIALECT
                    .sent_to(sent.map_err(datagram_failure), self, &bytes[..len], &peer)
                    .map(|_| 1)
            }
        };
        let total = |count: usize| envelopes[..count].iter().map(|it| it.len).sum();
        noted(self, Mark::Wrote, sent.map(total)).and(sent)
    }
}

fn receive(socket: &OwnedFd, buffer: &mut [u8], envelopes: &mut [Envelope]) -> Result<usize> {
    let (size, most) = (buffer.len() / envelopes.len(), envelopes.len().min(BATCH));
    let (mut parts, mut headers, start) = (room(), room(), buffer.as_mut_ptr());
    for (at, (parts, header)) in parts.iter_mut().zip(&mut headers).take(most).enumerate() {
        let name = MaybeUninit::<SocketAddrStorage>::uninit();
        let parts = parts.write(Parts::new(name, start.wrapping_add(at * size), size));
        let header = &mut header.write(parts.header(size_of::<Control>())).msg_hdr;
        (header.msg_name, header.msg_namelen) =
            (parts.name.as_mut_ptr().cast(), size_of::<SocketAddrStorage>() as _);
    }
    // SAFETY: so many headers are written. Each points to its own parts, and to its own share of `buffer`.
    let filled = unsafe {
        let headers = headers[..most].assume_init_mut();
        let count = calls::recvmmsg(socket, headers)?;
        &headers[..count]
    };
    for (envelope, mmsghdr { msg_hdr: header, msg_len }) in envelopes.iter_mut().zip(filled) {
        // SAFETY: the header points to its parts, where the kernel has written so much of a name.
        let (name, control) = unsafe {
            let read = || SocketAddrAny::read(header.msg_name.cast(), header.msg_namelen as _);
            ((header.msg_namelen >= 2).then(read), &*header.msg_control.cast::<Control>())
        };
        *envelope = Envelope { len: *msg_len as usize, peer: Some(from_raw(name)) };
        if let Some(local) = control.asked(header.msg_controllen as _) {
            envelope.peer = envelope.peer.map(|peer| peer.with_local(Some(local)));
        }
    }
    Ok(filled.len())
}

/// How many datagrams at the front the kernel can cut from one send: all of one size, but for a shorter last.
fn run_length(envelopes: &[Envelope]) -> usize {
    let first = &envelopes[0];
    let follows = |pair: &&[Envelope]| {
        pair[1].peer == first.peer
            && pair[0].len == first.len
            && (1..=first.len).contains(&pair[1].len)
            && pair[1].local() == first.local()
    };
    match 1 + envelopes.windows(2).take_while(follows).count() {
        run @ 2.. if CAN_SEGMENT.load(Relaxed) => run.min(MAX_RUN / first.len).max(1),
        _ => 1,
    }
}

fn send_runs(socket: &OwnedFd, mut bytes: &[u8], mut envelopes: &[Envelope]) -> Result<usize> {
    debug_assert!(envelopes.len() <= MAX_DATAGRAMS);
    let (mut parts, mut headers, mut runs, mut count) = (room(), room(), [0; BATCH], 0);
    for (parts, header) in parts.iter_mut().zip(&mut headers) {
        let Some(first) = envelopes.first() else { break };
        let (run, rest) = envelopes.split_at(run_length(envelopes));
        let (own, later) = bytes.split_at(run.iter().map(|it| it.len).sum());
        let parts = parts.write(Parts::new(None, own.as_ptr().cast_mut(), own.len()));
        if let Some(peer) = &first.peer {
            parts.name = Some(to_raw(peer)?);
        }
        let segment = (run.len() > 1).then_some(first.len as u16);
        let control_len = parts.control.fill(first.local(), segment);
        let header = &mut header.write(parts.header(control_len)).msg_hdr;
        if let Some(name) = &parts.name {
            (header.msg_name, header.msg_namelen) =
                (name.as_ptr().cast_mut().cast(), name.addr_len() as _);
        }
        (runs[count], count, envelopes, bytes) = (run.len(), count + 1, rest, later);
    }
    // SAFETY: so many headers are written. Each points to its own parts, and to bytes that are only read.
    let sent = unsafe { calls::sendmmsg(socket, headers[..count].assume_init_mut()) }?;
    Ok(runs[..sent].iter().sum())
}

/// Returns `None` if the first datagram is to be sent with a plain call.
///
/// A device may refuse to cut a send, and a sandbox may refuse the call. So a failure of several
/// datagrams is followed by an attempt with the first alone.
fn send(socket: &OwnedFd, bytes: &[u8], envelopes: &[Envelope]) -> Option<Result<usize>> {
    let together = (envelopes.len() > 1).then(|| send_runs(socket, bytes, envelopes));
    together.filter(is_final).or_else(|| {
        send_from(socket, envelopes[0].local()?, || send_runs(socket, bytes, &envelopes[..1]))
    })
}

fn is_final(sent: &Result<usize>) -> bool {
    matches!(sent, Ok(_) | Err(Errno::AGAIN | Errno::NOBUFS | Errno::CONNREFUSED))
}

/// Has `send` send one datagram from `source`, and from nowhere else. Only a broadcast address, which
/// can be no source, gives `None`.
fn send_from(
    socket: &OwnedFd,
    source: Local,
    send: impl Fn() -> Result<usize>,
) -> Option<Result<usize>> {
    let is_linux_ipv6 = source.ip.is_ipv6() && !DIALECT.is_bsd();
    if source.is_chosen && is_linux_ipv6 && HAS_FREE_SOCKET.load(Relaxed) {
        _ = set_number(socket, FREE_BIND, 0);
    }
    Some(match send() {
        sent if is_final(&sent) || sent == Err(Errno::MSGSIZE) => sent,
        // Linux delivers to an IPv6 address that only a `local` route covers, but sends from one
        // only with this option. The socket is bound already, so its bind has been checked.
        Err(Errno::INVAL) if is_linux_ipv6 && !source.is_chosen => {
            HAS_FREE_SOCKET.store(true, Relaxed);
            set_number(socket, FREE_BIND, 1).and_then(|()| send())
        }
        sent if is_linux_ipv6 && !source.is_chosen => sent,
        _ if !source.is_chosen && is_broadcast(source) => return None,
        // A send from a foreign address fails with errors that have other causes too.
        _ if probe(source, bind) == Err(Errno::ADDRNOTAVAIL) => Err(Errno::ADDRNOTAVAIL),
        sent => sent,
    })
}

/// Whether a source that the kernel has refused is a subnet's broadcast address. Linux refuses a
/// connect to one. The BSDs do not, but allow a bind, unlike to an address that has gone.
fn is_broadcast(refused: Local) -> bool {
    match DIALECT.is_bsd() {
        true => refused.ip.is_ipv4() && probe(refused, bind).is_ok(),
        false => probe(refused, connect) == Err(Errno::ACCESS),
    }
}

/// Binds or connects a new socket to an address, which sends nothing.
#[cold]
fn probe(local: Local, call: fn(OwnedFd, &SocketAddrAny) -> Result<()>) -> Result<()> {
    let (family, address): (_, SocketAddr) = match local.ip {
        IpAddr::V4(ip) => (AddressFamily::INET, (ip, 0).into()),
        IpAddr::V6(ip) => (AddressFamily::INET6, SocketAddrV6::new(ip, 0, 0, local.zone).into()),
    };
    call(creation::socket(family, SocketType::DGRAM)?, &address.into())
}
