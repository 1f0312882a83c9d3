//! Datagrams with what rustix has no calls for: their local address, and several in one call.
#![expect(unsafe_code, reason = "calls of libc, and its control messages")]

use core::mem::{MaybeUninit, zeroed};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use libc::{
    IPPROTO_IP, IPPROTO_IPV6, IPPROTO_UDP, IPV6_PKTINFO, in_addr, in6_addr, in6_pktinfo, iovec,
    msghdr,
};
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};
use rustix::net::SocketAddrAny;
use rustix::net::addr::SocketAddrStorage;

use super::address::{from_raw, to_raw};
use super::askers;
use super::options::{count_or_error, set_number};
use crate::sys::{Descriptor, Envelope, MAX_DATAGRAMS, Native, System};

const IS_LINUX: bool = cfg!(any(target_os = "linux", target_os = "android"));
/// The most messages in one call.
const BATCH: usize = if IS_LINUX { 16 } else { 1 };
/// Linux's option and control message that has one send cut into datagrams of a given size.
const UDP_SEGMENT: i32 = 103;
/// The most that one such send carries.
const MAX_RUN: usize = 65_000;

/// A kernel that lacks `UDP_SEGMENT` would ignore the message, and send one large datagram.
static CAN_SEGMENT: AtomicBool = AtomicBool::new(false);

/// IPv4's option, which is also its control message, and what that holds.
#[cfg(not(target_os = "freebsd"))]
mod v4 {
    pub(super) use libc::{IP_PKTINFO as OPTION, in_pktinfo as Info};

    /// For a broadcast Linux gives the interface's own address.
    pub(super) fn asked(info: Info) -> libc::in_addr {
        if super::IS_LINUX { info.ipi_spec_dst } else { info.ipi_addr }
    }

    pub(super) fn from(source: libc::in_addr) -> Info {
        Info { ipi_ifindex: 0, ipi_spec_dst: source, ipi_addr: libc::in_addr { s_addr: 0 } }
    }
}

#[cfg(target_os = "freebsd")]
mod v4 {
    pub(super) use core::convert::{identity as asked, identity as from};
    pub(super) use libc::IP_RECVDSTADDR as OPTION;
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod calls {
    pub(super) use libc::{mmsghdr as Header, recvmmsg, sendmmsg};
}

/// The same calls, of which each takes the first message alone.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod calls {
    pub(super) struct Header {
        pub(super) msg_hdr: libc::msghdr,
        pub(super) msg_len: u32,
    }

    /// # Safety
    /// As for `recvmsg`.
    pub(super) unsafe fn recvmmsg(
        fd: i32,
        first: *mut Header,
        _: u32,
        flags: i32,
        _: *mut (),
    ) -> i32 {
        // SAFETY: the caller's promise.
        unsafe {
            let len = libc::recvmsg(fd, &raw mut (*first).msg_hdr, flags);
            (*first).msg_len = len as u32;
            if len < 0 { -1 } else { 1 }
        }
    }

    /// # Safety
    /// As for `sendmsg`.
    pub(super) unsafe fn sendmmsg(fd: i32, first: *mut Header, _: u32, flags: i32) -> i32 {
        // SAFETY: the caller's promise.
        if unsafe { libc::sendmsg(fd, &raw const (*first).msg_hdr, flags) } < 0 { -1 } else { 1 }
    }
}

/// What a header points to, apart from the datagram's bytes.
struct Parts<Name> {
    name: Name,
    vector: iovec,
    /// Room for both families' addresses, or for one and a segment size.
    control: [u64; 10],
}

impl<Name> Parts<Name> {
    fn new(name: Name) -> Self {
        Self {
            name,
            vector: iovec { iov_base: core::ptr::null_mut(), iov_len: 0 },
            control: [0; _],
        }
    }

    fn lend(&mut self, header: &mut msghdr, start: *mut u8, len: usize) {
        self.vector = iovec { iov_base: start.cast(), iov_len: len };
        (header.msg_iov, header.msg_iovlen) = (&raw mut self.vector, 1);
        header.msg_control = (&raw mut self.control).cast();
    }
}

fn blank_headers() -> [calls::Header; BATCH] {
    // SAFETY: a header is numbers and raw pointers.
    unsafe { zeroed() }
}

