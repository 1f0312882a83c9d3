//! Socket options.

use core::time::Duration;

use rustix::fd::OwnedFd;
use rustix::net::sockopt;

use super::calls::set_number;
use super::os::DIALECT;
use crate::sys::{Descriptor, Outcome, Setting};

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
        Setting::ReceiveLimit(size) => {
            let peer = || socket.peer_address().ok()?.ip();
            let is_local = peer().is_some_and(|peer| peer.ip().to_canonical().is_loopback());
            // One that has not had this limit from its listener uses loopback's own segments, which are so large
            // that a smaller buffer would drop each of them.
            let is_late =
                is_local && sockopt::socket_recv_buffer_size(socket)? > 2 * size.max(4096);
            sockopt::set_socket_recv_buffer_size(
                socket,
                if is_late { size.max(64 * 1024) } else { size },
            )
        }
        // `IPPROTO_TCP` and `TCP_MAXSEG`, on every supported kernel.
        Setting::MaxSegment(size) => set_number(socket, (6, 2), size.into()),
    }?)
}

/// Linux otherwise gives a socket every group that any socket of the host has joined. A kernel that
/// lacks an option, as Linux before 4.20 lacks the second, is left as it is.
pub(super) fn hear_only_own_groups(fd: &OwnedFd) {
    const IP_MULTICAST_ALL: (i32, i32) = (0, 49);
    const IPV6_MULTICAST_ALL: (i32, i32) = (41, 29);
    if !DIALECT.is_bsd() {
        _ = [IP_MULTICAST_ALL, IPV6_MULTICAST_ALL].map(|option| set_number(fd, option, 0));
    }
}
