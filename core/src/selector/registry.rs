//! Changes to a selector's registrations, which take effect at once and from any thread.

use crate::error::{Error, Result};
use crate::sys::{Change, During, Interest, Native, Platform, Poller, Source, Trigger, Watch};

/// Changes a [`Selector`](super::Selector)'s registrations, even while another thread waits on it.
#[derive(Debug)]
pub struct Registry<P: Platform = Native> {
    pub(super) poller: P::Fd,
}

impl<P: Platform> Registry<P> {
    /// Starts to watch `source`, as [`Selector::register`](super::Selector::register) does. If it
    /// is ready, a wait that is under way ends.
    pub fn register(
        &self,
        source: &impl Source<P>,
        token: u64,
        interest: Interest,
        trigger: Trigger,
    ) -> Result<()> {
        control::<P>(&self.poller, source, Change::Add(Watch { token, interest, trigger }))
    }

    /// Replaces a registration, as [`Selector::modify`](super::Selector::modify) does.
    pub fn modify(
        &self,
        source: &impl Source<P>,
        token: u64,
        interest: Interest,
        trigger: Trigger,
    ) -> Result<()> {
        control::<P>(&self.poller, source, Change::Modify(Watch { token, interest, trigger }))
    }

    /// Stops watching `source`, as [`Selector::deregister`](super::Selector::deregister) does.
    pub fn deregister(&self, source: &impl Source<P>) -> Result<()> {
        control::<P>(&self.poller, source, Change::Remove)
    }
}

/// Makes a change that the user has asked for.
pub(super) fn control<P: Platform>(
    poller: &P::Fd,
    source: &impl Source<P>,
    change: Change,
) -> Result<()> {
    let (token, action) = match change {
        Change::Add(watch) => (watch.token, "register a descriptor"),
        Change::Modify(watch) => (watch.token, "modify a registration"),
        Change::Remove => (0, "deregister a descriptor"),
    };
    if token > Watch::MAX_TOKEN {
        return Err(Error::invalid("the two highest tokens are the selector's own"));
    }
    P::Poller::control(poller, source.as_borrowed(), change).during(action)
}
