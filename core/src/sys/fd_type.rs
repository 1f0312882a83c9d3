//! The words for what a descriptor is, when it is not known to be a socket.

use super::readiness::Interest;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(unix), allow(dead_code))]
pub enum FdType {
    Tcp,
    UnixStream,
    /// A pipe's end, a terminal or a device, with the directions that it is open for.
    Polled(Interest),
    /// No poller will watch it, as with a regular file or `/dev/null`.
    Unpolled(Interest),
}
