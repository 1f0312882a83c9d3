//! Putting a loop together.

use super::config::LoopConfig;
use super::scheduler::{Handle, Scheduler};
use super::service::{Core, Service};
use super::turn::EventLoop;
use crate::error::Result;
use crate::memory::{Inline, Memory};
use crate::observe::Observer;
use crate::selector::Selector;
use crate::sys::{Native, Platform};

/// Chooses a loop's settings, memory, observer and platform. See [`EventLoop::builder`].
#[derive(Debug)]
#[must_use]
pub struct Builder<P = Native, O = ()> {
    pub(crate) config: LoopConfig,
    pub(crate) memory: Option<Memory>,
    pub(crate) platform: P,
    observer: O,
}

impl EventLoop {
    /// Builds a loop for tasks and timers, with the default settings. It makes one allocation.
    ///
    /// Fails if there is not enough memory, or no free descriptor.
    #[cfg(feature = "alloc")]
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to build a loop.
    pub fn builder() -> Builder {
        Builder { config: LoopConfig::new(), memory: None, platform: Native, observer: () }
    }
}

impl<P: Platform, O: Observer> Builder<P, O> {
    /// Replaces the default settings.
    pub fn config(self, config: LoopConfig) -> Self {
        Self { config, ..self }
    }

    /// Gives the loop its memory. Without this the builder allocates one block, which needs the
    /// `alloc` feature.
    pub fn memory(self, memory: Memory) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Sets the observer, to which the loop reports what it does.
    pub fn observer<T: Observer>(self, observer: T) -> Builder<P, T> {
        Builder { config: self.config, memory: self.memory, platform: self.platform, observer }
    }

    /// Sets the kernel that the loop runs on.
    pub fn platform<T: Platform>(self, platform: T) -> Builder<T, O> {
        Builder { config: self.config, memory: self.memory, platform, observer: self.observer }
    }

    /// Builds a loop for tasks and timers alone. To serve connections too, call [`Self::serve`]
    /// instead.
    ///
    /// Fails if a setting is out of range, the memory is too small, or there is no free descriptor.
    pub fn build(self) -> Result<EventLoop<(), P, O>> {
        self.build_with(0, |_, _, _| ())
    }

    /// A loop with a service that takes `service_size` bytes of its memory.
    pub(crate) fn build_with<S: Service<P>>(
        self,
        service_size: usize,
        service: impl FnOnce(&mut Memory, &Selector<P>, &Handle) -> S,
    ) -> Result<EventLoop<S, P, O>> {
        let Self { config, memory, platform, observer } = self;
        config.check()?;
        let size = config.memory_size().saturating_add(service_size);
        let mut memory = memory.map_or_else(|| Memory::allocate(size), Ok)?;
        memory.require(size)?;
        let selector = Selector::new_with(platform.clone(), config.waker)?;
        let link = Inline::new((platform, selector.waker()?));
        let scheduler = Scheduler::new(&mut memory, &config, link);
        let service = service(&mut memory, &selector, &scheduler.handle);
        let slow_callback_nanos = if O::ENABLED { config.slow_callback_nanos } else { 0 };
        Ok(EventLoop::assemble(
            config,
            Core { scheduler, selector, observer, slow_callback_nanos },
            service,
        ))
    }
}
