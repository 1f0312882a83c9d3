//! How a stream ends.
//!
//! Invariant: a TCP stream has a linger of zero from when it is taken over, so the kernel resets its
//! peer however it comes to be closed, even by the death of the process. Only [`Output::conclude`]
//! grants a clean end, and only after that is the linger cleared. So a path that forgets the rule
//! cannot make a cut stream look whole.

use crate::error::{Error, ErrorKind};

pub(crate) const TORN: Error =
    Error::new(ErrorKind::Cancelled, "the output was left unfinished, so the peer has been reset");

pub(crate) const ENDED_EARLY: Error =
    Error::new(ErrorKind::UnexpectedEnd, "the input ended before the buffer was full");

/// How much the peer has been sent of what the stream's owner meant to send.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Output {
    /// Every write was taken in full.
    Whole,
    /// The last write is waiting or was taken in part, or the work that made it was cut short.
    Behind,
    /// A write that promised all of its bytes has stopped among them.
    Torn,
    /// The owner has failed, which no later write makes up for.
    Failed,
    /// The end is to be clean, and the peer may have seen it already.
    Ended,
}

/// Why a stream's output is to end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// Its owner asked for that with a call, and so has dealt with any write that fell short.
    Asked,
    /// Its owner dropped it without failing, or a shutdown found it idle.
    Unneeded,
    /// Its owner asked for a reset, which it gets even after a clean end was granted.
    Aborted,
    /// Anything else.
    Cut,
}

impl Output {
    /// What a send has come to, by whether it took the write's last byte and whether the write
    /// promised all of them.
    #[inline]
    pub(crate) fn after_write(is_complete: bool, promised_all: bool) -> Self {
        match (is_complete, promised_all) {
            (true, _) => Self::Whole,
            (false, true) => Self::Torn,
            (false, false) => Self::Behind,
        }
    }

    /// Notes how a write has fared. One that is taken in full makes up for those before it, since
    /// that is how a write is resumed.
    #[inline]
    pub(crate) fn note(&mut self, write: Self) {
        debug_assert_ne!(write, Self::Ended, "only `conclude` may grant a clean end");
        *self = if write == Self::Whole && *self < Self::Failed { write } else { write.max(*self) };
    }

    /// Decides the end, once no byte is left to hand to the kernel. Returns whether it is clean.
    pub(crate) fn conclude(&mut self, reason: Reason) -> bool {
        let is_clean = match *self {
            Self::Whole => matches!(reason, Reason::Asked | Reason::Unneeded),
            Self::Behind => reason == Reason::Asked,
            Self::Torn | Self::Failed => false,
            Self::Ended => reason != Reason::Aborted,
        };
        *self = if is_clean { Self::Ended } else { Self::Failed };
        is_clean
    }
}
