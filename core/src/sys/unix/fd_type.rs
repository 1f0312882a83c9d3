//! Finding out what a descriptor from elsewhere is.

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{self, FileType, OFlags};
use rustix::net::{self, AddressFamily, SocketType, sockopt};

use super::os;
use crate::sys::{Change, Errno, FdType, Interest, Native, Poller, Trigger, Watch};

const IS_EPOLL: bool = cfg!(any(target_os = "linux", target_os = "android"));

/// What cannot be found out is taken to be possible, so that a later call gives the real error.
pub(super) fn of(fd: &OwnedFd) -> FdType {
    let mode = fs::fcntl_getfl(fd).map_or(OFlags::RDWR, |flags| flags & OFlags::RWMODE);
    let access = Interest::new(mode != OFlags::WRONLY, mode != OFlags::RDONLY);
    match fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::Socket) if sockopt::socket_type(fd) == Ok(SocketType::STREAM) => {
            match net::getsockname(fd).map(|address| address.address_family()) {
                Ok(AddressFamily::INET | AddressFamily::INET6) => FdType::Tcp,
                _ => FdType::UnixStream,
            }
        }
        Ok(FileType::CharacterDevice) if is_refused_by_pollers(fd) => FdType::Unpolled(access),
        Ok(FileType::Fifo) if has_no_end_event(fd) => FdType::Unpolled(access),
        // epoll takes the few regular files that have events, such as a message queue, and refuses
        // the rest. kqueue takes them all, and then never reports a file's end.
        Ok(FileType::RegularFile) if IS_EPOLL && !is_refused_by_pollers(fd) => {
            FdType::Polled(access)
        }
        Ok(FileType::RegularFile | FileType::Directory | FileType::BlockDevice) => {
            FdType::Unpolled(access)
        }
        _ => FdType::Polled(access),
    }
}

/// macOS reports the end of a pipe, but not of a FIFO that has a name. Only that one is on a device.
fn has_no_end_event(fd: &OwnedFd) -> bool {
    cfg!(target_vendor = "apple") && fs::fstat(fd).is_ok_and(|stat| stat.st_dev != 0)
}

/// Only a device's driver knows, so a poller is opened to ask.
fn is_refused_by_pollers(fd: &OwnedFd) -> bool {
    let watch = Watch { token: 0, interest: Interest::READ, trigger: Trigger::Level };
    os::Poller::open(&Native).is_ok_and(|poller| {
        let added = os::Poller::control(poller.fd(), fd.as_fd(), Change::Add(watch));
        added.is_err_and(Errno::is_refusal)
    })
}
