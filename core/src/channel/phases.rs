//! The small state machines of a channel. Each moves only through its own `advance`.

/// How far a channel has come. It only ever moves to the right, or down.
///
/// ```text
///   Connecting ───── connected ─────► Open
///       │ close                         │ close
///       ▼                               ▼         settle: the output
///   ConnectingToClose ─ connected ─► Closing ─── is sent, then a FIN ──► Lingering
///
///   any of those ─── finish ───► Finished ─── seal ───► Sealed ─── release ───► vacant
/// ```
///
/// An accepted or adopted channel starts as `Open`, unless it has a transport, whose handshake
/// counts as connecting. `finish` follows when both directions have
/// ended, the linger is over, the socket's failure is reported, or the channel is aborted.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Life {
    Connecting,
    Open,
    /// Closed before it connected, with output that is still to be sent.
    ConnectingToClose,
    /// Its output drains, and its input is discarded.
    Closing,
    /// It [waits for the peer's end](crate::io::linger).
    Lingering,
    /// It makes no more syscalls, except to linger after a transport's alert.
    Finished,
    /// Its last completions are being called, and no more are taken.
    Sealed,
}

impl Life {
    pub(super) fn advance(&mut self, next: Self) {
        debug_assert!(next > *self, "a channel cannot go from {self:?} to {next:?}");
        *self = next;
    }

    pub(super) fn is_open(self) -> bool {
        self <= Self::Open
    }

    pub(super) fn is_connecting(self) -> bool {
        matches!(self, Self::Connecting | Self::ConnectingToClose)
    }

    pub(super) fn is_over(self) -> bool {
        self >= Self::Finished
    }
}

/// Whether more input can come. A pipeline may open it again, to have the end told once more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Input {
    Open,
    Ended,
}

impl Input {
    pub(super) fn advance(&mut self, next: Self, has_failed: bool) {
        debug_assert!(next == Self::Ended || !has_failed, "a failed socket has no more input");
        *self = next;
    }

    #[inline]
    pub(super) fn has_ended(self) -> bool {
        self == Self::Ended
    }
}

/// Whether it takes writes. It never goes back to an earlier variant.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Writes {
    Open,
    /// It is closed once it has had the messages that its groups owe it.
    Ending,
    /// Its output ends once that has drained.
    Closed,
    Aborted,
}

impl Writes {
    pub(super) fn advance(&mut self, next: Self) {
        debug_assert_ne!(next, Self::Open);
        *self = if next > *self { next } else { *self };
    }

    #[inline]
    pub(super) fn are_closed(self) -> bool {
        self >= Self::Closed
    }
}

/// Whether its handler should write more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Writability {
    Writable,
    Unwritable,
    /// It is unwritable only because of what others have written, and so is still read from.
    BehindForOthers,
}

impl Writability {
    /// Returns whether the handler is to be told.
    pub(super) fn advance(&mut self, next: Self) -> bool {
        debug_assert_ne!((*self, next), (Self::Writable, Self::BehindForOthers));
        core::mem::replace(self, next).is_writable() != next.is_writable()
    }

    #[inline]
    pub(super) fn is_writable(self) -> bool {
        self == Self::Writable
    }
}

/// Which of its two timers have come due: its handler's, and that of its pipeline's stages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Timer {
    Idle,
    Handlers,
    Stages,
    Both,
    /// The callback for the handler's is being made.
    Running,
}

/// What its handler last set its timer for, as far as the loop can tell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimerUse {
    /// The timeout that `open` began.
    Timeout,
    /// The answer to a request.
    Reply,
    /// The next part of a reply, or a heartbeat.
    Series,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum TimerEvent {
    HandlersIsDue,
    StagesIsDue,
    Cancelled,
    Called,
    Over,
}

impl Timer {
    pub(super) fn advance(&mut self, event: TimerEvent) {
        use TimerEvent::*;
        debug_assert!(self.is_due() || !matches!(event, Called), "no timer was due");
        *self = match (*self, event) {
            (Self::Stages | Self::Both, HandlersIsDue)
            | (Self::Handlers | Self::Both, StagesIsDue) => Self::Both,
            (_, HandlersIsDue) => Self::Handlers,
            (_, StagesIsDue) | (Self::Stages | Self::Both, Cancelled) => Self::Stages,
            (Self::Handlers | Self::Both, Called) => Self::Running,
            (_, Cancelled | Called | Over) => Self::Idle,
        };
    }

    #[inline]
    pub(super) fn is_due(self) -> bool {
        !matches!(self, Self::Idle | Self::Running)
    }
}
