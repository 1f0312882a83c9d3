//! Linux's raw calls under the epoll poller.

use core::mem::offset_of;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::fd::{BorrowedFd, OwnedFd};
use rustix::io;
use rustix::ioctl::{Getter, Opcode, ioctl};
use rustix::net::{SendFlags, SocketAddrUnix, netdevice};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use static_assertions::{const_assert, const_assert_eq};

use crate::sys::dialect::Dialect;
use crate::sys::epoll::{Control, EDGE, Epoll, EpollCalls, ONE_SHOT};
use crate::sys::{Credentials, Event, Native, Outcome};
use crate::time::Instant;

pub(super) type Poller = Epoll<Native>;

pub(super) const DIALECT: Dialect = Dialect::Linux;

const_assert_eq!(Event::READABLE, EventFlags::IN.bits());
const_assert_eq!(Event::URGENT, EventFlags::PRI.bits());
const_assert_eq!(Event::WRITABLE, EventFlags::OUT.bits());
const_assert_eq!(Event::ERROR, EventFlags::ERR.bits());
const_assert_eq!(Event::HANG_UP, EventFlags::HUP.bits());
const_assert_eq!(Event::READ_CLOSED, EventFlags::RDHUP.bits());
const_assert_eq!(ONE_SHOT, EventFlags::ONESHOT.bits());
const_assert_eq!(EDGE, EventFlags::ET.bits());
const_assert_eq!(size_of::<Event>(), size_of::<epoll::Event>());
const_assert!(align_of::<Event>() >= align_of::<epoll::Event>());
const_assert_eq!(offset_of!(Event, bits), offset_of!(epoll::Event, flags));
const_assert_eq!(offset_of!(Event, token), offset_of!(epoll::Event, data));

pub(super) const MORE: SendFlags = SendFlags::MORE;

const IS_MIPS: bool = cfg!(any(target_arch = "mips", target_arch = "mips64"));
const ZERO: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };

/// rustix has no `preadv2` for Android.
#[cfg(target_os = "android")]
pub(super) fn read_cached_at(_: &OwnedFd, _: &mut [u8], _: u64) -> io::Result<usize> {
    Err(io::Errno::OPNOTSUPP)
}

#[cfg(target_os = "linux")]
pub(super) fn read_cached_at(fd: &OwnedFd, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    // To `preadv2`, an offset of -1 means the file's own position.
    let offset = offset.min(i64::MAX as u64);
    io::preadv2(fd, &mut [io::IoSliceMut::new(buffer)], offset, io::ReadWriteFlags::NOWAIT)
}

#[expect(unsafe_code, reason = "rustix has no call for `SIOCOUTQ`")]
pub(super) fn queued(fd: &OwnedFd) -> io::Result<usize> {
    const IS_BSD_STYLE: bool =
        cfg!(any(target_arch = "powerpc", target_arch = "powerpc64", target_arch = "sparc64"));
    const SIOCOUTQ: Opcode = if IS_MIPS {
        0x7472
    } else if IS_BSD_STYLE {
        0x4004_7473
    } else {
        0x5411
    };
    // SAFETY: this request writes one `int`, and changes nothing.
    Ok(unsafe { ioctl(fd, Getter::<SIOCOUTQ, core::ffi::c_int>::new()) }? as usize)
}

pub(super) fn unsent(fd: &OwnedFd) -> io::Result<usize> {
    let len = queued(fd)?;
    // Linux goes on counting the bytes that a reset has destroyed.
    let is_over = len > 0 && matches!(rustix::net::getpeername(fd), Err(io::Errno::NOTCONN));
    Ok(if is_over { 0 } else { len })
}

pub(super) fn open_child(child: Pid) -> io::Result<OwnedFd> {
    pidfd_open(child, PidfdFlags::empty())
}

pub(super) fn abstract_address(name: &[u8]) -> io::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(name)
}

pub(super) fn interface_index(socket: &OwnedFd, name: &str) -> io::Result<u32> {
    netdevice::name_to_index(socket, name)
}

pub(super) fn peer_credentials(fd: &OwnedFd) -> io::Result<Credentials> {
    let ids = super::calls::peer_ids(fd)?;
    Ok(Credentials { user: ids.uid, group: ids.gid, process: Some(ids.pid).filter(|id| *id != 0) })
}

impl EpollCalls for Native {
    const LEAVES_TIMERS: bool = true;

    fn epoll_create(&self) -> Outcome<OwnedFd> {
        Ok(epoll::create(epoll::CreateFlags::CLOEXEC)?)
    }

    fn epoll_ctl(epoll: &OwnedFd, fd: BorrowedFd<'_>, control: Control) -> Outcome<()> {
        Ok(match control {
            Control::Add { flags, data } => {
                epoll::add(epoll, fd, EventData::new_u64(data), EventFlags::from_bits_retain(flags))
            }
            Control::Modify { flags, data } => epoll::modify(
                epoll,
                fd,
                EventData::new_u64(data),
                EventFlags::from_bits_retain(flags),
            ),
            Control::Delete => epoll::delete(epoll, fd),
        }?)
    }

    #[inline]
    #[expect(unsafe_code, reason = "the kernel writes straight into the caller's events")]
    fn epoll_wait(epoll: &OwnedFd, events: &mut [Event], block: bool) -> Outcome<usize> {
        // SAFETY: the layouts are asserted to agree, and any bytes are a value of either type.
        let events = unsafe { &mut *(core::ptr::from_mut(events) as *mut [epoll::Event]) };
        Ok(epoll::wait(epoll, events, (!block).then_some(&ZERO))?)
    }

    fn eventfd(&self) -> Outcome<OwnedFd> {
        Ok(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)
    }

    fn timerfd_create(&self) -> Outcome<OwnedFd> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(time::timerfd_create(TimerfdClockId::Monotonic, flags)?)
    }

    fn timerfd_settime(timer: &OwnedFd, deadline: Option<Instant>) -> Outcome<()> {
        // A time of zero disarms.
        let nanos = deadline.map_or(0, |deadline| deadline.as_nanos().max(1));
        let it_value = Timespec {
            tv_sec: (nanos / 1_000_000_000) as _,
            tv_nsec: (nanos % 1_000_000_000) as _,
        };
        time::timerfd_settime(
            timer,
            TimerfdTimerFlags::ABSTIME,
            &Itimerspec { it_interval: ZERO, it_value },
        )?;
        Ok(())
    }
}
