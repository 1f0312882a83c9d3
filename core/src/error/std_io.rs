//! Conversions to and from std's I/O error, and printing.

use core::fmt::{self, Display};

use super::{Error, ErrorKind, Shape};

/// The kinds that std has too.
const IO_KINDS: [(ErrorKind, std::io::ErrorKind); 20] = {
    use std::io::ErrorKind as Io;
    [
        (ErrorKind::WouldBlock, Io::WouldBlock),
        (ErrorKind::Interrupted, Io::Interrupted),
        (ErrorKind::ConnectionReset, Io::ConnectionReset),
        (ErrorKind::ConnectionRefused, Io::ConnectionRefused),
        (ErrorKind::ConnectionAborted, Io::ConnectionAborted),
        (ErrorKind::BrokenPipe, Io::BrokenPipe),
        (ErrorKind::NotConnected, Io::NotConnected),
        (ErrorKind::Unreachable, Io::HostUnreachable),
        (ErrorKind::TimedOut, Io::TimedOut),
        (ErrorKind::AddressInUse, Io::AddrInUse),
        (ErrorKind::AddressNotAvailable, Io::AddrNotAvailable),
        (ErrorKind::PermissionDenied, Io::PermissionDenied),
        (ErrorKind::OutOfMemory, Io::OutOfMemory),
        (ErrorKind::AlreadyExists, Io::AlreadyExists),
        (ErrorKind::NotFound, Io::NotFound),
        (ErrorKind::InvalidInput, Io::InvalidInput),
        (ErrorKind::Unsupported, Io::Unsupported),
        (ErrorKind::UnexpectedEnd, Io::UnexpectedEof),
        (ErrorKind::Deadlock, Io::Deadlock),
        (ErrorKind::InvalidData, Io::InvalidData),
    ]
};

impl Error {
    /// Writes a line to standard error.
    pub(crate) fn print(self) {
        std::eprintln!("bareloop: {self}");
    }

    pub(super) fn describe_foreign(self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        std::io::Error::from_raw_os_error(self.number as i32).fmt(out)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        let pair = IO_KINDS.iter().find(|pair| pair.0 == error.kind);
        Self::new(pair.map_or(std::io::ErrorKind::Other, |pair| pair.1), error)
    }
}

/// Keeps the kind and the kernel's number. Any other message is on the heap, and is lost. The
/// result is never a [disconnect](Error::is_disconnect), unless it began as an [`Error`] that was.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let pair = IO_KINDS.iter().find(|pair| pair.1 == error.kind());
        let foreign = Self {
            kind: pair.map_or(ErrorKind::Other, |pair| pair.0),
            shape: Shape::Foreign,
            number: error.raw_os_error().unwrap_or(0) as u32,
            text: "I/O",
        };
        error.get_ref().and_then(|inner| inner.downcast_ref()).copied().unwrap_or(foreign)
    }
}
