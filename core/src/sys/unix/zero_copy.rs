//! `sendfile`, which each kernel spells differently, and Linux's `splice`.
//!
//! Neither has a flag against `SIGPIPE`, so they are used only in a process that ignores that
//! signal, as Rust's `main` arranges.

use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};

pub(super) fn splice(from: &OwnedFd, to: &OwnedFd, len: usize) -> Result<usize> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    if super::signals::ignores_sigpipe() {
        return rustix::pipe::splice(
            from,
            None,
            to,
            None,
            len,
            rustix::pipe::SpliceFlags::NONBLOCK,
        );
    }
    let _ = (from, to, len);
    Err(Errno::OPNOTSUPP)
}

pub(super) fn send_file(
    socket: &OwnedFd,
    file: &OwnedFd,
    offset: u64,
    len: usize,
) -> Result<usize> {
    // To the BSDs, a length of zero means the rest of the file.
    debug_assert!(len > 0);
    if super::signals::ignores_sigpipe() {
        call(socket, file, offset, len)
    } else {
        Err(Errno::OPNOTSUPP)
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn call(socket: &OwnedFd, file: &OwnedFd, mut offset: u64, len: usize) -> Result<usize> {
    rustix::fs::sendfile(socket, file, Some(&mut offset), len)
}

#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
#[expect(unsafe_code, reason = "rustix has `sendfile` only on Linux")]
fn call(socket: &OwnedFd, file: &OwnedFd, offset: u64, len: usize) -> Result<usize> {
    use core::ffi::{c_int, c_void};
    use core::ptr::null_mut;

    use rustix::fd::AsRawFd;

    let (socket, file, offset) = (socket.as_raw_fd(), file.as_raw_fd(), offset as i64);
    #[cfg(target_vendor = "apple")]
    let (status, sent) = {
        unsafe extern "C" {
            fn sendfile(
                file: c_int,
                socket: c_int,
                offset: i64,
                len: *mut i64,
                ends: *mut c_void,
                flags: c_int,
            ) -> c_int;
        }
        let mut len = len as i64;
        // SAFETY: both descriptors are open, and the call reads and writes one `off_t`.
        (unsafe { sendfile(file, socket, offset, &mut len, null_mut(), 0) }, len)
    };
    #[cfg(target_os = "freebsd")]
    let (status, sent) = {
        unsafe extern "C" {
            fn sendfile(
                file: c_int,
                socket: c_int,
                offset: i64,
                len: usize,
                ends: *mut c_void,
                sent: *mut i64,
                flags: c_int,
            ) -> c_int;
        }
        let mut sent = 0;
        // SAFETY: both descriptors are open, and the call writes one `off_t`.
        (unsafe { sendfile(file, socket, offset, len, null_mut(), &mut sent, 0) }, sent)
    };
    let failure = (status != 0).then(|| Errno::from_io_error(&std::io::Error::last_os_error()));
    match failure {
        None => Ok(sent as usize),
        // These kernels fail a call that has sent only a part.
        Some(Some(Errno::AGAIN | Errno::INTR)) if sent > 0 => Ok(sent as usize),
        Some(errno) => Err(errno.unwrap_or(Errno::INVAL)),
    }
}