pub(super) fn report_targets(socket: &OwnedFd) {
    askers::forget(socket.as_raw_fd());
    let Some(local) = socket.local_address().ok().and_then(|it| it.ip()) else { return };
    // Without these options the socket still works, and the kernel chooses each reply's source.
    if local.ip().is_unspecified() {
        _ = set_number(socket, (IPPROTO_IP, v4::OPTION), 1);
        _ = local.is_ipv6().then(|| set_number(socket, (IPPROTO_IPV6, libc::IPV6_RECVPKTINFO), 1));
    }
    if IS_LINUX && !CAN_SEGMENT.load(Relaxed) {
        CAN_SEGMENT.store(set_number(socket, (IPPROTO_UDP, UDP_SEGMENT), 0).is_ok(), Relaxed);
    }
}

/// The address that a reply can leave from. A dual-stack socket may get both messages, and IPv4's is better.
///
/// # Safety
/// The kernel has filled the header, and its control buffer is alive.
unsafe fn target(header: &msghdr) -> Option<IpAddr> {
    let mut found = None;
    // SAFETY: libc's macros stay within the buffer, which holds each message whole.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(header);
        while let Some(message) = next.as_ref() {
            let data = libc::CMSG_DATA(next);
            match (message.cmsg_level, message.cmsg_type) {
                (IPPROTO_IP, v4::OPTION) => {
                    let address: in_addr = v4::asked(core::ptr::read_unaligned(data.cast()));
                    return Some(Ipv4Addr::from(address.s_addr.to_ne_bytes()).into());
                }
                (IPPROTO_IPV6, IPV6_PKTINFO) => {
                    let info: in6_pktinfo = core::ptr::read_unaligned(data.cast());
                    found = Some(Ipv6Addr::from(info.ipi6_addr.s6_addr).to_canonical());
                }
                _ => {}
            }
            next = libc::CMSG_NXTHDR(header, next);
        }
    }
    found
}

pub(super) fn receive(
    socket: &OwnedFd,
    buffer: &mut [u8],
    envelopes: &mut [Envelope],
) -> Result<usize> {
    let (size, most, start) =
        (buffer.len() / envelopes.len(), envelopes.len().min(BATCH), buffer.as_mut_ptr());
    let mut parts: [_; BATCH] =
        core::array::from_fn(|_| Parts::new(MaybeUninit::<SocketAddrStorage>::uninit()));
    let mut headers = blank_headers();
    for (at, (parts, header)) in parts.iter_mut().zip(&mut headers).take(most).enumerate() {
        let header = &mut header.msg_hdr;
        parts.lend(header, start.wrapping_add(at * size), size);
        (header.msg_name, header.msg_namelen) =
            (parts.name.as_mut_ptr().cast(), size_of_val(&parts.name) as _);
        header.msg_controllen = size_of_val(&parts.control) as _;
    }
    let (fd, no_timeout) = (socket.as_raw_fd(), core::ptr::null_mut());
    // SAFETY: each of `most` headers points to its own parts, and to its own share of `buffer`.
    let count = count_or_error(unsafe {
        calls::recvmmsg(fd, headers.as_mut_ptr(), most as _, 0, no_timeout)
    })?;
    let mut now = None;
    for (envelope, filled) in envelopes.iter_mut().zip(&headers[..count]) {
        let header = &filled.msg_hdr;
        // SAFETY: the kernel has written so much of a name, and the control messages.
        let (name, local) = unsafe {
            let read = || SocketAddrAny::read(header.msg_name.cast(), header.msg_namelen as _);
            ((header.msg_namelen >= 2).then(read), target(header))
        };
        let (peer, local) = (from_raw(name), local.filter(|it| !it.is_multicast()));
        if let Some((peer, local)) = peer.ip().zip(local) {
            askers::remember(fd, peer, local, *now.get_or_insert_with(|| Native.now()));
        }
        *envelope =
            Envelope { len: filled.msg_len as usize, peer: Some(peer), local, is_chosen: false };
    }
    Ok(count)
}

/// Adds a control message.
///
/// # Safety
/// The header points to its [`Parts`], which have room for it.
unsafe fn attach<T>(header: &mut msghdr, (level, kind): (i32, i32), value: T) {
    // SAFETY: each message takes a multiple of the alignment, so this one begins at the buffer's length.
    unsafe {
        let message =
            header.msg_control.byte_add(header.msg_controllen as _).cast::<libc::cmsghdr>();
        ((*message).cmsg_level, (*message).cmsg_type) = (level, kind);
        (*message).cmsg_len = libc::CMSG_LEN(size_of::<T>() as _) as _;
        libc::CMSG_DATA(message).cast::<T>().write_unaligned(value);
        header.msg_controllen =
            (header.msg_controllen as u64 + u64::from(libc::CMSG_SPACE(size_of::<T>() as _))) as _;
    }
}

