//! What a simulated thread runs.

use alloc::vec::Vec;

use super::snapshot::Role;
use crate::channel::channel_states;
use crate::error::Result;
use crate::event_loop::{EventLoop, Service, Step};
use crate::observe::Observer;
use crate::sys::During;
use crate::sys::simulated::{Pause, Simulated};

/// Whether a thread is waiting for one of its sockets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaited {
    No,
    /// A channel is always ready for input, whether or not it expects any.
    Perhaps,
    Yes,
}

impl Awaited {
    pub(super) fn exactly((descriptor, is_awaited): (i32, bool)) -> (i32, Self) {
        (descriptor, if is_awaited { Self::Yes } else { Self::No })
    }
}

pub(super) trait Body {
    /// `may_skip` is for [`EventLoop::step`].
    fn take_step(&mut self, may_skip: bool) -> Result<Pause>;

    fn role(&mut self) -> Role {
        Role::Other
    }

    /// The descriptors of its sockets.
    fn sockets(&mut self) -> Vec<(i32, Awaited)> {
        Vec::new()
    }

    /// It has not ended, and will take no more steps.
    fn abandon(&mut self) {}
}

impl<F: FnMut() -> Result<Pause>> Body for F {
    fn take_step(&mut self, _: bool) -> Result<Pause> {
        self()
    }
}

impl<S: Service<Simulated>, O: Observer> Body for EventLoop<S, Simulated, O> {
    fn take_step(&mut self, may_skip: bool) -> Result<Pause> {
        let _entered = crate::event_loop::off_loop::enter(&self.handle());
        match self.step(may_skip) {
            Step::Wait(timeout) => {
                self.wait(timeout).map(|()| Pause::None).during("wait for events")
            }
            Step::Worked | Step::TurnEnded => Ok(Pause::None),
            Step::Stopped => Ok(Pause::Done),
        }
    }

    fn role(&mut self) -> Role {
        Role::of_loop(self)
    }

    fn sockets(&mut self) -> Vec<(i32, Awaited)> {
        let of_tasks = self.service.lend().runtime.map(|it| it.sockets()).unwrap_or_default();
        let channels = channel_states(self.service.lend(), &mut Vec::new()).into_iter();
        let of_channels =
            channels.filter(|it| it.is_open).map(|it| (it.descriptor, Awaited::Perhaps));
        of_tasks.into_iter().map(Awaited::exactly).chain(of_channels).collect()
    }
}
