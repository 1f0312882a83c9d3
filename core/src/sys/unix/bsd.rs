//! The raw calls of macOS and FreeBSD under the kqueue poller.
#![expect(unsafe_code, reason = "`kevent`, which takes bare numbers, and calls that rustix lacks")]

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use core::time::Duration;

use rustix::event::kqueue::{self as raw, EventFilter, EventFlags, UserDefinedFlags, UserFlags};
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{self, FdFlags};
use rustix::net::{SendFlags, SocketAddrUnix};
use rustix::path::Arg;
use rustix::process::Pid;
use static_assertions::const_assert_eq;

use crate::sys::dialect::Dialect;
use crate::sys::kqueue::{self, Filter, Kevent, Kqueue, KqueueCalls, MAX_CHANGES};
use crate::sys::{Credentials, MAX_EVENTS, Native, Outcome};

pub(super) type Poller = Kqueue<Native>;

pub(super) const DIALECT: Dialect =
    if cfg!(target_vendor = "apple") { Dialect::Darwin } else { Dialect::FreeBsd };

const_assert_eq!(kqueue::ADD, EventFlags::ADD.bits());
const_assert_eq!(kqueue::DELETE, EventFlags::DELETE.bits());
const_assert_eq!(kqueue::ONE_SHOT, EventFlags::ONESHOT.bits());
const_assert_eq!(kqueue::CLEAR, EventFlags::CLEAR.bits());
const_assert_eq!(kqueue::RECEIPT, EventFlags::RECEIPT.bits());
const_assert_eq!(kqueue::ERROR, EventFlags::ERROR.bits());
const_assert_eq!(kqueue::EOF, EventFlags::EOF.bits());

/// These kernels have no `MSG_MORE`.
pub(super) const MORE: SendFlags = SendFlags::empty();

#[cfg(target_vendor = "apple")]
pub(super) fn unsent(fd: &OwnedFd) -> io::Result<usize> {
    unsafe extern "C" {
        fn getsockopt(fd: c_int, level: c_int, name: c_int, to: *mut c_int, len: *mut u32)
        -> c_int;
    }
    const SOL_SOCKET: c_int = 0xffff;
    const SO_NWRITE: c_int = 0x1024;
    let (mut unsent, mut len) = (0, size_of::<c_int>() as u32);
    // SAFETY: the call writes at most `len` bytes through the first pointer, and then `len`.
    match unsafe { getsockopt(fd.as_raw_fd(), SOL_SOCKET, SO_NWRITE, &mut unsent, &mut len) } {
        0 => Ok(unsent as usize),
        _ => Err(io::Errno::NOTSOCK),
    }
}

#[cfg(not(target_vendor = "apple"))]
pub(super) fn unsent(fd: &OwnedFd) -> io::Result<usize> {
    use rustix::ioctl::{Getter, Opcode, ioctl};

    const FIONWRITE: Opcode = 0x4004_6677;
    // SAFETY: this request writes one `int`, and changes nothing.
    unsafe { ioctl(fd, Getter::<FIONWRITE, c_int>::new()) }.map(|len| len as usize)
}

// rustix has neither on these systems, where libc is always linked.
unsafe extern "C" {
    fn if_nametoindex(name: *const c_char) -> u32;
    fn getpeereid(fd: c_int, user: *mut u32, group: *mut u32) -> c_int;
}

/// A kqueue of the child's own. Its one event is never collected, so it stays readable.
pub(super) fn open_child(child: Pid) -> io::Result<OwnedFd> {
    let kqueue = raw::kqueue()?;
    io::fcntl_setfd(&kqueue, FdFlags::CLOEXEC)?;
    let change = |filter, flags| {
        let (changes, mut none) = ([raw::Event::new(filter, flags, core::ptr::null_mut())], []);
        let none: &mut [raw::Event] = &mut none;
        // SAFETY: neither filter names a descriptor.
        unsafe { raw::kevent(&kqueue, &changes, none, Some(Duration::ZERO)) }.map(drop)
    };
    let user = |flags| EventFilter::User { ident: 0, flags, user_flags: UserDefinedFlags::new(0) };
    match change(EventFilter::Proc { pid: child, flags: raw::ProcessEvents::EXIT }, EventFlags::ADD)
    {
        // macOS cannot find a child that has ended, or is ending.
        Err(io::Errno::SRCH) => {
            change(user(UserFlags::empty()), EventFlags::ADD)?;
            change(user(UserFlags::TRIGGER), EventFlags::empty())?;
        }
        added => added?,
    }
    Ok(kqueue)
}

