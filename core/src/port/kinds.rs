//! The operations: what each tries, and what it gives its handler.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::task::{Poll, ready};

use super::attempt::Attempt;
use super::handles::{PortListener, PortStream, Socket};
use crate::error::{Error, Result};
use crate::guard::guard;
use crate::io::{self, Direction, ENDED_EARLY, Output, check_connection};
use crate::sys::{Descriptor, During, MAX_SLICES, Native, Platform};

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
    const IS_ACCEPT: bool = false;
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
    const IS_ACCEPT: bool = true;
    type Buffer = ();
    type Output = Accepted<P>;

    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>> {
        let status = attempt.status;
        self.0 = Some(
            ready!(attempt.call(Direction::Read, |fd| io::accept(fd, status))).during("accept")?,
        );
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
        ready!(attempt.call(Direction::Write, |fd| check_connection(fd, kind)))
            .flatten()
            .during("connect")?;
        attempt.status.output.note(Output::Whole);
        Poll::Ready(Ok(()))
    }

    fn finish(self, socket: Socket<P>, result: Result<()>) -> Self::Output {
        result.map(|()| PortStream(socket))
    }

    fn into_buffer(self) {}
}

/// How many bytes a syscall moved, and whether they were the buffer's last.
type Moved = Poll<Result<(usize, bool)>>;

const NOTHING_LEFT: Moved = Poll::Ready(Ok((0, true)));

/// How a buffer is read into or written from.
pub trait Access<B>: Send + 'static {
    const DIRECTION: Direction;

    /// Lends the parts of a buffer, from byte `skip` on, to one syscall. Borrowing them runs the user's
    /// code, which may panic.
    fn call<P: Platform>(buffer: &mut B, skip: usize, attempt: &mut Attempt<P>) -> Moved;
}

pub struct Read;
pub struct ReadVectored;
pub struct Write;
pub struct WriteVectored;

impl<B: AsMut<[u8]>> Access<B> for Read {
    const DIRECTION: Direction = Direction::Read;

    #[inline(always)]
    fn call<P: Platform>(buffer: &mut B, skip: usize, attempt: &mut Attempt<P>) -> Moved {
        let Some(rest @ [_, ..]) = guard(|| buffer.as_mut())?.get_mut(skip..) else {
            return NOTHING_LEFT;
        };
        let moved = ready!(attempt.call(Direction::Read, |fd| fd.receive(rest))).during("read")?;
        attempt.status.note_read(moved, rest.len());
        Poll::Ready(Ok((moved, moved == rest.len())))
    }
}

impl<B: DerefMut<Target = [T]>, T: AsMut<[u8]>> Access<B> for ReadVectored {
    const DIRECTION: Direction = Direction::Read;

    fn call<P: Platform>(buffer: &mut B, skip: usize, attempt: &mut Attempt<P>) -> Moved {
        let (mut slices, count, lent, is_all) = guard(|| {
            lend(buffer.iter_mut().map(T::as_mut), skip, |part, start| &mut part[start..])
        })?;
        let slices @ [_, ..] = &mut slices[..count] else { return NOTHING_LEFT };
        let moved = ready!(attempt.call(Direction::Read, |fd| fd.receive_vectored(slices)))
            .during("read")?;
        attempt.status.note_read(moved, lent);
        Poll::Ready(Ok((moved, is_all && moved == lent)))
    }
}

impl<B: AsRef<[u8]>> Access<B> for Write {
    const DIRECTION: Direction = Direction::Write;

    #[inline(always)]
    fn call<P: Platform>(buffer: &mut B, skip: usize, attempt: &mut Attempt<P>) -> Moved {
        let Some(rest @ [_, ..]) = guard(|| B::as_ref(buffer))?.get(skip..) else {
            return NOTHING_LEFT;
        };
        let moved = ready!(attempt.call(Direction::Write, |fd| fd.send(rest))).during("write")?;
        Poll::Ready(Ok((moved, moved == rest.len())))
    }
}

impl<B: Deref<Target = [T]>, T: AsRef<[u8]>> Access<B> for WriteVectored {
    const DIRECTION: Direction = Direction::Write;

    fn call<P: Platform>(buffer: &mut B, skip: usize, attempt: &mut Attempt<P>) -> Moved {
        let (slices, count, lent, is_all) =
            guard(|| lend(buffer.iter().map(T::as_ref), skip, |part, start| &part[start..]))?;
        let slices @ [_, ..] = &slices[..count] else { return NOTHING_LEFT };
        let moved = ready!(attempt.call(Direction::Write, |fd| fd.send_vectored(slices)))
            .during("write")?;
        Poll::Ready(Ok((moved, is_all && moved == lent)))
    }
}

/// A read or a write. `A` says which.
pub struct Move<B, A> {
    pub(super) buffer: B,
    pub(super) count: usize,
    /// It goes on until the whole buffer has moved.
    pub(super) whole: bool,
    pub(super) access: PhantomData<A>,
}

impl<B: Send + 'static, A: Access<B>, P: Platform> Kind<P> for Move<B, A> {
    const DIRECTION: Direction = A::DIRECTION;
    type Buffer = B;
    type Output = Transfer<B, P>;

    #[inline(always)]
    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>> {
        loop {
            let (moved, is_all) = ready!(A::call(&mut self.buffer, self.count, attempt))?;
            self.count += moved;
            if A::DIRECTION == Direction::Write {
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
    let mut slices = core::array::from_fn(|_| S::default());
    let count = slices.iter_mut().zip(&mut rest).map(|(place, part)| *place = part).count();
    let lent = slices[..count].iter().map(|slice| slice.as_ref().len()).sum();
    (slices, count, lent, rest.next().is_none())
}
