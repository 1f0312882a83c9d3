//! What the senders of a file's range know of it.

use crate::error::{Error, ErrorKind};
use crate::sys::Errno;

// No kernel has these numbers.
pub(crate) const SHRANK: Errno = Errno { kind: ErrorKind::Other, code: u16::MAX };
pub(crate) const NO_POOL: Errno = Errno { kind: ErrorKind::Other, code: u16::MAX - 1 };

/// The error for a failure that only an excerpt can have.
pub(crate) fn explain(errno: Errno) -> Option<Error> {
    match errno {
        SHRANK => Some(Error::other("a file ended before the range that was being sent")),
        NO_POOL => Some(Error::other("a file's pool was shut down while the file was being sent")),
        _ => None,
    }
}
