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

use core::any::TypeId;
use core::task::Poll;

use crate::error::Result;
use crate::io::{Direction, FailureClass, Status};
use crate::memory::{Inline, erasable};
use crate::sync::{OPERATION_SIZE, Pooled};
use crate::sys::{Outcome, Platform};

/// The most syscalls in one attempt. An operation with more to do then waits its turn again.
pub(super) const BUDGET: u32 = 16;

pub struct Attempt<P: Platform> {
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

/// An operation with its handler.
pub(super) trait Perform<P: Platform>: Stored + 'static {
    const DIRECTION: Direction;
    const IS_ACCEPT: bool = false;

    fn attempt(&mut self, attempt: &mut Attempt<P>) -> Poll<Result<()>>;
    fn deliver(self, result: Result<()>);
}

/// An operation in its place, with its type erased. It holds a handle to its socket, so it must not be
/// dropped under the port's lock.
pub(super) trait Stored: Send {
    /// Whether its socket has a handle beside its own.
    fn shares_socket(&self) -> bool {
        false
    }
}

erasable!(Stored);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OperationPhase {
    Empty,
    Attempting,
    Waiting,
    Done,
}

/// A socket has one of these for each direction. `R` is a function that takes its operation out again.
pub(super) struct OperationSlot<R> {
    pub(super) phase: OperationPhase,
    operation: Option<Inline<dyn Stored, OPERATION_SIZE>>,
    /// The type of the operation that was put here last.
    kind: TypeId,
    pub(super) resume: Option<R>,
    /// How it has ended, once it is done.
    pub(super) result: Result<()>,
    /// Tells this operation from every other of the port. Later ones have higher numbers.
    pub(super) serial: u64,
    /// Its timeout has passed, so its next attempt is its last.
    pub(super) is_overdue: bool,
}

impl<R> OperationSlot<R> {
    pub(super) const EMPTY: Self = Self {
        phase: OperationPhase::Empty,
        operation: None,
        kind: TypeId::of::<()>(),
        resume: None,
        result: Ok(()),
        serial: 0,
        is_overdue: false,
    };

    /// Frees the place of an operation that is about to be delivered.
    #[inline]
    pub(super) fn vacate(&mut self) {
        (self.phase, self.serial, self.is_overdue) = (OperationPhase::Empty, 0, false);
    }

    /// Stores an operation that is to wait, for an event or for a thread.
    #[inline(always)]
    pub(super) fn put<O: Stored + 'static>(&mut self, operation: O, resume: R) {
        Inline::put(&mut self.operation, operation);
        (self.kind, self.resume) = (TypeId::of::<O>(), Some(resume));
    }

    /// Takes out the operation, which must be there and of this type.
    #[inline(always)]
    #[expect(unsafe_code, reason = "moves a value whose type was erased")]
    pub(super) fn take<O: 'static>(&mut self) -> O {
        assert!(self.kind == TypeId::of::<O>());
        // SAFETY: only `put` stores an operation, and it notes the type.
        unsafe { Inline::take(&mut self.operation) }
    }

    /// Whether it holds an operation that has the only handle to its socket.
    pub(super) fn is_alone(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| !operation.shares_socket())
    }
}
