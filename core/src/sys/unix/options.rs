//! Socket options.

use core::time::Duration;

use rustix::fd::OwnedFd;
use rustix::io;
use rustix::net::sockopt;

use crate::sys::{Outcome, Setting};

pub(super) fn set_option(socket: &OwnedFd, setting: Setting) -> Outcome<()> {
    Ok(match setting {
        Setting::NoDelay(on) => sockopt::set_tcp_nodelay(socket, on),
        Setting::KeepAlive(0) => sockopt::set_socket_keepalive(socket, false),
        Setting::KeepAlive(seconds) => {
            let time = |seconds: u16| Duration::from_secs(seconds.into());
            // Only TCP has the times. Kernels give up after 8 or 9 probes.
            _ = sockopt::set_tcp_keepidle(socket, time(seconds))
                .and_then(|()| sockopt::set_tcp_keepintvl(socket, time(seconds.div_ceil(6))));
            sockopt::set_socket_keepalive(socket, true)
        }
        Setting::ReuseAddress(on) => sockopt::set_socket_reuseaddr(socket, on),
        Setting::ReusePort(on) => sockopt::set_socket_reuseport(socket, on),
        Setting::ResetOnClose(on) => {
            sockopt::set_socket_linger(socket, on.then_some(Duration::ZERO))
        }
        Setting::SendBuffer(size) => sockopt::set_socket_send_buffer_size(socket, size),
        Setting::ReceiveBuffer(size) => sockopt::set_socket_recv_buffer_size(socket, size),
        // `IPPROTO_TCP` and `TCP_MAXSEG`, on every supported kernel.
        Setting::MaxSegment(size) => set_number(socket, (6, 2), size.into()),
    }?)
}

/// For an option that rustix has no call for.
#[cfg(feature = "std")]
#[expect(unsafe_code, reason = "a call of libc")]
pub(super) fn set_number(
    socket: &OwnedFd,
    (level, name): (i32, i32),
    value: i32,
) -> io::Result<()> {
    use rustix::fd::AsRawFd;

    let (fd, value) = (socket.as_raw_fd(), (&raw const value).cast());
    // SAFETY: the call reads four bytes of `value`.
    count_or_error(unsafe { libc::setsockopt(fd, level, name, value, 4) }).map(drop)
}

/// What a call of libc has returned.
#[cfg(feature = "std")]
pub(super) fn count_or_error(returned: i32) -> io::Result<usize> {
    let last = || io::Errno::from_io_error(&std::io::Error::last_os_error());
    usize::try_from(returned).map_err(|_| last().unwrap_or(io::Errno::INVAL))
}

#[cfg(not(feature = "std"))]
pub(super) fn set_number(_: &OwnedFd, _: (i32, i32), _: i32) -> io::Result<()> {
    Err(io::Errno::NOPROTOOPT)
}
