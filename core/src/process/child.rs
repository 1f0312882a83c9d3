//! A child process.
//!
//! Invariant: a child is reaped exactly once, and never signalled after that, when its id may be
//! another process's.

use core::cell::Cell;

use crate::error::{Error, ErrorKind, Result};
use crate::sys::{During, Exit, Native, Outcome, Platform, Signal, impl_source};

const NO_STATUS: Error = Error::new(
    ErrorKind::NotFound,
    "no such child: something else has waited for it, or SIGCHLD is ignored",
);

/// A child process whose end a loop can wait for, with
/// [`Context::on_exit`](crate::Context::on_exit). Its descriptor becomes readable when it has
/// ended, so `SIGCHLD` is not used.
///
/// Dropping it leaves no zombie: a child that is still running is killed, and waited for.
///
/// ```
/// use bareloop::{Child, EventLoop, Exit};
///
/// let mut event_loop = EventLoop::new()?;
/// let child = Child::try_from(std::process::Command::new("false").spawn()?)?;
/// event_loop.context().on_exit(child, |context, exit| {
///     assert_eq!(exit, Ok(Exit::Code(1)));
///     context.stop();
/// })?;
/// event_loop.run()?;
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Child<P: Platform = Native> {
    pub(crate) fd: P::Fd,
    process: Unreaped<P>,
}

#[derive(Debug)]
struct Unreaped<P: Platform> {
    platform: P,
    id: u32,
    /// An error means that something else has reaped it.
    ending: Cell<Option<Outcome<Exit>>>,
}

impl<P: Platform> Unreaped<P> {
    fn reap(&self) -> Option<Outcome<Exit>> {
        if self.ending.get().is_none() {
            self.ending.set(self.platform.reap(self.id, false).transpose());
        }
        self.ending.get()
    }
}

impl<P: Platform> Drop for Unreaped<P> {
    fn drop(&mut self) {
        // A child that has changed its user cannot be killed, and is not waited for.
        if self.reap().is_none() && self.platform.signal_child(self.id, Signal::Kill, false).is_ok()
        {
            _ = self.platform.reap(self.id, true);
        }
    }
}

impl<P: Platform> Child<P> {
    /// Takes over the child with this process id. Nothing else may wait for it from now on.
    ///
    /// Fails with `NotFound` if it is not a child of this process, or has been waited for. If there
    /// is no descriptor to spare, it fails and the child is killed.
    ///
    /// Where `pidfd_open` is refused, as before Linux 5.3, a thread waits for the child. Without
    /// std, or if no thread can start, the descriptor is readable 50 ms after each [`Self::try_wait`].
    ///
    /// It is for a child that std did not start, as after a `fork`.
    ///
    /// ```
    /// use bareloop::{Child, Native};
    ///
    /// let id = std::process::Command::new("true").spawn()?.id();
    /// assert_eq!(Child::with_id(&Native, id)?.id(), id);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn with_id(platform: &P, id: u32) -> Result<Self> {
        let process = Unreaped { platform: platform.clone(), id, ending: Cell::new(None) };
        let fd = platform.open_child(id).during("watch a child")?;
        let child = Self { fd, process };
        child.try_wait().map(|_| child)
    }

    /// Returns the child's process id.
    pub fn id(&self) -> u32 {
        self.process.id
    }

    /// Returns how the child has ended, or `None` if it is still running. It does not block.
    ///
    /// Fails with `NotFound` if something else has waited for the child, or `SIGCHLD` is set to be
    /// ignored.
    ///
    /// With a [`Selector`](crate::Selector), call it when the child is reported as readable.
    ///
    /// ```
    /// let child = bareloop::Child::try_from(std::process::Command::new("sleep").arg("60").spawn()?)?;
    /// assert_eq!(child.try_wait()?, None);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn try_wait(&self) -> Result<Option<Exit>> {
        let ending = self.process.reap();
        if ending.is_none() {
            self.process.platform.look_again(&self.fd);
        }
        ending.transpose().map_err(|errno| match errno.kind {
            ErrorKind::NotFound => NO_STATUS,
            _ => errno.during("wait for a child"),
        })
    }

    /// Sends the child a signal, unless it has ended. Fails if the system forbids that.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.send(signal, false)
    }

    /// Sends a signal to every process in the group that the child leads, such as all the commands
    /// of a shell's pipeline. Start the child with `process_group(0)` to give it a group.
    ///
    /// It does nothing once the child has been [waited for](Self::try_wait), since the group's id
    /// may then be another's. Fails if the child leads no group, or the system forbids it.
    pub fn signal_group(&self, signal: Signal) -> Result<()> {
        self.send(signal, true)
    }

    fn send(&self, signal: Signal, to_group: bool) -> Result<()> {
        let Unreaped { platform, id, ending } = &self.process;
        // The rest of a group may outlive its leader, whose id stays taken until it is reaped.
        match if to_group { ending.get() } else { self.process.reap() } {
            Some(_) => Ok(()),
            None => platform.signal_child(*id, signal, to_group).during("signal a child"),
        }
    }
}

/// Take the child's pipes out first, since those that are left are closed.
#[cfg(all(unix, feature = "std"))]
impl TryFrom<std::process::Child> for Child {
    type Error = Error;

    fn try_from(child: std::process::Child) -> Result<Self> {
        Self::with_id(&Native, child.id())
    }
}

impl_source!([] Child<_>, |child| &child.fd);
