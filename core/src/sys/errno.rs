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
    // Why a datagram was not sent. No kernel has these numbers, and `explain` has their words.
    pub(crate) const TOO_LARGE: Self = Self { kind: ErrorKind::InvalidInput, code: u16::MAX };
    pub(super) const MIXED_FAMILIES: Self = Self { code: u16::MAX - 1, ..Self::TOO_LARGE };
    pub(super) const BOUND_ELSEWHERE: Self = Self { code: u16::MAX - 2, ..Self::TOO_LARGE };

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

    /// As [`Self::during`], for a call that may send a datagram.
    #[cold]
    pub(crate) fn explain(self, call: &'static str) -> Error {
        Error::invalid(match self {
            Self::TOO_LARGE => {
                "the datagram is too large for its protocol, its link or the send buffer"
            }
            Self::MIXED_FAMILIES => {
                "a datagram's source and its peer must both be IPv4 or both be IPv6"
            }
            Self::BOUND_ELSEWHERE => {
                "the socket is bound to another address than the chosen source: bind it to a wildcard"
            }
            _ => return self.during(call),
        })
    }

    /// The error of a datagram that was not sent.
    pub(crate) fn unsent(self) -> Error {
        self.explain("send a datagram")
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
