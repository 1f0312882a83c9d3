//! Putting a runtime around the service of a loop that has been built.

use super::service::Service;
use super::turn::EventLoop;
use crate::observe::Observer;
use crate::sys::Platform;

impl<S: Service<P>, P: Platform, O: Observer> EventLoop<S, P, O> {
    pub(crate) fn wrap_service<T>(self, wrap: impl FnOnce(S) -> T) -> EventLoop<T, P, O> {
        let Self { service, core, config, turn, strategy, after_tasks, before_sleep } = self;
        EventLoop {
            service: wrap(service),
            core,
            config,
            turn,
            strategy,
            after_tasks,
            before_sleep,
        }
    }
}
