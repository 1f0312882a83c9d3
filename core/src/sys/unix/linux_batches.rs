//! Linux's calls for several datagrams, and the types that they take.
//!
//! Each function's caller promises what the kernel's call of that name asks of its pointers.

#[cfg(not(target_arch = "riscv32"))]
use linux_raw_sys::general::__NR_recvmmsg as RECVMMSG;
#[cfg(target_arch = "riscv32")]
use linux_raw_sys::general::__NR_recvmmsg_time64 as RECVMMSG;
pub(in crate::sys::unix) use linux_raw_sys::general::iovec;
use linux_raw_sys::general::{__NR_recvmsg, __NR_sendmmsg, __NR_sendmsg};
pub(in crate::sys::unix) use linux_raw_sys::net::{
    IP_PKTINFO, IPV6_PKTINFO, IPV6_RECVPKTINFO, cmsghdr, mmsghdr, msghdr,
};
use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};

use super::call;

/// The most messages in one call.
pub(in crate::sys::unix) const BATCH: usize = 16;

pub(in crate::sys::unix) unsafe fn recvmmsg(
    socket: &OwnedFd,
    headers: &mut [mmsghdr],
) -> Result<usize> {
    // SAFETY: the caller's promise.
    unsafe { transfer((RECVMMSG, __NR_recvmsg), socket, headers) }
}

pub(in crate::sys::unix) unsafe fn sendmmsg(
    socket: &OwnedFd,
    headers: &mut [mmsghdr],
) -> Result<usize> {
    // SAFETY: the caller's promise.
    unsafe { transfer((__NR_sendmmsg, __NR_sendmsg), socket, headers) }
}

/// Makes the call for several messages or, if a sandbox refuses that, the call for the first alone.
unsafe fn transfer(
    (several, one): (u32, u32),
    socket: &OwnedFd,
    headers: &mut [mmsghdr],
) -> Result<usize> {
    // SAFETY: the caller's promise. The zeros are no flags and no timeout.
    unsafe {
        match call(several, socket, [headers.as_mut_ptr() as usize, headers.len(), 0, 0]) {
            Err(Errno::PERM | Errno::NOSYS) => {
                let first = &mut headers[0];
                first.msg_len = call(one, socket, [&raw mut first.msg_hdr as usize, 0, 0, 0])? as _;
                Ok(1)
            }
            count => count,
        }
    }
}
