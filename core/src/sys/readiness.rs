//! The words in which a poller is asked and answers.

use core::fmt;
use core::ops::BitOr;

use super::errno::Errno;
use crate::error::ErrorKind;
use crate::time::Instant;

/// The most events that one wait collects.
pub(crate) const MAX_EVENTS: usize = 256;

/// The waker's token. It and the timer's are never shown to users.
pub(crate) const WAKE_TOKEN: u64 = u64::MAX;
pub(super) const TIMER_TOKEN: u64 = u64::MAX - 1;

/// The directions to watch. Combine them with `|`.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Interest {
    read: bool,
    write: bool,
}

impl Interest {
    /// Watches for input, the end of input, or a connection to accept.
    pub const READ: Self = Self::new(true, false);
    /// Watches for room to write, or the end of a connection attempt.
    pub const WRITE: Self = Self::new(false, true);

    pub(crate) const NONE: Self = Self::new(false, false);
    pub(crate) const BOTH: Self = Self::new(true, true);

    pub(crate) const fn new(read: bool, write: bool) -> Self {
        Self { read, write }
    }

    /// Returns whether this includes [`Self::READ`].
    pub const fn has_read(self) -> bool {
        self.read
    }

    /// Returns whether this includes [`Self::WRITE`].
    ///
    /// ```
    /// use bareloop::Interest;
    ///
    /// assert!(Interest::WRITE.has_write() && !Interest::READ.has_write());
    /// ```
    pub const fn has_write(self) -> bool {
        self.write
    }
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::new(self.read || other.read, self.write || other.write)
    }
}

impl fmt::Debug for Interest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match (self.read, self.write) {
            (true, true) => "READ | WRITE",
            (true, false) => "READ",
            (false, true) => "WRITE",
            (false, false) => "NONE",
        })
    }
}

/// Says when a selector reports a descriptor that is ready.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Trigger {
    /// It is reported on every wait, for as long as it is ready.
    Level,
    /// It is reported once for each arrival. What is left unread is not reported again until more
    /// arrives.
    Edge,
    /// It is reported once, and then not in either direction until the registration is changed.
    OneShot,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Watch {
    pub(crate) token: u64,
    pub(crate) interest: Interest,
    pub(crate) trigger: Trigger,
}

impl Watch {
    /// The highest token that is not the poller's own.
    pub(crate) const MAX_TOKEN: u64 = TIMER_TOKEN - 1;
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Add(Watch),
    Modify(Watch),
    Remove,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Timeout {
    Now,
    /// Absolute, so that an interrupted wait does not start over.
    Until(Instant),
    Never,
}

/// What one wait found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Batch {
    pub(crate) len: usize,
    pub(crate) woken: bool,
}

/// Says what one descriptor is ready for. This is only a hint: the read or write may still fail
/// with `WouldBlock`.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
#[repr(C)]
#[cfg_attr(target_arch = "x86_64", repr(packed(4)))]
pub struct Event {
    pub(crate) bits: u32,
    pub(super) token: u64,
}

// The bits and the layout are epoll's, so Linux needs no translation.
impl Event {
    pub(crate) const READABLE: u32 = 0x1;
    pub(super) const URGENT: u32 = 0x2;
    pub(crate) const WRITABLE: u32 = 0x4;
    pub(super) const ERROR: u32 = 0x8;
    pub(super) const HANG_UP: u32 = 0x10;
    pub(super) const READ_CLOSED: u32 = 0x2000;
    const REFUSED: u32 = 0x1_0000;
    /// With `REFUSED`: the poller can never watch this kind of descriptor.
    const UNSUITED: u32 = 0x2_0000;
    /// With `REFUSED`, the top byte is the kernel's number for the error.
    const CODE_SHIFT: u32 = 24;

    /// The bits that report a failed registration.
    pub(super) fn refused_with(errno: Errno) -> u32 {
        let unsuited = if errno.kind == ErrorKind::OutOfMemory { 0 } else { Self::UNSUITED };
        Self::ERROR | Self::REFUSED | unsuited | u32::from(errno.code) << Self::CODE_SHIFT
    }

    /// An event for a callback that needs no token to know its descriptor.
    pub(crate) const fn untagged(bits: u32) -> Self {
        Self { bits, token: 0 }
    }

    /// Returns the token that the descriptor was registered with.
    #[inline]
    pub const fn token(&self) -> u64 {
        self.token
    }

    /// Returns whether a read would give bytes, the end of input or an error, without blocking.
    ///
    /// ```
    /// /// A read tells what has happened, whichever of these it is.
    /// fn should_read(event: bareloop::Event, interest: bareloop::Interest) -> bool {
    ///     interest.has_read() && (event.is_readable() || event.is_read_closed() || event.is_hang_up())
    /// }
    /// ```
    #[inline]
    pub const fn is_readable(&self) -> bool {
        self.bits & !Self::WRITABLE != 0
    }

    /// Returns whether a write would take bytes or give an error, without blocking.
    #[inline]
    pub const fn is_writable(&self) -> bool {
        self.bits & (Self::WRITABLE | Self::ERROR | Self::HANG_UP) != 0
    }

    /// Returns whether the input has ended. What arrived before the end can still be read.
    pub const fn is_read_closed(&self) -> bool {
        self.bits & (Self::READ_CLOSED | Self::HANG_UP) != 0
    }

    /// Returns whether output has nowhere to go, or an error is pending. The next read or write
    /// says which.
    ///
    /// epoll reports this whatever the interest. kqueue reports it only to [`Interest::WRITE`].
    pub const fn is_hang_up(&self) -> bool {
        self.bits & (Self::ERROR | Self::HANG_UP) != 0
    }

    /// Nothing but bytes to read and room to write: no end, no error, no urgent mark.
    #[inline]
    pub(crate) const fn is_plain(&self) -> bool {
        self.bits & !(Self::READABLE | Self::WRITABLE) == 0
    }

    /// [Plain](Self::is_plain) and readable.
    #[inline]
    pub(crate) const fn is_plain_input(&self) -> bool {
        self.bits & !Self::WRITABLE == Self::READABLE
    }

    /// Why an enqueued registration failed, if it did. No other event will come.
    pub(crate) const fn refusal(&self) -> Option<Errno> {
        let kind = match self.bits & (Self::REFUSED | Self::UNSUITED) {
            0 => return None,
            Self::REFUSED => ErrorKind::OutOfMemory,
            _ => ErrorKind::InvalidInput,
        };
        Some(Errno { kind, code: (self.bits >> Self::CODE_SHIFT) as u16 })
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Event")
            .field("token", &self.token())
            .field("readable", &self.is_readable())
            .field("writable", &self.is_writable())
            .field("read_closed", &self.is_read_closed())
            .field("hang_up", &self.is_hang_up())
            .finish()
    }
}
