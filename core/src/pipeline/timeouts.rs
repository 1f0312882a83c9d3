//! Stages that pass everything on, and act when nothing happens.
//!
//! A message only moves a deadline later, which touches no timer.

use core::time::Duration;

use super::stage::{Inbound, Message, Next, Notice};
use crate::channel::Channel;
use crate::error::{Error, ErrorKind, Result};
use crate::time::{Instant, nanos};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Countdown {
    Stopped,
    /// It starts when the callback ends, so many messages in one read cost one look at the clock.
    Starting,
    Until(Instant),
}

impl Countdown {
    #[inline]
    fn deadline(&mut self, time: Duration, channel: &Channel<'_>) -> Option<Instant> {
        let deadline = match *self {
            Self::Stopped => return None,
            Self::Starting => channel.now() + time,
            Self::Until(deadline) => deadline,
        };
        *self = Self::Until(deadline);
        Some(deadline)
    }
}

/// A stage that sends [`Notice::Idle`] whenever nothing has been read or written for a given time.
///
/// A peer that is still taking its output is not idle, however slowly it reads. Nor is one that
/// waits for the server: while the channel is paused, or work that it has started is under way. A
/// [handle](Channel::handle) or another channel may never answer, and so counts as such work only for 30 s.
/// A handle from `open` and a timer that repeats do not count, since they may be for notices or heartbeats.
///
/// A later stage can take the notice, for example to send a heartbeat. Otherwise the channel is
/// closed. The same time limits a channel that is closing for any reason: it is reset if its peer
/// takes nothing for that long.
#[derive(Debug)]
pub struct IdleTimeout {
    nanos: u64,
    countdown: Countdown,
    /// How much output the kernel held at the last look.
    unsent: usize,
    /// The server kept the peer waiting at the last look, so part of this period was not the peer's.
    was_held: bool,
}

impl IdleTimeout {
    /// Makes a stage that allows `time` of idleness, counted from when the channel opens.
    pub const fn new(time: Duration) -> Self {
        Self { nanos: nanos(time), countdown: Countdown::Stopped, unsent: 0, was_held: false }
    }

    const fn time(&self) -> Duration {
        Duration::from_nanos(self.nanos)
    }
}

impl<M: Message + ?Sized, W: Message + ?Sized> Inbound<M, W> for IdleTimeout {
    type Out = M;
    const IS_TIMEOUT: bool = true;
    const IS_TRANSPARENT: bool = true;

    #[inline]
    fn read<'c>(&mut self, message: M::Of<'_>, next: &mut impl Next<'c, M, W>) -> Result<()> {
        self.countdown = Countdown::Starting;
        next.read(message)
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, M, W>) -> Result<()> {
        if notice == Notice::Open {
            self.countdown = Countdown::Starting;
            next.channel().watch_output(self.time());
        }
        next.notice(notice)
    }

    fn deadline(&mut self, channel: &Channel<'_>) -> Option<Instant> {
        self.countdown.deadline(self.time(), channel)
    }

    fn timer<'c>(&mut self, next: &mut impl Next<'c, M, W>) -> Result<()> {
        let ((last_progress, unsent), now) = (next.channel().progress(), next.channel().now());
        // Once the channel has handed over everything, only the kernel knows how the peer fares.
        let is_flushed = next.channel().queued() == 0;
        let is_draining =
            core::mem::replace(&mut self.unsent, unsent) != unsent && unsent > 0 && is_flushed;
        let is_held = is_flushed && next.channel().keeps_peer_waiting();
        let was_held = core::mem::replace(&mut self.was_held, is_held);
        let due =
            if is_draining || is_held || was_held { now } else { last_progress } + self.time();
        if due > now {
            self.countdown = Countdown::Until(due);
            return Ok(());
        }
        self.countdown = Countdown::Starting;
        next.notice(Notice::Idle)
    }

    fn replayed(&mut self, _: &mut Channel<'_>) {
        self.countdown = Countdown::Starting;
    }
}

