//! Socket options, gathered so that they can be set before a bind or a connect.

use core::time::Duration;

use crate::address::Address;
use crate::error::Result;
use crate::sys::{Descriptor, During, Platform, Setting, SocketKind};

/// The seconds of silence before a TCP socket first probes its peer.
const KEEP_ALIVE: u16 = 120;

/// Options for a socket. Accepted connections inherit their listener's.
///
/// An option that you do not set keeps the kernel's default, unless its method says otherwise.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct SocketOptions {
    no_delay: Option<bool>,
    keep_alive: Option<u16>,
    reuse_address: Option<bool>,
    reuse_port: Option<bool>,
    reset_on_close: Option<bool>,
    send_buffer: Option<usize>,
    receive_buffer: Option<usize>,
    pub(crate) backlog: Option<u32>,
}

impl SocketOptions {
    /// Makes a value in which no option is set.
    pub const fn new() -> Self {
        Self {
            no_delay: None,
            keep_alive: None,
            reuse_address: None,
            reuse_port: None,
            reset_on_close: None,
            send_buffer: None,
            receive_buffer: None,
            backlog: None,
        }
    }

    /// Sets `TCP_NODELAY`, which sends small writes without delay. It is on for a new TCP socket,
    /// since a loop gathers writes by itself.
    pub const fn no_delay(self, on: bool) -> Self {
        Self { no_delay: Some(on), ..self }
    }

    /// Sets `SO_KEEPALIVE`, which has the kernel probe a silent peer. It is on for TCP. The first
    /// probe comes after 2 minutes, and a peer that has vanished is given up after about 5.
    pub const fn keep_alive(self, on: bool) -> Self {
        Self { keep_alive: Some(if on { KEEP_ALIVE } else { 0 }), ..self }
    }

    /// Turns keep-alive on, with the first probe after `silence` and the others a sixth of that
    /// apart. The time is in whole seconds, from 1 to 32,767.
    pub const fn keep_alive_after(self, silence: Duration) -> Self {
        let seconds = match silence.as_secs() {
            0 => 1,
            seconds @ ..32_767 => seconds as u16,
            _ => 32_767,
        };
        Self { keep_alive: Some(seconds), ..self }
    }

    /// Sets `SO_REUSEADDR`. It is on for a new TCP listener, so that a server can restart at once.
    ///
    /// On macOS and FreeBSD the option would also let a listener take clients from another that is
    /// on the wildcard address. Such a bind is refused, as on Linux, unless you set this yourself.
    pub const fn reuse_address(self, on: bool) -> Self {
        Self { reuse_address: Some(on), ..self }
    }

    /// Sets `SO_REUSEPORT`, which lets several sockets bind one port. Only Linux shares connections
    /// among those listeners.
    pub const fn reuse_port(self, on: bool) -> Self {
        Self { reuse_port: Some(on), ..self }
    }

    /// Sets `SO_LINGER` with a time of zero, so that closing discards unsent output and resets the
    /// peer.
    ///
    /// It is for a bare [`Stream`](super::Stream). A loop, a runtime or a port sets it on each
    /// stream that it takes over, and clears it for a clean end. To reset one of those, abort it.
    ///
    /// ```
    /// /// The peer is to learn that its upload was refused, and not see a clean end.
    /// fn refuse(stream: bareloop::Stream) -> bareloop::Result<()> {
    ///     stream.set_options(bareloop::SocketOptions::new().reset_on_close(true))
    /// }
    /// ```
    pub const fn reset_on_close(self, on: bool) -> Self {
        Self { reset_on_close: Some(on), ..self }
    }

    /// Sets `SO_SNDBUF`, the size of the kernel's send buffer in bytes. The kernel may round it.
    pub const fn send_buffer(self, size: usize) -> Self {
        Self { send_buffer: Some(size), ..self }
    }

    /// Sets `SO_RCVBUF`, the size of the kernel's receive buffer in bytes. The kernel may round it.
    pub const fn receive_buffer(self, size: usize) -> Self {
        Self { receive_buffer: Some(size), ..self }
    }

    /// Sets how many connections may wait to be accepted. The default is 4096, or the kernel's
    /// limit.
    pub const fn backlog(self, connections: u32) -> Self {
        Self { backlog: Some(connections), ..self }
    }

    /// A new socket for `address`, with these options over the defaults.
    pub(crate) fn open<P: Platform>(
        mut self,
        platform: &P,
        address: &Address,
        kind: SocketKind,
    ) -> Result<P::Fd> {
        let is_tcp = kind == SocketKind::Stream && address.ip().is_some();
        self.no_delay = is_tcp.then_some(self.no_delay.unwrap_or(true));
        self.keep_alive = is_tcp.then_some(self.keep_alive.unwrap_or(KEEP_ALIVE));
        let socket = platform.socket(address, kind).during("open a socket")?;
        self.apply(&socket)?;
        Ok(socket)
    }

    pub(super) fn chooses_reuse(&self) -> bool {
        self.reuse_address.is_some()
    }

    pub(super) fn for_listener(self) -> Self {
        Self { reuse_address: self.reuse_address.or(Some(true)), ..self }
    }

    pub(crate) fn apply(&self, socket: &(impl Descriptor + ?Sized)) -> Result<()> {
        let settings = [
            self.no_delay.map(Setting::NoDelay),
            self.keep_alive.map(Setting::KeepAlive),
            self.reuse_address.map(Setting::ReuseAddress),
            self.reuse_port.map(Setting::ReusePort),
            self.reset_on_close.map(Setting::ResetOnClose),
            self.send_buffer.map(Setting::SendBuffer),
            self.receive_buffer.map(Setting::ReceiveBuffer),
        ];
        settings
            .into_iter()
            .flatten()
            .try_for_each(|setting| socket.set(setting))
            .during("set a socket option")
    }
}

/// Gives a TCP socket from elsewhere the default keep-alive, unless it probes within 5 minutes.
#[cfg(unix)]
pub(super) fn ensure_keep_alive(socket: &impl Descriptor) {
    if !matches!(socket.keep_alive(), Ok(1..=300)) {
        // A socket's kind is not checked, so this may not suit it.
        _ = socket.set(Setting::KeepAlive(KEEP_ALIVE));
    }
}

/// Gives a client its listener's keep-alive, which it lacks if it came before that was set.
pub(crate) fn pass_on_keep_alive(listener: &impl Descriptor, client: &impl Descriptor) {
    // This fails only if the client has gone, which its first read will say.
    _ = listener.keep_alive().and_then(|seconds| client.set(Setting::KeepAlive(seconds)));
}

/// Keeps a socket's two buffers within `bytes` together, unless that is zero.
pub(crate) fn limit_buffers(socket: &(impl Descriptor + ?Sized), bytes: u32) {
    if bytes > 0 {
        // Linux doubles each figure. This fails only if the peer has gone, which a read will say.
        _ = socket.set(Setting::SendBuffer(bytes as usize / 4));
        _ = socket.set(Setting::ReceiveLimit(bytes as usize / 4));
    }
}
