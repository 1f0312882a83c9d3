//! What is known about one descriptor without asking the kernel.
//!
//! Under edge triggering the kernel says that a descriptor is ready only once, so this is the only
//! record of it. Invariant: a direction is marked as not ready only when an event is sure to follow.

use super::ending::Output;
use super::kind::{Direction, Kind};
use crate::error::ErrorKind;
use crate::sys::{Descriptor, Errno, Event, Outcome};

// These two are for reading. `Direction::shift` moves them to their place for writing.
const READY: u8 = Event::READABLE as u8;
/// The kernel is short of something, and no event will say when that ends.
const STARVED: u8 = 1 << 1;
const WRITABLE: u8 = READY << Direction::Write.shift();
/// A short read proves nothing, so reading goes on until `WouldBlock`. A listener has this until its
/// backlog has first been found empty.
const MUST_DRAIN: u8 = 1 << 4;
/// There may be an error that no read will collect.
const HUNG_UP: u8 = 1 << 5;
const HAS_TRANSPORT: u8 = 1 << 6;
/// A datagram socket that is bound to a wildcard address, and so can choose each source.
const IS_WILDCARD: u8 = 1 << 7;

impl Direction {
    const fn shift(self) -> u8 {
        self as u8 * 2
    }
}

/// What a failed call means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FailureClass {
    /// Make the call again when the direction is ready, which it may still be.
    Passing,
    /// The direction is starved. The caller must tell its table, which plans the retry.
    Shortage,
    Fatal,
}

/// Whether a call on a stream that has failed in this way is to be made again.
pub(crate) fn is_delay(errno: Errno) -> bool {
    matches!(errno.kind, ErrorKind::WouldBlock | ErrorKind::Interrupted | ErrorKind::OutOfMemory)
}

/// How far a transport has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    /// Its socket has yet to connect.
    Waiting,
    Handshake,
    Open,
    /// It has been told of a clean end.
    Finished,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub(crate) kind: Kind,
    pub(crate) output: Output,
    bits: u8,
}

impl Status {
    /// It starts as writable. Registering reports any input that is there already.
    pub(super) fn new(kind: Kind) -> Self {
        // A read of a Unix socket also stops short where descriptors or credentials were sent.
        let drain = if kind == Kind::Tcp { 0 } else { MUST_DRAIN };
        let ready = if !kind.is_polled() && kind.is_open_for(Direction::Read) { READY } else { 0 };
        Self { kind, output: Output::Whole, bits: WRITABLE | ready | drain }
    }

    /// This status, for a new descriptor that takes the place of the one that `old` was for. What
    /// the owner has done stays, and what the kernel has said goes.
    pub(super) fn succeeding(self, old: Self) -> Self {
        Self { output: old.output, bits: self.bits | old.bits & HAS_TRANSPORT, ..self }
    }

    /// Whether a call in this direction is worth making.
    #[inline]
    pub(crate) fn is_ready(self, direction: Direction) -> bool {
        self.bits >> direction.shift() & (READY | STARVED) == READY
    }

    /// Whether only an event can make this direction ready.
    pub(crate) fn awaits_event(self, direction: Direction) -> bool {
        self.bits >> direction.shift() & READY == 0
    }

    #[inline]
    pub(crate) fn set_ready(&mut self, direction: Direction, is_ready: bool) {
        let bit = READY << direction.shift();
        self.bits = if is_ready { self.bits | bit } else { self.bits & !bit };
    }

    /// Whether nothing has happened to it: it can be written to, and has nothing to be read.
    pub(crate) fn is_calm(self) -> bool {
        self.bits & !(MUST_DRAIN | IS_WILDCARD) == WRITABLE
    }

    #[inline]
    pub(crate) fn has_transport(self) -> bool {
        self.bits & HAS_TRANSPORT != 0
    }

    pub(crate) fn note_transport(&mut self) {
        self.bits |= HAS_TRANSPORT;
    }

    pub(super) fn is_wildcard(self) -> bool {
        self.bits & IS_WILDCARD != 0
    }

    pub(super) fn note_wildcard(&mut self, is_wildcard: bool) {
        self.bits |= if is_wildcard { IS_WILDCARD } else { 0 };
    }

    /// Whether a listener may have clients that came before its options were set.
    pub(super) fn has_early_clients(self) -> bool {
        self.bits & MUST_DRAIN != 0
    }

    pub(crate) fn is_hung_up(self) -> bool {
        self.bits & HUNG_UP != 0
    }

