//! The one table of where the kernels differ, before [`Dialect`] evens out what it can.
//!
//! Each row names the function, in FreeBSD's or XNU's source, that it was read from.

use super::config::Backend;
use crate::error::ErrorKind;
use crate::sys::dialect::Dialect;

pub(super) struct Quirks {
    pub(super) dialect: Dialect,

    /// A write to a failed stream reports the error, and clears it (`sosend`).
    pub(super) write_takes_error: bool,
    /// After a FIN, reads give the end even if a reset has followed (`soreceive`).
    pub(super) end_hides_reset: bool,
    /// Closing a TCP stream with unread input resets its peer (`tcp_disconnect`).
    pub(super) unread_input_resets_tcp: bool,
    /// The same, for a Unix stream (`unp_disconnect`).
    pub(super) unread_input_resets_unix: bool,
    /// The error of a write before the connection is made (`sosend`).
    pub(super) early_write: ErrorKind,
    /// `sendfile` checks for a connection before it looks at how the stream has ended (`sendfile`).
    pub(super) send_file_needs_peer: bool,
    /// A Unix stream still counts as connected when its peer has closed (`soshutdown`).
    pub(super) remembers_unix_peer: bool,
    /// A second shutdown succeeds (`soshutdownlock_final`).
    pub(super) shuts_down_twice: bool,
    /// A stream that has ended both ways answers `setsockopt` and `getpeername` (`sosetoptlock`).
    pub(super) answers_when_ended: bool,

    /// A connection that was reset in the backlog can be accepted (`tcp_usr_accept`).
    pub(super) accepts_after_reset: bool,
    /// A client stays in the backlog when `accept` finds no descriptor (`accept_nocancel`).
    pub(super) keeps_client_at_limit: bool,
    /// An accepted socket has its listener's zero linger, and not 120 s (`tcp_attach`).
    pub(super) passes_on_zero_linger: bool,
    /// It has its listener's time of keep-alive, and not two hours (`tcp_input`).
    pub(super) passes_on_keep_alive_time: bool,
    /// What a backlog of zero means (`solisten`).
    pub(super) backlog_of_zero: usize,
    /// The error of a Unix connect that meets a full backlog (`unp_connect`).
    pub(super) full_unix_backlog: ErrorKind,
    /// An IPv6 socket serves IPv4 too, unless it is told otherwise (`in_pcballoc`).
    pub(super) ipv6_serves_ipv4: bool,
    /// With `SO_REUSEADDR`, only the very same address is in use (`in_pcbbind`).
    pub(super) binds_overlap: bool,

    /// A larger buffer is refused, where Linux clamps it (`sbreserve`).
    pub(super) largest_buffer: usize,
    /// The send and receive buffers of a new UDP socket, if a datagram must fit in them
    /// (`udp_attach`).
    pub(super) datagram_buffers: Option<(usize, usize)>,
    /// A connected datagram socket takes an address with a datagram (`udp_output`).
    pub(super) sends_to_when_connected: bool,
    /// A socket that is bound to a multicast group can send (`udp_output`).
    pub(super) sends_from_group: bool,

    /// A wait looks at a one-shot's object again before it reports it (`kqueue_scan`).
    pub(super) rechecks_one_shot: bool,
    /// A pipe can be registered for writing when its other end is closed (`pipe_kqfilter`).
    pub(super) watches_broken_pipe: bool,
}

const LINUX: Quirks = Quirks {
    dialect: Dialect::Linux,
    write_takes_error: true,
    end_hides_reset: true,
    unread_input_resets_tcp: true,
    unread_input_resets_unix: true,
    early_write: ErrorKind::WouldBlock,
    send_file_needs_peer: false,
    remembers_unix_peer: true,
    shuts_down_twice: true,
    answers_when_ended: true,
    accepts_after_reset: true,
    keeps_client_at_limit: true,
    passes_on_zero_linger: true,
    passes_on_keep_alive_time: true,
    backlog_of_zero: 0,
    full_unix_backlog: ErrorKind::WouldBlock,
    ipv6_serves_ipv4: true,
    binds_overlap: false,
    largest_buffer: usize::MAX,
    datagram_buffers: None,
    sends_to_when_connected: true,
    sends_from_group: true,
    rechecks_one_shot: true,
    watches_broken_pipe: true,
};

/// What FreeBSD and macOS have in common.
const BSD: Quirks = Quirks {
    write_takes_error: false,
    end_hides_reset: false,
    unread_input_resets_unix: false,
    early_write: ErrorKind::NotConnected,
    remembers_unix_peer: false,
    passes_on_zero_linger: false,
    full_unix_backlog: ErrorKind::ConnectionRefused,
    binds_overlap: true,
    sends_to_when_connected: false,
    ..LINUX
};

const FREEBSD: Quirks = Quirks {
    dialect: Dialect::FreeBsd,
    unread_input_resets_tcp: false,
    accepts_after_reset: false,
    ipv6_serves_ipv4: false,
    largest_buffer: 1_864_135,
    datagram_buffers: Some((9216, 42_080)),
    rechecks_one_shot: false,
    watches_broken_pipe: false,
    ..BSD
};

const DARWIN: Quirks = Quirks {
    dialect: Dialect::Darwin,
    send_file_needs_peer: true,
    shuts_down_twice: false,
    answers_when_ended: false,
    keeps_client_at_limit: false,
    passes_on_keep_alive_time: false,
    backlog_of_zero: 128,
    largest_buffer: 7_456_540,
    datagram_buffers: Some((9216, 196_724)),
    sends_from_group: false,
    ..BSD
};

impl Backend {
    pub(super) const fn quirks(self) -> &'static Quirks {
        match self {
            Self::Epoll => &LINUX,
            Self::Kqueue => &FREEBSD,
            Self::Darwin => &DARWIN,
        }
    }
}
