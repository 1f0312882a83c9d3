//! The one error type. It is `Copy` and holds no heap data, so failing never allocates.

#[cfg_attr(not(feature = "std"), path = "error/no_std_io.rs")]
mod std_io;

use core::fmt;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = core::result::Result<T, E>;

pub(crate) const PANICKED: Error = Error::new(ErrorKind::Panicked, "a callback panicked");

/// The class of an [`Error`], the same on every platform.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call cannot finish now. Wait for readiness and try again.
    WouldBlock,
    /// A signal interrupted the call.
    Interrupted,
    /// The peer reset the connection.
    ConnectionReset,
    /// Nothing listens at the address.
    ConnectionRefused,
    /// The connection ended before it was accepted.
    ConnectionAborted,
    /// The other side can no longer receive.
    BrokenPipe,
    /// The socket has no peer.
    NotConnected,
    /// The peer's host or network cannot be reached.
    Unreachable,
    /// The time allowed has passed.
    TimedOut,
    /// Another socket holds the address.
    AddressInUse,
    /// The address does not belong to this host.
    AddressNotAvailable,
    /// The system forbids the operation.
    PermissionDenied,
    /// The process or the system has no free descriptor.
    DescriptorLimit,
    /// The kernel is short of memory, or the [`Memory`](crate::Memory) given to a loop is too
    /// small.
    OutOfMemory,
    /// What was to be added or started exists already.
    AlreadyExists,
    /// What was asked for, such as a file or a registration, does not exist.
    NotFound,
    /// An argument or a setting is out of range.
    InvalidInput,
    /// The platform cannot do this.
    Unsupported,
    /// A table, queue or buffer has reached its set size.
    Full,
    /// The loop has stopped, or the channel is closed.
    Closed,
    /// The operation was cancelled.
    Cancelled,
    /// The input ended too soon: before all the bytes that were asked for, or without the
    /// transport's mark of a clean end, such as TLS's `close_notify`.
    UnexpectedEnd,
    /// The call would wait for its own thread.
    Deadlock,
    /// A peer sent something that the protocol does not allow.
    InvalidData,
    /// A callback panicked.
    Panicked,
    /// Anything else, including errors made by [`Error::other`].
    Other,
}

impl ErrorKind {
    const fn text(self) -> &'static str {
        match self {
            Self::WouldBlock => "it would block",
            Self::Interrupted => "interrupted by a signal",
            Self::ConnectionReset => "connection reset by the peer",
            Self::ConnectionRefused => "connection refused",
            Self::ConnectionAborted => "connection aborted",
            Self::BrokenPipe => "broken pipe",
            Self::NotConnected => "not connected",
            Self::Unreachable => "host unreachable",
            Self::TimedOut => "timed out",
            Self::AddressInUse => "address already in use",
            Self::AddressNotAvailable => "address not available on this host",
            Self::PermissionDenied => "permission denied",
            Self::DescriptorLimit => "too many open files; raise `ulimit -n`",
            Self::OutOfMemory => "out of memory",
            Self::AlreadyExists => "already exists",
            Self::NotFound => "not found",
            Self::InvalidInput => "invalid argument",
            Self::Unsupported => "not supported",
            Self::UnexpectedEnd => "truncated",
            _ => "failed",
        }
    }
}

/// An error from this crate or from a handler. Its [kind](Self::kind) says what went wrong, and its
/// text says what was being done. It is `Copy`, and making one does not allocate.
///
/// ```
/// use bareloop::{Error, ErrorKind};
///
/// let error = Error::other("unknown command");
/// assert_eq!(error.kind(), ErrorKind::Other);
/// assert_eq!(error.to_string(), "unknown command");
/// ```
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Error {
    kind: ErrorKind,
    shape: Shape,
    number: u32,
    text: &'static str,
}

/// How `text` and `number` are to be read.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Shape {
    /// `text` is the whole message.
    Message,
    /// `text` names a call, and `number` is the kernel's code or zero.
    Call,
    /// `text` is a message, and `number` the value of the setting that it names.
    Limit,
    /// As `Call`, for a call of the user's own, whose failure says nothing about a channel's peer.
    #[allow(dead_code, reason = "only std has such an error")]
    Foreign,
}

impl Error {
    /// Makes an error of the given kind, with `message` as its whole text.
    pub const fn new(kind: ErrorKind, message: &'static str) -> Self {
        Self { kind, shape: Shape::Message, number: 0, text: message }
    }

    /// Makes an error of kind [`ErrorKind::Other`], for an application's own failures.
    pub const fn other(message: &'static str) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    pub(crate) const fn invalid(message: &'static str) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) const fn call(kind: ErrorKind, code: u16, call: &'static str) -> Self {
        Self { kind, shape: Shape::Call, number: code as u32, text: call }
    }

    /// `message` ends with the name of the setting, and `limit` is printed after it.
    pub(crate) const fn full(message: &'static str, limit: u32) -> Self {
        Self { kind: ErrorKind::Full, shape: Shape::Limit, number: limit, text: message }
    }

    /// As [`Self::full`], for input that is wrong at the given number.
    pub(crate) const fn numbered(message: &'static str, number: u32) -> Self {
        Self { kind: ErrorKind::InvalidInput, ..Self::full(message, number) }
    }

    /// As [`Self::full`], for a peer that has gone past a limit.
    pub(crate) const fn too_long(message: &'static str, limit: u32) -> Self {
        Self { kind: ErrorKind::InvalidData, ..Self::full(message, limit) }
    }

    /// It is put together field by field, which lets the compiler keep a result that holds it in registers.
    #[inline(always)]
    pub(crate) const fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Returns the class of this error.
    pub const fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the kernel's error number, if a real kernel reported this error.
    pub const fn raw_os_error(&self) -> Option<i32> {
        match self.shape {
            Shape::Call | Shape::Foreign if self.number != 0 => Some(self.number as i32),
            _ => None,
        }
    }

    /// Returns whether this error only says that the peer went away, which is routine for a server.
    pub const fn is_disconnect(&self) -> bool {
        use ErrorKind::*;
        matches!(self.shape, Shape::Call)
            && matches!(
                self.kind,
                ConnectionReset
                    | ConnectionAborted
                    | BrokenPipe
                    | NotConnected
                    | TimedOut
                    | UnexpectedEnd
            )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, after): (&[&str], _) = match self.shape {
            Shape::Message => return out.write_str(self.text),
            Shape::Limit => (&[self.text, " is "], Some("")),
            Shape::Call | Shape::Foreign if self.number == 0 => {
                (&[self.text, ": ", self.kind.text()], None)
            }
            Shape::Call => (&[self.text, ": ", self.kind.text(), " (os error "], Some(")")),
            Shape::Foreign => return self.describe_foreign(out),
        };
        before.iter().try_for_each(|text| out.write_str(text))?;
        after.map_or(Ok(()), |after| write!(out, "{}", self.number).and(out.write_str(after)))
    }
}

// `main` prints a returned error with `Debug`, so this leads with the readable text.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self} [{:?}]", self.kind)
    }
}

impl core::error::Error for Error {}

#[cfg(all(test, not(loom)))]
mod tests;