    /// Whether a hang-up has left an error that no read may come to collect. For a pipe that can be
    /// read, a hang-up is only the end of its input.
    pub(crate) fn may_have_error(self) -> bool {
        self.is_hung_up() && !(self.kind.is_pipe() && self.kind.is_open_for(Direction::Read))
    }

    /// Collects the error of [`Self::may_have_error`].
    pub(crate) fn take_error(&mut self, fd: &(impl Descriptor + ?Sized)) -> Outcome<()> {
        self.bits &= !HUNG_UP;
        if self.kind.is_pipe() { Err(Errno::new(ErrorKind::BrokenPipe)) } else { fd.take_error() }
    }

    /// From now on, only `WouldBlock` shows that there is no more input.
    pub(crate) fn distrust_short_reads(&mut self) {
        self.bits |= MUST_DRAIN;
    }

    #[inline(always)]
    pub(super) fn notice(&mut self, event: Event) {
        if event.is_plain_input() {
            const { assert!(WRITABLE == Event::WRITABLE as u8) };
            return self.bits |= event.bits as u8;
        }
        core::hint::cold_path();
        self.bits |= u8::from(event.is_readable()) | if event.is_writable() { WRITABLE } else { 0 };
        if !event.is_plain() {
            // The end, the error or the urgent mark has had its edge, and lies behind the bytes.
            let is_hang_up = match self.kind {
                _ if !self.kind.is_pipe() => event.is_hang_up(),
                // kqueue tells a writer of its reader's end through either filter.
                Kind::PipeWriter => event.is_hang_up() || event.is_read_closed(),
                // A device's error may pass.
                _ => event.is_hang_up() && event.is_read_closed(),
            };
            self.bits |= MUST_DRAIN | if is_hang_up { HUNG_UP } else { 0 };
        }
    }

    /// Whether a read of `len` bytes, where `wanted` were asked for, has left the socket empty.
    #[inline]
    pub(crate) fn is_drained_by(self, len: usize, wanted: usize) -> bool {
        0 < len && len < wanted && self.bits & MUST_DRAIN == 0
    }

    /// Saves the read that would only give `WouldBlock`, where that is safe.
    #[inline]
    pub(crate) fn note_read(&mut self, len: usize, wanted: usize) {
        if self.is_drained_by(len, wanted) {
            self.set_ready(Direction::Read, false);
        }
    }

    /// Notes a failed call, and says what it means.
    #[inline(never)]
    pub(crate) fn note_failure(&mut self, direction: Direction, errno: Errno) -> FailureClass {
        use ErrorKind::*;
        let has_events = self.kind.is_polled() || !self.kind.is_open_for(direction);
        match (errno.kind, self.kind.is_listener()) {
            (WouldBlock, true) => self.bits &= !(READY | MUST_DRAIN),
            // Only this promises an event. A short write does not.
            (WouldBlock, _) if has_events => self.set_ready(direction, false),
            // On a listener, the last two are a client that left before it was accepted.
            (Interrupted, _) | (ConnectionAborted | ConnectionReset, true) => {}
            (InvalidInput | Unsupported, true) => return FailureClass::Fatal,
            // Any other error of an accept belongs to the machine, as at the descriptor limit.
            (OutOfMemory | WouldBlock, _) | (_, true) => {
                self.bits |= STARVED << direction.shift();
                return FailureClass::Shortage;
            }
            _ => return FailureClass::Fatal,
        }
        FailureClass::Passing
    }

    pub(crate) fn is_starved(self) -> bool {
        self.bits & (STARVED | STARVED << Direction::Write.shift()) != 0
    }

    pub(crate) fn end_starvation(&mut self) {
        self.bits &= !(STARVED | STARVED << Direction::Write.shift());
    }

    /// A copy for a thread that makes calls in one direction while others may bring events.
    ///
    /// The direction's readiness goes with the copy, so an event that comes meanwhile is not lost.
    pub(crate) fn lend(&mut self, direction: Direction) -> Self {
        let (mut copy, bit) = (*self, READY << direction.shift());
        // A direction that is starved keeps its readiness, for when it is fed.
        let kept = if self.bits & STARVED << direction.shift() != 0 { bit } else { 0 };
        copy.end_starvation();
        copy.bits &= !kept;
        self.bits &= !bit | kept;
        copy
    }

    /// Takes in what the copy from [`Self::lend`] has learned.
    pub(crate) fn take_back(&mut self, direction: Direction, copy: Self) {
        self.bits |= copy.bits & (READY | STARVED) << direction.shift();
        if direction == Direction::Read && self.kind.is_listener() {
            self.bits &= copy.bits | !MUST_DRAIN;
        } else if direction == Direction::Write && copy.output < Output::Ended {
            self.output.note(copy.output);
        }
    }
}
