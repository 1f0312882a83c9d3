//! The wait between a stream's clean end and the close of its socket.
//!
//! Input that meets a closed socket is answered with a reset, which destroys the output that the
//! kernel still holds. So a stream that has sent its end stays open, and discards its input, until
//! the peer ends too. It is looked at now and then, and closed if its peer has everything, or has
//! stalled.

use core::time::Duration;

use super::kind::Direction;
use super::status::{FailureClass, Status};
use crate::sys::Descriptor;

/// The time between two looks.
pub(crate) const LOOK: Duration = Duration::from_secs(5);
/// How long work may go on for a peer that is known to have closed. A TCP peer that does so without a
/// reset is found out by keep-alive after about as long.
pub(crate) const DEPARTURE: Duration = Duration::from_secs(120);
/// For so many looks a peer may take nothing.
pub(super) const PATIENCE: u32 = 6;

/// What the last looks have found: the bytes owed, above three bits that count the looks since
/// those last changed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Linger(pub(crate) u32);

impl Linger {
    /// Takes a look, and returns whether the stream is to stay open.
    pub(crate) fn goes_on(&mut self, fd: &(impl Descriptor + ?Sized)) -> bool {
        let owed = (owed(fd) as u32) << 3;
        self.0 = if owed == self.0 & !7 { self.0 + 1 } else { owed };
        owed > 0 && self.0 & 7 < PATIENCE
    }
}

/// How many bytes the peer has yet to acknowledge.
pub(crate) fn owed(fd: &(impl Descriptor + ?Sized)) -> usize {
    fd.unsent().unwrap_or(0)
}

impl Status {
    /// Throws away a turn's worth of input. Returns whether the input has ended.
    pub(crate) fn discard_input(&mut self, fd: &(impl Descriptor + ?Sized)) -> bool {
        let mut scratch = [0; 8 * 1024];
        for _ in 0..64 {
            match self.is_ready(Direction::Read).then(|| fd.receive(&mut scratch)) {
                None => break,
                Some(Ok(0)) => return true,
                Some(Ok(_)) => {}
                Some(Err(errno))
                    if self.note_failure(Direction::Read, errno) == FailureClass::Fatal =>
                {
                    return true;
                }
                Some(Err(_)) => {}
            }
        }
        false
    }

    /// Throws away what has arrived, so that closing the socket now sends no reset. Returns whether
    /// the input has ended.
    pub(crate) fn discard_all_input(mut self, fd: &(impl Descriptor + ?Sized)) -> bool {
        self.end_starvation();
        self.set_ready(Direction::Read, true);
        // This is more than a socket's buffer holds, and yet no peer can keep it going.
        (0..16).any(|_| self.is_ready(Direction::Read) && self.discard_input(fd))
    }
}
