//! The words in which a socket is made, set up and asked about.

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SocketKind {
    Stream,
    Datagram,
}

#[derive(Clone, Copy, Debug)]
pub enum Setting {
    NoDelay(bool),
    /// The seconds of silence before the first probe, or zero for no probes.
    KeepAlive(u16),
    ReuseAddress(bool),
    ReusePort(bool),
    /// `SO_LINGER` with a time of zero.
    ResetOnClose(bool),
    SendBuffer(usize),
    ReceiveBuffer(usize),
    /// As `ReceiveBuffer`, on a socket that may have agreed on its segments already.
    ReceiveLimit(usize),
    /// `TCP_MAXSEG`, which has to be set before the connection is made.
    MaxSegment(u16),
}

/// Who the other end of a Unix stream was when it connected or began to listen.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub struct Credentials {
    /// Its effective user id.
    pub user: u32,
    /// Its effective group id.
    pub group: u32,
    /// Its process id. Only Linux gives one, and not for a process outside this PID namespace.
    pub process: Option<u32>,
}
