//! What a server's workers serve, apart from the kind of thread that they run on.

use alloc::boxed::Box;
use alloc::sync::Arc;

use super::listeners::{Sources, only_listener};
use super::plan::Plan;
use crate::channel::{Channels, Handler};
use crate::error::Result;
use crate::event_loop::{EventLoop, Service};
use crate::observe::Observer;
use crate::sys::Platform;

pub(crate) trait Workload<P: Platform> {
    type Service: Service<P>;

    /// Builds a worker's loop, on that worker's thread.
    fn build<O: Observer>(
        &self,
        plan: &Plan<P>,
        observer: O,
        sources: Sources<P>,
    ) -> Result<EventLoop<Self::Service, P, O>>;
}

/// Channels, whose handlers come from this factory.
pub(crate) struct Handlers<F>(pub(crate) Arc<F>);

impl<H: Handler, F: Fn() -> H + 'static, P: Platform> Workload<P> for Handlers<F> {
    type Service = Channels<H, Box<dyn FnMut() -> H>, P>;

    fn build<O: Observer>(
        &self,
        plan: &Plan<P>,
        observer: O,
        sources: Sources<P>,
    ) -> Result<EventLoop<Self::Service, P, O>> {
        let (builder, factory) = (plan.worker(observer), self.0.clone());
        let mut event_loop = builder.serve(plan.each, Box::new(move || factory()) as _)?;
        only_listener(sources).map(|listener| event_loop.listen(listener)).transpose()?;
        plan.equip(event_loop)
    }
}