/// A stage that fails with `TimedOut`, and closes the channel, if no message reaches it for a given
/// time.
///
/// Before a decoder it waits for any bytes. After one it waits for a whole frame, so a peer cannot
/// hold the connection by sending a byte at a time. It never fires while the channel is not
/// reading, while the peer is taking its output or [waits for the server](IdleTimeout), or after the input
/// has ended.
#[derive(Debug)]
pub struct ReadTimeout {
    /// How much output had yet to reach the peer at the last look.
    unsent: usize,
    /// The channel was not reading at the last look, so part of this period was not the peer's.
    was_held: bool,
    time: Duration,
    countdown: Countdown,
}

impl ReadTimeout {
    /// Makes a stage that allows `time` for each message. The first is counted from when the
    /// channel opens.
    pub const fn new(time: Duration) -> Self {
        Self { time, countdown: Countdown::Stopped, was_held: false, unsent: 0 }
    }
}

impl<M: Message + ?Sized, W: Message + ?Sized> Inbound<M, W> for ReadTimeout {
    type Out = M;
    const IS_TIMEOUT: bool = true;
    const IS_TRANSPARENT: bool = true;

    #[inline]
    fn read<'c>(&mut self, message: M::Of<'_>, next: &mut impl Next<'c, M, W>) -> Result<()> {
        self.countdown = Countdown::Starting;
        self.unsent = 0;
        let result = next.read(message);
        self.was_held = !next.channel().is_reading();
        result
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, M, W>) -> Result<()> {
        match notice {
            Notice::Open => self.countdown = Countdown::Starting,
            Notice::Writability(true) if self.countdown != Countdown::Stopped => {
                self.countdown = Countdown::Starting
            }
            Notice::EndOfInput => self.countdown = Countdown::Stopped,
            _ => {}
        }
        next.notice(notice)
    }

    fn deadline(&mut self, channel: &Channel<'_>) -> Option<Instant> {
        self.countdown.deadline(self.time, channel)
    }

    fn timer<'c>(&mut self, next: &mut impl Next<'c, M, W>) -> Result<()> {
        let channel = next.channel();
        let unsent = channel.progress().1 + channel.queued();
        let before = core::mem::replace(&mut self.unsent, unsent);
        let is_draining = unsent > 0 && (before == 0 || unsent < before);
        let is_held = is_draining || !channel.is_reading() || channel.keeps_peer_waiting();
        if core::mem::replace(&mut self.was_held, is_held) || is_held {
            self.countdown = Countdown::Starting;
            return Ok(());
        }
        self.countdown = Countdown::Stopped;
        next.error(Error::new(ErrorKind::TimedOut, "the read timeout has passed"))?;
        next.channel().close_unasked();
        Ok(())
    }

    fn replayed(&mut self, channel: &mut Channel<'_>) {
        if self.countdown != Countdown::Stopped {
            (self.countdown, self.was_held) = (Countdown::Starting, !channel.is_reading());
        }
    }
}

/// A stage that sets the channel's [write timeout](crate::Channel::set_write_timeout) when it
/// opens.
#[derive(Debug)]
pub struct WriteTimeout(Duration);

impl WriteTimeout {
    /// Makes a stage that resets a peer which takes none of its waiting output for `time`.
    pub const fn new(time: Duration) -> Self {
        Self(time)
    }
}

impl<M: Message + ?Sized, W: Message + ?Sized> Inbound<M, W> for WriteTimeout {
    type Out = M;
    const IS_TRANSPARENT: bool = true;

    #[inline]
    fn read<'c>(&mut self, message: M::Of<'_>, next: &mut impl Next<'c, M, W>) -> Result<()> {
        next.read(message)
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, M, W>) -> Result<()> {
        if notice == Notice::Open {
            next.channel().set_write_timeout(Some(self.0));
        }
        next.notice(notice)
    }
}
