//! A transport between a stream's owner and its socket, and how the loop drives one.
//!
//! Invariant: a byte counts as sent only once the transport has handed the kernel all that it made
//! of that byte. So watermarks, completions and timeouts mean what they do on a plain socket.

use core::any::Any;
use core::fmt;
use core::time::Duration;

use super::end_mark::EndMark;
use super::ending::{Output, Reason};
use super::kind::Direction;
use super::status::{FailureClass, Phase, Status, is_delay};
use crate::error::{Error, ErrorKind, Result};
use crate::guard::guard;
use crate::sys::{AnyFd, Errno, MAX_SLICES, Outcome};

/// Changes every byte of a stream on its way to and from the socket, as TLS does.
///
/// A channel gets its transport from [`Over`](crate::transport::Over), and an async stream from
/// [`Runtime::handshake`](crate::task::Runtime::handshake).
///
/// No method may block. When the [`Wire`] fails with `WouldBlock`, return that error, and the
/// method is called again when the socket is ready. Any other error ends the connection with a
/// reset, unless the transport [has an alert](Self::has_alert) for its peer.
///
/// ```
/// use bareloop::Result;
/// use bareloop::transport::{Transport, Wire};
///
/// /// Flips every bit.
/// struct Inverted;
///
/// impl Transport for Inverted {
///     fn receive(&mut self, wire: &mut Wire<'_>, buffer: &mut [u8]) -> Result<usize> {
///         let len = wire.receive(buffer)?;
///         buffer[..len].iter_mut().for_each(|byte| *byte = !*byte);
///         Ok(len)
///     }
///
///     fn send(&mut self, wire: &mut Wire<'_>, slices: &[&[u8]]) -> Result<usize> {
///         let (mut flipped, bytes) = ([0; 1024], slices.iter().copied().flatten());
///         let len = flipped.iter_mut().zip(bytes).map(|(place, byte)| *place = !byte).count();
///         wire.send(&[&flipped[..len]])
///     }
/// }
/// ```
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Transport: Any {
    /// Takes the handshake as far as it can go, and returns `Ok` when it is over. No other bytes
    /// are sent or received before that.
    fn handshake(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        Ok(())
    }

    /// How long the whole handshake may take. The default is 10 s.
    fn handshake_timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    /// Puts some input in `buffer`, and returns its length. Return zero for the peer's clean end,
    /// and `UnexpectedEnd` if the stream was truncated.
    ///
    /// You may return `WouldBlock` while the socket still has input, to let other connections have
    /// their turn.
    fn receive(&mut self, wire: &mut Wire<'_>, buffer: &mut [u8]) -> Result<usize>;

    /// Takes at least one byte from the front of `slices`, and returns how many it took. It may
    /// hold the encoded bytes back for [`flush`](Self::flush) to send.
    fn send(&mut self, wire: &mut Wire<'_>, slices: &[&[u8]]) -> Result<usize>;

    /// Sends all the bytes that the transport has held back. It is called after each of the other
    /// methods, even one that has failed, and `send` is not called again until it has succeeded.
    fn flush(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        Ok(())
    }

    /// Prepares the mark of a clean end, such as TLS's `close_notify`, for [`flush`](Self::flush)
    /// to send. It is never called for a stream that is cut.
    fn finish(&mut self) {}

    /// Whether it has failed, and has made a last message that tells the peer why, such as a fatal
    /// alert of TLS. A reset could destroy that, so the loop flushes it, ends the socket's output,
    /// and discards the input. Return true only if the peer cannot take this for a clean end.
    fn has_alert(&self) -> bool {
        false
    }
}

/// The socket under a [`Transport`], lent to it for one call.
pub struct Wire<'a> {
    fd: AnyFd<'a>,
    status: &'a mut Status,
    /// Why the last call in each direction failed, if it did.
    refusals: [Option<Errno>; 2],
    has_sent: bool,
    /// Output that is held back, until the end is known to be clean.
    held: Option<EndMark>,
}

impl Wire<'_> {
    /// Reads what the kernel has. Zero is the end of the socket's input. Fails with `WouldBlock` if
    /// there is nothing yet.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let len = self.attempt(Direction::Read, |fd| fd.receive(buffer))?;
        self.status.note_read(len, buffer.len());
        Ok(len)
    }

    /// Sends what the kernel will take of `slices`, and returns how much that was. Fails with
    /// `WouldBlock` if it takes nothing.
    pub fn send(&mut self, slices: &[&[u8]]) -> Result<usize> {
        if let Some(mark) = self.held {
            return self.hold(mark, slices);
        }
        let sent = match &slices[..slices.len().min(MAX_SLICES)] {
            [only] => self.attempt(Direction::Write, |fd| fd.send(only)),
            several => self.attempt(Direction::Write, |fd| fd.send_vectored(several)),
        };
        self.has_sent |= sent.is_ok();
        sent
    }

    /// Adds to the mark that is held back. Only what no longer fits there is sent.
    fn hold(&mut self, mut mark: EndMark, slices: &[&[u8]]) -> Result<usize> {
        let Some(bytes) = slices.iter().find(|slice| !slice.is_empty()) else { return Ok(0) };
        if mark.is_full() {
            mark.consume(self.attempt(Direction::Write, |fd| fd.send(mark.as_slice()))?);
        }
        let len = mark.push(bytes);
        self.held = Some(mark);
        Ok(len)
    }

    /// Makes a call, unless it is known to be useless.
    fn attempt(
        &mut self,
        direction: Direction,
        call: impl FnOnce(AnyFd<'_>) -> Outcome<usize>,
    ) -> Result<usize> {
        let outcome = match self.status.is_ready(direction) {
            true => call(self.fd),
            false => Err(self.delay(direction)),
        };
        self.refusals[direction as usize] = outcome.err();
        outcome.map_err(|errno| match self.status.note_failure(direction, errno) {
            FailureClass::Fatal => errno.during("connection"),
            FailureClass::Passing | FailureClass::Shortage => WAIT,
        })
    }

    /// A failure that leaves a direction's readiness as it is.
    fn delay(&self, direction: Direction) -> Errno {
        let awaits_event = self.status.awaits_event(direction);
        Errno::new(if awaits_event { ErrorKind::WouldBlock } else { ErrorKind::Interrupted })
    }
}

