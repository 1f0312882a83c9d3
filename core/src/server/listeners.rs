//! How a server deals its listeners and other sockets out to its boss and its workers.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::builder::Server;
use super::plan::Plan;
use super::signals::SignalledEnd;
use crate::address::Address;
use crate::channel::{ChannelConfig, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::net::{Listener, SocketOptions, limit_buffers};
use crate::sys::{Descriptor, During, Platform, Poller, Setting};

/// The listeners of a server that is about to start.
pub(crate) struct Listeners<P: Platform> {
    pub(crate) address: Address,
    /// One entry for each service.
    pub(crate) boss: Option<Vec<Option<Listener<P>>>>,
    /// One entry for each worker.
    pub(crate) workers: Vec<Sources<P>>,
}

/// What a worker opens.
pub(crate) struct Sources<P: Platform> {
    /// Each with its service.
    pub(super) channels: Vec<(u8, Source<P>)>,
    pub(super) tasks: Option<Listener<P>>,
}

/// The listener of a worker that has one service, unless that has a boss.
pub(super) fn only_listener<P: Platform>(mut sources: Sources<P>) -> Option<Listener<P>> {
    if let (_, Source::Listener(listener)) = sources.channels.pop()? {
        Some(listener)
    } else {
        None
    }
}

impl<P: Platform, O> Server<P, O> {
    /// The plan must have been fitted to its memory.
    pub(crate) fn into_listeners(self) -> Result<(Plan<P>, Listeners<P>)> {
        let Self { listener, mut sources, async_listener, mut plan, .. } = self;
        let timers = plan.worker_loop(plan.each).max_timers;
        let limits = plan.each.limits(plan.channels.max_connections, timers);
        plan.on_limits.iter().for_each(|hook| hook(limits));
        let end = plan.grace.map(|grace| SignalledEnd::new(&plan.platform, grace));
        plan.signalled_end = end.transpose()?.map(Arc::new);
        let address = listener.local_address()?;
        sources[0] = Some(Source::Listener(listener));
        let mut boss: Option<Vec<_>> =
            plan.has_boss().then(|| sources.iter().map(|_| None).collect());
        let mut workers: Vec<_> = (0..plan.workers).map(|_| Vec::new()).collect();
        for (service, source) in (0..).zip(sources).filter_map(|(at, it)| Some((at, it?))) {
            match (source, &mut boss) {
                (Source::Listener(listener), Some(boss)) => {
                    boss[usize::from(service)] = Some(plan.limit(listener, plan.channels)?)
                }
                (Source::Listener(listener), None) => {
                    for own in &mut workers[1..] {
                        let twin =
                            if service == 0 { plan.twin(&listener) } else { listener.duplicate() };
                        own.push((service, Source::Listener(plan.limit(twin?, plan.each)?)));
                    }
                    workers[0].push((service, Source::Listener(plan.limit(listener, plan.each)?)));
                }
                (one, _) => {
                    workers[usize::from(service) % plan.workers as usize].push((service, one))
                }
            }
        }
        let complete = |channels| {
            Ok(Sources {
                channels,
                tasks: async_listener.as_ref().map(Listener::duplicate).transpose()?,
            })
        };
        let workers = workers.into_iter().map(complete).collect::<Result<_>>()?;
        Ok((plan, Listeners { address, boss, workers }))
    }
}

impl<P: Platform> Plan<P> {
    /// Opens another listener on the same port, with which the kernel divides the clients.
    fn twin(&self, listener: &Listener<P>) -> Result<Listener<P>> {
        if !(listener.is_tcp && P::Poller::balances_listeners(&self.platform)) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "only Linux divides connections by SO_REUSEPORT, and only for TCP",
            ));
        }
        // Linux lets a listening socket start to share its port.
        SocketOptions::new().reuse_port(true).apply(&listener.fd)?;
        Listener::bind_with(
            &self.platform,
            listener.local_address()?,
            self.options.reuse_port(true),
        )
    }

    /// Keeps what the kernel holds for a listener within the budget, if there is one.
    pub(super) fn limit(
        &self,
        listener: Listener<P>,
        serving: ChannelConfig,
    ) -> Result<Listener<P>> {
        if self.budget.is_some() {
            limit_buffers(&listener.fd, self.each.socket_buffers);
            // Unless a send buffer holds several segments, each waits for a delayed acknowledgement. Those of
            // loopback are 64 KiB.
            let segment = (self.each.socket_buffers / 12).clamp(1200, 32_767);
            _ = listener.fd.set(Setting::MaxSegment(segment as u16));
            listener.fd.listen(self.backlog(serving.max_connections)).during("listen")?;
        }
        Ok(listener)
    }
}
