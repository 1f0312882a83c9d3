//! A descriptor with its status: how it comes in, and how it is closed.

use super::ending::{Output, Reason};
use super::kind::{IntoParts, Kind};
use super::status::Status;
use crate::error::ErrorKind;
use crate::net::{is_connected, pass_on_keep_alive};
use crate::sys::{Descriptor, Errno, Mark, Outcome, Platform, Setting};

/// A way to hold a descriptor. A loop owns its descriptors outright. A port's threads share
/// theirs, so that none is closed under a syscall.
pub trait Holder {
    fn descriptor(&self) -> Option<&impl Descriptor>;
}

impl<D: Descriptor> Holder for D {
    fn descriptor(&self) -> Option<&impl Descriptor> {
        Some(self)
    }
}

#[cfg(feature = "port")]
impl<D: Descriptor> Holder for Option<crate::sync::Pooled<D>> {
    fn descriptor(&self) -> Option<&impl Descriptor> {
        self.as_deref()
    }
}

/// Dropping this closes the descriptor. It resets a TCP peer too, unless the output has been
/// [concluded](Status::conclude) as whole. A Unix socket and a pipe have no reset.
pub struct Socket<F: Holder> {
    pub(crate) fd: F,
    pub(crate) status: Status,
}

impl<F: Holder> Socket<F> {
    pub(crate) fn new(fd: F, kind: Kind) -> Self {
        Self { fd, status: Status::new(kind) }
    }
}

impl<D: Descriptor> Socket<D> {
    pub(crate) fn adopt<P: Platform<Fd = D>>(source: impl IntoParts<P>) -> Self {
        let (is_wildcard, (fd, kind)) = (source.is_wildcard(), take_over(source));
        let mut socket = Self::new(fd, kind);
        socket.status.note_wildcard(is_wildcard);
        socket
    }

    /// Takes the next connection from this listener.
    pub(crate) fn accept(&self) -> Outcome<Self> {
        accept(&self.fd, self.status).map(|(fd, kind)| Self::new(fd, kind))
    }
}

/// Takes over a descriptor. From now on, closing it resets a TCP peer.
pub(crate) fn take_over<P: Platform>(source: impl IntoParts<P>) -> (P::Fd, Kind) {
    let (fd, kind) = source.into_parts();
    if matches!(kind, Kind::Tcp | Kind::TcpListener) {
        reset_on_close(&fd, true);
    }
    (fd, kind)
}

/// Takes the next connection from a listener that has been taken over. Most inherit all they need.
pub(crate) fn accept<D: Descriptor>(listener: &D, status: Status) -> Outcome<(D, Kind)> {
    let (fd, kind) = (listener.accept()?, status.kind.of_connections());
    let (is_foreign, is_early) = (status.kind == Kind::ForeignListener, status.has_early_clients());
    if kind == Kind::Tcp && (is_foreign || is_early) {
        reset_on_close(&fd, true);
    }
    if is_foreign && is_early {
        pass_on_keep_alive(listener, &fd);
    }
    Ok((fd, kind))
}

fn reset_on_close(fd: &(impl Descriptor + ?Sized), on: bool) {
    // This fails only on a connection that is gone already.
    _ = fd.set(Setting::ResetOnClose(on));
}

impl Status {
    /// [Decides the end](Output::conclude), and tells the kernel if it is to be clean.
    pub(crate) fn conclude(&mut self, fd: &(impl Descriptor + ?Sized), reason: Reason) -> bool {
        let (was_open, is_clean) = (self.output != Output::Ended, self.output.conclude(reason));
        // This cannot wait for the close: macOS takes no option once both directions have ended.
        if was_open && is_clean && self.kind == Kind::Tcp {
            reset_on_close(fd, false);
        }
        is_clean
    }
}

impl<F: Holder> Drop for Socket<F> {
    fn drop(&mut self) {
        // An abort may follow a clean end, and the stream's owner may have set the option too.
        if self.status.kind == Kind::Tcp && self.status.output != Output::Ended {
            self.fd.descriptor().into_iter().for_each(|fd| reset_on_close(fd, true));
        }
        if let Some(fd) = self.fd.descriptor().filter(|_| self.status.kind.is_stream()) {
            fd.mark(Mark::Closed { is_clean: self.status.output == Output::Ended });
        }
        // Even a socket may have come in as a `Pipe`.
        self.fd.descriptor().into_iter().for_each(Descriptor::restore_mode);
    }
}

/// How a connect has ended. The outer result is `WouldBlock` while it is under way. The inner one
/// is final, even for an error that would only delay a read or a write.
#[inline(always)]
pub(crate) fn check_connection(
    fd: &(impl Descriptor + ?Sized),
    kind: Kind,
) -> Outcome<Outcome<()>> {
    match is_connected(fd, kind == Kind::Tcp) {
        Ok(false) => Err(Errno::new(ErrorKind::WouldBlock)),
        ended => Ok(ended.map(drop)),
    }
}
