//! Putting back the blocking mode of descriptors that were made non-blocking.
//!
//! The mode belongs to the open file, which a parent may share. So may two descriptors here, as
//! standard input and output often do.
//!
//! Invariant: a noted descriptor is open, and its open file stays non-blocking until the last
//! descriptor that was noted for it is released, or the process exits.

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{self, OFlags};
use rustix::io::{Result, ioctl_fionbio};

const MAX_NOTED: usize = 256;

#[derive(Clone, Copy)]
struct Noted {
    number: i32,
    /// Its device, its inode and its access mode.
    file: (u64, u64, OFlags),
    /// The same for descriptors that share an open file.
    group: u32,
    /// A forked child has this table too, and must leave its parent's descriptors as they are.
    process: i32,
}

struct Modes {
    noted: [Option<Noted>; MAX_NOTED],
    /// No place from here on has ever been used.
    reach: usize,
    groups: u32,
}

impl Modes {
    const EMPTY: Self = Self { noted: [None; _], reach: 0, groups: 0 };

    fn used(&mut self) -> &mut [Option<Noted>] {
        &mut self.noted[..self.reach]
    }

    fn with<R>(action: impl FnOnce(&mut Self) -> R) -> R {
        #[cfg(all(test, loom))]
        return action(&mut { Self::EMPTY });
        #[cfg(not(all(test, loom)))]
        {
            static MODES: crate::sync::Lock<Modes> = crate::sync::Lock::new(Modes::EMPTY);
            MODES.with(action)
        }
    }
}

fn this_process() -> i32 {
    rustix::process::getpid().as_raw_nonzero().get()
}

/// Makes `fd` non-blocking until it is [released](release). With a full table, that is for good.
#[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
pub(super) fn suspend(fd: &OwnedFd) -> Result<()> {
    #[cfg(feature = "std")]
    at_exit::arrange();
    let stat = fs::fstat(fd)?;
    Modes::with(|modes| {
        let flags = fs::fcntl_getfl(fd)?;
        let file = (stat.st_dev as u64, stat.st_ino as u64, flags & OFlags::RWMODE);
        let group = if flags.contains(OFlags::NONBLOCK) {
            // Either its owner made it so, or this table did for another descriptor.
            modes.used().iter().flatten().find(|other| other.file == file).map(|other| other.group)
        } else {
            ioctl_fionbio(fd, true)?;
            modes.groups = modes.groups.wrapping_add(1);
            Some(modes.groups)
        };
        if let Some((group, index)) = group.zip(modes.noted.iter().position(Option::is_none)) {
            let (number, process) = (fd.as_raw_fd(), this_process());
            modes.noted[index] = Some(Noted { number, file, group, process });
            modes.reach = modes.reach.max(index + 1);
        }
        Ok(())
    })
}

/// To be called before `fd` is closed or given away.
pub(super) fn release(fd: &OwnedFd) {
    let _is_blocking = Modes::with(|modes| {
        let is_it = |noted: &mut Noted| noted.number == fd.as_raw_fd();
        let own = modes.used().iter_mut().find_map(|place| place.take_if(is_it));
        own.is_some_and(|own| {
            modes.used().iter().flatten().all(|other| other.group != own.group)
                && own.process == this_process()
                && ioctl_fionbio(fd, false).is_ok()
        })
    });
    #[cfg(all(target_vendor = "apple", feature = "std"))]
    if _is_blocking {
        hold_until_read(fd);
    }
}

/// On macOS, the last close of a terminal's slave discards its unread output, and in blocking mode
/// first waits 0.6 s for a reader. So a thread holds such a slave open while its output is read, and
/// the caller's close is not the last.
#[cfg(all(target_vendor = "apple", feature = "std"))]
#[expect(unsafe_code, reason = "rustix has no call for these requests")]
fn hold_until_read(fd: &OwnedFd) {
    use core::time::Duration;

    use rustix::ioctl::{Getter, Opcode, ioctl};

    const TIOCOUTQ: Opcode = 0x4004_7473;
    const TIOCPTYGNAME: Opcode = 0x4080_7453;
    // SAFETY: this request writes one `int`, and changes nothing.
    let has_output =
        |fd: &OwnedFd| unsafe { ioctl(fd, Getter::<TIOCOUTQ, i32>::new()) }.is_ok_and(|it| it > 0);
    // SAFETY: this one writes 128 bytes. Only a master answers it.
    let is_master = || unsafe { ioctl(fd, Getter::<TIOCPTYGNAME, [u8; 128]>::new()) }.is_ok();
    if rustix::termios::isatty(fd)
        && has_output(fd)
        && !is_master()
        && let Ok(held) = fd.try_clone()
    {
        _ = std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
            // Thirty seconds, as for any stalled peer.
            for _ in (0..3000).take_while(|_| has_output(&held)) {
                std::thread::sleep(Duration::from_millis(10));
            }
        });
    }
}

/// `std::process::exit` drops nothing, and neither does the end of `main` for other threads.
#[cfg(feature = "std")]
#[expect(unsafe_code, reason = "descriptors that are known by number")]
mod at_exit {
    use super::*;
    use crate::sys::unix::exit;

    pub(super) fn arrange() {
        static ARRANGED: std::sync::Once = std::sync::Once::new();
        ARRANGED.call_once(|| exit::register(release_all));
    }

    extern "C" fn release_all() {
        Modes::with(|modes| {
            for noted in modes.used().iter().flatten().filter(|it| it.process == this_process()) {
                // SAFETY: the module's invariant, and a release would have to wait for the lock.
                let fd = unsafe { rustix::fd::BorrowedFd::borrow_raw(noted.number) };
                _ = ioctl_fionbio(fd, false);
            }
        })
    }
}
