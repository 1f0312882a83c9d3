//! The operations: what each tries, and what it gives its handler.

use core::task::{Poll, ready};

use super::attempt::Attempt;
use super::handles::{PortListener, PortStream, Socket};
use crate::error::{Error, Result};
use crate::io::{self, Direction, ENDED_EARLY, Output, check_connection};
use crate::sys::{Descriptor, During, MAX_SLICES, Native, Outcome, Platform};

/// The result of a read or a write.
#[derive(Debug)]
#[non_exhaustive]
pub struct Transfer<B, P: Platform = Native> {
    /// The stream, for the next operation.
    pub stream: PortStream<P>,
    /// The buffer, whatever the outcome.
    pub buffer: B,
    /// How many bytes moved, even after a timeout or a cancel. For a plain read that succeeded,
    /// zero means the end of input.
    pub count: usize,
    /// Whether the operation succeeded, or its error.
    pub result: Result<()>,
}

/// The result of an accept.
#[derive(Debug)]
#[non_exhaustive]
pub struct Accepted<P: Platform = Native> {
    /// The listener, for the next accept.
    pub listener: PortListener<P>,
    /// The connection. If another thread has just taken the port's last slot, the connection is
    /// reset and this is `Full`.
    pub result: Result<PortStream<P>>,
}

pub trait Kind<P: Platform>: Send + 'static {
    const DIRECTION: Direction;
    /// What is handed back if it cannot start.
    type Buffer;
    type Output: Send + 'static;

    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>>;
    fn finish(self, socket: Socket<P>, result: Result<()>) -> Self::Output;
    fn into_buffer(self) -> Self::Buffer;
}

pub struct Accept<P: Platform>(pub(super) Option<(P::Fd, io::Kind)>);

impl<P: Platform> Kind<P> for Accept<P> {
    const DIRECTION: Direction = Direction::Read;
    type Buffer = ();
    type Output = Accepted<P>;

    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>> {
        let status = attempt.status;
        self.0 = Some(ready!(attempt.call(|fd| io::accept(fd, status))).during("accept")?);
        Poll::Ready(Ok(()))
    }

    fn finish(self, socket: Socket<P>, result: Result<()>) -> Accepted<P> {
        let parts = result.and_then(|()| self.0.ok_or(Error::other("nothing was accepted")));
        let result = parts.and_then(|parts| Socket::new(&socket.0.port, parts)).map(PortStream);
        Accepted { result, listener: PortListener(socket) }
    }

    fn into_buffer(self) {}
}

pub struct Connect(pub(super) ());

impl<P: Platform> Kind<P> for Connect {
    const DIRECTION: Direction = Direction::Write;
    type Buffer = ();
    type Output = Result<PortStream<P>>;

    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>> {
        let kind = attempt.status.kind;
        ready!(attempt.call(|fd| check_connection(fd, kind))).flatten().during("connect")?;
        attempt.status.output.note(Output::Whole);
        Poll::Ready(Ok(()))
    }

    fn finish(self, socket: Socket<P>, result: Result<()>) -> Self::Output {
        result.map(|()| PortStream(socket))
    }

    fn into_buffer(self) {}
}

/// How many bytes a syscall moved, and whether they were the buffer's last.
type Moved = Poll<Outcome<(usize, bool)>>;

/// Lends the parts of a buffer, from byte `skip` on, to one syscall.
pub(super) type Call<B, P> = fn(&mut B, usize, &mut Attempt<P>) -> Moved;

/// A read or a write. `READS` says which.
pub struct Move<B, P: Platform, const READS: bool> {
    pub(super) buffer: B,
    pub(super) call: Call<B, P>,
    pub(super) count: usize,
    /// It goes on until the whole buffer has moved.
    pub(super) whole: bool,
}

impl<B: Send + 'static, P: Platform, const READS: bool> Kind<P> for Move<B, P, READS> {
    const DIRECTION: Direction = if READS { Direction::Read } else { Direction::Write };
    type Buffer = B;
    type Output = Transfer<B, P>;

    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>> {
        loop {
            let moved = ready!((self.call)(&mut self.buffer, self.count, attempt));
            let (moved, is_all) = moved.during(if READS { "read" } else { "write" })?;
            self.count += moved;
            if !READS {
                attempt.status.output.note(Output::after_write(is_all, self.whole));
            }
            if is_all || !self.whole {
                return Poll::Ready(Ok(()));
            } else if moved == 0 {
                return Poll::Ready(Err(ENDED_EARLY));
            }
        }
    }

    fn finish(self, socket: Socket<P>, result: Result<()>) -> Transfer<B, P> {
        Transfer { stream: PortStream(socket), buffer: self.buffer, count: self.count, result }
    }

    fn into_buffer(self) -> B {
        self.buffer
    }
}

pub(super) fn scatter<'a, P: Platform>(
    parts: impl Iterator<Item = &'a mut [u8]>,
    skip: usize,
    attempt: &mut Attempt<P>,
) -> Moved {
    let (mut slices, count, lent, is_all) = lend(parts, skip, |part, start| &mut part[start..]);
    let moved = match &mut slices[..count] {
        [] => 0,
        [slice] => ready!(attempt.call(|fd| fd.receive(slice)))?,
        slices => ready!(attempt.call(|fd| fd.receive_vectored(slices)))?,
    };
    attempt.status.note_read(moved, lent);
    Poll::Ready(Ok((moved, is_all && moved == lent)))
}

pub(super) fn gather<'a, P: Platform>(
    parts: impl Iterator<Item = &'a [u8]>,
    skip: usize,
    attempt: &mut Attempt<P>,
) -> Moved {
    let (slices, count, lent, is_all) = lend(parts, skip, |part, start| &part[start..]);
    let moved = match &slices[..count] {
        [] => 0,
        [slice] => ready!(attempt.call(|fd| fd.send(slice)))?,
        slices => ready!(attempt.call(|fd| fd.send_vectored(slices)))?,
    };
    Poll::Ready(Ok((moved, is_all && moved == lent)))
}

/// The slices for one syscall, from byte `skip` on. With them come their number, their bytes, and
/// whether they are the last.
fn lend<S: AsRef<[u8]> + Default>(
    parts: impl Iterator<Item = S>,
    mut skip: usize,
    tail: impl Fn(S, usize) -> S,
) -> ([S; MAX_SLICES], usize, usize, bool) {
    let mut rest = parts.filter_map(|part| {
        let skipped = skip.min(part.as_ref().len());
        skip -= skipped;
        Some(tail(part, skipped)).filter(|part| !part.as_ref().is_empty())
    });
    let mut slices: [S; MAX_SLICES] = Default::default();
    let count = slices.iter_mut().zip(&mut rest).map(|(place, part)| *place = part).count();
    let lent = slices[..count].iter().map(|slice| slice.as_ref().len()).sum();
    (slices, count, lent, rest.next().is_none())
}
