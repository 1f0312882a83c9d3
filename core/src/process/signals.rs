//! Signals, as bytes in a pipe.

use crate::error::{Error, Result};
use crate::sync::Birth;
use crate::sys::{Descriptor, During, Native, Platform, Signal, impl_source};

/// Receives the process's signals, so that a loop can handle them with
/// [`Context::on_signal`](crate::Context::on_signal). Its descriptor is readable while a signal is
/// waiting.
///
/// Each `Signals` gets every signal that it listens for, so several loops can each have their own.
/// No thread is started, and no signal is blocked. The crate installs its own handler for those
/// signals, and restores the earlier action when the last `Signals` that listens for one is
/// dropped. A signal that the calling thread has blocked is unblocked there.
///
/// A forked child has the earlier actions, until it makes a `Signals` of its own. Its copy of the
/// parent's gets nothing, and waiting for that fails with `Closed`.
///
/// ```
/// use bareloop::{EventLoop, Signal, Signals};
///
/// let mut event_loop = EventLoop::new()?;
/// let signals = Signals::new(&[Signal::HangUp, Signal::Terminate])?;
/// event_loop.context().on_signal(signals, |context, signal| match signal {
///     Signal::HangUp => println!("reloading"),
///     _ => context.stop(),
/// })?;
/// # let kill = format!("kill -TERM {}", std::process::id());
/// # assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
/// // This returns when the process gets SIGTERM.
/// event_loop.run()?;
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Signals<P: Platform = Native> {
    pub(crate) fd: P::Fd,
    platform: P,
    route: u32,
    pub(crate) birth: Birth,
}

impl Signals {
    /// Listens for `signals` from now on. It takes two descriptors.
    ///
    /// Fails if `signals` is empty or includes `Kill`, if 256 `Signals` are open already, or
    /// without std.
    pub fn new(signals: &[Signal]) -> Result<Self> {
        Self::new_with(&Native, signals)
    }
}

impl<P: Platform> Signals<P> {
    /// Works like [`Signals::new`], with a choice of platform.
    pub fn new_with(platform: &P, signals: &[Signal]) -> Result<Self> {
        if signals.is_empty() || signals.contains(&Signal::Kill) {
            return Err(Error::invalid("listen for at least one signal, and not for SIGKILL"));
        }
        let (fd, writer) = platform.pipe().during("listen for signals")?;
        let set = signals.iter().fold(0, |set, signal| set | signal.bit());
        let route = platform.route_signals(set, writer)?;
        Ok(Self { fd, route, platform: platform.clone(), birth: Birth::default() })
    }

    /// Takes the signal that has waited longest, or returns `None` if none is waiting.
    ///
    /// The kernel merges repeats of a signal that come before it has delivered the first. Waiting
    /// signals are held in a pipe, and any that find the pipe full are dropped.
    pub fn take(&self) -> Option<Signal> {
        self.birth.check().ok()?;
        let mut byte = [u8::MAX];
        _ = self.fd.read(&mut byte);
        Signal::CATCHABLE.get(usize::from(byte[0])).copied()
    }
}

impl<P: Platform> Drop for Signals<P> {
    fn drop(&mut self) {
        self.platform.unroute_signals(self.route);
    }
}

impl_source!([] Signals<_>, |signals| &signals.fd);