pub(super) fn abstract_address(_: &[u8]) -> io::Result<SocketAddrUnix> {
    Err(io::Errno::AFNOSUPPORT)
}

pub(super) fn interface_index(_: &OwnedFd, name: &str) -> io::Result<u32> {
    // SAFETY: the name is a C string that outlives the call.
    let index = name.into_with_c_str(|name| Ok(unsafe { if_nametoindex(name.as_ptr()) }))?;
    if index == 0 { Err(io::Errno::NODEV) } else { Ok(index) }
}

pub(super) fn peer_credentials(fd: &OwnedFd) -> io::Result<Credentials> {
    let (mut user, mut group) = (0, 0);
    // SAFETY: the call writes one 32-bit id through each pointer.
    match unsafe { getpeereid(fd.as_raw_fd(), &mut user, &mut group) } {
        0 => Ok(Credentials { user, group, process: None }),
        // The caller has ruled out its other errors.
        _ => Err(io::Errno::NOTCONN),
    }
}

fn to_raw(change: &Kevent) -> raw::Event {
    let user = |flags| EventFilter::User {
        ident: change.ident as _,
        flags,
        user_flags: UserDefinedFlags::new(0),
    };
    let filter = match change.filter {
        Filter::Read => EventFilter::Read(change.ident),
        Filter::Write => EventFilter::Write(change.ident),
        Filter::User => user(UserFlags::empty()),
        Filter::UserTrigger => user(UserFlags::TRIGGER),
    };
    let token = core::ptr::without_provenance_mut(change.token as usize);
    raw::Event::new(filter, EventFlags::from_bits_retain(change.flags), token)
}

fn from_raw(event: &raw::Event) -> Kevent {
    let (ident, filter) = match event.filter() {
        EventFilter::Read(fd) => (fd, Filter::Read),
        EventFilter::Write(fd) => (fd, Filter::Write),
        _ => (0, Filter::User),
    };
    let failed = event.flags().contains(EventFlags::ERROR) && event.data() != 0;
    let error = failed.then(|| io::Errno::from_raw_os_error(event.data() as i32).into());
    Kevent { ident, filter, flags: event.flags().bits(), token: event.udata().addr() as u64, error }
}

/// These kernels have no read that is sure not to block.
pub(super) fn read_cached_at(_: &OwnedFd, _: &mut [u8], _: u64) -> io::Result<usize> {
    Err(io::Errno::OPNOTSUPP)
}

impl KqueueCalls for Native {
    fn kqueue(&self) -> Outcome<OwnedFd> {
        let kqueue = raw::kqueue()?;
        io::fcntl_setfd(&kqueue, FdFlags::CLOEXEC)?;
        Ok(kqueue)
    }

    fn kevent(
        kqueue: &OwnedFd,
        changes: &[Kevent],
        capacity: usize,
        timeout: Option<Duration>,
        each: impl FnMut(Kevent),
    ) -> Outcome<()> {
        let blank =
            raw::Event::new(EventFilter::Read(0), EventFlags::empty(), core::ptr::null_mut());
        let mut list = [blank; MAX_CHANGES];
        for (entry, change) in list.iter_mut().zip(changes) {
            *entry = to_raw(change);
        }
        let mut buffer = [const { MaybeUninit::<raw::Event>::uninit() }; MAX_EVENTS];
        // SAFETY: a change that adds a filter names a descriptor that is borrowed for this call,
        // or whose owner withdraws the change before closing it. The kernel drops a descriptor's
        // filters at its close, and `udata` is never used as a pointer.
        let (events, _) = unsafe {
            raw::kevent(kqueue, &list[..changes.len()], &mut buffer[..capacity], timeout)
        }?;
        events.iter().map(from_raw).for_each(each);
        Ok(())
    }
}
