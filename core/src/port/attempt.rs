//! What an operation is lent while it makes its syscalls, and the place where it waits between them.
//!
//! ```text
//!          start                would block               timeout, cancel or close
//!   Empty ───────► Attempting ◄─────────────► Waiting ─────────────────────────────► Done
//!     ▲                │            event                                             ▲ │
//!     │                ╰───────────────────────── finished ───────────────────────────╯ │
//!     ╰───────────────────────────────── taken to be delivered ─────────────────────────╯
//! ```
//!
//! Every transition is made under the port's lock, which decides each race. Syscalls and the
//! user's code run outside it: an attempting operation is with its thread, not in its place.

use core::task::Poll;

use crate::error::Result;
use crate::io::{Direction, FailureClass, Status};
use crate::memory::Inline;
use crate::queue::Key;
use crate::sync::{OPERATION_SIZE, Pooled};
use crate::sys::{Outcome, Platform};

/// The most syscalls in one attempt. An operation with more to do then waits its turn again.
pub(super) const BUDGET: u32 = 16;

pub struct Attempt<P: Platform> {
    pub(super) key: Key,
    /// It keeps the descriptor open, even if another thread closes the socket.
    pub(super) fd: Pooled<P::Fd>,
    pub(super) status: Status,
    pub(super) budget: u32,
}

impl<P: Platform> Attempt<P> {
    /// Makes a syscall, unless the operation has to wait first.
    #[inline(always)]
    pub(super) fn call<T>(
        &mut self,
        direction: Direction,
        mut call: impl FnMut(&P::Fd) -> Outcome<T>,
    ) -> Poll<Outcome<T>> {
        while self.budget > 0 && self.status.is_ready(direction) {
            self.budget -= 1;
            let outcome = call(&self.fd);
            match outcome.as_ref().map_err(|errno| self.status.note_failure(direction, *errno)) {
                Err(FailureClass::Passing) => {}
                // A port has no error hook, so an accept's handler is told of the shortage.
                Err(FailureClass::Shortage) if !self.status.kind.is_listener() => {}
                _ => return Poll::Ready(outcome),
            }
        }
        Poll::Pending
    }
}

/// An operation with its handler, with their types erased.
pub(super) trait Perform<P: Platform>: Send {
    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>>;
    fn deliver(&mut self, result: Result<()>);

    /// Has its port run it, in code that is compiled for its type.
    fn resume(&mut self, attempt: Attempt<P>);

    /// Goes to wait in an empty `place`. What is left behind is only dropped.
    fn move_to(&mut self, place: &mut Option<Erased<P>>);

    /// Whether its socket has a handle beside its own.
    fn shares_socket(&self) -> bool {
        false
    }
}

#[expect(unsafe_code, reason = "`erasable!` takes no type parameter")]
// SAFETY: a plain coercion.
unsafe impl<P: Platform, V: Perform<P> + 'static> crate::memory::Erase<V> for dyn Perform<P> {
    fn erase(value: *mut V) -> *mut Self {
        value
    }
}

/// It holds a handle to its socket, so it must not be dropped under the port's lock.
pub(super) type Erased<P> = Inline<dyn Perform<P>, OPERATION_SIZE>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OperationPhase {
    Empty,
    Attempting,
    Waiting,
    Done,
}

/// A socket has one of these for each direction.
pub(super) struct OperationSlot<P: Platform> {
    pub(super) phase: OperationPhase,
    pub(super) operation: Option<Erased<P>>,
    /// How it has ended, once it is done.
    pub(super) result: Result<()>,
    /// Tells this operation from every other of the port. Later ones have higher numbers.
    pub(super) serial: u64,
    /// Its timeout has passed, so its next attempt is its last.
    pub(super) is_overdue: bool,
}

impl<P: Platform> OperationSlot<P> {
    pub(super) const EMPTY: Self = Self {
        phase: OperationPhase::Empty,
        operation: None,
        result: Ok(()),
        serial: 0,
        is_overdue: false,
    };

    /// Frees the place of an operation that is about to be delivered.
    #[inline]
    pub(super) fn vacate(&mut self) {
        (self.phase, self.serial, self.is_overdue) = (OperationPhase::Empty, 0, false);
    }

    /// Frees the place of an operation that is done, and returns its result.
    #[inline]
    pub(super) fn take_result(&mut self) -> Option<Result<()>> {
        (self.phase == OperationPhase::Done).then(|| self.vacate()).map(|()| self.result)
    }
}
