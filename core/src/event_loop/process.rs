//! Watches for signals and for the end of a child.

use core::borrow::Borrow;

use super::job::TaskResult;
use super::scheduler::Context;
use super::timers::TimerId;
use crate::error::Result;
use crate::process::{Child, Signals};
use crate::sync::Rejected;
use crate::sys::{Exit, Interest, Platform, Signal};

impl Context<'_> {
    /// Calls `callback` with each signal that `signals` receives. It is a [watch](Self::watch), and
    /// fails as one does.
    pub fn on_signal<P, F, R>(
        &mut self,
        signals: Signals<P>,
        mut callback: F,
    ) -> Result<TimerId, Rejected<Signals<P>>>
    where
        P: Platform,
        F: FnMut(&mut Context<'_>, Signal) -> R + 'static,
        R: TaskResult,
    {
        if let Err(error) = signals.birth.check() {
            return Err(Rejected::new(signals, error));
        }
        self.watch_part::<P, _>(
            signals,
            |signals| P::borrow(&signals.fd),
            Interest::READ,
            move |context, signals, _| {
                signals.take().map_or(Ok(()), |signal| callback(context, signal).into_result())
            },
        )
    }

    /// Calls `callback` once, when `child` has ended and been reaped. It is a [watch](Self::watch),
    /// and fails as one does.
    ///
    /// Cancelling the watch drops `child`, which kills a [`Child`]. To be able to signal the child
    /// meanwhile, pass an `Rc<Child>` and keep a clone.
    pub fn on_exit<P, T, F, R>(&mut self, child: T, callback: F) -> Result<TimerId, Rejected<T>>
    where
        P: Platform,
        T: Borrow<Child<P>> + 'static,
        F: FnOnce(&mut Context<'_>, Result<Exit>) -> R + 'static,
        R: TaskResult,
    {
        let mut callback = Some(callback);
        self.watch_part::<P, T>(
            child,
            |child| P::borrow(&T::borrow(child).fd),
            Interest::READ,
            move |context, child, _| {
                let Some(exit) = T::borrow(child).try_wait().transpose() else { return Ok(()) };
                _ = context.current_timer().map(|own| context.cancel(own));
                callback.take().map_or(Ok(()), |callback| callback(context, exit).into_result())
            },
        )
    }
}
