//! The file that a Unix socket leaves behind.
//!
//! Invariant: only a socket's file is removed, and only if no socket is bound to it.

use rustix::fs::{self, FileType, FlockOperation, Mode, OFlags};
use rustix::io::Errno as Raw;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};

use super::creation;
use crate::error::ErrorKind;
use crate::sys::{Errno, Outcome};

const LOCK_SUFFIX: &[u8] = b".bareloop-lock";

/// Whether no socket is bound to the file at `path`.
pub(super) fn is_stale(path: &[u8]) -> Outcome<bool> {
    // A datagram's connect reaches no listener's queue. A live stream socket answers it with
    // EPROTOTYPE, even if its backlog is full or it has yet to listen.
    let probe = creation::socket(AddressFamily::UNIX, SocketType::DGRAM)?;
    Ok(net::connect(&probe, &SocketAddrUnix::new(path)?) == Err(Raw::CONNREFUSED))
}

/// Calls `bind` in place of a stale file at `path`. Fails with `in_use` if there is no such file.
pub(super) fn replace(path: &[u8], in_use: Errno, bind: impl Fn() -> Outcome<()>) -> Outcome<()> {
    debug_assert_eq!(in_use.kind, ErrorKind::AddressInUse);
    let is_socket = |stat: fs::Stat| FileType::from_raw_mode(stat.st_mode).is_socket();
    let is_left = || Ok::<_, Errno>(fs::lstat(path).is_ok_and(is_socket) && is_stale(path)?);
    if !is_left()? {
        return Err(in_use);
    }
    // Two servers that start together would both find the file stale, and the second would remove
    // the first one's new file. So only the one that locks a file beside it goes on, where such a
    // file can be locked at all.
    let mut name = [0; 128 + LOCK_SUFFIX.len()];
    name.iter_mut().zip(path.iter().chain(LOCK_SUFFIX)).for_each(|(place, byte)| *place = *byte);
    let name = &name[..path.len() + LOCK_SUFFIX.len()];
    let flags = OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let lock = fs::open(name, flags | OFlags::RDWR, Mode::RUSR | Mode::WUSR);
    let locked = lock.as_ref().map(|fd| fs::flock(fd, FlockOperation::NonBlockingLockExclusive));
    if locked == Ok(Err(Raw::WOULDBLOCK)) {
        return Err(in_use);
    }
    let bound = is_left().and_then(|is_left| {
        is_left.then_some(()).ok_or(in_use)?;
        fs::unlink(path)?;
        bind()
    });
    // Whoever locks the old file or a new one from now on finds a live socket.
    _ = lock.map(|_| fs::unlink(name));
    bound
}
