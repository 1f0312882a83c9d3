//! How a call fails.

use crate::error::{Error, ErrorKind};

/// A failed call, small enough for a register.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Errno {
    pub(crate) kind: ErrorKind,
    /// The real kernel's number, or zero.
    pub(crate) code: u16,
}

impl Errno {
    /// A datagram is too large to be sent. No kernel has this number.
    pub(crate) const TOO_LARGE: Self = Self { kind: ErrorKind::InvalidInput, code: u16::MAX };

    pub(crate) const fn new(kind: ErrorKind) -> Self {
        Self { kind, code: 0 }
    }

    /// Loses the name of the call.
    pub(crate) fn of(error: Error) -> Self {
        Self { kind: error.kind(), code: error.raw_os_error().unwrap_or(0) as u16 }
    }

    /// Whether the kernel, a file system or a sandbox will not make this call, so that the work has
    /// to be done another way.
    pub(crate) fn is_refusal(self) -> bool {
        use ErrorKind::*;
        matches!(self.kind, Unsupported | InvalidInput | PermissionDenied)
    }

    pub(crate) const fn during(self, call: &'static str) -> Error {
        Error::call(self.kind, self.code, call)
    }
}

pub(crate) type Outcome<T> = Result<T, Errno>;

/// Names the call in which a failure happened.
pub(crate) trait During<T> {
    fn during(self, call: &'static str) -> Result<T, Error>;
}

impl<T> During<T> for Outcome<T> {
    fn during(self, call: &'static str) -> Result<T, Error> {
        self.map_err(|errno| errno.during(call))
    }
}
