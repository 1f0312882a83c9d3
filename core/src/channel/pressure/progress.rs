//! Whether a peer is still taking its output, and its write timeout.
//!
//! A kernel reports room only when much of its buffer is free, which a slow reader takes seconds
//! to bring about. So no peer is judged on the lack of an event. The loop tries a send, and any
//! byte that the kernel takes is progress. That also keeps the loop's own lateness out of it.

use core::time::Duration;

use crate::channel::api::Channel;
use crate::channel::connection::{Connection, watchdog};
use crate::channel::state::Flags;
use crate::error::ErrorKind;
use crate::io::{Direction, check_connection};
use crate::sys::Errno;
use crate::time::{Instant, millis};

/// How many times a peer is tried within the time that it is given. Room that the kernel had left
/// over looks like progress, and so delays a verdict by one such interval.
pub(super) const LOOKS: u32 = 4;

impl Connection<'_> {
    /// Tries a send, and returns when the peer last made progress.
    pub(in crate::channel) fn probe(&mut self, now: Instant) -> Instant {
        if self.state.has_output() && !self.state.life.is_connecting() {
            self.status.set_ready(Direction::Write, true);
            self.send();
        }
        // A shortage in the kernel is not the peer's doing.
        if self.state.flags.any(Flags::PROGRESSED) || self.status.is_starved() {
            self.state.last_progress = now;
        }
        self.state.last_progress
    }

    fn write_timeout(&self) -> Option<Duration> {
        let millis = self.state.write_timeout_millis;
        (millis > 0).then(|| Duration::from_millis(millis.into()))
    }

    /// Notes the progress of a step, and keeps the watchdog running for as long as output waits.
    pub(in crate::channel) fn watch_progress(&mut self, now: impl Fn() -> Instant) {
        if self.state.flags.take(Flags::PROGRESSED) {
            self.state.last_progress = now();
            self.state.flags.insert(Flags::ACTIVE);
        }
        let watchdog = watchdog(self.index);
        match self.write_timeout().filter(|_| self.state.has_output()) {
            None => self.shared.wheel.cancel(watchdog),
            Some(patience) if self.shared.wheel.deadline(watchdog).is_none() => {
                let (next_look, verdict) =
                    (now() + patience / LOOKS, self.state.last_progress + patience);
                self.shared.wheel.arm(
                    watchdog,
                    if now() < verdict { verdict.min(next_look) } else { next_look },
                );
            }
            Some(_) => {}
        }
    }

    /// Judges a connect or a peer whose watchdog is due.
    pub(in crate::channel) fn judge(&mut self, now: Instant) {
        let timed_out = Errno::new(ErrorKind::TimedOut);
        if self.state.life.is_connecting() {
            // The loop may be late, and the connection long since made.
            return match check_connection(&*self.fd, self.status.kind) {
                Ok(Ok(())) => self.status.set_ready(Direction::Write, true),
                ended => self.fail(ended.ok().and_then(Result::err).unwrap_or(timed_out)),
            };
        }
        let silence = now - self.probe(now);
        let is_timed =
            !self.state.flags.any(Flags::TIMES_ONLY_ITS_CLOSE) || !self.state.life.is_open();
        if is_timed && self.write_timeout().is_some_and(|timeout| silence >= timeout) {
            self.fail(timed_out);
        }
    }

    pub(in crate::channel) fn set_write_timeout(
        &mut self,
        timeout: Option<Duration>,
        is_for_close_only: bool,
    ) {
        self.state.flags.set(Flags::TIMES_ONLY_ITS_CLOSE, is_for_close_only);
        let millis = timeout.map_or(0, millis);
        let was = core::mem::replace(&mut self.state.write_timeout_millis, millis);
        if was != millis && self.state.has_output() && !self.state.life.is_connecting() {
            // The new time counts from now.
            self.state.flags.insert(Flags::PROGRESSED);
            self.shared.wheel.cancel(watchdog(self.index));
        }
    }
}

impl Channel<'_> {
    /// Resets the connection if the peer takes none of its waiting output for `timeout`, even while
    /// the channel is closing. The handler gets `TimedOut`. `None` turns this off.
    ///
    /// The time is rounded up to a millisecond, and the reset can come up to a quarter of it late.
    pub fn set_write_timeout(&mut self, timeout: Option<Duration>) {
        self.connection().set_write_timeout(timeout, false);
    }
}
