//! Watches: timers that are also due whenever a descriptor is ready.
//!
//! ```text
//! New ── registered ──► Active ── cancelled ──► Cancelled ── deregistered ──► gone
//! ```
//!
//! A callback cannot reach the poller, so each arrow makes the timer due, and the loop then makes
//! the call. Invariant: a watch is deregistered before its source is dropped.

use core::any::Any;
use core::marker::PhantomData;

use super::accounts::Duty;
use super::job::TaskResult;
use super::scheduler::{Context, Job, Run, WatchPhase, WatchState, Watching};
use super::timers::{Repeat, TimerId, Timing};
use crate::error::{ErrorKind, Result};
use crate::io::WATCH_TOKENS;
use crate::memory::{Inline, check_capture};
use crate::sync::Rejected;
use crate::sys::{
    Change, Errno, Event, Interest, Outcome, Platform, Poller, Source, Trigger, Watch,
};
use crate::time::Instant;

struct Watched<P, T, D, F> {
    state: WatchState,
    source: T,
    descriptor: D,
    callback: F,
    platform: PhantomData<P>,
}

impl<P: Platform, T: 'static, D, F> Run for Watched<P, T, D, F>
where
    D: Fn(&T) -> P::Borrowed<'_> + 'static,
    F: FnMut(&mut Context<'_>, &mut T, Event) -> Result<()> + 'static,
{
    fn run(&mut self, context: &mut Context<'_>) -> Result<()> {
        let event = Event::untagged(core::mem::take(&mut self.state.readiness));
        (self.callback)(context, &mut self.source, event)
    }

    fn watch(&mut self) -> Option<&mut dyn Watching> {
        Some(self)
    }
}

impl<P: Platform, T, D: Fn(&T) -> P::Borrowed<'_>, F> Watching for Watched<P, T, D, F> {
    fn state(&mut self) -> &mut WatchState {
        &mut self.state
    }

    fn control(&self, poller: &dyn Any, token: Option<u64>) -> Outcome<()> {
        let poller = poller.downcast_ref().ok_or(Errno::new(ErrorKind::InvalidInput))?;
        let (interest, trigger) = (self.state.interest, Trigger::Level);
        let add = |token| {
            Change::Add(Watch { token: token | u64::from(WATCH_TOKENS), interest, trigger })
        };
        P::Poller::control(
            poller,
            (self.descriptor)(&self.source),
            token.map_or(Change::Remove, add),
        )
    }
}

impl Context<'_> {
    /// Calls `callback` in each turn in which `source` is ready. The callback does its own reading
    /// and writing, and the descriptor's flags are not changed.
    ///
    /// A watch takes a timer's slot and has a timer's id. It owns `source` until you
    /// [cancel](Self::cancel) it. To change the interest, cancel the watch and make another.
    /// [`Self::reset`] gives it a timeout: if the source is not ready by then, the callback gets an
    /// event with nothing ready. A graceful shutdown does not end a watch, and waits for it only if
    /// a channel's callback has started it.
    ///
    /// `source` is handed back if the timer table is full or the loop is stopping. If the kernel
    /// refuses the descriptor, the watch ends and the error goes to the error hook. epoll refuses a
    /// regular file, and a descriptor that is watched already. A panic in `callback` ends the watch
    /// in the same way.
    ///
    /// ```
    /// use std::io::{Read, Write};
    ///
    /// use bareloop::{EventLoop, Interest};
    ///
    /// let (mut event_loop, (reader, mut writer)) = (EventLoop::new()?, std::io::pipe()?);
    /// event_loop.context().watch(reader, Interest::READ, |context, reader, _| {
    ///     assert_eq!(reader.read(&mut [0; 9])?, 2);
    ///     Ok(context.stop())
    /// })?;
    /// writer.write_all(b"hi")?;
    /// event_loop.run()?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn watch<P, T, F, R>(
        &mut self,
        source: T,
        interest: Interest,
        mut callback: F,
    ) -> Result<TimerId, Rejected<T>>
    where
        P: Platform,
        T: Source<P> + 'static,
        F: FnMut(&mut Context<'_>, &mut T, Event) -> R + 'static,
        R: TaskResult,
    {
        self.watch_part::<P, T>(source, T::as_borrowed, interest, move |context, source, event| {
            callback(context, source, event).into_result()
        })
    }

    /// As [`Self::watch`], for a source that has the descriptor somewhere inside it.
    pub(crate) fn watch_part<P: Platform, T: 'static>(
        &mut self,
        source: T,
        descriptor: impl Fn(&T) -> P::Borrowed<'_> + 'static,
        interest: Interest,
        callback: impl FnMut(&mut Context<'_>, &mut T, Event) -> Result<()> + 'static,
    ) -> Result<TimerId, Rejected<T>> {
        fn check<T, F>(_: &T, _: &F) {
            check_capture::<(T, F)>();
        }
        check(&source, &callback);
        let state =
            WatchState { phase: WatchPhase::New, interest, readiness: 0, timeout: Instant::END };
        let timing = Timing { deadline: Instant::ZERO, repeat: Repeat::Never };
        self.start_timer(source, timing, |source, handle| {
            let watch = Watched { state, source, descriptor, callback, platform: PhantomData::<P> };
            let accounts = handle.accounts();
            Job(Inline::new(watch), accounts.owe(accounts.current(), Duty::Work))
        })
    }
}