impl fmt::Debug for Wire<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Wire").field(&&*self.fd).finish()
    }
}

const WAIT: Error = Error::new(ErrorKind::WouldBlock, "the wire is not ready");
const STUCK: Error = Error::invalid("a transport has sent nothing, though its wire had room");

/// The descriptor under a transport, and what is known of it.
pub(crate) type Under<'a> = (AnyFd<'a>, &'a mut Status);

/// A transport, with what the loop knows of it. Its calls fail as those on a socket do.
pub(crate) struct TransportState<T: ?Sized> {
    pub(crate) phase: Phase,
    /// It keeps output that the kernel has yet to take.
    pub(crate) has_output: bool,
    /// It may have input though its socket has none.
    pub(crate) has_input: bool,
    /// The kernel has taken some of its output since this was last cleared.
    pub(crate) has_progressed: bool,
    /// Its handshake's deadline has been moved, because the loop was late.
    pub(crate) has_had_grace: bool,
    /// How many of its owner's bytes are in the output that it keeps.
    taken: usize,
    /// Its own failure, which [`Self::FAILED`] stands for.
    pub(crate) error: Option<Error>,
    pub(crate) transport: T,
}

impl<T> TransportState<T> {
    pub(crate) fn new(transport: T, phase: Phase) -> Self {
        Self {
            phase,
            has_output: false,
            has_input: true,
            has_progressed: false,
            has_had_grace: false,
            taken: 0,
            error: None,
            transport,
        }
    }
}

impl<T: Transport + ?Sized> TransportState<T> {
    const FAILED: Errno = Errno::new(ErrorKind::InvalidData);

    /// Goes on with the handshake. When it is over, the last of its output may have yet to be sent.
    pub(crate) fn handshake(&mut self, under: Under<'_>) -> Outcome<()> {
        debug_assert!(self.phase == Phase::Handshake);
        match self.run(under, Direction::Read, None, T::handshake) {
            (Err(errno), _) | (_, Err(errno)) if !is_delay(errno) => Err(errno),
            (outcome, _) => {
                outcome.inspect(|()| (self.phase, self.has_input) = (Phase::Open, true))
            }
        }
    }

    /// Whether the handshake can go on. Both ends may be writing, so it waits for either direction
    /// that has refused it.
    pub(crate) fn can_go_on(&self, status: Status) -> bool {
        let can_write = self.has_output && status.is_ready(Direction::Write);
        let can_read =
            if self.has_input { !self.has_output } else { status.is_ready(Direction::Read) };
        can_write || can_read
    }

    pub(crate) fn receive(&mut self, under: Under<'_>, buffer: &mut [u8]) -> Outcome<usize> {
        let room = buffer.len();
        let receive = |transport: &mut T, wire: &mut Wire<'_>| transport.receive(wire, buffer);
        let len = self.run(under, Direction::Read, None, receive).0?;
        // The end of input is there for every later call too.
        self.has_input = true;
        Ok(len.min(room))
    }

