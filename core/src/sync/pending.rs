//! The result of an operation, for a thread or a task to wait for.

use core::any::Any;
use core::fmt;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::lock::relax;
use super::one_shot::{OneShot, OneShots};
use super::polling::{self, AWAITS_WORK, HAS_FAILED};
use super::rejected::Rejected;
use crate::error::Result;
use crate::memory::{Inline, erasable};
use crate::opaque::opaque_debug;

pub(crate) trait Value: Any + Send {}
impl<T: Any + Send> Value for T {}
erasable!(Value);

/// Ends an operation that has not ended, and delivers its result. Returns whether it did.
pub(crate) trait Withdraw: Fn() -> bool + Send + Sync {}
impl<F: Fn() -> bool + Send + Sync> Withdraw for F {}
erasable!(Withdraw);

/// An `Option<T>`, erased so that one pool serves every operation.
type Erased = Inline<dyn Value, 160>;

/// The places for results that are waited for.
pub(crate) type Results = OneShots<Erased>;

impl Results {
    /// A future, and the handler that completes it. `owner` is the address of the port or pool, and
    /// `when_full` names its setting.
    pub(crate) fn pending<T: Send + 'static>(
        &self,
        owner: usize,
        when_full: &'static str,
    ) -> Result<(Pending<T>, impl FnOnce(T) + Send + use<T>)> {
        let [cell, filler] = self.pair(when_full)?;
        let fill = move |value: T| filler.fill(Inline::new(Some(value)));
        Ok((Pending { cell, owner, withdraw: None, value: PhantomData }, fill))
    }
}

/// The future result of a port's operation or a pool's job. You can block on it, poll it or await
/// it. It gives its value once.
///
/// Dropping it [cancels](Self::cancel) the operation and drops the buffer. That loses any bytes
/// that a read has taken, the count of those that a write has sent, or the connection that an
/// accept has made. To keep those, cancel and then take the value.
#[must_use = "the buffer comes back through this"]
pub struct Pending<T> {
    cell: OneShot<Erased>,
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    owner: usize,
    /// `None` once there is nothing to cancel.
    withdraw: Option<Inline<dyn Withdraw, 32>>,
    value: PhantomData<fn() -> T>,
}

impl<T> Pending<T> {
    pub(crate) fn withdrawn_by(mut self, withdraw: impl Withdraw + 'static) -> Self {
        self.withdraw = Some(Inline::new(withdraw));
        self
    }

    /// Ends the operation with `Cancelled`. The value still arrives, with the buffer and the count.
    ///
    /// Returns false if it is too late, because the operation has ended or a pool's thread has
    /// begun the job. A job that has begun runs to its end.
    pub fn cancel(&mut self) -> bool {
        self.withdraw.take().is_some_and(|withdraw| withdraw())
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        if self.withdraw.is_some() {
            polling::note(HAS_FAILED);
        }
        self.cancel();
    }
}

fn take<T: 'static>(cell: &OneShot<Erased>) -> Option<T> {
    let mut value = cell.with(|value, ()| value.take())?;
    // The filler is about to let go. After that, dropping the `Pending` frees its place at once.
    while cell.is_shared() {
        relax();
    }
    (&mut *value as &mut dyn Any).downcast_mut::<Option<T>>()?.take()
}

impl<T: 'static> Pending<T> {
    /// Takes the value without blocking. Returns `None` if it has not arrived, or was taken before.
    pub fn try_take(&mut self) -> Option<T> {
        take(&self.cell).inspect(|_| self.withdraw = None)
    }

    /// Blocks until the value has arrived, and returns it. With a `timeout` of `None` it waits for
    /// as long as that takes.
    ///
    /// Fails with `TimedOut` if the time passes, and can then be called again. Inside a handler of
    /// the same port or pool it fails with `Deadlock`, since no other thread may be left to do the
    /// work.
    #[cfg(feature = "std")]
    pub fn wait(&mut self, timeout: Option<core::time::Duration>) -> Result<T> {
        let is_own = super::workers::local::works_for(self.owner)
            || super::workers::nesting().0 == self.owner;
        let deadlock = is_own.then_some("a handler cannot wait for its own port or pool");
        self.cell.wait(timeout, deadlock, || take(&self.cell)).inspect(|_| self.withdraw = None)
    }
}

impl<T: 'static> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let polled = self.cell.poll(context, || take(&self.cell));
        match polled {
            Poll::Ready(_) => self.withdraw = None,
            Poll::Pending => polling::note(AWAITS_WORK),
        }
        polled
    }
}

impl<T> Unpin for Pending<T> {}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Pending")
            .field("ready", &self.cell.with(|value, ()| value.is_some()))
            .finish()
    }
}

/// What `.await` makes of an operation or a job: its [`Pending`], or the refusal to start it.
pub struct Awaited<T, B>(Result<Pending<T>, Option<Rejected<B>>>);

impl<T, B> Awaited<T, B> {
    pub(crate) fn new(started: Result<Pending<T>, Rejected<B>>) -> Self {
        Self(started.map_err(Some))
    }
}

impl<T: 'static, B> Future for Awaited<T, B> {
    type Output = Result<T, Rejected<B>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            Ok(pending) => Pin::new(pending).poll(context).map(Ok),
            Err(refusal) => {
                polling::note(HAS_FAILED);
                refusal.take().map_or(Poll::Pending, |refusal| Poll::Ready(Err(refusal)))
            }
        }
    }
}

impl<T, B> Unpin for Awaited<T, B> {}

opaque_debug!([T, B] Awaited<T, B>);
