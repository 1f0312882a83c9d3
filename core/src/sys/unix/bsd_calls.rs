//! The socket calls that rustix lacks, through libc, in the shape of Linux's.
//!
//! Each function's caller promises what `recvmsg` or `sendmsg` asks of its pointers.
#![expect(unsafe_code, reason = "calls of libc")]

#[cfg(target_vendor = "apple")]
pub(super) use libc::IP_PKTINFO;
#[cfg(target_os = "freebsd")]
pub(super) use libc::IP_RECVDSTADDR as IP_PKTINFO;
pub(super) use libc::{IPV6_PKTINFO, IPV6_RECVPKTINFO, cmsghdr, iovec, msghdr};
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};

/// The most messages in one call.
pub(super) const BATCH: usize = 1;

#[expect(non_camel_case_types, reason = "Linux's name")]
pub(super) struct mmsghdr {
    pub(super) msg_hdr: msghdr,
    pub(super) msg_len: u32,
}

pub(super) unsafe fn recvmmsg(socket: &OwnedFd, headers: &mut [mmsghdr]) -> Result<usize> {
    // SAFETY: the caller's promise.
    let len = checked(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut headers[0].msg_hdr, 0) })?;
    headers[0].msg_len = len as u32;
    Ok(1)
}

pub(super) unsafe fn sendmmsg(socket: &OwnedFd, headers: &mut [mmsghdr]) -> Result<usize> {
    // SAFETY: the caller's promise.
    checked(unsafe { libc::sendmsg(socket.as_raw_fd(), &headers[0].msg_hdr, 0) }).map(|_| 1)
}

/// Sets an option whose value is an `int`.
pub(super) fn set_number(socket: &OwnedFd, (level, name): (i32, i32), value: i32) -> Result<()> {
    let (fd, value) = (socket.as_raw_fd(), (&raw const value).cast());
    // SAFETY: the call reads four bytes of `value`.
    checked(unsafe { libc::setsockopt(fd, level, name, value, 4) } as isize).map(drop)
}

fn checked(returned: isize) -> Result<usize> {
    // SAFETY: the pointer is to this thread's `errno`.
    usize::try_from(returned).map_err(|_| Errno::from_raw_os_error(unsafe { *libc::__error() }))
}