/// How many datagrams at the front the kernel can cut from one send: all of one size, but for a shorter last.
fn run_length(envelopes: &[Envelope]) -> usize {
    let first = envelopes[0];
    let most =
        if CAN_SEGMENT.load(Relaxed) { MAX_RUN.checked_div(first.len).unwrap_or(1) } else { 1 };
    let follows = |pair: &&[Envelope]| {
        pair[0].len == first.len
            && (1..=first.len).contains(&pair[1].len)
            && (pair[1].peer, pair[1].local) == (first.peer, first.local)
    };
    (1 + envelopes.windows(2).take_while(follows).count()).min(most.max(1))
}

fn source(socket: &OwnedFd, envelope: &Envelope) -> Option<IpAddr> {
    let recall = || askers::recall(socket.as_raw_fd(), envelope.peer?.ip()?, || Native.now());
    envelope.local.or_else(recall).map(|it| it.to_canonical())
}

fn send_runs(socket: &OwnedFd, mut bytes: &[u8], mut envelopes: &[Envelope]) -> Result<usize> {
    debug_assert!(envelopes.len() <= MAX_DATAGRAMS);
    let mut parts: [_; BATCH] = core::array::from_fn(|_| Parts::new(None));
    let (mut headers, mut runs, mut count) = (blank_headers(), [0; BATCH], 0);
    for (parts, header) in parts.iter_mut().zip(&mut headers) {
        let (Some(first), header) = (envelopes.first(), &mut header.msg_hdr) else { break };
        let (run, rest) = envelopes.split_at(run_length(envelopes));
        let (own, later) = bytes.split_at(run.iter().map(|it| it.len).sum());
        parts.name = first.peer.as_ref().map(to_raw).transpose()?;
        parts.lend(header, own.as_ptr().cast_mut(), own.len());
        if let Some(name) = &parts.name {
            (header.msg_name, header.msg_namelen) =
                (name.as_ptr().cast_mut().cast(), name.addr_len() as _);
        }
        // SAFETY: the parts have room for an address and a size.
        unsafe {
            match source(socket, first) {
                Some(IpAddr::V4(ip)) => {
                    let info = v4::from(in_addr { s_addr: u32::from_ne_bytes(ip.octets()) });
                    attach(header, (IPPROTO_IP, v4::OPTION), info);
                }
                Some(IpAddr::V6(ip)) => {
                    let info = in6_pktinfo {
                        ipi6_addr: in6_addr { s6_addr: ip.octets() },
                        ipi6_ifindex: 0,
                    };
                    attach(header, (IPPROTO_IPV6, IPV6_PKTINFO), info);
                }
                None => {}
            }
            if run.len() > 1 {
                attach(header, (IPPROTO_UDP, UDP_SEGMENT), first.len as u16);
            }
        }
        (runs[count], count, envelopes, bytes) = (run.len(), count + 1, rest, later);
    }
    // SAFETY: each of `count` headers points to its own parts, and to bytes that the call only reads.
    let sent = unsafe { calls::sendmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count as _, 0) };
    Ok(runs[..count_or_error(sent)?].iter().sum())
}

/// Returns `None` if the first datagram is to be sent with a plain call.
///
/// A device may refuse to cut a send, the address that was asked may be gone, and a sandbox may refuse
/// the call. So each failure that may be one of those is followed by a simpler attempt.
pub(super) fn send(
    socket: &OwnedFd,
    bytes: &[u8],
    envelopes: &[Envelope],
) -> Option<Result<usize>> {
    let is_final = |sent: &Result<usize>| {
        matches!(sent, Ok(_) | Err(Errno::AGAIN | Errno::NOBUFS | Errno::CONNREFUSED))
    };
    let first = &envelopes[0];
    // Linux would ignore a source of the other family.
    let is_ipv4 = |ip: IpAddr| ip.to_canonical().is_ipv4();
    if first.is_chosen && first.local.map(is_ipv4) != first.sender().ip().map(|it| is_ipv4(it.ip()))
    {
        return Some(Err(Errno::INVAL));
    }
    let together = (envelopes.len() > 1).then(|| send_runs(socket, bytes, envelopes));
    together.filter(is_final).or_else(|| {
        let alone = source(socket, first).map(|_| send_runs(socket, bytes, &envelopes[..1]));
        alone.filter(|sent| first.is_chosen || is_final(sent))
    })
}