    /// Returns how many bytes at the front of `slices` have reached the kernel. After a failure,
    /// the transport may have taken some, so the next call must start with the same ones.
    pub(crate) fn send(&mut self, under: Under<'_>, slices: &[&[u8]]) -> Outcome<usize> {
        debug_assert!(self.phase >= Phase::Open, "nothing may overtake the handshake");
        let offered: usize = slices.iter().map(|slice| slice.len()).sum();
        let may_take = !self.is_behind() && offered > 0;
        let (taken, flushed) = self.run(under, Direction::Write, None, |transport, wire| {
            match may_take.then(|| transport.send(wire, slices)) {
                Some(Ok(0)) => Err(STUCK),
                taken => taken.unwrap_or(Ok(0)),
            }
        });
        self.taken += taken?.min(offered);
        flushed.map(|()| core::mem::take(&mut self.taken))
    }

    /// Counts the bytes that a delayed send has taken, so that the next need not start with them.
    pub(crate) fn count_taken(&mut self) -> usize {
        core::mem::take(&mut self.taken)
    }

    /// Whether the next send has something to finish or to count, before it takes anything new.
    pub(crate) fn is_behind(&self) -> bool {
        self.has_output || self.taken > 0
    }

    /// Sends the mark of a clean end, or leaves it in `held`.
    pub(crate) fn finish(&mut self, under: Under<'_>, held: Option<&mut EndMark>) -> Outcome<()> {
        let is_first = core::mem::replace(&mut self.phase, Phase::Finished) != Phase::Finished;
        let (told, flushed) = self.run(under, Direction::Write, held, |transport, _| {
            if is_first {
                transport.finish();
            }
            Ok(())
        });
        told.and(flushed)
    }

    /// Whether it has failed with an alert, which [`Self::deliver_alert`] is to see to the peer.
    pub(crate) fn has_alert(&self) -> bool {
        self.error.is_some() && self.phase != Phase::Finished && self.transport.has_alert()
    }

    /// Sends what is left of the output up to the alert, and then the socket's end. Meanwhile it
    /// discards input, since the peer may read only when it has finished writing. Returns whether the
    /// input has ended, and how the sending went.
    pub(crate) fn deliver_alert(&mut self, (fd, status): Under<'_>) -> (bool, Outcome<()>) {
        let has_ended = status.discard_input(&*fd);
        if has_ended {
            status.set_ready(Direction::Read, false);
        }
        self.has_input = false;
        if status.output == Output::Ended {
            return (has_ended, Ok(()));
        }
        let mut wire = Wire { fd, status, refusals: [None; 2], has_sent: false, held: None };
        let flushed = guard(|| self.transport.flush(&mut wire)).flatten();
        let flushed = flushed.map_err(|error| self.explain(error, &wire, Direction::Write));
        self.has_output = flushed.is_err();
        let ended = flushed.and_then(|()| {
            // The alert tells the peer that the stream is cut, whatever became of the owner's writes.
            status.output = Output::Whole;
            status.conclude(&*fd, Reason::Asked);
            fd.shutdown_output()
        });
        (has_ended, ended)
    }

    /// Makes a call and then a flush, and returns how each went.
    fn run<R>(
        &mut self,
        (fd, status): Under<'_>,
        direction: Direction,
        held: Option<&mut EndMark>,
        call: impl FnOnce(&mut T, &mut Wire<'_>) -> Result<R>,
    ) -> (Outcome<R>, Outcome<()>) {
        if self.error.is_some() {
            return (Err(Self::FAILED), Err(Self::FAILED));
        }
        let mut wire = Wire {
            fd,
            status,
            refusals: [None; 2],
            has_sent: false,
            held: held.as_deref().copied(),
        };
        let outcome = guard(|| call(&mut self.transport, &mut wire)).flatten();
        let outcome = outcome.map_err(|error| self.explain(error, &wire, direction));
        let flushed = guard(|| self.transport.flush(&mut wire)).flatten();
        let flushed = flushed.map_err(|error| self.explain(error, &wire, Direction::Write));
        self.has_output = flushed.is_err();
        self.has_progressed |= wire.has_sent;
        held.into_iter().zip(wire.held).for_each(|(place, mark)| *place = mark);
        if direction == Direction::Read {
            self.has_input = wire.refusals[Direction::Read as usize].is_none();
        }
        (outcome, flushed)
    }

    /// What a transport's error is as a socket's.
    fn explain(&mut self, error: Error, wire: &Wire<'_>, direction: Direction) -> Errno {
        let mut refusals = wire.refusals.into_iter().flatten();
        let own = match (error.kind(), wire.refusals[direction as usize]) {
            (ErrorKind::WouldBlock, Some(errno)) => return errno,
            (ErrorKind::WouldBlock, None) if direction == Direction::Read => {
                return wire.delay(direction);
            }
            (ErrorKind::WouldBlock, None) => STUCK,
            (ErrorKind::UnexpectedEnd, _) => return Errno::new(ErrorKind::UnexpectedEnd),
            _ => match refusals.find(|errno| errno.during("connection") == error) {
                Some(errno) => return errno,
                None => error,
            },
        };
        self.error.get_or_insert(own);
        Self::FAILED
    }
}
